"""How long one unit of a section's coordinates is, from its files or from what its platform looks like."""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

from ..core.tissue import Tissue
from .graph import measure_spacing

# The distances between spots, in µm.
VISIUM_PITCH = 100.0
_FIRST_ST_PITCH = 200.0
_SECOND_ST_PITCH = 150.0
# The most columns or rows, and spots, of the two Spatial Transcriptomics arrays.
_FIRST_ST_SIDE = 36
_SECOND_ST_SIDE = 66
_SECOND_ST_SPOTS = 1_934
# Columns of `obs` that only these instruments' cell tables have. Both give positions in µm.
_IN_MICRONS = {
    "Xenium": {"transcript_counts", "control_codeword_counts"},
    "MERSCOPE": {"volume", "min_x", "max_x", "min_y", "max_y"},
}


class Scale(NamedTuple):
    """The length of one unit of the coordinates."""

    microns: float
    #: Where it comes from, in words that complete "according to ...".
    source: str


def microns_per_unit(tissue: Tissue, section: str | None = None) -> Scale | None:
    """Return a section's scale, or None if nothing shows it.

    With no `section`, return the scale that all sections share to within 2%, if there is one.
    """
    if section is None:
        scales = [microns_per_unit(tissue, name) for name in tissue.named_sections.categories]
        lengths = [scale.microns for scale in scales if scale is not None]
        return scales[0] if len(lengths) == len(scales) and max(lengths) < 1.02 * min(lengths) else None
    return _stated(tissue, section) or _from_spots(tissue, section)


def _stated(tissue: Tissue, section: str) -> Scale | None:
    stated = tissue.table.uns.get("microns_per_unit")
    if isinstance(stated, Mapping):
        stated = stated.get(tissue.library_id(section))
    stated = stated or tissue.library(section).get("scalefactors", {}).get("microns_per_pixel")
    if isinstance(stated, Real) and 0 < float(stated) < np.inf:
        return Scale(float(stated), "the platform's own scale")
    for platform, columns in _IN_MICRONS.items():
        if columns <= set(tissue.table.obs.columns) and "spatial" in tissue.table.obsm:
            return Scale(1.0, f"the micrometres of {platform}'s coordinates")
    return None


def _from_spots(tissue: Tissue, section: str) -> Scale | None:
    rows = np.flatnonzero(tissue.named_sections == section)
    spacing = measure_spacing(tissue.coordinates[rows, :2])
    if spacing.lattice == "irregular":
        return None
    if spacing.lattice == "hexagonal":
        return Scale(VISIUM_PITCH / spacing.pitch, "Visium's 100 µm between spots")
    # A square lattice could be of any size, but Visium HD and the first arrays show in their spots' names.
    names = tissue.table.obs_names[rows if tissue.rows is None else tissue.rows[rows]][: _SECOND_ST_SPOTS + 1]
    bins = names.str.extract(r"s_(\d{3})um_\d+_\d+", expand=False)
    if bins.notna().all():
        return Scale(float(bins[0]) / spacing.pitch, f"Visium HD's bins of {int(bins[0])} µm")
    side = names.str.extract(r"(\d+(?:\.\d+)?)x(\d+(?:\.\d+)?)").to_numpy(np.float64).max()
    if len(rows) <= _SECOND_ST_SPOTS and side <= _SECOND_ST_SIDE:
        pitch = _FIRST_ST_PITCH if side <= _FIRST_ST_SIDE else _SECOND_ST_PITCH
        source = f"the {pitch:g} µm between the spots of a Spatial Transcriptomics array"
        return Scale(pitch / spacing.pitch, source)
    return None


def length_factors(tissue: Tissue) -> tuple[np.ndarray, str]:
    """What to multiply each section's lengths by, and the unit: µm if every section's scale is known."""
    scales = [microns_per_unit(tissue, name) for name in tissue.named_sections.categories]
    lengths = [scale.microns for scale in scales if scale is not None]
    if len(lengths) < len(scales):
        return np.ones(len(scales)), "coordinate units"
    return np.array(lengths), "µm"
