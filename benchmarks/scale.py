"""What the flow costs up to a release, through the command line.

python -m benchmarks.scale growth [SMALL LARGE]
python -m benchmarks.scale throughput CLIP

`growth` uses 8 s tables of three channels, so it measures the cost of each log as such.
`throughput` uses an arm's bags, and tables with the video CLIP beside them. It takes off the time
of a run on a few logs, which is nearly all start-up.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from benchmarks.arm_bags import write_mcap
from benchmarks.deidentification import read_video, write_video
from regrasp.core.units import SECONDS_PER_HOUR
from tests.cell import RATE_HZ, SECONDS, add_labels, run_name, write_cell, write_run

DRIVER = """
import atexit, resource, sys
from regrasp_jobs.cli.app import main
usage = lambda: resource.getrusage(resource.RUSAGE_SELF)
atexit.register(lambda: print("peak", usage().ru_maxrss, file=sys.stderr))
main()
"""
FEW, BAGS, FILMS = 2, 22, 4
SHORTEST_BAG_S = 30


@dataclass(frozen=True)
class Cost:
    seconds: float
    driver_mb: float
    lake_mb: float


def run(logs: Path, home: Path, until: str = "release", cores: int | None = None) -> Cost:
    command = [sys.executable, "-c", DRIVER, "run", logs, "--home", home, "--until", until]
    pin = (lambda: os.sched_setaffinity(0, range(cores))) if cores else None
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=pin)
    seconds = time.perf_counter() - started
    if "Profile" not in done.stdout:
        sys.exit(done.stdout + done.stderr)
    lake = (home / "profiles" / logs.name / "lake").rglob("*.parquet")
    peak_kb = int(done.stderr.rpartition("peak")[2].split()[0])
    return Cost(seconds, peak_kb / 1024, sum(file.stat().st_size for file in lake) / 1e6)


def growth(root: Path, small: str = "1000", large: str = "10000") -> None:
    costs = []
    for count in int(small), int(large):
        logs = write_cell(root / f"logs-{count}", count)
        costs.append(run(logs, root / "home"))
        print(f"{count} logs: {costs[-1].seconds:.0f} s, {costs[-1].driver_mb:.0f} MB", flush=True)
    first, last = costs
    print(
        f"time {last.seconds / first.seconds:.1f}x, memory {last.driver_mb / first.driver_mb:.1f}x"
    )
    add_labels(logs, *write_run(logs, count))
    print(f"one more log: {run(logs, root / 'home').seconds:.0f} s")


def marginal(logs: Path, recorded_s: float, cores: int) -> float:
    """Seconds for all but the first few logs, which hold `recorded_s`."""
    few = logs.with_name(f"few-{logs.name}")
    if not few.exists():
        few.mkdir()
        for file in logs.iterdir():
            if int(file.stem[-3:]) < FEW:
                shutil.copy(file, few)
    home = logs.with_name(f"home-{cores}")
    start_up, whole = (run(each, home / each.name, "check", cores) for each in (few, logs))
    seconds, hours = whole.seconds - start_up.seconds, recorded_s / SECONDS_PER_HOUR
    print(
        f"{logs.name} on {cores}: {recorded_s / seconds / cores:.2f} h a core-hour, "
        f"{(whole.lake_mb - start_up.lake_mb) / hours:.0f} MB an hour in the lake",
        flush=True,
    )
    return seconds


def throughput(root: Path, clip: str) -> None:
    (bags := root / "bags").mkdir()
    lengths_s = range(SHORTEST_BAG_S, SHORTEST_BAG_S + BAGS)
    for number, seconds in enumerate(lengths_s):
        write_mcap(bags / f"arm-{number:03}.mcap", seconds)
    one, two = (marginal(bags, sum(lengths_s[FEW:]), cores) for cores in (1, 2))
    print(f"two cores against one: {one / two:.2f}x")

    (films := root / "films").mkdir()
    film = root / "film.mp4"
    write_video(film, islice(cycle(read_video(Path(clip))), SECONDS * RATE_HZ), RATE_HZ)
    for number in range(FILMS):
        write_run(films, number)
        shutil.copy(film, (films / run_name(number)).with_suffix(".mp4"))
    marginal(films, (FILMS - FEW) * SECONDS, cores=2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"growth": growth, "throughput": throughput}[sys.argv[1]](Path(folder), *sys.argv[2:])
