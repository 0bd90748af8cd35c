"""Random crops of annotated tiles, with the maps that the network should give for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional as F

from .network import COARSEST, STRIDE, as_batch

#: The standard deviation of the bump on a nucleus's centre, in µm.
BUMP = 1.25
#: The side of a crop, in pixels at the network's resolution.
CROP = 192


class Example(NamedTuple):
    """One tile at its own resolution."""

    image: np.ndarray
    #: Nuclei × (x, y).
    points: np.ndarray
    #: Each nucleus's index among the classes, or -1 where it is not known.
    classes: np.ndarray
    #: True on nuclei, where they were outlined.
    inside: np.ndarray | None


class Batch(NamedTuple):
    images: Tensor
    centre: Tensor
    #: NaN for a tile without outlines.
    inside: Tensor
    #: The nearest nucleus's class, or -1.
    classes: Tensor


def draw_batch(
    examples: Sequence[Example], microns_per_pixel: float, resolution: float, rng: np.random.Generator
) -> Batch:
    """Crop, zoom, turn and recolour each example."""
    side = min(round(CROP * resolution / microns_per_pixel), *(min(e.image.shape[:2]) for e in examples))
    zoomed = side * microns_per_pixel / resolution * np.exp(rng.uniform(-0.18, 0.18))
    size = COARSEST * max(2, round(zoomed / COARSEST))
    crops = [_turn(_crop(example, side, size, microns_per_pixel, rng), rng) for example in examples]
    images, centre, inside, classes = (torch.cat(parts) for parts in zip(*crops, strict=True))
    return Batch(_recolour(images, rng), centre, inside, classes[:, 0])


def _crop(
    example: Example, side: int, size: int, microns_per_pixel: float, rng: np.random.Generator
) -> Batch:
    top, left = (int(rng.integers(extent - side + 1)) for extent in example.image.shape[:2])
    window = np.s_[top : top + side, left : left + side]
    n = size // STRIDE
    image = F.interpolate(as_batch(example.image[window]), size, mode="bilinear", antialias=True)
    inside = torch.full((1, 1, n, n), torch.nan)
    if example.inside is not None:
        inside = F.interpolate(torch.tensor(example.inside[window]).float()[None, None], n, mode="area")

    axis = (np.arange(n) + 0.5) * side / n
    pixels = np.stack(np.meshgrid(axis + left, axis + top), axis=-1)[None, None]
    bump = BUMP / microns_per_pixel
    distance, nearest = KDTree(example.points).query(pixels, distance_upper_bound=3.5 * bump)
    centre = torch.tensor(np.exp(-0.5 * (distance / bump) ** 2), dtype=torch.float32)
    return Batch(image, centre, inside, torch.tensor(np.append(example.classes, -1)[nearest]))


def _turn(crop: Batch, rng: np.random.Generator) -> Batch:
    turns = int(rng.integers(4))
    mirror = [3] * int(rng.integers(2))
    return Batch(*(part.rot90(turns, (2, 3)).flip(mirror) for part in crop))


def _recolour(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Vary the strength and hue of the stains, as they vary between laboratories."""
    n = len(images)
    strength = rng.lognormal(0, 0.2, (n, 1, 1)) * rng.lognormal(0, 0.07, (n, 3, 1))
    mixing = torch.tensor(strength * (np.eye(3) + rng.normal(0, 0.04, (n, 3, 3))), dtype=torch.float32)
    haze = torch.tensor(rng.normal(0, 0.03, (n, 3, 1, 1)), dtype=torch.float32)
    density = torch.einsum("nij,njyx->niyx", mixing, -images.clamp(min=0.01).log())
    return (-density - haze).exp().clamp(max=1)
