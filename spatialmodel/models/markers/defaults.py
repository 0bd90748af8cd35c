"""The constants of the tests of markers and trends. Those of numerical methods stay beside their code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MarkerDefaults:
    """What shapes the results of `tl.markers` and `tl.trends`, beyond their arguments."""

    #: A side with fewer locations, or a gene seen at fewer, has too little to estimate a mean and a spread.
    min_locations: int = 3
    #: The adjusted p-value below which a gene is called.
    alpha: float = 0.05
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

    #: A trend's column is cut into about one bin for each row of locations, up to this many.
    max_bins: int = 256
    #: The widths of the bumps that are tested, as shares of the column. Each finds peaks from half as wide
    #: to twice as wide with little loss.
    bump_widths: tuple[float, ...] = (1 / 6, 1 / 18, 1 / 72)
    #: The knots of the spline whose residuals show a gene's dispersion and spatial correlation.
    n_knots: int = 9
    #: That correlation is measured within this many bands, since the spline has flattened it across them.
    n_bands: int = 8
    #: A curve is "peaked" if it falls by this share of its range towards both ends, and "dipped" if it rises.
    peak_fall: float = 0.25


DEFAULTS = MarkerDefaults()
