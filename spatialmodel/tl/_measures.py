"""One number for each location: a distance, a place on an axis, or a signature's level."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core import fitting
from ..core.errors import InputError, listing
from ..core.fit import Fit
from ..core.runtime import Seed
from ..data.labels import MAX_LEVELS, as_list, read_labels
from ..data.tissue import Tissue
from ..models.measures import BorderDistance, Signature, TissueAxis
from ..models.measures.axis import reverse
from ..results.inheritance import inherited
from ..results.slots import require_key


def distance(
    data: Any,
    to: str | Sequence[str],
    groupby: str = "domain",
    *,
    min_island: int = 0,
    graph_key: str | None = None,
    table_key: str | None = None,
    section_key: str | None = None,
    key_added: str = "distance",
    n_jobs: int | None = None,
) -> Fit:
    """Measure the distance from each location to the border of some domains, within its piece of tissue.

    The border runs midway between neighbours on either side. The tissue's own edge, a hole, and a patch
    without labels are no border. The way is straight over cracks and small holes, and goes round wider gaps.

    `transfer` measures from the other table's own labels, and takes only the unit from this fit. A table
    that lacks the labels or their border gets missing values and a note.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    to
        One label, or several that count as one region.
    groupby
        Any `obs` column of labels.
    min_island
        Pieces of either side with fewer locations are ignored, such as stray cells.
    graph_key
        An `obsp` entry to use as the graph of neighbours.
    table_key, section_key, n_jobs
        As in `spatialmodel.fit`. By default, sections are those of the fit.
    key_added
        Where to write.

    Returns
    -------
    The fit, whose `estimates.attrs["unit"]` is µm where every section's scale is known. The table gets:

    `obs["distance"]`
        Negative inside. It is missing without a label, and in a piece of tissue that has no such border.
    `obs["distance_inside"]`
        Whether the location had one of the labels.

    Examples
    --------
    >>> data = sm.datasets.tissue(100, 20, layout="square", pitch=10)
    >>> data.obs["side"] = data.obsm["spatial"][:, 0] > 20
    >>> fit = sm.tl.distance(data, to=False, groupby="side")
    >>> data.obs["distance"].head(4).tolist()
    [-15.0, -5.0, 5.0, 15.0]
    """
    model = BorderDistance([str(name) for name in as_list(to)], groupby, min_island, graph_key)
    tissue = Tissue.of(data, table_key=table_key, section_key=section_key)
    return fitting.fit_into(tissue, key_added, model, n_jobs=n_jobs)


def axis(
    data: Any,
    *,
    start: tuple[str, str] | None = None,
    pooling: float | None = None,
    use_rep: str | None = None,
    centre_sections: bool = True,
    graph_key: str | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str = "axis",
    n_jobs: int | None = None,
    rng: Seed = 0,
) -> Fit:
    """Find the main continuous coordinate of a tissue, such as cortical depth. It needs no domains.

    The axis is the first diffusion component of the expression, after averaging over neighbours. The
    amount of averaging is that at which a curve along the axis explains the most variation.

    `transfer` places another table on this axis, with its components, pooling and direction. A value is then
    the rank that the location would have had in this table. With `centre_sections`, each new section loses
    its own mean. The status stays this fit's, and the explained shares are the other table's.

    Parameters
    ----------
    data
        A SpatialData or an AnnData with raw counts.
    start
        An `obs` column and one of its labels, which is to lie nearer to 0 than to 1. By default the more
        distinct end is 1.
    pooling
        Steps of averaging over neighbours. More gives a coarser gradient.
    use_rep
        An `obsm` key of an embedding to use instead of the counts.
    centre_sections
        Take each section's mean out, so that the axis does not follow batches. Give False for sections of
        one batch that hold different stretches of the axis.
    graph_key
        An `obsp` entry to use as the graph of neighbours.
    table_key, layer, section_key, n_jobs, rng
        As in `spatialmodel.fit`. By default, sections are those of the stored fits.
    key_added
        Where to write.

    Returns
    -------
    The fit. `get.axis` orders domains along it, and gives its status and the share of variation explained.
    The table gets:

    `obs["axis"]`
        From 0 to 1: the share of the locations that come before this one.
    `var["axis_used"]`
        The genes that it was fitted to.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    >>> fit = sm.tl.axis(data, start=("true_domain", "domain 1"))
    >>> sm.get.axis(data, "true_domain")["group"].tolist()
    ['domain 1', 'domain 2', 'domain 3']
    """
    model = TissueAxis(pooling, use_rep, centre_sections, graph_key)
    tissue = inherited(Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key), ())
    require_key(key_added, tissue.table)
    first = None if start is None else _marked(tissue, start)
    fit = fitting.fit(tissue, model, n_jobs=n_jobs, rng=rng)
    if first is not None and fit.estimates["value"][first].mean() > 0.5:
        reverse(fit)
    fit.annotate(tissue, key_added)
    return fit


def signature(
    data: Any,
    genes: Iterable[str] | Mapping[str, Iterable[str]] | str | os.PathLike[str] | pd.DataFrame,
    *,
    sets: str | Sequence[str] | None = None,
    pooling: float | None = None,
    graph_key: str | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str = "signature",
    n_jobs: int | None = None,
    rng: Seed = 0,
) -> Fit:
    """Map a gene set, as the ratio of its counts to those of control genes of like abundance.

    Both are averaged over neighbours, as far as cross-validation allows. The ratio does not follow depth.
    It is 1 at the table's average level, and 2 at twice that.

    `transfer` scores another table with this fit's gene weights, controls, pooling and dispersion, so 1 is
    still this table's average. Genes that the other table did not measure are left out of both counts.

    Parameters
    ----------
    data
        A SpatialData or an AnnData with raw counts.
    genes
        A list of genes, a GMT file, or each set's genes by its name. Letter case does not matter.
    sets
        Score only the sets with these names.
    pooling
        Steps of averaging over neighbours.
    graph_key, table_key, layer, section_key, key_added, n_jobs, rng
        As in `axis`.

    Returns
    -------
    The fit, which `get.signatures` describes. One set gives `obs["signature"]` and its standard deviation
    `obs["signature_sd"]`. Several give entries of `obsm` with those names, and a column for each set.
    `var["signature_used"]` marks the genes scored.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 200, n_modules=0)
    >>> fit = sm.tl.signature(data, data.var_names[data.var["true_domain"] == "domain 3"])
    >>> data.obs.groupby("true_domain", observed=True)["signature"].mean().idxmax()
    'domain 3'
    """
    model = Signature(_gene_sets(genes, sets, key_added), pooling, graph_key)
    tissue = inherited(Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key), ())
    return fitting.fit_into(tissue, key_added, model, n_jobs=n_jobs, rng=rng)


def _marked(tissue: Tissue, start: tuple[str, str]) -> np.ndarray:
    if isinstance(start, str) or len(start) != 2:
        raise InputError(
            f"start is a column of obs and one of its labels, such as ('domain', '1'), not {start!r}."
        )
    labels = read_labels(tissue, start[0], MAX_LEVELS)
    marked = labels.isin([str(name) for name in as_list(start[1])])
    if not marked.any():
        raise InputError(
            f"obs[{start[0]!r}] has no label {start[1]!r}. It has {listing(labels.categories, 30)}."
        )
    return marked


def _gene_sets(genes: Any, sets: str | Sequence[str] | None, key: str) -> dict[str, list[str]]:
    from ..io.text.gene_sets import read_gene_sets

    if isinstance(genes, str | os.PathLike | pd.DataFrame):
        genes = read_gene_sets(genes)
    named = genes if isinstance(genes, Mapping) else {key: genes}
    wanted = list(named) if sets is None else as_list(sets)
    if unknown := [name for name in wanted if name not in named]:
        raise InputError(f"No gene set is called {listing(unknown)}. There are {listing(named)}.")
    return {str(name): list(dict.fromkeys(map(str, as_list(named[name])))) for name in wanted}
