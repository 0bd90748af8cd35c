"""Checks of profiles, models and inferences."""

import tempfile
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
import xarray as xr

from .. import datasets, pp
from ..core import fitting
from ..core.fit import Fit
from ..core.interfaces import DataProfile, Inference, Model, View
from ..core.runtime import Runtime
from ..data.tissue import Tissue
from ..io.stores.writing import write
from ..results import slots
from ..results.kinds import kind_named
from ._rules import fingerprint, require, require_instance


def check_profile(profile: DataProfile, data: Any = None) -> None:
    """Check that a profile changes nothing, repeats itself, reads subsets and accepts what it learnt.

    Parameters
    ----------
    data
        An AnnData, or a SpatialData with one table. The default is a small `datasets.tissue`, with
        `obsm["composition"]`.

    Examples
    --------
    >>> sm.testing.check_profile(sm.profiles.Geospatial())
    """
    require_instance(profile, DataProfile)
    tissue = Tissue.of(_example() if data is None else data)
    tissue = tissue.subset(np.arange(len(tissue)) > 0)
    before = _table_print(tissue.table)
    if (usable := profile.usable(tissue)) is not None:
        is_mask = isinstance(usable, np.ndarray) and usable.dtype == bool and usable.shape == (len(tissue),)
        require(is_mask, "usable must return None, or a boolean for each row of the tissue.")
        tissue = tissue.subset(usable)
    view = profile.extract(tissue, _runtime())
    require(isinstance(view, View), "extract must return a View.")
    require(_table_print(tissue.table) == before, "A profile must not change the table.")
    again = profile.extract(tissue, _runtime())
    require(fingerprint(view.value) == fingerprint(again.value), "The same seed must give the same view.")
    require(
        getattr(view.value, "shape", ())[:1] != (tissue.table.n_obs,),
        "A view must have the tissue's rows, which may be fewer than the table's. Read through the Tissue.",
    )
    if view.learnt is not None:
        require(isinstance(view.learnt, xr.Dataset), "What a profile learnt must be an xarray Dataset.")
        learnt = _saved_and_loaded(Fit(xr.DataTree.from_dict({"learnt/it": view.learnt}), {})).learnt("it")
        require(isinstance(profile.extract(tissue, _runtime(), learnt), View), "extract must return a View.")


def check_model(model: Model, data: Any = None, *, inference: Inference | str | None = None) -> None:
    """Check that a fit changes nothing, depends on the seed but not on threads, and can be stored and read.

    If its `result_kind` is a registered `ResultKind`, it must have that kind's required estimates. If it has
    a `transfer`, that must work from the saved fit.

    Parameters
    ----------
    data
        As in `check_profile`.
    inference
        By default, the model's own.

    Examples
    --------
    >>> sm.testing.check_model(sm.models.MRFMixture(3), inference="icm")
    """
    require_instance(model, Model)
    tissue = Tissue.of(_example() if data is None else data)
    before = _table_print(tissue.table)
    fit = fitting.fit(tissue.data, model, inference, n_jobs=1)
    require(_table_print(tissue.table) == before, "A fit must not change the table.")
    require("estimates" in fit.tree.children and len(fit.estimates), "summarize must return some estimates.")
    faults = list(kind_named(slots.kind_in(fit.settings)).faults(fit.estimates))
    require(not faults, " ".join(faults))
    require(
        fit.estimates.equals(fitting.fit(tissue.data, model, inference, n_jobs=2).estimates),
        "The same seed must give the same estimates on any number of threads. Draw from the generator given.",
    )
    loaded = _saved_and_loaded(fit)
    require(loaded.estimates.equals(fit.estimates), "A saved fit must load unchanged.")
    if type(model).transfer is not Model.transfer:
        moved = fitting.transfer(tissue, loaded, model, n_jobs=1, client=None, rng=0).estimates
        require(("value" in moved) >= ("value" in fit.estimates), "A transfer must give the fit's `value`.")
    table = anndata.AnnData(
        obs=pd.DataFrame(index=tissue.table.obs_names), var=pd.DataFrame(index=tissue.table.var_names)
    )
    fit.annotate(table, "checked")
    with tempfile.TemporaryDirectory() as folder:
        write(table, Path(folder) / "table.h5ad")
        read = slots.stored(anndata.read_h5ad(Path(folder) / "table.h5ad"), fit.settings["key"])
    require(set(read.estimates) == set(fit.estimates), "Every estimate must survive in a saved table.")


def check_inference(inference: Inference, model: Model, data: Any = None) -> None:
    """Check that an inference names the protocol it needs, and that `model` passes `check_model` on it.

    Examples
    --------
    >>> sm.testing.check_inference(sm.inference.ICM(), sm.models.MRFMixture(3))
    """
    require_instance(inference, Inference)
    require(
        inference.requires is not object, "An inference must name the protocol that it needs in `requires`."
    )
    require(isinstance(model, inference.requires), f"{model!r} must follow the protocol in `requires`.")
    check_model(model, data, inference=inference)


def _example() -> anndata.AnnData:
    section = datasets.tissue(225, 60, n_domains=3, n_modules=1, fold_change=4, mean_count=3)
    pp.composition(section, datasets.nuclei(section))
    return section


def _runtime() -> Runtime:
    return Runtime(np.random.default_rng(0), quiet=True)


def _table_print(table: Any) -> str | None:
    frames = [
        (list(frame), frame.astype(object).to_numpy().tolist(), list(frame.index))
        for frame in (table.obs, table.var)
    ]
    matrices = [list(slot.items()) for slot in (table.layers, table.obsm, table.obsp, table.varm)]
    return fingerprint([table.X, repr(frames), matrices, list(table.uns)])


def _saved_and_loaded(fit: Fit) -> Fit:
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder) / "fit.zarr")
        return Fit.load(Path(folder) / "fit.zarr")
