from itertools import combinations, product

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import halfnorm, norm
from skimage.color import hed2rgb
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from spatialmodel_example import (
    DabNuclei,
    DirectionalPotts,
    Hotspots,
    OneSided,
    RationalQuadratic,
    SignatureScore,
)

import spatialmodel as sm

SIGNATURE = ["gene0", "gene1", "gene2"]


def test_the_entry_point_registers_every_part():
    names = {entry.name for entry in sm.components() if entry.distribution == "spatialmodel-example"}
    assert names == {
        "dab",
        "directional_potts",
        "hotspots",
        "loom",
        "most_stable",
        "multinomial",
        "one_sided",
        "pooled_kmeans",
        "student_t",
        "until_converged",
        "rational_quadratic",
        "signature_score",
        "stain_amounts",
    }


def test_every_part_keeps_its_contract():
    sm.testing.check_kernel(RationalQuadratic())
    sm.testing.check_loading_prior(OneSided())
    sm.testing.check_label_prior(DirectionalPotts(angle=30))
    sm.testing.check_nuclei_classifier(DabNuclei())
    sm.testing.check_profile(SignatureScore(SIGNATURE))
    sm.testing.check_model(Hotspots(SIGNATURE), inference=sm.inference.Gibbs(chains=2, warmup=10, draws=20))


def test_the_one_sided_posterior_matches_numerical_integration():
    estimate, precision, share, slab = np.array([-2.0, 0.3, 3.0]), np.array([1.0, 4.0, 0.5]), 0.2, 4.0
    result = OneSided().posterior(estimate, precision, (1.0, share, slab))
    for gene, (x, sd) in enumerate(zip(estimate, precision**-0.5, strict=True)):

        def moment(power, x=x, sd=sd):
            return (
                share
                * quad(lambda g: g**power * halfnorm.pdf(g, 0, slab**0.5) * norm.pdf(x, g, sd), 0, 20)[0]
            )

        pip, mean, square = np.array([moment(k) for k in range(3)]) / (
            moment(0) + (1 - share) * norm.pdf(x, 0, sd)
        )
        assert (result.pip[gene], result.mean[gene], result.variance[gene]) == pytest.approx(
            (pip, mean, square - mean**2)
        )


def test_the_kernel_and_the_loading_prior_find_planted_modules_by_name():
    section = sm.datasets.tissue(900, 150, n_domains=1, fold_change=4, mean_count=3)
    sm.tl.modules(section, 4, kernel="rational_quadratic", prior="one_sided")
    genes = sm.get.module_genes(section)
    assert (genes["loading"] > 0).all()
    found = [set(members) for _, members in genes.groupby("module")["gene"]]
    for _, truth in section.var.groupby("true_module", observed=True):
        assert (
            max(len(members & set(truth.index)) / len(members | set(truth.index)) for members in found) > 0.8
        )


def test_the_directional_prior_favours_edges_along_the_layers():
    section = sm.datasets.tissue(400, 80, layout="square", fold_change=3)
    sm.tl.domains(section, 4, prior="directional_potts")
    assert adjusted_rand_score(section.obs["true_domain"], section.obs["domain"]) > 0.8

    layout = sm.profiles.Geospatial().extract(sm.Tissue.of(section), sm.Runtime.create()).value
    sites, edges = sm.models.domains.Sites(layout.graph, layout.coordinates, None, None), layout.graph.tocoo()
    vertical = layout.coordinates[edges.row, 0] == layout.coordinates[edges.col, 0]
    assert DirectionalPotts(angle=90, ratio=3).edge_weights(sites) == pytest.approx(
        np.where(vertical, 1.5, 0.5)
    )


def test_brown_and_blue_nuclei_are_told_apart():
    y, x = np.mgrid[:80, :200] + 0.5
    stains = np.zeros((80, 200, 3))
    for centre, stain in ((40.5, 0), (100.5, 2), (160.5, 2)):
        stains[np.hypot(x - centre, y - 30.5) < 7, stain] = 0.12
    tile = np.rint(255 * hed2rgb(stains)).astype(np.uint8)
    nuclei = sm.histology.find_nuclei(tile, DabNuclei(), 0.5).sort_values("x")
    assert nuclei["nucleus_class"].tolist() == ["negative", "positive", "positive"]
    assert np.allclose(nuclei[["x", "y"]], [[40.5, 30.5], [100.5, 30.5], [160.5, 30.5]], atol=1)


def test_hotspots_beat_the_raw_score_and_are_stored():
    section = sm.datasets.tissue(900, 100, n_domains=3, pattern="patches", fold_change=2)
    sm.fit(section, Hotspots(SIGNATURE), sm.inference.Gibbs(chains=2, warmup=50, draws=100)).annotate(
        section, "hot"
    )
    truth = section.obs["true_domain"] == "domain 1"
    assert roc_auc_score(truth, section.obs["hot"]) > roc_auc_score(truth, section.obs["hot_score"]) + 0.1


def test_hotspot_probabilities_match_enumeration_on_four_locations():
    section = sm.datasets.tissue(4, 6, layout="square", mean_count=20)
    fit = sm.fit(section, Hotspots(SIGNATURE), sm.inference.Gibbs(chains=2, warmup=50, draws=3_000))
    score, states = fit.estimates["score"].to_numpy(), np.array(list(product([0, 1], repeat=4)))
    means = np.random.default_rng(0).normal([-1, 1], 1, (100_000, 2))
    # With the variance integrated out, the likelihood is (1 + squares / 2) to the power -(1 + n / 2).
    evidence = [np.mean((1 + ((score - means[:, hot]) ** 2).sum(axis=1) / 2) ** -3.0) for hot in states]
    # So few locations are all each other's neighbours.
    weight = evidence * np.exp(0.6 * sum(states[:, i] == states[:, j] for i, j in combinations(range(4), 2)))
    assert fit.estimates["value"].to_numpy() == pytest.approx(weight @ states / weight.sum(), abs=0.04)
