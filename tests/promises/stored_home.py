"""`python -m tests.promises.stored_home` stores a small home of the present format, once."""

import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import regrasp
from regrasp.storage.stored import FORMAT_VERSION
from tests.cell import run_name, write_cell
from tests.shell import answer

HOMES = Path(__file__).with_name("homes")
RUNS = 24


def facts(root):
    """What must stay true of a stored home."""
    data = regrasp.dataset("cell@2")
    [log] = answer("predict", "cell/champion", root / "cell" / run_name(7))["logs"]
    return {
        "digests": [
            regrasp.dataset(pin, without_erased=True).digest
            for pin in ("cell@1", "cell@2", "jams@1")
        ],
        "labels": sorted(
            f"{x['log']} {x['kind']} {x['value']} {x['source']}" for x in data.labels.to_pylist()
        ),
        "force": round(float(data.signals()["table:force_z"].to_numpy().sum(dtype=float)), 2),
        "alarms": [[each["time_ns"], each["cause"]] for each in log["alarms"]],
        "caught": answer("evaluate", "cell/1")["caught"],
    }


def main():
    with tempfile.TemporaryDirectory(prefix="stored-") as folder:
        root = Path(folder)
        os.environ |= {"REGRASP_HOME": str(root / "home"), "LOGNAME": "regrasp"}
        answer("run", cell := write_cell(root / "cell", RUNS), "--until", "release")
        answer("erase", run_name(0), "--reason", "an example")
        (cell / run_name(0)).unlink()
        (sheet := root / "review.csv").write_text(
            f"log,kind,value\n{run_name(1)},outcome,success\n"
        )
        answer("review", "pull", "cell", "--csv", sheet, "--by", "an example")
        answer("run", cell)
        answer("approve", "cell/1", "--by", "an example", "--reason", "an example")
        answer("dataset", "create", "jams", "cell@2", "--where", "cause=jam")
        answer("gc")
        (root / "facts.json").write_text(json.dumps(facts(root)))
        for unneeded in ("dagster", "profiles/cell/reports"):
            shutil.rmtree(root / "home" / unneeded)
        HOMES.mkdir(exist_ok=True)
        with tarfile.open(HOMES / f"format-{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
            archive.add(root, ".")


if __name__ == "__main__":
    main()
