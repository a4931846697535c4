"""A damaged place within a bag costs only the messages that lie there."""

import io
import sqlite3
import struct
from contextlib import closing

import pytest
import yaml
import zstandard
from mcap.writer import CompressionType, Writer

from regrasp.ingest.reader import read
from tests.ingest.bags.test_damage import chunks_of
from tests.ingest.bags.test_finding import COUNT, write_metadata, write_series
from tests.ingest.bags.writing import (
    START_NS,
    STEP_NS,
    forces,
    kinds,
    mcap_bytes,
    saved,
    wrenches,
    write_ros1,
    write_ros2,
)

ROWS = 600
PLAIN = {"compression": CompressionType.NONE, "enable_crcs": False}
WRITERS = {
    "mcap": lambda folder, sent: mcap_bytes(sent, chunk_size=4000),
    "mcap without crc": lambda folder, sent: mcap_bytes(sent, **PLAIN),
    "mcap without chunks": lambda folder, sent: mcap_bytes(sent, use_chunking=False),
    "ros1": lambda folder, sent: write_ros1(folder / "a", sent, chunk_size=8000).read_bytes(),
    "bz2": lambda folder, sent: write_ros1(folder / "a", sent, None, "BZ2", 4000).read_bytes(),
    "sqlite": lambda folder, sent: write_ros2(folder / "a", sent).read_bytes(),
}


@pytest.fixture(scope="module", params=WRITERS)
def whole(request, tmp_path_factory):
    sent = wrenches(ROWS)
    for message in sent:
        message.fields["wrench"]["torque"] = {"z": 0.1}
    return WRITERS[request.param](tmp_path_factory.mktemp("whole"), sent)


def assert_right_and_marked(log, fewest):
    """No value is wrong, and each lost message lies within the span of a finding."""
    kept = [int(force) for force in forces(log)]
    assert log.times("/wrench").tolist() == [START_NS + n * STEP_NS for n in kept]
    assert set(log.streams["/wrench"]["wrench.torque.z"].to_pylist()) == {0.1}
    assert len(set(kept)) == len(kept) >= fewest
    assert set(kinds(log)) == {"truncated"} or len(kept) == ROWS
    for n in set(range(kept[0], kept[-1])) - set(kept):
        assert any(own.start_ns < START_NS + n * STEP_NS < own.end_ns for own in log.warnings)


@pytest.mark.parametrize("share", [0.43, 0.52, 0.67])
def test_a_hole_of_zeros_costs_only_the_messages_in_it(tmp_path, whole, share):
    at = int(share * len(whole)) // 512 * 512
    log = read(saved(tmp_path / "log", whole[:at] + bytes(1024) + whole[at + 1024 :]))
    assert_right_and_marked(log, 0.75 * ROWS)


@pytest.mark.parametrize("whole", ["ros1"], indirect=True)
def test_a_message_in_which_zeros_begin_is_not_kept_though_they_outlast_its_chunk(tmp_path, whole):
    at = whole.rindex(struct.pack("<d", 0.1), 0, whole.index(b"op=\4") - 400)
    log = read(saved(tmp_path / "log", whole[:at] + bytes(4096) + whole[at + 4096 :]))
    assert_right_and_marked(log, 0.75 * ROWS)


def test_a_tail_of_zeros_leaves_what_lies_before_it(tmp_path, whole):
    at = len(whole) * 2 // 3 // 512 * 512
    log = read(saved(tmp_path / "log", whole[:at] + bytes(len(whole) - at)))
    assert_right_and_marked(log, 0.4 * ROWS)
    # SQLite fills a page from its end, so zeros that begin within one spare its last rows.
    has_gap = whole.startswith(b"SQLite") and forces(log)[-1] - forces(log)[0] >= len(forces(log))
    assert kinds(log) == ["truncated"] * (1 + has_gap)


@pytest.mark.parametrize("whole", ["mcap", "bz2"], indirect=True)
def test_bytes_that_are_missing_midway_cost_only_their_chunks(tmp_path, whole):
    at = len(whole) // 2
    log = read(saved(tmp_path / "log", whole[:at] + whole[at + 700 :]))
    assert_right_and_marked(log, 0.75 * ROWS)


@pytest.mark.parametrize("whole", ["mcap"], indirect=True)
@pytest.mark.parametrize("place", [0, 5])
def test_one_bad_chunk_costs_itself_though_it_named_the_topics(tmp_path, whole, place):
    chunk, data = chunks_of(whole)[place], bytearray(whole)
    data[chunk.chunk_start_offset + chunk.chunk_length - 20] ^= 1
    log = read(saved(tmp_path / "log", data))
    lost = (chunk.message_end_time - chunk.message_start_time) // STEP_NS + 1
    assert (len(forces(log)), kinds(log)) == (ROWS - lost, ["truncated"])
    assert_right_and_marked(log, 0)


@pytest.mark.parametrize("whole", ["ros1"], indirect=True)
def test_zeros_before_the_index_cost_nothing(tmp_path, whole):
    field = whole.index(b"index_pos=") + 10
    at = int.from_bytes(whole[field : field + 8], "little")
    moved = whole[:field] + (at + 49).to_bytes(8, "little") + whole[field + 8 : at]
    log = read(saved(tmp_path / "log", moved + bytes(49) + whole[at:]))
    assert (len(forces(log)), [own.severity for own in log.warnings]) == (ROWS, ["info"])


@pytest.mark.parametrize("whole", ["mcap without crc", "sqlite"], indirect=True)
@pytest.mark.parametrize("tail", [b"", bytes(2000)], ids=["cut", "zeros"])
def test_a_file_in_zstd_keeps_the_blocks_before_its_damage(tmp_path, whole, tail):
    packer = zstandard.ZstdCompressor().compressobj()
    data = packer.compress(whole[: len(whole) * 3 // 4])
    data += packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    assert_right_and_marked(read(saved(tmp_path / "log.db3.zstd", data + tail)), 0.4 * ROWS)


def test_a_row_that_holds_no_message_costs_itself(tmp_path):
    path = write_ros2(tmp_path / "bag", wrenches(5))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE messages SET data = 7 WHERE id = 2")
        database.execute("UPDATE messages SET topic_id = 99 WHERE id = 4")
    assert (forces(read(path)), kinds(read(path))) == ([0.5, 2.5, 4.5], ["truncated"] * 2)


@pytest.mark.parametrize("storage", ["mcap", "ros2_sqlite"])
def test_a_damaged_part_costs_only_itself(tmp_path, storage):
    write_series(logs := tmp_path / "logs", storage, ["a", "b", "c"], 0)
    parts = sorted(logs.iterdir())
    write_metadata(logs, [part.name for part in parts])
    parts[1].write_bytes(bytes(4096))
    (warning,) = (log := read(logs)).warnings
    assert (len(forces(log)), warning.kind) == (2 * COUNT, "truncated")
    assert warning.end_ns - warning.start_ns == (COUNT + 1) * STEP_NS


def test_metadata_that_counts_other_messages_is_reported(tmp_path):
    path = write_ros2(tmp_path / "bag", wrenches(5)).with_name("metadata.yaml")
    about = yaml.safe_load(path.read_text())
    about["rosbag2_bagfile_information"]["message_count"] = 9
    path.write_text(yaml.safe_dump(about))
    (warning,) = read(path.parent).warnings
    assert (warning.kind, "counts 9 messages" in warning.message) == ("index_mismatch", True)


@pytest.mark.parametrize("whole", ["mcap"], indirect=True)
def test_a_summary_that_counts_other_messages_is_reported(tmp_path, whole):
    stated = ROWS.to_bytes(8, "little") + b"\1\0\1\0\0\0"
    log = read(saved(tmp_path / "log", whole.replace(stated, b"\xff" + stated[1:])))
    assert (len(forces(log)), kinds(log)) == (ROWS, ["index_mismatch"])


def test_attachments_are_named_as_left_out(tmp_path):
    writer = Writer(file := io.BytesIO())
    writer.start()
    writer.add_message(writer.register_channel("/a", "json", 0), START_NS, b"1", START_NS)
    writer.add_attachment(0, 0, "jane.txt", "text/plain", b"notes")
    writer.add_metadata("rosbag2", {})
    writer.finish()
    (warning,) = read(saved(tmp_path / "log", file.getvalue())).warnings
    assert (warning.kind, "attachments (1)" in warning.message) == ("left_out", True)
