"""The variational updates of Y ≈ P·G, with noise of precision λ (location) × τ (gene).

Arrays with a value per location live on the back end. Those with a value per gene are small and stay in
NumPy, where the loading prior reads them; they cross in a few joined transfers. An error in a location's
depth, or library size, moves all its genes along one known direction, so it is integrated out: the maps see
only the part of the loadings at right angles to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from ...core.runtime import each
from ...inference.backend import Array, fetch
from .defaults import ModuleDefaults
from .frame import Frame
from .periodogram import GaussianProcess, Periodogram
from .priors import LoadingPrior, Loadings
from .products import CountProducts
from .solvers import MapPosterior, Solver


@dataclass(frozen=True)
class Workspace:
    """What every fit to the same data shares, on one back end."""

    data: CountProducts
    frame: Frame
    periodogram: Periodogram
    solver: Solver


class Projection(NamedTuple):
    """All that the maps need to know of the counts and the loadings."""

    #: G·τ·Yᵀ, factors × locations.
    counts: Array
    #: E[G·τ·Gᵀ].
    gram: Array
    #: Each location's misfit with no factors.
    misfit: Array


def orientation(loadings: np.ndarray) -> np.ndarray:
    """Factors × 1: the sign that makes each factor's largest loadings positive."""
    return np.where(np.sum(loadings**2 * loadings, axis=1, keepdims=True) < 0, -1, 1)


class Factorization:
    """The state of one fit. With no `prior`, the loadings (factors × genes) stay as given."""

    def __init__(
        self, workspace: Workspace, loadings: np.ndarray, prior: LoadingPrior | None, defaults: ModuleDefaults
    ) -> None:
        self.workspace = workspace
        self.data = workspace.data
        self.scaled = self.data.scaled
        self.backend = self.data.backend
        self.prior = prior
        self.defaults = defaults
        self.sweeps = 0
        self.elbo = -np.inf
        self.rows: list[Loadings] = []
        self.common_precision = self.scaled.common_precision
        self.gene_precision = self.scaled.gene_precision
        self.location_precision = self.backend.array(self.scaled.location_precision)
        self.precision_limit = self.backend.array(self.scaled.precision_limit)
        self.xp = array_namespace(self.location_precision)
        misfit = self._project().misfit
        self.null = self._log_likelihood(misfit, self._best_precision(misfit))
        self.rows = [Loadings(row, np.zeros_like(row), np.ones_like(row), 0.0) for row in loadings]
        # A gene's own variance may be all programme. Counted as noise at the start, it would stay so.
        self.gene_precision = np.maximum(self.gene_precision, self.common_precision)
        projection = self._project()
        #: Factors × locations. From zero, the first would take what belongs to later ones that share genes.
        self.means = (
            self.backend.array(np.linalg.pinv(self._gram(), 1e-6, hermitian=True)) @ projection.counts
        )
        #: What each map was last conditioned on, with precision `weights` · λ.
        self.observed = self.xp.zeros_like(self.means)
        self.maps: list[MapPosterior] = []
        self._update_maps(projection, final=False)

    @property
    def loadings(self) -> np.ndarray:
        """Factors × genes."""
        return np.reshape([row.mean for row in self.rows], (-1, len(self.gene_precision)))

    @property
    def pip(self) -> np.ndarray:
        """Factors × genes, if the residuals were independent."""
        return np.reshape([row.pip for row in self.rows], self.loadings.shape)

    @property
    def weights(self) -> np.ndarray:
        """How much one location's genes say about each map."""
        return np.diag(self._gram())

    @property
    def visible(self) -> np.ndarray:
        """The loadings, less what an error in depth could mimic."""
        loadings = self.loadings
        depth = self.scaled.depth_direction
        tau = self.gene_precision
        return loadings - (loadings @ (depth * tau).T / (depth**2 @ tau)) @ depth

    @property
    def maps_with_depth(self) -> Array:
        """The maps, and the errors in depth as a last row."""
        return self.xp.concat([self.means, self.depth_error])

    @property
    def loadings_with_depth(self) -> np.ndarray:
        """What multiplies `maps_with_depth`."""
        return np.vstack([self.visible, self.scaled.depth_direction])

    def sweep(self) -> float:
        """Update everything once. Return the ELBO, less the log likelihood with no factors."""
        self.sweeps += 1
        self._update_genes()
        projection = self._project()
        self._update_maps(projection, final=False)
        projection, divergence = self._drop_worthless(projection)
        misfit = projection.misfit

        def explain(rows: slice) -> None:
            means = self.means[:, rows]
            fitted = projection.gram @ means - 2 * projection.counts[:, rows]
            misfit[rows] += self.xp.sum(means * fitted, axis=0)
            for index, posterior in enumerate(self.maps):
                misfit[rows] += projection.gram[index, index] * posterior.variance[rows]

        each(explain, self.data.spans)
        self.location_precision = self._best_precision(misfit)
        self.elbo = self._log_likelihood(misfit, self.location_precision) - divergence - self.null
        return self.elbo

    def restarted(self, loadings: np.ndarray) -> "Factorization":
        """Another state on the same data."""
        return Factorization(self.workspace, loadings, self.prior, self.defaults)

    def finish(self) -> None:
        """Solve for the maps at full accuracy, with a variance for each location."""
        self._update_maps(self._project(), final=True)

    def _gram(self) -> np.ndarray:
        tau = self.gene_precision
        visible = self.visible
        # A factor whose genes are all unmeasured, or all switched off, would have no weight at all.
        return (visible * tau) @ visible.T + np.diag([row.variance @ tau + 1e-30 for row in self.rows])

    def _project(self) -> Projection:
        """Also updates the errors in depth."""
        tau = self.gene_precision
        depth = self.scaled.depth_direction
        depth_precision = depth**2 @ tau
        by_gene = np.vstack([self.visible, depth / depth_precision[:, None], np.ones_like(tau)]) * tau
        by_gene = self.backend.array(by_gene)
        projected, squares = self.data.times(by_gene[:-1, :], by_gene[-1, :])
        n_factors = len(self.rows)
        self.depth_error = self.xp.asarray(projected[n_factors:, :], copy=True)
        mimicked = float(depth_precision.sum()) * self.xp.sum(self.depth_error**2, axis=0)
        return Projection(projected[:n_factors, :], self.backend.array(self._gram()), squares - mimicked)

    def _observation(self, index: int, projection: Projection) -> tuple[Array, Array]:
        """What the genes say of one map at each location given the other maps, and how precisely."""
        weight = projection.gram[index, index]
        unexplained = projection.counts[index, :] - projection.gram[index, :] @ self.means
        return self.means[index, :] + unexplained / weight, weight * self.location_precision

    def _update_maps(self, projection: Projection, *, final: bool) -> None:
        solver = self.workspace.solver
        n_factors = len(self.rows)
        previous = dict(enumerate(self.maps))
        if n_factors and not final and self.sweeps in self.defaults.process.refits:
            processes = self._fit_processes(projection)
        else:
            processes = [posterior.process for posterior in self.maps]

        def solve(index: int) -> MapPosterior:
            observed, precision = self._observation(index, projection)
            self.observed[index, :] = observed
            return solver.solve(observed, precision, processes[index], previous.get(index), final=final)

        for first in range(0, n_factors, solver.width):
            group = range(first, min(first + solver.width, n_factors))
            self.maps[group.start : group.stop] = each(solve, group)
            for index in group:
                self.means[index, :] = self.maps[index].mean

    def _fit_processes(self, projection: Projection) -> list[GaussianProcess]:
        periodogram = self.workspace.periodogram

        def power(index: int) -> Array:
            observed, precision = self._observation(index, projection)
            return periodogram.power(observed, 1 / precision)

        powers = fetch(self.backend, *each(power, range(len(self.rows))))
        return periodogram.fit(np.array(powers), [posterior.process for posterior in self.maps])

    def _drop_worthless(self, projection: Projection) -> tuple[Projection, float]:
        """Drop the worst factor for as long as that raises the ELBO. Also return the rest's divergence."""
        if not self.rows:
            return projection, 0.0
        means = self.means
        precision = self.location_precision

        def map_divergence(index: int) -> Array:
            new = self.maps[index]
            expected = precision @ (new.mean * (self.observed[index, :] - new.mean / 2) - new.variance / 2)
            return projection.gram[index, index] * expected - new.evidence

        divergence, gain, overlap = fetch(
            self.backend,
            self.xp.stack(each(map_divergence, range(len(self.maps)))),
            self.data.summed(lambda rows: (projection.counts[:, rows] * means[:, rows]) @ precision[rows]),
            self._moments(means) * projection.gram,
        )
        divergence = divergence + [row.divergence for row in self.rows]
        kept = list(range(len(self.rows)))
        while kept and self.prior is not None and self.sweeps >= self.defaults.grace_updates:
            worth = (gain - divergence - overlap[:, kept].sum(axis=1) + np.diag(overlap) / 2)[kept]
            if worth.min() > 0:
                break
            del kept[np.argmin(worth)]
        if len(kept) < len(self.rows):
            on_device = self.keep(kept)
            gram = projection.gram[on_device][:, on_device]
            projection = Projection(projection.counts[on_device], gram, projection.misfit)
        return projection, float(divergence[kept].sum())

    def keep(self, factors: Sequence[int] | np.ndarray) -> Array:
        """Drop all other factors; the next update shares out their part. Gives `factors` on the back end."""
        self.rows = [self.rows[index] for index in factors]
        self.maps = [self.maps[index] for index in factors]
        on_device = self.backend.array(np.array(factors, dtype=np.int64))
        self.means = self.means[on_device]
        self.observed = self.observed[on_device]
        return on_device

    def sums_by_gene(self) -> list[np.ndarray]:
        """Yᵀ·λ·P, (Y ⊙ Y)ᵀ·λ and E[Pᵀ·λ·P], with the errors in depth as a last column of P."""
        columns = self.maps_with_depth
        products = self.data.transposed_times(columns, self.location_precision, squared=True)
        return fetch(self.backend, *products, self._moments(columns))

    def _update_genes(self) -> None:
        """Update each factor's loadings in turn, and then the genes' noise."""
        tau = self.gene_precision
        depth = self.scaled.depth_direction
        n = self.means.shape[1]
        cross, misfit, moments = self.sums_by_gene()
        visible = self.loadings_with_depth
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
            worth = self.defaults.noise_prior_locations
            pulled = (n + worth) / (misfit + worth / self.common_precision)
            # Counting alone gives a precision of 1, and no fit can do better than that.
            own = n / np.maximum(misfit, n)
            self.gene_precision = np.maximum(own, np.minimum(pulled, self.common_precision))

    def _moments(self, columns: Array) -> Array:
        """E[Pᵀ·λ·P] for `columns`, which start with the maps."""
        moments = self.data.moments(columns, self.location_precision)
        for index, posterior in enumerate(self.maps):
            moments[index, index] += self.location_precision @ posterior.variance
        return moments

    @property
    def _residual_df(self) -> int:
        """The degrees of freedom of one location's residuals."""
        return len(self.gene_precision) - len(self.scaled.depth_direction)

    def _best_precision(self, misfit: Array) -> Array:
        return self._residual_df / self.xp.maximum(misfit, self._residual_df / self.precision_limit)

    def _log_likelihood(self, misfit: Array, precision: Array) -> float:
        tau = self.gene_precision
        depth = self.scaled.depth_direction
        by_location = self.backend.numpy(
            self.xp.sum(self._residual_df * self.xp.log(precision) - precision * misfit)
        )
        by_gene = misfit.shape[0] * (np.log(tau).sum() - np.log(depth**2 @ tau).sum())
        ratio = np.minimum(tau / self.common_precision, 1)
        prior = self.defaults.noise_prior_locations * np.sum(np.log(ratio) - ratio)
        return float(prior + by_location + by_gene) / 2
