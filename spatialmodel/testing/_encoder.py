"""The check of encoders."""

import numpy as np

from .. import datasets
from ..histology.encoder import SQUARE, Encoder
from ._rules import pure_call, require, require_array, require_instance

_ROWS = 12
_COLUMNS = 20


def check_encoder(encoder: Encoder, microns_per_pixel: float = 1.0) -> None:
    """Check that an encoder describes each square of a tile in its place, and tells tissue from glass.

    Parameters
    ----------
    microns_per_pixel
        The scale of the simulated scan that the encoder is asked about.

    Examples
    --------
    >>> sm.testing.check_encoder(sm.histology.Texture())
    """
    require_instance(encoder, Encoder)
    resolution = encoder.resolution(microns_per_pixel)
    require(0 < resolution < np.inf, "resolution must return a size in µm.")
    side = max(1, round(SQUARE / resolution))
    nuclei = datasets.nuclei(datasets.tissue(36, 10, layout="square"), 40)
    tile = datasets.he_image(nuclei, SQUARE / side)[6 * side :, 6 * side :][: _ROWS * side, : _COLUMNS * side]
    tile = tile.copy()
    tile[:, _COLUMNS // 2 * side :] = 245
    features = pure_call("encode", encoder.encode, tile, side)
    require(np.ndim(features) == 3, "encode must return rows × columns × features.")
    require_array(features, (_ROWS, _COLUMNS, features.shape[2]), "The features")
    spread = features.std(axis=(0, 1)) + 1e-9
    across, down = (
        np.linalg.norm((first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))) / spread)
        for first, second in (np.split(features, 2, axis=axis) for axis in (1, 0))
    )
    require(
        across > 2 * down, "The features must tell the tissue on a tile's left from the glass on its right."
    )
    smaller = encoder.encode(tile[: 5 * side, : 7 * side], side)
    require_array(smaller, (5, 7, features.shape[2]), "The features of a smaller tile")
