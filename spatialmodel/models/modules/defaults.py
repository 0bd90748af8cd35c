"""The constants of the module model, each with its reason. A preset is another instance.

Lengths are in pitches. Guards against rounding, the resolution of tables and block sizes stay in the code.
"""

from dataclasses import dataclass
from typing import Literal

from ...core.errors import require_choice


@dataclass(frozen=True)
class GeneFilterDefaults:
    """Which genes a fit may use."""

    #: Fewer genes leave nothing to tell a module from library size.
    min_genes: int = 3
    #: A transfer needs this many of the fit's genes, or this share of them if that is less.
    enough_matched: int = 30
    enough_matched_share: float = 0.5
    #: A gene must be seen in one of this many locations, but the bounds keep those of a small structure.
    seen_one_in: int = 50
    seen_bounds: tuple[int, int] = (2, 20)
    #: STModule's rule, for counts per 10,000: one spot in this many, or this many beads or cells.
    seen_one_in_spots: int = 10
    seen_at_high_resolution: int = 50
    #: The largest Visium array. A section with more locations, or with no lattice, has high resolution.
    max_spots: int = 14_336
    #: Seurat's span for the mean-variance trend that finds highly variable genes.
    vst_span: float = 0.3


@dataclass(frozen=True)
class StartDefaults:
    """The first loadings."""

    #: Steps and extra columns of the subspace iteration. A start needs no exact components.
    power_steps: int = 6
    oversampling: int = 6
    #: Pooled expression brings out weak, smooth programmes. This much of the unpooled keeps the focal ones.
    unpooled: float = 2.0
    #: Components of pure noise stay within this factor of the scree plot's line.
    clear: float = 1.15
    #: That line needs this many components. With fewer, all count as clear.
    scree_tail: int = 8
    #: So many always count as clear, since the scree plot can miss faint programmes.
    least_clear: int = 2
    #: Rounds towards the sparsest basis. The fit itself does the rest.
    varimax_rounds: int = 60
    sparsity_rounds: int = 15
    #: Those rounds take loadings under this share of the mean as zero, so that none gets all the weight.
    sparsity_smoothing: float = 0.1


@dataclass(frozen=True)
class RedundancyDefaults:
    """When a factor only corrects larger ones, or repeats one."""

    #: A map is compared with this many others at a time, on about this many locations, to bound the time.
    n_parents: int = 3
    n_compared: int = 1_500
    #: A factor that dominates its genes must have this correlation with a larger one, which tiles lack.
    rises_with: float = 0.5
    #: Unless it is small, it must also leave under this share of `unexplained`.
    close: float = 0.5
    #: Genes with this share of a new factor's top loading no longer fall with the other maps.
    end_genes: float = 0.25
    #: A split is not worth making if it leaves each factor's loadings with this cosine to what they were.
    unchanged: float = 0.99
    #: A variant is judged on this share of its `leading_genes`: the first, which a reader sees.
    head: float = 2 / 3
    #: In a short list, at most this share of the genes lead, or every factor would repeat every other.
    leading_share: float = 0.25


@dataclass(frozen=True)
class ProcessDefaults:
    """How each map's length scale, smooth variance and nugget are estimated."""

    #: The updates at which they are estimated again. They move less and less.
    refits: tuple[int, ...] = (0, 1, 2, 4, 7, 12, 20, 40, 80)
    #: Steps of 19% in length scale change a map little. The periodogram's bands are a little finer.
    scales_per_octave: int = 4
    bands_per_octave: int = 6
    #: Empty stretches, and the gaps between sections, count as this long, which keeps the transform small.
    gap: float = 24
    #: In cycles per pitch. Above it, a lattice only repeats the lower frequencies.
    highest_frequency: float = 0.59
    #: A new length scale must gain this much log likelihood, or two neighbouring ones take turns for ever.
    stickiness: float = 0.25
    #: The shortest half distance. Anything finer is the nugget, if there is one.
    shortest: float = 0.8
    shortest_without_nugget: float = 0.3
    #: The most smooth variance, over the mean power. More could pass leakage at the edge off as fine detail.
    largest: float = 4
    largest_without_nugget: float = 1.5
    #: Steps of Fisher scoring, in each of which a variance falls by this factor at most, to stay positive.
    scoring_steps: int = 12
    steepest_fall: float = 4
    #: A location keeps this share of its information on the nugget, since the grid's variance errs high.
    least_information: float = 0.1


@dataclass(frozen=True)
class GridDefaults:
    """The grids on which maps are solved and residuals pooled."""

    #: Up to so many locations the exact solver is also the faster: in a fit, and in one prediction.
    dense_up_to: int = 150
    predict_exactly_up_to: int = 450
    #: No simple fraction, so that a lattice's points never fall halfway between two nodes.
    finest_cell: float = 0.371
    #: Each coarser cell halves the nodes of a plane.
    cell_step: float = 2**0.5
    #: The most nodes, as so many for each location and so many besides, which keeps the cost linear. A
    #: prediction is one solve, and can afford more.
    periodogram_nodes: tuple[int, int] = (2, 4_096)
    solver_nodes: tuple[int, int] = (4, 8_192)
    prediction_nodes: tuple[int, int] = (4, 65_536)
    #: Pooling over this cell joins a location to its nearest few neighbours.
    pooling_cell: float = 1.49
    #: Residuals are pooled on at most this many nodes, since each holds every gene.
    residual_nodes: int = 5_000
    #: A section is tried at this many angles for the smallest box, and so the smallest grid.
    n_turns: int = 16
    #: A stray has under this share of the usual company, in a window of three bins of this width.
    stray_share: float = 0.05
    stray_bin: float = 8
    #: Strays are looked for only if they make the periodogram's cell coarser than this.
    fine_enough: float = 1.5
    #: A finer grid would add little to a map that is this smooth.
    cells_per_half_distance: float = 3.5
    #: A kernel that never dies away, such as the periodic one, is faded out over this many half distances.
    horizon: float = 12
    #: Where the correlation stays below this, the grid closes its gaps and ends its padding.
    negligible: float = 2e-3
    #: Steps of conjugate gradients in one update, from the last solution and from none. Later updates go on.
    #: A first map that is far from solved leaks into its neighbours' loadings, and the leak stays.
    warm_steps: int = 1
    cold_steps: int = 16
    #: The last solve goes on to this relative residual, or for this many steps.
    tolerance: float = 1e-8
    max_steps: int = 200
    #: A check of the residual waits for the device, so it is made once in this many steps.
    steps_between_checks: int = 4


@dataclass(frozen=True)
class SlabDefaults:
    """How the built-in loading priors learn a slab. A prior is a component of its own, not of a preset."""

    #: Above one half, a gene would be a member on no evidence of its own.
    largest_share: float = 0.3
    #: The share stays above this many genes, so that a module without members can still gain one.
    fewest_members: float = 0.1
    #: The first guess at the share, and the fixed-point steps from it.
    first_share: float = 0.1
    first_rounds: int = 10
    #: The steps in a later update, which starts where the last one ended.
    rounds: int = 2


SLAB = SlabDefaults()


@dataclass(frozen=True)
class ModuleDefaults:
    """What the module model assumes when the user does not say. An instance can be passed as `preset`."""

    # Genes and their scale.
    #: Pearson residuals put rare and abundant genes on one scale of noise.
    scaling: Literal["pearson", "per_10000"] = "pearson"
    #: More genes add time, and mostly noise.
    n_variable: int = 2_000
    #: Genes whose Moran's I is this many standard deviations above chance come first, and then the most
    #: abundant. Ranking all by Moran's I picks noise that happens to be smooth, and makes modules of it.
    clearly_spatial: float = 3.0
    #: A list shorter than this, with few of the counts, may be all one programme. Its genes'
    #: shared rise is then no error in library size.
    short_list: int = 500
    #: Loadings are learnt from at most this many locations, shared evenly among the sections.
    sample_size: int = 100_000
    #: While loadings are learnt, a gene's mean may differ this many times between sections for technical
    #: reasons. Beyond that, a section that hardly has the gene gets less say about it.
    batch_fold: float = 2.0

    # The model.
    #: The loading prior, by its registered name.
    prior: str = "spike_and_slab"
    #: Without a nugget, variation from spot to spot drives the length scale down to one pitch.
    nugget: bool = True
    #: The prior against an unusually noisy gene is worth this many locations. Without it, a programme of two
    #: or three genes would pass as their noise.
    noise_prior_locations: int = 150

    # The search.
    #: Whether to simplify the fit and screen its factors. If not, each factor with a member is reported.
    screen: bool = True
    #: `"auto"` makes room for each of these numbers of modules in turn, until some of the room is left over.
    auto_sizes: tuple[int, ...] = (24, 48)
    #: Tissue always has more faint modules to give. Only those this reproducible count as filling the room.
    clearly_reproducible: float = 0.7
    #: Tissue with a few clear components has fainter programmes among the next ones. Starting from many more
    #: than this for each only costs time, and lets noise break programmes apart.
    factors_per_component: int = 3
    #: Some components are not spatial, so the start has this many more than were asked for.
    spare_factors: int = 2
    #: A factor gets this many updates to find its genes before it must pay for itself in the ELBO.
    grace_updates: int = 3
    #: Tissue is never quite linear, so one more simplification can always be found. Few are worth making.
    most_refits: int = 4
    #: The first so many may split factors, and so start the maps afresh. One leaves tiling programmes mixed.
    splitting_moves: int = 2
    #: The factors are judged once an update gains under this share of the ELBO, or after this many updates.
    settled: float = 0.003
    most_settling_updates: int = 30
    #: Two factors whose loadings, or whose maps, have a cosine above this may be one programme.
    alike: float = 0.75
    #: Maps with a cosine above this are all tried as duplicates in one move.
    same: float = 0.9
    #: A factor is minor beside another that explains this many times more.
    minor: float = 3.0
    #: A factor that only corrects larger ones has a map that they predict to within this share of variance.
    unexplained: float = 0.22
    #: Genes that fall with a map are tried as a module if they have this share of its strength.
    own_end: float = 0.1
    #: An end whose map only mirrors the other's is joined to it again, if it has under this share of the
    #: other's variance. Ends of like strength are two programmes that divide the tissue between them.
    minor_end: float = 0.4

    # What is reported.
    #: Before its counts are seen, a gene is expected in at most this many modules.
    memberships: float = 0.25
    #: The maps absorb much of a gene's own smooth field, so its residuals understate that field. What they
    #: show of it counts this many times in a loading's variance.
    field_margin: float = 5.0
    #: A member's loading grows with this power of the root of its mean. At 1, rare and abundant members would
    #: change by the same fold; in tissue the rare ones change more.
    loading_growth: float = 0.5
    #: Each map was fitted to the same locations as the loadings, and costs them about this many.
    locations_per_map: float = 4.0
    #: One gene is not a module.
    min_members: int = 2
    #: The genes by which a reader knows a module.
    leading_genes: int = 15
    #: A reported module is technical if such genes hold this share of those genes' variance. In 17 real
    #: data sets, the modules of known cell types reach 0.22.
    technical_share: float = 1 / 3
    #: The largest Moran's p-value of a module's map.
    alpha: float = 1e-3
    #: The fit looks for smooth maps, which flatters their p-values. So one must be spatial beyond doubt.
    alpha_of_best: float = 1e-6
    #: Below this agreement between halves of the tissue, few modules recur in a neighbouring section.
    reproducible: float = 0.4
    #: Below this, hardly any does, and the module is not reported.
    least_reproducible: float = 0.25
    #: A module with this share of a short list's genes rivals the rest as the baseline.
    large_module: float = 0.2
    #: It has none if, in raw counts, the rest fall by this share of its own genes' rise.
    rival_fall: float = 0.5

    # Whose module it is.
    #: A section has a module if the map varies there with at least half the standard deviation that it has
    #: where it varies most. A shared gene or two make it vary a little anywhere.
    carrier_variance: float = 0.25
    #: A section, or a donor's part of one, needs this many locations to count.
    least_locations: int = 30
    #: Sections are compared on this many of the most abundant genes, where counting noise is least.
    profile_genes: int = 500
    #: Sections are a group if all others differ this many times more from the one in their midst.
    group_gap: float = 2.0
    #: A group of more than this share of the sections is the cohort itself, beside an outlier.
    largest_group: float = 2 / 3

    # Transfers.
    #: A section gets a map if its genes tell this share of what all the fit's genes tell of the module.
    least_resolved: float = 0.3

    # Levels in a section.
    #: A level is read from the leading genes, and from any other with this share of their mean loading.
    nearly_leading: float = 0.5
    #: How far a gene's log mean differs between sections for reasons of its own.
    batch_sd: float = 0.4
    #: What the levels leave unexplained was up to 0.8 between tumours, and 0.9 to 1.5 between platforms.
    platform_sd: float = 0.85
    #: That is measured on the genes that have, or should have, this many counts in the section.
    well_counted: int = 20
    #: The prior standard deviation of a level, in those of the map within sections. It matters only for
    #: faint modules.
    level_sd: float = 2.0
    #: The same for the log of a library size that is not known: next to no prior.
    depth_sd: float = 10.0
    #: A line errs even where it predicts no counts, as much as for a gene at this share of the reference.
    line_error: float = 0.25
    #: Rounds of the regression.
    level_rounds: int = 30
    #: A line can predict a mean below zero. It counts as at least this share of the reference.
    least_mean: float = 0.01
    #: A gene's predicted mean counts as at least this share of the observed, or its fold changes would swell.
    least_predicted: float = 0.5

    # Details.
    #: A short list's share of the counts, at most. With more, it is the library size itself.
    short_list_share: float = 0.5
    #: The square of a gene's largest residual, in its standard deviations: so much, and so much more for each
    #: location that has it. The fewer those are, the less one of them may say.
    squared_cap: tuple[float, float] = (9, 0.5)
    #: For counts per 10,000, the most that a location's precision may grow. One with only zeros has no noise.
    precision_range: float = 100
    #: The sample's patches are at most this far apart, so that every part of a section is near one.
    sample_period: float = 96
    #: A small section gets this many patches across.
    sample_patches_across: int = 3
    #: Reproducibility is averaged over this many directions of the cut, so that the frame matters little.
    n_cuts: int = 4
    #: Rounds of coordinate descent for the few weights of a gene's residual covariance.
    covariance_rounds: int = 200
    #: Which genes a fit may use.
    gene_filter: GeneFilterDefaults = GeneFilterDefaults()
    #: The first loadings.
    start: StartDefaults = StartDefaults()
    #: When a factor only corrects larger ones, or repeats one.
    redundancy: RedundancyDefaults = RedundancyDefaults()
    #: How each map's Gaussian process is estimated.
    process: ProcessDefaults = ProcessDefaults()
    #: The grids on which maps are solved and residuals pooled.
    grid: GridDefaults = GridDefaults()

    def __post_init__(self) -> None:
        require_choice("scaling", self.scaling, ("pearson", "per_10000"))

    def is_short(self, n_genes: int, counts: float, all_counts: float) -> bool:
        """Whether these genes are a few of many, and have their library size from the others."""
        # An unknown total, as in format 1, is NaN and counts as large.
        return n_genes < self.short_list and not counts >= self.short_list_share * all_counts


PRESETS: dict[str | None, ModuleDefaults] = {
    None: ModuleDefaults(),
    "stmodule": ModuleDefaults(
        scaling="per_10000",
        prior="hierarchical",
        nugget=False,
        screen=False,
        auto_sizes=(10,),
        spare_factors=0,
    ),
}
