"""What the flow costs up to a release, through the command line.

python -m benchmarks.scale start LOGS
python -m benchmarks.scale growth [SMALL LARGE]
python -m benchmarks.scale workers [COUNT]
python -m benchmarks.scale throughput CLIP

`start` sets a first run on some logs against importing Dagster and Great Expectations.
`growth` uses 8 s tables of three channels, so it measures the cost of each log as such.
`workers` runs such tables in local processes, and on a local Ray.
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
from statistics import median

from benchmarks.arm_bags import write_mcap
from benchmarks.masked_video import read_video, write_video
from regrasp.core.units import SECONDS_PER_HOUR
from tests.cell import RATE_HZ, SECONDS, add_labels, run_name, write_cell, write_run

DRIVER = """
import atexit, resource, sys
from regrasp_jobs.cli.app import main
usage = lambda: resource.getrusage(resource.RUSAGE_SELF)
atexit.register(lambda: print("peak", usage().ru_maxrss, file=sys.stderr))
main()
"""
REPEATS = 5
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


def start(root: Path, logs: str) -> None:
    imports_s, runs_s = [], []
    for repeat in range(REPEATS):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import dagster, great_expectations"], check=True)
        imports_s.append(time.perf_counter() - started)
        runs_s.append(run(Path(logs), root / f"home-{repeat}").seconds)
    peer_s, own_s = median(imports_s), median(runs_s)
    print(f"imports {peer_s:.1f} s, a first release {own_s:.1f} s: {own_s / peer_s:.2f}x")


def growth(root: Path, small: str = "100", large: str = "10000") -> None:
    folders = {
        count: write_cell(root / f"logs-{count}", count) for count in (int(small), int(large))
    }
    for count, logs in folders.items():
        cost = run(logs, root / f"home-{count}")
        print(f"{count} logs: {cost.seconds:.0f} s, {cost.driver_mb:.0f} MB", flush=True)
    added_s: dict[int, list[float]] = {count: [] for count in folders}
    for repeat in range(REPEATS):
        for count, logs in folders.items():
            add_labels(logs, *write_run(logs, count + repeat))
            added_s[count].append(run(logs, root / f"home-{count}").seconds)
    few_s, many_s = map(median, added_s.values())
    print(f"one more log: {few_s:.1f} s and {many_s:.1f} s, {many_s / few_s:.2f}x")


def workers(root: Path, count: str = "1000") -> None:
    logs = write_cell(root / "logs", int(count))
    for name, address in {"local processes": "", "a local Ray": "local"}.items():
        os.environ["RAY_ADDRESS"] = address
        print(f"{name}: {run(logs, root / f'home-{address}').seconds:.0f} s", flush=True)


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
        modes = {mode.__name__: mode for mode in (start, growth, workers, throughput)}
        modes[sys.argv[1]](Path(folder), *sys.argv[2:])
