"""Tissue that breaks the mixture's assumptions: correlated noise, mixed borders, overdispersed nuclei."""

import anndata
import numpy as np
import pandas as pd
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


def cells(side, label_of, seed, slope=0.0):
    """Cells on a jittered grid. Each label triples 20 of 300 genes, and 40 more change along x by `slope`."""
    rng = np.random.default_rng(seed)
    points = np.indices((side, side)).reshape(2, -1).T
    truth = label_of(*points.T)
    logs = np.log(3) * (np.arange(300) // 20 == truth[:, None]) + rng.normal(-0.25, 0.7, 300)
    logs[:, -40:] += np.outer(points[:, 0] / side - 0.5, rng.normal(0, slope, 40))
    mean = np.exp(logs) * rng.lognormal(0, 0.3, (side**2, 1))
    counts = sp.csr_matrix(rng.poisson(mean * rng.gamma(10, 0.1, mean.shape)), dtype=np.float32)
    obs = pd.DataFrame({"true_domain": pd.Categorical(truth)}, np.arange(side**2).astype(str))
    return anndata.AnnData(counts, obs, obsm={"spatial": points + rng.normal(0, 0.15, points.shape)})


def rare(seed):
    return cells(100, lambda x, y: np.where(np.hypot(x - 50, y - 50) < 4, 3, x // 34), seed)


def lines(seed):
    return cells(80, lambda x, y: np.where(x % 20 == 10, 2, y // 40), seed)


def gradient(seed):
    return cells(50, lambda x, y: 0 * x, seed, slope=1.5)
