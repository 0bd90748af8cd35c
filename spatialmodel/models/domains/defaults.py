"""The domain model's constants. docs/benchmarks/domains.md says how they were chosen and checked.

Guards against rounding, block sizes and the priors of components such as `Normal` stay in the code.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ...core.errors import InputError, require_choice, require_integer
from ...profiles.molecular import MolecularDefaults
from .sampler.conjugate import COVARIANCES


class Scale(NamedTuple):
    """The mixture's settings at one spatial scale.

    At the finest, what varies within a domain is each location's counting noise, which is alike in all
    directions and says nothing of the neighbours. At coarse ones it is the mix of cells, which has
    directions of its own, and which pooling has copied to every neighbour.
    """

    #: Steps of averaging over neighbours. One gives a location the mean of itself and its neighbours.
    steps: float
    #: The label prior's reward for agreeing with all of one's neighbours.
    strength: float
    #: The power of the embedding's likelihood.
    temper: float
    #: The weight of a spherical covariance, beside the one that the data show.
    sphericity: float

    @property
    def width(self) -> float:
        """The side, in pitches, of a square that holds as many locations as are averaged in effect."""
        return float(np.sqrt(locations_averaged(self.steps)))


#: Each step of diffusion in a plane adds about this many locations to a weighted mean.
_LOCATIONS_PER_STEP = 5.4


def locations_averaged(steps: float) -> float:
    """How many locations a mean is worth after so many steps of pooling."""
    return 1 + _LOCATIONS_PER_STEP * steps


def steps_of_width(width: float) -> float:
    """The inverse of `Scale.width`."""
    return max(width**2 - 1, 0) / _LOCATIONS_PER_STEP


@dataclass(frozen=True)
class AlignmentDefaults:
    """How batches are laid over each other, and another section over a fit."""

    #: Landmarks are taken from scores that were pooled by this many steps, or by the fit's if those are more.
    pooling: float = 2
    #: The number of landmarks of a batch, and of a fit. Each needs so many sites, out of a sample that large.
    n_landmarks: int = 24
    n_fit_landmarks: int = 48
    sites_per_landmark: int = 20
    sample_size: int = 5_000
    #: Further batches add their own to those of the first, until there are this many.
    most_landmarks: int = 96
    #: A section with less than this share of the others' spread is of one kind of tissue.
    uniform: float = 0.35
    #: With less than this share it could be laid over any domain, so no unusual shift is tried.
    least_spread: float = 0.5
    #: An end of the main axis holds at least this share of a batch. It is found in that many rounds.
    tail: float = 0.05
    n_rounds: int = 5
    #: Unusual shifts are sought from this many starts, in that many steps of mean shift.
    n_starts: int = 200
    n_steps: int = 20
    #: One is taken if it matches this further share of a section's landmarks.
    clearly_better: float = 0.25
    #: A smaller shift is preferred if it matches this share of what the larger one does.
    nearly_as_good: float = 0.75
    #: Batches that need no shift hold different tissue if this share of the variance lies between them.
    other_tissue: float = 0.1


@dataclass(frozen=True)
class FamiliarityDefaults:
    """When tissue counts as unlike any that a fit saw."""

    #: Each side names this many genes. They are summed in tiles of this many counts, or else sites.
    n_genes: int = 300
    counts_in_a_tile: float = 5_000
    sites_in_a_tile: float = 6
    fewest_tiles: int = 40
    #: Tiles grow where their counts would have more entries than this.
    most_entries: int = 20_000_000
    #: Profiles are log2(1 + counts), scaled to this many counts for each gene.
    depth: float = 2

    #: Batch effects are read from the tiles that need none, if they are this share, or else from that one.
    plain_share: float = 0.1
    familiar_share: float = 0.4
    #: That takes so many rounds, on a sample of that many tiles.
    n_rounds: int = 3
    most_tiles: int = 1_000
    #: Past this standard deviation of log2 effects, a section needs some kinship with the fit's tissue.
    batch_effect: float = 0.7
    #: So it does if the genes that lie past this many such deviations would alone make it new.
    outlier: float = 2

    #: Kinship compares the correlations of this many of each side's most variable genes.
    leading_genes: int = 100
    #: One that lies this many deviations above the fit's level is foreign. If all are, they cost that much.
    foreign: float = 3
    cost_of_foreign: float = 0.3
    #: Below this kinship a section gets no labels. Below that of neighbouring sections, they are less sure.
    least_kinship: float = 0.15
    full_kinship: float = 0.8

    #: New tissue lies this share of the variance between landmarks from them, and so many times as far
    #: again as a typical tile does.
    novelty: float = 0.25
    times_typical: float = 2
    #: An area of such tiles passes that by construction, so as a whole it must lie this many times as far.
    core: float = 1.6
    #: Its connected sites make up this share of the batch, but their number need only lie in this range.
    smallest_share: float = 0.02
    smallest_area: tuple[int, int] = (25, 100)
    #: The borders of at most this many areas are traced.
    most_areas: int = 16
    #: An area ends halfway to the point that lies this far from the known tissue towards its core.
    border: float = 0.6
    #: There, this is added to each gene's scaled count, so that a stray molecule decides nothing.
    pseudocount: float = 0.2
    #: Such an area keeps its label in the fit itself if it makes up this share of a domain.
    own_domain: float = 0.5

    #: Without genes, tissue is new if it lies this many radii, and this share of their spread, from them.
    radii: float = 1.5
    spread: float = 0.4


@dataclass(frozen=True)
class EmbeddingDefaults:
    """How many components the model sees, and whether they are spatial."""

    #: The spatial axes are chosen from this many principal components more than are kept, or than that
    #: many when the number of domains is open.
    spare_components: int = 15
    components_for_auto: int = 50
    #: A user's embedding need not have its signal first, so up to this many of its columns are read.
    most_given_components: int = 2_048
    #: A covariance for each domain is poorly known in more dimensions than this.
    full_covariance_components: int = 10
    #: A covariance needs about this many sites for each component.
    sites_per_component: int = 5
    #: Many domains give a flat spectrum, where a few give a steep one. If the first component left out has
    #: this share of the third's covariance between neighbours, all with that share are kept.
    flat_spectrum: float = 0.1
    faintest_component: float = 0.02
    #: That takes a section with this many sites for each. On smaller ones, noise looks smooth as well.
    sites_per_further_component: int = 60
    #: In so few dimensions, a score's length is much of what tells domains apart, and is not scaled.
    few_components: int = 5
    #: Without genes to halve, the other fits keep these shares of the components, if those are not few.
    replicate_shares: tuple[float, ...] = (0.75, 0.5)
    #: The components that are kept of a further modality.
    modality_components: int = 10

    #: Data are spatial if some blend of up to this many components is so many times smoother than any is in
    #: that many permutations of the sites.
    most_tested: int = 100
    smoother_than_chance: float = 1.5
    n_permutations: int = 3
    #: Or if the pooled Moran's I has this z-score. A few genes that were smooth by chance can add several.
    spatial_z: float = 8


@dataclass(frozen=True)
class WeightDefaults:
    """How much the composition and further modalities count beside the expression."""

    #: Until the number of domains is known, weights are judged with this many, in that many fits each.
    pilot_domains: int = 6
    n_fits: int = 4
    #: Beyond `modality_cost`, a modality may leave this further share of the expression unexplained,
    tolerance: float = 0.01
    #: or this much if it adds a well-separated domain.
    cost_of_a_domain: float = 0.1
    #: A full covariance would undo any rescaling, so a modality of low weight also counts as noisy: by up
    #: to this share of the expression's variance.
    modality_noise: float = 0.25
    #: The composition begins to count where its Moran's I has this z-score.
    composition_z: float = 3
    #: A transfer uses it if this share of the nuclei have classes that the fit knows. Without the others,
    #: the shares of the rest would not be the fit's.
    known_nuclei: float = 0.8
    #: The variance of the nuclei's density, in those of a mean component.
    density_variance: float = 3
    #: The density is used if its root typically differs by this share from the section's mean, and under
    #: that share of the sites lie outside the image.
    least_density_change: float = 0.02
    most_unimaged: float = 0.05


@dataclass(frozen=True)
class SearchDefaults:
    """How the partition is found that the chains start from."""

    #: Inverse temperatures of successive sweeps: those that explore after a merge, and those that freeze.
    quick_annealing: tuple[float, ...] = (0.5, 0.5, 1, 1)
    annealing: tuple[float, ...] = (1,) * 6 + (2, 5, 30)
    #: The labels adjust after one merge, and one more for each of this many groups.
    groups_per_merge: int = 16
    #: A fit starts from this many clusters for each domain, and that many more.
    groups_per_domain: int = 2
    spare_groups: int = 2
    #: The number of starts when no other fits vote.
    n_starts: int = 6
    #: At this scale a location still outweighs its neighbours, so that a line of single cells survives.
    fine_steps: float = 0.5
    #: Domains are counted at this scale, unless it would already blur them. A composition alone is fitted
    #: at it, and shares are pooled by it for k-means.
    usual_steps: float = 1
    #: The fits take these ways of scaling scores to length 1 in turn. Each scale is tried with so many.
    unit_lengths: tuple[str, ...] = ("softly", "never", "before", "after")
    fits_per_scale: int = 2
    #: Sites are merged for the search only in groups of at least this many, and only as far as leaves that
    #: share of `sample_size`.
    smallest_group: float = 2
    least_sample_share: float = 0.25
    #: These further steps make up for the label prior, which then joins sites where it joined groups.
    steps_after_grouping: float = 0.5
    #: Sites outside the sample go to the nearest domain, with this added to the variances within domains.
    ridge: float = 1e-3
    #: Up to this share of the sample is added around the user's labels.
    marked_share: float = 0.25
    #: Each domain's votes are kept at up to this many typical points, one for that many sites.
    n_prototypes: int = 16
    sites_per_prototype: int = 10


@dataclass(frozen=True)
class SeparationDefaults:
    """When domains are well separated, and when they are slices of a gradient."""

    #: They are looked for among this many clusters for each domain, and that many more.
    groups_per_domain: int = 3
    spare_groups: int = 6
    #: Clusters are seeded after each of these steps of pooling. None shows thin domains, and more small ones.
    seeding_steps: tuple[float, ...] = (0, 2, 4)
    #: A group of this many sites counts as having twice its variance: a few odd sites are easily set apart.
    small_group: int = 40
    #: K compact domains of n sites have this many times √(K / n) of the edges on their borders.
    compact_borders: float = 2.5
    #: A gradient has this share of its neighbours' covariance in its few directions,
    gradient_share: float = 0.75
    #: no other direction has this share of its Moran's I,
    other_autocorrelation: float = 0.5
    #: and one step across a border covers less than this share of the two sides' difference.
    sharp_border: float = 0.7


@dataclass(frozen=True)
class SelectionDefaults:
    """How numbers of domains are compared."""

    #: The number of independent searches, each of which merges down to one domain.
    n_searches: int = 8
    #: They start from this many clusters, far more than most sections have domains, and from that many more
    #: for each further component, as long as each has so many sites.
    first_groups: int = 24
    groups_per_component: int = 2
    sites_per_group: int = 10
    #: They start from at least this many for each domain that is asked for, or well separated.
    groups_per_domain: float = 1.5
    #: Domains past this share of the clusters are taken to be surplus.
    surplus_from: float = 2 / 3
    #: `least_gain` is asked of this domain, more of earlier ones and less of later ones.
    typical_domains: int = 6
    #: A well-separated domain gains this, even where it is too small for the sums to show it.
    separated_reward: float = 1e-3
    #: A domain is one batch's own if this share of it lies there.
    one_batch: float = 0.9
    #: A shared one is worth more: what domains explain with the other batches' means has this weight. Those
    #: means are shrunk towards the whole tissue's by that many sites.
    held_out_weight: float = 0.25
    shrinkage_sites: float = 10
    #: A gradient may have this many directions. It is judged after that many steps of pooling, without which
    #: borders would follow the noise and look sharp.
    gradient_directions: int = 2
    gradient_steps: float = 2


@dataclass(frozen=True)
class SamplerDefaults:
    """How the chains run."""

    #: A chain starts with this share of the labels swapped, so that chains differ.
    swapped_share: float = 0.1
    #: Each chain's sweeps of warm-up, and its draws.
    chain_length: tuple[int, int] = (30, 70)
    #: A scale's strength is shared among at least this many neighbours.
    fewest_neighbours: float = 3


@dataclass(frozen=True)
class SummaryDefaults:
    """The statuses of domains, and their tree."""

    #: A domain follows a cause that accounts for this share of what sets it apart.
    follows: float = 0.5
    #: It belongs to a section, batch or field that holds this share of it, and under that of the tissue.
    belongs: float = 0.95
    largest_group: float = 0.8
    #: A strip has this share of its sites on the tissue's edge, and that many times the share of the rest.
    edge_share: float = 1 / 3
    edge_excess: float = 1.5
    #: Fewer sites would hardly show genes of their own, if they had any.
    edge_sites: int = 20
    #: It is a tissue of its own if the ratio of some two genes changes this much beside its neighbour, beyond
    #: so many standard errors of each count. Strips of a tumour had up to 4, and true layers 7 or more.
    edge_fold: float = 5.0
    edge_errors: float = 3.0
    #: The tree is grown on values that are pooled by at most this many steps.
    tree_steps: float = 1
    #: It has a split for each domain, but at least this many. A leaf needs that many sites to be split.
    fewest_splits: int = 4
    smallest_split: int = 10
    #: A split is the best of this many runs of k-means, on up to that many sites.
    split_starts: int = 3
    split_sample: int = 4_000


@dataclass(frozen=True)
class TransferDefaults:
    """How sure the labels of a transfer are."""

    #: A location's scores may be off by this many times their distance from the nearest landmark.
    error: float = 1.2
    #: The say of the fit's own parameters. The other fits may have lost a domain that the user marked.
    own_vote: float = 0.6
    #: The user is told if a section's kinship is under this share of `full_kinship`.
    least_trust: float = 0.9


@dataclass(frozen=True)
class Defaults:
    """What the model does where the user set nothing. An instance can be passed as `preset`."""

    #: How genes are chosen and weighted; see `Molecular`. No weighting was best on every platform.
    genes: Literal["spatial", "variable"] = "spatial"
    scaling: str = "balanced"
    #: More components did no better, unless there are more domains than components.
    n_components: int = 25
    #: Whether components are turned to those that neighbours share, and sections are laid over each other.
    spatial_axes: bool = True
    #: One covariance for each domain was less accurate on annotated sections.
    covariance: str = "shared"

    #: The scales that are compared, from one spot to about a hundred cells.
    scales: tuple[Scale, ...] = (
        Scale(0, 0.5, 1, 4),
        Scale(0.25, 1.5, 1, 1.5),
        Scale(0.5, 3.5, 1, 0.2),
        Scale(1, 6, 0.7, 0.05),
        Scale(2, 6, 0.5, 0.02),
        Scale(4, 6, 0.5, 0),
        Scale(8, 6, 0.4, 0),
        Scale(16, 6, 0.3, 0),
        Scale(32, 6, 0.3, 0),
    )
    #: The log share of the neighbours' covariance that a coarser scale may lose and still be preferred.
    coarseness_reward: float = 0.09
    #: That holds up to a step of pooling for this many locations in a square as wide as one of K layers.
    room_for_a_step: float = 17

    #: The number of other fits that vote on each label.
    n_replicates: int = 21
    #: A domain is reproducible if it overlaps its match in those fits by this Jaccard index.
    least_reproducibility: float = 0.5
    #: Larger tissue is searched on a sample of this many locations, in patches of that many.
    sample_size: int = 16_000
    patch_size: int = 100

    #: For `SlopeHeuristic`, a typical domain must explain this share of the neighbours' covariance. Each must
    #: also explain this many times what a surplus one does.
    least_gain: float = 0.03
    surplus_factor: float = 4
    #: It must explain this many sites' worth on top, as a domain of pure noise would.
    sites_of_noise: float = 8
    #: Or it must lie this many deviations from every other. Even slices of a gradient reach only 3.5.
    least_separation: float = 4
    #: Such domains may have this share of all edges on their borders, beyond what compact ones would have.
    ragged_borders: float = 0.1

    #: The weights that are tried for a further modality, and by what share it may raise the part of the
    #: expression that the domains leave unexplained.
    modality_weights: tuple[float, ...] = (0.2, 0.5, 1)
    modality_cost: float = 0.15

    #: Fixed values of the label prior's reward for one edge, and of the composition's weight. None: learnt.
    edge_strength: float | None = None
    image_weight: float | None = None
    grid_image_weight: float | None = None
    #: Whether the priors, which then depend on units, and the composition's update are the paper's.
    paper_priors: bool = False

    #: How genes are chosen, principal components learnt and batches told apart.
    molecular: MolecularDefaults = field(default_factory=MolecularDefaults)
    #: How many components the model sees, and whether they are spatial.
    embedding: EmbeddingDefaults = EmbeddingDefaults()
    #: How much the composition and further modalities count.
    weights: WeightDefaults = WeightDefaults()
    #: How the partition is found that the chains start from.
    search: SearchDefaults = SearchDefaults()
    #: When domains are well separated, and when they are slices of a gradient.
    separation: SeparationDefaults = SeparationDefaults()
    #: How numbers of domains are compared.
    selection: SelectionDefaults = SelectionDefaults()
    #: How the chains run.
    sampler: SamplerDefaults = SamplerDefaults()
    #: The statuses of domains, and their tree.
    summary: SummaryDefaults = SummaryDefaults()
    #: How batches are laid over each other, and another section over a fit.
    alignment: AlignmentDefaults = AlignmentDefaults()
    #: When tissue counts as unlike any that a fit saw.
    familiarity: FamiliarityDefaults = FamiliarityDefaults()
    #: How sure the labels of a transfer are.
    transfer: TransferDefaults = TransferDefaults()

    def __post_init__(self) -> None:
        require_choice("covariance", self.covariance, COVARIANCES)
        for name in ("n_components", "sample_size", "patch_size"):
            require_integer(name, getattr(self, name), 1)
        require_integer("n_replicates", self.n_replicates, 0)
        require_integer("selection.n_searches", self.selection.n_searches, 2)
        steps = [scale.steps for scale in self.scales if isinstance(scale, Scale)]
        if not steps or len(steps) < len(self.scales) or steps != sorted(set(steps)):
            raise InputError(f"scales must be one Scale or more, with ascending steps, not {self.scales!r}.")

    def scale(self, steps: float) -> Scale:
        """The scale with any number of steps, between or beyond those that are compared."""
        known = np.array(self.scales, float).T
        return Scale(steps, *(float(np.interp(steps, known[0], column)) for column in known[1:]))


PRESETS = {
    None: Defaults(),
    # As published by Jiang et al. (2024).
    "iimpact": Defaults(
        genes="variable",
        scaling="none",
        n_components=3,
        spatial_axes=False,
        covariance="diagonal",
        scales=(Scale(0, 6, 1, 0),),
        n_replicates=0,
        edge_strength=1,
        image_weight=0.05,
        grid_image_weight=0.5,
        paper_priors=True,
    ),
}
