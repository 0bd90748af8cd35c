"""One panel as the page gets it: a description, and assets that are fetched by name."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import get
from ..core.tissue import Tissue
from ..core.tissue_elements import apply_affine
from ..display.panels import Panel, panels_of
from ..spatial.units import microns_per_unit
from .landmarks import domain_tags, zone_positions
from .packing import coded, deflated, planes
from .places import Places
from .plan import Plan
from .results import length
from .scan import Scan

_NUCLEUS_MICRONS = 4.5


class Summary(NamedTuple):
    """What is kept of a sheet once its section has left the memory."""

    description: dict[str, Any]
    section: str
    n_locations: int
    lattice: str
    #: The number of locations in each domain, and the sum of their confidence.
    sizes: np.ndarray
    confidence: np.ndarray
    n_in_zones: int
    zones: pd.DataFrame
    assets: dict[str, bytes]


@dataclass(frozen=True)
class Sheet:
    """A panel of a tissue, drawn to a plan. `share` is its part of its section's budget."""

    tissue: Tissue
    panel: Panel
    plan: Plan
    share: float
    zones: pd.DataFrame

    def summary(self, with_assets: bool) -> Summary:
        sizes = confidence = np.zeros(0)
        tags, zones, n_in_zones = [], self.zones, 0
        if (key := self.plan.domain_key) is not None:
            layers = {layer.id: layer for layer in self.plan.layers}
            codes = layers["domains"].read(self.tissue.table)
            tags = domain_tags(self.panel, codes)
            rows = self.panel.rows[codes[self.panel.rows] >= 0]
            n_domains = len(layers["domains"].names)
            sizes = np.bincount(codes[rows], minlength=n_domains)
            weights = np.nan_to_num(layers["confidence"].read(self.tissue.table, rows))
            confidence = np.bincount(codes[rows], weights, n_domains)
            n_in_zones = int((layers["zones"].read(self.tissue.table, rows) > 0).sum())
            zones = zone_positions(self.panel, self.tissue.obs(f"{key}_zone_id"), zones)
        width, height = np.ptp(self.panel.bounds, axis=0).tolist()
        description = {
            "title": self.panel.title,
            "width": width,
            "height": height,
            "pitch": self.panel.spacing.pitch,
            "isLattice": self.panel.spacing.lattice != "irregular",
            "microns": self._microns,
            "scan": self._scan and self._scan.describe(),
            "tags": tags,
            "zones": zones.filter(["zone", "x", "y"]).to_dict("records"),
            "nuclei": None if self._nuclei is None else self._nuclei["class"].cat.categories.tolist(),
            "reduced": self._reductions(),
        }
        assets = dict(self._all_assets()) if with_assets else {}
        counted = (len(self.panel.rows), self.panel.spacing.lattice, sizes, confidence, n_in_zones)
        return Summary(description, self.panel.section, *counted, zones, assets)

    def asset(self, name: str) -> bytes:
        """Make the asset of this name. A name that the sheet lacks is a `KeyError`."""
        if tile := re.fullmatch(r"([0-9]{1,2})-([0-9]{1,4})-([0-9]{1,4})\.jpg", name):
            if self._scan is not None:
                return self._scan.tile(*map(int, tile.groups()))
        elif name in ("places-fine", "places-coarse"):
            return self._places[name.removeprefix("places-")].packed()
        elif name in ("places-nuclei", "nuclei") and self._nuclei is not None:
            return self._nuclei_assets[name]
        elif numbered := re.fullmatch(r"(layer|genes)-([0-9]{1,7})", name):
            number = int(numbered[2])
            if numbered[1] == "layer" and number < len(self.plan.layers):
                return self._layer(number)
            if numbered[1] == "genes" and number < self.plan.genes.n_blocks:
                size = self.plan.genes.per_block
                return deflated(self._genes(slice(number * size, (number + 1) * size)))
        raise KeyError(name)

    def _all_assets(self) -> Iterator[tuple[str, bytes]]:
        names = ["places-fine", "places-coarse", *(f"layer-{n}" for n in range(len(self.plan.layers)))]
        yield from ((name, self.asset(name)) for name in names)
        if self._nuclei is not None:
            yield from self._nuclei_assets.items()
        if self._scan is not None:
            yield from self._scan.tiles()
        if self.plan.genes.n_mapped:
            codes, size = self._genes(slice(None)), self.plan.genes.per_block
            for number in range(self.plan.genes.n_blocks):
                yield f"genes-{number}", deflated(codes[number * size : (number + 1) * size])

    def _layer(self, number: int) -> bytes:
        layer = self.plan.layers[number]
        places = self._places[layer.places]
        values = layer.read(self.tissue.table, self.panel.rows)
        if layer.limits is None:
            return deflated(planes(places.labels(values) + 1, "<u2"))
        # A wild value must not take all the codes from the others.
        low, high = layer.limits
        values = np.clip(values, low - 3 * (high - low), high + 3 * (high - low))
        return deflated(coded(places.means(values)[None]))

    def _genes(self, ranks: slice) -> np.ndarray:
        return self.plan.genes.codes(self.tissue, self.panel.rows, self._places["coarse"], ranks)

    def _reductions(self) -> dict[str, str]:
        """What each kind of place lost to the budget, in words."""
        notes = {}
        for name, most in (("fine", self.plan.fine), ("coarse", self.plan.coarse)):
            if len(self.panel.rows) > self.share * most and (side := self._places[name].side):
                notes[name] = f"Locations are merged into squares of {length(side, self._microns)}."
        if self._nuclei is not None and len(self._nuclei) > self.share * self.plan.nuclei:
            notes["nuclei"] = f"One nucleus in {self._nuclei_stride} is drawn."
        return notes

    @cached_property
    def _places(self) -> dict[str, Places]:
        points = self.panel.points - self.panel.bounds[0]
        fine = Places.of(points, self.panel.spacing, self.share * self.plan.fine)
        if len(fine) <= self.share * self.plan.coarse:
            return {"fine": fine, "coarse": fine}
        return {"fine": fine, "coarse": Places.of(points, self.panel.spacing, self.share * self.plan.coarse)}

    @cached_property
    def _scan(self) -> Scan | None:
        return Scan.of(self.panel, self.share * self.plan.pixels) if self.panel.pictures else None

    @cached_property
    def _microns(self) -> float | None:
        scale = microns_per_unit(self.tissue, self.panel.section)
        return scale.microns if scale else None

    @cached_property
    def _nuclei(self) -> pd.DataFrame | None:
        """The nuclei on the panel: `x` and `y` from its corner, and `class`."""
        if self.tissue.element("nuclei", self.panel.section) not in self.tissue.names("points"):
            return None
        if (found := self.tissue.points("nuclei", self.panel.section)) is None:
            return None
        if "section" in found and (own := found["section"].astype(str) == self.panel.section).any():
            found = found[own]
        points = apply_affine(self.panel.frame, found[["x", "y"]].to_numpy()) - self.panel.bounds[0]
        inside = ((points >= 0) & (points <= np.ptp(self.panel.bounds, axis=0))).all(axis=1)
        classes = found.get("nucleus_class", pd.Series("nucleus", found.index)).astype("category")
        nuclei = pd.DataFrame(points, columns=["x", "y"])
        nuclei["class"] = classes.cat.rename_categories(str).array
        return nuclei[inside] if inside.any() else None

    @property
    def _nuclei_stride(self) -> int:
        assert self._nuclei is not None
        return max(1, math.ceil(len(self._nuclei) / (self.share * self.plan.nuclei)))

    @cached_property
    def _nuclei_assets(self) -> dict[str, bytes]:
        assert self._nuclei is not None
        drawn = self._nuclei.iloc[:: self._nuclei_stride]
        spaced = 0.3 * np.sqrt(np.ptp(self.panel.bounds, axis=0).prod() / len(self._nuclei))
        radius = _NUCLEUS_MICRONS / self._microns if self._microns else spaced
        places = Places.each(drawn[["x", "y"]].to_numpy(), radius)
        codes = places.labels(drawn["class"].cat.codes.to_numpy(np.int32)) + 1
        return {"places-nuclei": places.packed(), "nuclei": deflated(planes(codes, "<u2"))}


def sheets_of(tissue: Tissue, plan: Plan) -> list[Sheet]:
    """A sheet for each of the tissue's panels."""
    panels = panels_of(tissue)
    sections = pd.Series([panel.section for panel in panels])
    shares = 1 / sections.map(sections.value_counts())
    zones = get.zones(tissue, key=plan.domain_key) if plan.domain_key else pd.DataFrame()
    return [Sheet(tissue, panel, plan, share, zones) for panel, share in zip(panels, shares, strict=True)]
