"""The check of an emission."""

import numpy as np

from ..models.domains import Emission
from ..models.domains.sampler.conjugate import Parameters
from ._rules import pure_call, require, require_array, require_instance


def check_emission(emission: Emission) -> None:
    """Check that an emission names its parameters, tells clear domains apart, and copes with empty ones.

    Examples
    --------
    >>> sm.testing.check_emission(sm.models.domains.Normal("diagonal"))
    """
    require_instance(emission, Emission)
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(3), 60)

    def draw(values: np.ndarray, previous: Parameters | None, seed: int | None) -> Parameters:
        return emission.draw(
            values, labels, 3, 0.5, previous, None if seed is None else np.random.default_rng(seed)
        )

    for n_components in (1, 4):
        values = (labels[:, None] - 1 + random.normal(0, 0.1, (len(labels), n_components))).astype(np.float32)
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
        with_spares = emission.draw(values, np.r_[3, labels[1:]], 5, 0.5, None, random)
        likelihood = emission.log_likelihood(values, with_spares)
        require_array(
            likelihood, (len(labels), 5), "With a domain of one location and an empty one, the log likelihood"
        )
