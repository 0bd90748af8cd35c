"""What is not a domain, what is one however small, and how sure the model is."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import nnls
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.models.domains.defaults import Defaults, SelectionDefaults
from spatialmodel.models.domains.embedding.alignment import nearest_blend
from spatialmodel.models.domains.search.consensus import consensus, count_votes, reproducibility
from spatialmodel.profiles.molecular.projection import expected_at_depth


def cells(side, log_change, seed=0, depth=1.0):
    """Cells on a grid, whose 200 genes change by `log_change(x, y)`."""
    rng = np.random.default_rng(seed)
    points = np.indices((side, side)).reshape(2, -1).T
    means = np.random.default_rng(0).lognormal(0, 0.7, 200) * np.exp(log_change(*points.T[:, :, None]))
    means = means * rng.lognormal(0, 0.3, (side**2, 1)) * depth
    data = anndata.AnnData(sp.csr_matrix(rng.poisson(means), dtype=np.float32))
    data.obsm["spatial"] = points + rng.normal(0, 0.15, points.shape)
    return data


def marked(label):
    """Each label triples twenty genes."""
    return np.log(3) * (np.arange(200) // 20 == label)


def fit(data, k="auto", **options):
    return sm.tl.domains(data, k, **{"inference": "icm", "n_jobs": 1, **options})


def statuses(data):
    return list(sm.get.domains(data)["status"])


def test_the_expectation_at_a_depth_is_that_of_simulated_counts():
    shares = np.array([1e-4, 2e-3, 0.03, 0.4])
    totals = np.array([37.0, 1_000])
    weights, expected = expected_at_depth(totals, shares, 300)
    counts = np.random.default_rng(0).poisson(np.outer(totals, shares), (200_000, 2, 4))
    np.testing.assert_allclose(
        weights @ expected, np.log2(1 + counts * 300 / totals[:, None]).mean(axis=0), atol=0.015
    )


@pytest.mark.usefixtures("few_replicates")
@pytest.mark.parametrize("kept", [0.3, 0.7])
def test_a_dry_strip_is_no_domain(kept):
    data = cells(40, lambda x, y: np.where(x < 12, np.log(kept), 0))
    assert fit(data).estimates.attrs["n_domains"] == 1


@pytest.mark.usefixtures("few_replicates")
@pytest.mark.parametrize(
    "label_of",
    [
        lambda x, y: np.where(np.hypot(x - 20, y - 20) < 3, 2, x // 35),
        lambda x, y: np.where(x % 20 == 10, 2, y // 35),
    ],
    ids=["half a percent", "one cell wide"],
)
def test_small_and_thin_domains_are_found(label_of):
    data = cells(70, lambda x, y: marked(label_of(x, y)))
    assert fit(data).estimates.attrs["n_domains"] == 3
    truth = label_of(*np.indices((70, 70)).reshape(2, -1)) == 2
    found = (data.obs["domain"] == "3").to_numpy()
    assert 2 * (truth & found).sum() / (truth.sum() + found.sum()) > 0.9


def test_thirty_clear_domains_are_found():
    data = sm.datasets.tissue(3_000, 600, n_domains=30, n_modules=0, pattern="patches", fold_change=4)
    fit(data, preset=Defaults(n_replicates=2, selection=SelectionDefaults(n_searches=2)))
    assert adjusted_rand_score(data.obs["true_domain"], data.obs["domain"]) > 0.95


@pytest.mark.usefixtures("few_replicates")
def test_a_gradient_is_one_domain_and_its_slices_say_so():
    data = cells(40, lambda x, y: (x / 40 - 0.5) * 2 * np.sign(np.arange(200) - 20) * (np.arange(200) < 40))
    assert fit(data).estimates.attrs["n_domains"] == 1
    fit(data, 3)
    assert statuses(data) == ["gradient"] * 3


@pytest.mark.usefixtures("few_replicates")
def test_technical_domains_are_named():
    data = cells(
        40, lambda x, y: marked(np.where((x < 20) & (y < 20), 0, -1)) + marked(np.where(x + y > 60, 1, -1))
    )
    points = np.indices((40, 40)).reshape(2, -1).T
    data.obs["fov"] = pd.Categorical(points // 20 @ [2, 1])
    fit(data, 3)
    assert statuses(data)[1:] == ["follows a field of view", "ok"]

    damage = np.random.default_rng(1).normal(0, 0.4, (1_600, 1))
    data = cells(40, lambda x, y: (np.arange(200) < 13) * (damage + 1.2 * (x < 10)))
    data.var_names = [f"MT-{gene}" if gene < 13 else f"gene{gene}" for gene in range(200)]
    fit(data, 2)
    assert statuses(data)[1] == "follows mitochondrial share"


def test_shuffled_spots_are_one_domain(section):
    data = section("st_mob_rep11")
    data.obsm["spatial"] = np.random.default_rng(0).permutation(data.obsm["spatial"])
    assert fit(data).estimates.attrs["n_domains"] == 1


def test_sixty_small_domains_are_counted():
    data = sm.datasets.tissue(9_000, 1_200, n_domains=60, n_modules=0, pattern="patches", fold_change=4)
    fit(data)
    assert adjusted_rand_score(data.obs["true_domain"], data.obs["domain"].cat.codes) > 0.95


def test_noise_gets_no_confidence():
    data = cells(30, lambda x, y: 0 * x)
    sm.tl.domains(data, 4, inference=sm.inference.Gibbs(2, 50, 100))
    assert (data.obs["domain_confidence"] >= 0.9).mean() < 0.05
    assert sm.get.domains(data)["reproducibility"].max() < 0.5


@pytest.mark.usefixtures("few_replicates")
@pytest.mark.parametrize("batch_key", [None, "batch"])
def test_uniform_cores_keep_their_differences(batch_key):
    cores = [cells(12, lambda x, y, core=core: marked(core % 3 + 0 * x), seed=core) for core in range(7)]
    data = anndata.concat(cores, label="core", index_unique="-")
    data.obs["batch"] = "one"
    fit(data, 3, section_key="core", batch_key=batch_key)
    assert adjusted_rand_score(data.obs["core"].cat.codes % 3, data.obs["domain"]) == 1


def test_a_section_of_two_batches_is_refused():
    data = cells(10, lambda x, y: 0 * x)
    data.obs["batch"] = np.arange(100) % 2
    with pytest.raises(sm.InputError, match="several values"):
        fit(data, 2, batch_key="batch")


@pytest.mark.usefixtures("few_replicates")
def test_transfer_leaves_tissue_that_it_never_saw_unassigned():
    result = fit(cells(30, lambda x, y: marked(x // 10)), 3)
    other = cells(40, lambda x, y: marked(x // 10), seed=1)
    sm.tl.transfer(other, result)
    is_new = np.repeat(np.arange(40), 40) >= 30
    assert (other.obs["domain"].isna() == is_new).mean() > 0.97
    assert other.obs["domain_confidence"].isna().equals(other.obs["domain"].isna())


def test_the_nearest_blend_is_that_of_an_exact_solver():
    rng = np.random.default_rng(0)
    corners, points = rng.normal(size=(12, 8)), rng.normal(size=(30, 8))
    weights = nearest_blend(points, corners)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    for point, blend in zip(points, weights @ corners, strict=True):
        exact = nnls(np.vstack([corners.T, np.full(12, 1e4)]), np.r_[point, 1e4])[1]
        assert np.linalg.norm(point - blend) == pytest.approx(exact, abs=0.01)


def test_votes_ignore_how_each_fit_numbered_its_domains():
    rng = np.random.default_rng(0)
    truth = np.arange(600) % 3
    fits = [
        rng.permutation(3)[np.where(rng.random(600) < 0.3, rng.integers(3, size=600), truth)]
        for _ in range(15)
    ]
    labels = consensus(fits)
    assert adjusted_rand_score(truth, labels) > 0.99
    votes = count_votes(labels, fits, 3)
    assert votes.shares.max(axis=1).mean() == pytest.approx(0.8, abs=0.02)
    np.testing.assert_allclose(votes.reproducibility, 0.8 / 1.2, atol=0.03)


def test_a_union_is_as_reproducible_as_its_best_match_by_enumeration():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 4
    parts = np.array([[1, 1, 0, 0], [0, 1, 1, 1], [1, 0, 0, 0]], bool)
    # It joins the first two domains, and halves the last.
    joined = np.where(labels == 1, 0, np.where(np.arange(400) % 8 == 3, 1, labels))
    votes = count_votes(labels, [joined], 4)
    assert votes.reproducibility[:2].max() == 0.5 and reproducibility(votes.overlaps, parts)[0] == 1
    for _ in range(10):
        other = np.where(rng.random(400) < 0.8, joined, rng.integers(4, size=400))
        votes = count_votes(labels, [other], 4)
        matched = votes.shares.argmax(axis=1)
        for own, score in zip(parts, reproducibility(votes.overlaps, parts), strict=True):
            unions = [own & mask for mask in np.array(list(np.ndindex(2, 2, 2, 2)), bool)]
            pairs = [(own[labels], union[matched]) for union in unions]
            assert score == pytest.approx(max((a & b).sum() / (a | b).sum() for a, b in pairs))


@pytest.mark.usefixtures("few_replicates")
def test_a_huge_batch_shift_is_still_corrected():
    parts = [cells(15, lambda x, y: 0 * x, seed=seed) for seed in (0, 1)]
    data = anndata.concat(parts, label="slide", index_unique="-")
    truth = np.tile(np.repeat(np.arange(3), 75), 2)
    noise = np.random.default_rng(0).normal(0, 0.3, (450, 20))
    data.obsm["shifted"] = np.eye(20)[truth] + noise + 10 * (np.arange(450) >= 225)[:, None]
    fit(data, 3, use_rep="shifted", section_key="slide")
    assert adjusted_rand_score(truth, data.obs["domain"]) > 0.9


def test_a_strip_along_a_tumours_edge_is_doubted_and_the_bulbs_nerve_layer_is_not(section):
    def status_of_outermost(data, label):
        sm.tl.domains(data, 6, inference="icm")
        points = data.obsm["spatial"]
        n_neighbours = KDTree(points).query_ball_point(points, 1.3 * pitch(points), return_length=True) - 1
        spots = data.obs.assign(on_edge=n_neighbours < 4, is_own=data.obs["label"] == label)
        shares = spots.groupby("domain", observed=True)[["on_edge", "is_own"]].mean().query("is_own > 0.6")
        assert shares["on_edge"].max() > 1 / 3
        return sm.get.domains(data).set_index("domain")["status"][shares["on_edge"].idxmax()]

    def pitch(points):
        return np.median(KDTree(points).query(points, 3)[0][:, 2])

    assert status_of_outermost(section("her2_A1"), "invasive cancer") == "follows the edge"
    assert status_of_outermost(section("st_mob_rep11"), "ONL") == "ok"
