"""The report's part on tests of genes: markers, and comparisons between donors."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ..data.tissue import Tissue
from ..get._markers import are_plain, marker_tests
from ..get._naming import marker_order
from ..results.slots import as_categorical
from .gene_sets import Enriched
from .results import Results
from .tables import Column, Table

ALPHA = 0.05
#: How many of a group's leading genes are listed, and how many more get a map if there is room.
N_LEADING = 10
_N_FURTHER = 200
_NUMBERS = ("padj", "log2_fold_change", "lower", "upper", "share_inside", "share_outside")
_CHANGES = ["raised", "lowered", "not significant"]


@dataclass(frozen=True)
class Tests:
    """One stored table of tests."""

    key: str
    null: str
    #: Whether the groups are the report's domains.
    of_domains: bool
    table: Table
    #: Each group's best raised genes, with `is_marker` false for those that are only candidates.
    leading: pd.DataFrame
    #: Positions of genes, by their best rank in any group.
    further: np.ndarray
    n_markers: int
    sets: Enriched | None

    @classmethod
    def of(cls, results: Results, key: str, most_rows: float) -> "Tests":
        estimates, settings = marker_tests(results.tissue, key, None)
        of_domains = are_plain(estimates, settings) and settings["model"]["groupby"] == results.first(
            "domains"
        )
        joint = None if of_domains else ": " if results.kind(key) == "pseudobulk" else " vs "
        frame = _ranked(estimates, results.tissue, joint)
        raised = frame[frame["statistic"] > 0]
        leading = raised[raised["rank"] < N_LEADING].sort_values(["group", "rank"])
        further = raised.loc[raised["rank"] < _N_FURTHER, "gene"].cat.codes.to_numpy()
        n_markers = raised.loc[raised["change"] == "raised", "gene"].nunique()
        shown = frame if len(frame) <= most_rows else _strongest(frame, int(most_rows))
        table = Table(
            f"tests-{key}",
            shown.drop(columns=["rank", "statistic"]),
            [column for column in _columns(of_domains) if column.name in frame],
            {"group": "All groups", "change": "Any change"},
            len(frame) - len(shown),
        )
        leading = leading.assign(is_marker=leading["change"] == "raised")
        sets = Enriched.of(
            results, key, "Domain" if of_domains else "Group", "domain" if of_domains else "text"
        )
        return cls(key, estimates.attrs["null"], of_domains, table, leading, further, n_markers, sets)


def _columns(of_domains: bool) -> list[Column]:
    return [
        Column("gene", "Gene", "gene"),
        Column("group", "Domain" if of_domains else "Group", "domain" if of_domains else "text"),
        Column("reference", "Against", "domain"),
        Column("padj", "Adjusted p", "pvalue"),
        Column("change", "Change", "change"),
        Column("log2_fold_change", "Log₂ fold change", "number"),
        Column("lower", "95% from", "number"),
        Column("upper", "to", "number"),
        Column("share_inside", "Detected inside", "percent"),
        Column("share_outside", "Detected outside", "percent"),
    ]


def _ranked(estimates: xr.Dataset, tissue: Tissue, joint: str | None) -> pd.DataFrame:
    """Every group's best gene, then every group's second, and so on.

    A reference follows its group's name after the `joint`. Without one, it has a column of its own.
    """
    order = marker_order(estimates, tissue)

    def ranked(name: str) -> np.ndarray:
        return np.take_along_axis(estimates[name].to_numpy(), order, axis=0).ravel()

    groups = estimates["group"].to_numpy().astype(object)
    references = estimates["reference"].to_numpy().astype(object)
    names = groups if joint is None else np.where(references == "rest", groups, groups + joint + references)
    if "within" in estimates.coords:
        names = estimates["within"].to_numpy().astype(object) + ": " + names
    contrasts, distinct = pd.factorize(names)
    frame = pd.DataFrame(
        {
            "gene": pd.Categorical.from_codes(order.ravel(), tissue.genes),
            "group": pd.Categorical.from_codes(np.tile(contrasts, len(order)), distinct),
            "rank": np.repeat(np.arange(len(order)), len(names)),
            "statistic": ranked("statistic"),
            **{name: ranked(name) for name in _NUMBERS if name in estimates},
        }
    )
    if joint is None and (references != "rest").any():
        frame["reference"] = pd.Categorical(references)[np.tile(np.arange(len(names)), len(order))]
    if "gene_ids" in tissue.table.var:
        ids = pd.Categorical(tissue.table.var["gene_ids"].astype(str))
        frame["gene_id"] = pd.Categorical.from_codes(ids.codes[order.ravel()], ids.categories)
    statuses = [f"not tested: {name}" for name in as_categorical(estimates["status"][:1]).categories]
    change = np.where(frame["padj"] < ALPHA, frame["statistic"] < 0, _CHANGES.index("not significant"))
    change = np.where(frame["padj"].isna(), len(_CHANGES) + ranked("status"), change)
    changes = pd.Categorical.from_codes(change, pd.Index([*_CHANGES, *statuses]))
    frame.insert(2, "change", changes.remove_unused_categories())
    return frame


def _strongest(frame: pd.DataFrame, most_rows: int) -> pd.DataFrame:
    """Keep whole genes, so that a search finds all of a gene's tests or is told that there was no room."""
    n_genes = math.floor(most_rows * frame["gene"].nunique() / len(frame))
    by_gene = frame.assign(strength=frame["statistic"].abs()).groupby("gene", observed=True)
    best = by_gene.agg(rank=("rank", "min"), strength=("strength", "max"))
    best["is_leading"] = best["rank"] < N_LEADING
    kept = best.sort_values(["is_leading", "strength"], ascending=False, kind="stable").index[:n_genes]
    return frame[frame["gene"].isin(kept)]
