"""The distance from each location to the border of some domains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError, listing, require_integer
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Model, View
from ...core.runtime import Runtime
from ...data.labels import MAX_LEVELS, labelled, read_labels
from ...data.tissue import Tissue
from ...profiles.geospatial import Geospatial
from ...spatial.distance import signed_distance
from ...spatial.fragments import nearest, tissue_pieces
from ...spatial.layout import Layout
from ...spatial.shapes import pieces
from ...spatial.units import length_factors


class Division(NamedTuple):
    """The two sides of a border, and how long each section's unit is."""

    inside: np.ndarray
    #: False where a location has no label, and so no known side.
    known: np.ndarray
    factors: np.ndarray
    unit: str
    #: What a note calls each section.
    names: list[str]


@dataclass(frozen=True)
class Sides(DataProfile):
    """Which locations have one of the labels `to` in `obs[groupby]`, as a `Division`."""

    name: ClassVar[str] = "sides"
    to: Sequence[str] = ()
    groupby: str = "domain"

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Division]:
        labels = read_labels(tissue, self.groupby, MAX_LEVELS)
        unknown = [name for name in self.to if name not in labels.categories]
        if learnt is None and (unknown or not self.to):
            raise InputError(
                f"to must name labels of obs[{self.groupby!r}], not {listing(unknown)}. "
                f"There are {listing(labels.categories, most=30)}."
            )
        factors, unit = length_factors(tissue)
        if learnt is not None and learnt.attrs["unit"] != unit:
            if learnt.attrs["unit"] == "µm":
                raise InputError(
                    "The fit's distances are in µm, and this table's scale is not known. State it in "
                    "uns['microns_per_unit'], or run sm.tl.distance on this table."
                )
            factors, unit = np.ones(len(factors)), learnt.attrs["unit"]
        names = list(tissue.named_sections.categories)
        if len(names) == 1 and tissue.section_key is None:
            names = [tissue.library_id() or names[0]]
        division = Division(labels.isin(self.to), labelled(tissue, self.groupby), factors, unit, names)
        return View(division, xr.Dataset(attrs={"unit": unit}))


@dataclass(frozen=True)
class BorderDistance(Model):
    """The signed distance to the border of some domains. `tl.distance` explains the settings."""

    name: ClassVar[str] = "border_distance"
    result_kind: ClassVar[str] = "distance"
    default_inference: ClassVar[Any] = "direct"
    default_key: ClassVar[str] = "distance"

    to: Sequence[str] = ()
    groupby: str = "domain"
    min_island: int = 0
    graph_key: str | None = None

    def __post_init__(self) -> None:
        require_integer("min_island", self.min_island, 0)

    @property
    def builds_on(self) -> Sequence[str]:
        return [self.groupby]

    def profiles(self) -> Mapping[str, DataProfile]:
        return {"sides": Sides(self.to, self.groupby), "geospatial": Geospatial(self.graph_key)}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> tuple[Division, Layout]:
        return views["sides"], views["geospatial"]

    def compute(self, problem: tuple[Division, Layout], runtime: Runtime) -> np.ndarray:
        distances = self._distances(*problem)
        if np.isnan(distances).all():
            raise InputError(
                f"{listing(self.to)} borders no other label of obs[{self.groupby!r}]. The tissue's edge is "
                "no border, nor is a gap, and locations without a label lie on neither side: give them one "
                "if they should."
            )
        return self._reported(distances, *problem, runtime)

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        """Measure from this table's own border, in the fit's unit. Without one, the distances are missing."""
        problem = self.prepare(views, runtime)
        return self.summarize(problem, self._reported(self._distances(*problem), *problem, runtime))

    def summarize(self, problem: tuple[Division, Layout], result: np.ndarray) -> Mapping[str, xr.Dataset]:
        division = problem[0]
        variables = {"value": ("location", result), "inside": ("location", division.inside)}
        return {"estimates": xr.Dataset(variables, attrs={"unit": division.unit, "from_counts": False})}

    def _distances(self, division: Division, layout: Layout) -> np.ndarray:
        tissue_piece = tissue_pieces(layout)
        inside = _from_nearest(division.inside, division.known, layout.coordinates, tissue_piece)
        if self.min_island > 1:
            piece = pieces(inside, layout.graph)
            is_large = np.bincount(piece)[piece] >= self.min_island
            inside = _from_nearest(inside, is_large, layout.coordinates, tissue_piece)
        return signed_distance(layout, inside)

    def _reported(
        self, distances: np.ndarray, division: Division, layout: Layout, runtime: Runtime
    ) -> np.ndarray:
        """The labelled locations' distances in the unit, with a note on those that are missing."""
        missing = np.isnan(distances)
        has_border = np.bincount(layout.sections, ~missing) > 0
        if len(borderless := np.flatnonzero(~has_border)):
            names = listing(division.names[section] for section in borderless)
            runtime.note(f"{listing(self.to)} has no border in {names}, whose distances are missing.")
        if n_apart := np.count_nonzero(missing & has_border[layout.sections]):
            runtime.note(
                f"{n_apart:,} locations lie in separate pieces of tissue where {listing(self.to)} has no "
                "border. No distance is measured across a gap, so theirs are missing."
            )
        return np.where(division.known, distances * division.factors[layout.sections], np.nan)


def _from_nearest(inside: np.ndarray, known: np.ndarray, points: np.ndarray, piece: np.ndarray) -> np.ndarray:
    """Give the locations that are not `known` the side of the nearest one in their `piece` that is."""
    inside = inside.copy()
    for rows in pd.Series(piece).groupby(piece).indices.values():
        sources = rows[known[rows]]
        gaps = rows[~known[rows]]
        if len(sources) and len(gaps):
            inside[gaps] = inside[sources[nearest(points[sources], points[gaps])[1]]]
    return inside
