"""A column of labels as it is now, on the tissue that it divides."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.runtime import Runtime
from ..data.labels import MAX_LEVELS, labelled, read_labels
from ..data.tissue import Tissue
from ..profiles.geospatial import Geospatial
from ..results import slots
from ..results.inheritance import tissue_of
from ..spatial import shapes
from ..spatial.layout import Layout


@dataclass(frozen=True)
class Labelled:
    """The rows of a table that lie on tissue, and their labels."""

    tissue: Tissue
    key: str
    #: Text categories that all occur. Blank labels are missing.
    labels: pd.Categorical

    @classmethod
    def of(cls, data: Any, key: str, table_key: str | None, section_key: str | None) -> "Labelled":
        """Unless given, sections are those of the stored fits."""
        tissue = tissue_of(data, key, table_key, section_key)
        if not tissue.in_tissue.all():
            tissue = tissue.subset(tissue.in_tissue)
        known = labelled(tissue, key)
        if not known.any():
            raise InputError(f"obs[{key!r}] gives no location a label.")
        labels = read_labels(tissue, key, MAX_LEVELS)
        labels = pd.Categorical.from_codes(np.where(known, labels.codes, -1), labels.categories)
        return cls(tissue, key, labels.remove_unused_categories())

    @cached_property
    def codes(self) -> np.ndarray:
        return self.labels.codes.astype(np.int64)

    @property
    def rows(self) -> np.ndarray:
        """Each location's position in the table."""
        return self.tissue.own_rows(np.arange(self.tissue.table.n_obs))

    @property
    def names(self) -> pd.Index:
        return pd.Index(self.labels.categories, dtype=object, name="domain")

    @cached_property
    def fitted_with(self) -> dict[str, Any]:
        """The settings of the model that made the labels. Empty for the user's own."""
        table = self.tissue.table
        return slots.stored(table, self.key).settings["model"] if self.key in slots.stored_keys(table) else {}

    @cached_property
    def layout(self) -> Layout:
        """With the graph that the fit was given, while the table has it."""
        graph_key = self.fitted_with.get("graph_key")
        profile = Geospatial(graph_key if graph_key in self.tissue.table.obsp else None)
        return profile.extract(self.tissue, Runtime.current()).value

    @cached_property
    def pieces(self) -> np.ndarray:
        """A code for each location's connected area of one label, or of none."""
        return shapes.pieces(self.codes, self.layout.graph)

    @cached_property
    def piece_numbers(self) -> np.ndarray:
        """Each location's piece among those of its label in its section, from 1 for the largest."""
        own = {"code": self.codes, "section": self.layout.sections}
        members = pd.DataFrame(self.layout.coordinates[:, :2], columns=["x", "y"]).assign(**own)
        groups = members.groupby(self.pieces)
        # Equal sizes are ordered by place, so that the table's order cannot matter.
        pieces = groups.min().assign(n=-groups.size()).sort_values(["n", "y", "x"])
        return pieces.groupby(list(own)).cumcount().sort_index().to_numpy()[self.pieces] + 1
