"""The constants of the tests of trends. Those that markers share stand in `MarkerDefaults`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrendDefaults:
    """What shapes the results of `tl.trends`, beyond its arguments. Widths are shares of the column."""

    #: The column is cut into about one bin for each row of locations, between these numbers.
    min_bins: int = 8
    max_bins: int = 256
    #: Many sections multiply the work, so they share this many bins, down to so many each.
    shared_bins: int = 1_024
    bins_of_many: int = 32
    #: This share of the values at either end has no say in the column's range, since outliers would set it.
    tail: float = 0.001
    #: With fewer levels nothing can change smoothly.
    min_levels: int = 3
    #: The widths of the bumps that are tested. Each finds peaks from half as wide to twice as wide with
    #: little loss.
    bump_widths: tuple[float, ...] = (1 / 6, 1 / 18, 1 / 72)
    #: The knots of the spline whose residuals show a gene's dispersion and spatial correlation.
    n_knots: int = 9
    #: That correlation is measured within this many bands, since the spline has flattened it across them.
    n_bands: int = 8
    #: Each section's rate and the counts' weights depend on each other, and settle in so many rounds.
    rate_rounds: int = 3

    #: Each gene chooses among this many kernels, from so wide to so many bins.
    n_kernels: int = 7
    widest_kernel: float = 0.2
    narrowest_kernel: float = 0.7
    #: It takes the widest whose log likelihood on left-out bins is within this of the best.
    tolerance: float = 1.0
    #: A wider kernel than this flattens a slope visibly.
    wide: float = 0.1
    #: Added to the observed and the expected count, which keeps a curve finite where a gene is absent.
    pseudocount: float = 0.5
    #: Of a weak prior, which keeps the slope finite for a gene that is seen at one end only.
    slope_precision: float = 0.1
    #: The slope takes so many Newton steps, none longer than this.
    slope_steps: int = 8
    longest_step: float = 2.0
    #: The sections' baselines are fitted in so many rounds, beside a trend this smooth.
    baseline_rounds: int = 10
    baseline_width: float = 0.1
    #: A curve is "peaked" if it falls by this share of its range towards both ends, and "dipped" if it rises.
    peak_fall: float = 0.25
    #: A curve is stored at no more positions than this.
    n_positions: int = 100


DEFAULTS = TrendDefaults()
