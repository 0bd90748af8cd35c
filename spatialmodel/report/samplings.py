"""Where a panel's layers have their values: at its locations, or at the pixels of an upsampled map."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.elements import apply_affine
from ..data.tissue import Tissue
from ..display.panels import Panel
from ..results import slots
from ..spatial.graph import Spacing
from .layers import Layer
from .packing import coded, deflated, planes
from .places import Places


@dataclass(frozen=True)
class Sampling:
    """Points from the panel's corner, which become at most `most` places."""

    points: np.ndarray
    spacing: Spacing
    most: float
    #: A layer's value at each point.
    read: Callable[[Layer], np.ndarray]

    @classmethod
    def of_locations(cls, tissue: Tissue, panel: Panel, most: float) -> "Sampling":
        points = panel.points - panel.bounds[0]
        return cls(points, panel.spacing, most, lambda layer: layer.read(tissue.table, panel.rows))

    @classmethod
    def of_raster(cls, tissue: Tissue, panel: Panel, most: float, key: str) -> "Sampling | None":
        """The pixels of the upsampled maps under `key`, if the panel's section has them."""
        names = slots.stored(tissue.table, key).estimates["raster"].to_series()
        name = names.get(panel.section, names.iloc[0] if len(tissue.named_sections.categories) == 1 else None)
        if name not in tissue.names("images") or (affine := tissue.affine(name, panel.section)) is None:
            return None
        pixels = tissue.data[name].to_numpy()
        rows, columns = np.nonzero(np.isfinite(pixels[0]))
        to_frame = panel.frame @ affine
        points = apply_affine(to_frame, np.column_stack([columns, rows]) + 0.5) - panel.bounds[0]
        inside = (points >= 0).all(axis=1)
        if not inside.any():
            return None
        maps = pixels[:, rows[inside], columns[inside]]
        spacing = Spacing(float(np.sqrt(abs(np.linalg.det(to_frame)))), "square")

        def read(layer: Layer) -> np.ndarray:
            return maps.argmax(axis=0) if layer.names else maps[layer.column]

        return cls(points[inside], spacing, most, read)

    @cached_property
    def places(self) -> Places:
        return Places.of(self.points, self.spacing, self.most)

    @property
    def merged_side(self) -> float | None:
        return self.places.side if len(self.points) > self.most else None

    def packed_places(self) -> bytes:
        return self.places.packed()

    def packed(self, layer: Layer) -> bytes:
        """A layer's code at each place."""
        values = self.read(layer)
        if layer.names:
            return deflated(planes(self.places.labels(values) + 1, "<u2"))
        if layer.limits is not None:
            # A wild value must not take all the codes from the others.
            low, high = layer.limits
            values = np.clip(values, low - 3 * (high - low), high + 3 * (high - low))
        return deflated(coded(self.places.means(values)[None]))
