"""One panel as the page gets it: a description, and assets that are fetched by name."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import get
from ..data.tissue import Tissue
from ..display.panels import Panel, panels_of
from ..io.marks import mark_ids
from ..spatial.units import microns_per_unit
from .landmarks import domain_tags, zone_positions
from .layers import RASTER
from .nuclei import Nuclei
from .packing import deflated
from .pieces import pieces_on
from .plan import Plan
from .results import length
from .samplings import Sampling
from .scan import Scan
from .tallies import Counted, summed_probabilities


class Tally(NamedTuple):
    """A sheet's domains."""

    #: By the id of the layer: "domains", and "leaves" if there is a tree.
    counted: dict[str, Counted]
    probabilities: np.ndarray
    n_in_zones: int
    zones: pd.DataFrame
    pieces: pd.DataFrame


class Summary(NamedTuple):
    """What is kept of a sheet once its section has left the memory."""

    description: dict[str, Any]
    section: str
    n_locations: int
    lattice: str
    tally: Tally
    assets: dict[str, bytes]


class MarkedPlaces(NamedTuple):
    """The places that can be marked, and the row of the table that each stands for."""

    points: np.ndarray
    rows: np.ndarray


@dataclass(frozen=True)
class Sheet:
    """A panel of a tissue, drawn to a plan. `share` is its part of its section's budget."""

    tissue: Tissue
    panel: Panel
    plan: Plan
    share: float
    zones: pd.DataFrame
    #: Those of its section.
    pieces: pd.DataFrame

    def summary(self, with_assets: bool) -> Summary:
        panel = self.panel
        tally = self._tally()
        width, height = np.ptp(panel.bounds, axis=0).tolist()
        table = self.tissue.table
        description = {
            "title": panel.title,
            "donor": self._fact("donor"),
            "condition": self._fact("condition"),
            "width": width,
            "height": height,
            "pitch": panel.spacing.pitch,
            "isLattice": panel.spacing.lattice != "irregular",
            "microns": self._microns,
            "scan": self._scan and self._scan.describe(),
            "tags": {
                id: domain_tags(panel, partial(self.plan.by_id[id].read, table)) for id in tally.counted
            },
            "zones": tally.zones.filter(["zone", "x", "y"]).to_dict("records"),
            "nuclei": self._nuclei and self._nuclei.classes.categories.tolist(),
            "places": dict(self._reductions()),
        }
        assets = dict(self._all_assets()) if with_assets else {}
        return Summary(description, panel.section, len(panel.rows), panel.spacing.lattice, tally, assets)

    def asset(self, name: str) -> bytes:
        """Make the asset of this name. A name that the sheet lacks is a `KeyError`."""
        if self._scan and (tile := re.fullmatch(r"([0-9]{1,2})-([0-9]{1,4})-([0-9]{1,4})\.jpg", name)):
            return self._scan.tile(*map(int, tile.groups()))
        if (block := re.fullmatch(r"genes-([0-9]{1,7})", name)) and int(block[1]) < self.plan.genes.n_blocks:
            return deflated(self._genes(self.plan.genes.block(int(block[1]))))
        if self._nuclei and name.endswith("nuclei"):
            return self._nuclei.assets()[name]
        return self._makers[name]()

    @cached_property
    def marked_places(self) -> MarkedPlaces:
        places = self._samplings["marks"].places
        return MarkedPlaces(places.points, places.labels(self.panel.rows))

    def _all_assets(self) -> Iterator[tuple[str, bytes]]:
        yield from ((name, make()) for name, make in self._makers.items())
        if self._nuclei:
            yield from self._nuclei.assets().items()
        if self._scan:
            yield from self._scan.tiles()
        if self.plan.genes.n_mapped:
            codes = self._genes(slice(None))
            for number in range(self.plan.genes.n_blocks):
                yield f"genes-{number}", deflated(codes[self.plan.genes.block(number)])

    @property
    def _makers(self) -> dict[str, Callable[[], bytes]]:
        """How to make the assets of the places and of the layers."""
        makers: dict[str, Callable[[], bytes]] = {
            f"places-{name}": own.packed_places for name, own in self._samplings.items()
        }
        for number, layer in enumerate(self.plan.layers):
            if layer.places in self._samplings:
                makers[f"layer-{number}"] = partial(self._samplings[layer.places].packed, layer)
        return makers | {"ids": self._ids}

    def _ids(self) -> bytes:
        """What a file of marks calls the location at each place."""
        rows = np.flatnonzero(self.tissue.named_sections == self.panel.section)
        ids = mark_ids(self.tissue, rows)[np.searchsorted(rows, self.marked_places.rows)]
        return deflated(np.frombuffer(json.dumps(ids.tolist(), separators=(",", ":")).encode(), np.uint8))

    def _genes(self, ranks: slice) -> np.ndarray:
        return self.plan.genes.codes(self.tissue, self.panel.rows, self._samplings["coarse"].places, ranks)

    def _fact(self, role: str) -> str | None:
        """The sheet's donor or condition, if all its locations share one."""
        obs = self.tissue.table.obs
        if (column := self.plan.sample_columns.get(role)) not in obs:
            return None
        values = obs[column].iloc[self.panel.rows].dropna().unique()
        if len(values) != 1:
            return None
        return str(values[0]) if isinstance(values[0], str) else f"{column} {values[0]}".removesuffix(".0")

    def _tally(self) -> Tally:
        if self.plan.domain_key is None:
            return Tally({}, np.zeros((0, 0)), 0, self.zones, self.pieces)
        layers = self.plan.by_id
        table, rows = self.tissue.table, self.panel.rows
        counted: dict[str, Counted] = {
            id: Counted.of(layers[id], layers, table, rows) for id in ("domains", "leaves") if id in layers
        }
        pieces = pieces_on(self.tissue, self.panel, self.pieces) if len(self.pieces) else self.pieces
        tally = Tally(counted, summed_probabilities(layers, table, rows), 0, self.zones, pieces)
        if "zones" in layers:
            in_zone = (layers["zones"].read(table, rows) > 0) & (layers["domains"].read(table, rows) >= 0)
            zones = zone_positions(self.panel, self.tissue.obs(f"{self.plan.domain_key}_zone_id"), self.zones)
            tally = tally._replace(n_in_zones=int(in_zone.sum()), zones=zones)
        return tally

    def _reductions(self) -> Iterator[tuple[str, str]]:
        """The sheet's kinds of place, each with what it lost to the budget, in words."""
        for name, sampling in self._samplings.items():
            side = sampling.merged_side
            yield name, f"Values are merged into squares of {length(side, self._microns)}." if side else ""
        if self._nuclei:
            yield "nuclei", f"One nucleus in {self._nuclei.stride} is drawn." * (self._nuclei.stride > 1)

    @cached_property
    def _samplings(self) -> dict[str, Sampling]:
        budgets = {name: self.share * most for name, most in self.plan.most_places.items()}
        fine = Sampling.of_locations(self.tissue, self.panel, budgets.pop("fine"))
        found = {"fine": fine}
        for name in ("coarse", "marks"):
            most = budgets.pop(name)
            fits = len(fine.points) <= min(most, fine.most)
            found[name] = fine if fits else Sampling.of_locations(self.tissue, self.panel, most)
        for name, most in budgets.items():
            if raster := Sampling.of_raster(self.tissue, self.panel, most, name.removeprefix(RASTER)):
                found[name] = raster
        return found

    @cached_property
    def _scan(self) -> Scan | None:
        pixels = self.share * self.plan.pixels
        return Scan.of(self.panel, pixels, self.plan.with_slide) if self.panel.pictures else None

    @cached_property
    def _microns(self) -> float | None:
        scale = microns_per_unit(self.tissue, self.panel.section)
        return scale.microns if scale else None

    @cached_property
    def _nuclei(self) -> Nuclei | None:
        return Nuclei.of(self.tissue, self.panel, self.share * self.plan.nuclei, self._microns)


def sheets_of(tissue: Tissue, plan: Plan, known_pieces: Mapping[str, pd.DataFrame]) -> list[Sheet]:
    """A sheet for each of the tissue's panels. A table of tests may have no coordinates, and so no sheet."""
    if plan.domain_key is None and "spatial" not in tissue.table.obsm and tissue.data is tissue.table:
        return []
    panels = panels_of(tissue)
    sections = pd.Series([panel.section for panel in panels])
    shares = 1 / sections.map(sections.value_counts())
    zones = (
        get.zones(tissue, key=plan.domain_key)
        if plan.domain_key and "zones" in plan.by_id
        else pd.DataFrame()
    )
    pieces = pd.DataFrame(columns=["section"])
    if (key := plan.domain_key) and tissue.table.obs[key].notna().any():
        pieces = known_pieces[key] if key in known_pieces else get.domain_pieces(tissue, key=key)
    rows = pieces.groupby("section").indices
    return [
        Sheet(tissue, panel, plan, share, zones, pieces.iloc[rows.get(panel.section, [])])
        for panel, share in zip(panels, shares, strict=True)
    ]
