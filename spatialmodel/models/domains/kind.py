"""The kind of result that domains are, whichever model found them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ...core.runtime import Runtime
from ...data.tissue import Tissue
from ...profiles.geospatial import Geospatial
from ...results import slots
from ...results.inputs import Relabelling
from ...results.kinds import ResultKind
from .edits import regrouped
from .search.consensus import VOTES
from .tally import tally, with_tally
from .zones import number_zones


class Domains(ResultKind):
    """A label for each location, as the categorical `value`. All else is optional."""

    name = "domains"
    required = ("value",)
    optional = {  # noqa: RUF012
        "confidence": ("confidence",),
        "probability": ("probability", "confidence"),
        "zones": ("zone", "zone_id", "probability", "confidence"),
        "status": ("status",),
        "reproducibility": ("reproducibility",),
        "votes": VOTES,
        "tree": ("leaf", "tree_left", "tree_right", "tree_parent", "tree_height"),
        "candidates": ("candidate_score",),
        "questions": ("question", "doubt", "suggestion", "confidence"),
        "trace": ("trace",),
        "diagnostics": ("r_hat", "ess"),
        # Only results of format 1 keep their own.
        "composition": ("composition_mean", "sizes"),
    }
    getter = "domains"
    file_ending = "_summary"
    numbered = ("zone_id",)

    def faults(self, estimates: xr.Dataset) -> Iterator[str]:
        yield from super().faults(estimates)
        if "value" not in estimates:
            return
        labels = estimates["value"]
        if labels.dims != ("location",) or labels.dtype.kind != "i" or "categories" not in labels.attrs:
            yield "The domains' `value` must be signed integer codes by location, with attrs['categories']."
            return
        names = [str(name) for name in labels.attrs["categories"]]
        codes = labels.to_numpy()
        if codes.min() < -1 or codes.max() >= len(names):
            yield "Each code in `value` must be a position among its categories, or -1."
        elif "domain" in estimates.dims and estimates["domain"].to_numpy().tolist() != names:
            yield "The coordinate `domain` must be the categories of `value`, as text."
        elif self.has(estimates, "probability"):
            rows = np.flatnonzero(codes >= 0)
            probability = estimates["probability"]
            if probability.dims != ("location", "domain"):
                yield "`probability` must have the dimensions ('location', 'domain')."
            elif not np.allclose(probability.to_numpy()[rows, codes[rows]], estimates["confidence"][rows]):
                yield "`confidence` must be the `probability` of each location's own domain."

    def named_after(self, result: slots.Stored, edit: Relabelling) -> Sequence[str]:
        return ()

    def renamed(self, tissue: Tissue, key: str, names: Mapping[str, str]) -> xr.Dataset:
        estimates = slots.stored(tissue.table, key).estimates
        edited = regrouped(estimates, names)
        if self.has(edited, "zones") and not edited["zone"].equals(estimates["zone"]):
            edited["zone_id"] = _zone_numbers(tissue, edited["zone"].to_numpy())
        return edited

    def matched(self, tissue: Tissue, key: str, names: Mapping[str, str], order: Sequence[str]) -> xr.Dataset:
        estimates = super().matched(tissue, key, names, order)
        if "domain" not in estimates.dims:
            return estimates
        fill = {name: slots.missing_value(item) for name, item in estimates.items()} | {"probability": 0}
        return estimates.reindex(domain=np.array(order, object), fill_value=fill)

    def with_marks(self, tissue: Tissue, key: str, marks: pd.Categorical) -> xr.Dataset:
        estimates = super().with_marks(tissue, key, marks)
        is_free = xr.Variable("location", ~marks.isin(estimates["value"].attrs["categories"]))
        if self.has(estimates, "probability"):
            is_own = np.asarray(marks, object)[:, None] == estimates["domain"].to_numpy()
            certain = xr.Variable(("location", "domain"), is_own.astype(estimates["probability"].dtype))
            estimates["probability"] = estimates["probability"].where(is_free, certain)
            estimates["confidence"] = estimates["confidence"].where(is_free, 1)
        if self.has(estimates, "zones"):
            estimates["zone"] = estimates["zone"] & is_free
            estimates["zone_id"] = _zone_numbers(tissue, estimates["zone"].to_numpy())
        return estimates

    def tally(self, tissue: Tissue, key: str) -> pd.DataFrame:
        return tally(tissue, slots.stored(tissue.table, key).estimates)

    def with_tally(self, tissue: Tissue, key: str, sums: pd.DataFrame) -> xr.Dataset:
        return with_tally(tissue, key, sums)


def n_fitted(estimates: xr.Dataset) -> int:
    """How many domains there were before any was merged or divided, if the model recorded that."""
    return int(estimates.attrs.get("n_domains", len(estimates["value"].attrs["categories"])))


def _zone_numbers(tissue: Tissue, in_zone: np.ndarray) -> xr.Variable:
    runtime = Runtime.create()
    with runtime.running():
        numbers = number_zones(in_zone, Geospatial().extract(tissue, runtime).value.graph)
    return slots.categorical("location", numbers, range(1, numbers.max() + 2))
