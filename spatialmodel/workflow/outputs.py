"""The files of an output folder. Those of one result all begin with its key, in the singular."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import pandas as pd

import spatialmodel as sm

from ..core.errors import InputError
from ..io import export
from ..io.stores.folder import written_earlier
from ..io.stores.writing import write_csv
from ..results import slots
from ..spatial.units import instrument_of
from .analysis import Analysis
from .settings import Settings

#: For each kind of result: how its file's name ends, and the function of `sm.get` that fills it.
_TABLES = {
    "domains": ("_summary", "domains"),
    "markers": (None, "markers"),
    "pseudobulk": (None, "markers"),
    "abundance": (None, "abundance"),
    "modules": ("_genes", "module_genes"),
}


def write_outputs(analysis: Analysis, notes: Sequence[str], folder: Path, out: Path) -> None:
    """Fill `folder`, which will become `out`, with the tables, fits, store, settings and report."""
    click.echo("Writing")
    write_by_location(analysis.tissue, folder)
    write_summaries(analysis.tissue, folder)
    write_fits(analysis.transferable, folder)
    sm.write(analysis.data, folder / "result.zarr")
    write_settings(analysis.settings, folder, out)
    if slots.stored_keys(analysis.tissue.table):
        write_report(analysis.tissue, analysis.settings, notes, folder)


def write_by_location(tissue: sm.Tissue, folder: Path, section: str | None = None) -> None:
    """Write the results with a row for each location. `section` names a table that is part of a cohort."""
    table = tissue.table
    ending = "" if section is None else f"_{section}"
    for key in slots.stored_keys(table):
        kind = slots.kind_of(table, key)
        if kind == "domains":
            name = f"{_singular(key)}s"
            columns = {key: "domain", f"{key}_confidence": "confidence", f"{key}_zone": "zone"}
            frame = table.obs.filter(items=list(columns)).rename(columns=columns)
            export.write_geojson(tissue, folder / f"{name}{ending}.geojson", key=key)
            export.write_loupe(tissue, folder / f"{name}_loupe{ending}.csv", key=key)
            if any(instrument_of(tissue, own) == "Xenium" for own in tissue.named_sections.categories):
                export.write_xenium_explorer(tissue, folder / f"{name}_xenium{ending}.csv", key=key)
        elif kind not in _TABLES:
            name = f"{key}_locations"
            frame = _along(table, key, "location")
        else:
            continue
        if len(frame.columns):
            frame = frame.reset_index(names="location")
            if section is not None or len(tissue.named_sections.categories) > 1:
                frame["section"] = tissue.named_sections if section is None else table.obs["library_id"].array
            write_csv(frame, folder / f"{name}.csv")


def write_summaries(tissue: sm.Tissue, folder: Path) -> None:
    """Write each result's table: that of its function in `sm.get`, or else its estimates by gene."""
    table = tissue.table
    for key in slots.stored_keys(table):
        kind = slots.kind_of(table, key)
        ending, name = _TABLES.get(kind, (None, kind))
        if name in sm.get.__all__:
            getter: Callable[..., pd.DataFrame] = getattr(sm.get, name)
            stem = key if ending is None else _singular(key) + ending
            write_csv(getter(tissue, key=key), folder / f"{stem}.csv")
        elif len((frame := _along(table, key, "gene")).columns):
            write_csv(frame.reset_index(names="gene"), folder / f"{key}_genes.csv")


def write_fits(fits: Mapping[str, sm.Fit], folder: Path) -> None:
    for name, fit in fits.items():
        fit.save(folder / "fits" / f"{name}.zarr")


def write_settings(settings: Settings, folder: Path, out: Path) -> None:
    (folder / "settings.toml").write_text(settings.toml_in(out), encoding="utf-8")


def write_report(data: Any, settings: Settings, notes: Sequence[str], folder: Path, **options: Any) -> None:
    """Write the report, and say its verdict."""
    # A report is passed around, so it names the files but not the folders that they were in.
    shown = settings.with_paths(lambda given: Path(given).name)
    inputs = shown.tables["cohort"].get("samples") or shown.tables["input"]["path"]
    verdict = sm.report.write(
        data,
        folder / "report.html",
        title=inputs if isinstance(inputs, str) else ", ".join(inputs),
        notes=notes,
        settings=shown.toml(),
        **options,
    )
    click.echo(verdict)


def require_no_loss(out: Path, keys: Collection[str]) -> None:
    """An output is replaced whole, so a run that ends with these results must not drop any other."""
    beginnings = tuple(map(_singular, keys))
    earlier = (name for name in written_earlier(out) if name.endswith(".csv") and (out / name).exists())
    if lost := [name for name in earlier if not name.startswith(beginnings)]:
        example = min(sorted(lost), key=len)
        raise InputError(f"{out} has {example} from an earlier run, which would be lost. Use another folder.")


def _singular(key: str) -> str:
    return key.removesuffix("s")


def _along(table: Any, key: str, dimension: str) -> pd.DataFrame:
    """A result's estimates that have one value for each location, or for each gene."""
    estimates = slots.stored(table, key).estimates
    columns = {
        key if name == "value" else name: slots.as_categorical(item)
        if "categories" in item.attrs
        else item.data
        for name, item in estimates.data_vars.items()
        if item.dims == (dimension,)
    }
    return pd.DataFrame(columns, table.obs_names if dimension == "location" else table.var_names)
