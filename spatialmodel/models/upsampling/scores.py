"""How well the image predicts each map, in a cohort whose parts were each upsampled by themselves."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from .learning import DETAILED, INTERPOLATED

#: What comes before the name of a score by section.
_BY_SECTION = "section_"
_SCORES = ["status", "r_held_out", "log_bayes_factor", "r2_interpolation", "r2_with_image"]
_AVERAGED = ["r_held_out", "r2_interpolation", "r2_with_image"]


def overall(estimates: xr.Dataset) -> xr.Dataset:
    """The scores by map. A prediction has only `r_held_out`."""
    return estimates[[name for name in _SCORES if name in estimates]]


def by_section(estimates: xr.Dataset) -> xr.Dataset:
    """The scores by section and map. Sections that were learnt from together share theirs."""
    shared = overall(estimates)
    if f"{_BY_SECTION}status" not in estimates:
        return shared.expand_dims(section=estimates["section"].to_numpy())
    return xr.Dataset({name: estimates[f"{_BY_SECTION}{name}"] for name in shared})


def pooled(parts: Iterable[xr.Dataset]) -> xr.Dataset:
    """Join the parts' estimates. A map has detail if any part's has, and the strongest of their evidence."""
    parts = list(parts)
    sections = xr.concat([part.drop_dims("map") for part in parts], "section")
    if "status" not in parts[0]:  # Predictions all have the scores of the fit that made them.
        return overall(parts[0]).merge(sections)
    maps = np.array(list(dict.fromkeys(name for part in parts for name in part["map"].to_numpy())), object)
    scores = xr.concat([by_section(part).reindex(map=maps) for part in parts], "section")
    # A constant map, such as that of a label which a part lacks, has no correlation and says nothing.
    scores = scores.where(scores["r_held_out"] != 0)
    scores["status"] = scores["status"].fillna(INTERPOLATED)
    is_detailed = (scores["status"] == DETAILED).any("section")
    together = scores[_AVERAGED].weighted(sections["n_spots"]).mean("section")
    together["status"] = "map", np.where(is_detailed, DETAILED, INTERPOLATED).astype(object)
    together["log_bayes_factor"] = scores["log_bayes_factor"].max("section")
    apart = scores.rename({name: f"{_BY_SECTION}{name}" for name in scores})
    return together.merge(apart).merge(sections).assign_attrs(parts[0].attrs)
