"""A home with a past, which the tests of releases and audits share.

`cell@1` has twelve filmed runs and a private one. Then a log comes, a log goes, a label, a split
and the profile change, which makes `cell@2`. `twin@1` is another robot, with another profile.
"""

import gc
import hashlib
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
from sqlalchemy import Engine

import regrasp
from regrasp.registry.lookup import open_registry
from regrasp.storage.home import Home
from tests.cell import RATE_HZ, SECONDS, add_labels, run_name, start_s, write_cell, write_run
from tests.ingest.filming import film
from tests.shell import answer

RUNS = 12
STEPS = SECONDS * RATE_HZ
ADDED, REMOVED, RELABELLED, PRIVATE_INDEX = 12, 1, 6, 30
PRIVATE = "ottoline-session.csv"
MARKER_TEXT = "ottoline"
MARKER_VALUE = 73915.625
PROFILE = f"""
[align]
rate_hz = {RATE_HZ}
[privacy]
no_people = ["video"]
words = ["{MARKER_TEXT}"]  # So that the marker is stored, and only an erasure can remove it.
[model]
families = ["forest"]
"""


@dataclass(frozen=True)
class History:
    root: Path
    first_contents: dict
    """What `cell@1` gave before anything else happened."""

    @property
    def home(self):
        return self.root / "home"

    @property
    def cell(self):
        return self.root / "cell"

    @property
    def folder(self):
        return self.home / "profiles/cell"

    def save(self, name):
        shutil.copytree(self.root, self.root.with_name(f"{self.root.name}-{name}"))

    def restore(self, name):
        """In the same place, since releases know where their raw logs lay."""
        shutil.rmtree(self.root)
        # MLflow keeps its connections, which would point at the database just deleted.
        for engine in (each for each in gc.get_objects() if type(each) is Engine):
            engine.dispose()
        shutil.copytree(self.root.with_name(f"{self.root.name}-{name}"), self.root)
        return self

    def release(self, logs="cell"):
        return answer("run", self.root / logs, "--until", "release", "--home", self.home)


def contents(pin, home=None):
    """A hash of all that a researcher can read through a pin."""
    data = regrasp.dataset(pin, home)
    episode_id = episodes_by_log(data)[run_name(REMOVED)]["episode_id"]
    tables = {
        "episodes": data.episodes,
        "labels": data.labels,
        "findings": data.findings,
        "statistics": data.statistics,
        "received": data.signals(),
        "corrected": data.signals(clock="corrected"),
        "streams": data.log(episode_id).streams["table"],
    }
    hashes = {name: hashlib.sha256(as_bytes(table)).hexdigest() for name, table in tables.items()}
    pixels = b"".join(frame.data.tobytes() for frame in data.frames(episode_id, "video"))
    return hashes | {"frames": hashlib.sha256(pixels).hexdigest(), "digest": data.digest}


def episodes_by_log(data):
    return {each["log"]: each for each in data.episodes.to_pylist()}


def as_bytes(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue().to_pybytes()


def files_in(folder):
    """The content of each file below a folder."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def flip_byte(path, place=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if place is None else place] ^= 1
    path.write_bytes(data)


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@cache
def build(base):
    root = base / "history"
    cell = write_cell(root / "cell", RUNS)
    (cell / "regrasp.toml").write_text(PROFILE)
    _write_private(cell)
    for log in [*map(run_name, range(RUNS)), PRIVATE]:
        film_log(cell / log)
    assert History(root, {}).release()["release"] == "cell@1"
    history = History(root, contents("cell@1", root / "home"))
    _change_everything(cell)
    assert history.release()["release"] == "cell@2"
    _write_twin(root / "twin")
    history.release("twin")
    # MLflow remembers that it has made a database at this path, whichever copy is restored.
    open_registry(Home.at(root / "home")).versions()
    history.save("released")
    return history


def film_log(log):
    film(log.with_suffix(".mp4"), range(STEPS), RATE_HZ, preset="ultrafast")


def _add_column(log, name):
    header, *rows = log.read_text().splitlines()
    rows = [f"{row},{index % 7}" for index, row in enumerate(rows)]
    log.write_text("\n".join([f"{header},{name}", *rows, ""]))


def _write_private(cell):
    """Its name, a value, a note and its group give a person away. It is held out for scoring."""
    rows = write_run(cell, PRIVATE_INDEX)[1:]
    log = (cell / run_name(PRIVATE_INDEX)).rename(cell / PRIVATE)
    lines = log.read_text().splitlines()
    time, _, *others = lines[-5].split(",")
    lines[-5] = ",".join([time, str(MARKER_VALUE), *others])
    log.write_text("\n".join([*lines, ""]))
    add_labels(
        cell,
        *(row.replace(run_name(PRIVATE_INDEX), PRIVATE) for row in rows),
        f"{PRIVATE},,,group,shift-of-{MARKER_TEXT}",
        f"{PRIVATE},,,split,test",
        f"{PRIVATE},{start_s(PRIVATE_INDEX) + 1},,note,{MARKER_TEXT} reached in",
    )


def _change_everything(cell):
    add_labels(cell, *write_run(cell, ADDED))
    _add_column(cell / run_name(ADDED), "current")
    film_log(cell / run_name(ADDED))
    for file in cell.glob(f"{Path(run_name(REMOVED)).stem}.*"):
        file.unlink()
    labels = cell / "labels.csv"
    [jam] = [row for row in labels.read_text().split("\n") if run_name(RELABELLED) in row][2:]
    replace_in(labels, jam, jam.replace(",jam", ",collision"))
    add_labels(cell, *(f"{run_name(index)},,,split,validation" for index in (5, 11)))
    replace_in(
        cell / "regrasp.toml", "[privacy]", '[streams.table]\nexclude = ["speed"]\n[privacy]'
    )


def _write_twin(twin):
    twin.mkdir()
    indices = range(42, 45)
    rows = [row for index in indices for row in write_run(twin, index)]
    rows += [f"{run_name(index)},,,origin,simulated" for index in indices]
    (twin / "labels.csv").write_text("\n".join(["log,start,end,kind,value", *rows, ""]))
    for index in indices:
        _add_column(twin / run_name(index), "gripper.command")
    (twin / "regrasp.toml").write_text(f"[align]\nrate_hz = {RATE_HZ}\n")
