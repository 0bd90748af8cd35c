"""How long one unit of a section's coordinates is, from what its platform is known to look like."""

import numpy as np

from ..core.tissue import Tissue
from .graph import measure_spacing

# The distance between spots, in µm.
_VISIUM, _FIRST_ST = 100.0, 200.0
_FIRST_ST_SPOTS = 1_007


def microns_per_unit(tissue: Tissue, section: str) -> tuple[float, str] | None:
    """Return the length in µm and where it comes from, or None if the platform is not recognised."""
    stated = tissue.table.uns.get("microns_per_unit")
    if isinstance(stated, int | float | np.number):
        return float(stated), "the platform's own scale"
    rows = np.asarray(tissue.sections == section)
    spacing = measure_spacing(tissue.coordinates[rows, :2])
    if spacing.lattice == "hexagonal":
        return _VISIUM / spacing.pitch, "Visium's 100 µm between spots"
    # These arrays name each spot by its column and row. Any other square lattice could be of any size.
    named = tissue.locations[rows].str.contains(r"\d+(?:\.\d+)?x\d+").all()
    if spacing.lattice == "square" and named and rows.sum() <= _FIRST_ST_SPOTS:
        return _FIRST_ST / spacing.pitch, "the 200 µm between the spots of a Spatial Transcriptomics array"
    return None
