"""Gathers the parts of the report and fills in its template."""

import json
import os
from collections.abc import Iterable
from functools import partial
from typing import Any

import jinja2

from .. import pl
from ..core import slots
from ..core.errors import InputError
from ..core.staging import staged
from ..display.labels import tissue_of
from ..display.panels import panels_of
from .checks import data_checks, fit_checks
from .domains import domains_part
from .genes import markers_part, modules_part
from .pictures import chart

# Each kind of result: its usual key, and the estimates by which it is known under any key.
_KINDS = {
    "domains": ("domain", {"value", "confidence", "zone", "zone_id", "probability"}),
    "markers": ("markers", {"statistic", "padj", "status"}),
    "modules": ("modules", {"value", "loading", "pip", "spatial_share"}),
}


def write(
    data: Any,
    path: str | os.PathLike[str],
    *,
    table_key: str | None = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    settings: str | None = None,
) -> None:
    """Write the table's domains, markers and modules as one HTML file that works offline.

    Any of the three may be absent. Of several results of one kind, the one under the default key is
    shown, or else the first key in alphabetical order; the page names the others.

    Parameters
    ----------
    data
        A SpatialData or an AnnData with results.
    path
        The file to write or replace.
    table_key
        The table of a SpatialData that has several.
    title
        The page's heading.
    notes
        Remarks on the data, in plain words, to list among the checks.
    settings
        The text of the run's settings file, to show under the methods.
    """
    with staged(path) as temporary:
        context = _context(data, table_key, [notes] if isinstance(notes, str) else notes)
        page = _environment().get_template("page.html")
        text = page.render(context, title=title or "Spatial analysis", settings=settings)
        temporary.write_text(text, encoding="utf-8")


def _context(data: Any, table_key: str | None, notes: Iterable[str]) -> dict[str, Any]:
    tissue = tissue_of(data, "domain", table_key, None)
    everything = {key: slots.stored(tissue.table, key) for key in sorted(slots.stored_keys(tissue.table))}
    results = {}
    for kind, (usual, estimates) in _KINDS.items():
        keys = [key for key, result in everything.items() if estimates <= set(result.estimates)]
        if keys:
            results[kind] = everything[usual if usual in keys else keys[0]]
    if not results:
        raise InputError("The table has no results to report. Run sm.tl.domains, markers or modules first.")
    panels = panels_of(tissue) if results.keys() - {"markers"} else []
    shown = {result.settings["key"]: result for result in results.values()}
    traced = [key for key, result in shown.items() if {"trace", "elbo"} & set(result.estimates)]
    return {
        "n_locations": len(tissue),
        "n_genes": tissue.table.n_vars,
        "n_sections": len(tissue.named_sections.categories),
        "n_panels": len(panels),
        "length": partial(_length, microns=tissue.table.uns.get("microns_per_unit")),
        "results": results,
        "domains": domains_part(tissue, results["domains"], panels) if "domains" in results else None,
        "markers": markers_part(tissue, results["markers"]) if "markers" in results else None,
        "modules": modules_part(tissue, results["modules"], panels) if "modules" in results else None,
        "data_checks": data_checks(tissue, results, panels, notes),
        "fit_checks": fit_checks(results),
        "traces": {key: chart(partial(pl.trace, tissue, key=key)) for key in traced},
        "not_shown": [key for key in everything if key not in shown],
        "recorded": json.dumps(
            {key: result.settings for key, result in shown.items()}, indent=2, ensure_ascii=False
        ),
    }


def _length(value: float, microns: float | None) -> str:
    """Two significant digits, in micrometres where the coordinates' unit is known."""
    value, unit = (value, "units") if microns is None else (value * microns, "µm")
    return f"{float(f'{value:.2g}'):,.10g} {unit}"


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spatialmodel.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "thousands": lambda n: f"{n:,}",
        "counted": lambda n, noun: f"{n:,} {noun}{'' if n == 1 else 's'}",
        "percent": lambda share, digits=0: f"{share:.{digits}%}",
    }
    return environment
