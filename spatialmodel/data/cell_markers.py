"""The built-in markers of common cell types in human and mouse, which `cell_markers.toml` lists.

They are model-compiled: a language model wrote them down from common knowledge.
"""

import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from .gene_matching import match_genes


class CellType(NamedTuple):
    #: Symbols, the best known first. `find_markers` ignores their case, so they serve both species.
    markers: tuple[str, ...]
    #: Where the type belongs. Empty for a type of every organ.
    organs: tuple[str, ...] = ()
    #: Genes that the type shares with its relatives, and that name none of them.
    lineage_genes: tuple[str, ...] = ()
    #: Organs that hardly have a type which belongs anywhere else.
    rare_in: tuple[str, ...] = ()


@cache
def built_in_types() -> Mapping[str, CellType]:
    """The types by their usual names."""
    listed = tomllib.loads(files(__package__).joinpath("cell_markers.toml").read_text("utf-8"))
    types = {
        name: CellType(
            markers=(*entry["markers"].split(), *entry.get("mouse", "").split()),
            organs=tuple(entry.get("organs", ())),
            lineage_genes=tuple(listed["lineages"].get(entry.get("lineage"), "").split()),
            rare_in=tuple(entry.get("rare_in", ())),
        )
        for name, entry in listed["types"].items()
    }
    return MappingProxyType(types)


def find_markers(markers: Mapping[str, Iterable[str]], genes: Iterable[Any]) -> dict[str, np.ndarray]:
    """The positions in `genes` of each type's markers, in their order and without those that are missing.

    `genes` is names, or a coordinate that came from `gene_labels`.
    """
    lists = {name: list(dict.fromkeys(map(str, listed))) for name, listed in markers.items()}
    wanted = list(dict.fromkeys(gene for listed in lists.values() for gene in listed))
    # One spelling for each gene, since no position is matched twice.
    spellings = {gene.upper(): gene for gene in reversed(wanted)}
    positions = dict(zip(spellings, match_genes(spellings.values(), genes), strict=True))
    found = {
        name: dict.fromkeys(positions[gene.upper()] for gene in listed) for name, listed in lists.items()
    }
    return {name: np.array([at for at in own if at >= 0], int) for name, own in found.items()}
