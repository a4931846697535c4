"""Run work on the Ray at `RAY_ADDRESS`, or on a local one that starts when it is first needed."""

import atexit
import faulthandler
import logging
import os
import pickle
import secrets
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from regrasp.errors import RegraspError, UsageError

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
    ray = _connect()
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


def train_on_workers(
    loop: Callable[[Item], Result], shards: Sequence[Item], gpus_each: float = 0
) -> Result:
    """Run a loop on a Ray Train worker for each shard, and return what the first one returns.

    The workers are joined in one `torch.distributed` group when the loop starts. If one is lost,
    all start again, and it is for the loop to resume.
    """
    ray = _connect()
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    logging.getLogger("ray.train").setLevel(logging.ERROR)
    resources, workers = ray.cluster_resources(), len(shards)
    if workers * gpus_each > resources.get("GPU", 0):
        raise UsageError(
            f"Training asks for {workers * gpus_each:g} GPUs, and Ray has "
            f"{resources.get('GPU', 0):g}. Lower `gpus` or `workers` under [model]."
        )
    # More workers than cores share them, where asking for one each would wait for ever.
    cpus_each = min(1.0, int(100 * resources.get("CPU", workers) / workers) / 100)
    needs = {"CPU": cpus_each} | ({"GPU": gpus_each} if gpus_each else {})
    is_cluster = bool(_cluster_address())
    with tempfile.TemporaryDirectory(prefix="regrasp-train-") as storage:
        trainer = DataParallelTrainer(
            lambda given: _work_on_shard(loop, given["shards"], None if is_cluster else storage),
            train_loop_config={"shards": [ray.put(shard) for shard in shards]},
            backend_config=TorchConfig(backend="gloo") if is_cluster else None,
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=gpus_each > 0, resources_per_worker=needs
            ),
            run_config=RunConfig(
                storage_path=storage,
                failure_config=FailureConfig(max_failures=CRASH_RETRIES if is_cluster else 0),
            ),
        )
        # Ray Train passes tensors back only as bytes.
        result: Result = pickle.loads(trainer.fit().return_value)
    return result


def _work_on_shard(
    loop: Callable[[Item], object], shards: Sequence[Any], meeting_folder: str | None
) -> bytes:
    """A worker fetches its own shard alone. On one machine the workers meet through a file.

    PyTorch's TCP rendezvous listens on every interface, and asks the name server about each peer.
    """
    import ray
    from ray.train import get_context
    from torch import distributed

    rank = get_context().get_world_rank()
    if meeting_folder:
        meeting = Path(meeting_folder, "rendezvous").as_uri()
        distributed.init_process_group("gloo", meeting, rank=rank, world_size=len(shards))
    result = loop(ray.get(shards[rank]))
    if meeting_folder:
        distributed.destroy_process_group()
    return pickle.dumps(result)


def _call(work: Callable[[Item], Result], item: Item, timeout_s: float | None) -> Result:
    """A watchdog outside the interpreter ends a worker that hangs, even in native code."""
    if timeout_s:
        faulthandler.dump_traceback_later(timeout_s, exit=True, file=STANDARD_ERROR)
    try:
        return work(item)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return address if address != "local" else None


@cache
def _connect() -> Any:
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
