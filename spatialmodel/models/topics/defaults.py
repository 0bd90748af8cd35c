"""The constants of the topic model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TopicDefaults:
    """An instance can be passed as `preset`."""

    max_types: int = 100
    #: The most overdispersed genes are used, among those detected at this share of the locations.
    n_genes: int = 1_000
    min_detection: float = 0.01
    #: Profiles are learnt on at most this many locations, and then applied to all.
    n_locations: int = 10_000
    #: Dirichlet priors. That of the proportions is weak, and favours few types at a location.
    proportion_prior: float = 0.5
    profile_prior: float = 0.01
    #: A profile starts from so many similar locations, with this share of the mean profile.
    n_pooled: int = 20
    start_smoothing: float = 0.1
    #: Iterations for the profiles, and then for each location's proportions.
    profile_iterations: int = 60
    proportion_iterations: int = 60


DEFAULTS = TopicDefaults()
