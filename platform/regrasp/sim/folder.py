"""A folder of simulated logs, which only ever grows."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from regrasp.arrays import NS_PER_S
from regrasp.errors import UsageError
from regrasp.records import Label
from regrasp.sim.scenarios import Recording

LABELS_FILE = "labels.csv"
HEADER = "log,start,end,kind,value"
COMPANIONS = (LABELS_FILE, "regrasp.toml")
LOG_NAME = re.compile(r"[a-z_]+-s\d+-e\d+\.mcap")


def log_name(scenario: str, seed: int, index: int) -> str:
    """A log's file name. It does not end in `_N`, which marks the parts of a split bag."""
    return f"{scenario}-s{seed}-e{index:04d}.mcap"


class LogFolder:
    """Adds logs and label rows. It changes none that are there, and refuses others' folders."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._labels_file = path / LABELS_FILE
        with self._explaining_errors():
            path.mkdir(parents=True, exist_ok=True)
            self._refuse_other_files()
            self._labelled = self._open_labels()

    def add(self, name: str, recording: Recording) -> None:
        """Store a log, and its labels unless the folder has rows for it, perhaps edited ones."""
        with self._explaining_errors():
            self._write_log(self._path / name, recording.mcap)
            if name not in self._labelled:
                with self._labels_file.open("a", encoding="utf-8", newline="") as file:
                    rows = [_row(name, label) for label in recording.labels]
                    csv.writer(file, lineterminator="\n").writerows(rows)

    def _refuse_other_files(self) -> None:
        for name in sorted(entry.name for entry in self._path.iterdir()):
            if not (name.startswith(".") or name in COMPANIONS or LOG_NAME.fullmatch(name)):
                raise UsageError(
                    f"{self._path}: holds {name}, which is not a simulated log. "
                    "Give a new or empty folder, so that real and simulated data stay apart."
                )

    def _open_labels(self) -> set[str]:
        """Make the labels file ready for more rows, and return the logs that it names."""
        if not self._labels_file.exists():
            self._labels_file.write_text(HEADER + "\n", encoding="utf-8", newline="")
        text = self._labels_file.read_text(encoding="utf-8-sig", errors="replace")
        logs = {row[0] for row in csv.reader(io.StringIO(text)) if row and row[0]} - {"log"}
        if text.partition("\n")[0] != HEADER or not all(map(LOG_NAME.fullmatch, logs)):
            raise UsageError(
                f"{self._labels_file}: is not a table of simulated logs with the header {HEADER}, "
                "so no rows can be added. Move it away, or give another folder."
            )
        if not text.endswith("\n"):
            with self._labels_file.open("ab") as file:
                file.write(b"\n")
        return logs

    def _write_log(self, file: Path, content: bytes) -> None:
        if not file.exists():
            unfinished = file.with_name(f".{file.name}.part")
            unfinished.write_bytes(content)
            unfinished.replace(file)
        elif file.read_bytes() != content:
            raise UsageError(
                f"{file}: exists with other content, perhaps from another version of the "
                "simulator, and was left as it is. Give another folder or seed."
            )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, csv.Error) as error:
            raise UsageError(
                f"{self._path}: cannot store logs there ({error}). Give another folder."
            ) from error


def _row(log: str, label: Label) -> list[str]:
    end_ns = None if label.end_ns == label.start_ns else label.end_ns
    return [log, _seconds(label.start_ns), _seconds(end_ns), label.kind, label.value]


def _seconds(time_ns: int | None) -> str:
    """Exact decimal seconds: a float would round times of this size."""
    return "" if time_ns is None else f"{time_ns // NS_PER_S}.{time_ns % NS_PER_S:09d}"
