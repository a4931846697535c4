"""Worker processes on this machine. They start when first needed, and serve every later step."""

import atexit
import math
import operator
import pickle
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from multiprocessing.connection import wait
from typing import Any, TypeVar

import cloudpickle

from regrasp.core.errors import OutageError, RegraspError
from regrasp.engine.worker import Worker, WorkerDiedError

Result = TypeVar("Result")

START_ATTEMPTS = 3
SMALL_WORK_S, MANY_ITEMS = 0.5, 200
"""Fewer items get more workers only after this time, which is about what one costs to start."""
_idle: list[Worker] = []
_warm: dict[str, Worker] = {}


def run(
    work: Callable[[Any], Result], items: Sequence[Any], retries: int, timeout_s: float | None
) -> Iterator[tuple[int, Result | WorkerDiedError]]:
    """Each item's position and result, as they finish. One that kills its worker is retried."""
    function, waiting = cloudpickle.dumps(work), deque(range(len(items)))
    deaths: Counter[int | None] = Counter()
    busy: dict[Worker, int | None] = {}
    """The position of each worker's item, or None while it loads the function."""
    _idle[:] = [worker for worker in _idle if worker.is_alive]
    grow_at_s = math.inf if len(items) < MANY_ITEMS else 0
    try:
        while waiting or busy:
            is_small = time.monotonic() < grow_at_s
            most = max(1, len(busy) + len(_idle)) if is_small else cores()
            loading = list(busy.values()).count(None)
            for _ in range(min(most - len(busy), len(waiting) - loading)):
                busy[worker := _idle.pop() if _idle else Worker()] = None
                worker.load(function)
            ready = wait([worker.connection for worker in busy], SMALL_WORK_S if is_small else None)
            for worker in [worker for worker in busy if worker.connection in ready]:
                position = busy[worker]
                try:
                    result = worker.answer()
                except WorkerDiedError as death:
                    del busy[worker]
                    worker.stop()
                    deaths[position] += 1
                    if position is None:
                        _require_a_start(deaths[None], death)
                    elif deaths[position] <= retries:
                        waiting.append(position)
                    else:
                        yield position, death
                    continue
                deaths[None] = 0
                grow_at_s = min(grow_at_s, time.monotonic() + SMALL_WORK_S)
                if waiting:
                    busy[worker] = following = waiting.popleft()
                    worker.call(cloudpickle.dumps(items[following]), timeout_s)
                else:
                    del busy[worker]
                    _idle.append(worker)
                if position is not None:
                    yield position, result
    finally:
        for worker in busy:
            worker.stop()


def start_one(*modules: str) -> None:
    """Have the pool's first worker import some modules now, ahead of its work."""
    if not _idle:
        _idle.append(worker := Worker())
        for module in modules:
            worker.preload(module)


def warm_up(module: str) -> None:
    """Have a worker of its own import a slow module now, while the driver does other things."""
    if module not in _warm or not _warm[module].is_alive:
        _warm[module] = Worker()
        _warm[module].preload(module)


def call_with(module: str, call: Callable[[], Result]) -> Result:
    """Make a call in the worker that has imported a slow module."""
    warm_up(module)
    worker = _warm[module]
    try:
        worker.load(pickle.dumps(operator.call))
        worker.answer()
        worker.call(cloudpickle.dumps(call))
        result: Result = worker.answer()
    except WorkerDiedError as death:
        raise OutageError(f"A worker died. It may need more memory. {death}") from None
    except RegraspError:
        raise
    except BaseException:
        _warm.pop(module).stop()
        raise
    return result


@cache
def cores() -> int:
    """Those that this process may use, within a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def _require_a_start(failed_starts: int, death: WorkerDiedError) -> None:
    if failed_starts >= START_ATTEMPTS:
        raise OutageError(f"No worker process starts, and no log is at fault. {death}")


@atexit.register
def _stop_all() -> None:
    for worker in (*_idle, *_warm.values()):
        worker.stop()
