"""What is known of the types before the section is seen."""

from itertools import compress
from typing import NamedTuple

import numpy as np


class Expectations(NamedTuple):
    """From a reference or from marker lists. Rows are all the table's genes."""

    types: tuple[str, ...]
    #: Genes × types: each gene's share of a type's RNA, up to one factor for each gene.
    rates: np.ndarray
    #: Whether the source says anything of a gene, and whether that gene tells the types apart.
    is_known: np.ndarray
    is_marker: np.ndarray
    #: Each type's RNA per cell, relative to the others'.
    sizes: np.ndarray
    #: Genes × types: the reference's counts behind the rates. Marker lists have none, and give no levels.
    counts: np.ndarray | None = None

    def on_genes(self, genes: np.ndarray) -> "Expectations":
        counts = None if self.counts is None else self.counts[genes]
        known = self.rates[genes], self.is_known[genes], self.is_marker[genes]
        return Expectations(self.types, *known, self.sizes, counts)

    def of_types(self, kept: np.ndarray) -> "Expectations":
        return self._replace(
            types=tuple(compress(self.types, kept)),
            rates=self.rates[:, kept],
            sizes=self.sizes[kept],
            counts=None if self.counts is None else self.counts[:, kept],
        )
