"""What a question and a release cost on 100,000 episodes, through the command line.

python -m benchmarks.lakehouse WORK [LOGS]

The episodes are made up: 4 s of three channels at 20 Hz in two phases, shared out among LOGS logs.
The peer is what a user without `regrasp query` would write: DuckDB on the Delta tables that have a
file for each log. WORK keeps the logs and the home, so a second start skips the first run.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from tests.cell import DAY_S, FIRST_DAY_S, add_labels

EPISODES, ROWS, RATE_HZ, DAYS, REPEATS = 100_000, 80, 20, 20, 3
JAMMED = 0.05
PROFILE = """
[episodes]
by = "column"
column = "cycle"
[labels]
columns = { phase = "phase", outcome = "outcome" }
failures = { jammed = "jam" }
"""
PEER = """
import os, sys, duckdb
from deltalake import DeltaTable
episodes, labels, figures, signals = (
    DeltaTable(f"{sys.argv[1]}/{name}").to_pyarrow_dataset() if name in sys.argv[2] else None
    for name in ("episodes", "labels", "figures", "signals")
)
duckdb.execute("SET enable_progress_bar = false")
print(duckdb.sql(sys.argv[2]).fetchall()[0][0], flush=True)
os._exit(0)  # Arrow's threads can abort the interpreter as it ends.
"""
FORCE = "channel = 'table:force_z'"
PEERS_LABELS = "episodes e JOIN labels l USING (log_id)"
WITHIN = "l.start_ns BETWEEN e.start_ns AND e.end_ns"
QUESTIONS = {
    "labels": (
        "SELECT count(DISTINCT episode_id) FROM labels WHERE value = 'jam'",
        f"SELECT count(DISTINCT episode_id) FROM {PEERS_LABELS} WHERE value = 'jam' AND {WITHIN}",
    ),
    "extremes": (
        f"SELECT count(*) FROM extremes WHERE {FORCE} AND max > 40",
        "SELECT count(*) FROM figures WHERE channel = 'force_z' AND max > 40",
    ),
    "extremes, from readings": (
        f"SELECT count(DISTINCT episode_id) FROM readings WHERE {FORCE} AND value > 40",
        "SELECT count(*) FROM figures WHERE channel = 'force_z' AND max > 40",
    ),
    "within a phase": (
        f"SELECT count(DISTINCT episode_id) FROM readings WHERE {FORCE} AND value > 40 "
        "AND phase = 'insertion'",
        f"""WITH steps AS (
            SELECT log_id, unnest(time_ns) AS time_ns, unnest(high) AS high
            FROM signals WHERE {FORCE})
        SELECT count(DISTINCT episode_id) FROM {PEERS_LABELS} JOIN steps USING (log_id)
        WHERE high > 40 AND value = 'insertion' AND {WITHIN}
            AND time_ns BETWEEN l.start_ns AND l.end_ns + 1000000""",
    ),
}


def write_log(folder: Path, index: int, cycles: int) -> None:
    random, steps = np.random.default_rng(index), np.arange(cycles * ROWS)
    cycle, step = np.divmod(steps, ROWS)
    is_jammed = (random.random(cycles) < JAMMED)[cycle]
    has_jammed = is_jammed & (step >= ROWS * 3 // 4)
    start_s = FIRST_DAY_S + index % DAYS * DAY_S + index // DAYS * (len(steps) // RATE_HZ + 10)
    columns = {
        "time": np.char.mod("%.2f", start_s + steps / RATE_HZ),
        "force_z": random.normal(5 + np.sin(step / 10) + 40 * has_jammed, 0.1).round(4),
        "tactile_left": random.normal(20, 0.3, len(steps)).round(4),
        "speed": random.normal(0.2 * np.cos(step / 40), 0.005).round(5),
        "cycle": cycle,
        "phase": np.where(step < ROWS // 2, "approach", "insertion"),
        "outcome": np.where(is_jammed, "failure", "success"),
        "jammed": has_jammed,
    }
    pd.DataFrame(columns).to_csv(folder / f"shift-{index:05}.csv", index=False)


def timed(*command: object) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started, done.stdout


def regrasp(home: Path, *arguments: object) -> tuple[float, dict]:
    program = Path(sys.executable).with_name("regrasp")
    seconds, text = timed(program, *arguments, "--home", home, "--json")
    return seconds, json.loads(text)


def megabytes(home: Path) -> float:
    """Of the lake and the manifests."""
    folders = [*home.glob("profiles/*/lake"), *home.glob("profiles/*/releases")]
    return sum(path.stat().st_size for folder in folders for path in folder.rglob("*.*")) / 1e6


def cost(what: str, home: Path, *arguments: object) -> None:
    before = megabytes(home)
    seconds, _ = regrasp(home, *arguments)
    print(f"{what}: {seconds:.1f} s, {megabytes(home) - before:.1f} MB", flush=True)


def ask(home: Path) -> None:
    lake = home / "profiles/line/lake"
    pin = regrasp(home, "dataset", "list", "line")[1]["releases"][-1]["release"]
    for name, (own, peers) in QUESTIONS.items():
        answers = [regrasp(home, "query", own, "--in", pin) for _ in range(REPEATS)]
        own_s, [[found]] = (
            median(took for took, _ in answers),
            map(dict.values, answers[0][1]["rows"]),
        )
        peer_s, expected = timed(sys.executable, "-c", PEER, lake, peers)
        print(
            f"{name}: {found} in {own_s:.2f} s; the peer {expected.strip()} in {peer_s:.1f} s: "
            f"{own_s / peer_s:.2f}x",
            flush=True,
        )


def main(work: str, count: str = "1000") -> None:
    logs, home, cycles = Path(work, "line"), Path(work, "home"), EPISODES // int(count)
    release = "run", logs, "--until", "release"
    if not logs.exists():
        logs.mkdir(parents=True)
        (logs / "regrasp.toml").write_text(PROFILE)
        (logs / "labels.csv").write_text("log,start,end,kind,value\n")
        for index in range(int(count)):
            write_log(logs, index, cycles)
    if not home.exists():
        cost("the first release", home, *release)
    ask(home)
    cost("nothing new", home, *release)
    write_log(logs, index := len(list(logs.glob("shift-*"))), cycles)
    cost("one more log", home, *release)
    add_labels(logs, f"shift-{index:05}.csv,,,tool,worn")
    cost("one more label", home, *release)
    hard = "force_z > 40 during insertion"
    cost("a derived release", home, "dataset", "create", "hard", "line", "--where", hard)


if __name__ == "__main__":
    main(*sys.argv[1:])
