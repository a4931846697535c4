"""Ray: the cluster at `RAY_ADDRESS`, or a local one that starts when it is first needed."""

import atexit
import logging
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from regrasp.core.errors import OutageError
from regrasp.core.interrupts import keeping_signal_handlers, last_deeds
from regrasp.core.watchdog import with_watchdog
from regrasp.engine.worker import WorkerDiedError

Result = TypeVar("Result")

ADDRESS = "RAY_ADDRESS"
START_ATTEMPTS = 3
TASKS_QUEUED_PER_CPU = 8
LOCAL_OBJECT_STORE_BYTES = 256 * 2**20


def run(
    work: Callable[[Any], Result], items: Sequence[Any], retries: int, timeout_s: float | None
) -> Iterator[tuple[int, Result | WorkerDiedError]]:
    """As `pool.run`, with each item a Ray task."""
    ray = connect()
    task, shared_work = ray.remote(max_retries=retries)(_call), ray.put(work)
    window = TASKS_QUEUED_PER_CPU * max(1, int(ray.cluster_resources().get("CPU", 0)))
    errors = ray.exceptions
    waiting, running = iter(range(len(items))), dict[Any, int]()
    while True:
        for position in islice(waiting, window - len(running)):
            running[task.remote(shared_work, items[position], timeout_s).future()] = position
        if not running:
            return
        # `ray.wait` would hold back Dagster's Terminate until a task had ended.
        finished = wait(running, return_when=FIRST_COMPLETED).done.pop()
        try:
            result = finished.result()
        except (errors.WorkerCrashedError, errors.OutOfMemoryError, errors.NodeDiedError) as loss:
            result = WorkerDiedError(type(loss).__name__)
        yield running.pop(finished), result


def _call(work: Callable[[Any], Result], item: Any, timeout_s: float | None) -> Result:
    return with_watchdog(partial(work, item), timeout_s)


def is_cluster() -> bool:
    return bool(_cluster_address())


def _cluster_address() -> str | None:
    address = os.environ.get(ADDRESS)
    return address if address != "local" else None


@cache
def connect() -> Any:
    """The module `ray`, connected."""
    if not (address := _cluster_address()):
        return _start_local()
    import ray

    _init(ray, f"{ADDRESS}: no Ray cluster answers at {address}.", address=address)
    return ray


def _start_local() -> Any:
    """Import and start a Ray that binds to loopback, asks for a token, and calls no other host.

    Ray probes cloud metadata addresses unless it finds `~/ray_bootstrap_config.yaml`, and no
    setting stops it. Its processes therefore get a private home that holds that file.
    """
    scratch = Path(tempfile.mkdtemp(prefix="regrasp-"))
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
        NCCL_SOCKET_IFNAME="lo",
    )
    # Ray's workers would yield to every other process, and stall on a busy machine.
    os.environ.setdefault("RAY_worker_niceness", "0")
    import ray

    cache_home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    last_deeds.append(atexit.register(partial(shutil.rmtree, scratch, ignore_errors=True)))
    with environment(HOME=str(scratch), XDG_CACHE_HOME=str(cache_home)):
        _init(
            ray,
            "Ray does not start on this machine, which may be too busy.",
            address="local",
            include_dashboard=False,
            resources={"TPU": 0},
            object_store_memory=LOCAL_OBJECT_STORE_BYTES,
            _temp_dir=str(scratch),
        )
    return ray


def _init(ray: Any, failure: str, **options: Any) -> None:
    """Ray gives up on a start after 30 s, which no setting changes, so it is started again."""
    for attempts_left in reversed(range(START_ATTEMPTS)):
        try:
            with keeping_signal_handlers():
                ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
            break
        except Exception as error:  # Ray raises a bare Exception when its start times out.
            ray.shutdown()
            # Ray has already tried a cluster's address many times.
            if not attempts_left or (isinstance(error, ConnectionError) and is_cluster()):
                raise OutageError(f"{failure} {error}") from error
    # Handlers run last in, first out, so Ray stops before its folder goes.
    atexit.register(ray.shutdown)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables for the length of a block."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
