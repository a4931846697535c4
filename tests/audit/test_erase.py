import re
import signal
import struct
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction

import regrasp
from regrasp.storage import record
from regrasp.storage.files import OF_ONE_LOG
from regrasp.storage.home import Home
from regrasp.storage.rows import among
from regrasp.storage.stored import write_whole
from regrasp.storage.tombstones import erasures_affecting
from regrasp_jobs.instance import open_instance
from tests.audit.history import (
    MARKER_TEXT,
    MARKER_VALUE,
    PRIVATE,
    as_bytes,
    episodes_by_log,
    files_in,
    replace_in,
)
from tests.cell import run_name, write_run
from tests.releases.outsider import (
    as_regrasp_reads,
    every_version,
    optimize,
    read_pin,
    tables_in,
    vacuum,
)
from tests.shell import answer
from tests.shell import regrasp as command

pytestmark = pytest.mark.slow

MARKERS = [
    MARKER_TEXT.encode(),
    str(MARKER_VALUE)[:7].encode(),
    struct.pack("<d", MARKER_VALUE),
    struct.pack("<f", MARKER_VALUE),
]
# The profile lists the marker as a word that may be stored, and so does each copy of the profile.
IN_PROFILE = re.compile(rb"words(\W|\\n)+" + MARKER_TEXT.encode())
# Runs the command line, and kills it as it is about to do something to a file.
KILLED = """
import os, signal, sys
from regrasp_jobs.cli.app import main

deed, place = sys.argv.pop(1), sys.argv.pop(1)

def watch(event, arguments):
    if event == deed and place in repr(arguments):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
main()
"""


def marked(home):
    """The files that hold a marker in their name, their bytes or their decompressed rows."""
    found = set()
    for name, data in files_in(home).items():
        rows = as_bytes(pq.ParquetFile(home / name).read()) if data[:4] == b"PAR1" else b""
        held = name.encode() + IN_PROFILE.sub(b"", data) + rows
        if any(marker in held for marker in MARKERS):
            found.add(name)
    return found


def erase(log, *options, status=0):
    return answer("erase", log, "--reason", "request 17", *options, status=status)


def private_id():
    return episodes_by_log(regrasp.dataset("cell@1"))[PRIVATE]["log_id"]


def others_files(history, log_id):
    files = files_in(history.folder / "lake")
    return {
        name: data
        for name, data in files.items()
        if OF_ONE_LOG.fullmatch(Path(name).name) and log_id[:8] not in name
    }


def test_a_dry_run_lists_what_is_touched_and_changes_nothing(history, tmp_path):
    answer("dataset", "create", "held", "cell@1", "--where", "split=test")
    answer("dataset", "create", "spared", "cell@1", "--where", "split=train")
    answer("dataset", "export", "held@1", tmp_path / "out")
    before = files_in(history.home)
    found = answer("erase", history.cell / PRIVATE, "--dry-run")
    assert found["releases"] == ["cell@1", "cell@2", "held@1"]
    assert found["exports"] == [str(tmp_path / "out")]
    assert found["raw_files"] == sorted(map(str, history.cell.glob(f"{MARKER_TEXT}*")))
    assert files_in(history.home) == before


@pytest.mark.parametrize("care", ["none", "OPTIMIZE and checkpoints"])
def test_no_marker_is_left_anywhere_and_no_other_log_is_harmed(history, care):
    answer("dataset", "create", "merged", "twin@1", "cell@1")
    answer("dataset", "create", "by-name", "cell@1", "--exclude", f"log={PRIVATE}")
    answer("dataset", "create", "by-group", "cell@1", "--exclude", f"group=shift-of-{MARKER_TEXT}")
    answer(
        "dataset", "create", "asked", "cell@1", "--query", f"FROM episodes WHERE log != '{PRIVATE}'"
    )
    regrasp.dataset("merged@1").windows(split="test")
    if care != "none":
        optimize(history.home, target_size=2**27)
        answer("dataset", "create", "compacted", "cell@2")
        for table in tables_in(history.home):
            DeltaTable(table).create_checkpoint()
    places = {
        "dagster",
        "samples",
        "signals",
        "labels",
        "parts",
        "state",
        "reports",
        "cache",
        "_delta_log",
        "extremes",
        "releases",
    }
    assert places <= {part for name in marked(history.home) for part in name.split("/")}
    log_id, whole = private_id(), regrasp.dataset("cell@1").signals()
    spared, raw = others_files(history, log_id), files_in(history.cell)

    assert str(history.cell / PRIVATE) in command("erase", PRIVATE, "--reason", "request 17").text

    assert marked(history.home) == set()
    assert not list(history.home.rglob(f"*{log_id[:8]}*.parquet"))
    assert (others_files(history, log_id), files_in(history.cell)) == (spared, raw)
    assert not any(log_id.encode() in as_bytes(rows) for rows in every_version(history.home))
    assert not any(
        log_id[:8].encode() in log.read_bytes() for log in history.home.rglob("_delta_log/*")
    )
    for lake, pin in ("cell", "cell@1"), ("twin", "merged@1"):
        assert read_pin(history.home / "profiles" / lake / "lake", pin) == as_regrasp_reads(pin)
    rest = regrasp.dataset("cell@1", without_erased=True)
    kept = among(whole, "episode_id", rest.episodes["episode_id"])
    assert len(rest.episodes) == 12
    assert as_bytes(rest.signals()) == as_bytes(kept)
    for each in answer("dataset", "list")["releases"]:
        assert answer("verify", each["release"])["ok"]


def test_an_affected_pin_says_what_was_erased_and_opens_only_when_asked(history, tmp_path):
    log_id, digest = private_id(), regrasp.dataset("cell@1").digest
    erase(log_id[:12])
    with pytest.raises(regrasp.RegraspError, match=f"{log_id[:12]} was erased on .*: request 17"):
        regrasp.dataset("cell@1")
    assert regrasp.dataset("cell@1", without_erased=True).digest == digest
    assert len(regrasp.dataset("twin@1").episodes) == 3
    for refused in ["train", "cell@1"], ["dataset", "export", "cell@1", tmp_path / "out"]:
        assert "request 17" in answer(*refused, status=1)["error"]
    assert answer("dataset", "create", "rest", "cell@1", "--without-erased")["episodes"] == 12
    assert answer("trace", "--log", history.cell / PRIVATE)["erasures"][0]["log_id"] == log_id
    [entry] = record.entries(Home.at(), "erasure")
    assert (entry.subject, entry.details["reason"]) == (log_id, "request 17")

    (history.home / f"tombstones/{log_id}.json").unlink()
    assert answer("verify", "cell@1", status=1)["problems"][0]["what"] == "tombstone"


def test_an_erased_log_is_not_taken_in_again_under_another_name(history):
    log_id = private_id()
    erase(history.cell / PRIVATE)
    for file in list(history.cell.glob(f"{MARKER_TEXT}*")):
        file.rename(file.with_stem("uploaded-again"))
    labels = history.cell / "labels.csv"
    replace_in(labels, PRIVATE, "uploaded-again.csv")
    again = history.release()
    assert (again["release"], again["episodes"]) == ("cell@3", 12)
    assert again["logs"] == {"new": 0, "cached": 12, "refused": 1}
    assert "erased" in again["refused"][0]["reason"]
    assert marked(history.home) == set()
    assert not list(history.home.rglob(f"*{log_id[:8]}*.parquet"))


def test_a_log_that_left_its_source_is_erased_by_name_and_takes_its_own_channel_along(history):
    assert erase(run_name(1))["releases"] == ["cell@1"]
    assert "table:current" in regrasp.dataset("cell@2").channels
    erase(run_name(12))
    assert "table:current" not in regrasp.dataset("cell@2", without_erased=True).channels


def test_what_is_unclear_is_not_erased(history):
    before = files_in(history.home)
    assert "--reason" in answer("erase", PRIVATE, status=2)["error"]
    assert PRIVATE in erase("otoline-session.csv", status=2)["error"]
    assert "--all" in erase(history.root / "twin", status=2)["error"]
    assert files_in(history.home) == before
    assert len(erase(history.root / "twin", "--all")["logs"]) == 3
    assert answer("dataset", "show", "twin@1")["episodes"] == 0
    assert answer("verify", "twin@1")["ok"]


@pytest.mark.parametrize(
    ("deed", "place"),
    [
        ("os.rename", "releases/2.json"),
        ("os.rename", "state/splits.json"),
        ("os.remove", "lake/signals"),
        ("shutil.rmtree", "dagster/storage"),
        ("os.rename", "release_labels/_delta_log"),
        ("os.remove", "lake/extremes/all-"),
        ("os.link", "record/{erasures_entry:08}.json"),
    ],
)
def test_an_erasure_that_was_killed_finishes_when_run_again(history, deed, place):
    log_id = private_id()
    optimize(history.home, target_size=2**27)
    # A run from the UI, unlike one from the shell, leaves what it printed.
    with open_instance(Home.at(history.home)) as instance:
        [run_id] = instance.get_run_ids(dg.RunsFilter(tags={"dagster/partition": "cell"}), limit=1)
    write_whole(history.home / "dagster/storage" / run_id / "step.err", MARKER_TEXT.encode())
    spared = others_files(history, log_id)
    # Its entry follows those that seal the two releases anew.
    place = place.format(erasures_entry=record.head(Home.at()).number + 3)
    arguments = [deed, place, "erase", PRIVATE, "--reason", "request 17"]
    assert subprocess.run([sys.executable, "-c", KILLED, *arguments]).returncode == -signal.SIGKILL
    with pytest.raises(regrasp.RegraspError, match=f"Finish it: regrasp erase {log_id}"):
        regrasp.dataset("cell@1", without_erased=True)
    assert not answer("verify", "cell@1", status=1)["ok"]

    assert answer("erase", log_id)["releases"] == ["cell@1", "cell@2"]

    assert marked(history.home) == set()
    assert others_files(history, log_id) == spared
    assert answer("verify", "cell@1")["ok"]
    assert answer("verify", "cell@2")["ok"]
    assert len(record.entries(Home.at(), "erasure")) == 1


def test_an_affected_model_is_tagged_keeps_no_marker_and_is_replaced_by_the_next_run(trained):
    from mlflow import MlflowClient

    log_id = private_id()
    answer("audit", "cell/1")
    assert answer("erase", PRIVATE, "--dry-run")["models"] == ["cell/1"]
    erase(PRIVATE)
    assert marked(trained.home) == set()
    tags = MlflowClient(Home.at().tracking_uri).get_model_version("cell", "1").tags
    assert "request 17" in tags[f"erased.{log_id}"]
    assert answer("verify", "cell/1")["erased"] == [log_id]
    assert "since been erased" in Path(answer("audit", "cell/1")["page"]).read_text()
    with pytest.warns(UserWarning, match="request 17"):
        regrasp.model("cell/1")

    assert answer("run", trained.cell)["model"] == "cell/2"
    traced = answer("trace", "cell/2")
    assert log_id not in {each["sha256"] for each in traced["episodes"]}
    assert not erasures_affecting(Home.at(), traced["release"])


def test_an_optimize_that_has_read_the_log_cannot_commit_after_the_erasure(history):
    begun = DeltaTable(samples := history.folder / "lake/samples")
    (staged := samples / "part-00000-killed.parquet#1").write_text(MARKER_TEXT)
    DeltaTable(history.folder / "lake/episodes").delete(f"log = '{PRIVATE}'")
    erase(PRIVATE)
    compacted = AddAction("part-00000-late.parquet", 1, {}, 0, False, "{}")
    with pytest.raises(CommitFailedError):
        begun.create_write_transaction([compacted], "append", begun.schema())
    assert (staged.exists(), marked(history.home)) == (False, set())


def test_files_that_a_forced_vacuum_took_hold_up_no_erasure(history):
    answer(
        "dataset",
        "create",
        "asked",
        "cell@1",
        "--query",
        "FROM episodes WHERE log != 'run-012.csv'",
    )
    optimize(history.home)
    vacuum(history.home, forced=True)
    erase(PRIVATE)
    assert marked(history.home) == set()
    erase(run_name(12))
    assert "'(erased)'" in answer("dataset", "show", "asked@1")["recipe"]["query"]


def test_a_log_that_only_the_tables_history_knows_is_erased(history):
    write_run(history.cell, 13)
    log = (history.cell / run_name(13)).rename(history.cell / "never-released.csv")
    check = "run", history.cell, "--until", "check"
    answer(*check)
    log = log.rename(history.root / log.name)
    answer(*check)
    [named] = answer("erase", log.name, "--dry-run")["logs"]
    answer("gc")
    assert answer("erase", log, "--dry-run")["logs"] == [named]
    assert erase(log.name)["logs"] == [named]
    lake = files_in(history.folder / "lake").values()
    assert not any(
        trace in data
        for data in lake
        for trace in (b"never-released", named["sha256"][:24].encode())
    )
