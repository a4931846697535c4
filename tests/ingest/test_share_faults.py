"""A share that fails once gives an error or the whole answer, and never a part of it."""

import errno
import os
import shutil
import sqlite3
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from regrasp.ingest.reader import identify, read, search
from regrasp.storage.outages import is_outage
from tests.cell import run_name, write_cell
from tests.ingest.bags.test_finding import write_metadata, write_series
from tests.ingest.containers.test_rlds import ACTION, EPISODES
from tests.ingest.containers.writing import write_rlds, write_v2, write_v3
from tests.shell import answer


def write_tables(folder):
    write_cell(folder / "monday", 2)
    (folder / "monday" / run_name(1)).rename(folder / "run.txt")


def write_listed_parts(folder):
    write_series(folder / "bag", "mcap", ["first", "second"], 10**12)
    write_metadata(folder / "bag", ["first.mcap", "second.mcap"])


WRITERS = {
    "tables": write_tables,
    "listed parts": write_listed_parts,
    "numbered parts": lambda folder: write_series(folder, "ros2_sqlite", ["run_0", "run_1"], 0),
    "lerobot 2": lambda folder: write_v2(folder, [4, 5]),
    "lerobot 3": lambda folder: write_v3(folder, [4, 5]),
    "rlds": lambda folder: write_rlds(folder, ACTION, EPISODES),
    "npz": lambda folder: np.savez(folder / "a.npz", action=np.ones((6, 2)), episode_ends=[2, 6]),
}


class Share:
    """Fails one opening of a file or a folder below `root`, after sparing some."""

    def __init__(self, patch, root, spared, number=errno.ESTALE):
        self.root, self.spared, self.number = root, spared, number
        patch.setattr(Path, "open", self._failing(Path.open))
        patch.setattr(os, "scandir", self._failing(os.scandir))

    def _failing(self, opener):
        def opening(path, *arguments, **options):
            if str(path).startswith(str(self.root)):
                self.spared -= 1
                if self.spared == -1:
                    raise OSError(self.number, os.strerror(self.number), str(path))
            return opener(path, *arguments, **options)

        return opening


def contents(folder):
    """Tables are compared as text, since NaN equals nothing."""
    found = []
    for source in search(folder).sources:
        log = read(source)
        streams = repr({name: table.to_pydict() for name, table in log.streams.items()})
        found.append((source.name, identify(source), streams, log.warnings))
    return found


def contents_or_error(folder):
    try:
        return contents(folder)
    except Exception as error:  # noqa: BLE001
        return error


@pytest.mark.parametrize("kind", WRITERS)
def test_no_reader_carries_on_without_a_file_that_the_share_failed_to_give(tmp_path, kind):
    (logs := tmp_path / "logs").mkdir()
    WRITERS[kind](logs)
    whole = contents(logs)
    for spared in count():
        # Readers remember files by their paths.
        copy = shutil.copytree(logs, tmp_path / str(spared) / "logs")
        with pytest.MonkeyPatch.context() as patch:
            share = Share(patch, copy, spared)
            result = contents_or_error(copy)
        assert is_outage(result) if isinstance(result, Exception) else result == whole
        if share.spared >= 0:
            break
    assert spared > len(whole) > 0


@pytest.mark.parametrize("stems", [["run"], ["run_0", "run_1"]], ids=["reading", "joining"])
def test_a_bag_that_sqlite_fails_to_open_is_an_outage(tmp_path, monkeypatch, stems):
    def connect_to_nothing(*_, **options):
        return connect(f"{tmp_path.as_uri()}/absent/bag?immutable=1", **options)

    write_series(logs := tmp_path / "logs", "ros2_sqlite", stems, 0)
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect_to_nothing)
    with pytest.raises(Exception, match="unable to open") as raised:
        search(logs) if stems[1:] else read(logs)
    assert is_outage(raised.value)


def test_a_folder_or_link_that_cannot_be_opened_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    cell = write_cell(tmp_path / "cell", 1)
    (cell / "tuesday").symlink_to(tmp_path / "unmounted")
    write_cell(cell / "private", 1)
    write_cell(cell / "lost+found", 1)
    share = Share(monkeypatch, cell / "private", 0, errno.EACCES)
    inspected = answer("inspect", cell)
    assert [log["name"] for log in inspected["logs"]] == [run_name(0)]
    assert {entry["name"] for entry in inspected["refused"]} == {"private", "tuesday"}
    share.spared = 0
    [notice] = search(cell).notices
    assert "private (Permission denied), tuesday (The link leads nowhere)" in notice
