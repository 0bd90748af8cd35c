"""How estimates are laid out in a table's slots, and read back."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ..core.errors import InputError, listing
from ..data.genes import unique_names
from ..data.tissue import Tissue
from .notes import tell
from .palette import palette

FORMAT_VERSION = 3
_INPUTS = "inputs"
# The estimates that, if they are labels, are stored with scanpy's `uns[f"{column}_colors"]`.
_COLOURED = ("value", "label")
_SLOTS = {("location", 1): "obs", ("location", 2): "obsm", ("gene", 1): "var", ("gene", 2): "varm"}

_FORMAT_1_KINDS = {
    "mrf_mixture": "domains",
    "negative_binomial_glm": "markers",
    "pseudobulk_glm": "pseudobulk",
    "spatial_factorization": "modules",
}


class Stored(NamedTuple):
    """A result as read back from a table, in the table's present order of rows and genes."""

    estimates: xr.Dataset
    settings: dict[str, Any]


class Inputs(NamedTuple):
    """What a stored result read, by row of the table."""

    frame: pd.DataFrame
    #: The slot and name of the input that each column of `frame` stands for.
    places: dict[str, tuple[str, str]]
    #: How many locations it rests on, if it does not survive subsetting.
    n_used: int | None
    #: The rows of which there is no copy.
    left_out: np.ndarray | np.bool_ = np.False_


def categorical(dims: str | tuple[str, ...], codes: np.ndarray, categories: Any) -> xr.Variable:
    """Make a variable that is stored as a categorical. Code -1 is missing."""
    return xr.Variable(dims, np.asarray(codes, np.int32), {"categories": [str(name) for name in categories]})


def as_categorical(variable: xr.DataArray) -> pd.Categorical:
    """Turn a `categorical` variable into pandas' kind, flattened."""
    return pd.Categorical.from_codes(variable.to_numpy().ravel(), list(variable.attrs["categories"]))


def missing_value(variable: xr.DataArray) -> Any:
    """What a location or gene without a result gets."""
    if "categories" in variable.attrs:
        return -1
    return {"b": False, "O": "", "U": ""}.get(variable.dtype.kind, np.nan)


def require_known_format(format_version: int, what: str) -> None:
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"{what} has format {format_version}, but only {FORMAT_VERSION} is known. Upgrade spatialmodel."
        )


def require_key(key: str, table: Any = None) -> None:
    """Refuse a key that cannot be saved, or that other results use. Call it before the long work."""
    if not isinstance(key, str) or not re.fullmatch(r"[^\W_][\w.-]*", key) or key == "spatial":
        raise InputError(f"The key {key!r} cannot be saved. Use letters, digits, '_', '-' and '.' only.")
    if table is None:
        return
    if table.isbacked and table.is_view:
        raise InputError("A view of a backed AnnData cannot take results. Call its .to_memory() first.")
    _taken(table, key, [("obs", key), ("obsm", key)])


def stored_keys(table: Any) -> list[str]:
    """The keys under which `table` holds results."""
    return [key for key, entry in table.uns.items() if isinstance(entry, Mapping) and "spatialmodel" in entry]


def kind_of(table: Any, key: str) -> str:
    """What the results under `key` are: "domains", "markers", "modules", or another model's own kind."""
    return kind_in(settings_of(table, key))


def settings_of(table: Any, key: str) -> dict[str, Any]:
    """The settings of the results under `key`, without the cost of reading their estimates."""
    return dict(_record(table, key)["settings"])


def kind_in(settings: Mapping[str, Any]) -> str:
    """The kind of result that some settings made. Format 1 recorded only the model."""
    name = settings["model"]["name"]
    return str(settings.get("kind") or _FORMAT_1_KINDS.get(name, name))


def fit_id(estimates: xr.Dataset) -> str | None:
    """A digest of a fit's labels, which tells whether saved names are meant for them."""
    if "value" not in estimates or "categories" not in estimates["value"].attrs:
        return None
    codes = estimates["value"].to_numpy()
    return hashlib.sha256(codes[codes >= 0].astype("<i4").tobytes()).hexdigest()[:12]


def has_estimates(table: Any, key: str, names: Iterable[str]) -> bool:
    """Whether the results under `key` have these estimates, in slots that have not been deleted."""
    items = map(_record(table, key)["variables"].get, names)
    holder = _holders(table, key)
    return all(item is not None and item["name"] in holder(item["slot"]) for item in items)


def owners(table: Any) -> dict[tuple[str, str], str]:
    """The key of the results that own each slot and name."""
    return {place: owner for owner in stored_keys(table) for place in _owned(table, owner)}


def slot_name(key: str, variable: str) -> str:
    """The name that an estimate by location or by gene has in its slot."""
    return key if variable == "value" else f"{key}_{variable}"


def write(
    tissue: Tissue,
    key: str,
    estimates: xr.Dataset,
    settings: Mapping[str, Any],
    inputs: xr.Dataset | None = None,
) -> None:
    """Replace the results under `key`. All that can fail comes before the first change."""
    require_key(key, tissue.table)
    table = tissue.table
    aligned = aligned_with(estimates, tissue)
    values: dict[tuple[str, str], Any] = {}
    layout: dict[str, Any] = {}
    for name, variable in aligned.data_vars.items():
        variable = variable.transpose("location", "gene", ..., missing_dims="ignore")
        slot = _SLOTS.get((str(variable.dims[0]), variable.ndim), "uns") if variable.ndim else "uns"
        stored_name = str(name) if slot == "uns" else slot_name(key, str(name))
        values[slot, stored_name] = _pack(variable, slot, table)
        layout[str(name)] = {
            "slot": slot,
            "name": stored_name,
            "dims": variable.dims,
            "attrs": variable.attrs,
        }
    read: dict[str, Any] | None = None
    if inputs is not None:
        # An input that the result overwrites, such as the labels that it started from, is gone.
        places = {
            name: (item.attrs["slot"], item.attrs["name"]) for name, item in inputs.items() if item.attrs
        }
        inputs = inputs.drop_vars([name for name, place in places.items() if place in values])
    if inputs:
        columns = {name: _pack(item, "obs", table) for name, item in aligned_with(inputs, tissue).items()}
        values["obsm", slot_name(key, _INPUTS)] = pd.DataFrame(columns, table.obs_names)
        read = {"places": {name: place for name, place in places.items() if name in inputs}}
        read["n_used"] = inputs.attrs.get("n_used")
    users_own = _taken(table, key, list(values))
    in_uns = {dim for item in layout.values() if item["slot"] == "uns" for dim in item["dims"]}
    coords = {
        name: {"dims": coord.dims, "data": coord.to_numpy().tolist()}
        for name, coord in aligned.coords.items()
        if set(coord.dims).isdisjoint({"location", "gene"} - in_uns)
    }
    record = {
        "settings": {**settings, "key": key},
        "variables": layout,
        "coords": coords,
        "attrs": aligned.attrs,
        "inputs": read,
    }
    entry = {name: value for (slot, name), value in values.items() if slot == "uns"}
    entry |= {"format_version": FORMAT_VERSION, "spatialmodel": json.dumps(record, default=_plain)}

    for slot, name in users_own:
        _set_aside(table, slot, name)
    colours = {
        f"{column}_colors": _colours(table, column, labels.categories)
        for column in (slot_name(key, name) for name in _COLOURED)
        if isinstance(labels := values.get(("obs", column)), pd.Categorical)
    }
    remove(table, key)
    table.uns[key] = entry
    for (slot, name), value in values.items():
        if slot != "uns":
            getattr(table, slot)[name] = value
    table.uns.update(colours)


def _colours(table: Any, column: str, names: pd.Index) -> list[str]:
    """The colours that a column has stay for as long as its labels do."""
    chosen = list(table.uns.get(f"{column}_colors", ()))
    is_same = column in table.obs and list(pd.Categorical(table.obs[column]).categories) == list(names)
    return chosen if is_same and len(chosen) == len(names) else palette(len(names))


def rewrite(tissue: Tissue, key: str, estimates: xr.Dataset) -> None:
    """Replace the estimates that `stored` gave by edited ones. Their settings and inputs stay."""
    inputs = stored_inputs(tissue.table, key)
    write(tissue, key, with_own_ids(estimates, tissue), settings_of(tissue.table, key))
    if inputs is not None:
        write_inputs(tissue.table, key, inputs)


def with_own_ids(estimates: xr.Dataset, tissue: Tissue) -> xr.Dataset:
    """Give estimates in the table's order the unique ids that `write` needs."""
    axes = {"location": tissue.locations, "gene": tissue.genes}
    return estimates.assign_coords({dim: axes[dim].to_numpy(object) for dim in axes if dim in estimates.dims})


def write_inputs(table: Any, key: str, inputs: Inputs) -> None:
    table.obsm[slot_name(key, _INPUTS)] = inputs.frame
    amend(table, key, inputs={"places": inputs.places, "n_used": inputs.n_used})


def amend(table: Any, key: str, **fields: Any) -> None:
    """Replace fields of a result's record."""
    record = json.dumps(_record(table, key) | fields, default=_plain)
    table.uns[key] = {**table.uns[key], "spatialmodel": record}


def stored_inputs(table: Any, key: str) -> Inputs | None:
    """None if the result read no column, or if its copy of them was deleted."""
    read = _record(table, key).get("inputs")
    if read is None or slot_name(key, _INPUTS) not in table.obsm:
        return None
    places = {column: (slot, name) for column, (slot, name) in read["places"].items()}
    return Inputs(table.obsm[slot_name(key, _INPUTS)], places, read["n_used"])


def graph_group(graph: sp.csr_array) -> xr.Dataset:
    """A symmetric graph over a model's locations, as the `graph` group of a `Fit`."""
    ends = np.column_stack(sp.triu(graph).nonzero()).astype(np.int32)
    return xr.Dataset({"node": ("location", np.arange(graph.shape[0])), "ends": (("edge", "end"), ends)})


def write_graph(tissue: Tissue, key: str, graph: xr.Dataset) -> None:
    """Write the edges between the table's locations to `obsp`."""
    nodes = aligned_with(graph, tissue)["node"].to_numpy()
    rows = np.flatnonzero(np.isfinite(nodes))
    row_of_node = np.full(graph.sizes["location"], -1, np.int32)
    row_of_node[nodes[rows].astype(np.intp)] = rows
    ends = row_of_node[graph["ends"].to_numpy()]
    ends = ends[(ends >= 0).all(axis=1)]
    edges = sp.csr_matrix((np.ones(len(ends), np.float32), ends.T), shape=(len(nodes),) * 2)
    tissue.table.obsp[f"{key}_connectivities"] = edges + edges.T


def remove(table: Any, key: str) -> None:
    """Delete the results under `key`, if there are any."""
    for slot, name in list(_owned(table, key)):
        if name in getattr(table, slot):
            del getattr(table, slot)[name]
        table.uns.pop(f"{name}_colors", None)
    if key in stored_keys(table):
        del table.uns[key]


def stored(table: Any, key: str) -> Stored:
    """Read the results under `key` back as estimates and settings. Slots since deleted are left out.

    The `gene` coordinate has the table's own names, duplicates included.
    """
    if key not in stored_keys(table):
        raise InputError(f"The table has no results called {key!r}. It has: {listing(stored_keys(table))}.")
    require_known_format(int(table.uns[key]["format_version"]), f"The result {key!r}")
    record = _record(table, key)
    variables = {}
    holder = _holders(table, key)
    for name, item in record["variables"].items():
        if item["name"] in holder(item["slot"]):
            variables[name] = _unpack(holder(item["slot"])[item["name"]], item)
    coords = {name: (coord["dims"], coord["data"]) for name, coord in record["coords"].items()}
    estimates = xr.Dataset(variables, coords, record["attrs"])
    axes = {"location": table.obs_names, "gene": table.var_names}
    named = {dim: names.to_numpy(dtype=object) for dim, names in axes.items() if dim in estimates.dims}
    return Stored(estimates.assign_coords(named), record["settings"])


def aligned_with(estimates: xr.Dataset, tissue: Tissue) -> xr.Dataset:
    """Put the estimates in the table's order of rows and genes."""
    for name, variable in estimates.data_vars.items():
        if {"location", "gene"} & set(variable.dims) and variable.ndim > 2:
            raise InputError(
                f"The estimate {name!r} has {variable.ndim} dimensions; a table's slots hold two."
            )
    if "location" in estimates.dims and not estimates.indexes["location"].equals(tissue.locations):
        fitted = estimates.indexes["location"]
        if fitted[fitted.str.endswith("#1")].str[:-2].isin(fitted).any():
            raise InputError("The fitted table repeats location ids, so only the same rows can be annotated.")
        rows = fitted.get_indexer(tissue.locations)
        if (rows < 0).any():
            raise InputError(
                f"The fit was not made on these locations: {listing(tissue.locations[rows < 0])}. "
                "Use sm.tl.transfer for another section."
            )
        estimates = estimates.isel(location=rows)
    if "gene" in estimates.dims:
        fill = {name: missing_value(variable) for name, variable in estimates.data_vars.items()}
        estimates = estimates.reindex(gene=tissue.genes.to_numpy(dtype=object), fill_value=fill)
    return estimates


def _pack(variable: xr.DataArray, slot: str, table: Any) -> Any:
    if slot == "uns":
        array = variable.to_numpy().copy()
        return array.item() if array.ndim == 0 else array.astype(object) if array.dtype.kind == "U" else array
    if slot in ("obs", "var"):
        return as_categorical(variable) if "categories" in variable.attrs else variable.to_numpy().copy()
    columns = column_names(variable[variable.dims[1]].to_numpy())
    index = table.obs_names if slot == "obsm" else table.var_names
    if "categories" in variable.attrs:
        return pd.DataFrame({name: as_categorical(variable[:, i]) for i, name in enumerate(columns)}, index)
    return pd.DataFrame(variable.to_numpy(), index, columns, copy=True)


def column_names(labels: Iterable[Any]) -> list[str]:
    """Names that can be paths in a store, on any file system. The true labels are stored beside them."""
    names = [re.sub(r"[/\\]|^[._]+", "-", str(label)) or "-" for label in labels]
    folded = [name.lower() for name in names]
    distinct = unique_names(folded)
    return [name + marked[len(plain) :] for name, plain, marked in zip(names, folded, distinct, strict=True)]


def _unpack(value: Any, item: dict[str, Any]) -> xr.Variable:
    attrs = item["attrs"]
    if "categories" in attrs and isinstance(value, pd.Series):
        # Users rename and merge labels, and subsetting drops unused ones.
        labels = pd.Categorical(value)
        names = [str(name) for name in labels.categories]
        categories = attrs["categories"] if set(names) <= set(attrs["categories"]) else names
        codes = labels.rename_categories(names).set_categories(categories).codes
        return categorical(tuple(item["dims"]), codes, categories)
    if "categories" in attrs and isinstance(value, pd.DataFrame):
        value = (
            pd.Index(attrs["categories"])
            .get_indexer(value.to_numpy(dtype=object).ravel())
            .reshape(value.shape)
        )
    return xr.Variable(item["dims"], np.asarray(value), attrs)


def _record(table: Any, key: str) -> dict[str, Any]:
    return json.loads(table.uns[key]["spatialmodel"])


def _holders(table: Any, key: str) -> Callable[[str], Any]:
    """Finds each slot once, since anndata validates all its entries every time."""
    return cache(lambda slot: table.uns[key] if slot == "uns" else getattr(table, slot))


def _owned(table: Any, key: str) -> Iterator[tuple[str, str]]:
    if key in stored_keys(table):
        record = _record(table, key)
        yield from (
            (item["slot"], item["name"]) for item in record["variables"].values() if item["slot"] != "uns"
        )
        if record.get("inputs") is not None:
            yield "obsm", slot_name(key, _INPUTS)


def _taken(table: Any, key: str, wanted: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Find the user's own entries among the wanted slots. Another key's results are refused."""
    owner_of = owners(table) | {("uns", owner): owner for owner in stored_keys(table)}
    # A SpatialData store cannot hold two names that differ only in case.
    places = [
        (slot, present)
        for slot, name in [*(place for place in wanted if place[0] != "uns"), ("uns", key)]
        for present in getattr(table, slot)
        if str(present).lower() == name.lower()
    ]
    for slot, name in places:
        if (owner := owner_of.get((slot, name), key)) != key:
            raise InputError(f"{slot}[{name!r}] belongs to the results called {owner!r}. Choose another key.")
    return [place for place in places if place not in owner_of]


def _set_aside(table: Any, slot: str, name: str) -> None:
    holder = getattr(table, slot)
    kept = f"{name}_previous"
    while kept in holder:
        kept += "_previous"
    holder[kept] = holder.pop(name)
    if slot == "obs" and f"{name}_colors" in table.uns:
        table.uns[f"{kept}_colors"] = table.uns.pop(f"{name}_colors")
    tell(f"The earlier {slot}[{name!r}] is kept as {kept!r}.")


def _plain(value: Any) -> Any:
    return value.tolist()
