"""The variational updates of Y ≈ P·G, with noise of precision λ (location) × τ (gene).

Arrays with a row per location live on the back end. Those with a row per gene are small and stay in NumPy,
where the loading prior reads them. An error in a location's depth moves all its genes along one known
direction, so it is integrated out: the maps see only the part of the loadings at right angles to it.
"""

from dataclasses import dataclass, replace

import numpy as np
from array_api_compat import array_namespace

from ...core.runtime import Runtime
from ...inference.backend import Array, Backend
from ...profiles.scaling import Scaled
from .operators import Operators
from .priors import LoadingPrior, Loadings
from .solvers import MapPosterior, Solver
from .spectrum import Spectrum

# A factor gets this many updates to find its genes before it must pay for itself.
GRACE = 3


@dataclass(frozen=True)
class Factor:
    """One column of P and one row of G. The map was conditioned on `observed`, with precision `weight` · λ."""

    loadings: Loadings
    map: MapPosterior | None = None
    observed: Array = None
    weight: float = 0.0
    divergence: float = 0.0


class Factorization:
    """The state of one fit. With no `prior`, the loadings stay as given."""

    def __init__(
        self,
        scaled: Scaled,
        data: Operators,
        loadings: np.ndarray,
        prior: LoadingPrior | None,
        spectrum: Spectrum,
        solver: Solver,
        backend: Backend,
        runtime: Runtime,
    ) -> None:
        self.scaled, self.data, self.prior, self.spectrum, self.solver = scaled, data, prior, spectrum, solver
        self.backend, self.runtime = backend, runtime
        self.factors = [Factor(Loadings(row, np.zeros_like(row), np.ones_like(row), 0.0)) for row in loadings]
        self.gene_precision = scaled.gene_precision
        self.location_precision = backend.array(scaled.location_precision)
        self.precision_limit = backend.array(scaled.precision_limit)
        self.xp = array_namespace(self.location_precision)
        self.maps = backend.array(np.zeros((len(loadings), len(scaled.sections))))
        self.depth_error: Array = None
        self.sweeps = 0
        self.update_maps()

    def sweep(self) -> float:
        """Update everything once, and return the ELBO up to a constant."""
        self.sweeps += 1
        self._update_genes()
        return self.update_maps()

    @property
    def loadings(self) -> np.ndarray:
        """Factors × genes."""
        return np.reshape([factor.loadings.mean for factor in self.factors], (-1, len(self.gene_precision)))

    def update_maps(self, *, final: bool = False) -> float:
        """Update the maps, drop the factors that lower the ELBO, and update the locations' noise."""
        xp, tau, n_factors = self.xp, self.gene_precision, len(self.factors)
        depth = self.scaled.depth_direction
        depth_precision = depth**2 @ tau
        depth = depth / np.sqrt(depth_precision)[:, None]
        visible = self._visible()
        gram = (visible * tau) @ visible.T + np.diag([f.loadings.variance @ tau for f in self.factors])
        by_gene = np.ascontiguousarray((np.vstack([visible, depth]) * tau).T)
        projected, squares = self.data.times(self.backend.array(by_gene), self.backend.array(tau))
        along_depth, projected = projected[:, n_factors:].T, projected[:, :n_factors].T
        self.depth_error = along_depth / self.backend.array(np.sqrt(depth_precision)[:, None])

        for first in range(0, n_factors, self.solver.width):
            group = range(first, min(first + self.solver.width, n_factors))
            solved = list(self.runtime.threads(self._solve, group, projected, gram, final))
            for index, factor in zip(group, solved, strict=True):
                self.factors[index], self.maps[index, :] = factor, factor.map.mean  # type: ignore[union-attr]
        if self.prior is not None and not final:
            kept = self._worthwhile(projected, gram)
            self.factors = [self.factors[index] for index in kept]
            self.maps, projected, gram = self.maps[kept, :], projected[kept, :], gram[np.ix_(kept, kept)]

        misfit = squares - xp.sum(along_depth**2, axis=0)
        misfit += xp.sum(self.maps * (self.backend.array(gram) @ self.maps - 2 * projected), axis=0)
        for factor in self.factors:
            misfit += factor.weight * factor.map.variance  # type: ignore[union-attr]
        freedom = len(tau) - len(depth)
        if not final:
            self.location_precision = freedom / xp.maximum(misfit, freedom / self.precision_limit)
        fit = float(xp.sum(freedom * xp.log(self.location_precision) - self.location_precision * misfit))
        fit += misfit.shape[0] * (np.log(tau).sum() - np.log(depth_precision).sum())
        return fit / 2 - sum(factor.divergence + factor.loadings.divergence for factor in self.factors)

    def _visible(self) -> np.ndarray:
        """The loadings, less what an error in depth could mimic."""
        loadings, depth, tau = self.loadings, self.scaled.depth_direction, self.gene_precision
        return loadings - (loadings @ (depth * tau).T / (depth**2 @ tau)) @ depth

    def _solve(self, index: int, projected: Array, gram: np.ndarray, final: bool) -> Factor:
        factor, weight = self.factors[index], float(gram[index, index]) + 1e-200
        unexplained = projected[index, :] - self.backend.array(gram[index]) @ self.maps
        observed, precision = self.maps[index, :] + unexplained / weight, weight * self.location_precision
        process = self.spectrum.fit(observed, 1 / precision, factor.map.process if factor.map else None)
        posterior = self.solver.solve(observed, precision, process, factor.map, final=final)
        expected = self.xp.sum(
            precision * (posterior.mean * (observed - posterior.mean / 2) - posterior.variance / 2)
        )
        return Factor(factor.loadings, posterior, observed, weight, float(expected) - posterior.evidence)

    def _moments(self, columns: Array) -> np.ndarray:
        """E[Pᵀ diag(λ) P] for `columns`, which start with the maps."""
        moments = self.backend.numpy((columns * self.location_precision) @ columns.T)
        for index, factor in enumerate(self.factors):
            moments[index, index] += float(self.xp.sum(self.location_precision * factor.map.variance))  # type: ignore[union-attr]
        return moments

    def _worthwhile(self, projected: Array, gram: np.ndarray) -> list[int]:
        """Drop factors one by one, for as long as that raises the ELBO."""
        kept = list(range(len(self.factors)))
        if self.sweeps < GRACE:
            return kept
        gain = self.backend.numpy((projected * self.maps) @ self.location_precision)
        gain = gain - [factor.divergence + factor.loadings.divergence for factor in self.factors]
        overlap = self._moments(self.maps) * gram
        while kept:
            worth = (gain - overlap[:, kept].sum(axis=1) + np.diag(overlap) / 2)[kept]
            if worth.min() > 0:
                break
            del kept[np.argmin(worth)]
        return kept

    def _update_genes(self) -> None:
        """Update each factor's loadings in turn, and then the genes' noise."""
        tau, depth, n = self.gene_precision, self.scaled.depth_direction, self.maps.shape[1]
        columns = self.xp.concat([self.maps, self.depth_error])
        weighted = (
            self.xp.stack(list(columns * self.location_precision), axis=1) if columns.shape[0] else columns.T
        )
        cross, squares = map(
            self.backend.numpy, self.data.transposed_times(weighted, self.location_precision)
        )
        moments, rows = self._moments(columns), np.vstack([self._visible(), depth])
        misfit = squares + n * (1 / (depth**2 @ tau)) @ depth**2
        for index, factor in enumerate(self.factors if self.prior else []):
            old, energy = factor.loadings, moments[index, index]
            estimate = old.mean + (cross[:, index] - moments[index] @ rows) / energy
            new = self.prior.posterior(estimate, tau * energy, old.state)  # type: ignore[union-attr]
            rows[index] += new.mean - old.mean
            misfit += energy * new.variance
            self.factors[index] = replace(factor, loadings=new)
        if self.scaled.residual:
            misfit += np.sum(rows * (moments @ rows - 2 * cross.T), axis=0)
            # Counting alone gives a precision of 1, and no fit can do better than that.
            self.gene_precision = n / np.maximum(misfit, n)
