"""The check of an emission."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ..models.domains import Emission
from ..models.domains.emissions import with_dims
from ..models.domains.sampler.conjugate import Parameters
from ._rules import pure_call, require, require_array, require_instance


def check_emission(emission: Emission) -> None:
    """Check that an emission names its parameters, tells clear domains apart, and copes with empty ones.

    One of counts must also cope with a location that has none, and with a table that lacks some genes.

    Examples
    --------
    >>> sm.testing.check_emission(sm.models.domains.Normal("diagonal"))
    """
    require_instance(emission, Emission)
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(3), 60)

    def draw(values: Any, previous: Parameters | None, seed: int | None) -> Parameters:
        return emission.draw(
            values, labels, 3, 0.5, previous, None if seed is None else np.random.default_rng(seed)
        )

    for values in (_counts if emission.reads_counts else _embeddings)(labels, random):
        for seed in (None, 1):
            parameters = None
            for _ in range(3):
                parameters = pure_call("draw", draw, values, parameters, seed)
            assert parameters is not None
            require(
                set(parameters) <= set(emission.dims), "dims must name every parameter that draw returns."
            )
            for name, value in parameters.items():
                require(np.isfinite(value).all(), f"The parameter {name!r} must be finite.")
                require(np.ndim(value) <= len(emission.dims[name]), f"dims must name each axis of {name!r}.")
            likelihood = pure_call("log_likelihood", emission.log_likelihood, values, parameters)
            require_array(likelihood, (len(labels), 3), "The log likelihood")
            recovered = np.mean(likelihood.argmax(axis=1) == labels)
            require(recovered > 0.95, "A location of a clear domain must be likeliest under that domain.")
        if emission.reads_counts:
            assert parameters is not None
            _check_fewer_genes(emission, values, parameters, labels)
        with_spares = emission.draw(values, np.r_[3, labels[1:]], 5, 0.5, None, random)
        likelihood = emission.log_likelihood(values, with_spares)
        require_array(
            likelihood, (len(labels), 5), "With a domain of one location and an empty one, the log likelihood"
        )


def _embeddings(labels: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    noises = [random.normal(0, 0.1, (len(labels), n_components)) for n_components in (1, 4)]
    return [(labels[:, None] - 1 + noise).astype(np.float32) for noise in noises]


def _counts(labels: np.ndarray, random: np.random.Generator) -> list[sp.csr_array]:
    """Each domain has four genes of its own. One gene and one location have no counts."""
    means = 1.0 + 9 * (labels[:, None] == np.arange(14) // 4)
    means[:, -1] = 0
    means[-1] = 0
    return [sp.csr_array(random.poisson(means).astype(np.float32))]


def _check_fewer_genes(
    emission: Emission, counts: sp.csr_array, parameters: Parameters, labels: np.ndarray
) -> None:
    """Drop the entries of half of the genes, as a transfer does."""
    kept = np.arange(0, counts.shape[1], 2)
    fewer = {
        name: xr.Variable(dims, value).isel(gene=kept, missing_dims="ignore").to_numpy()
        for name, (dims, value) in with_dims(parameters, emission.dims).items()
    }
    rule = "With counts, dims must call the genes' dimension 'gene', so that a transfer can drop some."
    require(all(counts.shape[1] not in np.shape(value) for value in fewer.values()), rule)
    likelihood = emission.log_likelihood(counts[:, kept], fewer)
    require_array(likelihood, (len(labels), 3), "With fewer genes, the log likelihood")
    require(
        np.mean(likelihood.argmax(axis=1) == labels) > 0.95,
        "Fewer genes must still tell clear domains apart.",
    )
