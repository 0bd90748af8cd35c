import numpy as np
import scipy.sparse as sp
from scipy import stats
from scipy.special import digamma

from spatialmodel.models.cell_types.mixture import Mixture, split
from spatialmodel.models.cell_types.uncertainty import intervals


def test_the_split_is_the_fixed_point_of_variational_bayes():
    random = np.random.default_rng(0)
    profiles = random.dirichlet(np.full(30, 0.3), 3).T
    mixture = Mixture(profiles, np.full(30, 0.1 / 30), np.array([0.4, 1, 2]), molecules=200)
    counts = random.poisson(150 * random.dirichlet(np.ones(3), 20) @ mixture.rates.T)
    made, by_gene, background = split(sp.csr_array(counts), mixture, 200)

    totals = counts.sum(axis=1, keepdims=True)
    weights = np.exp(digamma(made / (1 + totals / 200) + mixture.prior))
    weights *= made.sum(axis=1, keepdims=True) / totals / weights.sum(axis=1, keepdims=True)
    parts = weights[:, None, :] * profiles
    parts *= (counts / (parts.sum(axis=2) + mixture.background))[:, :, None]
    np.testing.assert_allclose(made, parts.sum(axis=1), atol=0.05)
    np.testing.assert_allclose(by_gene, parts.sum(axis=0), atol=0.05)
    np.testing.assert_allclose(by_gene.sum(axis=1) + background, counts.sum(axis=0), rtol=1e-4)


def test_intervals_are_those_of_counted_cells():
    lower, upper = intervals(np.array([[0.5, 0.49, 0.01]]), np.array([20.0]), 0.9)
    with_hidden_cell = stats.beta.ppf(0.95, 10 + 1 / 3, 10)
    expected = stats.beta.ppf(0.05, 10, 10), with_hidden_cell
    np.testing.assert_allclose([lower[0, 0], upper[0, 0]], expected, atol=1e-3)
    assert lower[0, 2] == 0
    lower, upper = intervals(np.array([[0.97, 0.03], [0.6, 0.4]]), None, 0.9)
    assert lower.tolist() == [[1, 0], [0, 0]]
    assert upper.tolist() == [[1, 0], [1, 1]]
