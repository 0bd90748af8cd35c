"""Write an h5ad file so that a full disk is an ordinary error."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
from anndata import AnnData
from anndata.experimental import write_dispatched
from dask.callbacks import Callback


def write_h5ad(table: AnnData, path: Path, *, written_by: str | None = None) -> None:
    """Write `table`, whose columns of text may become categorical."""
    table.strings_to_categoricals()
    with DeferringFile(path, "w+") as stream:
        # A failure is raised where HDF5 is at rest: between elements, and between a lazy matrix's blocks.
        def write_element(write: Callable[..., None], *arguments: Any, dataset_kwargs: Any, **_: Any) -> None:
            stream.raise_failure()
            write(*arguments, dataset_kwargs=dataset_kwargs)

        try:
            with h5py.File(stream, "w") as file, Callback(pretask=lambda *_: stream.raise_failure()):
                write_dispatched(file, "/", table, write_element)
                if written_by is not None:
                    file.attrs["written_by"] = written_by
                # Readers of h5ad expect no entry at all for these.
                for name in ("X", "raw"):
                    if getattr(table, name) is None:
                        file.pop(name, None)
        finally:
            stream.raise_failure()


class DeferringFile(io.FileIO):
    """Hides a failed write from HDF5, which could then never close the file and would crash at exit.

    HDF5 also crashes if it reads back something else than it wrote, so later writes are kept in memory.
    """

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
        self.failure: OSError | None = None
        #: Each write since the failure, with its place.
        self.unwritten: list[tuple[int, bytes]] = []

    def raise_failure(self) -> None:
        if self.failure is not None:
            raise self.failure

    def write(self, data: Any) -> int:
        whole = memoryview(data).cast("B")
        left = whole
        start = self.tell()
        while left and self.failure is None:
            left = left[self._deferred(super().write, left) :]
        if left:
            self.unwritten.append((start, whole.tobytes()))
            self.seek(start + len(whole))
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer).cast("B")
        start = self.tell()
        n_read = super().readinto(wanted) or 0
        if not self.unwritten:
            return n_read
        wanted[n_read:] = bytes(len(wanted) - n_read)
        for place, data in self.unwritten:
            first = max(place, start)
            end = min(place + len(data), start + len(wanted))
            if first < end:
                wanted[first - start : end - start] = data[first - place : end - place]
        self.seek(start + len(wanted))
        return len(wanted)

    def truncate(self, size: int | None = None) -> int:
        return self._deferred(super().truncate, size)

    def _deferred(self, operation: Callable[[Any], int], argument: Any) -> int:
        try:
            return operation(argument)
        except OSError as error:
            self.failure = self.failure or error
            return 0
