"""The constants of the tests of differential expression, for markers and trends, each with its reason.

Lengths are in pitches. Guards against rounding and block sizes stay in the code. Compiled kernels are handed
their constants, since numba's cache would not notice a change in this file.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class LibrarySizeDefaults:
    """How library sizes are corrected for composition bias, and when a panel cannot tell them."""

    #: The median gene is found among about this many, of every abundance.
    voters: int = 500
    #: This many genes, each with this many counts, can show that the totals have moved.
    enough_genes: int = 20
    enough_counts: int = 20
    #: A gene votes with its count, up to this quantile within these bounds, or raised ones would outvote all.
    full_vote: float = 0.25
    full_vote_bounds: tuple[float, float] = (5, 100)
    #: Rounds of median polish with all genes, and then with the steady ones. Medians settle in a few.
    polish_rounds: int = 4
    steady_rounds: int = 3
    #: A cluster of genes with level counts lies within this share of its middle.
    cluster_width: float = 0.2
    #: It is no tail of a wide spread of effects if it outnumbers, so many times, the genes from `gap_start`
    #: of its middle up to it, and those beyond it.
    gap_start: float = 0.45
    over_gap: float = 3
    over_beyond: float = 1.5
    #: It may fall short of `level_share` by this many genes, which matters on the smallest panels.
    cluster_slack: float = 1.5
    #: One gene comes near by chance too easily, so alone it must be this many times nearer.
    lone_gene: float = 3


@dataclass(frozen=True)
class SolverDefaults:
    """The Newton iterations of the negative-binomial regressions."""

    #: The step in log size factor of the pooling. Coefficients then agree with the exact fit's to about 1e-5.
    grid_step: float = 0.125
    #: Every stratum, such as a section, has a grid. More than these get one twice as coarse, good to 1e-4.
    many_strata: int = 100
    #: On the squared Newton step, in standard errors. The Poisson start and the null fit need less.
    tolerance: float = 1e-7
    start_tolerance: float = 0.1
    null_tolerance: float = 1e-3
    #: A gene that takes more steps has not converged.
    max_steps: int = 200
    #: No coefficient moves further in one step, so that a poor start cannot overflow the means.
    longest_step: float = 3.0
    #: Beyond these, the likelihood is flat in the dispersion.
    dispersion_bounds: tuple[float, float] = (1e-9, 1e4)
    #: A larger variance means that the estimate ran to infinity: one side has no counts.
    separated: float = 1e4


@dataclass(frozen=True)
class CovarianceDefaults:
    """The candidates for a gene's spatial covariance, and the sums over them."""

    #: The shortest length scale, over the width of the smallest patch, within which nothing is resolved.
    finest: float = 0.7
    #: The longest, over a section's radius. Much longer ones hardly show within a group, and are what tells
    #: large domains apart.
    longest: float = 0.4
    #: In a small section it is at least this long, if the radius is, and this many times the shortest.
    longest_if_small: float = 8
    least_range: float = 4
    #: A kernel's peak in the spectrum, over the nugget: from, to, and how many. Pairs get a coarser ladder.
    peaks: tuple[float, float, int] = (0.5, 8192, 22)
    paired_peaks: tuple[float, float, int] = (0.5, 2048, 7)
    #: The longer of two scales peaks this many times higher, since a lower peak would not show.
    pair_ratios: tuple[float, ...] = (1, 3, 9, 27, 81)
    #: A power law grows by one of these from each scale to the next.
    growths: tuple[float, ...] = (1.4, 2.0, 3.0)
    #: Candidates with less posterior probability are skipped, which saves most of the time.
    plausible: float = 1e-5
    #: The p-value is worked out at this many standard errors too, which is near the end of the 95% interval.
    near_critical: float = 2.1
    #: With fitted labels it is also worked out at this share of the effect, which they shrink.
    shrunk_effect: float = 0.5
    #: Weights vary by this share with the locations' ids, so that a symmetric patch has one long axis.
    tie_break: float = 0.1
    #: Two patches are blobs if they widen the kernel's variance at most this many times.
    blob_widening: float = 1.2
    #: They are independent beyond this many of those variances in squared distance: a correlation of e⁻¹⁵.
    far: float = 30.0


@dataclass(frozen=True)
class MarkerDefaults:
    """What shapes the results of `tl.markers` and `tl.trends`, beyond their arguments."""

    #: A side with fewer locations, or a gene seen at fewer, has too little to estimate a mean and a spread.
    min_locations: int = 3
    #: The adjusted p-value below which a gene is called.
    alpha: float = 0.05
    #: A group's second comparison counts only with a marker below this, so that it adds few false ones.
    strict_alpha: float = 0.01
    #: After the group most like it, it is compared with this many of those that have markers themselves.
    n_marked_references: int = 2
    #: The likeness of groups is judged by this many abundant genes. Rare ones add only noise.
    likeness_genes: int = 1_000
    #: In a table with no more genes, a few markers can make up most of a location's total.
    few_genes: int = 100
    #: A log fold change that matters. Wider tables' totals stand if they move the median gene by under half.
    least_shift: float = 0.1
    #: They also stand unless that is this many times the genes' own scatter. Real sections reached 2.8.
    clear_shift: float = 3.0
    #: A gene that varies this many times as much as the median one has no say in the depth.
    unsteady: float = 2.0
    #: Sides whose log depths differ by less than this are equally deep.
    least_deepening: float = 0.25
    #: Genes whose counts undo that difference, to within this share of it, may be the unchanged ones.
    level_tolerance: float = 0.35
    #: They are a second reading of the depth if they are about this share of all genes.
    level_share: float = 0.12

    #: Separate pieces of tissue get baselines of their own if every contrast keeps this share of its
    #: information. Otherwise the groups are the pieces themselves.
    within_pieces: float = 0.05

    #: A cell type with fewer cells is not tested by itself.
    min_cells_of_type: int = 10
    #: The largest likely spill-over: cells pass on this share of their counts, but no more than this share
    #: of a cell's counts are its neighbours'. Both are below 1, so a change that all cells share stays.
    most_passed_on: float = 0.6
    most_received: float = 0.8

    #: A section is cut into about this many patches at most. Correlation within one joins the nugget.
    max_patches: int = 4_096
    #: The kernels' length scales, which then lie within a factor of two of each other.
    n_scales: int = 8
    #: No band of the spectrum counts for more degrees of freedom: the candidates are too coarse for that.
    max_band_df: int = 500
    #: The prior weights of no field, one scale, two scales and a power law. The first keeps the power of
    #: genes that have no field.
    covariance_prior: tuple[float, float, float, float] = (0.8, 0.1, 0.04, 0.06)

    #: A column is a copy of fitted labels when they predict it this well, after renaming and merging.
    copy_agreement: float = 0.99
    #: A cut through one normal population gains 2.5 times the variance that it leaves, times its entropy.
    noise_gain: float = 2.5
    #: A fit that can choose among several smooth fields gains more. Chosen on tissue without domains.
    field_gain: float = 4.0
    #: The pull falls as this power of the share of the evidence that fitting could supply. Chosen likewise.
    pull_power: int = 3
    #: Autocorrelation counts from this many standard errors on: summed over genes, and of one among many.
    joint_threshold: float = 3.0
    single_threshold: float = 5.0
    #: Groups may imply this much more autocorrelation than the counts have, since both are estimates.
    implied_slack: float = 1.5
    #: Groups without any support keep this share of their statistics, which then still rank the genes.
    least_kept: float = 0.02
    #: The genes' correlation is measured on this many locations, which is enough for one number.
    correlation_sample: int = 2_000
    #: A partition has about its border's squared length over this many times its entropy in patches.
    border_per_patch: float = 3

    library_size: LibrarySizeDefaults = LibrarySizeDefaults()
    solver: SolverDefaults = SolverDefaults()
    covariance: CovarianceDefaults = CovarianceDefaults()


DEFAULTS = MarkerDefaults()
