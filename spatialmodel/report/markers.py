"""The report's part on tests of genes: markers, and comparisons between donors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ..data.tissue import Tissue
from ..get._markers import are_plain, contrast_columns, marker_tests
from ..get._naming import marker_order
from ..get._results import ALPHA
from ..results.slots import as_categorical
from .gene_sets import Enriched
from .results import Results
from .sentences import Mention, Sentence
from .tables import Column, Style, Table

#: How many of a group's leading genes are listed, and how many more get a map if there is room.
N_LEADING = 10
_N_FURTHER = 200
_NUMBERS = ("padj", "log2_fold_change", "lower", "upper", "share_inside", "share_outside")
_CHANGES = ["raised", "lowered", "not significant"]


@dataclass(frozen=True)
class Tests:
    """One stored table of tests."""

    key: str
    title: str
    null: str
    #: Whether the tests describe the report's domains, and whether their groups are those at all.
    of_domains: bool
    by_domain: bool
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
        by_domain = settings["model"].get("groupby", "") == results.first("domains")
        of_domains = by_domain and are_plain(estimates, settings)
        frame = _ranked(estimates, results.tissue)
        raised = frame[frame["statistic"] > 0]
        leading = raised[raised["rank"] < N_LEADING].sort_values([*contrast_columns(frame), "rank"])
        further = raised.loc[raised["rank"] < _N_FURTHER, "gene"].cat.codes.to_numpy()
        n_markers = raised.loc[raised["change"] == "raised", "gene"].nunique()
        shown = frame if len(frame) <= most_rows else _strongest(frame, int(most_rows))
        is_between_donors = results.kind(key) == "pseudobulk" and "condition" in settings["model"]
        columns = _columns(by_domain, is_between_donors)
        if is_between_donors:
            shown = _by_evidence(shown)
        menus = {
            "within": "All cell types",
            "group": f"All {columns[2].heading.lower()}s",
            "change": "Any change",
        }
        table = Table(
            f"tests-{key}",
            shown.drop(columns=["rank", "statistic"]),
            [column for column in columns if column.name in frame],
            {name: text for name, text in menus.items() if name in frame},
            len(frame) - len(shown),
        )
        leading = leading.assign(is_marker=leading["change"] == "raised")
        sets = Enriched.of(results, key, columns[2].heading, columns[2].style)
        title = f"Genes by “{settings['model']['condition']}”" if is_between_donors else f"Genes: {key}"
        null = estimates.attrs["null"]
        return cls(key, title, null, of_domains, by_domain, table, leading, further, n_markers, sets)

    @property
    def by_contrast(self) -> Iterator[tuple[Sentence, pd.DataFrame]]:
        """The `leading` genes under the name of each comparison."""
        for _, genes in self.leading.groupby(contrast_columns(self.leading), observed=True):
            first = genes.iloc[0]
            group: list[str | Mention] = [first["group"]]
            if self.by_domain:
                group = ["Domain ", Mention("domain", first["group"])]
            within = f"{first['within']}: " if "within" in first else ""
            reference = "" if first.get("reference", "rest") == "rest" else f" ({first['reference']})"
            yield Sentence(within, *group, reference), genes


def _columns(by_domain: bool, is_between_donors: bool) -> list[Column]:
    style: Style = "domain" if by_domain else "text"
    inside, outside = ("in the condition", "in the reference") if is_between_donors else ("inside", "outside")
    return [
        Column("gene", "Gene", "gene"),
        Column("within", "Cell type"),
        Column("group", "Domain" if by_domain else "Group", style),
        *[Column("reference", "Against", style)] * (not is_between_donors),
        Column("padj", "Adjusted p", "pvalue"),
        Column("change", "Change", "change"),
        *[Column("reference", "Comparison")] * is_between_donors,
        Column("log2_fold_change", "Log₂ fold change", "number"),
        Column("lower", "95% from", "number"),
        Column("upper", "to", "number"),
        Column("share_inside", f"Detected {inside}", "percent"),
        Column("share_outside", f"Detected {outside}", "percent"),
    ]


def _ranked(estimates: xr.Dataset, tissue: Tissue) -> pd.DataFrame:
    """Every group's best gene, then every group's second, and so on."""
    order = marker_order(estimates, tissue)

    def ranked(name: str) -> np.ndarray:
        return np.take_along_axis(estimates[name].to_numpy(), order, axis=0).ravel()

    def repeated(name: str) -> pd.Categorical:
        codes, distinct = pd.factorize(estimates[name].to_numpy().astype(object))
        return pd.Categorical.from_codes(np.tile(codes, len(order)), distinct)

    frame = pd.DataFrame(
        {
            "gene": pd.Categorical.from_codes(order.ravel(), tissue.genes),
            **{name: repeated(name) for name in ("group", "within") if name in estimates.coords},
            "rank": np.repeat(np.arange(len(order)), estimates.sizes["contrast"]),
            "statistic": ranked("statistic"),
            **{name: ranked(name) for name in _NUMBERS if name in estimates},
        }
    )
    if (estimates["reference"] != "rest").any():
        frame["reference"] = repeated("reference")
    if "gene_ids" in tissue.table.var:
        ids = pd.Categorical(tissue.table.var["gene_ids"].astype(str))
        frame["gene_id"] = pd.Categorical.from_codes(ids.codes[order.ravel()], ids.categories)
    statuses = [f"not tested: {name}" for name in as_categorical(estimates["status"][:1]).categories]
    change = np.where(frame["padj"] < ALPHA, frame["statistic"] < 0, _CHANGES.index("not significant"))
    change = np.where(frame["padj"].isna(), len(_CHANGES) + ranked("status"), change)
    changes = pd.Categorical.from_codes(change, pd.Index([*_CHANGES, *statuses]))
    frame.insert(2, "change", changes.remove_unused_categories())
    return frame


def _by_evidence(tests: pd.DataFrame) -> pd.DataFrame:
    """Between conditions, a gene that falls matters as much as one that rises, and a group counts donors."""
    change = tests["change"].cat.rename_categories({"not tested: small group": "not tested: too few donors"})
    return tests.assign(change=change).sort_values("padj", kind="stable")


def _strongest(frame: pd.DataFrame, most_rows: int) -> pd.DataFrame:
    """Keep whole genes, so that a search finds all of a gene's tests or is told that there was no room."""
    n_genes = math.floor(most_rows * frame["gene"].nunique() / len(frame))
    by_gene = frame.assign(strength=frame["statistic"].abs()).groupby("gene", observed=True)
    best = by_gene.agg(rank=("rank", "min"), strength=("strength", "max"))
    best["is_leading"] = best["rank"] < N_LEADING
    kept = best.sort_values(["is_leading", "strength"], ascending=False, kind="stable").index[:n_genes]
    return frame[frame["gene"].isin(kept)]
