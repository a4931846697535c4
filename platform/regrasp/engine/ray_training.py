"""Stream rows through Ray Data into Ray Train, whose workers share one module by DDP."""

import io
import logging
import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed, nn

from regrasp.core.errors import UsageError
from regrasp.core.interrupts import keeping_signal_handlers
from regrasp.engine import compute, ray_cluster
from regrasp.storage import places

Item = TypeVar("Item")
Rows = dict[str, NDArray[Any]]
"""Arrays of one length, by name."""

CHECKPOINT_FILE = "state.pt"
SHUFFLED_BATCHES = 32
WORKERS_SHARE_OF_CPUS = 0.9
POLL_S = 0.25


@dataclass(frozen=True)
class TrainingResources:
    workers: int
    gpus_per_worker: float
    checkpoints: Path | None
    """A folder that every node can reach. Training resumes from a checkpoint found there."""


class TrainingWorker:
    """A training loop's interface to Ray Train: its rank, device, batches and checkpoints."""

    def __init__(self) -> None:
        from ray.train import get_context
        from ray.train.torch import get_device

        self.rank: int = get_context().get_world_rank()
        self.device: torch.device = get_device()

    def share(self, module: nn.Module) -> nn.Module:
        """The module on this worker's device, with its gradients averaged over all workers."""
        from torch.nn.parallel import DistributedDataParallel

        return DistributedDataParallel(module.to(self.device), find_unused_parameters=True)

    def batches(self, size: int, seed: int, skip: int = 0) -> Iterator[dict[str, Tensor]]:
        """This worker's rows, epoch after epoch without end, in an order that the seed decides."""
        from ray.train import get_dataset_shard

        shard = get_dataset_shard(str(self.rank))
        epochs = (
            shard.iter_batches(
                batch_size=size,
                local_shuffle_buffer_size=SHUFFLED_BATCHES * size,
                local_shuffle_seed=seed + epoch,
            )
            for epoch in count()
        )
        for batch in islice((batch for epoch in epochs for batch in epoch), skip, None):
            yield {name: torch.tensor(rows, device=self.device) for name, rows in batch.items()}

    def restored(self) -> dict[str, Any] | None:
        """The state of the newest checkpoint, if training is resuming."""
        from ray.train import get_checkpoint

        if (checkpoint := get_checkpoint()) is None:
            return None
        return _state_of(checkpoint)

    def report(self, metrics: dict[str, float], state: dict[str, Any]) -> None:
        """Every worker calls this together. The first one's state becomes the checkpoint."""
        from ray.train import Checkpoint, report

        with tempfile.TemporaryDirectory() as folder:
            if not self.rank:
                torch.save(state, Path(folder, CHECKPOINT_FILE))
            report(metrics, checkpoint=None if self.rank else Checkpoint.from_directory(folder))


def train_on_workers(
    loop: Callable[[TrainingWorker], None],
    read: Callable[[Item], Rows],
    items: Sequence[Item],
    resources: TrainingResources,
    on_report: Callable[[dict[str, float]], None],
) -> dict[str, Any]:
    """Run a loop on each worker, and return the state of its last checkpoint.

    Ray Data reads each item once into the object store, which spills to disk. A worker has items
    of its own in a fixed order, so that the same seed gives the same weights.
    """
    ray = ray_cluster.connect()
    from ray.data import DataContext, ExecutionOptions
    from ray.train import (
        CheckpointConfig,
        DataConfig,
        FailureConfig,
        RunConfig,
        ScalingConfig,
        UserCallback,
    )
    from ray.train.torch import TorchConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    for name in ("ray.train", "ray.data"):
        logging.getLogger(name).setLevel(logging.ERROR)
    workers, gpus_per_worker = min(resources.workers, len(items)), resources.gpus_per_worker
    available, is_cluster = ray.cluster_resources(), ray_cluster.is_cluster()
    # A worker's report waits for the controller's next poll, which by default takes up to 2 s.
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", str(POLL_S))
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", str(int(is_cluster)))
    if workers * gpus_per_worker > available.get("GPU", 0):
        raise UsageError(
            f"Training asks for {workers * gpus_per_worker:g} GPUs, and Ray has "
            f"{available.get('GPU', 0):g}. Lower `gpus` or `workers` under [model]."
        )
    # More workers than cores share them, where asking for one each would wait for ever.
    cpus_per_worker = min(
        1.0, int(100 * WORKERS_SHARE_OF_CPUS * available.get("CPU", 1) / workers) / 100
    )
    # NCCL refuses two workers on one GPU.
    backend = "nccl" if gpus_per_worker == 1 else "gloo"
    context = DataContext.get_current()
    context.enable_progress_bars, context.execution_options.preserve_order = False, True
    shards = {str(rank): _dataset(ray, read, items[rank::workers]) for rank in range(workers)}

    class Reporter(UserCallback):  # type: ignore[misc]
        def after_report(self, run_context: Any, metrics: list[Any], checkpoint: Any) -> None:
            on_report(
                {key: float(np.mean([reported[key] for reported in metrics])) for key in metrics[0]}
            )

    with tempfile.TemporaryDirectory(prefix="regrasp-train-") as scratch:
        storage = resources.checkpoints or Path(scratch)
        filesystem, storage_path = places.for_arrow(storage.parent)
        rendezvous = None if is_cluster else Path(scratch, uuid.uuid4().hex).as_uri()
        trainer = DataParallelTrainer(
            partial(_work, loop, backend, rendezvous),
            datasets=shards,
            dataset_config=DataConfig([], ExecutionOptions(preserve_order=True)),
            backend_config=TorchConfig(backend=backend) if is_cluster else None,
            scaling_config=ScalingConfig(
                num_workers=workers,
                use_gpu=gpus_per_worker > 0,
                resources_per_worker={"CPU": cpus_per_worker}
                | ({"GPU": gpus_per_worker} if gpus_per_worker else {}),
            ),
            run_config=RunConfig(
                name=storage.name,
                storage_path=storage_path,
                storage_filesystem=filesystem,
                checkpoint_config=CheckpointConfig(num_to_keep=1),
                failure_config=FailureConfig(max_failures=compute.CRASH_RETRIES * is_cluster),
                callbacks=[Reporter()],
            ),
        )
        with keeping_signal_handlers():
            return _state_of(trainer.fit().checkpoint)


def _dataset(ray: Any, read: Callable[[Item], Rows], items: Sequence[Item]) -> Any:
    def read_block(block: Rows) -> Iterable[Rows]:
        return (read(items[number]) for number in block["id"].tolist())

    numbers = ray.data.range(len(items), override_num_blocks=len(items))
    return numbers.map_batches(read_block, batch_size=None).materialize()


def _work(loop: Callable[[TrainingWorker], None], backend: str, rendezvous: str | None) -> None:
    """On one machine the workers meet through a file.

    PyTorch's TCP rendezvous listens on every interface, and asks the name server about each peer.
    """
    from ray.train import get_context

    worker = TrainingWorker()
    with torch.cuda.device(worker.device) if worker.device.type == "cuda" else nullcontext():
        if rendezvous:
            world_size = get_context().get_world_size()
            distributed.init_process_group(
                backend, rendezvous, rank=worker.rank, world_size=world_size
            )
        loop(worker)
        if rendezvous:
            distributed.destroy_process_group()


def _state_of(checkpoint: Any) -> dict[str, Any]:
    with checkpoint.as_directory() as folder:
        state: dict[str, Any] = torch.load(
            io.BytesIO(Path(folder, CHECKPOINT_FILE).read_bytes()), "cpu"
        )
    return state
