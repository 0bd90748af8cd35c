"""Checks of kernels, loading priors and label priors."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from ..models.domains import LabelPrior, Sites
from ..models.modules import Kernel, LoadingPrior, Loadings
from ..spatial.layout import Layout
from ._rules import pure_call, require, require_array, require_instance


def check_kernel(kernel: Kernel) -> None:
    """Check that a kernel is elementwise, 1 at distance 0, and positive semi-definite in the plane.

    Examples
    --------
    >>> sm.testing.check_kernel(sm.models.modules.Matern())
    """
    require_instance(kernel, Kernel)
    points = np.random.default_rng(0).uniform(0, 12, (150, 2))
    distance = cdist(points, points)
    matrices = []
    for length_scale in (0.5, 3.0, 40.0):
        matrix = pure_call("A kernel", kernel, distance, length_scale)
        require_array(matrix, distance.shape, "The correlation")
        require(np.allclose(np.diag(matrix), 1), "The correlation at distance 0 must be 1.")
        require(
            np.allclose(kernel(distance[0, 1:9], length_scale), matrix[0, 1:9]),
            "A kernel must be elementwise.",
        )
        lowest = np.linalg.eigvalsh(matrix)[0]
        require(
            lowest > -1e-6,
            f"A kernel must be positive semi-definite in the plane. One eigenvalue is {lowest:.2g}.",
        )
        matrices.append(matrix)
    require(not np.allclose(matrices[0], matrices[-1]), "A kernel must depend on the length scale.")
    require_array(kernel(np.array([1e-9, 1e5]), 1.0), (2,), "The correlation at extreme distances")


def check_loading_prior(prior: LoadingPrior) -> None:
    """Check that a loading prior gives a valid posterior, and finds clear members at any scale and sign.

    Examples
    --------
    >>> sm.testing.check_loading_prior(sm.models.modules.SpikeAndSlab())
    """
    require_instance(prior, LoadingPrior)
    random = np.random.default_rng(0)
    truth = np.where(np.arange(300) < 30, random.uniform(8, 12, 300), 0)
    precision = random.uniform(0.5, 2, 300)
    estimate = truth + random.normal(size=300) / np.sqrt(precision)
    for scale in (1.0, -1.0, 1e-3, 1e3):
        result = _settled(prior, scale * estimate, precision / scale**2)
        where = f"Loadings have no fixed scale or sign. With loadings near {10 * scale:g}"
        require((result.pip[:30] > 0.5).all(), f"{where}, clear members must have a pip above 0.5.")
        require(
            np.allclose(result.mean[:30] / scale, estimate[:30], rtol=0.3), f"{where}, the means must follow."
        )
        require(result.divergence > 0, "The divergence must be positive when the data move the posterior.")
    backwards = _settled(prior, estimate[::-1], precision[::-1]).mean[::-1]
    forwards = _settled(prior, estimate, precision).mean
    require(
        np.allclose(backwards, forwards, atol=1e-4), "The posterior must not depend on the order of genes."
    )
    _settled(prior, np.zeros(300), precision)


def _settled(prior: LoadingPrior, estimate: np.ndarray, precision: np.ndarray) -> Loadings:
    """Update a few times, handing the state back as a fit does."""
    state = None
    for _ in range(4):
        result = pure_call("posterior", prior.posterior, estimate, precision, state)
        require(isinstance(result, Loadings), "posterior must return a Loadings.")
        for name in ("mean", "variance", "pip"):
            require_array(getattr(result, name), estimate.shape, f"The {name}")
        require((result.variance >= 0).all(), "The variance must not be negative.")
        require(((result.pip >= 0) & (result.pip <= 1)).all(), "The pip must lie between 0 and 1.")
        require(-1e-6 < result.divergence < np.inf, "The divergence must be finite and not negative.")
        state = result.state
    return result


def check_label_prior(prior: LabelPrior) -> None:
    """Check that a label prior defines a Markov random field, also in 3-D and with a profile absent.

    Examples
    --------
    >>> sm.testing.check_label_prior(sm.models.Potts())
    """
    require_instance(prior, LabelPrior)
    require(prior.strength is None or 0 <= prior.strength < np.inf, "strength must be None or at least 0.")
    for n_domains in (1, 2, 5):
        table = pure_call("pairwise", prior.pairwise, n_domains)
        require_array(table, (n_domains, n_domains), "The pairwise table")
        require(np.allclose(table, table.T), "The pairwise table must be symmetric.")
        strength = prior.update_strength(1.0, 5 + 50 * np.eye(n_domains), np.random.default_rng(0))
        require(0 <= strength < np.inf, "update_strength must return a number of at least 0.")
    for sites in _sites():
        order = np.random.default_rng(0).permutation(len(sites.coordinates))
        shuffled = Sites(sites.graph[order][:, order].sorted_indices(), *(rows[order] for rows in sites[1:]))
        (weights, unary) = _field(prior, sites)
        (other_weights, other_unary) = _field(prior, shuffled)
        same = np.allclose(weights[order][:, order], other_weights) and np.allclose(unary[order], other_unary)
        require(same, "A label prior must not depend on the order of the rows, which is the sampler's.")


def _field(prior: LabelPrior, sites: Sites) -> tuple[np.ndarray, np.ndarray]:
    """The edge weights as a dense matrix, and the unary terms for three domains."""
    graph = sites.graph
    n = len(sites.coordinates)
    weights = pure_call("edge_weights", prior.edge_weights, sites)
    require_array(weights, (graph.nnz,), "The edge weights")
    require((weights >= 0).all(), "The edge weights must not be negative.")
    dense = sp.csr_array((weights, graph.indices, graph.indptr), graph.shape).toarray()
    require(np.allclose(dense, dense.T), "An edge must have the same weight in both directions.")
    unary = pure_call("unary", prior.unary, sites, 3)
    if unary is not None:
        require_array(unary, (3,) if np.ndim(unary) == 1 else (n, 3), "The unary terms")
    return dense, np.broadcast_to(0 if unary is None else unary, (n, 3))


def _sites() -> Iterator[Sites]:
    """Irregular cells, of which two share a position, one is far from all, and one has no nuclei."""
    random = np.random.default_rng(0)
    for n_axes, n_components, n_classes in ((2, 4, 3), (2, 0, 3), (3, 4, 0)):
        coordinates = random.uniform(0, 500, (80, n_axes))
        coordinates[0] = coordinates[1]
        coordinates[2] = 1e5
        composition = random.poisson(4, (80, n_classes)).astype(float)
        composition[3] = 0
        yield Sites(
            Layout.of(coordinates).graph, coordinates, random.normal(size=(80, n_components)), composition
        )
