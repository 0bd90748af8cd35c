"""Tests of a condition, with donors as the replicates."""

from collections.abc import Sequence
from typing import Any, Literal

from ..core import fitting
from ..core.fit import Fit
from ..core.runtime import Seed
from ..data.tissue import Tissue
from ..models.donors import DonorRegression, PseudobulkGLM
from ..results.inheritance import fitted_batch_key


def abundance(
    data: Any,
    condition: str,
    donor: str,
    groupby: str = "domain",
    *,
    within: str | None = None,
    reference: str | None = None,
    covariates: Sequence[str] = (),
    batch_key: str | Literal[False] | None = None,
    weights: str | None = None,
    table_key: str | None = None,
    key_added: str = "abundance",
) -> Fit:
    """Test whether a domain or cell type takes more of the tissue in one condition than in another.

    Each donor's share is regressed on the condition, with a beta-binomial variance and a quasi-likelihood
    test. More sections of one donor add no replicates, and donors seen in both conditions are compared with
    themselves. A group is not called if its share fell only because another grew.

    Parameters
    ----------
    data
        A SpatialData or an AnnData. Only `obs` is read.
    condition, donor
        `obs` columns. Each condition needs two donors or more. A condition of three numbers or more, such as
        a dose, is tested as a slope.
    groupby
        An `obs` column of labels, or an `obsm` key of counts or shares by class, such as `"composition"` or
        `"cell_types"`.
    within
        An `obs` column of domains, in each of which the shares are compared.
    reference
        The condition that the others are compared with. By default every pair is compared.
    covariates
        `obs` columns to adjust for, constant within a donor and condition. Numbers enter as slopes, unless
        they only sort the donors into groups, as batches 1, 2 and 3 do.
    batch_key
        The `obs` column of batches: by default the one that the domains were fitted with, and none if
        `False`. Conditions are compared within batches or, where they share none, between batches.
    weights
        For a table of summed rows, the `obs` column of how many locations each stands for.
    table_key
        As in `spatialmodel.fit`.
    key_added
        Where to write.

    Returns
    -------
    The fit. `get.abundance` and `get.donor_values` read `uns["abundance"]`. The labels as tested are in
    `obs["abundance_labels"]` and `obs["abundance_within_labels"]`.

    Examples
    --------
    >>> data = sm.datasets.cohort()
    >>> fit = sm.tl.abundance(data, "condition", "donor", "true_domain")
    >>> sm.get.abundance(data).query("padj < 0.05")["group"].tolist()
    ['domain 1']
    """
    tissue = Tissue.of(data, table_key=table_key)
    batches = _batches(tissue, batch_key, groupby, within)
    model = DonorRegression(
        condition, donor, "shares", groupby, within, reference, covariates, weights, batch_key=batches
    )
    return fitting.fit_into(tissue, key_added, model)


def compare_levels(
    data: Any,
    condition: str,
    donor: str,
    levels: str = "modules",
    *,
    within: str | None = None,
    reference: str | None = None,
    covariates: Sequence[str] = (),
    batch_key: str | Literal[False] | None = None,
    weights: str | None = None,
    table_key: str | None = None,
    key_added: str = "levels",
) -> Fit:
    """Test whether a module's mean level differs between conditions.

    Each donor's mean is regressed on the condition, with errors that allow the conditions unequal variances.

    Parameters
    ----------
    levels
        An `obsm` key of locations × levels, or a numeric `obs` column such as a signature. The other
        parameters are those of `abundance`.

    Returns
    -------
    The fit. `get.abundance(data, key="levels")` reads `uns["levels"]`.

    Examples
    --------
    >>> data = sm.datasets.cohort()
    >>> fit = sm.tl.compare_levels(data, "condition", "donor", "true_modules")
    >>> len(sm.get.abundance(data, key="levels")["difference"])
    2
    """
    tissue = Tissue.of(data, table_key=table_key)
    batches = _batches(tissue, batch_key, levels, within)
    model = DonorRegression(
        condition, donor, "levels", levels, within, reference, covariates, weights, batch_key=batches
    )
    return fitting.fit_into(tissue, key_added, model)


def compare_contacts(
    data: Any,
    condition: str,
    donor: str,
    groupby: str = "domain",
    *,
    reference: str | None = None,
    covariates: Sequence[str] = (),
    batch_key: str | Literal[False] | None = None,
    graph_key: str | None = None,
    table_key: str | None = None,
    section_key: str | None = None,
    key_added: str = "contacts",
) -> Fit:
    """Test whether a domain borders other domains in one condition than in another.

    A domain's pairs of neighbours across its border are divided among the domains on the other side.
    Those shares get the test of `abundance`.

    Parameters
    ----------
    graph_key
        An `obsp` entry to use as the graph of neighbours.
    section_key
        The `obs` column that tells sections apart; by default that of the fit. The other parameters are
        those of `abundance`.

    Returns
    -------
    The fit. In `get.abundance(data, key="contacts")`, which reads `uns["contacts"]`, a row tests the share
    of the border of `within` that touches `group`. The labels as tested are in `obs["contacts_labels"]`.

    Examples
    --------
    >>> data = sm.datasets.cohort()
    >>> fit = sm.tl.compare_contacts(data, "condition", "donor", "true_domain")
    >>> sm.get.abundance(data, key="contacts").loc[0, ["within", "group"]].tolist()
    ['domain 1', 'domain 2']
    """
    tissue = Tissue.of(data, table_key=table_key, section_key=section_key)
    batches = _batches(tissue, batch_key, groupby)
    model = DonorRegression(
        condition, donor, "contacts", groupby, groupby, reference, covariates, None, graph_key, batches
    )
    return fitting.fit_into(tissue, key_added, model)


def pseudobulk(
    data: Any,
    condition: str,
    donor: str,
    groupby: str = "domain",
    *,
    reference: str | None = None,
    covariates: Sequence[str] = (),
    batch_key: str | Literal[False] | None = None,
    weights: str | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str = "pseudobulk",
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Test a condition's effect on every gene within each group, by a moderated quasi-likelihood regression.

    Counts are summed by group, condition and donor, so more sections of one donor add depth and no
    replicates. Donors seen in both conditions are compared with themselves. A gene is tested on the donors
    whose panels have it. A group or gene with too few donors gets a status instead of a test.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    condition, donor, groupby
        `obs` columns. Each condition needs two donors or more. A condition of three numbers or more, such as
        a dose, is tested as a slope.
    reference
        The condition that the others are compared with; the first by default.
    covariates, batch_key, weights
        As in `abundance`.
    key_added
        Where to write.
    table_key, layer, section_key, n_jobs, client, rng
        As in `spatialmodel.fit`.

    Returns
    -------
    The fit. The slots are those of `markers`, without Moran's I: read them with
    `get.markers(data, key="pseudobulk")`, where `reference` names the two conditions, or the unit of a slope.

    Examples
    --------
    >>> data = sm.datasets.cohort()
    >>> fit = sm.tl.pseudobulk(data, "condition", "donor", "true_domain")
    >>> sm.get.markers(data, key="pseudobulk").loc[0, "reference"]
    'treated vs control'
    """
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    batches = _batches(tissue, batch_key, groupby)
    model = PseudobulkGLM(condition, donor, groupby, reference, covariates, weights, batches)
    return fitting.fit_into(tissue, key_added, model, n_jobs=n_jobs, client=client, rng=rng)


def _batches(tissue: Tissue, given: str | Literal[False] | None, *keys: str | None) -> str | None:
    """The column of batches. Unless one is given, it is that of the fit on which the test builds."""
    return fitted_batch_key(tissue.table, *keys) if given is None else given or None
