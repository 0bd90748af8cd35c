import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from spatialmodel.spatial.pooling import pool


@given(
    st.integers(0, 99), st.floats(0, 0.3), st.integers(1, 40), st.sampled_from([0, 0.3, 1, 5.6, 33, 1_000])
)
def test_pooling_is_the_power_of_the_diffusion_matrix(seed, density, width, steps):
    rng = np.random.default_rng(seed)
    edges = np.triu(rng.random((40, 40)) < density, 1)
    graph, values = (edges | edges.T).astype(np.float32), rng.normal(size=(40, width)).astype(np.float32)
    degree, rounds = graph.sum(axis=1, dtype=float), int(np.ceil(2 * steps))
    one_round = np.eye(40) + steps / max(rounds, 1) * (graph - np.diag(degree)) / (degree + 1)[:, None]
    before = values.copy()
    pooled = pool(values, sp.csr_array(graph), steps)
    np.testing.assert_allclose(pooled, np.linalg.matrix_power(one_round, rounds) @ before, atol=1e-3)
    np.testing.assert_array_equal(values, before)
