"""The files of one sample, in a folder of its own or, as GEO has them, under a prefix among others."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError, listing

#: How the name of a text table ends.
TABLE = r"\.(csv|tsv|txt)"
_ACCESSION = re.compile(r"GSM\d+")


def samples_at(path: Path, endings: Sequence[str]) -> dict[str, Path]:
    """Each sample's prefix and main file. `endings` are patterns for that file's name, best first."""
    found: dict[str, Path] = {}
    for _, prefix, file in sorted(_matches([path], endings) if path.is_file() else _inside(path, endings)):
        found.setdefault(prefix, file)
    return dict(sorted(found.items()))


def archives_in(folder: Path) -> list[str]:
    """The names of the archives in which a missing file may lie."""
    return [file.name for *_, file in _inside(folder, [r"\.(tar|tgz|zip)"])]


@dataclass(frozen=True)
class Sample:
    """Finds the files that belong with a main file, and never another sample's."""

    folder: Path
    prefix: str = ""
    #: The prefixes of the other samples in the folder.
    others: frozenset[str] = frozenset()

    @classmethod
    def of(cls, main: Path, endings: Sequence[str]) -> "Sample":
        """The sample of a main file whose name has one of `endings`."""
        prefix = next((prefix for _, prefix, _ in _matches([main], endings)), "")
        return cls(main.parent, prefix, frozenset(samples_at(main.parent, endings)) - {prefix})

    def find(self, *endings: str) -> Path | None:
        """The sample's file with the first of `endings` that it has, packed with gzip or not."""
        ranks = {
            file: (prefix != self.prefix, rank)
            for rank, prefix, file in _inside(self.folder, endings)
            if self._owns(prefix)
        }
        best = [file for file, rank in ranks.items() if rank == min(ranks.values())]
        if len({file.name.removesuffix(".gz") for file in best}) > 1:
            names = listing(file.name for file in best)
            raise InputError(f"{self.folder} has several files of one kind for one sample: {names}.")
        return best[0] if best else None

    def require(self, name: str, *endings: str) -> Path:
        """The same, or an error that gives the file's usual `name`."""
        if (file := self.find(*endings)) is None:
            whose = f" for {self.prefix!r}" if self.prefix else ""
            archives = archives_in(self.folder)
            hint = f" If it is in {listing(archives, 2)}, unpack that first." if archives else ""
            raise InputError(f"{self.folder} has no {name}{whose}.{hint}")
        return file

    def _owns(self, prefix: str) -> bool:
        """Whether a file with this prefix can be this sample's, and no other's."""
        if prefix == self.prefix:
            return True
        return _are_related(prefix, self.prefix) and not any(_are_related(prefix, own) for own in self.others)


def _are_related(one: str, other: str) -> bool:
    """Whether two prefixes share GEO's number for a sample, or one has all the words of the other."""
    first = _ACCESSION.match(one)
    second = _ACCESSION.match(other)
    if first and second:
        return first[0] == second[0]
    fewer, more = sorted((set(re.findall(r"[^\W_]+", prefix)) for prefix in (one, other)), key=len)
    return fewer <= more


def _inside(folder: Path, endings: Sequence[str]) -> Iterator[tuple[int, str, Path]]:
    return _matches(sorted(folder.glob("[!.]*")), endings)


def _matches(files: list[Path], endings: Sequence[str]) -> Iterator[tuple[int, str, Path]]:
    """Yield the ending's rank, the prefix and the file. The ending that takes most of the name counts."""
    patterns = [re.compile(rf"(.*?)[-_. ]*(?:{ending})(\.gz)?", re.IGNORECASE) for ending in endings]
    for file in files:
        matches = [pattern.fullmatch(file.name) for pattern in patterns]
        found = [(len(match[1]), rank, match[1]) for rank, match in enumerate(matches) if match]
        if found and file.exists():
            yield *min(found)[1:], file
