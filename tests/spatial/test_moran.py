import numpy as np
import pytest
import scipy.sparse as sp

from spatialmodel.spatial.layout import Layout
from spatialmodel.spatial.moran import moran, moran_pvalues


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array, sp.csc_array])
def test_moran_follows_its_definition(storage, seed):
    rng = np.random.default_rng(seed)
    sections = rng.integers(0, 1 + seed, 80)
    weights = np.triu(rng.random((80, 80)) * (rng.random((80, 80)) < 0.1), 1) * (
        sections[:, None] == sections
    )
    weights += weights.T
    values = rng.poisson(0.5 + sections[:, None], (80, 5)).astype(float)
    values[:, 3] = 0
    values[:, 4] = 0.1 * (1 + sections)
    centred = values - np.array([values[sections == each].mean(axis=0) for each in sections])
    expected = np.diag(centred.T @ weights @ centred)[:3] / weights.sum() / centred[:, :3].var(axis=0)
    found = moran(storage(values), sp.csr_array(weights), sections).statistic
    np.testing.assert_allclose(found, [*expected, np.nan, np.nan], atol=1e-6)


def test_a_graph_without_edges_has_no_statistic():
    values = np.arange(6.0).reshape(3, 2)
    assert np.isnan(moran(values, sp.csr_array((3, 3))).statistic).all()
    assert (moran_pvalues(values, sp.csr_array((3, 3))) == 1).all()


def test_pvalues_hold_for_columns_of_mostly_zeros():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 20, (400, 2))
    graph = Layout.of(points).graph
    pvalues = moran_pvalues(rng.poisson(0.05, (400, 2000)), graph)
    assert 0.02 < np.mean(pvalues < 0.05) < 0.08
    assert np.mean(pvalues < 0.001) < 0.005
    assert moran_pvalues(points, graph).max() < 1e-20
