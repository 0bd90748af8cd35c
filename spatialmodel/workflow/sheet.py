"""The sample sheet: a row for each section, with its files and whatever else is known of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import spatialmodel as sm

from ..core.errors import InputError, listing
from ..data.labels import as_list
from ..io.names import element_names
from ..io.reading import input_names, one_each, scales_of
from ..io.text.delimited import TextTable
from ..io.text.labels import spelt_alike
from ..io.text.numbers import MISSING, is_number, parse_numbers
from ..io.text.sheets import read_sheet
from ..models.donors.samples import is_quantity
from ..results.notes import tell
from .settings import SECTION_FILES, Settings

_SCALES = ("image_scale", "nuclei_scale")
#: The first of these columns that tells all rows apart names the sections.
_NAMES = ("library_id", "section", "section_id", "sample", "sample_id", "name")
#: What people type where they have no number.
_UNKNOWN = MISSING | {"n.a.", "nd", "n.d.", "?", "-", "–", "—", ".", "unknown", "missing", "not available"}


@dataclass(frozen=True)
class Sheet:
    """Both frames have a row for each input, under its name."""

    #: Arguments of `sm.read`. A blank is None.
    inputs: pd.DataFrame
    #: What goes to `obs`.
    facts: pd.DataFrame
    #: The sheet's own spelling of the columns for `condition`, `donor`, `batch_key` and the `covariates`.
    roles: dict[str, Any]
    #: Whether there is one input that is taken as it is, under its sections' own names.
    is_one_table: bool = False
    #: The file of marks of each input that has one.
    marks: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, cohort: Mapping[str, Any]) -> "Sheet":
        """Read and check the sheet that the `[cohort]` settings name."""
        table = read_sheet(Path(cohort["samples"]), "path", "a sample sheet")
        found = {name: table.find(name) for name in (*SECTION_FILES, *_SCALES)}
        columns = {name: column for name, column in found.items() if column is not None}
        inputs = pd.DataFrame(
            {
                name: (_scales if name in _SCALES else _paths)(table, column)
                for name, column in columns.items()
            },
            dtype=object,
        )
        _require_filled(table, columns["path"])
        if (twice := inputs["path"].map(lambda path: Path(path).resolve()).duplicated()).any():
            line = table.frame.index[twice.argmax()]
            raise InputError(f"{table.path}, line {line}, repeats the path of an earlier line.")

        wanted = {"batch_key": "batch", **cohort}
        given = {
            role: table.find(wanted[role]) for role in ("condition", "donor", "batch_key") if role in wanted
        }
        roles: dict[str, Any] = {role: column for role, column in given.items() if column is not None}
        for column in roles.values():
            _require_filled(table, column)
            _require_one_spelling(table, column)
        of_marks = table.find("marks")
        others = [column for column in table.frame if column not in (*columns.values(), of_marks)]
        labels = {*roles.values(), *(table.find(name) for name in (*_NAMES, "donor"))}
        kinds = dict.fromkeys(labels, _labels) | {
            roles.get("condition", table.find("condition")): _conditions
        }
        saved = dict(zip(others, element_names(others), strict=True))
        names = pd.Index(_names(table, inputs["path"].tolist()))
        facts = {saved[column]: kinds.get(column, _values)(table, column) for column in others}
        facts.pop("library_id", None)
        roles = {role: saved.get(column, column) for role, column in roles.items()}
        if "covariates" in cohort:
            named = as_list(cohort["covariates"])
            roles["covariates"] = [saved.get(table.find(name) or "", name) for name in named]
        files = zip(names, _paths(table, of_marks), strict=True) if of_marks else ()
        marks = {name: path for name, path in files if path is not None}
        return cls(inputs.set_axis(names), pd.DataFrame(facts, names), roles, marks=marks)

    @classmethod
    def of_inputs(cls, given: Mapping[str, Any]) -> "Sheet":
        """The sheet that the `[input]` settings amount to."""
        paths = given["path"] if isinstance(given["path"], list) else [given["path"]]
        files = {name: one_each(name, given.get(name), len(paths)) for name in SECTION_FILES}
        scales = {
            name: one_each(name, scales_of(name, given.get(name), len(paths)), len(paths)) for name in _SCALES
        }
        names = input_names(paths, given.get("names"))
        inputs = pd.DataFrame(files | scales, element_names(names), dtype=object)
        return cls(inputs, inputs[[]], {}, is_one_table=len(paths) == 1 and "names" not in given)

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def names(self) -> list[str]:
        return self.inputs.index.tolist()

    def only(self, *names: str) -> "Sheet":
        return replace(self, inputs=self.inputs.loc[list(names)], facts=self.facts.loc[list(names)])

    def without_images(self) -> "Sheet":
        return replace(self, inputs=self.inputs.filter(["path", "locations"]))

    def files(self) -> list[str]:
        """Every file and folder that the sheet names."""
        return [path for path in self.inputs.filter(SECTION_FILES).to_numpy().ravel() if path is not None]

    def supplied(self) -> frozenset[str]:
        return frozenset(name for name in ("image", "nuclei") if any(self.inputs.get(name, ())))

    def shared_arguments(self, settings: Settings) -> dict[str, Any]:
        """The arguments of `sm.read` that hold for every input."""
        given = settings.tables["input"]
        shared = {name: value for name, value in given.items() if name not in (*SECTION_FILES, "names")}
        shared = {name: value for name, value in shared.items() if not isinstance(value, list | tuple)}
        return shared | {"table_key": settings.tables["table"].get("table_key")}

    def read(self, settings: Settings, *, backed: bool | None = None) -> Any:
        """Read the inputs as one SpatialData, with the sheet's facts in `obs`."""
        shared = self.shared_arguments(settings) | ({} if backed is None else {"backed": backed})
        arguments = {name: values.tolist() for name, values in self.inputs.items()}
        for name in set(_SCALES) & set(arguments):
            arguments[name] = [scale or shared.get(name) for scale in arguments[name]]
        data = sm.read(**{**shared, **arguments}, names=None if self.is_one_table else self.names)
        if self.facts.columns.empty:
            return data
        obs = sm.Tissue.of(data).table.obs
        sections = obs["library_id"].astype("category").cat
        rows = np.array([self._row_of(section) for section in sections.categories])[sections.codes]
        if replaced := [column for column in self.facts if column in obs]:
            tell(f"The sheet's {listing(replaced)} took the place of the inputs' own.")
        for column, values in self.facts.items():
            obs[column] = values.array.take(rows) if values.dtype == "category" else values.to_numpy()[rows]
        return data

    def _row_of(self, section: str) -> int:
        """An input with several sections gives each its own name, a hyphen and the section's."""
        names = [name for name in self.inputs.index if f"{section}-".startswith(f"{name}-")]
        return int(self.inputs.index.get_loc(max(names, key=len)))


def _paths(table: TextTable, column: str) -> list[str | None]:
    """Paths start from the sheet's folder or, if nothing is there, from the working directory."""
    paths: list[str | None] = []
    for line, cell in table.frame[column].items():
        spellings = [Path(text).expanduser() for text in (cell, cell.replace("\\", "/"))]
        places = [start / path for start in (table.path.parent, Path.cwd()) for path in spellings]
        found = next((str(place) for place in places if place.exists()), None)
        if cell and found is None:
            raise InputError(f"{table.path}, line {line}: the {column} {places[0]} does not exist.")
        paths.append(found if cell else None)
    return paths


def _scales(table: TextTable, column: str) -> list[float | None]:
    numbers = table.numbers(column).ravel()
    if (wrong := numbers <= 0).any():
        raise InputError(
            f"{table.path}, line {table.frame.index[wrong.argmax()]}: {column} must be positive."
        )
    return [None if np.isnan(number) else float(number) for number in numbers]


def _values(table: TextTable, column: str) -> Any:
    """Numbers, such as an age, or else labels."""
    cells = table.frame[column]
    known = cells[~cells.str.lower().isin(_UNKNOWN)]
    if _are_numbers(table, known):
        return _numbers(table, known.reindex(cells.index, fill_value=""))
    if alike := spelt_alike(cells):
        tell(f"{table.path.name} has the {column} {listing(alike)}, which count as different.")
    return _labels(table, column)


def _conditions(table: TextTable, column: str) -> Any:
    """Numbers, if they are to be tested as a slope. Other conditions keep the sheet's order."""
    cells = table.frame[column]
    if _are_numbers(table, cells) and is_quantity(pd.Series(numbers := _numbers(table, cells))):
        return numbers
    return _labels(table, column)


def _are_numbers(table: TextTable, cells: pd.Series) -> bool:
    """An id like 007 is no number. A cell that stands out from the numbers around it is named."""
    is_text = ~cells.map(is_number).astype(bool)
    if is_text.all() or cells.str.match(r"0\d").any():
        return False
    if 0 < is_text.mean() < 0.5:
        line = is_text.idxmax()
        tell(
            f"{table.path.name}, line {line}: the {cells.name} {cells[line]!r} is not a number, so that "
            "column holds labels."
        )
    return not is_text.any()


def _numbers(table: TextTable, cells: pd.Series) -> np.ndarray:
    def place(position: int) -> str:
        return f"{table.path}, line {cells.index[position]}, column {cells.name!r}"

    return parse_numbers(cells.tolist(), table.delimiter, place)


def _labels(table: TextTable, column: str) -> pd.Categorical:
    """Categories in the sheet's order."""
    cells = table.frame[column]
    return pd.Categorical.from_codes(*pd.factorize(cells.where(cells != "")))


def _require_filled(table: TextTable, column: str) -> None:
    if (blank := table.frame[column] == "").any():
        raise InputError(f"{table.path}, line {blank.idxmax()}, has no {column}.")


def _require_one_spelling(table: TextTable, column: str) -> None:
    if alike := spelt_alike(table.frame[column]):
        raise InputError(
            f"{table.path} has the {column} {listing(alike)}. "
            "Spell them alike, or more differently if they are not the same."
        )


def _names(table: TextTable, paths: list[str]) -> list[str]:
    """A column of names, or else the last part of the paths that tells them apart."""
    columns = (table.frame[column] for name in _NAMES if (column := table.find(name)))
    parts = [(_stem(Path(path)), *reversed(Path(path).parent.parts)) for path in paths]
    for names in (*columns, *zip(*parts, strict=False)):
        if all(names) and len(set(names)) == len(paths):
            return element_names(names)
    return element_names(own[0] for own in parts)


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem if path.is_file() else path.name.removesuffix(".zarr")
