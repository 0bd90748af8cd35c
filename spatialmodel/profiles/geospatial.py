"""Reads a tissue's coordinates, sections and graph."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ..core.errors import InputError
from ..core.interfaces import DataProfile, View
from ..core.runtime import Runtime
from ..data.tissue import Tissue
from ..spatial.layout import Layout


@dataclass(frozen=True)
class Geospatial(DataProfile):
    """Coordinates, sections and a symmetric neighbour graph, as a `Layout`.

    Parameters
    ----------
    graph_key
        An `obsp` entry to use as the graph, such as squidpy's `spatial_connectivities`. It is made
        symmetric and cut between sections. By default the graph is built from the coordinates.
    """

    name: ClassVar[str] = "geospatial"
    graph_key: str | None = None

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Layout]:
        sections = tissue.sections
        given = None if self.graph_key is None else _stored_graph(tissue, self.graph_key)
        layout = Layout(
            tissue.coordinates, sections.codes.astype(np.int32), tuple(sections.categories), given
        )
        return View(layout)


def _stored_graph(tissue: Tissue, key: str) -> sp.csr_array:
    if key not in tissue.table.obsp:
        raise InputError(f"obsp has no graph {key!r}.")
    graph = sp.csr_array(tissue.table.obsp[key])
    return graph if tissue.rows is None else graph[tissue.rows][:, tissue.rows]
