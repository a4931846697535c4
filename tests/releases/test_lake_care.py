"""Data engineers run OPTIMIZE and VACUUM."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import regrasp
from regrasp.releases import garbage, rebuild
from regrasp.storage import files
from regrasp.storage.compaction import keeping_compacted
from regrasp.storage.delta import DeltaFolder
from regrasp.storage.home import Home
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from tests.audit.history import REMOVED, contents, episodes_by_log, film_log
from tests.cell import add_labels, run_name, write_run
from tests.engine.driving import work_in_this_process
from tests.releases.outsider import (
    as_regrasp_reads,
    newest_rows,
    optimize,
    read_pin,
    rows_of,
    tables_in,
    vacuum,
    versions_of,
)
from tests.shell import answer

pytestmark = pytest.mark.slow


def compacted_in(table):
    return {Path(uri).name for uri in DeltaTable(table).file_uris() if "/part-" in uri}


def assert_whole(history, *pins):
    for pin in pins:
        assert answer("verify", pin)["delta_versions"]
        assert read_pin(history.folder / "lake", pin) == as_regrasp_reads(pin)


def test_optimize_vacuum_and_gc_change_no_row_of_any_table_or_pin(history, monkeypatch):
    monkeypatch.setattr(garbage, "LONGEST_OPTIMIZE_S", 0)
    before, lake = newest_rows(history.home), history.folder / "lake"
    optimize(history.home)
    compacted = compacted_in(lake / "signals")
    assert vacuum(history.home) == []
    answer("gc")
    assert newest_rows(history.home) == before
    assert compacted_in(lake / "signals") == compacted != set()
    assert compacted_in(lake / "release_labels") == set()

    answer("dataset", "create", "on-compacted", "cell@2")
    answer("dataset", "create", "on-older", "cell@1")
    answer("gc")
    assert compacted_in(lake / "signals") == set()
    assert_whole(history, "cell@1", "cell@2", "on-compacted@1", "on-older@1")
    peak = "SELECT max(value), count(*) FROM readings"
    assert regrasp.query(peak, "on-compacted@1") == regrasp.query(peak, "cell@2")


def test_a_new_log_joins_the_compacted_files_and_a_removed_one_leaves_them(history):
    signals = history.folder / "lake/signals"
    optimize(history.home)
    compacted = compacted_in(signals)
    add_labels(history.cell, *write_run(history.cell, 13))
    film_log(history.cell / run_name(13))
    assert history.release()["release"] == "cell@3"
    assert (compacted_in(signals), len(DeltaTable(signals).file_uris())) == (compacted, 2)
    assert_whole(history, "cell@3")

    log_id = episodes_by_log(regrasp.dataset("cell@3"))[run_name(2)]["log_id"]
    (ledger := Ledger(Home.at().folder("cell"))).record("align.grid", [], [log_id])
    Lake(ledger).commit()
    logs = rows_of(signals)["log_id"].unique().to_pylist()
    assert (len(logs), log_id in logs) == (13, False)


def test_only_the_compacted_files_that_share_logs_with_a_stale_one_are_given_up(tmp_path):
    logs = {name: name * 24 for name in "abcde"}
    holding = {"part-1": "ab", "part-2": "bc", "part-3": "de"}
    for name, held in holding.items():
        pq.write_table(pa.table({"log_id": [logs[key] for key in held]}), tmp_path / name)
    before = {f"{log}-old" for log in logs.values()}
    wanted = before - {f"{logs['a']}-old"} | {f"{logs['a']}-new"}
    assert keeping_compacted(tmp_path, set(holding), before, wanted) == {
        *(f"{logs['a']}-new", f"{logs['b']}-old", f"{logs['c']}-old", "part-3")
    }


def test_verify_sees_a_changed_row_in_a_compacted_file(history):
    optimize(history.home)
    answer("dataset", "create", "again", "cell@2")
    [name] = compacted_in(streams := history.folder / "lake/streams")
    rows = pq.read_table(streams / name)
    place = rows.column_names.index("count")
    pq.write_table(rows.set_column(place, "count", pc.add(rows["count"], 1)), streams / name)
    [problem] = answer("verify", "again@1", status=1)["problems"]
    assert problem["path"].startswith(str(streams))


def test_rows_that_another_program_wrote_do_not_outlast_the_next_commit(history):
    streams = history.folder / "lake/streams"
    before = sorted(map(repr, rows_of(streams).to_pylist()))
    optimize(history.home)
    write_deltalake(streams, rows_of(streams)[:1], mode="append")
    answer("gc")
    assert sorted(map(repr, rows_of(streams).to_pylist())) == before


def test_gc_spares_a_file_that_optimize_has_yet_to_commit(history):
    (uncommitted := history.folder / "lake/signals/part-00000-new.parquet").touch()
    answer("gc")
    assert uncommitted.exists()


def test_a_commit_that_optimize_comes_between_chooses_its_files_again(history):
    delta, rounds = DeltaFolder(path := history.folder / "lake/streams"), []

    def choose():
        rounds.append(delta.files())
        if len(rounds) == 1:
            DeltaTable(path).optimize.compact()
        return sorted(rounds[0])[1:]

    delta.commit(choose, None)
    assert (len(rounds), DeltaFolder(path).files()) == (2, set(sorted(rounds[0])[1:]))


def test_after_a_forced_vacuum_verify_names_the_loss_and_a_run_rebuilds_it(history):
    lake, removed = history.folder / "lake", run_name(REMOVED)
    answer("dataset", "create", "rest", "cell@1", "--exclude", f"log={removed}")
    expected = {pin: as_regrasp_reads(pin) for pin in ("cell@2", "rest@1")}
    removed_id = episodes_by_log(regrasp.dataset("cell@1"))[removed]["log_id"]
    numbers = versions_of(lake, "cell@2")
    optimize(history.home, target_size=2**27)
    gone = {Path(name).name for name in vacuum(history.home, forced=True)}
    problems = answer("verify", "cell@1", status=1)["problems"]
    assert {Path(problem["path"]).name for problem in problems} <= gone
    assert {"signals", "samples", "media"} < {
        Path(problem["path"]).parent.name for problem in problems
    }
    with pytest.raises(regrasp.RegraspError, match="regrasp verify"):
        regrasp.query("SELECT count(*) FROM readings", "cell@1")

    with pytest.warns(UserWarning, match="cell@1 lacks files of 1 log,.* raw log is gone"):
        assert history.release()["release"] == "cell@2"

    assert {pin: as_regrasp_reads(pin) for pin in expected} == expected
    assert_whole(history, *expected)
    assert versions_of(lake, "cell@2") == numbers
    left = answer("verify", "cell@1", status=1)["problems"]
    assert {
        Path(problem["path"]).name[:24] for problem in left if "/all-" not in problem["path"]
    } == {removed_id[:24]}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_pin_is_whole_again_once_its_raw_log_is_back_even_if_files_get_other_bytes(
    history, monkeypatch
):
    class Newer(pq.ParquetWriter):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options, compression_level=5)

    vacuum(history.home, forced=True)
    work_in_this_process(monkeypatch)
    monkeypatch.setattr(files.pq, "ParquetWriter", Newer)
    history.release()
    assert not answer("verify", "cell@1", status=1)["ok"]
    write_run(history.cell, REMOVED)
    film_log(history.cell / run_name(REMOVED))
    history.release()
    assert contents("cell@1") == history.first_contents
    assert_whole(history, "cell@1", "cell@2")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tables_whose_logs_were_deleted_come_back_with_every_release(trained):
    before = newest_rows(trained.home)
    for table in tables_in(trained.home):
        if table.parents[1].name == "cell":
            shutil.rmtree(table / "_delta_log")
    trained.release()
    assert_whole(trained, "cell@1", "cell@2")
    after = newest_rows(trained.home)
    assert {Path(table).name for table in before if before[table] != after[table]} <= {"releases"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_rebuild_that_was_cut_short_is_taken_up_by_the_next_run(history, monkeypatch):
    """The merged release has no log of its second profile left."""
    answer(
        "dataset", "create", "merged", "cell@1", "twin@1", "--exclude", f"log={run_name(REMOVED)}"
    )
    answer("erase", history.root / "twin", "--all", "--reason", "request 1")
    optimize(history.home, target_size=2**27)
    vacuum(history.home, forced=True)
    with monkeypatch.context() as away:
        away.setattr(rebuild, "_steps_for", _outage)
        history.release()
    assert not answer("verify", "merged@1", status=1)["ok"]
    history.release()
    assert read_pin(history.folder / "lake", "cell@2") == as_regrasp_reads("cell@2")
    assert regrasp.dataset("merged@1", without_erased=True).query("FROM readings")
    releases = DeltaTable(history.folder / "lake/releases")
    releases.delete("release = 'cell@2'")
    history.release()
    assert_whole(history, "cell@2")


def _outage(*_):
    raise regrasp.RegraspError("The store is away.")
