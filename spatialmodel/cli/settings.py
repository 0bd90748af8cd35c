"""A run's settings, as read from and written to a TOML file."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomli_w

from ..core.errors import InputError, listing, require_choice, require_integer

STEPS = ("nuclei", "domains", "transfer", "markers", "modules")
TABLES = ("input", "table", "composition", *STEPS)
PRESETS = {
    "iimpact": {"domains__preset": "iimpact", "composition__assign": "overlap"},
    "stmodule": {"modules__preset": "stmodule"},
}
PATHS = (
    ("input", "path"),
    ("input", "locations"),
    ("input", "image"),
    ("input", "nuclei"),
    ("transfer", "fit"),
)


@dataclass
class Settings:
    """The steps to run, the seed, and a table of keyword arguments for each function."""

    steps: list[str] = field(default_factory=lambda: ["nuclei", "domains", "markers", "modules"])
    seed: int = 0
    tables: dict[str, dict[str, Any]] = field(default_factory=lambda: {name: {} for name in TABLES})

    @classmethod
    def gather(
        cls,
        file: Path | None,
        steps: list[str] | None,
        seed: int | None = None,
        presets: tuple[str, ...] = (),
        **options: Any,
    ) -> "Settings":
        """Lay the command line's options, named `table__setting`, over a file's settings."""
        inputs = options["input__path"]
        if file is None and len(inputs) == 1 and inputs[0].suffix.lower() == ".toml":
            (file,) = options.pop("input__path")
        settings = cls() if file is None else cls.load(file)
        settings.steps = settings.steps if steps is None else steps
        settings.seed = settings.seed if seed is None else seed
        for preset in presets:
            options |= PRESETS[preset]
        for place, value in options.items():
            if value not in (None, ()):
                table, name = place.split("__")
                settings.tables[table][name] = (
                    value[0] if isinstance(value, tuple) and len(value) == 1 else value
                )
        if not settings.tables["input"].get("path"):
            raise InputError("Give an INPUT: a data file or folder, or the settings.toml of an earlier run.")
        if "transfer" in settings.steps and "fit" not in settings.tables["transfer"]:
            raise InputError("Give the saved fit to transfer with --fit.")
        return settings.with_paths(lambda path: str(Path(path).expanduser().absolute()))

    @classmethod
    def load(cls, file: Path) -> "Settings":
        """Read a TOML file, whose paths are relative to its own folder."""
        try:
            content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{file} cannot be read as TOML settings: {error}") from None
        settings = cls()
        settings.seed, settings.steps = content.pop("seed", 0), content.pop("steps", settings.steps)
        require_integer("seed", settings.seed, 0)
        if not isinstance(settings.steps, list):
            raise InputError(f"steps must be a list from {listing(STEPS)}.")
        for step in settings.steps:
            require_choice("Each step", step, STEPS)
        for name, table in content.items():
            if name not in TABLES or not isinstance(table, dict):
                raise InputError(
                    f"{file} has {name!r}, which is not seed, steps or a table: {listing(TABLES)}."
                )
            settings.tables[name] = table
        return settings.with_paths(lambda path: str(file.parent / Path(path).expanduser()))

    def arguments(self, table: str) -> dict[str, Any]:
        """A table as keyword arguments. TOML has no None, so "none" stands for no composition."""
        given = self.tables[table]
        return {**given, "composition": None} if given.get("composition") == "none" else given

    def paths(self) -> list[str]:
        """Every file that the run reads."""
        values = [self.tables[table][name] for table, name in PATHS if name in self.tables[table]]
        return [path for value in values for path in (value if isinstance(value, list) else [value])]

    def with_paths(self, change: Callable[[Any], str]) -> "Settings":
        tables = {name: dict(table) for name, table in self.tables.items()}
        for table, name in PATHS:
            if (value := tables[table].get(name)) is not None:
                several = isinstance(value, list | tuple)
                paths = value if several else [value]
                if not all(isinstance(path, str | Path) for path in paths):
                    raise InputError(f"{name} in [{table}] must be a path in quotes, not {value!r}.")
                tables[table][name] = [change(path) for path in paths] if several else change(value)
        return replace(self, tables=tables)

    def toml(self) -> str:
        tables = {name: table for name, table in self.tables.items() if table}
        return tomli_w.dumps({"steps": self.steps, "seed": self.seed, **tables})
