"""`sm.run`: the command line, from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..core.component import describe
from ..core.errors import InputError, require_integer
from ..io.text.gene_sets import GeneSets, read_gene_sets
from ..report.findings import Verdict
from .running import carry_out
from .settings import Settings

PathLike = str | os.PathLike[str]


class Run(NamedTuple):
    """A finished run. The verdict is None if there was nothing to report, as after `nuclei` alone."""

    folder: Path
    verdict: Verdict | None


def run(
    *inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    samples: PathLike | None = None,
    condition: str | None = None,
    donor: str | None = None,
    batch_key: str | None = None,
    steps: Sequence[str] | None = None,
    seed: int | None = None,
    settings: PathLike | None = None,
    preset: str | Sequence[str] = (),
    names: PathLike | Mapping[Any, str] | None = None,
    marks: PathLike | Sequence[PathLike] | Mapping[str, Any] | None = None,
    gene_sets: GeneSets | None = None,
    reference: PathLike | None = None,
    reference_labels: str | None = None,
    reference_layer: str | None = None,
    anonymous: bool | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    **tables: Mapping[str, Any],
) -> Run:
    """Do all that `spatialmodel run` does: read, analyse, and write the tables, the store and the report.

    A large cohort is analysed part by part, and a run that was cut off goes on when it is repeated.

    Parameters
    ----------
    inputs
        Files or folders that `read` takes, or the `settings.toml` of an earlier run. None is changed.
    out
        A new or empty folder, or an earlier output. It changes only if the whole run succeeds.
    samples
        In place of `inputs`: a sheet with a row for each section, and a column called `path`.
    condition, donor, batch_key
        Columns of the sheet or of `obs`. With the first two, the conditions are compared between donors.
    steps
        Functions of `pp` and `tl`, or registered models, by name. By default these are nuclei, appearance,
        cell types, domains, markers and modules, and then the other steps that have a table. With none, the
        results stored in the input are reported.
    seed
        0 by default.
    settings
        A TOML file of settings, which the other arguments override.
    preset
        "iimpact", "stmodule" or both, for the papers' own settings.
    names
        New names for the domains, or the file of names that the report saves.
    marks
        One file of marks or several, as `pp.marks` reads them. The domains are then learnt from these. A
        dictionary holds that function's keywords.
    gene_sets
        A file, a mapping or a table, as `get.enrichment` takes them. The report and the tables then give each
        domain's and module's enriched sets.
    reference, reference_labels
        A file of labelled cells, and its `obs` column of cell types. Without one, the types come from the
        built-in markers, where the genes allow it.
    reference_layer
        The reference's layer of raw counts, or "raw", if `X` does not hold them.
    anonymous
        Leave the names of sections, donors and files out of the report, as `report.write` does. The folder's
        other files keep them.
    n_jobs
        The number of threads; every core by default.
    client
        A `dask.distributed.Client`, or the address of its scheduler.
    tables
        A dictionary for each table of a settings file: the keywords of the step of that name, those of `read`
        as `input`, and `table_key`, `layer` and `section_key` as `table`.

    Returns
    -------
    The output `folder`, and the report's `verdict`.

    Examples
    --------
    >>> sm.write(sm.datasets.tissue(200, 40, n_domains=2, fold_change=5), "section.h5ad")
    >>> finished = sm.run("section.h5ad", out="results", steps=["domains"], domains={"n_domains": 2})
    >>> sm.read(finished.folder / "result.zarr")["table"].obs["domain"].nunique()
    2
    """
    paths: list[Any] = [
        path for item in inputs for path in (item if isinstance(item, list | tuple) else [item])
    ]
    if wrong := [path for path in paths if not isinstance(path, str | os.PathLike)]:
        raise InputError(
            f"An input is a file or a folder, not {type(wrong[0]).__name__}. Save it with sm.write first."
        )
    if n_jobs is not None:
        require_integer("n_jobs", n_jobs, 1)
    if marks is not None:
        tables["marks"] = marks if isinstance(marks, Mapping) else {"path": marks}
    if gene_sets is not None:
        is_file = isinstance(gene_sets, str | os.PathLike)
        tables["gene_sets"] = {"sets": gene_sets if is_file else read_gene_sets(gene_sets)}
    given = {name: as_saved(name, table) for name, table in tables.items()}
    given["report"] = given.get("report", {}) | as_saved("report", {"anonymous": anonymous})
    cohort = {"samples": samples, "condition": condition, "donor": donor, "batch_key": batch_key}
    given["cohort"] = given.get("cohort", {}) | as_saved("cohort", cohort)
    if not isinstance(reference, str | os.PathLike | None):
        raise InputError(
            f"The reference is a file, not {type(reference).__name__}. Save it with sm.write first."
        )
    known = as_saved(
        "cell_types", {"reference": reference, "labels": reference_labels, "reference_layer": reference_layer}
    )
    given["cell_types"] = given.get("cell_types", {}) | known
    presets = [preset] if isinstance(preset, str) else preset
    file = None if settings is None else Path(settings)
    chosen = Settings.gather(list(map(Path, paths)), file, steps, seed, presets, given)
    folder = Path(out).expanduser()
    if isinstance(names, Mapping):
        return Run(folder, carry_out(chosen, folder, n_jobs, client, describe(names)))
    return Run(folder, carry_out(chosen, folder, n_jobs, client, None if names is None else Path(names)))


def as_saved(name: str, table: Any) -> dict[str, Any]:
    """A table as a settings file would hold it, so that the saved settings repeat the run."""
    if not isinstance(table, Mapping):
        raise InputError(f"{name} must be a dictionary of settings, not {table!r}.")
    if table.get("composition", "auto") is None:
        table = {**table, "composition": "none"}
    return dict(_without_none(describe(table)))


def _without_none(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {name: _without_none(item) for name, item in value.items() if item is not None}
