"""The types as a fit has learnt them, and how they give any section's shares."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...core.runtime import Runtime
from ...results.slots import categorical, column_names
from .defaults import CellTypeDefaults
from .expectations import Expectations
from .mixture import Mixture, log_likelihoods, mean_shares, normalised, weighted
from .nuclei import of_whole_cells, with_classes
from .populations import Populations
from .profiles import Locations, fitted_columns
from .uncertainty import precision_of

_NAMED_GENES = 5


class Fitted(NamedTuple):
    #: On the mixture's genes: what the learning started from, and the counts of the unknown populations.
    expected: Expectations
    unknown: np.ndarray
    #: The table's columns that are read. The mixture has the first of them, and the populations all.
    genes: np.ndarray
    #: Its first columns are the types, and any others are unknown populations.
    mixture: Mixture
    #: Each column's counts per cell, relative to the others'.
    yields: np.ndarray
    #: What a count of each of the mixture's genes is worth, and the limit that `gene_weights` got for them.
    weights: np.ndarray
    limit: float
    #: Only if the locations are single cells.
    populations: Populations | None = None
    #: The classes of nuclei, and columns × classes: the chance of each.
    classes: tuple[str, ...] = ()
    chances: np.ndarray | None = None
    #: Whether the mixture missed some of the sections that it was learnt from.
    sections_differ: bool = False
    #: Whether the types were chosen among the built-in ones.
    is_built_in: bool = False

    @property
    def types(self) -> tuple[str, ...]:
        return self.expected.types

    def saved(self, genes: xr.DataArray) -> xr.Dataset:
        """In few arrays, since each costs time in a store: the background and weights follow the profiles."""
        profiles = np.column_stack([self.mixture.profiles, self.mixture.background, self.weights])
        behind = [] if self.expected.counts is None else [self.expected.counts]
        start = np.hstack([self.expected.rates, self.unknown, *behind])
        unread = [(0, len(self.genes) - len(profiles)), (0, 0)]
        variables = {
            "profiles": (("gene", "column"), np.pad(profiles, unread, constant_values=np.nan)),
            "start": (("gene", "start_column"), np.pad(start, unread, constant_values=np.nan)),
        }
        attrs = {
            "types": list(self.types),
            "prior": self.mixture.prior.tolist(),
            "molecules": self.mixture.molecules,
            "yields": self.yields.tolist(),
            "limit": self.limit,
            "sizes": self.expected.sizes.tolist(),
            "sections_differ": self.sections_differ,
            "is_built_in": self.is_built_in,
        }
        if self.populations is not None:
            variables["populations"] = ("gene", "population"), self.populations.profiles
            attrs["cells"] = self.populations.cells.tolist()
        if self.chances is not None:
            attrs |= {"classes": list(self.classes), "chances": self.chances.tolist()}
        return xr.Dataset(variables, genes[self.genes].coords, attrs)

    @classmethod
    def loaded(cls, saved: xr.Dataset, table: Locations, runtime: Runtime) -> "Fitted":
        """For another table, on those of the genes that it measured."""
        attrs = saved.attrs
        profiles = saved["profiles"].dropna("gene").to_numpy()
        found, columns = fitted_columns(saved["gene"], table, len(attrs["types"]), runtime)
        whole = Mixture(profiles[:, :-2], profiles[:, -2], np.array(attrs["prior"]), attrs["molecules"])
        kept = found[: len(profiles)]
        mixture, coverage = whole.on_genes(kept)
        types, start = tuple(attrs["types"]), saved["start"].to_numpy()[: len(kept)][kept]
        rates, unknown, behind = np.hsplit(start, [len(types), len(mixture.prior)])
        is_known = rates.sum(axis=1) > 0
        sizes, counts = np.array(attrs["sizes"]), behind if behind.size else None
        expected = Expectations(types, rates, is_known, is_known, sizes, counts)
        yields, weights = coverage * attrs["yields"], profiles[kept, -1]
        fitted = cls(expected, unknown, columns, mixture, yields, weights, attrs["limit"])
        fitted = fitted._replace(
            sections_differ=bool(attrs["sections_differ"]), is_built_in=bool(attrs["is_built_in"])
        )
        if "populations" in saved and not table.are_spots:
            shown = normalised(saved["populations"].to_numpy()[found], axis=0)
            fitted = fitted._replace(populations=Populations(shown, np.array(attrs["cells"])))
        if "chances" in attrs:
            fitted = fitted._replace(classes=tuple(attrs["classes"]), chances=np.array(attrs["chances"]))
        return fitted


class BySection(NamedTuple):
    """The fit to all sections, and for each section either that or its own."""

    shared: Fitted
    own: tuple[Fitted, ...]

    def columns(self, section: int) -> np.ndarray:
        """Those of the shared mixture that the section's has."""
        has_type = np.isin(self.shared.types, self.own[section].types)
        return np.flatnonzero(np.r_[has_type, np.ones(self.shared.unknown.shape[1], bool)])


def estimates_for(
    table: Locations, fits: BySection, defaults: CellTypeDefaults, runtime: Runtime
) -> xr.Dataset:
    """Read the counts block by block, and give each location its shares of cells."""
    fitted = fits.shared
    parts = runtime.stream(
        shares_by_section,
        table.counts.spans,
        fits,
        defaults,
        read=lambda span: (table.counts.block(span)[:, fitted.genes], table.sections[span]),
        label="Finding cell types",
    )
    shares, totals = map(np.concatenate, zip(*parts, strict=True))
    shares = _with_nuclei(shares, table, fitted, defaults).astype(np.float32)
    n_types = len(fitted.types)
    known, unknown = shares[:, :n_types], shares[:, n_types:].sum(axis=1)
    labels = np.where((known.max(axis=1) > unknown) & (totals > 0), known.argmax(axis=1), -1)
    types = np.array(fitted.types, object)
    estimates = xr.Dataset(
        {
            "value": (("location", "type"), known),
            "label": categorical("location", labels, types),
            "unknown": ("location", unknown),
            "used": ("gene", np.ones(len(fitted.genes), bool)),
        },
        {
            "type": types,
            "gene": table.genes.to_numpy()[fitted.genes],
            "leading_genes": ("type", _leading_genes(table, fits)),
        },
    )
    if fitted.populations is None:
        estimates["precision"] = "location", precision_of(totals, defaults).astype(np.float32)
    if (columns := column_names(types)) != list(types):
        estimates = estimates.assign(classes=("type", types), columns=("type", np.array(columns, object)))
    return estimates


def shares_by_section(
    block: tuple[sp.csr_array, np.ndarray], fits: BySection, defaults: CellTypeDefaults
) -> tuple[np.ndarray, np.ndarray]:
    """From counts and their rows' sections: locations × the mixture's columns, and each location's counts."""
    counts, sections = block
    shares = np.zeros((len(sections), len(fits.shared.yields)), np.float32)
    for section in np.unique(sections):
        rows = np.flatnonzero(sections == section)
        shares[np.ix_(rows, fits.columns(section))] = _cell_shares(counts[rows], fits.own[section], defaults)
    return shares, counts.sum(axis=1)


def _cell_shares(counts: sp.csr_array, fitted: Fitted, defaults: CellTypeDefaults) -> np.ndarray:
    own = weighted(counts, fitted.weights)
    if fitted.populations is None:
        return normalised(mean_shares(own, fitted.mixture, defaults.final_rounds) / fitted.yields)
    evidence = log_likelihoods(own, fitted.mixture.rates, defaults.label_molecules)
    membership = fitted.populations.membership(counts, defaults)
    return fitted.populations.probabilities(membership, evidence, defaults)


def _with_nuclei(
    shares: np.ndarray, table: Locations, fitted: Fitted, defaults: CellTypeDefaults
) -> np.ndarray:
    if fitted.chances is not None and table.classes is not None and table.classes.classes == fitted.classes:
        unseen = defaults.unseen_cells if fitted.populations is None else 1e-6
        shares = with_classes(shares, table.classes.counts, fitted.chances, unseen)
    if fitted.populations is not None:
        return shares
    counted = np.zeros(len(shares)) if table.n_nuclei is None else table.n_nuclei
    return of_whole_cells(
        shares, np.where(counted > 0, counted, defaults.n_cells), defaults.least_part_of_cell
    )


def _leading_genes(table: Locations, fits: BySection) -> np.ndarray:
    """For each type, the genes that count most for it and against the others, in a typical section."""
    fitted = fits.shared
    logs = np.tile(np.log(fitted.mixture.rates), (len(fits.own), 1, 1))
    for section, own in enumerate(fits.own):
        logs[section][:, fits.columns(section)] = np.log(own.mixture.rates)
    rates = np.exp(logs.mean(axis=0))
    ratios = np.log(rates / rates.mean(axis=1, keepdims=True))
    order = np.argsort(-ratios * np.sqrt(rates), axis=0, kind="stable")[:_NAMED_GENES, : len(fitted.types)]
    symbols = table.genes.coords.get("gene_symbol", table.genes).to_numpy()[fitted.genes]
    return np.array([", ".join(own) for own in symbols[order].T], object)
