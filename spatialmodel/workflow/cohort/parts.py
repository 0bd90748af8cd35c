"""Divides a cohort into parts of whole sections, and cuts the sample from them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import anndata
import numpy as np
from anndata import AnnData
from scipy.spatial import KDTree

from ...data import elements
from ...data.labels import text_labels
from ...data.tissue import PART_KEY, Tissue
from ...io.stores.opening import SPATIAL_KINDS
from ...spatial.tiles import sample_tiles


@dataclass(frozen=True)
class Sampling:
    """How many locations the shared parameters are learnt from, and a part holds."""

    #: Ample for some thousands of parameters, and quick to fit. A smaller cohort is its own sample.
    least: int = 60_000
    #: Large sections get a larger sample, which still needs less memory than one of them does.
    share_of_a_section: float = 0.5
    #: However many sections there are, each gives a few tiles.
    least_of_each: int = 2_500
    #: Of each label that the user marked, a section gives this many marks, each amid that many locations.
    n_marks: int = 20
    around_a_mark: int = 30
    #: Marks that stand alone each tell something new, so it gives up to this many of those as well.
    n_clicks: int = 200

    def of_section(self, n_locations: int, n_sections: int) -> int:
        in_all = max(self.least, self.share_of_a_section * n_locations)
        return max(math.ceil(in_all / n_sections), self.least_of_each)

    def groups(self, sizes: Mapping[str, int]) -> list[list[str]]:
        """Join neighbours in a list into parts of like size, so that small sections share the fixed costs."""
        total = sum(sizes.values())
        even = total / math.ceil(total / self.least)
        groups: list[list[str]] = []
        filled = math.inf
        for name, size in sizes.items():
            if filled >= even or filled + size > self.least:
                groups.append([])
                filled = 0
            groups[-1].append(name)
            filled += size
        return groups

    def rows(self, tissue: Tissue, n_sections: int, marks: Sequence[str], seed: int) -> np.ndarray:
        """The ascending rows of a part that go into the sample. `marks` are columns of `obs`."""
        chosen = []
        for section in tissue.named_sections.categories:
            rng = np.random.default_rng([seed, *section.encode()])
            rows = np.flatnonzero((tissue.named_sections == section) & tissue.in_tissue)
            points = tissue.coordinates[rows]
            chosen.append(rows[sample_tiles(points, self.of_section(len(rows), n_sections), rng)])
            for column in marks:
                codes = text_labels(tissue.obs(column)).codes[rows]
                chosen += [rows[near] for near in self._around_marks(points, codes, rng)]
        return np.unique(np.concatenate(chosen))

    def _around_marks(self, points: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> Iterator[Any]:
        tree = KDTree(points)
        for code in np.unique(codes[codes >= 0]):
            marked = rng.permutation(np.flatnonzero(codes == code))[: self.least]
            near = tree.query(points[marked], min(self.around_a_mark, len(points)))[1].reshape(
                len(marked), -1
            )
            is_alone = (codes[near] == code).mean(axis=1) < 0.25
            yield np.concatenate([near[: self.n_marks], near[is_alone][: self.n_clicks]], axis=None)


SAMPLING = Sampling()


def section_sizes(tissue: Tissue) -> dict[str, int]:
    sections = tissue.named_sections
    return dict(zip(sections.categories, np.bincount(sections.codes).tolist(), strict=True))


def rows_of(table: AnnData, rows: Any) -> AnnData:
    """Some rows, in memory. Slicing would drop the other rows' categories, and with them their order."""
    with anndata.settings.override(remove_unused_categories=False):
        return table[rows].to_memory(copy=True)


def cut(tissue: Tissue, sections: Sequence[str]) -> Any:
    """A SpatialData of some sections: their rows of the table, and the elements that lie on them."""
    from spatialdata import SpatialData

    is_own = np.asarray(tissue.named_sections.isin(sections))
    is_ready = is_own.all() and not hasattr(tissue.table.X, "dask")
    table = tissue.table if is_ready else rows_of(tissue.table, is_own)
    table.uns[PART_KEY] = sections[0]
    own: set[str] = set()
    if tissue.regions is not None:
        annotated = table.uns["spatialdata_attrs"]
        regions = table.obs[annotated["region_key"]].astype("category").cat.remove_unused_categories()
        table.obs[annotated["region_key"]] = regions
        own = set(regions.cat.categories) & set(tissue.names(*SPATIAL_KINDS))
        table.uns["spatialdata_attrs"] = {**annotated, "region": list(regions.cat.categories)}
    systems = {system for name in own for system in elements.systems(tissue.data[name])} or {"global"}
    others = () if tissue.regions is None else tissue.regions.categories
    own |= {
        name
        for name in tissue.names(*SPATIAL_KINDS)
        if name not in others and systems.intersection(elements.systems(tissue.data[name]))
    }
    return SpatialData.init_from_elements({**{name: tissue.data[name] for name in own}, "table": table})
