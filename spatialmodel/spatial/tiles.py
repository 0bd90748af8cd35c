"""A sample of a section in which locations keep their neighbours."""

import numpy as np

#: A tile is at least some 30 cells across, so that most of its locations are far from its edge.
LEAST_TILE = 750
#: Beyond this many, larger tiles teach more than further ones.
MOST_TILES = 16


def sample_tiles(coordinates: np.ndarray, n_wanted: int, rng: np.random.Generator) -> np.ndarray:
    """Return the ascending rows of about `n_wanted` locations, which form round tiles.

    The section is cut into boxes that hold equally many locations, and each gives one tile around a random
    location. So the tiles cover all parts of the section, and fall in step with no pattern in it.
    Unlike `patches.sample_patches`, it needs no counts and takes a seed, and its tiles never overlap.
    """
    rows = np.arange(len(coordinates))
    if len(rows) <= n_wanted:
        return rows
    n_tiles = int(np.clip(n_wanted // LEAST_TILE, 1, MOST_TILES))
    tiles = []
    for box in _boxes(coordinates, rows, n_tiles):
        distance = np.square(coordinates[box] - coordinates[rng.choice(box)]).sum(axis=1)
        tiles.append(box[np.argsort(distance, kind="stable")[: n_wanted // n_tiles]])
    return np.sort(np.concatenate(tiles))


def _boxes(coordinates: np.ndarray, rows: np.ndarray, n_boxes: int) -> list[np.ndarray]:
    """Cut `rows` across their longest side, again and again."""
    if n_boxes == 1:
        return [rows]
    longest = np.ptp(coordinates[rows], axis=0).argmax()
    ordered = rows[np.argsort(coordinates[rows, longest], kind="stable")]
    n_left = n_boxes // 2
    left, right = np.split(ordered, [len(rows) * n_left // n_boxes])
    return _boxes(coordinates, left, n_left) + _boxes(coordinates, right, n_boxes - n_left)
