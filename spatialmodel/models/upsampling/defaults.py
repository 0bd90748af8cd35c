"""The constants of upsampling."""

from dataclasses import dataclass


@dataclass(frozen=True)
class UpsamplingDefaults:
    """An instance can be passed as `preset`. Lengths are in distances between spots, or else say squares."""

    #: Each map is a channel of a raster.
    max_maps: int = 1_000
    #: Fewer spots than this leave nothing to hold out.
    min_spots: int = 20
    #: In squares. Locations closer than this are about as fine as the maps would be.
    min_pitch: float = 2.0
    #: The radius of spots that state none. Visium's are 55 µm across and 100 µm apart.
    spot_radius: float = 0.275
    #: Random rectifiers of a square's features. With them, a mean over a spot still tells a mixture of two
    #: tissues from one that lies between them.
    n_rectifiers: int = 512
    #: The leading directions of the spots' features that are kept. It bounds the time for large encoders.
    n_directions: int = 384
    #: The radius of a square's surroundings.
    context: float = 1.0
    #: Maps reach this far from a spot: a little past the corners between the spots of a square array.
    reach: float = 0.8
    #: A hole is filled this far from a spot, which closes the gap that one missing spot leaves.
    hole_reach: float = 1.2
    #: The spread of the rectifiers' thresholds, in standard deviations of a feature.
    rectifier_offset: float = 0.7
    #: In squares. One square alone holds a nucleus or misses it by chance.
    blur: float = 0.8
    #: The width of the kernel that spreads what the image leaves unexplained. Wider ones overshoot.
    spread: float = 0.5
    #: It spreads from so many of the nearest spots.
    n_neighbours: int = 16
    #: The image may carry a map this share of its range past the spots' values, since a spot is a mixture.
    overshoot: float = 0.25
    #: Spots are correlated within blocks of at most this many, which keeps the time linear.
    block: int = 400
    #: The ranges, and the shares of noise, over which the spatial process is averaged.
    ranges: tuple[float, ...] = (1.5, 4.0)
    noise_shares: tuple[float, ...] = (0.02, 0.2, 0.5, 0.8, 0.95)
    #: The same for the variance that the image explains, as a multiple of the rest.
    image_variances: tuple[float, ...] = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
    #: The log Bayes factor that detail needs. Among some twenty maps, chance seldom gives one of 50 to 1.
    least_evidence: float = 4.0
    #: Blocks that are held out hold at most this many spots, and are dealt into so many folds.
    held_out_block: int = 32
    n_folds: int = 5
    #: In squares. Wider gaps in the tissue are glass, and get no map.
    widest_gap: int = 4
    #: In squares. Tissue is recognised by its mean features in discs of this radius, this far apart.
    patch: float = 5.0
    patch_step: int = 3
    #: A fit remembers so many of these patches.
    n_patches: int = 2_000
    #: A patch is foreign beyond this multiple of the distance within which 90% of those have another.
    foreign: float = 1.6
    #: Two slides have the same tissues if three quarters of each one's patches come within this multiple.
    same_tissues: float = 1.2
    #: A transfer notes foreign tissue past this share. Any slide has a little, such as folds and dust.
    noted_share: float = 0.02
    #: It also notes the maps whose held-out correlation was lower than this.
    weak_correlation: float = 0.2
    #: With so many pixels to a square's side, the small dark things in an image are nuclei.
    side_for_nuclei: int = 8
    #: A transfer refuses pixels that are more than so many times as wide as those that were learnt from.
    max_coarsening: float = 2.0


DEFAULTS = UpsamplingDefaults()
