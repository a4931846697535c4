import duckdb
import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from hypothesis import given
from hypothesis import strategies as st

from regrasp.core.records import Label, Log, Signals
from regrasp.core.roles import Role
from regrasp.storage import samples, signals
from regrasp.storage.delta import DeltaFolder
from regrasp.storage.files import LogWriter, RowHash, read_parquet
from regrasp.storage.manifest import PARTS, log_hashes
from regrasp.storage.stored import content_key
from regrasp.storage.tables import LABELS

LOG_ID = "ab" * 32
TIMES = [1_700_000_000_123_456_789 + step for step in range(3)]


def store(lake, write, log_id=LOG_ID):
    writer = LogWriter(lake, log_id)
    write(writer)
    return writer.finish()


def awkward_log():
    times = {"log_time_ns": TIMES, "stamp_ns": TIMES}
    table = pa.table(
        times
        | {
            "big": pa.array([2**64 - 1, 0, None], pa.uint64()),
            "byte": pa.array([200, 255, 0], pa.uint8()),
            "single": pa.array([0.1, None, float("inf")], pa.float32()),
            "flag": [True, None, False],
            "state": ["grasp", None, ""],
        }
    )
    streams = {"/arm": table, "/silent": table.slice(0, 0)}
    return Log(
        "a.mcap", "mcap", streams, dict.fromkeys(streams, "T"), dict.fromkeys(streams, Role.IMU)
    )


@pytest.mark.parametrize("values_per_chunk", [7, 14, 1000])
def test_a_stored_log_comes_back_with_its_types_nulls_and_nanoseconds(
    tmp_path, monkeypatch, values_per_chunk
):
    monkeypatch.setattr(samples, "VALUES_PER_CHUNK", values_per_chunk)
    log = awkward_log()
    files = store(tmp_path, lambda writer: samples.write_log(writer, log))
    assert samples.read_log(tmp_path, files, "a.mcap", "mcap") == log


def test_a_span_of_signals_is_read_across_chunks_with_absent_channels_empty(tmp_path):
    steps = 3 * signals.STEPS_PER_CHUNK
    last = np.arange(steps * 2, dtype=np.float32).reshape(steps, 2)
    grid = Signals(np.arange(steps) * 10, ("s:a", "s:b"), last, last - 1, last + 1, last * 0)
    files = store(tmp_path, lambda writer: signals.write_signals(writer, grid))
    read = signals.read_signals(tmp_path, files, 20_000, 45_000, ("s:b", "s:c"))
    assert read.time_ns.tolist() == list(range(20_000, 45_001, 10))
    assert read.high[:, 0].tolist() == (last[2000:4501, 1] + 1).tolist()
    assert np.isnan(read.last[:, 1]).all()


ROWS = st.lists(
    st.tuples(st.none() | st.text(max_size=3), st.none() | st.lists(st.none() | st.floats(0, 1))),
    max_size=6,
)
SCHEMA = pa.schema([("text", pa.string()), ("values", pa.list_(pa.float64()))])


def table_of(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


@given(ROWS, st.integers(0, 6))
def test_the_row_hash_ignores_batching(rows, cut):
    table = table_of(rows)
    in_two = RowHash().update(table[:cut]).update(table[cut:])
    assert in_two.hexdigest() == RowHash().update(table).hexdigest()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([("ab", []), ("c", [])], [("a", []), ("bc", [])]),
        ([("a", [0.5]), ("a", [])], [("a", []), ("a", [0.5])]),
        ([("a", [None, 0.5])], [("a", [0.5, None])]),
        ([("", [])], [(None, [])]),
    ],
)
def test_the_row_hash_sees_a_value_move_between_rows(one, other):
    assert (
        RowHash().update(table_of(one)).hexdigest() != RowHash().update(table_of(other)).hexdigest()
    )


def test_the_row_hash_can_be_recomputed_from_the_file(tmp_path):
    for file in store(tmp_path, lambda writer: samples.write_log(writer, awkward_log())):
        assert RowHash().update(read_parquet(file.path(tmp_path))).hexdigest() == file.row_hash


def test_a_superseded_file_leaves_the_delta_table_but_not_the_disk(tmp_path):
    def labelled(cause):
        return store(
            tmp_path, lambda writer: writer.write_records("labels", [Label("failure", cause)])
        )

    old, new = labelled("slip"), labelled("jam")
    for files in (old, new, new):
        DeltaFolder(tmp_path / "labels").commit(lambda files=files: [files[0].name], LABELS.schema)
    table = DeltaTable(tmp_path / "labels")
    assert table.version() == 1
    assert duckdb.read_parquet(table.file_uris()).select("value").fetchall() == [("jam",)]
    assert read_parquet(old[0].path(tmp_path))["value"].to_pylist() == ["slip"]


def test_discarded_work_leaves_no_file(tmp_path):
    writer = LogWriter(tmp_path, LOG_ID)
    samples.write_log(writer, awkward_log())
    writer.discard()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@given(st.text(), st.none() | st.floats(), st.none() | st.integers(-(2**63), 2**63 - 1))
def test_a_row_enters_the_digest_as_its_canonical_json(text, confidence, start_ns):
    row = {"log_id": "a", "value": text, "confidence": confidence, "start_ns": start_ns}
    labels = pa.Table.from_pylist([row | {"log": "a.csv"}])
    files, episodes = PARTS["files"].empty_table(), PARTS["episodes"].empty_table()
    assert log_hashes(files, episodes, labels, 1) == {"a": content_key([content_key(row)])}
