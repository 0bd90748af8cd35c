from collections.abc import Sequence
from typing import Any, Literal

from ..core import fitting
from ..core.fit import Fit
from ..core.interfaces import Inference
from ..core.runtime import Seed
from ..data.tissue import Tissue
from ..models.markers import NegativeBinomialGLM


def markers(
    data: Any,
    groupby: str = "domain",
    errors: Literal["spatial", "independent"] = "spatial",
    size_factors: str = "total",
    covariates: Sequence[str] = (),
    inference: Inference | str = "maximum_likelihood",
    *,
    within: str | tuple[str, Sequence[str]] | None = None,
    groups: Sequence[str] | None = None,
    reference: str | None = None,
    zones: bool = False,
    section_effects: bool = True,
    labels: Literal["auto", "fitted", "given"] = "auto",
    graph_key: str | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str = "markers",
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Test every gene in every group, by a negative-binomial regression of the raw counts.

    The standard errors come from each gene's own spatial spectrum. For labels that were fitted to these
    counts, each statistic is shrunk by the gene's pull on them. P-values are adjusted within each group.
    In segmented cells, a change that the neighbours' transcripts could explain gets a status and no p-value.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    groupby
        The `obs` column of labels. Locations with no label are left out.
    errors
        `"spatial"` allows for each gene's spatial correlation, and for labels that were fitted to these
        counts. `"independent"` is iIMPACT's Wald test, which allows for neither and equals `MASS::glm.nb`.
    size_factors
        `"total"`, `"upper_quartile"`, `"median_ratio"`, or an `obs` column. They read all of `raw` if the
        table was cut from it. In a panel, spatial errors take the library size from `obs` if it is there, and
        otherwise measure effects against the median gene where markers move the totals.
    covariates
        `obs` columns to adjust for. Numbers enter linearly, and anything else as a factor.
    inference
        The solver. `"statsmodels"` is a slow reference.
    within
        An `obs` column of cell types: the groups are compared within each type. `("cell_type", ["T cells"])`
        tests only some types.
    groups
        Test only these groups.
    reference
        Compare each other group with this one, instead of with all the rest. By default, a group without a
        marker against the rest is compared with one like it, if that gives markers. `"rest"` prevents that.
    zones
        Compare the interactive zone of each pair of domains with either domain, outside the zones.
    section_effects
        Give each section a baseline of its own, so that groups are compared within sections. With spatial
        errors, so does each separate piece of tissue, unless a group consists of whole pieces.
    labels
        Whether the labels were `"fitted"` to these counts or `"given"` from elsewhere. `"auto"` recognises
        those of `tl.domains`, also when renamed, merged or copied. Say `"fitted"` for another tool's
        clusters.
    graph_key
        An `obsp` entry to use as the neighbour graph, for Moran's I and the check of fitted labels.
    key_added
        Where to write.
    table_key, layer, section_key, n_jobs, client, rng
        As in `spatialmodel.fit`.

    Returns
    -------
    The fit. `get.markers` reads the results as one table, from `varm["markers_*"]` (genes × contrasts:
    `log2_fold_change`, `se`, `lower`, `upper`, `statistic`, `pvalue`, `padj`, `dispersion`, `share_inside`,
    `share_outside`, `status`), `var["markers_morans_i"]`, `obs["markers_labels"]` (the labels as tested),
    `obs["markers_depth"]` (the size factors) and `uns["markers"]`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> fit = sm.tl.markers(data, "true_domain")
    >>> bool((sm.get.markers(data)["padj"] < 0.05).any())
    True
    """
    model = NegativeBinomialGLM(
        groupby,
        errors,
        size_factors,
        covariates,
        groups,
        reference,
        zones,
        section_effects,
        labels,
        graph_key,
        within,
    )
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    return fitting.fit_into(tissue, key_added, model, inference, n_jobs=n_jobs, client=client, rng=rng)
