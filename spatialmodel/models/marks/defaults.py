"""The constants of learning from marks, each with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MarkDefaults:
    """An instance can be passed as `preset`."""

    #: The number of principal components of the expression, and the most of any other measurement.
    n_components: int = 18
    #: A second embedding favours abundant genes, which are measured best. It has so many components, and
    #: each of its scales that many times another source's prior weight.
    n_abundant: int = 12
    abundant_weight: float = 1.4
    #: Expression is a source after each of these numbers of steps of averaging over neighbours, and so are
    #: the second embedding, nuclei and other measurements after each of those.
    expression_steps: tuple[float, ...] = (0, 1, 4, 16, 64)
    other_steps: tuple[float, ...] = (0, 4)
    #: The kernels' lengths, in standard deviations of a source.
    length: float = 1.5
    position_length: float = 0.3
    #: What sections do not share, as a multiple of what they do.
    within_section: float = 0.5
    #: Position, and averages of more steps than this, mostly say where a mark lies, which misleads far from
    #: it. The prior gives them that share of another source's weight, and less if the marks are bunched.
    local_steps: float = 16
    wide_weight: float = 0.7
    #: The prior's median for the marks' noise, where the sources' weights sum to 1.
    noise: float = 0.015
    #: The prior's standard deviation of the logarithm of each weight.
    weight_spread: float = 1.2
    #: Strokes are thinned until this many marks are left. The weights are learnt from fewer.
    most_marks: int = 600
    most_weighing: int = 200
    #: The process's mean times this is the logarithm of a class's prior probability.
    sharpness: float = 8.0
    #: The power of the expression's likelihood, whose scales repeat each other, in a section without marks.
    #: The process knows more with each stroke there, and that many strokes halve the power's square.
    expression_power: float = 0.55
    halving_strokes: float = 6.0
    #: The power of a class's share of the section, against its share of the marks.
    share_power: float = 0.7
    #: Where the likelihood contradicts a mark, the process makes up this share of the difference.
    insistence: float = 0.7
    #: The likelihood is learnt in this many rounds, with this ridge as a share of the mean variance.
    n_rounds: int = 5
    ridge: float = 0.03
    #: A section's own class means and shares lean on the others' as if on this many locations.
    borrowed: float = 50.0
    #: No class is taken to be rarer than this.
    least_share: float = 0.01
    #: The prior's median, and spread in logarithms, of the power that calibrates the probabilities.
    calibration: float = 0.38
    calibration_spread: float = 0.3
    #: No mark checks a section that has none, so there the power is lower by this factor.
    unmarked_calibration: float = 0.75
    #: This share of any annotation follows nothing that was measured, so no label is quite certain.
    unexplained: float = 0.04
    #: Few marks miss whole kinds of tissue, which they cannot show by predicting each other. So up to this
    #: share of each probability is spread evenly, and it falls e-fold with each so many clicks.
    missed: float = 0.3
    settling_clicks: float = 11.0
    #: The accuracy is estimated from this many clicks on, if most classes have that many. Before, it is luck.
    fewest_clicks: float = 20.0
    fewest_in_a_class: float = 3.0
    #: The prior chance that a mark is a slip, and the posterior one at which it is doubted.
    slip: float = 0.1
    least_doubt: float = 0.25
    #: The likelihood, accuracy and questions rest on this many locations. That many compete to be asked.
    sample_size: int = 4_000
    n_candidates: int = 500
    #: Questions come from this share of the tissue that is most in doubt.
    doubtful_share: float = 0.15
    #: Tissue counts as like nothing marked from this multiple of the usual distance to the nearest mark.
    novelty: float = 1.75
    #: That is judged after this many steps. An answer must bring that share of the tissue so much nearer.
    novelty_steps: float = 4
    least_novel: float = 0.01
    #: A fit keeps landmarks of its tissue after this many steps. In a transfer, a section is moved that many
    #: times towards the nearest of them.
    landmark_steps: float = 4
    n_shifts: int = 2
    #: In a section with more locations than this, up to that many neighbours share their averaged sources.
    large_section: int = 20_000
    largest_site: int = 8
