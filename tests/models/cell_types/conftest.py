import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

TYPES = ["T/NK", "fibroblast", "tumour", "myeloid", "absent"]
SIZES = np.array([0.5, 1, 2, 1, 1])
N_GENES = 100


class World:
    """Five types with twelve markers each, and a platform that changes every gene's level."""

    types = TYPES

    def __init__(self):
        random = np.random.default_rng(0)
        is_marker = np.arange(N_GENES) // 12 == np.arange(5)[:, None]
        rates = random.lognormal(0, 0.5, N_GENES) * np.where(is_marker, 30, 1)
        self.rates = 150 * SIZES[:, None] * rates / rates.sum(axis=1, keepdims=True)
        self.platform = random.lognormal(0, 0.6, N_GENES)
        self.var = pd.DataFrame(index=[f"GENE{number}" for number in range(N_GENES)])
        self.markers = {name: list(self.var.index[is_marker[k]][:5]) for k, name in enumerate(TYPES[:4])}

    def reference(self):
        types = np.repeat(np.arange(5), 40)
        table = self._table(self.rates[types], np.random.default_rng(1))
        table.obs["cell_type"] = pd.Categorical.from_codes(types, TYPES)
        return table

    def cells(self, n=800, seed=2):
        random = np.random.default_rng(seed)
        types = random.choice(4, n, p=[0.15, 0.3, 0.4, 0.15])
        table = self._table(self.rates[types] * self.platform, random)
        table.obs["truth"] = np.array(TYPES)[types]
        table.obsm["spatial"] = random.random((n, 2))
        return table

    def spots(self, n=225, seed=3, concentration=(0.6, 1, 1.4, 0.6), sizes=1):
        random = np.random.default_rng(seed)
        numbers = random.multinomial(random.integers(5, 16, n), random.dirichlet(concentration, n))
        table = self._table((numbers * sizes) @ self.rates[:4] * self.platform, random)
        table.obsm["numbers"] = numbers
        table.obsm["truth"] = numbers / numbers.sum(axis=1, keepdims=True)
        table.obsm["spatial"] = np.column_stack(np.divmod(np.arange(n), 15)).astype(float)
        return table

    def _table(self, means, random):
        counts = random.poisson(means * random.gamma(10, 0.1, means.shape))
        return anndata.AnnData(sp.csr_matrix(counts, dtype=np.float32), var=self.var.copy())


@pytest.fixture(scope="session")
def world():
    return World()
