"""Shuffled training windows per CPU second, beside a bare memory map of the same file.

python -m benchmarks.windows [--episodes 100] [--batch 32]
"""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from regrasp.core.arrays import Float32Array
from regrasp.core.records import Episode, Example, Label, Signals
from regrasp.core.units import NS_PER_S
from regrasp.releases.windows import Windows

RATE_HZ = 50
CHANNELS = 256
EPISODE_STEPS = 3000
WINDOWS_READ = 16_000
ROUNDS = 7


class Slices(Dataset[Float32Array]):
    """The usual hand-written Dataset over a memory map, without targets or episode borders."""

    def __init__(self, rows: Float32Array) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows) - RATE_HZ

    def __getitem__(self, index: int) -> Float32Array:
        return self.rows[index : index + RATE_HZ]


def generated(episodes: int) -> list[Example]:
    values = np.random.default_rng(0).standard_normal((EPISODE_STEPS, CHANNELS), dtype=np.float32)
    time_ns = np.arange(EPISODE_STEPS) * (NS_PER_S // RATE_HZ)
    channels = tuple(f"arm:{channel}" for channel in range(CHANNELS))
    signals = Signals(time_ns, channels, values, values, values, values)
    labels = (Label("failure", "slip", NS_PER_S, NS_PER_S),)
    return [
        Example(Episode(name, name, name, 0, int(time_ns[-1]), name, "train"), signals, labels)
        for name in map(str, range(episodes))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100, help="of one minute each")
    parser.add_argument("--batch", type=int, default=32)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    random.seed(0)

    with TemporaryDirectory() as scratch:
        cache_file = Path(scratch, "windows.npy")
        windows = Windows(generated(arguments.episodes), 1.0, cache_file)
        rows = np.asarray(np.load(cache_file, mmap_mode="c"))
        plain = Slices(rows)

        def one_by_one(dataset: Windows | Slices) -> None:
            for index in random.sample(range(len(dataset)), WINDOWS_READ):
                dataset[index]

        def in_batches(dataset: Windows | Slices) -> None:
            sampler = random.sample(range(len(dataset)), WINDOWS_READ)
            for _ in DataLoader(dataset, arguments.batch, sampler=sampler):
                pass

        print(f"{RATE_HZ} x {CHANNELS} float32 from {rows.nbytes / 1e6:.0f} MB, per CPU second")
        ways = {"by index, as views": one_by_one, "copied into batches": in_batches}
        for way, read in ways.items():
            rounds = [[rate(read, each) for each in (windows, plain)] for _ in range(ROUNDS)]
            ours, bare = np.median(rounds, axis=0)
            print(f"{way:20} regrasp {ours:9,.0f}   bare map {bare:9,.0f}   {ours / bare:.2f}x")


def rate(read: Callable[[Windows | Slices], None], dataset: Windows | Slices) -> float:
    started = time.process_time()
    read(dataset)
    return WINDOWS_READ / (time.process_time() - started)


if __name__ == "__main__":
    main()
