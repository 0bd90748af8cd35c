"""Runs steps on data that is in memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import click
import numpy as np

import spatialmodel as sm

from ..core.errors import InputError, listing


def drawn_from(*_: Any) -> list[str]:
    return []


remove_maps = drawn_from
from ..models.donors.samples import is_quantity
from ..results import slots
from ..results.notes import tell
from .settings import COMPARISONS, Settings
from .steps import Step, can_transfer


@dataclass
class Analysis:
    """One run on data that has been read."""

    data: Any
    settings: Settings
    n_jobs: int | None = None
    client: Any = None
    #: Which of "image" and "nuclei" the user gave a file for. A fault in those stops the run.
    supplied: frozenset[str] = frozenset()
    #: The names of all inputs, if the data are only one of them.
    inputs: Sequence[str] = ()
    say: Callable[[str], None] = click.echo
    #: What each step returned, if that was a fit.
    fits: dict[str, sm.Fit] = field(default_factory=dict)

    @cached_property
    def tissue(self) -> sm.Tissue:
        """One for all steps, so that the counts and sections are checked once."""
        self._inherit_table_settings()
        return sm.Tissue.of(self.data, **self.settings.tables["table"])

    @property
    def transferable(self) -> dict[str, sm.Fit]:
        """The fits that are worth saving, since they apply to other sections."""
        return {name: fit for name, fit in self.fits.items() if fit.model and can_transfer(type(fit.model))}

    def run(self, names: Iterable[str]) -> None:
        """Check the table, so that its faults are met before minutes on the image, and take the steps."""
        steps = [Step.named(name) for name in names]
        self._check_data(steps)
        for step in steps:
            self.take(step)

    def take(self, step: Step, **given: Any) -> None:
        """Take one step, or say why it does not apply to these data."""
        is_optional = len(self.settings.steps) > 1
        is_plain_comparison = step.name in COMPARISONS and not self.settings.tables[step.name]
        if step.name == "nuclei":
            self._find_nuclei()
        elif step.name == "appearance":
            self._describe_image()
        elif is_optional and step.needs_genes and not self.tissue.table.n_vars:
            tell(f"The table has no genes, so the step {step.name!r} was left out.")
        elif is_optional and (is_plain_comparison or step.name == "upsample"):
            # Whether these apply, as with a second domain to compare, shows late, and must not cost the fits.
            try:
                self.call(step, **given)
            except InputError as error:
                tell(f"The step {step.name!r} was left out. {error}")
        else:
            self.call(step, **given)

    def call(self, step: Step, **given: Any) -> None:
        """Give a step's function what it takes of the run's own settings, the step's table, and `given`."""
        self.say(f"Running {step.name}")
        tables = self.settings.tables
        offered = {**tables["table"], **tables["cohort"], "rng": self.settings.seed}
        offered |= {"n_jobs": self.n_jobs, "client": self.client}
        if "modalities" in step.parameters and self._wants_appearance() and self._has_appearance():
            offered["modalities"] = ["appearance"]
        arguments = {name: value for name, value in offered.items() if name in step.parameters}
        arguments |= self.settings.arguments(step.name) | given
        if step.name == "regions" and self.inputs:
            arguments["path"] = self._own_regions(arguments["path"])
        result = step.function(self.data if "sdata" in step.parameters else self.tissue, **arguments)
        if isinstance(result, sm.Fit):
            self.fits[step.name] = result
            key = result.settings["key"]
            for stale in results_of_labels(self.tissue.table, key):
                slots.remove(self.tissue.table, stale)
            for stale in drawn_from(self.tissue, key):
                remove_maps(self.tissue, stale)
            if slots.kind_in(result.settings) == "domains" and tables["names"]:
                sm.tl.rename_domains(self.tissue, tables["names"], key=key)

    def rename(self, names: Mapping[str, str]) -> None:
        """Rename the stored domains, and repeat their tests and maps, which a merge would leave stale."""
        table = self.tissue.table
        keys = [key for key in slots.stored_keys(table) if slots.kind_of(table, key) == "domains"]
        if not keys:
            raise InputError("The input holds no domains to name.")
        key = "domain" if "domain" in keys else keys[0]
        sm.tl.rename_domains(self.tissue, names, key=key)
        for test in results_of_labels(table, key):
            self.say(f"Running {test} again")
            recorded = slots.stored(table, test).settings
            workers = {"n_jobs": self.n_jobs, "client": self.client, "rng": recorded["seed"] or 0}
            sm.fit(self.tissue, recorded["model"], recorded["inference"], **workers).annotate(
                self.tissue, test
            )
        for maps in drawn_from(self.tissue, key):
            recorded = slots.stored(table, maps).settings
            same = {"encoder": recorded["model"]["encoder"], "rng": recorded["seed"] or 0}
            self.call(Step.named("upsample"), key=key, key_added=recorded["prefix"], **same)

    def _own_regions(self, path: Any) -> dict[str, Any]:
        """Leave out the other inputs' files. The name of a section begins with its input's."""
        if not isinstance(path, Mapping):
            raise InputError(f"Give each section its own file, as {{section: path}}: {listing(self.inputs)}.")
        this = self._input_of(str(self.tissue.library_id()))
        own = {}
        for section, file in path.items():
            if (owner := self._input_of(section)) is None:
                raise InputError(f"No section is called {section!r}. The inputs are {listing(self.inputs)}.")
            if owner == this:
                own[section] = file
        return own

    def _input_of(self, section: str) -> str | None:
        return max(
            (name for name in self.inputs if f"{section}-".startswith(f"{name}-")), key=len, default=None
        )

    def _find_nuclei(self) -> None:
        tissue = self.tissue
        tables = self.settings.tables
        alone = self.settings.steps == ["nuclei"]
        asked = alone or bool(tables["nuclei"])
        unused = tables["domains"].get("composition", "auto") not in ("auto", "composition")
        if ("composition" in tissue.table.obsm or unused) and not (asked or self.supplied):
            return
        sections = tissue.sections.categories
        if "nuclei" in self.supplied or "nuclei" in tables["composition"]:
            self.call(Step.named("composition"))
        elif asked or "image" in self.supplied:
            self._nuclei_from_image(() if alone else (sm.histology.ImageTooCoarse, sm.histology.UnknownScale))
        elif any(tissue.element("nuclei", section) in tissue.names("points") for section in sections):
            self.call(Step.named("composition"))
        elif _has_colour_image(tissue):
            # Nobody asked for this image's nuclei, so any doubt about it is reason to leave them out.
            self._nuclei_from_image((InputError,))

    def _nuclei_from_image(self, tolerated: tuple[type[Exception], ...]) -> None:
        try:
            self.call(Step.named("nuclei"))
            self.call(Step.named("composition"))
        except tolerated as error:
            tell(f"{error} The analysis goes on without the image's nuclei.")

    def _wants_appearance(self) -> bool:
        """The image helps to find domains, unless the user chose a paper's setting or what to fit."""
        domains = self.settings.tables["domains"]
        if "modalities" in domains:
            return "appearance" in domains["modalities"]
        declined = "preset" in domains or domains.get("composition") == "none"
        return "appearance" in self.settings.steps and not declined

    def _has_appearance(self) -> bool:
        """Whether every section has one. A domain with a look of its own would be missed in the others."""
        if "appearance" not in self.tissue.table.obsm:
            return False
        sections = self.tissue.sections
        is_seen = ~np.isnan(np.asarray(self.tissue.table.obsm["appearance"])[:, 0])
        bare = sections.categories.difference(sections[is_seen].unique())
        if len(bare) and "modalities" not in self.settings.tables["domains"]:
            tell(f"There is no image of {listing(bare)}, so appearance was left out of the domains.")
        return not len(bare)

    def _describe_image(self) -> None:
        own = self.settings.tables["appearance"]
        is_stored = "appearance" in self.tissue.table.obsm and "image" not in self.supplied
        if not own and (is_stored or not self._wants_appearance() or not _has_colour_image(self.tissue)):
            return
        scale = self.settings.tables["nuclei"].get("microns_per_pixel")
        try:
            self.call(Step.named("appearance"), microns_per_pixel=own.get("microns_per_pixel", scale))
        except InputError as error:
            if own:
                raise
            tell(f"{error} The analysis goes on without the image's appearance.")

    def _inherit_table_settings(self) -> None:
        """A step that builds on stored results reads the same layer and sections, unless told otherwise."""
        given = self.settings.tables["table"]
        table = sm.Tissue.of(self.data, **given).table
        layers = [*table.layers, *([] if table.raw is None else ["raw"])]
        for key in slots.stored_keys(table):
            stored = slots.stored(table, key).settings
            for name, present in (("layer", layers), ("section_key", table.obs)):
                if stored.get(name) is not None and stored[name] in present:
                    given.setdefault(name, stored[name])

    def _check_data(self, steps: list[Step]) -> None:
        tissue = self.tissue
        _ = tissue.sections
        for name in ("condition", "donor", "batch_key"):
            if name in self.settings.tables["cohort"]:
                tissue.obs(self.settings.tables["cohort"][name])
        if (
            any("condition" in step.parameters for step in steps)
            and "condition" in self.settings.tables["cohort"]
        ):
            cohort = self.settings.tables["cohort"]
            require_replicates(tissue.obs(cohort["condition"]), tissue.obs(cohort["donor"]))
        on_counts = [
            step
            for step in steps
            if "layer" in step.parameters and "use_rep" not in self.settings.tables[step.name]
        ]
        if tissue.table.n_vars and any(step.model for step in on_counts):
            _ = tissue.counts


def require_replicates(conditions: Any, donors: Any) -> None:
    """Refuse a comparison that cannot be made, before the long work."""
    if is_quantity(conditions):
        return
    n_donors = donors.groupby(conditions, observed=True).nunique()
    if (n_donors >= 2).sum() < 2:
        found = ", ".join(f"{name!r} has {number}" for name, number in n_donors.head(8).items())
        raise InputError(
            f"A comparison needs two conditions of two donors or more. In {conditions.name!r}, {found}."
        )


def results_of_labels(table: Any, key: str) -> list[str]:
    """The stored results that describe the labels under `key`, such as their markers."""
    others = (other for other in slots.stored_keys(table) if other != key)
    return [other for other in others if slots.stored(table, other).settings["model"].get("groupby") == key]


def _has_colour_image(tissue: sm.Tissue) -> bool:
    pictures = (picture for section in tissue.sections.categories for picture in tissue.images(section))
    return any(picture.pixels.shape[0] in (3, 4) for picture in pictures)
