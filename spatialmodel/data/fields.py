"""Fields of view: the positions on the slide, where a table also has those within each field."""

from typing import Any

import numpy as np
import pandas as pd

from .axes import SLIDE_AXES, find_axes

FIELD_COLUMNS = ("fov", "FOV", "fov_name", "field_of_view")
# Where squidpy and spatialdata-io put CosMx's positions on the slide.
_SLIDE_KEYS = ("spatial_fov", "global")


def field_codes(obs: pd.DataFrame, sections: list[str]) -> np.ndarray | None:
    """Number the fields from 0, apart for each value of the columns `sections`. None if there is just one."""
    column = next((name for name in FIELD_COLUMNS if name in obs), None)
    if column is None or obs[column].nunique() < 2:
        return None
    keys = list(dict.fromkeys([*(name for name in sections if name in obs), column]))
    return obs.groupby(keys, observed=True, dropna=False).ngroup().to_numpy(np.int32)


def slide_positions(table: Any) -> list[np.ndarray]:
    """Whatever else in a table may be the positions on the slide."""
    found = [table.obs[axes] for axes in find_axes(table.obs.columns, SLIDE_AXES)]
    found += [table.obsm[key] for key in _SLIDE_KEYS if key in table.obsm]
    planar = [np.asarray(positions, np.float64) for positions in found if positions.shape[1:] == (2,)]
    # In a table of several platforms, one platform's columns are empty for the others.
    return [positions for positions in planar if np.isfinite(positions).all()]


def laid_out(candidates: list[np.ndarray], fields: np.ndarray) -> np.ndarray:
    """The first of several sets of positions, unless its fields overlap and another sets them apart."""
    shares = [_share_within_fields(positions, fields) for positions in candidates]
    best = int(np.argmin(np.nan_to_num(shares, nan=np.inf)))
    is_better = shares[0] > 0.5 and shares[best] < 0.8 * shares[0]
    return candidates[best if is_better else 0]


def _share_within_fields(positions: np.ndarray, fields: np.ndarray) -> float:
    frame = pd.DataFrame(positions[:, :2])
    within = (frame - frame.groupby(fields).transform("mean")).var().sum()
    return float(within / max(frame.var().sum(), np.finfo(float).tiny))
