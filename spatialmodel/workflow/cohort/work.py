"""The folders in which a large cohort's work lies, and what can be read back from them."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import spatialmodel as sm

from ...io.conforming import conform
from ...io.stores.opening import quiet_libraries
from ..analysis import Analysis, Workers
from ..settings import Settings
from ..sheet import Sheet
from ..steps import Step
from . import scratch
from .parts import Sampling


def write_facts(folder: Path, **facts: Any) -> None:
    (folder / "facts.json").write_text(json.dumps(facts))


def facts_in(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "facts.json").read_text()))


def title_of(names: Sequence[str]) -> str:
    """What a message calls some sections that follow one another."""
    return repr(names[0]) if len(names) == 1 else f"{names[0]!r} to {names[-1]!r}"


def some_of(titles: Sequence[str], most: int = 8) -> str:
    return ", ".join(titles[:most]) + (", ..." if len(titles) > most else "")


@dataclass(frozen=True)
class Part:
    """Some whole sections that are analysed together."""

    prepared: Path
    analysed: Path

    @cached_property
    def facts(self) -> dict[str, Any]:
        return facts_in(self.prepared)

    @cached_property
    def outcome(self) -> dict[str, Any]:
        return facts_in(self.analysed)

    @property
    def written(self) -> Path:
        return self.analysed.with_name(f"written-{self.analysed.name}")

    @property
    def title(self) -> str:
        return title_of(self.facts["sections"])

    @property
    def sampled(self) -> np.ndarray:
        """The rows that are in the sample."""
        return np.asarray(np.load(self.prepared / "sampled.npy"))


@dataclass(frozen=True)
class Work:
    """A cohort and its folders. Each stage fills one, and reads those of the stages before it."""

    sheet: Sheet
    settings: Settings
    sampling: Sampling
    #: The name of every section.
    sections: Sequence[str]
    #: For each folder of prepared parts, the inputs that are read into it.
    prepared: dict[Path, list[str]]
    shared: Path

    @property
    def learnt(self) -> Path:
        return self.shared / "learnt"

    @property
    def joined(self) -> Path:
        return self.shared / "joined"

    @property
    def tables(self) -> Path:
        return self.shared / "tables"

    @property
    def closed(self) -> Path:
        return self.shared / "closed"

    @cached_property
    def parts(self) -> list[Part]:
        """Known once all are prepared."""
        folders = (part for folder in self.prepared for part in sorted(folder.glob("part-*")))
        return [Part(part, self.shared / f"{part.parent.name}-{part.name}") for part in folders]

    def steps_taken(self) -> list[Step]:
        """Those that applied to the sample, or do not need it."""
        return [Step.named(name) for name in facts_in(self.learnt)["steps"]]

    def learnt_settings(self) -> Settings:
        """The settings, with the names of domains as far as they belong to the sample's fit."""
        return Settings.load(self.learnt / "settings.toml")

    def sample_fit(self, step: Step) -> sm.Fit | None:
        is_fitted = step.name in facts_in(self.learnt)["fitted"]
        return scratch.load(self.learnt, f"fit-{step.name}") if is_fitted else None

    def analysis(self, data: Any, settings: Settings, workers: Workers) -> Analysis:
        """An analysis of a part or of the sample, whose only table no longer has the inputs' name."""
        settings = deepcopy(settings)
        settings.tables["table"].pop("table_key", None)
        return Analysis(data, settings, workers)

    def table(self, part: Part) -> Any:
        """A part's table, with the cohort's genes, columns and ids."""
        table = scratch.load(part.prepared, "table")
        if not self.sheet.is_one_table:
            with quiet_libraries():
                table = conform(table, scratch.load(self.learnt, "template"))
                if facts_in(self.learnt)["ids_repeat"] and not part.facts["ids_name_sections"]:
                    table.obs_names = table.obs_names + "-" + table.obs["library_id"].astype(str).to_numpy()
        return table


def with_elements(table: Any, *folders: Path) -> Any:
    """A SpatialData of a table and the elements that some stages left. A later one replaces an earlier."""
    from spatialdata import SpatialData

    stores = [sm.read(store) for folder in folders if (store := folder / "elements.zarr").exists()]
    elements = {name: element for store in stores for _, name, element in store.gen_elements()}
    with quiet_libraries():
        return SpatialData.init_from_elements({**elements, "table": table})
