"""The constants of learning from marks, each with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MarkDefaults:
    """An instance can be passed as `preset`."""

    #: The number of principal components of the expression, and the most of any other measurement.
    n_components: int = 30
    #: Steps of averaging over neighbours. Expression is a source at each of the first, and nuclei and other
    #: measurements at each of the second.
    expression_steps: tuple[float, ...] = (0, 1, 4, 16, 64)
    other_steps: tuple[float, ...] = (0, 4)
    #: The kernels' lengths, in standard deviations of a source.
    length: float = 2.8
    position_length: float = 0.6
    #: What sections do not share, as a multiple of what they do.
    within_section: float = 0.5
    #: The prior's median for the marks' noise, where the sources' weights sum to 1.
    noise: float = 0.05
    #: The prior's standard deviation of the logarithm of each weight.
    weight_spread: float = 1.0
    #: Strokes are thinned until this many marks are left. The weights are learnt from fewer.
    most_marks: int = 500
    most_weighing: int = 150
    #: The prior's median and spread, in logarithms, of the factor that turns scores into log probabilities.
    sharpness: float = 6.0
    sharpness_spread: float = 0.5
    #: The prior chance that a mark is a slip.
    slip: float = 0.1
    #: A mark is doubted if it is wrong with this probability.
    least_doubt: float = 0.25
    #: Accuracy and questions are worked out on this many locations. That many of the least certain compete.
    sample_size: int = 8_000
    n_candidates: int = 500
    #: In a section with more locations than this, up to that many neighbours share their averaged sources.
    large_section: int = 20_000
    largest_site: int = 8
