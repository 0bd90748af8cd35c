"""The files of an output folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import spatialmodel as sm

from ..core.slots import stored_keys
from ..io.export import write_geojson, write_loupe
from ..io.writing import write_csv
from .settings import Settings


def write_outputs(
    tissue: sm.Tissue, settings: Settings, fits: Mapping[str, sm.Fit], notes: Sequence[str], folder: Path
) -> None:
    """Write the tables of every stored result, the store, the fits, the report and the settings."""
    data = tissue.data
    table_key, keys = settings.tables["table"].get("table_key"), stored_keys(tissue.table)
    if "domain" in keys:
        write_csv(_domains(tissue), folder / "domains.csv")
        write_geojson(data, folder / "domains.geojson", table_key=table_key)
        write_loupe(data, folder / "domains_loupe.csv", table_key=table_key)
    if "markers" in keys:
        write_csv(sm.get.markers(data, table_key=table_key), folder / "markers.csv")
    if "modules" in keys:
        write_csv(sm.get.module_genes(data, table_key=table_key), folder / "module_genes.csv")
    for name, fit in fits.items():
        (folder / "fits").mkdir(exist_ok=True)
        fit.save(folder / "fits" / f"{name}.zarr")
    sm.write(data, folder / "result.zarr")
    (folder / "settings.toml").write_text(settings.toml(), encoding="utf-8")
    if keys:
        _write_report(data, settings, notes, folder / "report.html")


def _write_report(data: Any, settings: Settings, notes: Sequence[str], path: Path) -> None:
    # A report is passed around, so it names the files but not the folders that they were in.
    shown = settings.with_paths(lambda given: Path(given).name)
    inputs = shown.tables["input"]["path"]
    title = inputs if isinstance(inputs, str) else ", ".join(inputs)
    table_key = settings.tables["table"].get("table_key")
    sm.report.write(data, path, table_key=table_key, title=title, notes=notes, settings=shown.toml())


def _domains(tissue: sm.Tissue) -> pd.DataFrame:
    obs, sections = tissue.table.obs, tissue.named_sections
    columns = {"domain": "domain", "domain_confidence": "confidence", "domain_zone": "zone"}
    frame = obs.filter(items=list(columns)).rename(columns=columns).reset_index(names="location")
    return frame.assign(section=sections) if len(sections.categories) > 1 else frame
