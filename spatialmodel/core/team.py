"""The threads behind a `Runtime`. Nothing else uses them directly."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class _Task:
    work: Callable[[], Any] | None
    future: Future[Any] = field(default_factory=Future)

    def run(self) -> Any:
        # A task that was taken over stays in the helpers' queue, where it must not keep its data alive.
        work = self.work
        self.work = None
        assert work is not None
        return work()

    def take_over(self) -> bool:
        """Do the work on this thread, unless another has begun it."""
        if not self.future.cancel():
            return False
        self.future = Future()
        try:
            self.future.set_result(self.run())
        except Exception as error:  # Raised in its turn, so that the threads do not decide which error it is.
            self.future.set_exception(error)
        return True

    def result(self) -> Any:
        future = self.future
        self.future = Future()
        return future.result()


class Team:
    """The calling thread and its helpers. Tasks may hand out tasks: never more than `size` threads work."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.helpers = ThreadPoolExecutor(max(size - 1, 1))

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *_: object) -> None:
        self.helpers.shutdown(cancel_futures=True)

    def in_order(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Yield `function(item)` for each item, reading only a few items ahead."""
        if self.size == 1:
            yield from map(function, items)
            return
        pending: deque[_Task] = deque()
        try:
            for index, item in enumerate(items):
                pending.append(task := _Task(partial(function, item)))
                if index:  # The first is the caller's own, so that idle helpers can join in its inner tasks.
                    task.future = self.helpers.submit(copy_context().run, task.run)
                if len(pending) > 2 * self.size:
                    yield _first_result(pending)
            while pending:
                yield _first_result(pending)
        finally:
            wait([task.future for task in pending if not task.future.cancel()])


def _first_result(pending: deque[_Task]) -> Any:
    while not pending[0].future.done() and any(task.take_over() for task in pending):
        pass
    return pending.popleft().result()
