"""What a fit can say about a table that measured other genes."""

from dataclasses import replace

import numpy as np
import xarray as xr

from .defaults import ModuleDefaults
from .expression import Expression

TOO_FEW_GENES = "too few genes"


def is_short_list(genes: xr.Dataset, defaults: ModuleDefaults) -> bool:
    """Whether a fit's genes were a few of many, and so had their depth from the others."""
    return defaults.is_short(genes.sizes["gene"], float(genes["mean"].sum()), float(genes["mean_total"]))


def with_panel_depth(expression: Expression, genes: xr.Dataset, defaults: ModuleDefaults) -> Expression:
    """For a fit that did not record its table's genes: if it used all of a panel, those give the depth."""
    is_panel = genes.sizes["gene"] < defaults.n_variable and not is_short_list(genes, defaults)
    if not is_panel or defaults.scaling != "pearson":
        return expression
    columns = np.isin(np.arange(expression.counts.shape[1]), expression.columns)
    return replace(expression, counts=expression.counts.only(columns))


def resolved_variance(genes: xr.Dataset, *, depth_is_uncertain: bool) -> np.ndarray:
    """For each factor, the share of its map's variance that these genes tell at one location.

    This is the posterior of the linear model at the fit's depth, so a gene says little about a module if it
    is rare, or if another factor or an error in depth would move it just as well.
    """
    root_mean = np.sqrt(np.nan_to_num(genes["mean"].to_numpy()))[:, None]
    loadings = (genes["fold"] * genes["within_sd"]).to_numpy() * root_mean
    if depth_is_uncertain:
        loadings = loadings - root_mean @ np.linalg.lstsq(root_mean, loadings)[0]
    return 1 - np.diag(np.linalg.inv(np.eye(loadings.shape[1]) + loadings.T @ loadings))
