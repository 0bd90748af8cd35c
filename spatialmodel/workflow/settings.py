"""A run's settings, as read from and written to a TOML file."""

import os
import tomllib
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomli_w

from ..core.errors import InputError, listing, require_choice, require_integer

#: What `run` does unless a file says otherwise, and what it adds when conditions are compared.
USUAL_STEPS = ("nuclei", "appearance", "cell_types", "domains", "markers", "modules")
#: Comparisons that are `abundance` with other defaults.
OF_CELL_TYPES = {
    "cell_type_abundance": {"groupby": "cell_types"},
    "cell_type_abundance_by_domain": {"groupby": "cell_types", "within": "domain"},
}
COMPARISONS = ("abundance", "compare_levels", "compare_contacts", "pseudobulk", *OF_CELL_TYPES)
#: The tables that are not steps of their own.
SHARED_TABLES = ("input", "table", "cohort", "composition", "names", "named_fit", "report")
PRESETS = {
    "iimpact": {"domains": {"preset": "iimpact"}, "composition": {"assign": "overlap"}},
    "stmodule": {"modules": {"preset": "stmodule"}},
}
#: The arguments of `sm.read` that name a file of one section.
SECTION_FILES = ("path", "locations", "image", "nuclei", "alignment")
_PATHS = (
    *(("input", name) for name in SECTION_FILES),
    ("cohort", "samples"),
    ("transfer", "fit"),
    ("cell_types", "reference"),
    ("regions", "path"),
    ("marks", "path"),
)
_ORDER = ("nuclei", "appearance", "cell_types", "domains", "learn_domains", "transfer", "markers", "modules")
#: Where each relative path led when the file was written, for a folder that was moved without its inputs.
_LAST_SEEN = "last_seen"


@dataclass
class Settings:
    """The steps to run, the seed, and a table of keyword arguments for each function or model."""

    steps: list[str] = field(default_factory=lambda: list(USUAL_STEPS))
    seed: int = 0
    tables: defaultdict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    #: Names for the domains that come after those of the table `names`, and join them once applied.
    new_names: dict[str, str] = field(default_factory=dict)
    names_were_used: bool = False
    #: Where the file lay, if there was one.
    folder: Path | None = None

    @classmethod
    def gather(
        cls,
        inputs: Sequence[Path],
        file: Path | None,
        steps: Sequence[str] | None,
        seed: int | None,
        presets: Sequence[str],
        tables: Mapping[str, Mapping[str, Any]],
    ) -> "Settings":
        """Lay a command's or a call's own settings over those of a file."""
        if file is None and len(inputs) == 1 and inputs[0].suffix.lower() == ".toml":
            file, inputs = inputs[0], []
        settings = cls() if file is None else cls.load(file.expanduser())
        settings.seed = settings.seed if seed is None else seed
        require_integer("seed", settings.seed, 0)
        for preset in presets:
            require_choice("preset", preset, PRESETS)
        for given in tables, *(PRESETS[preset] for preset in presets):
            for name, table in given.items():
                settings.tables[name] |= table
        if inputs:
            settings.tables["input"]["path"] = inputs[0] if len(inputs) == 1 else list(inputs)
        settings.steps = _in_order([*settings.steps, *_further_steps(tables)] if steps is None else steps)
        if settings.steps and settings.tables.get("gene_sets"):
            settings.steps = _in_order([*settings.steps, "gene_sets"])
        settings._require_inputs()
        return settings.with_paths(lambda path: str(Path(path).expanduser().absolute()))

    @classmethod
    def load(cls, file: Path) -> "Settings":
        """Read a TOML file, whose paths are relative to its own folder."""
        try:
            content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{file} cannot be read as TOML settings: {error}") from None
        seed = content.pop("seed", 0)
        require_integer("seed", seed, 0)
        steps = content.pop("steps", None)
        for name, table in content.items():
            if not isinstance(table, dict):
                raise InputError(f"{file} has {name!r}, which is not seed, steps or a table.")
        last_seen = content.pop(_LAST_SEEN, {})
        steps = _in_order([*USUAL_STEPS, *_further_steps(content)] if steps is None else steps)

        def found(path: str) -> str:
            beside = file.absolute().parent / Path(path).expanduser()
            earlier = Path(str(last_seen.get(path, beside)))
            if beside.exists() and earlier.exists() and beside.samefile(earlier):
                return str(earlier)
            return str(beside if beside.exists() else earlier)

        return cls(steps, seed, defaultdict(dict, content), folder=file.absolute().parent).with_paths(found)

    def arguments(self, table: str) -> dict[str, Any]:
        """A table as keyword arguments. TOML has no None, so "none" stands for no composition."""
        given = self.tables[table]
        return {**given, "composition": None} if given.get("composition") == "none" else given

    def of_cohort(self, parameters: Collection[str]) -> dict[str, Any]:
        """What a step takes of `[cohort]`. Its covariates are donors', and so not for tests of locations."""
        given = {name: value for name, value in self.tables["cohort"].items() if name in parameters}
        if "condition" not in parameters:
            given.pop("covariates", None)
        return given

    def paths(self, tables: Collection[str] | None = None) -> list[str]:
        """Every file that the settings name, or that some of their tables do."""
        places = [place for place in self._with_files() if tables is None or place[0] in tables]
        return [path for table, name in places for path in _each(self.tables[table][name])]

    def leave_out(self, sections: Collection[str]) -> None:
        """Forget the files that belong to these sections, which lie in other parts of a cohort."""
        if sections and (files := self.tables["regions"].get("path")) is not None:
            if not isinstance(files, dict):
                raise InputError(
                    f"Give each section its own file, as {{section: path}}: {listing(sections)}."
                )
            self.tables["regions"]["path"] = {name: files[name] for name in files if name not in sections}

    def with_paths(self, change: Callable[[Any], str]) -> "Settings":
        tables = deepcopy(self.tables)
        for table, name in self._with_files():
            value = tables[table][name]
            is_misplaced = isinstance(value, dict) and table not in ("regions", "marks")
            if is_misplaced or not all(isinstance(path, str | Path) for path in _each(value)):
                raise InputError(f"{name} in [{table}] must be a path in quotes, not {value!r}.")
            tables[table][name] = _changed(value, change)
        return replace(self, tables=tables)

    def toml(self) -> str:
        names = sorted(self.tables, key=lambda name: (name not in SHARED_TABLES, name))
        tables = {name: self.tables[name] for name in names if self.tables[name]}
        return tomli_w.dumps({"steps": self.steps, "seed": self.seed, **tables})

    def toml_in(self, folder: Path) -> str:
        """The text of a file for `folder`, which still works if that is moved, with its inputs or without."""
        last_seen = {}

        def relative(path: str) -> str:
            if not Path(path).is_absolute():
                return path
            place = Path(path).parent.resolve() / Path(path).name
            with suppress(ValueError):  # Windows has no path from one drive to another.
                path = Path(os.path.relpath(place, folder.expanduser().resolve())).as_posix()
            last_seen[path] = str(place)
            return path

        moved = self.with_paths(relative)
        moved.tables[_LAST_SEEN] = last_seen
        return moved.toml()

    def _with_files(self) -> list[tuple[str, str]]:
        """The table and name of each setting that names files. Gene sets may be listed instead."""
        places = [(table, name) for table, name in _PATHS if self.tables.get(table, {}).get(name) is not None]
        sets = ("signature", "genes"), ("gene_sets", "sets"), ("cell_types", "markers")
        return places + [
            own for own in sets if isinstance(self.tables.get(own[0], {}).get(own[1]), str | Path)
        ]

    def _require_inputs(self) -> None:
        cohort = self.tables["cohort"]
        files = [name for name in SECTION_FILES if self.tables["input"].get(name)]
        if "samples" in cohort and files:
            raise InputError(
                f"With --samples, give each section's {files[0]} in the sheet, and nowhere else."
            )
        if "samples" not in cohort and "path" not in files:
            raise InputError(
                "Give an INPUT: a data file or folder, or the settings.toml of an earlier run. "
                "For a cohort, give --samples."
            )
        if "condition" in cohort and "donor" not in cohort:
            raise InputError("Conditions are compared between donors: name their column with --donor.")
        if "covariates" in cohort and "condition" not in cohort:
            raise InputError("The covariates in [cohort] adjust the tests of a condition, so name that too.")
        if "transfer" in self.steps and "fit" not in self.tables["transfer"]:
            raise InputError("Give the saved fit to transfer with --fit.")


def _each(paths: Any) -> list[Any]:
    """A setting is one path, a list of them, or a table with one for each section."""
    if isinstance(paths, dict):
        return list(paths.values())
    return list(paths) if isinstance(paths, list | tuple) else [paths]


def _changed(paths: Any, change: Callable[[Any], str]) -> Any:
    if isinstance(paths, dict):
        return {section: change(path) for section, path in paths.items()}
    return list(map(change, paths)) if isinstance(paths, list | tuple) else change(paths)


def _further_steps(tables: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """What some tables ask for beside the usual steps."""
    comparisons = COMPARISONS if "condition" in tables.get("cohort", ()) else ()
    return [*comparisons, *(name for name in tables if name not in (*SHARED_TABLES, *_ORDER))]


def _in_order(steps: Sequence[str]) -> list[str]:
    """Each step once, as listed, except that the usual ones keep the order in which they build on another."""
    if not isinstance(steps, list | tuple) or not all(isinstance(step, str) for step in steps):
        raise InputError(f"steps must be a list of names, such as {listing(USUAL_STEPS)}.")
    usual = (step for step in _ORDER if step in steps)
    return [next(usual) if step in _ORDER else step for step in dict.fromkeys(steps)]
