import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter

import spatialmodel as sm


def simulate(n_genes=12, side=24, *, scale=0.0, fold=1.0, n_marked=3, mean=2.0, n_fields=None, seed=0):
    """Three stripes on a square lattice. Marked gene j is `fold` higher in stripe j mod 3."""
    rng = np.random.default_rng(seed)
    y, x = np.divmod(np.arange(side**2), side)
    stripe, gene = y * 3 // side, np.arange(n_genes)
    noise = rng.standard_normal((3 * side, 3 * side, n_genes))
    field = gaussian_filter(noise, (scale / np.sqrt(2),) * 2 + (0,), mode="wrap")
    field = (field / field.std())[:side, :side].reshape(-1, n_genes)[:, gene % (n_fields or n_genes)]
    depth = rng.lognormal(0, 0.4, side**2)
    raised = (stripe[:, None] == gene % 3) & (gene < n_marked)
    counts = rng.poisson(mean * depth[:, None] * np.exp(0.5 * field) * np.where(raised, fold, 1))
    data = anndata.AnnData(sp.csr_matrix(counts, dtype=np.float32), obsm={"spatial": np.c_[x, y] * 1.0})
    data.var_names = [f"g{j}" for j in gene]
    data.obs["stripe"], data.obs["depth"] = np.array(["a", "b", "c"])[stripe], depth
    return data


def table(data, groupby="stripe", **options):
    """Run the tests, and index the results by gene and group."""
    sm.tl.markers(data, groupby, **{"size_factors": "depth", "n_jobs": 1, **options})
    return sm.get.markers(data).set_index(["gene", "group"]).sort_index()


@pytest.fixture(scope="session", name="simulate")
def simulate_fixture():
    return simulate


@pytest.fixture(scope="session", name="table")
def table_fixture():
    return table
