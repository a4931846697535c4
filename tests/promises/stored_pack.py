"""`python -m tests.promises.stored_pack` stores a small pack of the present format, once."""

import json
import os
import tarfile
import tempfile
from pathlib import Path

import regrasp
from regrasp.storage.stored import FORMAT_VERSION
from tests.cell import run_name, write_cell
from tests.promises.stored_home import HOMES
from tests.shell import answer

RUNS = 12


def facts(root):
    """What must stay true of a stored pack. The logs are made again, the same each time."""
    data, log = regrasp.dataset(root / "pack"), regrasp.read(root / "cell" / run_name(7))
    return {
        "digest": data.digest,
        "labels": len(data.labels),
        "force": round(float(data.signals()["table:force_z"].to_numpy().sum()), 2),
        "alarms": [alarm.time_ns for alarm in regrasp.model(root / "pack").predict(log).alarms],
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        os.environ |= {"REGRASP_HOME": str(root / "home"), "LOGNAME": "regrasp"}
        cell = write_cell(root / "cell", RUNS)
        (cell / "regrasp.toml").write_text('[model]\nfamilies = ["linear"]\n')
        answer("run", cell)
        head = answer("pack", "cell/1", root / "pack")["head"]["sha256"]
        (root / "facts.json").write_text(json.dumps({"head": head, "facts": facts(root)}))
        with tarfile.open(HOMES / f"pack-{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
            for name in "pack", "facts.json":
                archive.add(root / name, name)


if __name__ == "__main__":
    main()
