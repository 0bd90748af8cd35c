"""The elements that a table's rows annotate, and how their frames relate to the table's coordinates."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from . import elements


@dataclass(frozen=True)
class Frames:
    """Where the annotated elements, or regions, lie."""

    #: The SpatialData. None for a bare table.
    data: Any
    #: Each row's region, its id there, and its field of view. None where the table does not say.
    regions: pd.Categorical | None
    ids: pd.Series | None
    fields: np.ndarray | None
    _affines: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    def element(self, region: str) -> Any:
        """The region's element, or None if it is not there."""
        return None if self.data is None else self.data.get(region)

    @cached_property
    def regions_are_fields(self) -> bool:
        if self.regions is None or self.fields is None:
            return False
        pairs = self.regions.codes.astype(np.int64) * (self.fields.max() + 1) + self.fields
        return len(pd.unique(pairs)) == len(self.regions.categories) == len(pd.unique(self.fields))

    @cached_property
    def _is_complete(self) -> bool:
        return self.regions is not None and all(
            self.element(name) is not None for name in self.regions.categories
        )

    @cached_property
    def field_moves(self) -> dict[str, np.ndarray]:
        """From each field's element to a coordinate system that all share, if the regions are fields."""
        if self.regions is None or not (self.regions_are_fields and self._is_complete):
            return {}
        systems = {name: elements.systems(self.element(name)) for name in self.regions.categories}
        shared = sorted(
            set.intersection(*map(set, systems.values())), key=lambda name: (name != "global", name)
        )
        return {name: own[shared[0]] for name, own in systems.items()} if shared else {}

    def with_fields_moved(self, stored: np.ndarray) -> np.ndarray:
        """Positions within each field, after the `field_moves`."""
        moved = stored.copy()
        for name, move in self.field_moves.items():
            rows = self.regions == name
            moved[rows, :2] = elements.apply_affine(move, stored[rows, :2])
        return moved

    def centres(self) -> np.ndarray:
        """Rows × 3: the coordinates of a table that stores none."""
        if self.regions is None or not self._is_complete:
            raise InputError("The table has no coordinates: put x and y in obsm['spatial'].")
        coordinates = np.zeros((len(self.regions), 3))
        for name in self.regions.categories:
            centres = self._own_centres(name)
            centres[:, :2] = elements.apply_affine(self._to_table(name, None), centres[:, :2])
            coordinates[self.regions == name, : centres.shape[1]] = centres
        return coordinates

    def systems(self, region: str, stored: np.ndarray | None) -> dict[str, np.ndarray]:
        """From the table's coordinates, `stored` or else the `centres`, to each of a region's systems."""
        back = np.linalg.inv(self._to_table(region, stored))
        return {name: move @ back for name, move in elements.systems(self.element(region)).items()}

    def _own_centres(self, region: str) -> np.ndarray:
        if self.ids is None:
            raise InputError(f"obs lacks the column with each row's id in {region!r}.")
        return elements.centres_of(self.element(region), self.ids[self.regions == region], region)

    def _to_table(self, region: str, stored: np.ndarray | None) -> np.ndarray:
        if region not in self._affines:
            if stored is not None:
                target = stored[self.regions == region, :2]
                affine = elements.fitted_affine(self._own_centres(region)[:, :2], target, region)
            elif region in self.field_moves:
                affine = self.field_moves[region]
            else:
                own = list(elements.systems(self.element(region)).values())
                affine = own[0] if len(own) == 1 else np.eye(3)
            self._affines[region] = affine
        return self._affines[region]
