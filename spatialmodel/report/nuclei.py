"""The nuclei that lie on a panel."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..data.elements import apply_affine
from ..data.tissue import Tissue
from ..display.panels import Panel
from .packing import deflated, planes
from .places import Places

_RADIUS_MICRONS = 4.5


@dataclass(frozen=True)
class Nuclei:
    """Every `stride`-th nucleus, from the panel's corner."""

    points: np.ndarray
    classes: pd.Categorical
    radius: float
    stride: int

    @classmethod
    def of(cls, tissue: Tissue, panel: Panel, most: float, microns: float | None) -> "Nuclei | None":
        if tissue.element("nuclei", panel.section) not in tissue.names("points"):
            return None
        if (found := tissue.points("nuclei", panel.section)) is None:
            return None
        if "section" in found and len(tissue.named_sections.categories) > 1:
            found = found[found["section"].astype(str) == panel.section]
        size = np.ptp(panel.bounds, axis=0)
        points = apply_affine(panel.frame, found[["x", "y"]].to_numpy()) - panel.bounds[0]
        inside = np.flatnonzero(((points >= 0) & (points <= size)).all(axis=1))
        if not len(inside):
            return None
        stride = max(1, math.ceil(len(inside) / most))
        classes = pd.Categorical(found.get("nucleus_class", ["nucleus"] * len(found))).rename_categories(str)
        radius = _RADIUS_MICRONS / microns if microns else 0.3 * np.sqrt(size.prod() / len(inside))
        return cls(points[inside[::stride]], classes[inside[::stride]], radius, stride)

    def assets(self) -> dict[str, bytes]:
        places = Places.each(self.points, self.radius)
        codes = places.labels(self.classes.codes.astype(np.int32)) + 1
        return {"places-nuclei": places.packed(), "nuclei": deflated(planes(codes, "<u2"))}
