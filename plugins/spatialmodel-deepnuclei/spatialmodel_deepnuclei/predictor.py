"""Runs a trained network on a tile, and reads nuclei off its maps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional as F

from .network import STRIDE, Network, as_batch, best_device

# The side of the square in which a peak is the highest: 1.3 µm each way at the usual resolution.
_WINDOW = 5


class Settings(NamedTuple):
    """All that is stored beside the weights."""

    encoder: str
    classes: list[str]
    #: The µm per pixel at which the network reads.
    resolution: float
    #: The least height of a peak that is a nucleus.
    threshold: float


class Prediction(NamedTuple):
    """Probabilities on a grid over one tile."""

    centre: np.ndarray
    #: Classes × height × width.
    classes: np.ndarray
    #: The width and height of one cell of the grid, in the tile's pixels.
    cell: np.ndarray
    settings: Settings

    def peaks(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres, as (x, y) in the tile's pixels, and their heights."""
        highest = self.centre == ndimage.maximum_filter(self.centre, _WINDOW)
        row, column = np.nonzero(highest & (self.centre > threshold))
        return (np.column_stack([column, row]) + 0.5) * self.cell, self.centre[row, column]

    def classes_at(self, points: np.ndarray) -> np.ndarray:
        column, row = np.clip(points / self.cell, 0, np.subtract(self.centre.shape[::-1], 1)).astype(int).T
        return np.array(self.settings.classes, dtype=object)[self.classes[:, row, column].argmax(axis=0)]


@dataclass(frozen=True)
class Predictor:
    network: Network
    settings: Settings

    def predict(self, tile: np.ndarray, microns_per_pixel: float, views: int) -> Prediction:
        """Average the maps of a tile's first few turns and mirror images."""
        # Moved here, not on loading, so that each worker of a cluster uses its own device.
        network = self.network.to(best_device())
        zoom = microns_per_pixel / self.settings.resolution
        size = [STRIDE * max(1, round(side * zoom / STRIDE)) for side in tile.shape[:2]]
        image = as_batch(tile).to(network.mean.device)
        image = F.interpolate(image, size, mode="bilinear", antialias=True)
        with torch.inference_mode():
            mean = torch.stack([_view(network, image, view) for view in range(views)]).mean(dim=0)[0].cpu()
        cell = np.divide(tile.shape[1::-1], mean.shape[:0:-1])
        return Prediction(mean[0].numpy(), mean[1:].numpy(), cell, self.settings)


def _view(network: Network, image: torch.Tensor, view: int) -> torch.Tensor:
    turns = (0, 2, 1, 3)[view % 4]
    mirror = [3] * ((view // 2 + view // 4) % 2)
    maps = network(image.rot90(turns, (2, 3)).flip(mirror))
    probabilities = torch.cat([maps.centre.sigmoid(), maps.classes.softmax(dim=1)], dim=1)
    return probabilities.flip(mirror).rot90(-turns, (2, 3))
