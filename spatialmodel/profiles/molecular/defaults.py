"""The constants of the molecular profile, each with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BatchDefaults:
    """Which sections need a batch correction between them."""

    #: Sections are compared in tiles of this many locations, each with its nearest few in expression.
    tile_size: int = 24
    n_neighbours: int = 3
    #: The share of the smaller section's tiles, and their number, that need a mutual neighbour in the other.
    least_overlap: float = 0.1
    fewest_mutual: int = 2
    #: Fold changes are read from genes with this many counts on both sides, if there are that many genes.
    well_counted: int = 50
    fewest_genes: int = 20
    #: A batch moves most genes. Between two domains, the median gene's log2 fold change stays below this.
    least_batch_effect: float = 0.08
    #: Past this, it is far more than biology.
    sure_batch_effect: float = 0.5
    #: A section that varies less than this, over its squared distance from the others, is of one kind of
    #: tissue, unless its Moran's I is above that.
    least_variation: float = 0.015
    least_autocorrelation: float = 0.05


@dataclass(frozen=True)
class PanelDefaults:
    """How a fit is carried to a table with other genes."""

    #: A transfer needs this many of the fit's genes, or half of them.
    fewest_genes: int = 10
    #: Where few of the genes that the fit used are left, its other genes make up this number.
    enough_genes: int = 500
    #: A gene's variance beyond Poisson's, over its squared mean, within one kind of tissue.
    dispersion: float = 0.3
    #: Directions of which the shared genes carry under this share of the most are not recovered from them.
    least_singular_value: float = 0.1


@dataclass(frozen=True)
class MolecularDefaults:
    """How genes are chosen and principal components are learnt."""

    #: They are learnt from at most this many locations, in patches of that many.
    sample_size: int = 16_000
    patch_size: int = 50
    #: Locations with a smaller library size than this are merged with their neighbours while learning, as
    #: long as that many groups are left.
    least_library_size: float = 30
    fewest_groups: int = 1_000
    #: A gene is tested if it is detected in this many locations and this share of them, or as often as most.
    fewest_detections: int = 5
    least_detected_share: float = 0.002
    #: Genes chosen for a Moran's I that is high by chance would add up to smooth components of pure noise.
    #: So they must pass this false discovery rate. If too few do, the most expressed make up that number.
    false_discovery_rate: float = 0.2
    fewest_genes: int = 50
    #: As a gene's weight, its Moran's I is lowered by this many standard errors, but keeps that many.
    autocorrelation_margin: float = 1.5
    least_autocorrelation: float = 0.1
    #: Steps of averaging over neighbours before the PCA, which then follows what they share. Without it,
    #: `"auto"` divides correlated noise and misses many of 60 small domains, and strokes teach less.
    pooling: float = 0.5
    #: Power iterations of the randomised SVD, and those that lead from its result to another embedding.
    svd_iterations: int = 3
    replicate_iterations: int = 2
    #: The other embeddings that vote: of all the genes under these scalings, and of two halves under those.
    replicate_scalings: tuple[str, ...] = ("none", "standard")
    halved_scalings: tuple[str, ...] = ("balanced", "standard", "moran")
    #: Sections that share fewer genes than this, and under that share of all, cannot be fitted together.
    fewest_shared_genes: int = 20
    least_shared_share: float = 0.2
    #: Which sections need a batch correction between them.
    batches: BatchDefaults = BatchDefaults()
    #: How a fit is carried to a table with other genes.
    panels: PanelDefaults = PanelDefaults()
