"""The names of a table's columns, which of them are genes, and which sections measured them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

GENE_EXPRESSION = "Gene Expression"
#: Where `sm.read` records what each of several inputs measured: `varm`, genes × sections.
MEASURED_KEY = "measured"
#: More genes than the largest panels have, and fewer than a shallow section detects.
WHOLE_TRANSCRIPTOME = 7_000

# The controls of CosMx, MERSCOPE and Xenium, spike-ins, and ids that were read along with the counts.
_CONTROL_NAME = re.compile(
    r"(NegPrb|NegProbe|Negative|FalseCode|SystemControl|Blank(_[a-z]+)?)[-_. ]?\d+$"
    r"|(NegControl(Probe|Codeword)|(Unassigned|Deprecated)Codeword|antisense|Intergenic.Region)[-_.]"
    r"|(ERCC[-_.]\d{5}|fov|cell_id)$",
    re.IGNORECASE,
)
_ANTIBODY_NAME = re.compile(r".*[-_. ]TotalSeq|ADT[-_]", re.IGNORECASE)
_TYPE_COLUMNS = ("feature_types", "feature_type")
_CONTROL_TYPE = re.compile(r"negative|control|codeword|blank|false.?code", re.IGNORECASE)
_OTHER_ASSAY = re.compile(r"antibody|antigen|\badt\b|protein(?!.coding)|capture|peaks|custom", re.IGNORECASE)

# Ensembl's ids, and those that it takes from FlyBase and WormBase. The version changes between releases.
_ACCESSION = re.compile(r"(ENS[A-Z]{0,4}G\d+|FBgn\d+|WBGene\d+)(?:\.\d+)?(_PAR_Y)?")
_ID_COLUMN = re.compile(r"((gene|feature).?)?ids?(-\d+)?|.*ensembl.*|accession|gene", re.IGNORECASE)
_SYMBOL_COLUMN = re.compile(
    r"(feature|(external.)?gene|gene.short).?names?|((gene|hgnc|mgi).?)?symbols?|name|gene", re.IGNORECASE
)


def unique_names(names: Iterable[Any]) -> pd.Index:
    """Text names, with a suffix on each repeat of an earlier one."""
    index = pd.Index(names).astype(str).astype(object)
    while not index.is_unique:
        repeat = index.to_series().groupby(level=0).cumcount().to_numpy()
        index = index.where(repeat == 0, index + "#" + repeat.astype(str).astype(object))
    return index


def gene_ids(var: pd.DataFrame) -> pd.Index | None:
    """Each gene's stable id without its version, or "" where it has none. None if no gene has one.

    `var["gene_ids"]` may hold any kind of id. Other columns, and the names, count where they hold Ensembl's.
    """
    ids = np.full(len(var), "", object)
    for values in [*_columns_like(_ID_COLUMN, var), text_with_gaps(var.index)]:
        ids = np.where(ids == "", _accessions(values), ids)
    if "gene_ids" in var and not _are_row_numbers(stated := text_with_gaps(var["gene_ids"])):
        ids = np.where(ids == "", stated, ids)
    return pd.Index(ids, dtype=object) if (ids != "").any() else None


def gene_symbols(var: pd.DataFrame) -> pd.Index:
    """Each gene's symbol: its name or, where that is an id, what `var["feature_name"]` or the like has."""
    symbols = var.index.astype(str).to_numpy(object)
    stated = text_with_gaps(var["gene_ids"]) if "gene_ids" in var else ""
    for values in _columns_like(_SYMBOL_COLUMN, var):
        is_id = (_accessions(symbols) != "") | (symbols == stated) | pd.Index(symbols).str.isdigit()
        symbols = np.where(is_id & (values != "") & (_accessions(values) == ""), values, symbols)
    return pd.Index(symbols, dtype=object)


def _columns_like(pattern: re.Pattern[str], var: pd.DataFrame) -> list[np.ndarray]:
    """The columns with such names as text, those of 10x Genomics and CELLxGENE first."""
    columns = [column for column in var if pattern.fullmatch(str(column))]
    columns.sort(key=lambda column: column not in ("gene_ids", "feature_name"))
    return [text_with_gaps(var[column]) for column in columns]


def text_with_gaps(values: pd.Series | pd.Index) -> np.ndarray:
    """Text, with "" for a gap, also for one that `astype(str)` has spelt out."""
    text = pd.Index(values).astype(object).map(str).to_numpy(object)
    return np.where(pd.Index(text).isin(["nan", "None", "<NA>", "NA"]), "", text)


def _accessions(values: np.ndarray) -> np.ndarray:
    found = map(_ACCESSION.fullmatch, values)
    return np.array(["".join(match.groups("")) if match else "" for match in found], object)


def _are_row_numbers(values: np.ndarray) -> bool:
    """Rising whole numbers count a file's rows, maybe before filtering, and mean nothing in another."""
    return all(value.isdecimal() for value in values) and pd.Index(map(int, values)).is_monotonic_increasing


def find_genes(var: pd.DataFrame) -> np.ndarray:
    """Mark the columns that are neither controls nor another assay's, by their names and feature types.

    In a table that holds only antibodies, those take the place of genes. `var["is_gene"]` overrules this.
    """
    if "is_gene" in var and var["is_gene"].dtype.kind == "b" and var["is_gene"].any():
        return var["is_gene"].to_numpy(bool, na_value=True, copy=True)
    symbols = gene_symbols(var)
    is_control = np.array([bool(_CONTROL_NAME.match(name)) for name in symbols], bool)
    is_other = np.array([bool(_ANTIBODY_NAME.match(name)) for name in symbols], bool)
    for column in var.columns.intersection(_TYPE_COLUMNS):
        codes, types = pd.factorize(var[column], use_na_sentinel=False)
        is_control |= np.array([bool(_CONTROL_TYPE.search(str(name))) for name in types], bool)[codes]
        is_other |= np.array([bool(_OTHER_ASSAY.search(str(name))) for name in types], bool)[codes]
        if GENE_EXPRESSION in list(types):
            is_other |= (var[column].notna() & (var[column] != GENE_EXPRESSION)).to_numpy(bool)
    is_gene = ~is_control & ~is_other
    return is_gene if is_gene.any() else ~is_control


def infer_measured(totals: np.ndarray) -> np.ndarray:
    """Tell not measured from not detected, given the counts of each section (rows) and gene (columns).

    Among the genes that a section should have seen often, biology leaves more that are scarce than that
    are absent. A section where it is the other way round has another panel, which lacks its absent genes.
    """
    seen = totals > 0
    depths = totals.sum(axis=1, keepdims=True)
    expected = depths * totals.sum(axis=0) / np.maximum((seen * depths).sum(axis=0), 1)
    should_see = expected > 25
    absent = (should_see & ~seen).sum(axis=1)
    scarce = (should_see & seen & (totals < expected / 10)).sum(axis=1)
    # Between tumours, up to 0.9 genes of a whole transcriptome were absent for each that was scarce.
    allowance = np.where(seen.sum(axis=1) >= WHOLE_TRANSCRIPTOME, 2, 1)
    has_own_panel = absent > allowance * scarce + np.minimum(4, 0.02 * should_see.sum(axis=1))
    return seen | ~has_own_panel[:, None] | ~seen.any(axis=0)
