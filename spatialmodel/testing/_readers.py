"""The contract of a reader."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..data.tissue import Tissue
from ..io.files import PathLike
from ..io.reader import Reader
from ._rules import fingerprint, require, require_instance


def check_reader(reader: Reader, path: PathLike) -> None:
    """Check a reader on a small example of its format, and on files that are not its own.

    It must find the example's samples, read each as counts with positions on the slide, do so the same
    way twice, and change no file.

    Parameters
    ----------
    reader
        The reader.
    path
        A file or folder that it should recognise.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.gem").write_text("geneID,x,y,MIDCount\\nActb,3,4,2\\nActb,90,4,1\\n")
    ...     sm.testing.check_reader(sm.io.readers.StereoSeq(), folder)
    """
    require_instance(reader, Reader)
    example = Path(path).absolute()
    before = _state(example)
    found = reader.find(example)
    require(isinstance(found, Mapping) and found, f"find must map names to the samples' files in {path}.")
    for name, file in found.items():
        require(
            isinstance(name, str) and Path(file).exists(), "find must give text names, and files that exist."
        )
        require(list(reader.find(file).values()) == [file], "find must recognise each file that it gives.")
        require(
            _contents(reader, file) == _contents(reader, file), "read must give the same result each time."
        )
    require(_state(example) == before, "A reader must not change or add files.")
    with tempfile.TemporaryDirectory() as folder:
        others = {
            "empty.csv": b"",
            "cut.zip": b"PK\x03\x04",
            "picture.bin": bytes(range(256)),
            "notes.csv": b"a,b\n1,2\n",
        }
        for name, content in others.items():
            Path(folder, name).write_bytes(content)
        for place in (Path(folder), *Path(folder).iterdir()):
            try:
                is_claimed = bool(reader.find(place))
            except Exception as error:
                raise AssertionError(f"find must not fail on others' files, but raised {error!r}.") from error
            require(
                reader.is_fallback or not is_claimed, f"find must not claim others' files, as {place.name}."
            )


def _contents(reader: Reader, file: Path) -> str | None:
    try:
        tissue = Tissue.of(reader.read(file))
        parts = [tissue.counts.select(), tissue.coordinates, list(tissue.sections), list(tissue.genes)]
    except InputError as error:
        raise AssertionError(f"read must give raw counts with positions on the slide. {error}") from error
    require(tissue.table.obs_names.is_unique, "Each location needs an id of its own.")
    stated = tissue.table.uns.get("microns_per_unit", 1.0)
    lengths = np.array(list(stated.values()) if isinstance(stated, Mapping) else [stated])
    require(lengths.dtype.kind in "iuf" and (lengths > 0).all(), "uns['microns_per_unit'] must be positive.")
    return fingerprint([*parts, list(tissue.locations)])


def _state(path: Path) -> dict[Path, tuple[int, int]]:
    files = path.rglob("*") if path.is_dir() else path.parent.glob("*")
    return {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()}
