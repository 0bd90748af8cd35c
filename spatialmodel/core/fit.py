"""The result of any model."""

import json
import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xarray as xr

from ..data.tissue import Tissue
from ..results import slots
from ..results.kinds import kind_named
from .errors import InputError
from .interfaces import Inference, Model
from .staging import duplicate, gathered, staged

_MARK = "spatialmodel_fit"


@dataclass(repr=False, eq=False)
class Fit:
    """A fitted model: an `xarray.DataTree` and the settings that made it.

    The tree's `estimates` group is what `annotate` writes. `posterior` and `sample_stats`, where present,
    follow ArviZ; `learnt` holds what the profiles need to read another section in the same way.
    """

    tree: xr.DataTree
    settings: dict[str, Any]
    #: The live model, which a loaded fit lacks: loading needs no plugin.
    model: Model | None = field(default=None)
    #: The live engine, likewise.
    inference: Inference | None = field(default=None)

    def __getitem__(self, group: str) -> xr.Dataset:
        return self.tree[group].to_dataset()

    def __repr__(self) -> str:
        return f"Fit(model={self.settings['model']['name']!r}, groups={list(self.tree.children)})"

    @property
    def estimates(self) -> xr.Dataset:
        """The model's results, by location, gene and its own dimensions."""
        return self["estimates"]

    @property
    def inputs(self) -> xr.Dataset | None:
        """The columns that the model read, by which a stored result notices that it is stale."""
        return self["inputs"] if "inputs" in self.tree.children else None

    def learnt(self, profile: str) -> xr.Dataset | None:
        """What one of the model's profiles learnt, if anything."""
        return self[f"learnt/{profile}"] if f"/learnt/{profile}" in self.tree.groups else None

    def annotate(self, data: Any, key: str, *, table_key: str | None = None) -> None:
        """Write the estimates into the table, replacing all earlier results under `key`.

        A variable `name` is stored as `{key}_{name}`, and the one called `value` as `key` itself:

        ================== ======
        dimensions         slot
        ================== ======
        location           `obs`
        location × other   `obsm`, a DataFrame
        gene               `var`
        gene × other       `varm`, a DataFrame
        any others         `uns[key]`
        ================== ======

        Integer codes with a `categories` attribute become categoricals, with -1 for missing.
        A fit's `graph` group, if it has one, goes to `obsp["{key}_connectivities"]`.
        The result's `ResultKind` writes what lies outside the table, such as the rasters of upsampled maps.
        """
        tissue = Tissue.of(data, table_key=table_key)
        kind = kind_named(slots.kind_in(self.settings))
        key = kind.checked_key(tissue, key)
        kind.write(tissue, key, self)
        self.settings["key"] = key

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save as a zarr store. An earlier fit at `path` is replaced; anything else there is refused."""
        path = Path(path).expanduser()
        if path.exists() and _stored_header(path) is None and (path.is_file() or any(path.iterdir())):
            raise InputError(f"{path} exists and is not a saved fit, so it was not replaced.")
        tree = self.tree.map_over_datasets(_text_as_objects)
        tree.attrs[_MARK] = json.dumps({"format_version": slots.FORMAT_VERSION, "settings": self.settings})
        with staged(path) as temporary:
            with gathered(temporary) as store:
                tree.to_zarr(store, mode="w", consolidated=False, zarr_format=3, write_empty_chunks=True)
            for entry in path.glob("*"):
                if entry.name != "zarr.json" and not (entry / "zarr.json").exists():  # The user's own.
                    duplicate(entry, temporary / entry.name)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Fit":
        """Open a saved fit. The plugins that made it need not be installed."""
        path = Path(path).expanduser()
        header = _stored_header(path)
        if header is None:
            raise InputError(f"{path} is not a saved spatialmodel fit.")
        slots.require_known_format(header["format_version"], str(path))
        try:
            with warnings.catch_warnings():  # The user's own files may lie in the store.
                warnings.filterwarnings("ignore", "Object at .* is not recognized as a component")
                tree = _read_tree(path)
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise InputError(f"The fit {path} is damaged: {error}") from error
        del tree.attrs[_MARK]
        return cls(tree, header["settings"])


def _read_tree(path: Path) -> xr.DataTree:
    import zarr

    # zarr reads a lost chunk as fill values, and `save` writes every chunk.
    for name, node in zarr.open_group(path, mode="r", use_consolidated=False).members(max_depth=None):
        if isinstance(node, zarr.Array) and node.size and node.nchunks_initialized < node.nchunks:
            raise ValueError(f"part of {name} is missing.")
    with xr.open_datatree(path, engine="zarr", consolidated=False, chunks=None) as stored:
        return stored.load().map_over_datasets(_text_as_objects)


def _stored_header(path: Path) -> dict[str, Any] | None:
    try:
        return json.loads(json.loads((path / "zarr.json").read_bytes())["attributes"][_MARK])
    except (OSError, ValueError, KeyError):
        return None


def _text_as_objects(group: xr.Dataset) -> xr.Dataset:
    """Zarr 3 specifies variable-length text only."""
    text = {name: item.astype(object) for name, item in group.variables.items() if item.dtype.kind in "UT"}
    return group.assign(text).drop_encoding()
