"""Which files make one log."""

import sqlite3
from contextlib import closing

import pytest
import yaml
import zstandard

from regrasp.ingest.reader import find_logs, read
from tests.ingest.bags.writing import (
    FILE_NAMES,
    START_NS,
    STEP_NS,
    kinds,
    mcap_bytes,
    saved,
    wrenches,
    write,
)

EXTENSIONS = {"mcap": "mcap", "ros1": "bag", "ros2_sqlite": "db3"}
COUNT = 30
HOUR_NS = 3600 * 10**9


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


def write_series(folder, storage, stems, gap_ns):
    """Files that each start `gap_ns` later than an unbroken recording would have gone on."""
    for number, stem in enumerate(stems):
        scratch = folder.parent / f".scratch{number}"
        scratch.mkdir(parents=True)
        sent = wrenches(COUNT, START_NS + number * (COUNT * STEP_NS + gap_ns))
        data = write(scratch, storage, sent).read_bytes()
        saved(folder / f"{stem}.{EXTENSIONS[storage]}", data)


def write_metadata(folder, names):
    about = {"rosbag2_bagfile_information": {"relative_file_paths": names}}
    (folder / "metadata.yaml").write_text(yaml.safe_dump(about))


def found(folder):
    return {source.name: len(source.files) for source in find_logs(folder)}


@pytest.mark.parametrize("storage", FILE_NAMES)
@pytest.mark.parametrize(
    "name", ["recording", "wrong.csv", "wrong.bag", "wrong.mcap", "50% #1?.db3"]
)
def test_content_decides_the_format(tmp_path, logs, storage, name):
    saved(logs / name, write(tmp_path, storage, wrenches(3)).read_bytes())
    log = read(logs)
    assert (log.name, log.format, len(log.streams["/wrench"])) == (name, storage, 3)


@pytest.mark.parametrize("storage", FILE_NAMES)
def test_parts_that_follow_on_are_one_log_in_numeric_order(logs, storage):
    write_series(logs, storage, [f"run_{number}" for number in range(11)], gap_ns=0)
    assert found(logs) == {"run": 11}
    expected = [START_NS + row * STEP_NS for row in range(11 * COUNT)]
    assert read(logs).times("/wrench").tolist() == expected


@pytest.mark.parametrize("storage", FILE_NAMES)
@pytest.mark.parametrize(
    ("stems", "gap_ns"),
    [
        (["pick_000", "pick_001"], 0),
        (["run_1", "run_2"], 0),
        (["run_0", "run_1"], 2 * 10**9),
        (["run_0", "run_1"], -COUNT * STEP_NS),
    ],
    ids=["padded", "from one", "a pause", "each on its own clock"],
)
def test_recordings_that_are_merely_numbered_stay_apart(logs, storage, stems, gap_ns):
    write_series(logs, storage, stems, gap_ns)
    assert found(logs) == {f"{stem}.{EXTENSIONS[storage]}": 1 for stem in stems}


def test_episodes_that_a_script_wrote_back_to_back_stay_apart(logs):
    for number in range(2):
        sent = wrenches(COUNT, START_NS + number * COUNT * STEP_NS)
        saved(logs / f"episode_{number}.mcap", mcap_bytes(sent, library="mcap-python/1.6.0"))
    assert found(logs) == {"episode_0.mcap": 1, "episode_1.mcap": 1}


def test_ros1_parts_may_each_have_their_date_and_the_last_be_unfinished(logs):
    write_series(logs, "ros1", ["cell_2025-09-10-13-03-56_0", "cell_2025-09-10-13-04-56_1"], 0)
    last = logs / "cell_2025-09-10-13-04-56_1.bag"
    saved(last.with_suffix(".bag.active"), last.read_bytes()[:-2500])
    last.unlink()
    assert found(logs) == {"cell_2025-09-10-13-03-56": 2}
    assert kinds(read(logs)) == ["truncated"]


def test_metadata_joins_parts_whatever_their_times_and_names_them_by_folder(logs):
    write_series(logs / "shift", "mcap", ["a", "b", "other"], HOUR_NS)
    write_metadata(logs / "shift", ["shift/a.mcap", "shift/b.mcap"])
    assert found(logs) == {"shift": 2, "shift/other.mcap": 1}
    assert found(logs / "shift") == {"shift": 2, "other.mcap": 1}
    assert found(logs / "shift/b.mcap") == {"b.mcap": 1}


def test_a_listed_part_that_is_missing_is_named(logs):
    write_series(logs, "mcap", ["bag_0", "bag_2"], HOUR_NS)
    write_metadata(logs, ["bag_0.mcap", "bag_1.mcap", "bag_2.mcap"])
    (warning,) = read(logs).warnings
    assert warning.kind == "truncated"
    assert "bag_1.mcap" in warning.message


def test_an_empty_last_part_does_not_cost_the_others(logs):
    write_series(logs, "mcap", ["bag_0"], 0)
    saved(logs / "bag_1.mcap", b"")
    write_metadata(logs, ["bag_0.mcap", "bag_1.mcap"])
    log = read(logs)
    assert (len(log.streams["/wrench"]), kinds(log)) == (COUNT, ["truncated"])


def test_the_twin_that_playback_decompressed_is_not_read_twice(logs):
    write_series(logs, "ros2_sqlite", ["bag_0"], 0)
    saved(logs / "bag_0.db3.zstd", zstandard.compress((logs / "bag_0.db3").read_bytes()))
    write_metadata(logs, ["bag_0.db3.zstd"])
    assert found(logs) == {"bag_0.db3.zstd": 1}


@pytest.mark.parametrize("text", ["", "[", "rosbag2_bagfile_information: 3"])
def test_broken_metadata_counts_as_none(logs, text):
    write_series(logs, "ros2_sqlite", ["logs_0", "logs_1"], 0)
    (logs / "metadata.yaml").write_text(text)
    assert found(logs) == {"logs": 2}


def test_another_kind_of_database_is_no_log(tmp_path):
    with closing(sqlite3.connect(tmp_path / "notes.db")) as database:
        database.execute("CREATE TABLE notes(text)")
    assert found(tmp_path) == {}


def test_a_linked_folder_is_searched_once(tmp_path):
    for path in ("logs/monday/a.mcap", "disk/tuesday/b.mcap"):
        saved(tmp_path / path, mcap_bytes(wrenches(1)))
    links = {"latest": "logs/monday", "tuesday": "disk/tuesday", "up": "."}
    for name, target in links.items():
        (tmp_path / "logs" / name).symlink_to(tmp_path / target)
    names = [source.name for source in find_logs(tmp_path / "logs")]
    assert names == ["monday/a.mcap", "tuesday/b.mcap"]
