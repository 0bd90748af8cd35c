"""The files of an output folder. Those of one result all begin with its key, in the singular."""

import csv
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import spatialmodel as sm

from ..core.errors import InputError
from ..core.staging import duplicate
from ..get._enrichment import GENE_SETS_KEY
from ..get._locations import by_location, labelled_domains
from ..get._pieces import described_pieces
from ..io import export
from ..io.stores.folder import written_earlier
from ..io.stores.writing import write_csv, write_long_csv
from ..report.findings import Verdict
from ..report.sections import Known
from ..results import slots
from ..results.inheritance import inherited
from ..results.kinds import ResultKind, kind_at, kind_named
from ..results.notes import tell
from ..results.staleness import why_stale
from ..spatial.units import instrument_of
from .analysis import Analysis
from .settings import Settings

_LOCATIONS = "locations.csv"


def write_outputs(analysis: Analysis, notes: Sequence[str], folder: Path, out: Path) -> Verdict | None:
    """Fill `folder`, which will become `out`, with the tables, fits, store, settings and report."""
    tell("Writing", "progress")
    pieces = write_by_location(analysis.tissue, folder)
    write_summaries(analysis.tissue, folder)
    write_fits(analysis.transferable, folder)
    sm.write(analysis.data, folder / "result.zarr")
    write_settings(analysis.settings, folder, out)
    if not slots.stored_keys(analysis.tissue.table):
        return None
    return write_report(Known(analysis.tissue, pieces), analysis.settings, notes, folder)


def keep_stores(out: Path, folder: Path) -> None:
    """Repeat an earlier output's store and fits in the `folder` that will replace it."""
    for name in written_earlier(out):
        if name.endswith(".zarr") and (out / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            duplicate(out / name, folder / name)


def update_store(tissue: sm.Tissue, path: Path) -> None:
    """Write the table alone, unless a result may have changed other elements."""
    kinds = (kind_at(tissue.table, key) for key in slots.stored_keys(tissue.table))
    if any(type(kind).remove is not ResultKind.remove for kind in kinds):
        sm.write(tissue.data, path)
    else:
        name = next(name for name, table in tissue.data.tables.items() if table is tissue.table)
        sm.io.write_table(tissue.data, name, path)


def write_by_location(tissue: sm.Tissue, folder: Path) -> dict[str, pd.DataFrame]:
    """Write the tables that each part of a cohort can write for itself: of locations, and of pieces.

    The pieces take long to find, and so are returned for the report.
    """
    domains = labelled_domains(tissue)
    write_long_csv(_rounded(by_location(inherited(tissue, []), domains)), folder / _LOCATIONS)
    all_pieces = {key: described_pieces(found) for key, found in domains.items()}
    for key, pieces in all_pieces.items():
        named = pieces.rename(columns={"area": "area_um2"}) if pieces.attrs["unit"] == "µm" else pieces
        write_csv(_rounded(named), folder / f"{_singular(key)}_pieces.csv")
    for key, kind in _current(tissue):
        # A part may lack its tests, and so have the plain kind.
        if not kind_named(slots.kind_of(tissue.table, key)).has_location_table:
            continue
        name = f"{key}_locations"
        frame = _along(tissue.table, key, "location")
        if kind.name == "domains":
            name = f"{_singular(key)}s"
            frame = frame.filter([key, "confidence", "zone"]).rename(columns={key: "domain"})
            export.write_geojson(tissue, folder / f"{name}.geojson", key=key)
            export.write_loupe(tissue, folder / f"{name}_loupe.csv", key=key)
            if any(instrument_of(tissue, own) == "Xenium" for own in tissue.named_sections.categories):
                export.write_xenium_explorer(tissue, folder / f"{name}_xenium.csv", key=key)
        if len(frame.columns):
            frame = frame.reset_index(names="location")
            if tissue.has_several_sections:
                frame["section"] = tissue.named_sections
            write_csv(frame, folder / f"{name}.csv")
    return all_pieces


def _rounded(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep four digits of each column's largest value and eight of coordinates. More would treble a file."""
    decimals = {}
    for name, values in frame.select_dtypes("floating").items():
        if 0 < (largest := values.abs().max()) < np.inf:
            digits = 8 if name in ("x", "y", "z") else 4
            decimals[name] = max(digits - int(np.ceil(np.log10(largest))), 0)
    return frame.astype(dict.fromkeys(decimals, float)).round(decimals)


def join_by_location(folders: Sequence[Path], folder: Path) -> None:
    """Gather what `write_by_location` wrote for each part. A table goes on under one header."""
    by_name = defaultdict(list)
    for file in (file for own in folders for file in own.iterdir()):
        by_name[file.name].append(file)
    for name, files in by_name.items():
        if len(files) == 1:
            duplicate(files[0], folder / name)
        else:
            _join_tables(files, folder / name)


def _join_tables(files: Sequence[Path], path: Path) -> None:
    """The rows of a part that lacks some result are blank there. All others are copied as they are."""
    headers = [list(pd.read_csv(file, nrows=0)) for file in files]
    columns = list(dict.fromkeys(chain(*sorted(headers, key=len, reverse=True))))
    with path.open("wb") as table:
        pd.DataFrame(columns=columns).to_csv(table, index=False)
        for file, header in zip(files, headers, strict=True):
            if header == columns:
                with file.open("rb") as rows:
                    next(csv.reader(line.decode() for line in rows))
                    shutil.copyfileobj(rows, table)
            else:
                own = pd.read_csv(file, dtype=str, na_filter=False).reindex(columns=columns)
                own.to_csv(table, header=False, index=False)


def write_summaries(tissue: sm.Tissue, folder: Path) -> None:
    """Write each result's table: that of its function in `sm.get`, or else its estimates by gene."""
    for key, kind in _current(tissue):
        if kind.getter is not None:
            stem = key if kind.file_ending is None else _singular(key) + kind.file_ending
            write_long_csv(getattr(sm.get, kind.getter)(tissue, key=key), folder / f"{stem}.csv")
        elif len((frame := _along(tissue.table, key, "gene")).columns):
            write_long_csv(frame.reset_index(names="gene"), folder / f"{key}_genes.csv")
        if kind.name == "modules":
            write_csv(sm.get.modules(tissue, key=key), folder / f"{_singular(key)}_summary.csv")
        if kind.name in ("markers", "pseudobulk", "modules") and GENE_SETS_KEY in tissue.table.uns:
            enriched = sm.get.enrichment(tissue, key=key).query("overlap > 0")
            write_csv(enriched, folder / f"{_singular(key)}_gene_sets.csv")


def _current(tissue: sm.Tissue) -> Iterator[tuple[str, ResultKind]]:
    """A file cannot say that it is stale, so such a result gets none. The labels of domains still hold."""
    for key in slots.stored_keys(tissue.table):
        kind = kind_at(tissue.table, key)
        if kind.name == "domains" or why_stale(tissue, key) is None:
            yield key, kind


def write_fits(fits: Mapping[str, sm.Fit], folder: Path) -> None:
    for name, fit in fits.items():
        fit.save(folder / "fits" / f"{name}.zarr")


def write_settings(settings: Settings, folder: Path, out: Path) -> None:
    (folder / "settings.toml").write_text(settings.toml_in(out), encoding="utf-8")


def write_report(
    data: Any, settings: Settings, notes: Sequence[str], folder: Path, **options: Any
) -> Verdict:
    if settings.tables["report"].get("anonymous"):
        return sm.report.write(data, folder / "report.html", notes=notes, anonymous=True, **options)
    # A report is passed around, so it names the files but not the folders that they were in.
    shown = settings.with_paths(lambda given: Path(given).name)
    inputs = shown.tables["cohort"].get("samples") or shown.tables["input"]["path"]
    return sm.report.write(
        data,
        folder / "report.html",
        title=inputs if isinstance(inputs, str) else ", ".join(inputs),
        notes=notes,
        settings=shown.toml(),
        **options,
    )


def require_no_loss(out: Path, keys: Collection[str]) -> None:
    """An output is replaced whole, so a run that ends with these results must not drop any other."""
    beginnings = _LOCATIONS, *map(_singular, keys)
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
