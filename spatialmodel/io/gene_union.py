"""The genes of several inputs as one list, in which a gene stands once however each input spells it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data.gene_matching import gene_labels, match_genes
from ..data.genes import gene_ids, gene_symbols

#: The column of `var` with a gene's symbols in other inputs.
SYNONYMS_KEY = "synonyms"
_SEPARATOR = "|"


class GeneUnion(NamedTuple):
    """A `var` of all genes in the order of their first mention, and where each input's own stand in it."""

    var: pd.DataFrame
    positions: list[np.ndarray]


def unite(inputs: Sequence[pd.DataFrame]) -> GeneUnion:
    """Join the inputs' `var` by id where there is one, and else by name."""
    ids = [gene_ids(var) for var in inputs]
    known = pd.DataFrame(columns=["gene_ids", "feature_name", SYNONYMS_KEY], dtype=object)
    found: dict[int, np.ndarray] = {}
    # Inputs with ids come first, since they show which symbols mean the same gene.
    for number in sorted(range(len(inputs)), key=lambda number: ids[number] is None):
        var = inputs[number]
        if twins := [other for other in found if inputs[other].equals(var)]:
            found[number] = found[twins[0]]
            continue
        own = pd.DataFrame(
            {"gene_ids": "", "feature_name": gene_symbols(var), SYNONYMS_KEY: ""}, var.index, dtype=object
        )
        if ids[number] is not None:
            own["gene_ids"] = ids[number]
        if SYNONYMS_KEY in var:
            own[SYNONYMS_KEY] = [_SEPARATOR.join(symbols) for symbols in _synonyms(var)]
        known, found[number] = _extended(known, own)

    codes, order = pd.factorize(np.concatenate([found[number] for number in range(len(inputs))]))
    ends = np.cumsum([len(var) for var in inputs])[:-1]
    is_first = np.split(~pd.Index(codes).duplicated(), ends)
    parts = [var[rows] for var, rows in zip(inputs, is_first, strict=True) if rows.any()]
    var = pd.concat(parts or inputs[:1], join="inner")
    return GeneUnion(_with_identities(var, known.iloc[order]), np.split(codes, ends))


def locate(var: pd.DataFrame, union: pd.DataFrame) -> np.ndarray:
    """Each gene's position in a union's `var`, or -1."""
    positions = match_genes(gene_labels(var), gene_labels(union))
    if SYNONYMS_KEY in union and (positions < 0).any():
        synonyms = pd.Series(_synonyms(union)).explode().drop(positions, errors="ignore").dropna()
        matches = match_genes(gene_symbols(var)[positions < 0], synonyms)
        found = pd.Index(np.r_[synonyms.index, -1][matches])
        positions[positions < 0] = np.where(found.duplicated(), -1, found)
    return positions


def _extended(known: pd.DataFrame, own: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Add an input's new genes, and its other symbols for known ones. Also return its genes' positions."""
    positions = locate(own, known) if len(known) else np.full(len(own), -1)
    is_new = positions < 0
    positions[is_new] = len(known) + np.arange(is_new.sum())
    known = pd.concat([known, own[is_new]])
    synonyms = known[SYNONYMS_KEY].to_numpy(object, copy=True)
    symbols = own["feature_name"].to_numpy(object)
    is_other = symbols != known["feature_name"].to_numpy(object)[positions]
    synonyms[positions[is_other]] += _SEPARATOR + symbols[is_other]
    return known.assign(**{SYNONYMS_KEY: synonyms}), positions


def _with_identities(var: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Record the ids and symbols that any input gave, where the columns that were kept do not."""
    ids = known["gene_ids"].to_numpy(object)
    if (ids != "").any() and not pd.Index(ids, dtype=object).equals(gene_ids(var)):
        var = var.assign(gene_ids=ids)
    spellings = [
        [symbol for symbol in dict.fromkeys([first, *others]) if not symbol.startswith(id_ or _SEPARATOR)]
        for first, others, id_ in zip(known["feature_name"], _synonyms(known), ids, strict=True)
    ]
    symbols = gene_symbols(var)
    is_unnamed = np.array(
        [bool(own) and symbol not in own for symbol, own in zip(symbols, spellings, strict=True)], bool
    )
    if is_unnamed.any():
        symbols = np.where(is_unnamed, [own[0] if own else "" for own in spellings], symbols)
        var = var.assign(feature_name=symbols)
    others = [
        _SEPARATOR.join(other for other in own if other != symbol)
        for symbol, own in zip(symbols, spellings, strict=True)
    ]
    return var.assign(**{SYNONYMS_KEY: others}) if any(others) else var


def _synonyms(var: pd.DataFrame) -> list[list[str]]:
    texts = (text if isinstance(text, str) else "" for text in var[SYNONYMS_KEY])
    return [list(filter(None, text.split(_SEPARATOR))) for text in texts]
