"""Tasks that each build one folder, here or on a worker. A folder that exists is work that was finished."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.allocator import release_memory
from ...core.runtime import Runtime
from ...core.staging import staged
from ...results.notes import as_record, collected, from_record, tell
from ..analysis import Workers

_NOTES = "notes.json"


@dataclass(frozen=True)
class Task:
    """`build` fills an empty folder, which then becomes `target` in one step."""

    title: str
    target: Path
    build: Callable[[Path, Workers], None]
    #: What the task reads.
    inputs: Sequence[str | Path]

    def run(self, workers: Workers) -> None:
        if self.target.exists():  # A worker may die between finishing a task and saying so.
            return
        with staged(self.target) as folder, collected(quiet=True) as notes:
            folder.mkdir()
            self.build(folder, workers)
            (folder / _NOTES).write_text(json.dumps(as_record(notes)))
        release_memory()

    def notes(self) -> list[str]:
        return from_record(json.loads((self.target / _NOTES).read_text()))


def finish(tasks: Sequence[Task], label: str, workers: Workers, token: Path) -> None:
    """Run the tasks that are not finished: on the client's workers, or else one by one on all threads.

    `token` is a file beside the targets whose name no other run has, so only a shared disk shows it.
    """
    waiting = [task for task in tasks if not task.target.exists()]
    done = len(tasks) - len(waiting)
    tell(label + (f" ({done} of {len(tasks)} finished in an earlier run)" if done else ""), "progress")
    if workers.client is not None and waiting:
        views = [(task, fingerprint([token, *task.inputs])) for task in waiting]
        seen = Runtime.create(client=workers.client).map(_run_if_seen, views, token, label=label)
        waiting = [task for task, was_seen in zip(waiting, seen, strict=True) if not was_seen]
        if waiting:
            tell(f"{label}: some workers do not see the files, so this process reads for them.")
    with Runtime.create().progress(label, len(waiting)) as bar:
        for task in waiting:
            task.run(workers)
            bar.update()


def _run_if_seen(view: tuple[Task, str], token: Path) -> bool:
    """Work only where the files are as the caller sees them: zarr would read missing ones as zeros."""
    task, expected = view
    if fingerprint([token, *task.inputs]) != expected:
        return False
    task.run(Workers(1, None))
    return True


def fingerprint(paths: Iterable[str | Path], *settings: Any) -> str:
    """A digest of some settings, and of the name, size and time of every file at or under `paths`."""
    digest = hashlib.sha256(repr(settings).encode())
    for path in map(Path, paths):
        walk = os.walk(path, followlinks=True)
        for file in [path, *sorted(Path(folder, name) for folder, _, names in walk for name in names)]:
            if file.is_file():
                digest.update(repr((str(file), file.stat().st_size, file.stat().st_mtime_ns)).encode())
    return digest.hexdigest()[:10]
