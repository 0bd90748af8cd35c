"""How long one unit of a section's coordinates is, where the data state it or name their platform."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data.fields import slide_positions
from ..data.tissue import Tissue
from .graph import measure_spacing

UNKNOWN_UNIT = "coordinate units"
# The distances between spots, in µm.
_VISIUM_PITCH = 100.0
_FIRST_ST_PITCH = 200.0
_SECOND_ST_PITCH = 150.0
# The columns and rows of Visium's larger array, and of the two Spatial Transcriptomics arrays.
_VISIUM_SIDES = (224, 128)
_FIRST_ST_SIDE = 36
_SECOND_ST_SIDE = 66
# Space Ranger gives a spot's diameter as 55 to 65 µm, which is this share of the distance between spots.
_VISIUM_DIAMETERS = (0.5, 0.7)
# Columns of `obs` that only these instruments' cell tables have, and those with their positions in µm.
_INSTRUMENTS = {
    "Xenium": ({"transcript_counts", "control_codeword_counts"}, ["x_centroid", "y_centroid"]),
    "MERSCOPE": ({"volume", "min_x", "max_x", "min_y", "max_y"}, ["min_x", "min_y"]),
}
_COSMX_COLUMNS = {"fov", "Area", "AspectRatio"}
_ATOMX_COLUMNS = {"assay_type", "Run_Tissue_name"}
# In µm: the instruments that AtoMx serves, and the prototype whose fields are wider than 4,256 pixels.
_COSMX_PIXEL = 0.12028
_FIRST_COSMX_PIXEL = 0.18
_COSMX_FIELD = 4_256
_SAMPLE = 2_000


class Scale(NamedTuple):
    """The length of one unit of the coordinates."""

    microns: float
    #: Where it comes from, in words that complete "according to ...".
    source: str
    #: Whether the coordinates are known to be micrometres, and so no image's pixels.
    is_micrometre: bool = False


def microns_per_unit(tissue: Tissue, section: str | None = None) -> Scale | None:
    """Return a section's scale, or None if nothing shows it. A layout alone shows nothing.

    With no `section`, return the scale that all sections share to within 2%, if there is one.
    """
    if section is None:
        scales = [microns_per_unit(tissue, name) for name in tissue.named_sections.categories]
        lengths = [scale.microns for scale in scales if scale is not None]
        return scales[0] if len(lengths) == len(scales) and max(lengths) < 1.02 * min(lengths) else None
    for source in (_stated, _from_cells, _from_bins, _from_spots):
        if scale := source(tissue, section):
            return scale
    return None


def instrument_of(tissue: Tissue, section: str) -> str | None:
    """Xenium or MERSCOPE, if a section's cells have the columns that only theirs have."""
    return next((name for name, (own, _) in _INSTRUMENTS.items() if _has_columns(tissue, section, own)), None)


def _has_columns(tissue: Tissue, section: str, columns: Collection[str]) -> bool:
    is_listed = set(columns) <= set(tissue.table.obs.columns)
    return is_listed and len(_own_columns(tissue, section, columns).columns) == len(columns)


def _own_columns(tissue: Tissue, section: str, columns: Collection[str]) -> pd.DataFrame:
    """A section's rows of some columns of `obs`, without those that only other inputs have filled."""
    obs = tissue.own_rows(tissue.table.obs.filter(list(columns)))
    return obs[np.asarray(tissue.named_sections == section)].dropna(axis=1, how="all")


def _stated(tissue: Tissue, section: str) -> Scale | None:
    stated = tissue.table.uns.get("microns_per_unit")
    if isinstance(stated, Mapping):
        stated = stated.get(tissue.library_id(section))
    factors = tissue.library(section).get("scalefactors", {})
    stated = stated or factors.get("microns_per_pixel")
    if isinstance(stated, Real) and 0 < float(stated) < np.inf:
        return Scale(float(stated), "the platform's own scale", stated == 1 and not factors)
    return None


def _from_cells(tissue: Tissue, section: str) -> Scale | None:
    """An instrument's table has its own positions, which show if the user changed the coordinates' unit."""
    rows = np.asarray(tissue.named_sections == section)
    if (instrument := instrument_of(tissue, section)) and "spatial" in tissue.table.obsm:
        source = f"the micrometres of {instrument}'s coordinates"
        positions = _own_columns(tissue, section, _INSTRUMENTS[instrument][1]).to_numpy(np.float64)
        microns = _stretch(positions, tissue.coordinates[rows]) if positions.shape[1] == 2 else None
        # MERSCOPE's columns are the cells' corners, whose spread is only nearly that of their centres.
        is_changed = microns is not None and abs(microns - 1) > 0.05
        return Scale(microns, source) if microns and is_changed else Scale(1.0, source, is_micrometre=True)
    if _has_columns(tissue, section, _COSMX_COLUMNS) and (pixels := slide_positions(tissue.table)):
        positions = tissue.own_rows(pixels[0])[rows]
        obs = _own_columns(tissue, section, {*_COSMX_COLUMNS, *_ATOMX_COLUMNS, "Area.um2"})
        scale = cosmx_pixel(obs, positions)
        if scale and (stretch := _stretch(positions, tissue.coordinates[rows])):
            return scale._replace(microns=scale.microns * stretch)
    return None


def _stretch(positions: np.ndarray, coordinates: np.ndarray) -> float | None:
    """How many units of `positions` make one unit of the coordinates."""
    theirs = positions.std(axis=0).sum()
    ours = coordinates[:, :2].std(axis=0).sum()
    return float(theirs / ours) if ours > 0 and theirs > 0 else None


def cosmx_pixel(obs: pd.DataFrame, positions: np.ndarray) -> Scale | None:
    """The size of a CosMx pixel, if the cells' table and their positions on the slide in pixels show it.

    The prototypes had pixels of 0.12, 0.168 and 0.18 µm, and their files do not say which.
    """
    if "Area.um2" in obs and "Area" in obs:
        return Scale(float(np.sqrt(obs["Area.um2"].sum() / obs["Area"].sum())), "CosMx's areas of cells")
    if _ATOMX_COLUMNS & set(obs.columns):
        return Scale(_COSMX_PIXEL, "the size of CosMx's pixels")
    across = pd.Series(positions[:, 0]).groupby(obs["fov"].to_numpy())
    is_first = (across.max() - across.min()).median() > _COSMX_FIELD
    return Scale(_FIRST_COSMX_PIXEL, "the size of the first CosMx's pixels") if is_first else None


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
    coordinates = tissue.coordinates[rows, :2]
    spacing = measure_spacing(coordinates)
    names = tissue.own_rows(tissue.table.obs_names)[rows[:_SAMPLE]]
    by_array = visium_pixel(_own_columns(tissue, section, ["array_col", "array_row"]), coordinates)
    visium = "Visium's 100 µm between spots"
    # Visium has a spot in every other column, and finer arrays have more than that.
    if spacing.lattice == "hexagonal" and len(rows) <= np.prod(_VISIUM_SIDES) / 2:
        diameter = tissue.library(section).get("scalefactors", {}).get("spot_diameter_fullres", 0)
        has_diameter = _VISIUM_DIAMETERS[0] < diameter / spacing.pitch < _VISIUM_DIAMETERS[1]
        has_barcodes = names.str.contains("(?:^|[^A-Z])[ACGT]{16}(?:$|[^A-Z])").all()
        by_pitch = _VISIUM_PITCH / spacing.pitch
        # The two differ if the table has only every second or third spot.
        if abs(by_array / by_pitch - 1) < 0.05 if by_array else has_barcodes or has_diameter:
            return Scale(by_pitch, visium)
    if by_array:
        return Scale(by_array, visium)
    if spacing.lattice == "square" and (pitch := _st_pitch(names)):
        source = f"the {pitch:g} µm between the spots of a Spatial Transcriptomics array"
        return Scale(pitch / spacing.pitch, source)
    return None


def visium_pixel(obs: pd.DataFrame, coordinates: np.ndarray) -> float | None:
    """The micrometres in a unit, if `array_col` and `array_row` are Visium's.

    Other platforms borrow those names, but only Visium puts the neighbours in a row two columns apart.
    """
    on_array = obs.filter(["array_col", "array_row"]).apply(pd.to_numeric, errors="coerce")
    places = on_array.to_numpy(np.float64, na_value=np.nan)
    if places.shape[1] < 2 or not ((places >= 0) & (places < _VISIUM_SIDES)).all():
        return None
    ordered = places[np.lexsort(places.T)]
    steps = np.diff(ordered[:, 0])[np.diff(ordered[:, 1]) == 0]
    design = np.column_stack([places, np.ones(len(places))])
    is_visium = steps.any() and not (steps % 2).any()
    if not is_visium or not np.isfinite(coordinates).all() or np.linalg.matrix_rank(design) < 3:
        return None
    step = np.linalg.norm(np.linalg.lstsq(design, coordinates)[0][0])
    return float(_VISIUM_PITCH / (2 * step)) if step else None


def _st_pitch(names: pd.Index) -> float | None:
    """These arrays name each spot by its column and row, from 1. So do DBiT-seq's, which are larger."""
    places = names.str.extract(r"(\d+(?:\.\d+)?)x(\d+(?:\.\d+)?)").to_numpy(np.float64).round()
    if not (places >= 1).all() or not (np.diff(np.unique(places)) == 1).any():
        return None
    # The second array is a chequerboard.
    if len(np.unique(places.sum(axis=1) % 2)) == 1:
        return _SECOND_ST_PITCH if places.max() <= _SECOND_ST_SIDE else None
    return _FIRST_ST_PITCH if places.max() <= _FIRST_ST_SIDE else None


def length_factors(tissue: Tissue) -> tuple[np.ndarray, str]:
    """What to multiply each section's lengths by, and the unit: µm if every section's scale is known."""
    scales = [microns_per_unit(tissue, name) for name in tissue.named_sections.categories]
    lengths = [scale.microns for scale in scales if scale is not None]
    if len(lengths) < len(scales):
        return np.ones(len(scales)), UNKNOWN_UNIT
    return np.array(lengths), "µm"
