"""Groups nuclei that look alike, and names each group for how it looks."""

import numpy as np

from .features import DARKNESS, LOG_AREA, LOG_ELONGATION

# A difference of one of these is about as plain to the eye as of another. Fixed units, unlike a slide's
# own spread, do not inflate noise where all nuclei are alike.
_UNITS = {LOG_AREA: 0.4, LOG_ELONGATION: 0.25, DARKNESS: 0.25}
_SAMPLE = 50_000
#: The area in µm² of a nucleus 6.5 µm across, about the largest lymphocyte's.
_SMALL = 33.0


def group(features: np.ndarray, n_types: int, rng: np.random.Generator) -> np.ndarray:
    """Return each nucleus's type, by k-means. Groups that earn the same name are one type."""
    from sklearn.cluster import KMeans

    looks = features[:, list(_UNITS)]
    units = np.array(list(_UNITS.values()))
    sample = looks[rng.permutation(len(looks))[:_SAMPLE]] / units
    n_groups = min(n_types, len(np.unique(sample.round(3), axis=0)))
    means = KMeans(n_groups, n_init=5, tol=1e-6, random_state=rng.integers(2**31)).fit(sample)
    names = np.array([_name(*centre) for centre in means.cluster_centers_ * units], dtype=object)
    return names[means.predict(looks / units)]


def _name(log_area: float, log_elongation: float, darkness: float) -> str:
    size = "small" if log_area < np.log(_SMALL) else "large"
    shape = "round" if log_elongation < np.log(1.7) else "elongated"
    return f"{size} {shape} {'dark' if darkness > 0.7 else 'pale'}"
