"""Runs a classifier over a whole image, in overlapping tiles that count each nucleus once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from ..core.errors import InputError, require_integer
from ..core.registry import resolve
from ..core.runtime import Runtime, Seed
from ..io.nuclei import as_classes
from .classifier import Nuclei, NucleiClassifier
from .defaults import DEFAULTS
from .errors import ImageTooCoarse
from .overview import Overview, overview_of
from .scans import Scan, require_scale
from .slide import ALIGNMENT, Slide, Window, windows

_TILING = DEFAULTS.tiling


class Job(NamedTuple):
    size: tuple[int, int]
    tissue: Overview
    classifier: NucleiClassifier
    microns_per_pixel: float


class Tile(NamedTuple):
    """The pixels of `window`, which is `core` with its margins."""

    core: Window
    window: Window
    pixels: np.ndarray


def find_nuclei(
    image: Any,
    classifier: NucleiClassifier | str,
    microns_per_pixel: float,
    *,
    tile_size: int = 1_024,
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Find the nuclei in a height × width × channels array or a PIL image.

    `sm.pp.nuclei` describes the other arguments.

    Returns
    -------
    `x` and `y` in the image's pixels, and `nucleus_class`.

    Examples
    --------
    >>> image = sm.datasets.he_image(sm.datasets.nuclei(sm.datasets.tissue(25, 40)))
    >>> list(sm.histology.find_nuclei(image, "morphology", microns_per_pixel=1.0).columns)
    ['x', 'y', 'nucleus_class']
    """
    if isinstance(image, Image.Image):
        # In other modes the values are indices or inks, not light.
        as_light = image.mode in ("L", "F") or image.mode.startswith("I")
        image = np.asarray(image if as_light else image.convert("RGBA"))
    elif not hasattr(image, "transpose"):  # Those that have it may be lazy, and stay so.
        image = np.asarray(image)
    if image.ndim not in (2, 3) or 0 in image.shape or image.dtype.kind not in "uif":
        raise InputError(
            f"An image is height × width × channels of numbers, not {image.dtype} of the shape {image.shape}."
        )
    pixels = image[None] if image.ndim == 2 else image.transpose(2, 0, 1)
    runtime = Runtime.create(rng, n_jobs, client)
    scan = Scan("image", [pixels], microns_per_pixel, np.eye(3))
    return find_in_scans([scan], resolve(classifier, NucleiClassifier), tile_size, runtime)[0]


def require_resolution(microns_per_pixel: Any) -> None:
    """Refuse a scale that is no size, or one at which nuclei cannot be seen."""
    require_scale(microns_per_pixel)
    coarsest = DEFAULTS.scan.max_pixel_size
    if microns_per_pixel > coarsest * 1.001:
        raise ImageTooCoarse(
            f"The image is too coarse to show nuclei: a pixel is {microns_per_pixel:.3g} µm, and at most "
            f"{coarsest:g} will do. Use the full-resolution scan, or go on from expression alone."
        )


def find_in_scans(
    scans: Sequence[Scan], chosen: NucleiClassifier, tile_size: int, runtime: Runtime
) -> list[pd.DataFrame]:
    """Find the nuclei of several images, finished together so that a class means the same on all."""
    require_integer("tile_size", tile_size, ALIGNMENT, 16_384)
    for scan in scans:
        require_resolution(scan.microns_per_pixel)
    with runtime.running():
        parts = [_find_in(scan, chosen, tile_size, runtime) for scan in scans]
        # `finish` may drop nuclei. Laying the images side by side keeps each one's owner known.
        starts = np.cumsum([0, *(scan.levels[0].shape[2] + 1 for scan in scans)])
        pooled = _joined([part._replace(x=part.x + x) for part, x in zip(parts, starts, strict=False)])
        if len(pooled.x):
            pooled = _checked(chosen.finish(pooled, runtime.rng), chosen)
    frame = pd.DataFrame({"x": pooled.x, "y": pooled.y, "nucleus_class": as_classes(pooled.classes)})
    owner = np.searchsorted(starts[1:-1], pooled.x, side="right")
    return [
        frame[owner == i].assign(x=pooled.x[owner == i] - starts[i]).reset_index(drop=True)
        for i in range(len(scans))
    ]


def _find_in(scan: Scan, classifier: NucleiClassifier, tile_size: int, runtime: Runtime) -> Nuclei:
    full_size = np.array(scan.levels[0].shape[:0:-1])
    tissue = overview_of(scan, runtime)
    wanted = classifier.resolution(scan.microns_per_pixel)
    width, height = np.maximum(1, np.round(full_size * scan.microns_per_pixel / wanted)).astype(int).tolist()
    slide = Slide(scan.level_for(wanted), (width, height), tissue.white, tissue.bright_field)
    step = tile_size // ALIGNMENT * ALIGNMENT
    cores = [
        _trimmed(core, slide, tissue) for core in windows(slide.size, step) if tissue.share(core, slide.size)
    ]
    if not cores:
        return _joined([])
    margin = ALIGNMENT * int(np.ceil(_TILING.overlap / wanted / ALIGNMENT))

    def pixels(window: Window) -> np.ndarray:
        tile = slide.read(window)
        return tissue.normalised(tile, window, slide.size) if classifier.even_staining else tile

    def read(core: Window) -> Tile:
        window = core.grown(margin, slide.size)
        return Tile(core, window, pixels(window))

    samples = [tissue.inpainted(pixels(patch), patch, slide.size) for patch in _samples(slide, tissue)]
    job = Job(slide.size, tissue, classifier.calibrate(samples, wanted), wanted)
    found = _joined(list(runtime.stream(_in_core, cores, job, read=read, label="Finding nuclei")))
    found = found._replace(x=found.x * full_size[0] / width, y=found.y * full_size[1] / height)
    return found.take(np.lexsort((found.x.round(2), found.y.round(2))))


def _trimmed(core: Window, slide: Slide, tissue: Overview) -> Window:
    """Cut the bare glass off a tile's sides."""
    squares = np.array(windows((core.right - core.left, core.bottom - core.top), 4 * ALIGNMENT))
    parts = [part for part in squares + np.tile(core[:2], 2) if tissue.share(Window(*part), slide.size)]
    return Window(*np.min(parts, axis=0)[:2].tolist(), *np.max(parts, axis=0)[2:].tolist())


def _samples(slide: Slide, tissue: Overview) -> list[Window]:
    """Patches spread over the tissue, and a few of the glass beside it. They ignore the tile size."""
    patches = windows(slide.size, _TILING.sample_side)
    areas = np.array([(patch.right - patch.left) * (patch.bottom - patch.top) for patch in patches])
    covered = areas * np.array([tissue.share(patch, slide.size) for patch in patches])
    full = np.flatnonzero(covered >= _TILING.min_tissue * covered.max())
    chosen = full[np.unique(np.linspace(0, len(full) - 1, _TILING.n_samples).astype(int))].tolist()
    artefacts = areas * np.array([tissue.share(patch, slide.size, of_artefacts=True) for patch in patches])
    edges = np.flatnonzero((covered > 0) & (covered + artefacts < _TILING.min_tissue * areas))
    return [patches[i] for i in dict.fromkeys([*chosen, *edges[len(edges) // 2 :][: _TILING.n_edge_samples]])]


def _in_core(tile: Tile, job: Job) -> Nuclei:
    """Classify a tile with its margins, and keep the nuclei whose centres are in its core."""
    core, window, pixels = tile
    width, height = job.size
    found = _checked(job.classifier.classify(pixels, job.microns_per_pixel), job.classifier)
    x = (found.x + window.left).clip(0, width - 1e-3)
    y = (found.y + window.top).clip(0, height - 1e-3)
    own = (core.left <= x) & (x < core.right) & (core.top <= y) & (y < core.bottom)
    return found._replace(x=x, y=y).take(own & job.tissue.covers(np.column_stack([x, y]), job.size))


def _checked(result: Any, classifier: NucleiClassifier) -> Nuclei:
    try:
        x, y, classes, features = Nuclei(*result)
        x = np.asarray(x, np.float64)
        y = np.asarray(y, np.float64)
        classes = np.asarray(classes, object)
        if x.ndim == 1 and x.shape == y.shape == classes.shape and np.isfinite(x + y).all():
            return Nuclei(x, y, classes, features)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{type(classifier).__name__} must return x, y and classes: finite, and equally long.")


def _joined(parts: Sequence[Nuclei]) -> Nuclei:
    columns = list(zip(*(part for part in parts if len(part.x)), strict=True))
    if not columns:
        return Nuclei(np.empty(0), np.empty(0), np.empty(0, object))
    x, y, classes = map(np.concatenate, columns[:3])
    return Nuclei(x, y, classes, None if columns[3][0] is None else np.concatenate(columns[3]))
