"""Learns how the squares' features relate to the spots' values, and draws maps with that."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...histology.appearance import Scaling, averaging
from .canvas import Canvas
from .likeness import compare, remember
from .regression import beside_interpolation, compact_blocks, from_image_alone

DETAILED = "image detail"
INTERPOLATED = "interpolation only"
_PIECE = 16_384


def learn(
    canvases: Sequence[Canvas], values: Sequence[np.ndarray], rng: np.random.Generator
) -> tuple[xr.Dataset, xr.Dataset]:
    """Return what drawing needs, and each map's scores. `values` are each canvas's spots × maps, or NaN."""
    from sklearn.utils.extmath import randomized_svd

    defaults = canvases[0].defaults
    n_features = canvases[0].features.shape[1]
    mixing = rng.normal(0, n_features**-0.5, (n_features, defaults.n_rectifiers))
    pitch = np.median([canvas.spots.pitch for canvas in canvases if canvas.spots])
    learnt = xr.Dataset(
        {
            "mixing": (("feature", "rectifier"), mixing.astype(np.float32)),
            "offset": (
                "rectifier",
                rng.normal(0, defaults.rectifier_offset, defaults.n_rectifiers).astype(np.float32),
            ),
            "context": defaults.context * pitch,
        }
    )
    parts = [_spots_of(canvas, own, learnt) for canvas, own in zip(canvases, values, strict=True)]
    design, observed, points = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    if len(design) < defaults.min_spots:
        raise InputError(
            f"Only {len(design)} spots with values lie on an image; {defaults.min_spots} are needed."
        )
    sections = np.split(np.arange(len(design)), np.cumsum([len(part[0]) for part in parts])[:-1])
    centred = observed.copy()
    for rows in sections:
        design[rows] -= design[rows].mean(axis=0)
        centred[rows] -= centred[rows].mean(axis=0)
    # The features' variances then add up to 1, as does each map's.
    spread = design.std(axis=0)
    spread = np.where(spread > 1e-4, spread, np.inf) * np.sqrt(design.shape[1])
    varies = centred.std(axis=0) > 1e-9 * np.abs(observed).max(axis=0)
    unit = np.where(varies, centred.std(axis=0), 1)
    centred *= varies
    design /= spread
    centred /= unit
    n_directions = min(defaults.n_directions, *design.shape)
    directions = randomized_svd(design, n_directions, n_iter=1, random_state=0)[2].T
    design = design @ directions

    def blocks(most: int) -> list[np.ndarray]:
        return [block for rows in sections for block in compact_blocks(points, rows, most)]

    alone, joint = beside_interpolation(design, centred, points, blocks(defaults.block), defaults)
    weights, held_out = from_image_alone(
        design, centred, blocks(min(defaults.held_out_block, len(design) // defaults.n_folds)), defaults
    )
    correlation = _correlation(held_out, centred)
    evidence = joint.evidence - alone.evidence
    detailed = (evidence > defaults.least_evidence) & (correlation > 0)

    def for_squares(found: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        unscaled = directions @ found / spread[:, None] * unit
        return ("scale", "term", "map"), unscaled.reshape(2, -1, len(unit)).astype(np.float32)

    slack = defaults.overshoot * np.ptp(observed, axis=0)
    learnt = learnt.assign(
        detail=for_squares(joint.weights * detailed),
        prediction=for_squares(weights),
        level=("map", observed.mean(axis=0)),
        lowest=("map", observed.min(axis=0) - slack),
        highest=("map", observed.max(axis=0) + slack),
    )
    # The prediction's mean where it was learnt. Another slide's differs, with its share of each tissue.
    means = [_from_image(canvas, canvas.scaling, learnt, "prediction").mean(axis=0) for canvas in canvases]
    learnt = learnt.assign(centre=("map", np.mean(means, axis=0))).merge(remember(canvases, rng))
    scores = {
        "status": np.where(detailed, DETAILED, INTERPOLATED).astype(object),
        "r_held_out": correlation,
        "log_bayes_factor": evidence,
        "r2_interpolation": 1 - (alone.left_out**2).mean(axis=0),
        "r2_with_image": 1 - (joint.left_out**2).mean(axis=0),
    }
    return learnt, xr.Dataset({name: ("map", score) for name, score in scores.items()})


def upsampled(canvas: Canvas, values: np.ndarray, learnt: xr.Dataset) -> np.ndarray:
    """Squares × maps: the image's detail, and a smooth remainder that brings each spot to its value."""
    known = np.isfinite(values).all(axis=1)
    detail = _from_image(canvas, canvas.scaling, learnt, "detail")
    detail -= detail.mean(axis=0)
    maps = detail + canvas.interpolated((values - canvas.over_spots @ detail)[known], known)
    # Bounding a map moves the spots' means, which a second remainder restores.
    maps = maps.clip(learnt["lowest"].to_numpy(), learnt["highest"].to_numpy())
    return maps + canvas.interpolated((values - canvas.over_spots @ maps)[known], known)


def predicted(canvas: Canvas, learnt: xr.Dataset) -> np.ndarray:
    """Squares × maps from the image alone, with NaN on tissue of a kind that was never seen."""
    _require_same_features(canvas, learnt)
    if "seen" in learnt:
        scaling, foreign = compare(canvas, learnt)
        maps = _from_image(canvas, scaling, learnt, "prediction") - learnt["centre"].to_numpy()
        maps[foreign] = np.nan
    else:  # A fit that was saved without its tissue.
        maps = _from_image(canvas, canvas.scaling, learnt, "prediction")
        maps -= maps.mean(axis=0)
    return (maps + learnt["level"].to_numpy()).clip(learnt["lowest"].to_numpy(), learnt["highest"].to_numpy())


def _require_same_features(canvas: Canvas, learnt: xr.Dataset) -> None:
    if (given := canvas.features.shape[1]) != (expected := learnt.sizes["feature"]):
        raise InputError(f"The encoder gives {given} features, and the fit was learnt on {expected}.")


def _terms(canvas: Canvas, scaling: Scaling, learnt: xr.Dataset) -> Iterator[tuple[slice, np.ndarray]]:
    """The squares' features and their rectifiers, a piece at a time."""
    mixing = learnt["mixing"].to_numpy()
    offset = learnt["offset"].to_numpy()
    for start in range(0, len(canvas.features), _PIECE):
        rows = slice(start, start + _PIECE)
        features = scaling.applied(canvas.features[rows].copy())
        yield rows, np.hstack([features, np.maximum(features @ mixing + offset, 0)])


def _spots_of(canvas: Canvas, values: np.ndarray, learnt: xr.Dataset) -> tuple[np.ndarray, ...]:
    """The known spots' mean terms, in themselves and around them, their values, and their places."""
    assert canvas.spots is not None
    known = np.isfinite(values).all(axis=1)
    points = canvas.spots.points[known]
    radii = canvas.spots.radius, float(learnt["context"])
    means = [averaging(points, canvas.squares, radius).tocsc() for radius in radii]
    design = sum(
        np.hstack([mean[:, rows] @ terms for mean in means])
        for rows, terms in _terms(canvas, canvas.scaling, learnt)
    )
    return np.asarray(design, np.float64), values[known], points / canvas.spots.pitch


def _from_image(canvas: Canvas, scaling: Scaling, learnt: xr.Dataset, weights: str) -> np.ndarray:
    """Squares × maps, up to a constant for each map."""
    both = learnt[weights].to_numpy()
    own, around = np.concatenate([terms @ both for _, terms in _terms(canvas, scaling, learnt)], axis=1)
    return canvas.blurred(own, canvas.defaults.blur) + canvas.surroundings(around, float(learnt["context"]))


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each pair of columns. A constant one has none."""
    first = first - first.mean(axis=0)
    second = second - second.mean(axis=0)
    return (first * second).mean(axis=0) / (first.std(axis=0) * second.std(axis=0) + 1e-12)
