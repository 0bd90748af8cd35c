"""Runs any model on a table: extract, solve, record."""

from collections.abc import Mapping
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from ..data.reads import Reads, recorded_reads
from ..data.tissue import Tissue
from ..results.inheritance import inherited
from ..results.inputs import snapshot
from ..results.kinds import kind_named
from ..results.notes import as_record
from ..results.slots import fit_id, kind_in, missing_value
from .component import describe
from .errors import InputError, NoData
from .fit import Fit
from .interfaces import DataProfile, Inference, Model, View
from .registry import resolve
from .runtime import Runtime, Seed


def fit(
    data: Any,
    model: Model | str,
    inference: Inference | str | None = None,
    *,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Fit any model. `data` is not changed: `Fit.annotate` writes the results into it.

    Parameters
    ----------
    data
        A SpatialData, an AnnData or a `Tissue`.
    model, inference
        Instances or registered names. The default inference is the model's own.
    table_key
        The table of a SpatialData that has several.
    layer
        The layer that holds raw counts, if `X` does not. A step that builds on a result, as markers do on
        domains, takes that result's layer and sections by default; "X" then names `X`.
    section_key
        The `obs` column that tells sections apart.
    n_jobs
        The number of threads; every core by default. The result does not depend on it.
    client
        A `dask.distributed.Client` for the independent parts. The result does not depend on it.
    rng
        A seed or a NumPy generator.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3)
    >>> fit = sm.fit(data, sm.models.MRFMixture(3))
    >>> fit.annotate(data, "domain")
    >>> data.obs["domain"].nunique()
    3
    """
    runtime = Runtime.create(rng, n_jobs, client)
    chosen: Model = resolve(model, Model)
    engine: Inference = resolve(chosen.default_inference if inference is None else inference, Inference)
    if not isinstance(chosen, engine.requires):
        raise InputError(
            f"{type(engine).__name__} cannot run {type(chosen).__name__}: "
            f"it needs a model that follows the {engine.requires.__name__} protocol."
        )
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    if chosen.builds_on:
        tissue = inherited(tissue, chosen.builds_on)
    with runtime.running():
        with recorded_reads() as reads:
            rows, views = extract(tissue, chosen.profiles(), runtime, {})
        groups = chosen.solve({name: view.value for name, view in views.items()}, engine, runtime)
    settings = {"model": describe(chosen), "inference": describe(engine), "key": chosen.default_key}
    settings["kind"] = chosen.result_kind or settings["model"]["name"]
    settings |= _context(tissue, rng, runtime) | {"fit_id": fit_id(groups.get("estimates", xr.Dataset()))}
    return Fit(_tree(groups, views, tissue, rows, reads, settings["kind"]), settings, chosen, engine)


def fit_into(
    tissue: Tissue, key: str, model: Model, inference: Inference | str | None = None, **runtime: Any
) -> Fit:
    """Fit a model and write its results under `key`, which is checked before the long work."""
    key = kind_named(model.result_kind or describe(model)["name"]).checked_key(tissue, key)
    result = fit(tissue, model, inference, **runtime)
    result.annotate(tissue, key)
    return result


def transfer(
    tissue: Tissue,
    source: Fit,
    model: Model,
    *,
    n_jobs: int | None,
    client: Any,
    rng: Seed,
    allow_empty: bool = False,
) -> Fit:
    """Apply a fit to another tissue, through what its model gave `for_transfer`.

    With `allow_empty`, a tissue without data gets missing results.
    """
    runtime = Runtime.create(rng, n_jobs, client)
    with runtime.running():
        profiles = model.profiles()
        learnt = {name: known for name in profiles if (known := model.learnt(source, name)) is not None}
        for name, known in learnt.items():
            tissue = profiles[name].restrict(tissue, known)
        with recorded_reads() as reads:
            try:
                rows, views = extract(tissue, profiles, runtime, learnt)
            except NoData:
                if not allow_empty:
                    raise
                runtime.note("The table has no location that this fit applies to.")
                rows, views = np.zeros(len(tissue.locations), bool), {}
        if rows.any() or not allow_empty:
            groups = model.transfer({name: view.value for name, view in views.items()}, source, runtime)
        else:
            groups = {"estimates": source.estimates.isel(location=slice(0), missing_dims="ignore")}
    settings = {**source.settings, **_context(tissue, rng, runtime), "transferred": True}
    settings["kind"] = model.result_kind or kind_in(settings)
    return Fit(_tree(groups, views, tissue, rows, reads, settings["kind"]), settings, model, source.inference)


def extract(
    tissue: Tissue, profiles: Mapping[str, DataProfile], runtime: Runtime, learnt: Mapping[str, xr.Dataset]
) -> tuple[np.ndarray, dict[str, View[Any]]]:
    """Return the mask of usable rows, and each profile's view of them."""
    # The sections may be cached, and are an input all the same.
    if tissue.section_key is not None:
        tissue.labels(tissue.section_key)
    elif "library_id" in tissue.table.obs and (tissue.whole or tissue).has_several_sections:
        tissue.labels("library_id")
    rows = tissue.in_tissue.copy()
    for profile in profiles.values():
        if (usable := profile.usable(tissue)) is not None:
            rows &= usable
    # Images without a table have no locations, and need none. An empty part of a table does.
    if not rows.any() and (len(rows) or tissue.rows is not None):
        raise NoData("No location has data to fit: all are empty, unlabelled or outside the tissue.")
    if not tissue.is_sample:  # Each part counts its own.
        note_left_out(int(rows.sum()), len(rows), runtime)
    if not rows.all():
        tissue = tissue.subset(rows)
    return rows, {
        name: profile.extract(tissue, runtime, learnt.get(name)) for name, profile in profiles.items()
    }


def note_left_out(n_used: int, n_locations: int, runtime: Runtime) -> None:
    if n_used < n_locations:
        runtime.note(
            f"{n_locations - n_used:,} of {n_locations:,} locations are empty, unlabelled or outside "
            "the tissue. They were left out, and their results are missing."
        )


def _context(tissue: Tissue, rng: Seed, runtime: Runtime) -> dict[str, Any]:
    return {
        "layer": tissue.layer,
        "section_key": tissue.section_key,
        "seed": int(rng) if isinstance(rng, Integral) else None,
        "package_version": version("spatialmodel"),
        **as_record(runtime.notes),
    }


def _tree(
    groups: Mapping[str, xr.Dataset],
    views: Mapping[str, View[Any]],
    tissue: Tissue,
    rows: np.ndarray,
    reads: Reads,
    kind: str,
) -> xr.DataTree:
    nodes = {name: _on_all_rows(group, tissue, rows) for name, group in groups.items()}
    for name, view in views.items():
        # A model that had a profile learn again has given that group itself.
        if view.learnt is not None:
            nodes.setdefault(f"learnt/{name}", view.learnt)
    if inputs := snapshot(tissue, reads, None if kind_named(kind).survives_subsetting else rows):
        nodes["inputs"] = inputs
    return xr.DataTree.from_dict(nodes)


def _on_all_rows(group: xr.Dataset, tissue: Tissue, rows: np.ndarray) -> xr.Dataset:
    if "location" not in group.dims:
        return group
    if not rows.all():
        fill = {name: missing_value(variable) for name, variable in group.data_vars.items()}
        fitted = group.assign_coords(location=np.flatnonzero(rows))
        group = fitted.reindex(location=np.arange(len(rows)), fill_value=fill)
    return group.assign_coords(location=tissue.locations.to_numpy(dtype=object))
