from collections.abc import Sequence
from typing import Any

from ..core import fitting
from ..core.fit import Fit
from ..data.tissue import Tissue
from ..models.markers import TrendGLM


def trends(
    data: Any,
    along: str,
    *,
    within: str | tuple[str, Sequence[str]] | None = None,
    size_factors: str = "total",
    fitted: bool | None = None,
    graph_key: str | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str = "trends",
    n_jobs: int | None = None,
    client: Any = None,
) -> Fit:
    """Test every gene for a smooth change along a numeric column, such as a distance or an axis.

    Raw counts are negative binomial, with a baseline for each section and separate piece of tissue. A
    straight line and bumps of several widths each get a score test with the spatial errors of `markers`, and
    Simes' rule joins them. The curve is a kernel smooth, whose width each gene chooses by cross-validation.

    `transfer` tests another table's own counts along its own column of that name, and takes only the bins
    and the settings from this fit. Values beyond this table's range join the first or the last bin. Where
    the column has fewer than three levels, genes get the status `confounded`.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    along
        The `obs` column of numbers. Locations where it is missing are left out.
    within, size_factors, graph_key
        As in `markers`.
    fitted
        Whether the column was fitted to these counts. By default that is recognised for `tl.axis`,
        `tl.signature` and the distance to fitted domains. Say True for another tool's pseudotime.
    key_added
        Where to write.
    table_key, layer, section_key, n_jobs, client
        As in `spatialmodel.fit`.

    Returns
    -------
    The fit. `get.trends` and `get.trend_curves` read the results from `var["trends_*"]` (`pvalue`, `padj`,
    `statistic`, `log2_range`, `shape`, `peak`, `status`), `varm["trends_curve"]`, `varm["trends_curve_se"]`,
    `obs["trends_along"]` (the column as tested) and `uns["trends"]`. With `within`, what is by gene lies
    in `varm`, with a column for each type.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> data.obs["height"] = data.obsm["spatial"][:, 1]
    >>> fit = sm.tl.trends(data, "height")
    >>> list(sm.get.trends(data).columns[:3])
    ['gene', 'pvalue', 'padj']
    """
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    model = TrendGLM(along, size_factors, fitted, graph_key, within)
    return fitting.fit_into(tissue, key_added, model, n_jobs=n_jobs, client=client)
