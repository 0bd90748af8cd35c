"""The constants of histology, each with its reason.

Lengths are in µm, brightness in 8-bit levels and stain in optical density, unless they say otherwise. Facts
of a format, physical constants, guards against rounding and block sizes stay in the code.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class RankFilter:
    """A square window over the blocks of a slide."""

    #: In blocks.
    side: int
    #: In per cent. So many of its darkest blocks are passed over: they may hold dust.
    outliers: float


@dataclass(frozen=True)
class ScanDefaults:
    """An image's scale and exposure."""

    #: In µm per pixel. No light microscope is finer, so a smaller value is in another unit.
    min_pixel_size: float = 0.05
    #: In µm per pixel. Beyond it a lymphocyte's nucleus is under four pixels across.
    max_pixel_size: float = 1.5
    #: A given scale that differs from the platform's by this factor gets a note.
    scale_tolerance: float = 1.5
    #: The usual distance between spots and between cells, for an image of unknown scale.
    spot_spacing: float = 100.0
    cell_spacing: float = 15.0
    #: An image must hold this share of the locations.
    min_on_image: float = 0.5
    #: White is this quantile of the brightness, so that hot pixels do not set it.
    white_quantile: float = 0.999
    #: An exposure that uses less of its range than the first share is stretched to the second.
    underexposed: float = 0.88
    stretched_to: float = 0.95


@dataclass(frozen=True)
class TissueDefaults:
    """Tissue detection: in a scan's overview, and in a thumbnail."""

    #: The side of a cell of the overview.
    cell: float = 8.0
    #: Glass is this quantile of the cells' brightness, and tissue is darker than this share of it.
    glass_quantile: float = 0.99
    max_brightness: float = 0.85
    #: An image whose brightest cells are darker than this is all tissue.
    min_glass: int = 180
    #: A thumbnail's glass lies above this quantile of green, unless it is more saturated than this.
    thumbnail_glass_quantile: float = 0.95
    max_glass_saturation: float = 0.13
    #: In tissue the channels differ by this much, and neighbouring pixels by this much.
    min_colour: float = 0.05
    min_texture: float = 0.01
    #: In pixels of the thumbnail: the window in which texture is measured, and the smoothing of both maps.
    texture_window: int = 5
    colour_smoothing: float = 1
    texture_smoothing: float = 2
    #: Fluorescent tissue is brighter than this.
    min_fluorescence: int = 12
    #: In squares of the encoder. Dust and the dots of an array's fiducial frame are smaller.
    max_debris: int = 50


@dataclass(frozen=True)
class ArtefactDefaults:
    """Pen ink, and the fill around the scanned area."""

    #: In cells of the overview: about 1,000 µm², far more than any nucleus.
    min_area: int = 16
    #: Fill stays under the first after compression, and black ink under the second.
    max_fill: int = 20
    max_black_ink: int = 45
    #: Packed nuclei can be as dark and as blue as ink, but vary by more than this.
    max_texture: int = 3
    #: Both dyes absorb green about as much as red, or more. Ink passes this much more green.
    min_green_excess: int = 20
    #: Green ink passes this multiple of its blue in green, and blue ink this multiple of its red.
    green_to_blue: float = 0.8
    green_to_red: float = 1.7
    #: A square of this many cells, without texture and darker than this in red, shows no nuclei.
    ink_window: int = 5
    max_ink_red: int = 110
    #: Artefacts are painted in this quantile of the rest: darker than most, and paler than nuclei.
    paint_quantile: float = 0.25
    #: Bright-field images are lighter than this. Crowded fluorescent nuclei in grey pass the darkest H&E.
    min_bright_field: int = 80
    min_bright_field_grey: int = 128
    #: Under fluorescence, less than this share of what is lit remains once the black is taken for fill.
    min_remaining: float = 0.4


@dataclass(frozen=True)
class StainDefaults:
    """A slide's background and stain intensity."""

    #: Haematoxylin absorbs red, which eosin passes. Blood and pigment absorb red too, but blue far more.
    haematoxylin_weights: tuple[float, float, float] = (1.0, -0.1, -0.5)
    #: Added to the levels, it keeps the densities of the darkest, which are mostly noise, close together.
    dark_offset: int = 4
    #: Glass is the mean above this quantile of brightness, unless that is darker or more saturated than this.
    glass_quantile: float = 0.98
    min_glass: int = 200
    max_glass_saturation: float = 0.1
    #: Bare glass is under the first density, and stained tissue over the second.
    max_background: float = 0.15
    min_stained: float = 0.3
    #: Of the nuclei in five collections of tiles, 99.5% were more purple than 0.23. Carbon is near 0.
    min_purple: float = 0.2
    #: An image is in colour if this quantile of its tissue is more purple than this multiple of that.
    colour_quantile: float = 0.95
    colour_factor: float = 1.5
    #: What is not purple and denser than this is pigment.
    min_pigment: float = 0.5
    #: The stain intensity is this quantile of the haematoxylin, after this much smoothing.
    intensity_quantile: float = 0.99
    smoothing: float = 1
    #: What has this share of that throughout a square of this side is a fold, ink or a mass of nuclei.
    fold_share: float = 0.7
    fold_width: float = 20


@dataclass(frozen=True)
class RefusalDefaults:
    """Images that are not H&E in RGB."""

    #: Fluorescence has this share of its pixels under this sum of the channels.
    max_dark_share: float = 0.6
    dark: int = 100
    #: The order of channels is judged on small dark things: a difference of Gaussians, in pixels this large.
    pixel_size: float = 1.5
    sigmas: tuple[float, float] = (1, 4)
    #: They lie above this quantile and this contrast, and so many pixels are needed.
    blob_quantile: float = 0.97
    min_contrast: float = 0.05
    min_pixels: int = 50
    #: Reversed nuclei absorb more blue than red. So does blood, but it absorbs hardly any red.
    blue_to_red: float = 1.1
    red_to_green: float = 0.22
    min_reversed_share: float = 0.6
    #: Even among blood, this share of the dark things are nuclei that absorb this much more red than blue.
    min_nuclei_share: float = 0.05
    red_to_blue: float = 1.2


@dataclass(frozen=True)
class NormalisationDefaults:
    """Stain normalisation within a slide."""

    #: The side of a block, in cells of the overview: 32 µm.
    block: int = 4
    #: Nearly all tissue has some well-stained nuclei in any square of 220 µm.
    window: RankFilter = RankFilter(7, 10)
    #: The usual staining is this quantile of the blocks', and the best this one.
    usual_quantile: float = 0.75
    best_quantile: float = 0.9
    #: Blocks with less than this share of the best haematoxylin have no nuclei.
    min_share: float = 0.18
    #: Less haematoxylin than this is glass or noise.
    min_haematoxylin: float = 0.1
    #: Beyond these multiples of the usual staining, a correction would mostly raise noise.
    limits: tuple[float, float] = (0.25, 1.4)
    #: Darker levels are noise, and beyond this density 8 bits hold no hue.
    black: int = 2
    max_density: float = 4.0


@dataclass(frozen=True)
class FadingDefaults:
    """Haze, and the loss of haematoxylin alone. Chosen on HER2 scans and three MoNuSeg images."""

    #: The very darkest nuclei in 480 µm depend little on the kind of tissue.
    darkest: RankFilter = RankFilter(15, 2)
    #: Haze leaves those hardly darker than these.
    dark: RankFilter = RankFilter(15, 20)
    #: Blocks with less than this share of the best density in red have no nuclei.
    min_share: float = 0.15
    #: A block with less than this share of its surroundings' density holds only the edge of a nucleus.
    whole_nucleus: float = 0.8
    #: Blocks under this share of the usual density are tested for lying off the plane of the two dyes.
    pale: float = 0.75
    #: That takes so many of them, about 0.15 mm². A few dark specks can make a smaller part look pale.
    min_blocks: int = 150
    #: That plane is fitted to cells under this density in red. Denser ones saturate.
    max_density: float = 2.5
    #: The distance from it that shows lost haematoxylin. Pale tissue and weak staining gave up to 0.006.
    min_off_plane: float = 0.0085
    #: Less shows haze, if the darkest nuclei's greyness over the root of their variety is this high.
    min_off_plane_haze: float = 0.005
    min_haziness: float = 1.08
    #: Blocks under this share of the usual density are tested for being pinker.
    slightly_pale: float = 0.85
    #: They lost haematoxylin if they are this much pinker, and restoring it leaves this share at most.
    min_pinkness: float = 0.012
    max_unexplained: float = 0.6
    #: The blocks at this quantile of darkness are taken to be free of haze, and to have all their dye.
    clear_quantile: float = 0.99
    unfaded_quantile: float = 0.9


@dataclass(frozen=True)
class TilingDefaults:
    """How a classifier meets a whole slide."""

    #: The overlap on each side of a tile: a nucleus, its neighbours and theirs.
    overlap: float = 48.0
    #: A classifier is calibrated on this many patches of tissue and of its edge, with this side in pixels.
    n_samples: int = 48
    n_edge_samples: int = 3
    sample_side: int = 256
    #: A patch with less than this share of tissue is at the edge.
    min_tissue: float = 0.5


@dataclass(frozen=True)
class DetectionDefaults:
    """Nuclei as blobs of haematoxylin. Chosen on MoNuSeg, NuCLS and CoNSeP's training tiles."""

    #: In µm per pixel. Finer pixels cost time and found no more nuclei.
    pixel_size: float = 0.6
    #: The standard deviations of the round filters, and of the long one, which has this many directions.
    round_sigmas: tuple[float, ...] = (1.6, 2.3, 3.2)
    long_sigmas: tuple[float, float] = (2.7, 1.35)
    n_directions: int = 4
    #: A tile is mirrored by this much for the filters, without what is smaller than the second.
    padding: float = 12
    mirror_smoothing: float = 8.5
    #: Smooths the chromatin's texture away.
    smoothing: float = 0.8
    #: A nucleus's least contrast, as a share of the stain intensity. Peaks over this share of that compete.
    threshold: float = 0.24
    candidate_share: float = 0.25
    #: Added to the intensity, it keeps the threshold above the noise on a slide with hardly any haematoxylin.
    intensity_offset: float = 0.08
    #: How much a blob's blueness, up to a limit, adds to its contrast. Cytoplasm and collagen are redder.
    blueness_weight: float = 3.0
    max_blueness: float = 0.5
    #: Added to the density, it damps the hue of nearly bare glass.
    blueness_offset: float = 0.1
    #: Colour is read at 5 × 5 points within this radius. Pigment is judged by so many of the darkest.
    colour_radius: float = 2
    n_darkest: int = 6
    #: Peaks, and then centroids, are one within this many standard deviations of the stronger one's filter.
    peak_distance: float = 2.0
    centroid_distance: float = 1.1
    #: A centroid weighs the pixels within this radius, none by more than this share of the contrast.
    centroid_radius: float = 4.5
    centroid_cap: float = 0.5


@dataclass(frozen=True)
class MorphologyDefaults:
    """Segmentation, features and morphotypes. A saved classifier holds only for the features it learnt."""

    #: A nucleus ends where haematoxylin is this share of its contrast below its centre's, smoothed this much.
    boundary: float = 0.6
    centre_sigma: float = 1.5
    #: In standard deviations of its filter: its furthest pixel, and the squared radius that is always in.
    max_radius: float = 3.0
    core_squared_radius: float = 0.5
    #: Features are relative to the stain intensity, or to this on a paler slide.
    min_intensity: float = 0.05
    #: The scales at which a nucleus's surroundings are described by stain, by texture and by other nuclei.
    stain_sigmas: tuple[float, ...] = (1, 2.5, 5, 10)
    texture_sigmas: tuple[float, ...] = (2, 4, 10)
    neighbour_sigmas: tuple[float, ...] = (6, 14)
    #: Nuclei further apart are no neighbours.
    neighbour_radius: float = 30
    #: In µm²: about the largest lymphocyte's nucleus.
    large: float = 33
    #: Length over width.
    elongated: float = 1.7
    #: As a share of the stain intensity.
    dark: float = 0.7


@dataclass(frozen=True)
class TrainingDefaults:
    """The classifier that learns from annotated nuclei."""

    #: In pixels. An annotation further outside its tile is in other coordinates.
    max_outside: int = 8
    #: A detection this near to an annotated nucleus is that nucleus.
    match_distance: float = 3.5
    #: Stain augmentation: copies of each tile, and the standard deviations of their log intensity and hue.
    n_augmented: int = 2
    intensity_jitter: float = 0.2
    hue_jitter: float = 0.05
    #: An ensemble of this many networks, with this many hidden units and this L2 penalty.
    n_networks: int = 5
    n_hidden: int = 48
    penalty: float = 0.1
    #: Training sees this many examples, within these bounds on the epochs.
    n_examples_seen: int = 200_000
    min_epochs: int = 30
    max_epochs: int = 500


@dataclass(frozen=True)
class AppearanceDefaults:
    """Features of the image's squares. A saved upsampling holds only for the features it learnt."""

    #: The overlap on each side of a tile, in squares.
    overlap: int = 4
    #: In squares. A location's disc can touch the squares this much further from its own.
    disc_margin: float = 1.5
    #: An image whose usual pixel is darker than this is fluorescence.
    min_bright_field: int = 60
    #: In standard deviations. Ink, dust and bubbles lie further out, and would steer every linear model.
    max_z_score: float = 5.0
    #: Contrast below this is noise and compression, and its logarithm would be too.
    noise: float = 0.004
    #: From nearly bare glass to the darkest chromatin.
    density_levels: tuple[float, ...] = (0.15, 0.3, 0.6, 1.2, 2.0)
    #: Added to the density, it damps the hue of nearly bare glass.
    hue_offset: float = 0.1
    #: Octaves from 1 µm to the square, and wider ones, which are all the texture that a thumbnail has.
    n_octaves: int = 5
    n_wider_octaves: int = 2
    #: In squares. A direction needs more than one to show.
    orientation_sigma: float = 0.8


@dataclass(frozen=True)
class AlignmentDefaults:
    """Whether nuclei and locations are registered. A share is of the points that have the other kind near."""

    #: In pitches: how near that is, or more where nuclei are few.
    min_radius: float = 0.9
    #: Fewer nuclei or locations have no outline to compare, and more are subsampled.
    min_points: int = 50
    max_points: int = 5_000
    #: Another transformation must reach this share of both sets, and leave this part of what was missed.
    min_overlap: float = 0.85
    max_missed_ratio: float = 0.5
    #: It must gain the first share if it is a mirror image and else the second, and this many locations.
    slight_gain: float = 0.02
    clear_gain: float = 0.07
    min_locations_gained: int = 4
    #: Of transformations within this share of the best, the simplest wins.
    tie: float = 0.005
    #: The scales that are tried, as multiples of a guess, and their number.
    scale_range: tuple[float, float] = (0.7, 1.4)
    n_scales: int = 29
    #: Tissue may overflow the locations. If this share of them is covered, only a scale under this counts.
    covered: float = 0.98
    overflow_scale: float = 0.7
    #: Refused: under the first share of the nuclei, unless the second share of the locations has some.
    min_nuclei: float = 0.5
    nearly_all_locations: float = 0.9
    #: Refused: under this share of the locations.
    min_locations: float = 0.4
    #: Below this share of either set there is a note.
    partial: float = 0.7
    #: Outlines of one section meet almost wholly. Below this share, library size must show that it is one.
    same_outline: float = 0.85
    #: The least z-score of the correlation with library size. Another section passes it once in twenty times.
    min_z_score: float = 1.65
    #: In pitches: the radius in which a spot's nuclei are counted for that.
    spot_radius: float = 0.35
    #: A spot is compared with this many neighbours, if the numbers are overdispersed by this z-score.
    n_neighbours: int = 8
    overdispersion_z_score: float = 4


@dataclass(frozen=True)
class CompositionDefaults:
    """Nuclei counted at each location."""

    #: A lattice's cell ends at its corners. This factor allows for jitter.
    nearest_margin: float = 1.1
    #: The same for iIMPACT's overlapping count.
    overlap_margin: float = 1.01
    #: Sections that share more of their nuclei were given one section's.
    max_shared: float = 0.05


@dataclass(frozen=True)
class AssociationDefaults:
    """Which genes and modules follow a class of nuclei."""

    #: The most expressed genes, and the locations, that are enough to tell.
    max_genes: int = 2_000
    max_locations: int = 20_000
    min_locations: int = 30
    #: A gene is listed at this false discovery rate, if the correlation is also large enough to matter.
    false_discovery_rate: float = 0.05
    min_correlation: float = 0.1
    #: The degree of the trend in each covariate that is regressed out.
    degree: int = 3
    #: The numbers of nearest neighbours at which the rings of a hexagonal lattice end, out to six spots.
    rings: tuple[int, ...] = (0, 6, 18, 36, 60, 126)


@dataclass(frozen=True)
class HistologyDefaults:
    """All that can be tuned on the way from an image to nuclei, composition and appearance."""

    scan: ScanDefaults = ScanDefaults()
    tissue: TissueDefaults = TissueDefaults()
    artefacts: ArtefactDefaults = ArtefactDefaults()
    stain: StainDefaults = StainDefaults()
    refusal: RefusalDefaults = RefusalDefaults()
    normalisation: NormalisationDefaults = NormalisationDefaults()
    fading: FadingDefaults = FadingDefaults()
    tiling: TilingDefaults = TilingDefaults()
    detection: DetectionDefaults = DetectionDefaults()
    morphology: MorphologyDefaults = MorphologyDefaults()
    training: TrainingDefaults = TrainingDefaults()
    appearance: AppearanceDefaults = AppearanceDefaults()
    alignment: AlignmentDefaults = AlignmentDefaults()
    composition: CompositionDefaults = CompositionDefaults()
    association: AssociationDefaults = AssociationDefaults()


DEFAULTS = HistologyDefaults()
