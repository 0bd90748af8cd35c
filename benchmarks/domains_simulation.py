"""Tissue that breaks the mixture's assumptions: correlated noise, mixed borders, overdispersed nuclei."""

import anndata
import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter

import spatialmodel as sm


def rough_tissue(k, seed, *, side=45, fold=1.8, field=0.3, length=2.0, mixing=0.8, pattern="patches"):
    """A square lattice of 200 genes. `field` and `length` describe each gene's own smooth noise, in logs
    and pitches; `mixing` is the width in pitches over which domains blend."""
    rng = np.random.default_rng([seed, k])
    base = sm.datasets.tissue(
        side**2, k, n_domains=k, n_modules=0, layout="square", pattern=pattern, rng=seed
    )
    truth = base.obs["true_domain"].cat.codes.to_numpy()

    def smooth(values, width, mode):
        return gaussian_filter(values.reshape(side, side, -1), (width, width, 0), mode=mode).reshape(
            side**2, -1
        )

    shares = smooth(np.eye(k)[truth], mixing, "nearest")
    noise = smooth(rng.normal(size=(side**2, 200)), length / np.sqrt(2), "wrap")
    profiles = rng.lognormal(0, 0.7, 200) * np.where(np.arange(200) // 15 == np.arange(k)[:, None], fold, 1)
    depth = rng.lognormal(0, 0.3, (side**2, 1))
    mean = shares @ profiles * np.exp(field * noise / noise.std()) * depth
    counts = sp.csr_matrix(rng.poisson(mean * rng.gamma(10, 0.1, mean.shape)), dtype=np.float32)

    composition = rng.dirichlet(np.full(4, 4.0), k)
    local = rng.gamma(6 * composition[truth])
    nuclei = rng.multinomial(rng.poisson(25, side**2), local / local.sum(axis=1, keepdims=True))
    obsm = {"spatial": base.obsm["spatial"], "nuclei": nuclei, "shares": shares}
    return anndata.AnnData(counts, base.obs, obsm=obsm, uns={"true_composition": composition})
