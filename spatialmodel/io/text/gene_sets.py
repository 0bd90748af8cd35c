"""Gene sets from a GMT file, a mapping, or a long table as decoupler has them."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ...core.errors import InputError, listing
from .delimited import open_lines, read_table
from .gmt import read_gmt

GeneSets: TypeAlias = str | os.PathLike[str] | Mapping[str, Iterable[str]] | pd.DataFrame
#: The columns of sets and of genes: decoupler's, those of its MSigDB resource, and msigdbr's.
_COLUMNS = ("source", "target"), ("geneset", "genesymbol"), ("gs_name", "gene_symbol")


def read_gene_sets(source: GeneSets) -> dict[str, list[str]]:
    """Each set's genes by its name. A file is a long table if its first line names such a table's columns."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        return _from_table(read_table(path).frame) if _has_header(path) else read_gmt(path)
    if isinstance(source, pd.DataFrame):
        return _from_table(source)
    if not isinstance(source, Mapping):
        raise InputError(
            f"Gene sets are a GMT file, {{name: genes}} or a table with the columns 'source' and 'target', "
            f"not a {type(source).__name__}."
        )
    if wrong := [name for name, genes in source.items() if not isinstance(genes, Iterable)]:
        raise InputError(f"These gene sets are no lists of genes: {listing(wrong)}.")
    return {str(name): [own] if isinstance(own, str) else list(map(str, own)) for name, own in source.items()}


def _has_header(path: Path) -> bool:
    with open_lines(path, "a file of gene sets") as lines:
        words = set(re.findall(r"\w+", next((line for line in lines if line.strip()), "").casefold()))
    return any(words.issuperset(pair) for pair in _COLUMNS)


def _from_table(table: pd.DataFrame) -> dict[str, list[str]]:
    """A gene with a negative `weight` falls when its set is active, and is left out."""
    table = table.rename(columns=lambda name: str(name).strip().casefold())
    columns = next((list(pair) for pair in _COLUMNS if set(pair) <= set(table.columns)), None)
    if columns is None:
        raise InputError(
            f"A table of gene sets needs the columns 'source' and 'target'. It has {listing(table.columns)}."
        )
    if "weight" in table:
        table = table[~table["weight"].astype(str).str.strip().str.startswith(("-", "\N{MINUS SIGN}"))]
    pairs = table[columns].dropna().astype(str).drop_duplicates()
    return {str(name): genes.tolist() for name, genes in pairs.groupby(columns[0], sort=False)[columns[1]]}
