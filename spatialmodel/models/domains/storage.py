"""The `mixture` group of a fit: what a transfer needs in order to see another section in the same way."""

from typing import Any

import numpy as np
import xarray as xr

from ...core.fit import Fit
from .defaults import locations_averaged
from .embedding.alignment import Alignment
from .embedding.axes import Axes
from .embedding.features import Features
from .embedding.projection import Projection
from .kmeans import nearest_centre


def record_embedding(projection: Projection, features: Features) -> xr.Dataset:
    """The maps from the profiles' columns to the values that the emission sees."""
    assert features.centre is not None
    stored = xr.Dataset({"centre": ("component", features.centre), "gain": ("component", features.gain)})
    stored["softness"] = features.softness
    stored["offsets"] = ("batch", "axis"), projection.alignment.offsets
    stored["usual_slope"] = projection.alignment.usual_slope
    if projection.axes is not None:
        stored["origin"] = "input", projection.axes.origin
        stored["axes"] = ("input", "axis"), projection.axes.directions
    for index, axes in enumerate(projection.modality_axes.values()):
        stored[f"origin_{index}"] = f"input_{index}", axes.origin
        stored[f"axes_{index}"] = (f"input_{index}", f"axis_{index}"), axes.directions
    return stored.assign_attrs(unit_length=features.unit_length)


def stored_projection(stored: xr.Dataset, modalities: list[str]) -> Projection:
    """The fit's axes. Another table's sections are aligned afresh."""

    def axes(suffix: str) -> Axes:
        return Axes(stored[f"origin{suffix}"].to_numpy(), stored[f"axes{suffix}"].to_numpy())

    others = {name: axes(f"_{index}") for index, name in enumerate(modalities)}
    return Projection(
        axes("") if "axes" in stored else None, Alignment.none(*stored["offsets"].shape), others
    )


def learnt_of_genes(fit: Fit) -> xr.Dataset | None:
    """What the molecular profile learnt, with the landmarks' counts to show how genes vary together."""
    learnt = fit.learnt("molecular")
    if learnt is None:
        return None
    chosen = fit.estimates.attrs
    if "scaling" in chosen:
        # Format 1 kept the loadings of several scalings, and named the one that it chose.
        learnt = learnt.isel(scaling=[chosen["scaling"]], missing_dims="ignore")
    return with_group_counts(learnt, fit["mixture"], chosen.get("pooling", 1))


def with_group_counts(learnt: xr.Dataset, stored: xr.Dataset, pooling: float) -> xr.Dataset:
    """Replace the profile's gene totals by those of the landmarks in `stored`, if it has any."""
    if "group_counts" not in stored:
        return learnt
    learnt = learnt.drop_dims(["group", "measured_gene"], errors="ignore")
    learnt["group_counts"] = stored["group_counts"]
    return learnt.assign_attrs(averaged=locations_averaged(max(pooling, 1)))


def votes_of_prototypes(stored: xr.Dataset, points: np.ndarray) -> np.ndarray:
    """Sites × domains: the votes of the nearest prototype."""
    prototypes = stored["prototypes"].to_numpy()[:, : points.shape[1]]
    return stored["prototype_votes"].to_numpy()[nearest_centre(points, prototypes)]


def from_format_1(stored: xr.Dataset, chosen: dict[str, Any]) -> xr.Dataset:
    """Bring the group up to date. Format 1 scaled no feature, and kept no batch's offset."""
    stored = stored.isel(axis=slice(chosen["n_components"]), missing_dims="ignore")
    stored = stored.assign(gain=xr.ones_like(stored["centre"]), softness=0.0)
    stored["offsets"] = ("batch", "axis"), np.zeros((1, stored.sizes.get("axis", 0)))
    if "landmarks" in stored:
        stored["landmark_pooling"] = 1 + stored["steps"]
    return stored.drop_vars("steps", errors="ignore").assign_attrs(unit_length=chosen["unit_length"])
