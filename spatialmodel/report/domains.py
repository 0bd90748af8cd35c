"""The report's part on domains: the layers of the viewer, and the tables beside it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .. import get, pl
from ..core.slots import Stored
from ..core.tissue import Tissue
from ..display.colours import CONFIDENCE, CONFIDENCE_RANGE
from ..display.labels import Labels, fitted_domains, labels_of, zone_labels
from ..display.panels import Panel
from .pictures import Sheet, chart, ramp, sheets_of

ZONES_SHOWN = 8


def domains_part(tissue: Tissue, result: Stored, panels: Sequence[Panel]) -> dict[str, Any]:
    estimates, key = result.estimates, result.settings["key"]
    labels, sheets = labels_of(tissue, key), sheets_of(panels, 1_200, 2e6)
    fitted = fitted_domains(labels, estimates)
    # A name is suggested only while the user has given none.
    named = "composition_mean" in estimates and labels.names == list(fitted)
    suggested = get.domains(tissue, key=key).set_index("domain")["name"].to_dict() if named else {}
    zones = get.zones(tissue, key=key)
    return {
        "key": key,
        "sheets": [_layers(tissue, sheet, labels, estimates) for sheet in sheets],
        "has_image": any(panel.pictures for panel in panels),
        "ramp": ramp(CONFIDENCE),
        "legend": _legend(labels, estimates, suggested),
        "zone_share": float(estimates["zone"].to_numpy()[labels.codes >= 0].mean()),
        "n_zones": len(zones),
        "zones": zones.head(ZONES_SHOWN).to_dict("records"),
        "fitted": {name: (name, colour) for name, colour in zip(labels.names, labels.colours, strict=True)},
        "composition": _composition(tissue, key) if "composition_mean" in estimates else None,
        "sections": _by_section(tissue, labels),
        "candidates": chart(partial(pl.candidates, tissue, key=key), (11, 2.6), 3)
        if "candidate_score" in estimates
        else None,
    }


def _layers(tissue: Tissue, sheet: Sheet, labels: Labels, estimates: xr.Dataset) -> dict[str, Any]:
    return {
        "title": sheet.panel.title,
        "aspect": sheet.window.width / sheet.window.height,
        "photo": sheet.photo(),
        "tags": sheet.tags(labels),
        "ruler": _ruler(tissue, sheet),
        "layers": {
            "domains": sheet.labels(labels),
            "outlines": sheet.outlines(labels),
            "confidence": sheet.values(estimates["confidence"].to_numpy(), CONFIDENCE, *CONFIDENCE_RANGE),
            "zones": sheet.labels(zone_labels(labels, estimates["zone"])),
        },
    }


def _ruler(tissue: Tissue, sheet: Sheet) -> dict[str, float] | None:
    """A scale bar of a round length, where the coordinates' unit is known."""
    if (microns := tissue.table.uns.get("microns_per_unit")) is None:
        return None
    width = sheet.window.width * sheet.window.step
    decade = 10 ** np.floor(np.log10(width * microns / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= width * microns / 4) / microns
    return {"length": length, "share": length / width}


def _legend(labels: Labels, estimates: xr.Dataset, suggested: dict[str, str]) -> list[dict[str, Any]]:
    known = labels.codes >= 0
    by_label = pd.Series(estimates["confidence"].to_numpy()[known]).groupby(labels.codes[known])
    return [
        {
            "name": labels.names[code],
            "colour": labels.colours[code],
            "size": len(confidence),
            "share": len(confidence) / known.sum(),
            "confidence": confidence.mean(),
            "suggested": suggested.get(labels.names[code]),
        }
        for code, confidence in by_label
    ]


def _composition(tissue: Tissue, key: str) -> dict[str, Any]:
    """A grid of shares whose longer side runs down the page."""
    shares = get.composition(tissue, key=key)
    down, across = sorted(["domain", "cell_type"], key=lambda side: -shares[side].nunique())
    return {
        "down": down,
        "across": across,
        "longest": shares["upper"].max(),
        "rows": [rows.to_dict("records") for _, rows in shares.groupby(down, sort=False, observed=True)],
    }


def _by_section(tissue: Tissue, labels: Labels) -> dict[str, Any] | None:
    sections, known = tissue.named_sections, labels.codes >= 0
    if len(sections.categories) == 1:
        return None
    counts = np.zeros((len(sections.categories), len(labels.names)), int)
    np.add.at(counts, (sections.codes[known], labels.codes[known]), 1)
    return {"domains": labels.names, "rows": dict(zip(sections.categories, counts.tolist(), strict=True))}
