"""The samples of a test in which donors are the replicates."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, View
from ...core.limits import MAX_DOMAINS
from ...core.runtime import Runtime
from ...data.labels import MAX_LEVELS, as_list, read_labels
from ...data.tissue import Tissue
from .covariates import as_numbers, batch_shares, require_no_stray_text, sample_covariates
from .defaults import DEFAULTS
from .individuals import tell_apart

_LIMITS = DEFAULTS.samples


class Design(NamedTuple):
    """The columns of `obs` that make the samples. Without `groupby`, all the tissue is one unnamed group."""

    condition: str
    donor: str
    groupby: str | None
    covariates: Sequence[str]
    weights: str | None
    batch_key: str | None

    @property
    def sample_columns(self) -> list[str]:
        return [self.condition, self.donor, *filter(None, [self.groupby])]

    @property
    def adjusted(self) -> list[str]:
        """The covariates besides the batch."""
        return [column for column in as_list(self.covariates) if column != self.batch_key]

    def is_placed(self, tissue: Tissue) -> bool:
        """Whether the rows are single locations with coordinates."""
        return self.weights is None and "spatial" in tissue.table.obsm


class Tally(NamedTuple):
    """What each row of a table of sums stands for: its locations, and how many of them are `is_joined`."""

    n_locations: np.ndarray
    n_joined: np.ndarray | None


class Samples(NamedTuple):
    """One sample for each group, condition and donor that occur together."""

    #: The categoricals `group`, `condition` and `donor`, and `n_locations`.
    table: pd.DataFrame
    covariates: pd.DataFrame
    #: For each row of the tissue: its sample, its group, and the number of locations that it stands for.
    member: np.ndarray
    labels: pd.Categorical
    weights: np.ndarray
    #: Whether a sample is only a few strays, of a group that its donor lacks.
    is_stray: np.ndarray
    #: Samples × batches, from `batch_shares`, and their column.
    batches: np.ndarray | None
    batch_key: str | None
    #: The condition's column, if it is a quantity whose slope is tested.
    quantity: str | None
    notes: list[str]

    @property
    def usable(self) -> np.ndarray:
        return ~self.is_stray & self.covariates.notna().all(axis=1).to_numpy(bool)


class DonorProfile(DataProfile):
    """Reads samples and sums over them, in two steps so that the sums may come from a cohort's parts."""

    @property
    @abstractmethod
    def design(self) -> Design: ...

    @abstractmethod
    def tested(self, tissue: Tissue) -> dict[str, str]:
        """The estimates that copy the labels as tested, each with its column."""

    @abstractmethod
    def sums(self, tissue: Tissue, row: np.ndarray, runtime: Runtime) -> xr.Dataset:
        """What adds up over the locations with each number in `row`: arrays of `row` × names, or pairs."""

    @abstractmethod
    def from_sums(self, tissue: Tissue, samples: Samples, sums: xr.Dataset) -> Any:
        """The view's value, from the sums of each sample."""

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        samples = read_samples(tissue, self.design)
        return View(self.from_sums(tissue, samples, self.sums(tissue, samples.member, runtime)))


def is_quantity(conditions: pd.Series) -> bool:
    """Whether a condition is tested as a slope. Two numbers are two conditions, which is the same test."""
    return pd.api.types.is_any_real_numeric_dtype(conditions) and conditions.nunique() > 2


def read_samples(tissue: Tissue, design: Design, tally: Tally | None = None) -> Samples:
    """Read the columns of `obs`. With a `tally`, the table's rows are sums."""
    condition, donor, groupby, _, weights, batch_key = design
    whole = pd.Categorical.from_codes(np.zeros(len(tissue), np.int8), pd.Index([""], dtype=object))
    labels = whole if groupby is None else read_labels(tissue, groupby, MAX_DOMAINS)
    donors = read_labels(tissue, donor, len(tissue))
    conditions = read_labels(tissue, condition, max(MAX_LEVELS, len(donors.categories)))
    if len(conditions.categories) < 2:
        raise InputError(f"obs[{condition!r}] has one condition only, so there is nothing to compare.")
    quantity = condition if is_quantity(tissue.obs(condition)) else None
    donors, notes = tell_apart(tissue, donors, conditions, condition, quantity is not None)
    sizes = read_weights(tissue, weights) if tally is None else tally.n_locations
    keys = pd.DataFrame({"group": labels, "condition": conditions, "donor": donors, "n_locations": sizes})
    grouped = keys.groupby(["group", "condition", "donor"], observed=True)
    member = grouped.ngroup().to_numpy()
    table = grouped.sum().reset_index()

    if quantity is not None and np.isnan(as_numbers(table["condition"].array)).any():
        raise InputError(f"obs[{condition!r}] has an infinite value.")
    if table.groupby("condition", observed=True)["donor"].nunique().median() < DEFAULTS.min_donors:
        require_no_stray_text(condition, table["condition"].array, table["donor"])
    known = sample_covariates(tissue, design.adjusted, member, table["donor"])
    for column, values in known.items():
        if len(lacking := table["donor"][values.isna()].unique()):
            notes.append(f"The donors {listing(lacking)} have no {column!r}, so the tests leave them out.")
    batches = None if batch_key is None else batch_shares(tissue, batch_key, member, sizes)

    def cohesion() -> np.ndarray | None:
        """By sample: the share of its locations that are `is_joined`, if that is known."""
        joined = None if tally is None else tally.n_joined
        if design.is_placed(tissue):
            visits = table.groupby(["condition", "donor"], observed=True).ngroup().to_numpy()
            joined = is_joined(tissue, member, visits[member])
        return None if joined is None else np.bincount(member, joined) / table["n_locations"].to_numpy()

    strays = _strays(table, cohesion)
    return Samples(table, known, member, labels, sizes, strays, batches, batch_key, quantity, notes)


def fewest_locations(largest: np.ndarray | pd.Series) -> float:
    """The fewest that are more than strays, given the size of each donor's largest group.

    In a table of sums without weights, that is a single row.
    """
    return min(_LIMITS.min_locations, float(np.median(largest)) / 2)


def _strays(table: pd.DataFrame, read_cohesion: Callable[[], np.ndarray | None]) -> np.ndarray:
    """Mark the samples that may be other tissue under a wrong label, and would differ for that reason."""
    sizes = table["n_locations"]
    by_donor = sizes.groupby([table["condition"], table["donor"]], observed=True)
    shares = sizes / by_donor.transform("sum")
    ample = shares.groupby(table["group"], observed=True).transform(
        lambda own: own.nlargest(DEFAULTS.min_donors).min()
    )
    is_rare = (shares < _LIMITS.stray_share) & (shares < ample / _LIMITS.stray_ratio)
    is_stray = is_rare | (sizes < fewest_locations(by_donor.max()))
    is_doubtful = ~is_stray & (shares < ample / _LIMITS.scattered_ratio)
    if is_doubtful.any() and (known := read_cohesion()) is not None:
        cohesion = pd.Series(known)
        usual = cohesion.where(shares >= ample).groupby(table["group"], observed=True).transform("min")
        is_stray |= is_doubtful & (cohesion < _LIMITS.scattered) & (usual > _LIMITS.region)
    return is_stray.to_numpy()


def is_joined(tissue: Tissue, member: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Mark the locations whose nearest one, in their donor's section, is in the same sample."""
    points = np.asarray(tissue.obsm("spatial"), float)
    sections = pd.DataFrame({"donor": donors, "section": tissue.named_sections.codes})
    joined = np.ones(len(member))
    for rows in sections.groupby(["donor", "section"]).indices.values():
        rows = rows[np.isfinite(points[rows]).all(axis=1)]
        if len(rows) > 1:
            nearest = KDTree(points[rows], balanced_tree=False).query(points[rows], 2)[1][:, 1]
            joined[rows] = member[rows] == member[rows[nearest]]
    return joined


def read_weights(tissue: Tissue, column: str | None) -> np.ndarray:
    if column is None:
        return np.ones(len(tissue))
    weights = pd.to_numeric(tissue.obs(column), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"The weights in obs[{column!r}] must be numbers of locations.")
    return weights
