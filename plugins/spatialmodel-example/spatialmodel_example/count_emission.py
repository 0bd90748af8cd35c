"""A likelihood of raw counts for domains."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

import spatialmodel as sm


@dataclass(frozen=True)
class Multinomial(sm.Emission):
    """Given its library size, a location's counts follow its domain's proportions of the genes.

    Parameters
    ----------
    pseudocount
        The Dirichlet prior's count for each gene.
    """

    name: ClassVar[str] = "multinomial"
    reads_counts: ClassVar[bool] = True
    dims: ClassVar[Mapping[str, tuple[str, ...]]] = {"proportion": ("domain", "gene")}
    pseudocount: float = 1.0

    def __post_init__(self) -> None:
        if not self.pseudocount > 0:
            raise sm.InputError(f"pseudocount must be positive, not {self.pseudocount!r}.")

    def draw(
        self,
        values: sp.csr_array,
        labels: np.ndarray,
        n_domains: int,
        weight: float,
        previous: dict[str, np.ndarray] | None,
        rng: np.random.Generator | None,
    ) -> dict[str, np.ndarray]:
        members = np.eye(n_domains, dtype=np.float32)[labels]
        shape = self.pseudocount + weight * (values.T @ members).T.astype(np.float64)
        amounts = shape if rng is None else np.maximum(rng.standard_gamma(shape), 1e-30)
        return {"proportion": amounts / amounts.sum(axis=1, keepdims=True)}

    def log_likelihood(self, values: sp.csr_array, parameters: dict[str, np.ndarray]) -> np.ndarray:
        # In a transfer to a table with fewer genes, the proportions of the rest do not add up to 1.
        proportions = parameters["proportion"] / parameters["proportion"].sum(axis=1, keepdims=True)
        return values @ np.log(proportions).T.astype(np.float32)
