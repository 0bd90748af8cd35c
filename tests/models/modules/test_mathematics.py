"""Each numerical part beside an independent calculation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats
from scipy.spatial.distance import cdist

import spatialmodel as sm
from spatialmodel.inference.backend import Host
from spatialmodel.models import modules
from spatialmodel.models.modules.frame import Frame
from spatialmodel.models.modules.gene_ranking import autocorrelation
from spatialmodel.models.modules.grid import Grid
from spatialmodel.models.modules.periodogram import GaussianProcess, Periodogram
from spatialmodel.models.modules.products import CountProducts
from spatialmodel.models.modules.scaling import pearson_residuals
from spatialmodel.models.modules.screening import variants
from spatialmodel.models.modules.solvers import make_solver

SQUARED_EXPONENTIAL = modules.SquaredExponential()
DEFAULTS = modules.ModuleDefaults()


def scattered(n, n_axes=2, n_sections=1, seed=0):
    rng = np.random.default_rng(seed)
    points, section = rng.uniform(0, (n / n_sections) ** (1 / n_axes), (n, n_axes)), np.arange(n) % n_sections
    return Frame.build(points, section, np.ones(n), DEFAULTS.grid), points, section, rng


@pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5])
def test_matern_is_the_bessel_form(smoothness):
    distance = np.linspace(0.1, 9, 20)
    r = np.sqrt(2 * smoothness) * distance / 2.5
    expected = 2 ** (1 - smoothness) / special.gamma(smoothness) * r**smoothness * special.kv(smoothness, r)
    np.testing.assert_allclose(modules.Matern(smoothness)(distance, 2.5), expected)


def test_periodic_is_the_mean_of_plane_waves():
    distance, angle = np.linspace(0, 9, 20), np.linspace(0, 2 * np.pi, 200, endpoint=False)
    expected = np.cos(2 * np.pi * np.outer(distance, np.cos(angle)) / 4).mean(axis=1)
    np.testing.assert_allclose(modules.Periodic()(distance, 4), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "scale", "n_axes", "n_sections"),
    [
        (SQUARED_EXPONENTIAL, 1.5, 2, 1),
        (SQUARED_EXPONENTIAL, 8, 2, 1),
        (SQUARED_EXPONENTIAL, 4, 2, 3),
        (SQUARED_EXPONENTIAL, 2, 3, 1),
        (modules.Matern(), 4, 2, 1),
        (modules.Periodic(), 12, 2, 1),
    ],
)
def test_solvers_match_the_textbook_posterior(kernel, scale, n_axes, n_sections):
    n = 480
    frame, points, section, rng = scattered(n, n_axes, n_sections)
    prior = kernel(cdist(points, points), scale) * (section[:, None] == section) + 0.05 * np.eye(n)
    precision = rng.uniform(0.3, 3, n)
    total = prior + np.diag(1 / precision)
    observed = np.linalg.cholesky(total) @ rng.standard_normal(n)
    gain = np.linalg.solve(total, prior).T
    mean, variance = gain @ observed, np.diag(prior - gain @ prior)
    evidence = stats.multivariate_normal(cov=total).logpdf(observed)
    evidence -= stats.norm(scale=precision**-0.5).logpdf(observed).sum()

    dense, grid = (
        make_solver(name, frame, kernel, Host(), DEFAULTS).solve(
            observed, precision, GaussianProcess(scale, 1, 0.05), None, final=True
        )
        for name in ("dense", "grid")
    )
    np.testing.assert_allclose([dense.mean, dense.variance], [mean, variance], atol=1e-9)
    assert dense.evidence == pytest.approx(evidence)
    assert np.corrcoef(grid.mean, mean)[0, 1] > 0.995
    # The grid's standard deviation is approximate, and errs on the large side near the tissue's edge.
    assert 0.95 < np.median(np.sqrt(grid.variance / variance)) < 1.3


@pytest.mark.parametrize("variance", [1e-9, 1e-5, 1e-2, 1, 100])
def test_more_steps_never_fit_a_map_worse(variance):
    frame, _, _, rng = scattered(250)
    grid = Grid(frame, SQUARED_EXPONENTIAL, 2, 0.5, 250, Host())
    observed, weight = rng.standard_normal(250), rng.uniform(0.3, 3, 250)
    gains = np.array([grid.condition(observed, weight, variance, None, n)[1] for n in (1, 4, 16, 64, 256)])
    assert np.all(np.diff(gains) > -1e-9 * gains[0])
    assert grid.condition(observed, weight, variance, None, None)[1] == pytest.approx(gains[-1])


def test_one_far_point_does_not_coarsen_the_grid():
    frame, points, section, _ = scattered(2_000)
    points[0] = 1e6
    with_stray = Frame.build(points, section, np.ones(2_000), DEFAULTS.grid)
    assert with_stray.cell_for(0, 12_000) <= 1.5 * frame.cell_for(0, 12_000)


@pytest.mark.parametrize("scale", [1.5, 4])
def test_the_periodogram_finds_the_process(scale):
    frame, points, _, rng = scattered(1_500)
    root = np.linalg.cholesky(2 * SQUARED_EXPONENTIAL(cdist(points, points), scale) + 0.5 * np.eye(1_500))
    spectrum = Periodogram(frame, np.ones(1_500), SQUARED_EXPONENTIAL, Host(), DEFAULTS)
    maps = rng.standard_normal((15, 1_500)) @ root.T
    fits = spectrum.fit(np.array([spectrum.power(values, np.full(1_500, 0.1)) for values in maps]))
    assert np.median([fit.length_scale for fit in fits]) == pytest.approx(scale, rel=0.2)
    assert np.median([fit.smooth for fit in fits]) == pytest.approx(2, rel=0.3)


@given(seed=st.integers(0, 100), unit=st.sampled_from([1e-4, 1, 1e4]), hierarchical=st.booleans())
def test_priors_match_quadrature_at_any_scale(seed, unit, hierarchical):
    rng, prior = (
        np.random.default_rng(seed),
        modules.HierarchicalSpikeAndSlab() if hierarchical else modules.SpikeAndSlab(),
    )
    precision = rng.uniform(0.5, 4, 40)
    estimate = (np.arange(40) < 6) * rng.normal(0, 4, 40) + rng.normal(0, precision**-0.5)
    found = prior.posterior(estimate * unit, precision / unit**2)
    share, slab = found.state[0], found.state[1] / unit**2
    nodes = np.linspace(-9, 9, 2_001)
    values = np.sqrt(slab) * np.outer([1, 0 if hierarchical else prior.spike], nodes)[..., None]
    mass = np.outer([share, 1 - share], stats.norm.pdf(nodes) * (nodes[1] - nodes[0]))[..., None]
    log_likelihood = precision * (values * estimate - values**2 / 2)
    evidence = np.sum(mass * np.exp(log_likelihood), axis=(0, 1))
    posterior = mass * np.exp(log_likelihood) / evidence
    mean = np.sum(posterior * values, axis=(0, 1))
    np.testing.assert_allclose(found.pip, posterior[0].sum(axis=0), atol=1e-6)
    np.testing.assert_allclose(found.mean / unit, mean, atol=1e-6)
    np.testing.assert_allclose(
        found.variance / unit**2, np.sum(posterior * values**2, axis=(0, 1)) - mean**2, atol=1e-6
    )
    assert found.divergence == pytest.approx(
        np.sum(posterior * (log_likelihood - np.log(evidence))), abs=1e-5
    )


@pytest.fixture
def expression(monkeypatch):
    monkeypatch.setattr("spatialmodel.data.counts.BLOCK_ROWS", 70)
    data = sm.datasets.planted_modules(200, 60, n_modules=1)
    data.obs["slide"] = np.repeat(["a", "b"], [120, 80])
    model, runtime = modules.SpatialFactorization(), sm.Runtime.create()
    view = model.profiles()["expression"].extract(sm.Tissue.of(data, section_key="slide"), runtime)
    problem = model.prepare({"expression": view.value}, runtime)
    scaled = problem.scaled
    dense = (
        sparse.vstack([scaled.block(span) for span in scaled.spans]).toarray()
        - scaled.offsets[scaled.sections]
    )
    return problem, dense


def test_operators_match_the_dense_matrix(expression):
    (view, dense), rng = expression, np.random.default_rng(0)
    data, by_gene = CountProducts(view.scaled, Host()), rng.standard_normal((3, dense.shape[1]))
    linear, squared = data.times(by_gene, by_gene[0])
    np.testing.assert_allclose(linear, by_gene @ dense.T, atol=1e-5)
    np.testing.assert_allclose(squared, dense**2 @ by_gene[0], atol=1e-4)
    by_location, weights = rng.standard_normal((3, len(dense))), rng.random(len(dense))
    linear, squared = data.transposed_times(by_location, weights, squared=True)
    np.testing.assert_allclose(linear, dense.T * weights @ by_location.T, atol=1e-5)
    np.testing.assert_allclose(squared, weights @ dense**2, rtol=1e-6)
    np.testing.assert_allclose(view.scaled.variance, view.scaled.depth @ dense**2 / 200)
    np.testing.assert_allclose(view.scaled.depth[:120] @ dense[:120], 0, atol=1e-9)


def test_gene_autocorrelation_is_the_quadratic_form():
    tissue, runtime = sm.Tissue.of(sm.datasets.planted_modules(200, 60, n_modules=1)), sm.Runtime.create()
    graph, columns = sm.profiles.Geospatial().extract(tissue, runtime).value.graph, np.arange(60)
    scaled = pearson_residuals(tissue.counts, columns, np.zeros(200, int), DEFAULTS, runtime)
    dense = scaled.block(slice(0, 200)).toarray()
    residuals = (dense - dense.mean(axis=0)) * np.sqrt(scaled.depth[:, None] / np.maximum(scaled.variance, 1))
    expected = np.sum(residuals * (graph @ residuals), axis=0) / np.sqrt(2 * graph.nnz)
    found = autocorrelation(tissue.counts, columns, graph, DEFAULTS, runtime)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_variant_is_minor_and_repeats_the_leading_genes():
    loadings = np.zeros((4, 100))
    loadings[0, :20], loadings[1, :12], loadings[2, 40:52], loadings[3, :25] = (
        np.linspace(3, 2, 20),
        0.5,
        0.5,
        2,
    )
    assert variants(loadings, loadings > 0, DEFAULTS).tolist() == [False, True, False, False]


@pytest.mark.parametrize("preset", [None, "stmodule"])
@pytest.mark.parametrize("kernel", ["squared_exponential", "matern"])
def test_the_dense_elbo_never_falls(preset, kernel):
    data = sm.datasets.planted_modules(144, 150, fold_change=3)
    inference = sm.inference.VariationalBayes(max_iterations=25, tolerance=0)
    elbo = sm.fit(
        data, sm.models.SpatialFactorization(4, preset, kernel=kernel, solver="dense"), inference
    ).estimates["elbo"]
    assert elbo[-1] > elbo[0]
    assert np.diff(elbo).min() > -1e-6


def test_whole_fits_on_the_grid_match_dense_ones():
    data = sm.datasets.planted_modules(400, 200, length_scale=3)
    dense, grid = (
        sm.fit(data, sm.models.SpatialFactorization(3, solver=name)).estimates["value"]
        for name in ("dense", "grid")
    )
    assert np.abs(np.corrcoef(dense.T, grid.T)[:3, 3:]).max(axis=1).min() > 0.99
