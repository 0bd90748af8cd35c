"""Runs steps on data that is in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import spatialmodel as sm

from ..core.errors import InputError, listing
from ..data.labels import as_list
from ..data.layers import layer_names
from ..models.donors.samples import is_quantity
from ..results import slots
from ..results.compositions import holds_shares
from ..results.kinds import keys_of_kind, kind_at
from ..results.notes import tell
from ..results.staleness import dependents, sources, why_stale
from . import images
from .marks import keep_earlier_domains
from .names import name_domains
from .settings import COMPARISONS, OF_CELL_TYPES, Settings
from .steps import Step, can_transfer


class Workers(NamedTuple):
    """What a step may share its work with."""

    n_jobs: int | None = None
    client: Any = None


@dataclass
class Analysis:
    """One run on data that has been read."""

    data: Any
    settings: Settings
    workers: Workers = field(default_factory=Workers)
    #: Which of "image" and "nuclei" the user gave a file for. A fault in those stops the run.
    supplied: frozenset[str] = frozenset()
    #: What each step returned, if that was a fit.
    fits: dict[str, sm.Fit] = field(default_factory=dict)

    @cached_property
    def tissue(self) -> sm.Tissue:
        """One for all steps, so that the counts and sections are checked once."""
        return tissue_for(self.data, self.settings)

    @property
    def transferable(self) -> dict[str, sm.Fit]:
        """The fits that are worth saving, since they apply to other sections."""
        return {name: fit for name, fit in self.fits.items() if fit.model and can_transfer(type(fit.model))}

    def run(self, steps: Iterable[Step]) -> list[Step]:
        """Check the table before minutes go into the image, take the steps, and return those that applied."""
        steps = list(steps)
        self.check(steps)
        return [step for step in steps if self.can_take(step) and self._take(step)]

    def check(self, steps: list[Step]) -> None:
        tissue = self.tissue
        cohort = self.settings.tables["cohort"]
        _ = tissue.sections
        columns = {
            role: [tissue.obs(column) for column in as_list(named)]
            for role, named in cohort.items()
            if role != "samples"
        }
        if "condition" in cohort and any("condition" in step.parameters for step in steps):
            require_replicates(*columns["condition"], *columns["donor"])
        on_counts = [step for step in steps if "use_rep" not in self.settings.tables[step.name]]
        if tissue.table.n_vars and any(step.model and "layer" in step.parameters for step in on_counts):
            _ = tissue.counts

    def can_take(self, step: Step) -> bool:
        if len(self.settings.steps) > 1 and step.needs_genes and not self.tissue.table.n_vars:
            tell(f"The table has no genes, so the step {step.name!r} was left out.")
            return False
        table = self.tissue.table
        if self._is_unasked(step):  # Earlier types, or the user's own under that name, stay.
            return "cell_types" not in {*table.obs, *table.obsm, *table.uns}
        if step.name in OF_CELL_TYPES and not self.settings.tables[step.name]:
            return holds_shares(table, "cell_types")
        return True

    def _is_unasked(self, step: Step) -> bool:
        """Whether the step is that of the built-in cell types, among others."""
        return (
            step.name == "cell_types" and not self.settings.tables[step.name] and len(self.settings.steps) > 1
        )

    def leave_out(self, step: Step, error: InputError) -> None:
        """Stop, unless the step is one whose failure shows late and must not cost the fits."""
        if self._is_unasked(step):
            tell(f"The cell types were left out. {error}", "progress")
            return
        is_plain_comparison = step.name in COMPARISONS and not self.settings.tables[step.name]
        if len(self.settings.steps) == 1 or not (is_plain_comparison or step.name == "upsample"):
            raise error
        tell(f"The step {step.name!r} was left out. {error}")

    def call(self, step: Step, **given: Any) -> None:
        if isinstance(result := self.result_of(step, **given), sm.Fit):
            self.keep(step, result)

    def result_of(self, step: Step, **given: Any) -> Any:
        """Give a step's function what it takes of the run's own settings, the step's table, and `given`."""
        tell(f"Running {step.name}", "progress")
        tables = self.settings.tables
        offered = {**tables["table"], **self.workers._asdict(), "rng": self.settings.seed}
        offered |= self.settings.of_cohort(step.parameters)
        if "modalities" in step.parameters and images.appearance_helps(self):
            offered["modalities"] = ["appearance"]
        arguments = {name: value for name, value in offered.items() if name in step.parameters}
        arguments |= self.settings.arguments(step.name) | given
        return step.function(self.data if "sdata" in step.parameters else self.tissue, **arguments)

    def keep(self, step: Step, fit: sm.Fit) -> None:
        """Name a fit's domains, and delete what described the result that it replaced."""
        self.fits[step.name] = fit
        key = fit.settings["key"]
        if kind_at(self.tissue.table, key).name == "domains":
            name_domains(self.tissue, key, self.settings)
        outdated = [other for other in dependents(self.tissue, key) if why_stale(self.tissue, other)]
        for other in outdated:
            kind_at(self.tissue.table, other).remove(self.tissue, other)
        if lost := sorted(set(outdated) - set(result_keys(self.settings))):
            tell(f"The stored results {listing(lost)} described the earlier {key!r}, and were left out.")

    def rename(self) -> None:
        """Name the stored domains, and compute again what a merge leaves stale."""
        tissue = self.tissue
        keys = keys_of_kind(tissue.table, "domains")
        if not keys:
            raise InputError("The input holds no domains to name.")
        key = "domain" if "domain" in keys else keys[0]
        name_domains(tissue, key, self.settings)
        self._repeat_dependents(key)

    def replace(self, step: Step) -> None:
        """Take a step, and compute again what described the result that it replaced."""
        self.fits[step.name] = self.result_of(step)
        self._repeat_dependents(self.fits[step.name].settings["key"])

    def _repeat_dependents(self, key: str) -> None:
        tissue = self.tissue
        for other in dependents(tissue, key):
            if why_stale(tissue, other) and not any(why_stale(tissue, own) for own in sources(tissue, other)):
                self._repeat(other)

    def _repeat(self, key: str) -> None:
        tell(f"Running {key} again", "progress")
        recorded = slots.settings_of(self.tissue.table, key)
        tissue = self.tissue.reading(recorded.get("layer"), recorded.get("section_key"))
        runtime = {**self.workers._asdict(), "rng": recorded["seed"] or 0}
        try:
            self.fits[key] = sm.fit(tissue, recorded["model"], recorded.get("inference"), **runtime)
        except InputError as error:  # Its settings may name a domain that is gone.
            tell(f"The results {key!r} could not be computed again. {error}", "doubt")
        else:
            self.fits[key].annotate(tissue, key)

    def _take(self, step: Step) -> bool:
        try:
            images.STEPS.get(step.name, Analysis.call)(self, step)
        except InputError as error:
            self.leave_out(step, error)
            return False
        if step.name == "marks":
            keep_earlier_domains(self.tissue, self.settings)
        return True


def tissue_for(data: Any, settings: Settings) -> sm.Tissue:
    """A run on stored results reads the same layer and sections as they did, unless told otherwise."""
    given = settings.tables["table"]
    table = sm.Tissue.of(data, **given).table
    for key in slots.stored_keys(table):
        stored = slots.settings_of(table, key)
        for name, present in (("layer", layer_names(table)), ("section_key", table.obs)):
            if stored.get(name) is not None and stored[name] in present:
                given.setdefault(name, stored[name])
    return sm.Tissue.of(data, **given)


def steps_of(settings: Settings) -> list[Step]:
    """The steps in their order, those that prepare the inputs first."""
    return sorted(map(Step.named, settings.steps), key=lambda step: not step.prepares)


def result_keys(settings: Settings) -> list[str]:
    """Where the steps will write."""
    return [key for step in steps_of(settings) if (key := step.key(settings.arguments(step.name)))]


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
