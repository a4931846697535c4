"""A release is a version of each Delta table."""

import json
import math
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st

import regrasp
from regrasp.releases import derive, hashing
from regrasp.storage import committing, files
from regrasp.storage.delta import DeltaFolder
from regrasp.storage.files import cut_by_content, store_rows
from regrasp.storage.home import Home
from regrasp.storage.manifest import DIGEST_VERSION, HASHED_PARTS, stored_hashes
from regrasp.storage.release import find_release
from regrasp.storage.rows import without
from tests.audit.history import REMOVED, episodes_by_log, replace_in
from tests.cell import run_name
from tests.releases.outsider import (
    as_regrasp_reads,
    newest_rows,
    read_pin,
    rows_of,
    tables_in,
    versions_of,
)
from tests.shell import answer

pytestmark = pytest.mark.slow

DERIVED = {
    "jams": ("cell@1", "--where", "cause=jam,none"),
    "short": ("cell@2", "--trim-start", "1.5"),
    "both": ("cell@1", "cell@2"),
    "merged": ("cell@2", "twin@1"),
}


def test_each_pin_is_read_without_regrasp_and_the_newest_versions_stay_current(history):
    lake, before = history.folder / "lake", newest_rows(history.home)
    for name, arguments in DERIVED.items():
        answer("dataset", "create", name, *arguments)
    for pin in ("cell@1", "cell@2", *(f"{name}@1" for name in DERIVED)):
        assert read_pin(lake, pin) == as_regrasp_reads(pin), pin
        assert answer("verify", pin)["delta_versions"] == versions_of(lake, pin)
        for table, version in versions_of(lake, pin).items():
            commit = list(DeltaTable((lake / table).resolve()).history())[-1 - version]
            assert (commit["release"], commit["digest"]) == (pin, regrasp.dataset(pin).digest)
    after = newest_rows(history.home)
    assert all("/release" in table for table in after if after[table] != before[table])


def test_a_release_of_the_current_logs_commits_no_data_file_again(history):
    lake = history.folder / "lake"
    answer("dataset", "create", "some", "cell@2", "--where", "cause=jam")
    commit = lake / f"signals/_delta_log/{versions_of(lake, 'some@1')['signals']:020}.json"
    assert [list(json.loads(line)) for line in commit.read_text().splitlines()] == [["commitInfo"]]


def test_a_release_that_a_crash_kept_out_of_delta_is_committed_once_by_the_next_writer(
    history, monkeypatch
):
    with monkeypatch.context() as dying:
        dying.setattr(committing, "publish_releases", _interrupt)
        with pytest.raises(KeyboardInterrupt):
            derive.derive(Home.at(), "old", derive.Recipe(("cell@1",)))
    assert "no Delta versions" in answer("verify", "old@1")["not_checked"][0]
    with pytest.warns(UserWarning, match="its manifest is read"):
        assert regrasp.dataset("old@1").query("SELECT count(*) FROM episodes")[0][0].as_py() == 13
    answer("gc")
    assert read_pin(history.folder / "lake", "old@1") == as_regrasp_reads("cell@1")


def _interrupt(*_):
    raise KeyboardInterrupt


def swap_a_file(lake):
    """Add to the version of `cell@2` a file that one of its logs had in `cell@1`."""
    version = versions_of(lake, "cell@2")["signals"]
    first = DeltaTable(lake / "signals", version=versions_of(lake, "cell@1")["signals"])
    action = pa.table(first.get_add_actions()).to_pylist()
    kept = {row["log_id"][:24] for row in regrasp.dataset("cell@2").episodes.to_pylist()}
    old = next(row for row in action if row["path"][:24] in kept)
    add = {"path": old["path"], "size": old["size_bytes"], "partitionValues": {}}
    add |= {"modificationTime": 0, "dataChange": True}
    with (lake / f"signals/_delta_log/{version:020}.json").open("a") as commit:
        commit.write(json.dumps({"add": add}) + "\n")


def change_a_label(lake):
    version = versions_of(lake, "cell@2")["release_labels"]
    table = DeltaTable(lake / "release_labels", version=version)
    [path] = table.file_uris(file_pruning_predicate="release = 'cell@2'")
    rows = pq.read_table(path)
    values = pc.replace_substring(rows["value"], "jam", "slip")
    pq.write_table(rows.set_column(rows.column_names.index("value"), "value", values), path)


def change_a_verdict(lake):
    table = DeltaTable(lake / "release_episodes")
    [path] = table.file_uris(file_pruning_predicate="release = 'cell@2'")
    rows = pq.read_table(path)
    place = rows.column_names.index("failed")
    pq.write_table(rows.set_column(place, "failed", pc.invert(rows["failed"])), path)


def point_at_another_version(lake):
    rows = rows_of(lake / "releases")
    zeros = pa.repeat(0, len(rows))
    place = rows.column_names.index("version")
    write_deltalake(lake / "releases", rows.set_column(place, "version", zeros), mode="overwrite")


def rename_the_commit(lake):
    version = versions_of(lake, "cell@2")["samples"]
    replace_in(lake / f"samples/_delta_log/{version:020}.json", "cell@2", "cell@9")


@pytest.mark.parametrize(
    ("change", "table"),
    [
        (swap_a_file, "signals"),
        (change_a_label, "release_labels"),
        (change_a_verdict, "release_episodes"),
        (point_at_another_version, "releases"),
        (rename_the_commit, "samples"),
        (lambda lake: shutil.rmtree(lake / "releases"), "releases"),
        (lambda lake: shutil.rmtree(lake / "clocks/_delta_log"), "clocks"),
    ],
)
def test_verify_names_the_table_that_disagrees_with_the_manifest(history, change, table):
    change(lake := history.folder / "lake")
    problems = answer("verify", "cell@2", status=1)["problems"]
    assert {problem["path"].split()[0] for problem in problems} == {str(lake / table)}


def test_the_models_run_its_trace_and_the_lake_name_its_versions_and_episodes(trained):
    from mlflow import MlflowClient

    lake, client = trained.folder / "lake", MlflowClient(Home.at().tracking_uri)
    run = client.get_run(client.get_model_version("cell", "1").run_id)
    expected = versions_of(lake, "cell@1")
    assert {name: int(run.data.tags[f"delta_version.{name}"]) for name in expected} == expected
    assert json.loads(run.inputs.dataset_inputs[0].dataset.source)["delta_versions"] == expected
    trace = answer("trace", "cell/1")
    assert trace["delta_versions"] == expected
    rows = rows_of(lake / "model_episodes").to_pylist()
    assert sorted((row["model"], row["episode_id"], row["split"]) for row in rows) == sorted(
        ("cell/1", episode["id"], episode["split"]) for episode in trace["episodes"]
    )


def test_every_table_and_column_is_described(history):
    for table in map(DeltaTable, tables_in(history.home)):
        assert not table.metadata().description.startswith("("), table
        assert all(column.metadata.get("comment") for column in table.schema().fields), table


def test_a_filter_on_a_log_or_a_time_opens_only_that_logs_file(history):
    episode = episodes_by_log(regrasp.dataset("cell@2"))[run_name(REMOVED + 1)]
    within = f"start_ns <= {episode['end_ns']} AND end_ns >= {episode['start_ns']}"
    for name in "signals", "media", "streams":
        table = DeltaTable(history.folder / "lake" / name)
        for predicate in f"log_id = '{episode['log_id']}'", within:
            [path] = table.file_uris(file_pruning_predicate=predicate)
            assert episode["log_id"][:24] in path


SCHEMA = pa.schema(
    {"text": pa.string(), "number": pa.float64(), "flag": pa.bool_(), "data": pa.binary()}
)
ROW = st.tuples(
    st.none() | st.text(max_size=3) | st.sampled_from(["a" * 70 + "b", "é" * 5000, "𠀀"]),
    st.none() | st.floats(allow_nan=False),
    st.none() | st.booleans(),
    st.just(b"x"),
)


@settings(max_examples=20)
@given(st.lists(st.lists(ROW, min_size=1, max_size=3), min_size=2, max_size=2, unique_by=repr))
def test_no_filter_loses_a_row_to_the_files_bounds(tmp_path_factory, contents):
    folder = tmp_path_factory.mktemp("table")
    tables = [pa.table(list(zip(*rows, strict=True)), schema=SCHEMA) for rows in contents]
    stored = [store_rows(folder, [rows], SCHEMA).name for rows in tables]
    DeltaFolder(folder).commit(lambda: stored, SCHEMA)
    dataset, whole = DeltaTable(folder).to_pyarrow_dataset(), pa.concat_tables(tables)
    for name in SCHEMA.names:
        for value in whole[name].drop_null().unique():
            wanted = pc.field(name) == value
            assert dataset.count_rows(filter=wanted) == len(whole.filter(wanted))


def test_one_changed_log_makes_one_slice_of_a_large_table_differ(monkeypatch):
    monkeypatch.setattr(files, "ROWS_PER_FILE", 50)
    log_ids = [f"{index * 2_654_435_761 % 16**8:08x}" for index in range(400)]

    def slices(counts):
        rows = pa.table({"log_id": [key for key in log_ids for _ in range(counts.get(key, 5))]})
        found = list(cut_by_content(rows))
        assert pa.concat_tables(found) == rows
        return {tuple(piece["log_id"].to_pylist()) for piece in found}

    before = slices({})
    assert math.isclose(len(before), 400 * 5 / 50, rel_tol=0.3)
    assert len(slices({log_ids[123]: 6}) - before) == 1


def test_a_manifest_whose_parts_are_cut_gives_the_same_rows(history, monkeypatch):
    monkeypatch.setattr(files, "ROWS_PER_FILE", 4)
    answer("dataset", "create", "cut", "cell@1")
    assert len(find_release(Home.at(), "cut@1").manifest.parts["labels"]) > 3
    assert regrasp.dataset("cut@1").labels == regrasp.dataset("cell@1").labels
    assert answer("verify", "cut@1")["ok"]


@pytest.mark.parametrize(
    "change", ["none", "a label's value", "a log's labels", "a log", "the order"]
)
def test_hashes_that_are_taken_from_the_last_release_are_those_of_the_rows(history, change):
    newest = find_release(Home.at(), "cell@2")
    parts = {name: newest.part(name) for name in HASHED_PARTS}
    labels, first = parts["labels"], parts["labels"]["log_id"][:1]
    if change == "a label's value":
        values = pc.replace_substring(labels["value"], "drop", "slip")
        parts["labels"] = labels.set_column(labels.column_names.index("value"), "value", values)
    elif change == "a log's labels":
        parts["labels"] = without(labels, "log_id", first)
    elif change == "a log":
        parts = {name: without(rows, "log_id", first) for name, rows in parts.items()}
    elif change == "the order":
        parts = {name: rows[::-1] for name, rows in parts.items()}
    assert (newest.folder.cache / hashing.CACHE).exists()
    hashes = hashing.hashes_of(newest.folder, parts, newest, DIGEST_VERSION)
    assert hashes == stored_hashes(newest.manifest, parts.get)
