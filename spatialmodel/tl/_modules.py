from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..core import fitting
from ..core.errors import InputError, require_choice
from ..core.fit import Fit
from ..core.interfaces import Inference
from ..core.presets import resolve_preset
from ..core.registry import resolve
from ..core.runtime import Seed
from ..data.tissue import Tissue
from ..models.modules import Kernel, LoadingPrior, ModuleDefaults, SpatialFactorization
from ..models.modules.defaults import PRESETS
from ..models.modules.prediction import predict


def modules(
    data: Any,
    n_modules: int | Literal["auto"] = "auto",
    preset: ModuleDefaults | str | Mapping[str, Any] | None = None,
    genes: Iterable[str] | None = None,
    kernel: Kernel | str = "squared_exponential",
    prior: LoadingPrior | str | None = None,
    inference: Inference | str = "variational_bayes",
    *,
    n_variable: int | None = None,
    min_locations: float | None = None,
    min_genes: int = 1,
    graph_key: str | None = None,
    donor: str | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str = "modules",
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Find groups of genes that vary together in space, and a map of each.

    The method is a sparse factorization of Pearson residuals whose maps are Gaussian processes, fitted by
    variational Bayes, after STModule. Several sections share the modules, and the maps can be compared
    between them.

    Parameters
    ----------
    data
        A SpatialData or an AnnData with raw counts.
    n_modules
        `"auto"` finds the number. A number is an upper limit: unsupported modules are left out.
    preset
        `"stmodule"` for the published preprocessing and model, or a `ModuleDefaults` with other constants.
    genes
        The genes to use. By default they are the `n_variable` most spatially variable, and with
        `"stmodule"` the highly variable genes of Seurat's vst.
    kernel
        `"squared_exponential"`, `"matern"`, `"periodic"`, or any `Kernel`.
    prior
        `"spike_and_slab"` (the default), `"hierarchical"` (the preset's), or any `LoadingPrior`.
    inference
        `"variational_bayes"`, or any `Inference` for variational models.
    n_variable
        How many variable genes to use: 2,000 by default, and none when `genes` is given. Give both to
        join the two sets.
    min_locations
        A variable gene must be seen in this many locations, or this share of them. The default is 2%, but
        at most 20. The preset's is 10% of spots, or 50 locations at high resolution.
    min_genes
        Locations with fewer genes are left out. STModule's paper used 100 for beads.
    graph_key
        An `obsp` entry to use as the neighbour graph, which ranks the genes and tests the maps. The maps'
        smoothness always comes from the coordinates.
    donor
        The `obs` column of patients or animals. It changes no map: a module that varies in one donor only
        gets that as its status.
    key_added
        Replaces `modules` in the names of the slots.
    table_key, layer, section_key, n_jobs, client, rng
        As in `spatialmodel.fit`.

    Returns
    -------
    The `Fit`. The table gets DataFrames with a column for each module, possibly none, in order of
    variance explained:

    `obsm["modules"]`, `obsm["modules_sd"]`
        Each map, scaled to unit variance over all sections, and its posterior standard deviation.
    `varm["modules_loading"]`, `varm["modules_pip"]`
        Loadings, with the leading gene positive, and inclusion probabilities. NaN for unused genes.
    `uns["modules"]`
        What `spatialmodel.get.modules` reads, the ELBO's trace and the settings.

    Examples
    --------
    >>> data = sm.datasets.planted_modules(400, 200, n_modules=2, fold_change=3)
    >>> fit = sm.tl.modules(data)
    >>> list(data.obsm["modules"])
    ['module_1', 'module_2']
    """
    model = SpatialFactorization(
        n_modules,
        preset,
        genes,
        kernel,
        prior,
        n_variable,
        min_locations,
        min_genes,
        graph_key=graph_key,
        donor=donor,
    )
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    return fitting.fit_into(tissue, key_added, model, inference, n_jobs=n_jobs, client=client, rng=rng)


def predict_modules(fit: Fit, coordinates: ArrayLike, section: str | None = None) -> xr.Dataset:
    """Predict a fit's maps at any coordinates, such as between spots or on a finer grid.

    The method is kriging: each module's Gaussian process is conditioned on the fitted section.

    Parameters
    ----------
    fit
        From `modules` or `transfer`, or a saved one.
    coordinates
        Points × axes, in the frame of the fitted section.
    section
        Which section, if the fit has several.

    Returns
    -------
    `value` and `sd`, by point and module. The value is the map's smooth part, which returns to the section's
    level far from the tissue. The standard deviation includes the nugget. Nothing is written into a table.
    Above 450 fitted locations, the grid's approximation replaces the exact solve.

    Examples
    --------
    >>> fit = sm.tl.modules(sm.datasets.planted_modules(144, 120, n_modules=1, fold_change=4), 1)
    >>> sm.tl.predict_modules(fit, [[150, 150], [250, 150]])["value"].shape
    (2, 1)
    """
    if not isinstance(fit, Fit) or "factors" not in fit.tree.children:
        raise InputError("predict_modules needs the Fit that sm.tl.modules returned.")
    factors = fit["factors"]
    names = factors["section"].to_numpy().tolist()
    n_axes = factors.sizes["axis"]
    section = names[0] if section is None and len(names) == 1 else section
    require_choice("section", section, names)
    points = np.asarray(coordinates)
    if n_axes == 2 and points.shape[1:] == (3,) and (points[:, 2] == points[:1, 2]).all():
        points = points[:, :2]  # A fit drops a constant third axis too.
    if points.dtype.kind not in "iuf" or points.shape[1:] != (n_axes,) or not len(points):
        raise InputError(f"coordinates must be numbers in {n_axes} columns, and one row or more.")
    if not np.isfinite(points).all():
        raise InputError("Some coordinates are missing or infinite.")
    kernel = (
        fit.model.kernel if isinstance(fit.model, SpatialFactorization) else fit.settings["model"]["kernel"]
    )
    defaults = resolve_preset(fit.settings["model"].get("preset"), PRESETS)
    return predict(factors, names.index(section), points, resolve(kernel, Kernel), defaults)
