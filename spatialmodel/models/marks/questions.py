"""Chooses the locations whose answers would help most."""

import numpy as np


def most_telling(covariance: np.ndarray, noise: float, doubt: np.ndarray, n: int) -> np.ndarray:
    """Choose points in turn, each of them in doubt and able to move the most others that are.

    `covariance` is the posterior's. It is conditioned on each choice, so that the next is unlike it.
    """
    covariance = covariance.copy()
    chosen: list[int] = []
    for _ in range(min(n, len(doubt))):
        variance = np.abs(covariance.diagonal()) + np.float32(noise)
        gain = doubt**3 * (np.abs(covariance) @ doubt) / np.sqrt(variance)
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return np.array(chosen, np.intp)
