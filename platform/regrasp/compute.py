"""Run work on a local Ray, which starts when there is first work to do."""

import atexit
import logging
import os
import pickle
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

Item = TypeVar("Item")
Result = TypeVar("Result")

CRASH_RETRIES = 2
TASKS_QUEUED_PER_CPU = 8
LOCAL_OBJECT_STORE_BYTES = 256 * 2**20


def spread(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    on_crash: Callable[[Item], Result] | None = None,
) -> Iterator[Result]:
    """Like `map`, with each item a Ray task. No items start no Ray.

    An item that keeps killing its worker gives `on_crash(item)`, and the others go on.
    """
    items = list(items)
    if not items:
        return
    ray = _connect()
    task = ray.remote(max_retries=CRASH_RETRIES)(_call)
    shared_work = ray.put(work)
    window = TASKS_QUEUED_PER_CPU * int(ray.cluster_resources()["CPU"])
    running = deque(task.remote(shared_work, item) for item in items[:window])
    for position, item in enumerate(items):
        if position + window < len(items):
            running.append(task.remote(shared_work, items[position + window]))
        try:
            yield ray.get(running.popleft())
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
            if on_crash is None:
                raise
            yield on_crash(item)


def train_on_workers(loop: Callable[[], Result], workers: int) -> Result:
    """Run a training loop on each Ray Train worker, and return what the first one returns.

    The workers are joined in one `torch.distributed` group when the loop starts.
    """
    ray = _connect()
    from ray.train import RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    logging.getLogger("ray.train").setLevel(logging.ERROR)
    # More workers than cores share them, where asking for one each would wait for ever.
    cpus_each = min(1.0, int(100 * ray.cluster_resources()["CPU"] / workers) / 100)
    with tempfile.TemporaryDirectory(prefix="regrasp-train-") as storage:
        trainer = DataParallelTrainer(
            lambda: _run_in_group(loop, Path(storage, "rendezvous")),
            scaling_config=ScalingConfig(
                num_workers=workers, resources_per_worker={"CPU": cpus_each}
            ),
            run_config=RunConfig(storage_path=storage),
        )
        result: Result = pickle.loads(trainer.fit().return_value)
    return result


def _run_in_group(loop: Callable[[], Result], rendezvous: Path) -> bytes:
    """Meet the other workers, and run the loop. Ray Train passes tensors back only as bytes.

    They meet through a file: PyTorch's TCP rendezvous listens on every interface, and asks the
    name server about each peer.
    """
    from ray.train import get_context
    from torch import distributed

    worker = get_context()
    distributed.init_process_group(
        "gloo",
        init_method=rendezvous.as_uri(),
        rank=worker.get_world_rank(),
        world_size=worker.get_world_size(),
    )
    result = loop()
    distributed.destroy_process_group()
    return pickle.dumps(result)


def _call(work: Callable[[Item], Result], item: Item) -> Result:
    return work(item)


@cache
def _connect() -> Any:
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
