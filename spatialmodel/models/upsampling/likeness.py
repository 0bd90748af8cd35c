"""Compares a new slide with the tissue that a fit has seen: on what scale to read it, and what is foreign."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ...histology.appearance import Scaling, averaging, centres
from .canvas import Canvas


class Likeness(NamedTuple):
    #: What gives the slide's features the meaning that they had in learning.
    scaling: Scaling
    #: Marks the squares that resemble nothing that was seen.
    foreign: np.ndarray


def remember(canvases: Sequence[Canvas], rng: np.random.Generator) -> xr.Dataset:
    """A sample of the slides' patches, and how far one usually is from the most similar other one."""
    defaults = canvases[0].defaults
    parts = [_patches(canvas) for canvas in canvases]
    patches = np.vstack([c.scaling.applied(part) for c, (_, part) in zip(canvases, parts, strict=True)])
    # A third coordinate keeps the sections apart.
    places = np.vstack([np.insert(at, 2, 1e6 * i, axis=1) for i, (at, _) in enumerate(parts)])
    chosen = rng.permutation(len(patches))[: defaults.n_patches]
    seen = patches[chosen]
    distances = cdist(seen, seen)
    overlap = cdist(places[chosen], places[chosen]) < 2 * defaults.patch
    nearest = np.where(overlap, distances.max(), distances).min(axis=1)
    usual, rare = np.quantile(nearest, [0.9, 0.995])
    return xr.Dataset(
        {
            "seen": (("patch", "feature"), seen),
            "usual_distance": usual,
            "furthest_distance": max(defaults.foreign * usual, rare),
            "mean": (("slide", "feature"), np.array([canvas.scaling.mean for canvas in canvases])),
            "spread": (("slide", "feature"), np.array([canvas.scaling.spread for canvas in canvases])),
        }
    )


def compare(canvas: Canvas, learnt: xr.Dataset) -> Likeness:
    """Read the slide as one that was stained like an earlier one, or else as one of like composition."""
    from sklearn.metrics import pairwise_distances_argmin_min

    defaults = canvas.defaults
    places, patches = _patches(canvas)
    sample = patches[:: 1 + len(patches) // defaults.n_patches]
    seen = learnt["seen"].to_numpy()

    def distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin_min(points, others)[1]

    def misfit(scaling: Scaling) -> float:
        return float(np.median(distances(scaling.applied(sample.copy()), seen)))

    scalings = list(map(Scaling, learnt["mean"].to_numpy(), learnt["spread"].to_numpy()))
    # On its own scale any tissue comes near, so that is used only if each slide has the other's tissues.
    own = canvas.scaling.applied(sample.copy())
    both_ways = max(np.quantile(distances(own, seen), 0.75), np.quantile(distances(seen, own), 0.75))
    if both_ways < defaults.same_tissues * learnt["usual_distance"]:
        scalings.append(canvas.scaling)
    scaling = min(scalings, key=misfit)
    foreign = distances(scaling.applied(patches), seen) > float(learnt["furthest_distance"])
    return Likeness(scaling, foreign[KDTree(places).query(centres(canvas.squares))[1]])


def _patches(canvas: Canvas) -> tuple[np.ndarray, np.ndarray]:
    """The places of overlapping discs on the tissue, and their mean features."""
    on_tissue = canvas.squares & canvas.tissue
    if on_tissue.sum() < canvas.squares.sum() / 2:  # The spots know better than the picture.
        on_tissue = canvas.squares
    middles = centres(on_tissue)
    _, first = np.unique(middles // canvas.defaults.patch_step, axis=0, return_index=True)
    means = averaging(middles[first], on_tissue, canvas.defaults.patch)
    return middles[first], means @ canvas.features[on_tissue[canvas.squares]]
