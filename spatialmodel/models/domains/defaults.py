"""The domain model's constants. docs/benchmarks/domains.md says how they were chosen and checked."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np


class Scale(NamedTuple):
    """How the mixture looks at tissue at one scale.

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


#: At this scale a location still outweighs its neighbours, so that a line of single cells survives.
FINE_STEPS = 0.5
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
    outlier: float = 3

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
class TransferDefaults:
    """How sure the labels of a transfer are."""

    #: A location's scores may be off by this many times their distance from the nearest landmark.
    error: float = 1.4
    #: The say of the fit's own parameters. The other fits may have lost a domain that the user marked.
    own_vote: float = 0.5
    #: The user is told if a section's kinship is under this share of `full_kinship`.
    least_trust: float = 0.9


@dataclass(frozen=True)
class Defaults:
    """What the model does where the user set nothing. A preset is another instance."""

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

    #: The sixth domain must explain this share of the neighbours' covariance, and later ones less. Each must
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

    #: How batches are laid over each other, and another section over a fit.
    alignment: AlignmentDefaults = field(default_factory=AlignmentDefaults)
    #: When tissue counts as unlike any that a fit saw.
    familiarity: FamiliarityDefaults = field(default_factory=FamiliarityDefaults)
    #: How sure the labels of a transfer are.
    transfer: TransferDefaults = field(default_factory=TransferDefaults)

    #: Fixed values of the label prior's reward for one edge, and of the composition's weight. None: learnt.
    edge_strength: float | None = None
    image_weight: float | None = None
    grid_image_weight: float | None = None
    #: Whether the priors, which then depend on units, and the composition's update are the paper's.
    paper_priors: bool = False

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
