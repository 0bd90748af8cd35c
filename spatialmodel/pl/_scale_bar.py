"""The bar under a map that shows how large the tissue is."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.tissue import Tissue
from ..spatial.units import microns_per_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_SHARE = 0.3


def add_scale_bar(ax: Axes, microns: float | None) -> None:
    """Draw a round length: in micrometres if `microns` gives those in a unit, and otherwise in units."""
    from matplotlib.offsetbox import AnchoredOffsetbox, AuxTransformBox, HPacker, TextArea
    from matplotlib.patches import Rectangle

    longest = _LONGEST_SHARE * np.ptp(ax.get_xlim()) * (microns or 1)
    decade = 10 ** np.floor(np.log10(longest))
    length = decade * max(step for step in (1, 2, 5) if step == 1 or step * decade <= longest)
    label = f"{length:,.10g} {'µm' if microns else 'units'}"
    if microns and length >= 1_000:
        label = f"{length / 1_000:,.10g} mm"
    bar = AuxTransformBox(ax.transData)
    bar.add_artist(Rectangle((0, 0), length / (microns or 1), 0, color="black", lw=2.5, joinstyle="miter"))
    both = HPacker(children=[bar, TextArea(label, textprops={"size": "small"})], align="center", pad=0, sep=5)
    # Under the map, it hides no tissue and shows beside a dark image too.
    placing: dict[str, Any] = {"bbox_to_anchor": (0, 0), "bbox_transform": ax.transAxes}
    ax.add_artist(AnchoredOffsetbox("upper left", child=both, pad=0, borderpad=0.3, frameon=False, **placing))


def section_microns(tissue: Tissue, sections: Iterable[str]) -> list[float | None]:
    """The micrometres in a unit of each section's coordinates. Spots outside the tissue may have none."""
    inside = tissue if tissue.in_tissue.all() else tissue.subset(tissue.in_tissue)
    return [scale and scale.microns for scale in (microns_per_unit(inside, own) for own in sections)]


def element_microns(sdata: Any, name: str) -> float | None:
    """The micrometres in a unit of an element, by a section that it lies on."""
    for table_key in (key for key, table in sdata.tables.items() if table.n_obs and table.n_vars):
        tissue = Tissue.of(sdata, table_key=table_key)
        # Sections that share a coordinate system are told apart by their elements' names.
        for section in sorted(tissue.named_sections.categories, key=lambda own: not name.endswith(own)):
            if (affine := tissue.affine(name, section)) is not None:
                (microns,) = section_microns(tissue, [section])
                return microns and microns * float(np.sqrt(abs(np.linalg.det(affine))))
    return None
