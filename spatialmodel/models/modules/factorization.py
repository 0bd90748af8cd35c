"""The variational updates of Y ≈ P·G, with noise of precision λ (location) × τ (gene).

Arrays with a value per location live on the back end. Those with a value per gene are small and stay in
NumPy, where the loading prior reads them. An error in a location's depth moves all its genes along one known
direction, so it is integrated out: the maps see only the part of the loadings at right angles to it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from ...core.runtime import each
from ...inference.backend import Array
from .operators import Operators
from .priors import LoadingPrior, Loadings
from .solvers import MapPosterior, Solver
from .spectrum import Process, Spectrum

# A factor gets this many updates to find its genes before it must pay for itself.
GRACE = 3
# The updates at which each map's process is fitted again. It moves less and less.
REFITS = (1, 2, 4, 7, 12, 20, 40, 80)
# The prior against a gene being noisier than is common is worth this many locations.
PRIOR_LOCATIONS = 150


class Map(NamedTuple):
    """One column of P. It was conditioned on `observed`, with precision `weight` · λ."""

    posterior: MapPosterior
    observed: Array
    weight: float
    divergence: float


class Factorization:
    """The state of one fit. With no `prior`, the loadings (factors × genes) stay as given.

    `processes` are first guesses for the maps' priors.
    """

    def __init__(
        self,
        data: Operators,
        loadings: np.ndarray,
        prior: LoadingPrior | None,
        spectrum: Spectrum,
        solver: Solver,
        processes: Sequence[Process] = (),
    ) -> None:
        self.data, self.prior, self.spectrum, self.solver = data, prior, spectrum, solver
        self.scaled, self.backend = data.scaled, data.backend
        self.rows = [Loadings(row, np.zeros_like(row), np.ones_like(row), 0.0) for row in loadings]
        self.maps: list[Map] = []
        self.first_processes = dict(enumerate(processes))
        self.gene_precision = self.scaled.gene_precision
        self.location_precision = self.backend.array(self.scaled.location_precision)
        self.xp = array_namespace(self.location_precision)
        self.precision_limit = self.backend.array(self.scaled.precision_limit)
        self.common, self.sweeps = self.scaled.common_precision, 0
        misfit = self._project()[2]
        self.null = self._log_likelihood(misfit, self._best_precision(misfit))
        # A gene's own variance may be all programme. Counted as noise at the start, it would stay so.
        self.gene_precision = np.maximum(self.gene_precision, self.common)
        projected, gram, _ = self._project()
        # From zero, the first factors would take what belongs to the later ones that share their genes.
        self.means = self.backend.array(np.linalg.pinv(gram, 1e-6, hermitian=True)) @ projected
        self._update_maps(projected, gram, final=False)

    @property
    def loadings(self) -> np.ndarray:
        """Factors × genes."""
        return np.reshape([row.mean for row in self.rows], (-1, len(self.gene_precision)))

    @property
    def pip(self) -> np.ndarray:
        """Factors × genes."""
        return np.reshape([row.pip for row in self.rows], self.loadings.shape)

    def sweep(self) -> float:
        """Update everything once. Return the ELBO, less the log likelihood with no factors."""
        self.sweeps += 1
        self._update_genes()
        projected, gram, misfit = self._project()
        self._update_maps(projected, gram, final=False)
        if self.prior is not None and self.sweeps >= GRACE:
            kept = self._worthwhile(projected, gram)
            if len(kept) < len(gram):
                self.rows, self.maps = [self.rows[i] for i in kept], [self.maps[i] for i in kept]
                self.means, projected, gram = (
                    self.means[kept, :],
                    projected[kept, :],
                    gram[np.ix_(kept, kept)],
                )
        on_device = self.backend.array(gram)

        def explain(rows: slice) -> None:
            means = self.means[:, rows]
            misfit[rows] += self.xp.sum(means * (on_device @ means - 2 * projected[:, rows]), axis=0)
            for item in self.maps:
                misfit[rows] += item.weight * item.posterior.variance[rows]

        each(explain, self.data.spans)
        self.location_precision = self._best_precision(misfit)
        return self._log_likelihood(misfit, self.location_precision) - self._divergences().sum() - self.null

    def finish(self) -> None:
        """Solve for the maps at full accuracy, with a variance for each location."""
        self._update_maps(*self._project()[:2], final=True)

    def _visible(self) -> np.ndarray:
        """The loadings, less what an error in depth could mimic."""
        loadings, depth, tau = self.loadings, self.scaled.depth_direction, self.gene_precision
        return loadings - (loadings @ (depth * tau).T / (depth**2 @ tau)) @ depth

    def _project(self) -> tuple[Array, np.ndarray, Array]:
        """G·τ·Yᵀ, E[G·τ·Gᵀ], and each location's misfit with no factors. Also updates the errors in depth."""
        tau, depth, visible = self.gene_precision, self.scaled.depth_direction, self._visible()
        gram = (visible * tau) @ visible.T + np.diag([row.variance @ tau for row in self.rows])
        depth_precision = (depth**2 @ tau)[:, None]
        by_gene = np.vstack([visible, depth / depth_precision]) * tau
        projected, squares = self.data.times(self.backend.array(by_gene), self.backend.array(tau))
        self.depth_error = self.xp.asarray(projected[len(visible) :, :], copy=True)
        mimicked = self.xp.sum(self.backend.array(depth_precision) * self.depth_error**2, axis=0)
        return projected[: len(visible), :], gram, squares - mimicked

    def _update_maps(self, projected: Array, gram: np.ndarray, *, final: bool) -> None:
        for first in range(0, len(gram), self.solver.width):
            group = range(first, min(first + self.solver.width, len(gram)))
            solved = each(lambda index: self._solve(index, projected, gram, final), group)
            self.maps[group.start : group.stop] = solved
            for index, item in zip(group, solved, strict=True):
                self.means[index, :] = item.posterior.mean

    def _solve(self, index: int, projected: Array, gram: np.ndarray, final: bool) -> Map:
        previous = self.maps[index].posterior if self.sweeps else None
        # A factor whose genes are all unmeasured, or all switched off, has no weight at all.
        weight = float(gram[index, index]) + 1e-30
        unexplained = projected[index, :] - self.backend.array(gram[index]) @ self.means
        observed, precision = self.means[index, :] + unexplained / weight, weight * self.location_precision
        process = previous.process if previous else self.first_processes.get(index)
        if process is None or (not final and self.sweeps in REFITS):
            process = self.spectrum.fit(observed, 1 / precision, process)
        new = self.solver.solve(observed, precision, process, previous, final=final)
        expected = self.xp.sum(precision * (new.mean * (observed - new.mean / 2) - new.variance / 2))
        return Map(new, observed, weight, float(expected) - new.evidence)

    def _worthwhile(self, projected: Array, gram: np.ndarray) -> list[int]:
        """The factors left after dropping the worst, for as long as that raises the ELBO."""
        kept = list(range(len(gram)))
        means, precision = self.means, self.location_precision
        gain = self.data.summed(lambda rows: (projected[:, rows] * means[:, rows]) @ precision[rows])
        gain = gain - self._divergences()
        overlap = self._moments(self.means) * gram
        while kept:
            worth = (gain - overlap[:, kept].sum(axis=1) + np.diag(overlap) / 2)[kept]
            if worth.min() > 0:
                break
            del kept[np.argmin(worth)]
        return kept

    def _update_genes(self) -> None:
        """Update each factor's loadings in turn, and then the genes' noise."""
        xp, tau, depth, n = self.xp, self.gene_precision, self.scaled.depth_direction, self.means.shape[1]
        columns = xp.concat([self.means, self.depth_error])
        products = self.data.transposed_times(columns, self.location_precision, squared=True)
        cross, misfit = map(self.backend.numpy, products)
        moments, visible = self._moments(columns), np.vstack([self._visible(), depth])
        if self.prior is not None:
            for index, old in enumerate(self.rows):
                energy = moments[index, index]
                estimate = old.mean + (cross[:, index] - moments[index] @ visible) / energy
                new = self.rows[index] = self.prior.posterior(estimate, tau * energy, old.state)
                visible[index] += new.mean - old.mean
                misfit += energy * new.variance
        if self.scaled.residual:
            misfit += np.sum(visible * (moments @ visible - 2 * cross.T), axis=0)
            misfit += n * (1 / (depth**2 @ tau)) @ depth**2
            # Counting alone gives a precision of 1, and no fit can do better than that.
            pulled = (n + PRIOR_LOCATIONS) / (misfit + PRIOR_LOCATIONS / self.common)
            self.gene_precision = np.maximum(n / np.maximum(misfit, n), np.minimum(pulled, self.common))

    def _moments(self, columns: Array) -> np.ndarray:
        """E[Pᵀ·λ·P] for `columns`, which start with the maps."""
        precision = self.location_precision
        moments = self.data.moments(columns, precision)
        for index, item in enumerate(self.maps):
            moments[index, index] += float(precision @ item.posterior.variance)
        return moments

    def _divergences(self) -> np.ndarray:
        return np.array(
            [item.divergence + row.divergence for item, row in zip(self.maps, self.rows, strict=True)]
        )

    @property
    def _freedom(self) -> int:
        return len(self.gene_precision) - len(self.scaled.depth_direction)

    def _best_precision(self, misfit: Array) -> Array:
        return self._freedom / self.xp.maximum(misfit, self._freedom / self.precision_limit)

    def _log_likelihood(self, misfit: Array, precision: Array) -> float:
        tau, depth = self.gene_precision, self.scaled.depth_direction
        by_location = float(self.xp.sum(self._freedom * self.xp.log(precision) - precision * misfit))
        ratio = np.minimum(tau / self.common, 1)
        prior = PRIOR_LOCATIONS * np.sum(np.log(ratio) - ratio)
        return (
            prior + by_location + misfit.shape[0] * (np.log(tau).sum() - np.log(depth**2 @ tau).sum())
        ) / 2
