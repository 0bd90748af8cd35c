"""From a lesson to the estimates of a `Fit`."""

import numpy as np
import xarray as xr

from ...results.slots import categorical, graph_group
from ..domains.zones import CONFIDENT, number_zones
from .learner import Lesson

#: A result keeps this many questions in their order. Further ones go by confidence.
_N_QUESTIONS = 200


def summarize(
    lesson: Lesson, names: np.ndarray, genes: np.ndarray | None, is_new: np.ndarray | None = None
) -> dict[str, xr.Dataset]:
    """`genes` are those that were read, and locations that are `is_new` get no label."""
    graph = lesson.learner.layout.graph
    probability = lesson.predict()
    labels = probability.argmax(axis=1)
    asked = lesson.questions(_N_QUESTIONS)
    if is_new is not None and is_new.any():
        probability[is_new] = np.nan
        labels[is_new] = -1
    confidence = probability.max(axis=1)
    zones = number_zones(confidence < CONFIDENT, graph)
    doubted = lesson.doubted
    variables = {
        "value": categorical("location", labels, names),
        "confidence": ("location", confidence),
        "probability": (("location", "domain"), probability),
        "zone": ("location", zones >= 0),
        "zone_id": categorical("location", zones, range(1, zones.max() + 2)),
        "question": ("location", _spread_over(len(labels), asked, 1 + np.arange(len(asked)), np.nan)),
        "doubt": ("location", _spread_over(len(labels), doubted.rows, doubted.probability, np.nan)),
        "suggestion": categorical(
            "location", _spread_over(len(labels), doubted.rows, doubted.codes, -1), names
        ),
    }
    attrs = {
        "n_domains": len(names),
        "n_marks": len(lesson.places),
        "n_doubted": len(doubted.rows),
        "accuracy": lesson.accuracy,
        "worth": lesson.worth,
        "from_counts": genes is not None,
    }
    estimates = xr.Dataset(variables, {"domain": names}, attrs)
    if genes is not None:
        estimates["used"] = xr.DataArray(np.ones(len(genes), bool), {"gene": genes})
        # Unlike a column of `var`, this outlasts a cut of the table to some genes.
        estimates["genes_read"] = "read_gene", np.asarray(genes, object)
    return {"estimates": estimates, "graph": graph_group(graph)}


def _spread_over(n_locations: int, rows: np.ndarray, values: np.ndarray, elsewhere: float) -> np.ndarray:
    whole = np.full(n_locations, elsewhere, np.float32)
    whole[rows] = values
    return whole
