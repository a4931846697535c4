"""Where work runs: on Ray if `RAY_ADDRESS` is set, and else in worker processes of this machine."""

import os
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import cloudpickle

from regrasp.core.errors import RegraspError
from regrasp.engine import pool, ray_cluster
from regrasp.engine.extensions import home_files, using
from regrasp.engine.plugins import Plugin
from regrasp.engine.worker import WorkerDiedError

Item = TypeVar("Item")
Result = TypeVar("Result")

CRASH_RETRIES = 2


def as_completed(
    work: Callable[[Item], Result], items: Sequence[Item], timeout_s: float | None = None
) -> Generator[tuple[int, Result | WorkerDiedError], None, None]:
    """Each item's position and result, as they finish. No items start no worker.

    An item that keeps killing its worker, or that hangs, gives that error, and the others go on.
    """
    if items:
        run = ray_cluster.run if os.environ.get(ray_cluster.ADDRESS) else pool.run
        yield from run(_Shipped.of(work), items, CRASH_RETRIES, timeout_s)


def spread(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, in workers."""
    finished: dict[int, Result] = {}
    following = 0
    for position, result in as_completed(work, list(items)):
        if isinstance(result, WorkerDiedError):
            raise RegraspError(f"A worker keeps dying. It may need more memory. {result}")
        finished[position] = result
        while following in finished:
            yield finished.pop(following)
            following += 1


def call_with(module: str, work: Callable[[Item], Result], item: Item) -> Result:
    """Do one thing on this machine, in the worker that imports a slow module ahead of time."""
    return pool.call_with(module, partial(_Shipped.of(work), item))


@dataclass(frozen=True)
class _Shipped(Generic[Item, Result]):
    """Work with the home's plug-in files, which a worker must load before it can unpickle it."""

    files: tuple[Plugin, ...]
    pickled: bytes

    @classmethod
    def of(cls, work: Callable[[Item], Result]) -> "_Shipped[Item, Result]":
        return cls(home_files(), cloudpickle.dumps(work))

    def __call__(self, item: Item) -> Result:
        with using(self.files):
            result: Result = self._work(item)
        return result

    @cached_property
    def _work(self) -> Any:
        for file in self.files:
            file.module()
        return pickle.loads(self.pickled)
