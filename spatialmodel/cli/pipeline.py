"""Runs the steps that a command's settings name."""

import inspect
import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import click

import spatialmodel as sm

from ..core import slots
from ..core.errors import InputError
from ..io.folder import output_folder
from .checks import FUNCTIONS, check
from .outputs import write_outputs
from .settings import STEPS, Settings

LOGGER = logging.getLogger("spatialmodel")


def run(settings: Settings, out: Path, n_jobs: int | None, scheduler: str | None) -> None:
    """Read, analyse and write. `out` changes only if all of it succeeds."""
    check(settings)
    with output_folder(out, settings.paths()) as folder, _connect(scheduler) as client, _collected() as notes:
        click.echo("Reading")
        data = sm.read(**settings.tables["input"], table_key=settings.tables["table"].get("table_key"))
        table = sm.Tissue.of(data, **settings.tables["table"]).table
        _require_no_loss(out.expanduser(), settings, slots.stored_keys(table))
        Analysis(data, settings, n_jobs, client, notes).run(folder)


def _require_no_loss(out: Path, settings: Settings, stored: list[str]) -> None:
    """An output is replaced whole, so one step must not take the place of another step's results."""
    made = {*settings.steps, *stored}
    if "transfer" in made:
        made.add(sm.Fit.load(settings.tables["transfer"]["fit"]).settings["key"])
    files = {
        "domains.csv": {"domain", "domains"},
        "markers.csv": {"markers"},
        "module_genes.csv": {"modules"},
    }
    for name, sources in files.items():
        if (out / name).exists() and made.isdisjoint(sources):
            raise InputError(
                f"{out} has {name} from an earlier run, which would be lost. Use another folder."
            )


@contextmanager
def _collected() -> Iterator[list[str]]:
    """Keep for the report what the user is told along the way, such as the genes lost in a merge."""
    notes: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        notes.append(record.getMessage())
        return True

    LOGGER.addFilter(keep)
    try:
        yield notes
    finally:
        LOGGER.removeFilter(keep)


@contextmanager
def _connect(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler needs the package `distributed`: pip install distributed") from None
    try:
        client = Client(scheduler, timeout=5, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"The dask scheduler at {scheduler} cannot be reached: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise InputError(f"The dask scheduler at {scheduler} has no workers.") from None
        try:
            yield client
        except KilledWorker:
            raise InputError(
                "Several dask workers died on the same task. They may need more memory."
            ) from None
        except Exception as error:
            if isinstance(error, CancelledError) or client.status != "running":
                raise InputError(
                    f"The dask scheduler at {scheduler} went away or cancelled the work."
                ) from None
            raise


@dataclass
class Analysis:
    """One run on data that has been read. Each step is the method of its name."""

    data: Any
    settings: Settings
    n_jobs: int | None = None
    client: Any = None
    notes: list[str] = field(default_factory=list)
    fits: dict[str, sm.Fit] = field(default_factory=dict)

    def run(self, folder: Path) -> None:
        self._inherit_table_settings()
        self._check_data()
        for step in STEPS:
            if step in self.settings.steps:
                getattr(self, step)()
        click.echo("Writing")
        write_outputs(self.tissue, self.settings, self.fits, self.notes, folder)

    @cached_property
    def tissue(self) -> sm.Tissue:
        """One for all steps, so that the counts and sections are checked once."""
        return sm.Tissue.of(self.data, **self.settings.tables["table"])

    def nuclei(self) -> None:
        tissue, given = self.tissue, self.settings.tables
        asked = self.settings.steps == ["nuclei"] or bool(given["nuclei"])
        supplied = bool({"nuclei", "image"} & set(given["input"]))
        unused = given["domains"].get("composition", "auto") not in ("auto", "composition")
        if ("composition" in tissue.table.obsm or unused) and not (asked or supplied):
            return
        if "nuclei" in given["input"] or "nuclei" in given["composition"]:
            self._call("composition")
        elif asked or "image" in given["input"]:
            self._from_image(() if self.settings.steps == ["nuclei"] else sm.histology.ImageTooCoarse)
        elif any(
            tissue.element("nuclei", section) in tissue.names("points")
            for section in tissue.sections.categories
        ):
            self._call("composition")
        elif _has_colour_image(tissue):
            # Nobody asked for this image's nuclei, so any doubt about it is reason to leave them out.
            self._from_image(InputError)

    def domains(self) -> None:
        self.fits["domains"] = self._call("domains", "Finding domains")
        self._drop_markers_of("domain")

    def transfer(self) -> None:
        self.fits["transfer"] = fit = self._call("transfer", "Applying the fit")
        self._drop_markers_of(fit.settings["key"])

    def markers(self) -> None:
        if self._has_genes("markers"):
            self._call("markers", "Testing markers")

    def modules(self) -> None:
        if self._has_genes("modules"):
            self.fits["modules"] = self._call("modules", "Finding modules")

    def _inherit_table_settings(self) -> None:
        """A step that builds on stored results reads the same layer and sections, unless told otherwise."""
        given = self.settings.tables["table"]
        table = sm.Tissue.of(self.data, **given).table
        keys = [key for key in ("domain", "modules") if key in slots.stored_keys(table)]
        if keys and "domains" not in self.settings.steps:
            stored = slots.stored(table, keys[0]).settings
            for name, present in (("layer", table.layers), ("section_key", table.obs)):
                if stored[name] is not None and stored[name] in present:
                    given.setdefault(name, stored[name])

    def _check_data(self) -> None:
        """Meet faults of the table now, not after minutes on the image."""
        tissue, steps = self.tissue, set(self.settings.steps)
        _ = tissue.sections
        if not steps and not slots.stored_keys(tissue.table):
            raise InputError("The input holds no spatialmodel results to report. Use `spatialmodel run`.")
        on_counts = "domains" in steps and "use_rep" not in self.settings.tables["domains"]
        if tissue.table.n_vars and (on_counts or steps & {"markers", "modules"}):
            _ = tissue.counts

    def _call(self, name: str, label: str | None = None) -> Any:
        if label:
            click.echo(label)
        common = {**self.settings.tables["table"], "n_jobs": self.n_jobs, "client": self.client}
        common["rng"] = self.settings.seed
        taken = inspect.signature(FUNCTIONS[name]).parameters
        common = {key: value for key, value in common.items() if key in taken}
        data = self.data if name == "nuclei" else self.tissue
        return FUNCTIONS[name](data, **self.settings.arguments(name), **common)

    def _from_image(self, tolerated: type[Exception] | tuple[()]) -> None:
        try:
            self._call("nuclei", "Finding nuclei")
            self._call("composition")
        except tolerated as error:
            LOGGER.warning(f"{error} The analysis goes on without the image's nuclei.")

    def _has_genes(self, step: str) -> bool:
        if self.tissue.table.n_vars or self.settings.steps == [step]:
            return True
        LOGGER.warning(f"The table has no genes, so there are no {step}.")
        return False

    def _drop_markers_of(self, key: str) -> None:
        """Markers stored in the input describe the labels that have just been replaced."""
        table = self.tissue.table
        stored = "markers" in slots.stored_keys(table)
        if stored and slots.stored(table, "markers").settings["model"]["groupby"] == key:
            slots.remove(table, "markers")


def _has_colour_image(tissue: sm.Tissue) -> bool:
    pictures = (picture for section in tissue.sections.categories for picture in tissue.images(section))
    return any(picture.pixels.shape[0] == 3 for picture in pictures)
