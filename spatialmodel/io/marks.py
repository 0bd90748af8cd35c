"""The file of marks that the browser saves, and the other files that can stand for it.

It is a table of `section`, `location` and `class`. One section needs no name, and a class that has no mark
yet has a row without a location.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing
from ..data.genes import unique_names
from ..data.labels import NO_MARK
from ..data.tissue import ONE_SECTION, Tissue
from ..results.notes import tell
from .export import original_ids
from .files import PathLike, is_json
from .ids import Key, best_join
from .nuclei import UNCLASSIFIED
from .regions import ID_COLUMNS, Drawing, read_annotations, regions_in
from .stores.writing import write_csv
from .text.delimited import TextTable
from .text.labels import one_spelling, plain_label, read_labels

#: The file's name in an output folder, and the column of `obs` that marks are read into.
MARKS_FILE = "marks.csv"
MARKS_KEY = "marks"
_CLASS_COLUMNS = ("class", MARKS_KEY, "label", "domain", "annotation")

#: A file, a file for each section by its name, or a list of either.
Files = PathLike | Mapping[str, Any] | Sequence[Any]


class Listed(NamedTuple):
    """Marks by id: the columns `location` and `class`, and `section` if the file has one."""

    frame: pd.DataFrame
    #: The file's own heading for the ids.
    title: str


class Source(NamedTuple):
    """What a file says of one section or, under None, of the whole table."""

    path: PathLike
    section: str | None
    marks: Listed | Drawing

    @property
    def classes(self) -> list[str]:
        """In the file's order, with those that have no mark."""
        if isinstance(self.marks, Drawing):
            return list(dict.fromkeys(region.name for region in self.marks.regions))
        return self.marks.frame["class"].unique().tolist()

    @property
    def marked_classes(self) -> list[str]:
        if isinstance(self.marks, Drawing):
            return self.classes
        return self.marks.frame.query("location != ''")["class"].unique().tolist()


def read_sources(files: Files, section: str | None = None) -> list[Source]:
    """Read each file, under the section that it was given for."""
    if isinstance(files, Mapping):
        return [source for name, own in files.items() for source in read_sources(own, str(name))]
    if isinstance(files, list | tuple):
        return [source for own in files for source in read_sources(own, section)]
    path: Any = files
    return [Source(path, section, _drawn(path) if is_json(path) else _listed(Path(path)))]


def by_section(sources: Sequence[Source], sections: Collection[str]) -> list[Source]:
    """Tell the sections from each file's own column, or else from its name. Unknown ones are refused."""
    found = [own for source in sources for own in _divided(source, sections)]
    for source in found:
        if source.section is not None and source.section not in sections:
            raise InputError(
                f"{source.path} has marks for the section {source.section!r}, which is not among "
                f"{listing(sections)}."
            )
    return found


def spelling_of(classes: Iterable[str]) -> dict[str, str]:
    """For each class, the first that is spelt nearly alike."""
    distinct = list(dict.fromkeys(classes))
    return dict(zip(distinct, one_spelling(pd.Categorical(distinct, distinct)), strict=True))


def require_two_classes(classes: list[str]) -> None:
    if len(set(map(plain_label, classes))) < 2:
        found = f"All the marks are {listing(classes[:1])}" if classes else "There are no marks"
        raise InputError(f"{found}. Domains are learnt from marks in two classes or more.")


def unnamed_section(path: PathLike, sections: Collection[str]) -> InputError:
    return InputError(
        f"{path} does not say which section it belongs to. Put one of {listing(sections)} in the file's "
        "name, or list the file in the sheet's column called marks."
    )


def mark_ids(tissue: Tissue, rows: np.ndarray) -> pd.Index:
    """Ids for the rows of a section, which are the same whatever it is read together with."""
    ids = tissue.table.obs_names[rows].astype(str)
    ending = f"-{tissue.library_id(str(tissue.named_sections[rows[0]]))}"
    return unique_names(ids.str.removesuffix(ending) if ids.str.endswith(ending).all() else ids)


def rows_listed(source: Source, tissue: Tissue) -> pd.Series:
    """The class of each mark in a list, indexed by its row of the table."""
    assert isinstance(source.marks, Listed)
    frame = source.marks.frame.query("location != ''")
    codes, ids = pd.factorize(frame["location"].to_numpy(object))
    given = [Key(source.marks.title, pd.Index(ids, dtype=object))]
    given.append(Key("", given[0].ids.str.removesuffix(f"-{source.section}"), is_binding=False))
    rows = np.arange(len(tissue))
    if source.section is not None:
        rows = np.flatnonzero(tissue.named_sections == source.section)
    is_one_section = np.ptp(tissue.named_sections.codes[rows]) == 0
    own = mark_ids(tissue, rows) if is_one_section else tissue.table.obs_names.astype(str)
    found = own.get_indexer(ids) if own.is_unique else np.full(len(ids), -1)
    if (found < 0).any() or source.marks.title != "location":
        viewers = original_ids(tissue, "cell_id")[rows]
        # A library's own Loupe file ends every barcode with -1, whatever its place in an aggr run.
        alone = [Key("", viewers.str.replace(r"(?<=[ACGT])-\d+$", "-1", regex=True))] * int(is_one_section)
        known = [Key("cell_id", viewers), Key("location", own), *alone]
        found = join.rows if (join := best_join(given, known)) else found
    if (found < 0).all() and len(ids) and not is_one_section:
        raise unnamed_section(source.path, tissue.named_sections.categories)
    if (found < 0).any():
        is_named = source.section is not None and tissue.has_several_sections
        where = f"the section {source.section!r}" if is_named else "the table"
        raise InputError(
            f"{source.path} marks {(found < 0).sum():,} of {len(ids):,} locations that {where} lacks: "
            f"{listing(ids[found < 0], 3)}. Its ids are like {listing(own, 2)}."
        )
    return pd.Series(frame["class"].to_numpy(object), rows[found[codes]], object)


def write_marks(frame: pd.DataFrame, classes: Sequence[str], path: Path) -> None:
    """Save marks class by class, so that the file also keeps the classes' order."""
    unused = pd.DataFrame({"class": pd.Index(classes).difference(frame["class"].unique())}, dtype=object)
    rows = pd.concat([frame.astype(object), unused], ignore_index=True)
    write_csv(rows.iloc[np.argsort(pd.Index(classes).get_indexer(rows["class"]), kind="stable")], path)


def _drawn(path: PathLike) -> Drawing:
    from shapely import make_valid

    drawing = read_annotations(path)
    named = [region for region in drawing.regions if region.name not in (UNCLASSIFIED, *NO_MARK)]
    if not named:
        raise InputError(
            f"{path} has no annotation with a class or a name. Set them in QuPath, and export again."
        )
    if n_unnamed := len(drawing.regions) - len(named):
        tell(
            f"{n_unnamed:,} of the annotations in {Path(path).name} have no class or name, and mark nothing."
        )
    return drawing._replace(regions=[own._replace(outline=make_valid(own.outline)) for own in named])


def _listed(path: Path) -> Listed | Drawing:
    table = read_labels(path, ("location", *ID_COLUMNS, "x"), "a file of marks")
    ids = table.find("location", *ID_COLUMNS)
    section = table.find("section", "library_id") if len(table.frame.columns) > 2 else None
    if ids is not None and (section or table.find("location")):
        return _own_table(table, ids, section)
    marks = regions_in(table, MARKS_KEY)
    if isinstance(marks, Drawing):
        return marks
    frame = pd.DataFrame({"location": marks.index, "class": marks.to_numpy()}, dtype=object)
    return Listed(frame[~frame["class"].isin(NO_MARK)], "cell_id")


def _own_table(table: TextTable, ids: str, section: str | None) -> Listed:
    others = [column for column in table.frame if column not in (ids, section)]
    classes = others[0] if len(others) == 1 else table.find(*_CLASS_COLUMNS)
    if classes is None:
        raise InputError(f"{table.path} needs a column called class. It has {listing(table.frame.columns)}.")
    columns = {"section": section, "location": ids, "class": classes}
    frame = pd.DataFrame({name: table.frame[own] for name, own in columns.items() if own is not None})
    frame = frame[~frame["class"].isin(NO_MARK)]
    if section is not None and (is_loose := (frame["section"] == "") & (frame["location"] != "")).any():
        raise InputError(f"{table.path}, line {is_loose.idxmax()}, has no section.")
    return Listed(frame, ids.lower())


def _divided(source: Source, sections: Collection[str]) -> list[Source]:
    if isinstance(source.marks, Drawing) or "section" not in source.marks.frame:
        return [source._replace(section=source.section or _section_named(source.path, sections))]
    rows = source.marks.frame.query("location != ''").groupby("section", sort=False)
    parts = [Source(source.path, str(name), source.marks._replace(frame=own)) for name, own in rows]
    if len(parts) == 1 and list(sections) == [ONE_SECTION]:
        return [parts[0]._replace(section=ONE_SECTION)]
    if source.section is None:
        return parts
    if not (own := [part for part in parts if part.section == source.section]):
        raise InputError(
            f"{source.path} was given for the section {source.section!r}, and has no marks in it."
        )
    return own


def _section_named(path: PathLike, sections: Collection[str]) -> str | None:
    """The section whose name stands in a file's. Of A1 and A1_left, that is the longer."""
    if len(sections) == 1:
        return next(iter(sections))
    stem = Path(path).stem
    found = [name for name in sections if re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", stem)]
    longest = max(found, key=len, default=None)
    return longest if longest and all(name in longest for name in found) else None
