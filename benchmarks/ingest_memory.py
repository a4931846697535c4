"""Peak memory and CPU time of reading a 2 GB log with images, and one a tenth as long.

    python -m benchmarks.ingest_memory

Each log is read in a fresh process, whose peak resident size includes Python and the libraries.
"""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.arm_bags import CAMERA, write_mcap
from regrasp.ingest.reader import DEFAULTS, find_logs, read, read_frames

SHORT_S, LONG_S = 11, 110
ROUNDS = 3


def measure(path: Path, warm_up: Path) -> tuple[float, float, float]:
    """CPU seconds for the tables and for the frames, and the peak in megabytes."""
    read(warm_up)
    (source,) = find_logs(path)
    rounds = []
    for _ in range(ROUNDS):
        start = time.process_time()
        rows = len(read(source).streams[next(iter(CAMERA))])
        middle = time.process_time()
        if sum(1 for _ in read_frames(source, next(iter(CAMERA)), DEFAULTS)) != rows:
            raise RuntimeError("the frames do not match the rows")
        rounds.append((middle - start, time.process_time() - middle))
    tables_s, frames_s = map(min, zip(*rounds, strict=True))
    # getrusage would count what the parent held before this process began.
    (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return tables_s, frames_s, int(peak_kb) * 1024 / 1e6


def main() -> None:
    spent = []
    with TemporaryDirectory() as folder:
        warm_up, path = Path(folder, "warm_up.mcap"), Path(folder, "arm.mcap")
        write_mcap(warm_up, 1, has_camera=True)
        for seconds in (SHORT_S, LONG_S):
            write_mcap(path, seconds, has_camera=True)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                tables_s, frames_s, peak_mb = fresh.submit(measure, path, warm_up).result()
            spent.append(tables_s)
            print(
                f"{path.stat().st_size / 1e9:.2f} GB: tables in {tables_s:.2f} CPU s, "
                f"frames in {frames_s:.2f} CPU s, peak {peak_mb:.0f} MB",
                flush=True,
            )
    print(f"{LONG_S // SHORT_S} times the log takes {spent[1] / spent[0]:.1f} times as long")


if __name__ == "__main__":
    main()
