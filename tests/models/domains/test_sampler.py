"""The sampler's mathematics, against enumeration and SciPy."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.spatial import KDTree
from scipy.special import softmax

import spatialmodel as sm
from spatialmodel.models.domains import EdgeWeightedPotts, Potts, Sites
from spatialmodel.models.domains.embedding.composition import image_noise
from spatialmodel.models.domains.embedding.ordering import reorder, sweep_order
from spatialmodel.models.domains.sampler.conjugate import (
    DiagonalNormal,
    FullNormal,
    Multinomial,
    SharedNormal,
)
from spatialmodel.models.domains.sampler.field import Field
from spatialmodel.models.domains.sampler.sweep import tally_neighbours
from spatialmodel.models.domains.sampler.totals import tallied_contacts
from spatialmodel.spatial.layout import Layout


def lattice(rows, columns):
    points = np.indices((rows, columns)).reshape(2, -1).T.astype(float)
    pairs = KDTree(points).query_pairs(1, output_type="ndarray")
    graph = Layout(
        points, np.zeros(len(points)), ("one",), sp.csr_array((pairs[:, 0] >= 0, pairs.T), (len(points),) * 2)
    ).graph
    order, blocks = sweep_order(graph, np.arange(len(points)))
    return points[order], reorder(graph, order), blocks


class Uneven(sm.LabelPrior):
    def pairwise(self, n_domains):
        return -0.6 * np.abs(np.subtract.outer(range(n_domains), range(n_domains))) + np.diag([0, 0.3, -0.2])

    def edge_weights(self, sites):
        return sites.coordinates[np.array(sites.graph.nonzero()), 0].sum(axis=0) / 2

    def unary(self, sites, n_domains):
        return np.outer(sites.coordinates[:, 1], [0.4, 0, -0.4])


def normal_part(covariance, values, weight=1.0):
    d = values.shape[1]
    if covariance == "shared":
        return SharedNormal(weight, d + 1, np.eye(d), values.T @ values)
    return (
        FullNormal(weight, d + 1, np.eye(d))
        if covariance == "full"
        else DiagonalNormal(weight, 0.2, 0.2 * np.eye(d))
    )


def small_field(covariance, prior, shape=(2, 4)):
    rng, (points, graph, blocks) = np.random.default_rng(0), lattice(*shape)
    values, counts = rng.normal(size=(len(points), 2)), rng.poisson(2, (len(points), 3))
    modalities = [(normal_part(covariance, values, 0.7), values), (Multinomial(0.3, 0.3, 1), counts)]
    return Field.of(Sites(graph, points, values, counts), blocks, prior, 0.8, modalities)


@pytest.mark.parametrize(
    ("covariance", "prior"), [("diagonal", Potts()), ("full", Uneven()), ("shared", EdgeWeightedPotts())]
)
def test_sweep_matches_enumeration(covariance, prior):
    field, rng = small_field(covariance, prior), np.random.default_rng(1)
    sites, means, shares = field.sites, rng.normal(0, 0.6, (3, 2)), rng.dirichlet([5, 5, 5], 3)
    matrices = np.array([[[1, r], [r, 2 + r]] for r in (0.5, -0.3, 0.1)])
    parameters = {"covariance": matrices[0] if covariance == "shared" else matrices}
    if covariance == "diagonal":
        parameters, matrices = {"variance": matrices.diagonal(axis1=1, axis2=2)}, matrices * np.eye(2)
    normals = [
        stats.multivariate_normal(means[k], matrices[0 if covariance == "shared" else k]) for k in range(3)
    ]
    own = 0.7 * np.column_stack([normal.logpdf(sites.embedding) for normal in normals])
    own += 0.3 * sites.composition @ np.log(shares).T + (prior.unary(sites, 3) if covariance == "full" else 0)
    every, (i, j) = np.array(list(product(range(3), repeat=8))), sites.graph.nonzero()
    energy = 0.8 * prior.pairwise(3)[every[:, i], every[:, j]] @ prior.edge_weights(sites) / 2
    exact = np.einsum("s,sik->ik", softmax(energy + own[np.arange(8), every].sum(axis=1)), np.eye(3)[every])

    state, seen = field.state(np.zeros(8), 3), np.zeros((8, 3))
    state.parameters = {"mean": means, "shares": shares, **parameters}
    for _ in range(20_000):
        field.draw_labels(state, rng, smallest=0)
        seen[np.arange(8), state.labels] += 1 / 20_000
    np.testing.assert_allclose(seen, exact, atol=0.025)
    np.testing.assert_allclose(state.sums, field.state(state.labels, 3).sums, atol=1e-6)


@pytest.mark.parametrize("covariance", ["diagonal", "full", "shared"])
def test_full_sweeps_target_the_density_that_the_search_climbs(covariance):
    field, rng = small_field(covariance, Potts(), (2, 3)), np.random.default_rng(2)
    every = np.array(list(product(range(2), repeat=6)))[1:-1]  # No domain may be empty.
    exact = softmax([field.log_density(field.state(labels, 2)) for labels in every])
    state, together = field.state(every[6], 2), np.zeros((6, 6))
    for _ in range(6_000):
        field.draw_parameters(state, rng)
        field.draw_labels(state, rng)
        together += (state.labels[:, None] == state.labels) / 6_000
    np.testing.assert_allclose(
        together, np.tensordot(exact, every[:, :, None] == every[:, None], 1), atol=0.06
    )


@pytest.mark.parametrize("covariance", ["diagonal", "full", "shared"])
def test_normal_conditionals(covariance):
    rng = np.random.default_rng(3)
    values = rng.multivariate_normal([2, -1], [[1, 0.6], [0.6, 2]], 12)
    part = normal_part(covariance, values)
    sums = np.r_[12, part.features(values).sum(axis=1)][None]
    draws = [part.draw(sums, rng) for _ in range(2_000)]
    centre = values.mean(axis=0)
    scatter = 12 * np.cov(values.T, bias=True) + 0.12 / 12.01 * np.outer(centre, centre)
    if covariance == "diagonal":
        freedom, spread = 12.2, 0.2 + scatter[1, 1]
        variances = [draw["variance"][0, 1] for draw in draws]
    else:
        freedom, spread = 14, 1 + scatter[1, 1]
        matrices = np.reshape([draw["covariance"] for draw in draws], (-1, 2, 2))
        reference = stats.invwishart(15, np.eye(2) + scatter).rvs(2_000, random_state=rng)
        assert stats.ks_2samp(matrices[:, 0, 1], reference[:, 0, 1]).pvalue > 0.001
        variances = matrices[:, 1, 1]
    assert stats.kstest(variances, stats.invgamma(freedom / 2, scale=spread / 2).cdf).pvalue > 0.001
    marginal = stats.t(freedom, 12 * centre[1] / 12.01, np.sqrt(spread / freedom / 12.01))
    assert stats.kstest([draw["mean"][0, 1] for draw in draws], marginal.cdf).pvalue > 0.001


def test_composition_conditional_is_tempered():
    rng, part = np.random.default_rng(4), Multinomial(0.1, 0.1, 0.5)
    draws = part.draw(np.tile([5.0, 30, 10, 0], (3_000, 1)), rng)
    assert stats.kstest(draws["shares"][:, 0], stats.beta(4, 3).cdf).pvalue > 0.001
    assert stats.kstest(draws["composition"][:, 0], stats.beta(16, 7).cdf).pvalue > 0.001


@pytest.mark.parametrize("covariance", ["diagonal", "full", "shared"])
def test_merge_gain_is_the_change_in_density(covariance):
    field = small_field(covariance, Potts(), (8, 8))
    labels = np.random.default_rng(5).integers(3, size=64)
    change = field.log_density(field.state(np.minimum(labels, 1), 2)) - field.log_density(
        field.state(labels, 3)
    )
    assert field.merge_gain(field.state(labels, 3))[1, 2] == pytest.approx(change, abs=0.05)


def test_blocks_hold_no_edge():
    graph = Layout.of(np.random.default_rng(6).random((3_000, 2))).graph
    order, blocks = sweep_order(graph, np.arange(3_000))
    ends = np.searchsorted(blocks, reorder(graph, order).nonzero(), side="right")
    assert sorted(order) == list(range(3_000))
    assert (ends[0] != ends[1]).all()


def test_overdispersion_is_recovered_and_shuffled_counts_are_irrelevant():
    (points, graph, _), rng = lattice(40, 40), np.random.default_rng(8)
    labels = (points[:, 0] > 20).astype(int)
    shares = rng.gamma(6 * np.array([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]])[labels])
    counts = rng.multinomial(22, shares / shares.sum(axis=1, keepdims=True)).astype(float)
    noise = image_noise(counts, labels, graph, 3)
    assert noise.overdispersion == pytest.approx((22 + 6) / (1 + 6), rel=0.1)
    assert noise.relevance > 0.95
    assert image_noise(rng.permutation(counts), labels, graph, 3).relevance == 0


def noisy_field(prior, n_classes=3):
    rng, (points, graph, blocks) = np.random.default_rng(0), lattice(20, 30)
    values, counts = rng.normal(size=(len(points), 4)), rng.poisson(2, (len(points), n_classes))
    modalities = [(normal_part("shared", values, 0.7), values), (Multinomial(0.3, 0.5, 1), counts)]
    return Field.of(
        Sites(graph, points, values, counts), blocks, prior, 0.8, modalities[: 1 + (n_classes > 0)]
    )


@pytest.mark.parametrize("k", [2, 7, 16, 17])
def test_contacts_follow_the_labels_through_sweeps(k):
    field, rng = noisy_field(Potts()), np.random.default_rng(k)
    state = field.state(np.arange(len(field)) % k, k)
    for _ in range(5):
        field.draw_parameters(state, rng)
        field.draw_labels(state, rng)
    members = np.eye(k)[state.labels]
    np.testing.assert_array_equal(field.contacts(state), members.T @ field.sites.graph @ members)


def test_tallies_hold_the_most_neighbours_that_they_are_used_for():
    graph, labels = sp.csr_array(np.kron(np.eye(3), 1 - np.eye(16))), np.full(48, 15, np.uint8)
    contacts = tallied_contacts(labels, tally_neighbours(labels, graph.indptr, graph.indices), 16)
    assert contacts[15, 15] == contacts.sum() == 48 * 15


@pytest.mark.parametrize(("prior", "n_classes"), [(Potts(), 0), (Potts(), 3), (Uneven(), 3)])
def test_compiled_annealing_takes_the_same_steps_as_the_parts_own(prior, n_classes):
    field, schedule = noisy_field(prior, n_classes), (1, 1, 2, 30)
    compiled, stepwise = (field.state(np.arange(len(field)) % 3, 3) for _ in range(2))
    field.anneal(compiled, np.random.default_rng(0), schedule)
    rng = np.random.default_rng(0)
    for cold in schedule:
        field.draw_parameters(stepwise, None)
        field.draw_labels(stepwise, rng, cold)
    assert np.mean(compiled.labels != np.arange(len(field)) % 3) > 0.3
    np.testing.assert_array_equal(compiled.labels, stepwise.labels)
