"""Finds the directions of an embedding that vary in space, and how far to average them over neighbours."""

import numpy as np
import scipy.sparse as sp

from ...spatial.pooling import pool

#: The amounts of pooling that are tried. One step gives a location the mean of itself and its neighbours.
STEPS = (0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_PROBES = 8


def spatial_axes(centred: np.ndarray, graph: sp.csr_array, n_components: int) -> np.ndarray:
    """The orthonormal directions with the largest covariance between neighbours, which noise lacks."""
    values = centred.astype(np.float64)
    axes = np.linalg.eigh(values.T @ (graph @ values))[1]
    axes = axes[:, ::-1][:, :n_components]
    return axes * np.where(((values @ axes) ** 3).sum(axis=0) < 0, -1, 1)


def choose_steps(centred: np.ndarray, graph: sp.csr_array) -> float:
    """The pooling that best predicts a location that was left out, by generalised cross-validation."""
    probes = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (len(centred), _PROBES))
    both, best, least = np.hstack([centred, probes]), 0.0, np.inf
    for steps in STEPS if graph.nnz else ():
        pooled = pool(both, graph, steps)
        own_weight = np.mean(probes * pooled[:, -_PROBES:], dtype=np.float64)
        error = (
            np.mean((centred - pooled[:, :-_PROBES]) ** 2, dtype=np.float64) / max(1 - own_weight, 1e-9) ** 2
        )
        if error >= least:
            break
        best, least = steps, error
    return best
