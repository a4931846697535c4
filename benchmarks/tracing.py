"""Times `regrasp trace` on a release of 100,000 episodes, beside starting the command at all.

python -m benchmarks.tracing [EPISODES]

The release is made up: a log, two labels and a lineage record for each episode, and no signals.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa

from regrasp.registry.history import MODEL
from regrasp.registry.provenance import Registered
from regrasp.releases.publish import publish
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.manifest import PARTS

ROUNDS = 3
LINEAGE = json.dumps({"clocks": [{"stream": "/camera", "late_s": 0.08}], "privacy": []})


def fill(home: Home, count: int) -> str:
    """Publish the release, record a model of it, and return the last log's name."""
    logs = [
        {
            "log_id": (log_id := hashlib.sha256(b"%d" % number).hexdigest()),
            "episode_id": log_id[:16],
            "log": f"day-{number // 500}/run-{number}.mcap",
            "start_ns": number * 10**10,
            "end_ns": number * 10**10 + 9 * 10**9,
            "group": f"day-{number // 500}",
            "split": "train",
            "raw_files": [f"/logs/run-{number}.mcap"],
            "lineage": LINEAGE,
        }
        for number in range(count)
    ]
    said = [{"kind": "failure", "value": "slip"}, {"kind": "outcome", "value": "failure"}]
    labels = [log | each | {"source": "import", "confidence": 1.0} for log in logs for each in said]
    rows = {"logs": logs, "episodes": logs, "labels": labels}
    parts = {name: pa.Table.from_pylist(rows.get(name, []), PARTS[name]) for name in PARTS}
    folder = home.folder("fleet")
    release = publish(folder, parts, "", [], [], {})
    model = Registered("fleet", 1, "", "", release.pin, release.digest, "", "", 0)
    record.append(home, MODEL, model.reference, {"entry": model, "files": {}})
    return logs[-1]["log"]


def best_s(home: Path, *arguments: str) -> float:
    command = [Path(sys.executable).with_name("regrasp"), *arguments]
    spent = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        environment = os.environ | {"REGRASP_HOME": str(home)}
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        spent.append(time.perf_counter() - started)
    return min(spent)


def main(episodes: str = "100000") -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = fill(Home.at(folder), int(episodes))
        bare_s = best_s(Path(folder), "dataset", "list")
        print(f"dataset list: {bare_s:.2f} s")
        for arguments in (["fleet/1"], ["fleet/1", "--json"], ["--log", log]):
            spent_s = best_s(Path(folder), "trace", *arguments)
            print(f"trace {' '.join(arguments)}: {spent_s:.2f} s, {spent_s / bare_s:.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
