"""Shuffled training windows per CPU second, beside a bare memory map of the same file.

python -m benchmarks.windows [--episodes 100] [--batch 64]
"""

import argparse
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from regrasp.arrays import NS_PER_S, Float32Array
from regrasp.learn.windows import Windows
from regrasp.records import Episode, Example, Label, Signals

RATE_HZ = 50
CHANNELS = 256
EPISODE_STEPS = 3000
WINDOWS_READ = 64_000
ROUNDS = 3


class Slices(Dataset[torch.Tensor]):
    """The usual hand-written Dataset over a memory map, without targets or episode borders."""

    def __init__(self, rows: Float32Array) -> None:
        self.rows = torch.from_numpy(rows)

    def __len__(self) -> int:
        return len(self.rows) - RATE_HZ

    def __getitem__(self, index: int) -> torch.Tensor:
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
    parser.add_argument("--batch", type=int, default=64)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    batches = WINDOWS_READ // arguments.batch

    with TemporaryDirectory() as scratch:
        cache_file = Path(scratch, "windows")
        windows = Windows(generated(arguments.episodes), 1.0, cache_file)
        shape = (arguments.episodes * EPISODE_STEPS, CHANNELS)
        rows = np.asarray(np.memmap(cache_file, np.float32, mode="c", shape=shape))
        starts = np.random.default_rng(0).integers(
            len(rows) - RATE_HZ, size=(batches, arguments.batch)
        )

        def through_loader(dataset: Windows | Slices) -> int:
            loader = DataLoader(dataset, arguments.batch, shuffle=True, drop_last=True)
            return arguments.batch * sum(1 for _ in islice(loader, batches))

        def bare() -> int:
            stacks = (np.stack([rows[at : at + RATE_HZ] for at in each]) for each in starts)
            return sum(map(len, stacks))

        readers: dict[str, Callable[[], int]] = {
            "regrasp Windows in a DataLoader": lambda: through_loader(windows),
            "bare memory map, stacked": bare,
            "bare memory map in a DataLoader": lambda: through_loader(Slices(rows)),
        }
        rates: dict[str, list[float]] = {name: [] for name in readers}
        for _ in range(ROUNDS):
            for name, read in readers.items():
                started = time.process_time()
                rates[name].append(read() / (time.process_time() - started))

    print(f"{RATE_HZ} x {CHANNELS} float32, {rows.nbytes / 1e6:.0f} MB, median of {ROUNDS} rounds")
    peer = np.median(rates["bare memory map, stacked"])
    for name, measured in rates.items():
        rate = np.median(measured)
        print(f"{name:34} {rate:9,.0f} windows per CPU second  {rate / peer:.2f}x")


if __name__ == "__main__":
    main()
