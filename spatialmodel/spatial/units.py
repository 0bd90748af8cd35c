"""How long one unit of a section's coordinates is, from its files or from what its platform looks like."""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.tissue import Tissue
from ..core.tissue_fields import slide_positions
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


_COSMX_COLUMNS = {"fov", "Area", "AspectRatio"}
# In µm: today's instruments, and the first one, whose fields are wider than 4,256 pixels.
_COSMX_PIXEL = 0.12028
_FIRST_COSMX_PIXEL = 0.18
_COSMX_FIELD = 4_256
_SAMPLE = 2_000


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
    return _stated(tissue, section) or _from_bins(tissue, section) or _from_spots(tissue, section)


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
    if set(tissue.table.obs.columns) >= _COSMX_COLUMNS and (pixels := slide_positions(tissue.table)):
        # The user may have changed the unit of the coordinates since they were read.
        scale = cosmx_pixel(tissue.table.obs, pixels[0])
        spreads = [tissue.own_rows(pixels[0]).std(axis=0).sum(), tissue.coordinates[:, :2].std(axis=0).sum()]
        return scale._replace(microns=float(scale.microns * spreads[0] / spreads[1])) if spreads[1] else None
    return None


def cosmx_pixel(obs: pd.DataFrame, positions: np.ndarray) -> Scale:
    """The size of a CosMx pixel, from the cells' table and their positions on the slide in pixels."""
    if "Area.um2" in obs and "Area" in obs:
        return Scale(float(np.sqrt(obs["Area.um2"].sum() / obs["Area"].sum())), "CosMx's areas of cells")
    across = pd.Series(positions[:, 0]).groupby(obs["fov"].to_numpy())
    is_first = (across.max() - across.min()).median() > _COSMX_FIELD
    return Scale(_FIRST_COSMX_PIXEL if is_first else _COSMX_PIXEL, "the usual size of CosMx's pixels")


def _from_bins(tissue: Tissue, section: str) -> Scale | None:
    """Visium HD names each bin by its size, row and column. Its cells lie in the frame of its bins."""
    rows = np.flatnonzero(tissue.named_sections == section)
    rows = rows[:: len(rows) // _SAMPLE + 1]
    names = tissue.own_rows(tissue.table.obs_names)[rows]
    if names[0].startswith("cellid_") and tissue.data is not tissue.table:
        binned = (table for name, table in tissue.data.tables.items() if name.startswith("square_"))
        return next((microns_per_unit(Tissue.of(table)) for table in binned if "spatial" in table.obsm), None)
    bins = names.str.extract(r"s_(\d{3})um_(\d+)_(\d+)").to_numpy(np.float64)
    if np.isnan(bins).any() or not (steps := np.sqrt(bins[:, 1:].var(axis=0).sum())):
        return None
    pitch = np.sqrt(tissue.coordinates[rows, :2].var(axis=0).sum()) / steps
    return Scale(float(bins[0, 0] / pitch), f"Visium HD's bins of {bins[0, 0]:g} µm")


def _from_spots(tissue: Tissue, section: str) -> Scale | None:
    rows = np.flatnonzero(tissue.named_sections == section)
    spacing = measure_spacing(tissue.coordinates[rows, :2])
    if spacing.lattice == "irregular":
        return None
    if spacing.lattice == "hexagonal":
        return Scale(VISIUM_PITCH / spacing.pitch, "Visium's 100 µm between spots")
    # A square lattice could be of any size, but these arrays name each spot by its column and row.
    names = tissue.own_rows(tissue.table.obs_names)[rows[:_SAMPLE]]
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
