"""Time and the driver's memory up to a release, as the number of logs grows.

python -m benchmarks.scale [SMALL LARGE]

The logs are 8 s tables of three channels, so what is measured is the cost of each log as such.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.cell import SECONDS, add_labels, write_cell, write_run

DRIVER = """
import atexit, resource, sys
from regrasp_jobs.cli.app import main
usage = lambda: resource.getrusage(resource.RUSAGE_SELF)
atexit.register(lambda: print("peak", usage().ru_maxrss, file=sys.stderr))
main()
"""


def run(logs: Path, home: Path, until: str, cores: int | None = None) -> tuple[float, float]:
    """Seconds, and the driver's peak megabytes."""
    command = [sys.executable, "-c", DRIVER, "run", logs, "--home", home, "--until", until]
    pin = (lambda: os.sched_setaffinity(0, range(cores))) if cores else None
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True, preexec_fn=pin)
    return time.perf_counter() - started, int(done.stderr.rpartition("peak")[2].split()[0]) / 1024


def main(small: str = "1000", large: str = "10000") -> None:
    with tempfile.TemporaryDirectory() as folder:
        root, figures = Path(folder), []
        for count in int(small), int(large):
            logs = write_cell(root / f"logs-{count}", count)
            seconds, megabytes = run(logs, root / "home", "release")
            figures.append((seconds, megabytes))
            hours = count * SECONDS / seconds / os.cpu_count()
            print(
                f"{count} logs: {seconds:.0f} s, {megabytes:.0f} MB, {hours:.0f} h a core-hour",
                flush=True,
            )
        print(
            "growth in time and memory:", *(f"{b / a:.1f}x" for a, b in zip(*figures, strict=True))
        )
        add_labels(logs, *write_run(logs, count))
        print(f"one more log: {run(logs, root / 'home', 'release')[0]:.0f} s", flush=True)
        one, two = (run(root / f"logs-{small}", root / f"cores-{n}", "label", n)[0] for n in (1, 2))
        print(f"the per-log steps, on two cores against one: {one / two:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
