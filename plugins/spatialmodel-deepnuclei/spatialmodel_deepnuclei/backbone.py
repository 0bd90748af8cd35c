"""Runs a pretrained timm model over a tile, in overlapping crops of the size that it was trained on."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import spatialmodel as sm

from .network import as_batch, best_device

# The share of a crop, on each side, that only gives context: a network sees its padding there.
_BORDER = 1 / 8


@dataclass(frozen=True)
class Backbone:
    """A model that returns its stages' maps, and how it wants its input."""

    network: nn.Module
    size: int
    mean: Tensor
    std: Tensor

    @classmethod
    def load(cls, name: str, options: Mapping[str, Any]) -> "Backbone":
        try:
            network: Any = timm.create_model(_source(name), pretrained=True, features_only=True, **options)
        except Exception as error:  # timm raises its own errors, the hub's, torch's and the system's.
            cause = str(error).strip().partition("\n")[0]
            raise sm.InputError(f"timm could not load {name!r} for its feature maps: {cause}") from error
        settings = timm.data.resolve_model_data_config(network)
        mean, std = (torch.tensor(settings[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        return cls(network.eval(), options.get("img_size", settings["input_size"][-1]), mean, std)

    def describe(self, tile: np.ndarray, side: int) -> np.ndarray:
        """Rows × columns × features: every stage's map, averaged over each square of `side` pixels."""
        # Moved here, not on loading, so that each worker of a cluster uses its own device.
        device = best_device()
        self.network.to(device)
        across = max(1, round(self.size / side))
        border = round(_BORDER * across)
        core = across - 2 * border
        rows = tile.shape[0] // side
        columns = tile.shape[1] // side
        margins = [(border * side, (border + -length % core) * side) for length in (rows, columns)]
        image = as_batch(np.pad(tile, [*margins, (0, 0)], mode="symmetric"))
        image = ((image - self.mean) / self.std).to(device)
        inner = slice(border, border + core)
        cores = [
            self._maps(image[..., top * side :, left * side :], across, side)[inner, inner]
            for top, left in product(range(0, rows, core), range(0, columns, core))
        ]
        laid = np.reshape(cores, (-(-rows // core), -1, *cores[0].shape)).swapaxes(1, 2)
        return laid.reshape(len(laid) * core, -1, laid.shape[-1])[:rows, :columns]

    def _maps(self, image: Tensor, across: int, side: int) -> np.ndarray:
        """Describe the squares of the crop at an image's corner."""
        crop = image[..., : across * side, : across * side]
        crop = F.interpolate(crop, (self.size, self.size), mode="bilinear", antialias=True)
        maps = []
        with torch.inference_mode():
            for stage in self.network(crop.contiguous(memory_format=torch.channels_last)):
                # Crops are square, which tells apart the models that put their channels last.
                if stage.shape[2] != stage.shape[3]:
                    stage = stage.permute(0, 3, 1, 2)
                mode = "area" if stage.shape[2] >= across else "bilinear"
                maps.append(F.interpolate(stage.float(), (across, across), mode=mode))
        return torch.cat(maps, dim=1)[0].permute(1, 2, 0).cpu().numpy()


def _source(name: str) -> str:
    """timm's way to name a folder or a repository."""
    if (folder := Path(name).expanduser()).is_dir():
        return f"local-dir:{folder}"
    return f"hf-hub:{name}" if "/" in name and ":" not in name else name
