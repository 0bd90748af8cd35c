import numpy as np

from spatialmodel.models.donors.quasi import quasi_tests


def test_a_gene_of_one_pair_says_little_about_six():
    rng = np.random.default_rng(0)
    inside = np.arange(12) % 2
    design = np.column_stack([np.repeat(np.eye(6), 2, axis=0), inside])
    counts = rng.poisson(100 * rng.gamma(20, 0.05, (12, 300))).astype(float)
    counts[:, 0] = [20, 2_000, *[0] * 10]
    counts[:, 1] *= 1 + 4 * inside
    pvalues = quasi_tests(counts, design, counts.sum(axis=1))["pvalue"]
    assert pvalues[0] > 1e-3
    assert pvalues[1] < 1e-5
