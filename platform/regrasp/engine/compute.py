"""Run work on the Ray at `RAY_ADDRESS`, or on a local one that starts when it is first needed."""

import atexit
import faulthandler
import logging
import os
import secrets
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from regrasp.core.errors import RegraspError

Item = TypeVar("Item")
Result = TypeVar("Result")

CRASH_RETRIES = 2
STANDARD_ERROR = 2
TASKS_QUEUED_PER_CPU = 8
LOCAL_OBJECT_STORE_BYTES = 256 * 2**20


def spread(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    on_crash: Callable[[Item], Result] | None = None,
    timeout_s: float | None = None,
) -> Iterator[Result]:
    """Like `map`, with each item a Ray task. No items start no Ray.

    An item that keeps killing its worker, or that hangs, gives `on_crash(item)`, and the
    others go on.
    """
    items = list(items)
    if not items:
        return
    ray = connect()
    task = ray.remote(max_retries=CRASH_RETRIES)(_call)
    shared_work = ray.put(work)
    window = TASKS_QUEUED_PER_CPU * max(1, int(ray.cluster_resources().get("CPU", 0)))
    running = deque(task.remote(shared_work, item, timeout_s) for item in items[:window])
    losses = (
        ray.exceptions.WorkerCrashedError,
        ray.exceptions.OutOfMemoryError,
        ray.exceptions.NodeDiedError,
    )
    for position, item in enumerate(items):
        if position + window < len(items):
            running.append(task.remote(shared_work, items[position + window], timeout_s))
        try:
            yield ray.get(running.popleft())
        except losses:
            if on_crash is None:
                raise
            yield on_crash(item)


def _call(work: Callable[[Item], Result], item: Item, timeout_s: float | None) -> Result:
    """A watchdog outside the interpreter ends a worker that hangs, even in native code."""
    if timeout_s:
        faulthandler.dump_traceback_later(timeout_s, exit=True, file=STANDARD_ERROR)
    try:
        return work(item)
    finally:
        faulthandler.cancel_dump_traceback_later()


def is_cluster() -> bool:
    return bool(_cluster_address())


def _cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return address if address != "local" else None


@cache
def connect() -> Any:
    """The module `ray`, connected."""
    if not (address := _cluster_address()):
        return _start_local()
    import ray

    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError as error:
        raise RegraspError(f"RAY_ADDRESS: no Ray cluster answers at {address}. {error}") from error
    atexit.register(ray.shutdown)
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
    with _environment(HOME=str(scratch), XDG_CACHE_HOME=str(cache_home)):
        ray.init(
            address="local",
            include_dashboard=False,
            resources={"TPU": 0},
            object_store_memory=LOCAL_OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=str(scratch),
        )
    # Handlers run last in, first out: Ray stops before its folder goes.
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    atexit.register(ray.shutdown)
    return ray


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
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
