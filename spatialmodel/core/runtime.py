"""What long work needs besides its data: randomness, workers, progress and notes for the user."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController
from tqdm import tqdm

from ..results.notes import Note, Severity, tell
from .cluster import map_on_cluster
from .errors import InputError, require_integer
from .team import Team

T = TypeVar("T")
#: Rows are shared out in pieces of this many. Much less work than that costs more to hand over than to do.
PIECE = 8_192
_READ_AT_ONCE = 8, 64
_RUNNING: ContextVar[tuple["Runtime", Team] | None] = ContextVar("running", default=None)
_BLAS_LOCK = threading.Lock()
_BLAS_LIMITS: list[Any] = []
Seed = int | np.random.Generator | np.random.SeedSequence | None


@dataclass(frozen=True)
class Runtime:
    """The means of one call, and the one way to share its work.

    `map` and `stream` use the client where there is one, and `threads` stays in this process. Inside
    `running`, all of them draw on the same `n_jobs` threads, also when a task hands out tasks of its own.

    Results must not depend on `n_jobs` or `client`: cut work into pieces whose size depends on the data
    alone, and give each piece its own stream from `rng.spawn`.

    Examples
    --------
    >>> sm.Runtime.create(n_jobs=2).map(pow, [1, 2, 3], 2)
    [1, 4, 9]
    """

    rng: np.random.Generator
    n_jobs: int = 1
    client: Any = None
    quiet: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def create(cls, rng: Seed = 0, n_jobs: int | None = None, client: Any = None) -> "Runtime":
        """Check the user's `rng`, `n_jobs` (None or -1: every core) and `client`."""
        if n_jobs is None or n_jobs == -1:
            n_jobs = joblib.cpu_count()
        require_integer("n_jobs", n_jobs, 1)
        if client is not None and not hasattr(client, "scatter"):
            raise InputError(f"client must be a dask.distributed.Client, not {client!r}.")
        try:
            return cls(np.random.default_rng(rng), n_jobs, client)
        except (TypeError, ValueError):
            raise InputError(
                f"rng must be a non-negative whole number or a Generator, not {rng!r}."
            ) from None

    @classmethod
    def current(cls) -> "Runtime":
        """The runtime that is `running`. Outside one, as on a cluster's worker, a serial and silent one."""
        running = _RUNNING.get()
        return running[0] if running else cls(np.random.default_rng(0), quiet=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Make this the current runtime, with BLAS held to one thread so that sums are repeatable."""
        with single_threaded_libraries(), Team(self.n_jobs) as team:
            token = _RUNNING.set((self, team))
            try:
                yield
            finally:
                _RUNNING.reset(token)

    def spawn(self, n: int) -> list["Runtime"]:
        """Silent runtimes with independent streams, for work inside `map`."""
        return [Runtime(rng, quiet=True) for rng in self.rng.spawn(n)]

    def note(self, message: str, severity: Severity | None = None) -> None:
        """Tell the user something about their data, in plain words. A `Fit` keeps it for the report.

        A "doubt" is a reason for caution in the verdict.
        """
        if message not in self.notes:
            self.notes.append(Note(message, severity))
            if not self.quiet:
                tell(message, severity)

    def progress(self, label: str | None, total: int | None = None) -> tqdm:
        """A progress bar that appears once the work has taken two seconds."""
        interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        return tqdm(
            desc=label,
            total=total,
            delay=2,
            leave=False,
            mininterval=0.2 if interactive else 10,
            disable=self.quiet or label is None,
        )

    def map(
        self, function: Callable[..., T], items: Iterable[Any], *shared: Any, label: str | None = None
    ) -> list[T]:
        """Return `function(item, *shared)` for each item in order, from the client or else from threads.

        `shared` is sent to each worker once. A task may be run again when a worker dies, so `function`
        must not change `shared`.
        """
        if self.client is None:
            return list(self.threads(function, items, *shared, label=label))
        items = list(items)
        with self.progress(label, len(items)) as bar:
            return map_on_cluster(self.client, _on_one_thread, items, (function, shared), bar.update)

    def stream(
        self,
        function: Callable[..., T],
        items: Sequence[Any],
        *shared: Any,
        read: Callable[[Any], Any],
        label: str | None = None,
    ) -> Iterator[T]:
        """Yield `function(read(item), *shared)` in order.

        `read` runs in this process. A worker may not see the files, and zarr would then read zeros.
        """
        if self.client is None:
            yield from self.threads(lambda item: function(read(item), *shared), items, label=label)
            return
        at_once = int(np.clip(4 * sum(self.client.nthreads().values()), *_READ_AT_ONCE))
        with self.progress(label, len(items)) as bar:
            for first in range(0, len(items), at_once):
                batch = items[first : first + at_once]
                yield from self.map(function, self.threads(read, batch), *shared)
                bar.update(len(batch))

    def threads(
        self, function: Callable[..., T], items: Iterable[Any], *shared: Any, label: str | None = None
    ) -> Iterator[T]:
        """Yield `function(item, *shared)` in order from local threads, reading `items` as it goes."""
        running = _RUNNING.get()
        with (
            nullcontext(running[1]) if running else Team(self.n_jobs) as team,
            self.progress(label, len(items) if isinstance(items, Sequence) else None) as bar,
        ):
            for result in team.in_order(lambda item: function(item, *shared), items):
                bar.update()
                yield result


def each(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`function(item)` for each item in order, on the threads of the runtime that is `running`."""
    running = _RUNNING.get()
    return list(running[1].in_order(function, items) if running else map(function, items))


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of independent jobs, from the current runtime. Name the longest first."""
    return each(lambda job: job(), jobs)


def by_rows(function: Callable[[slice], T], n_rows: int, piece: int = PIECE) -> list[T]:
    """`function(rows)` for consecutive pieces, whose sizes do not depend on the number of threads."""
    return each(function, [slice(start, min(start + piece, n_rows)) for start in range(0, n_rows, piece)])


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread: their sums would otherwise depend on the number of cores."""
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded before it can be limited)

    libraries = _loaded_libraries(len(sys.modules))
    # OpenMP's limit is the thread's own. That of BLAS is the process's, so the last to leave restores it.
    with _in_control_of_blas():
        _BLAS_LIMITS.append(libraries.select(user_api="blas").limit(limits=1))
    try:
        with libraries.select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _in_control_of_blas():
            first_if_last = _BLAS_LIMITS.pop()
            if not _BLAS_LIMITS:
                first_if_last.restore_original_limits()


@contextmanager
def _in_control_of_blas() -> Iterator[None]:
    """threadpoolctl ignores every thread's limits on OpenBLAS but those of the thread that controls it."""
    with _BLAS_LOCK:
        OpenBLASController.clear_controlling_thread(force=True)
        try:
            yield
        finally:
            OpenBLASController.clear_controlling_thread()


@lru_cache(maxsize=1)
def _loaded_libraries(n_modules: int) -> ThreadpoolController:
    """Searching the process for libraries is slow, and only an import brings a new one."""
    return ThreadpoolController()


def _on_one_thread(item: Any, job: tuple[Callable[..., T], tuple[Any, ...]]) -> T:
    function, shared = job
    with single_threaded_libraries():
        return function(item, *shared)
