"""Time a DataLoader. regrasp's Python and LeRobot's both run this, so both are timed alike."""

import multiprocessing
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, RandomSampler

PAGE_BYTES = 4096
ACTIONS = 16
WARM_UP_BATCHES = 8
USER_AND_SYSTEM_TICKS = slice(11, 13)


@dataclass(frozen=True)
class Case:
    steps_back: list[int]
    """The steps whose frames a sample has, counted back from its newest."""
    batch_size: int
    batches: int
    workers: int


def frames_per_cpu_second(dataset: Any, case: Case, pictures_of: Callable[[Any], list]) -> float:
    """Of the loop and its workers together, in a shuffled epoch that follows a short one."""
    torch.set_num_threads(1)
    order = list(RandomSampler(dataset, num_samples=case.batch_size * WARM_UP_BATCHES))
    loader = DataLoader(
        dataset,
        case.batch_size,
        sampler=order,
        num_workers=case.workers,
        persistent_workers=case.workers > 0,
    )
    for _ in range(2):
        started, frames = cpu_seconds(), 0
        for batch in loader:
            for pictures in pictures_of(batch):
                # A training step reads every page, and mapping them is part of the cost.
                torch.as_strided(pictures, [pictures.numel() // PAGE_BYTES], [PAGE_BYTES]).sum()
                frames += pictures.shape[:-3].numel()
        spent = cpu_seconds() - started
        order[:] = RandomSampler(dataset, num_samples=case.batch_size * case.batches)
    return frames / spent


def cpu_seconds() -> float:
    """Of this process and its running workers, as Linux counts them."""
    ticks = 0
    for worker in multiprocessing.active_children():
        fields = Path(f"/proc/{worker.pid}/stat").read_text().rpartition(")")[2].split()
        ticks += sum(map(int, fields[USER_AND_SYSTEM_TICKS]))
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")
