"""Which results of version 1 may be kept. It stored what the reader gave, less what it withheld."""

from dataclasses import replace

import pyarrow as pa
import pytest

import regrasp
from regrasp.core.records import LOG_TIME, STAMP, Finding, Log
from regrasp.core.roles import Role
from regrasp.deidentify import upgrade as media
from regrasp.ingest.source import LogSource
from regrasp.ingest.upgrade import still_right
from regrasp.privacy.scrub import NOTHING_STATED
from regrasp.profile.schema import Profile
from tests.cell import write_cell

SECRET, URDF = b"secret", "/robot_description"


def stored_log(log_format, kind="table", role=Role.SIGNAL, stream="table", **columns):
    table = pa.table({LOG_TIME: [1, 2], STAMP: [1, 2], **(columns or {"force": [1.0, 2.0]})})
    return Log("run", log_format, {stream: table}, {stream: kind}, {stream: role})


def is_kept(log, **profile):
    source = LogSource(log.name, log.format, ())
    return still_right(log, source, Profile.model_validate(profile), SECRET, NOTHING_STATED)


def test_a_numeric_table_is_kept_without_its_file(tmp_path):
    [source] = regrasp.find_logs(write_cell(tmp_path, 1))
    log = regrasp.read(source)
    source.files[0].unlink()
    assert still_right(log, source, Profile(), SECRET, NOTHING_STATED)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (stored_log("csv", state=["idle", "grasp"]), True),
        (stored_log("csv", state=["idle", "Jane Smith"]), False),
        (stored_log("csv", state=["idle", "a\n2,b"]), False),
        (stored_log("csv", operator=["person-0123456789ab"] * 2), False),
        (stored_log("csv", utm_x=[691_000.5, 691_001.5], utm_y=[5.3e6, 5.3e6 + 1.5]), False),
        (stored_log("parquet"), False),
        (stored_log("mcap", "geometry_msgs/msg/WrenchStamped"), True),
        (stored_log("ros1", "sensor_msgs/JointState"), True),
        (stored_log("mcap", "std_msgs/msg/UInt8MultiArray"), False),
        (stored_log("mcap", "acme_msgs/msg/Grip"), False),
        (stored_log("mcap", "audio_common_msgs/msg/AudioStamped"), False),
        (stored_log("mcap", "std_msgs/String", stream=URDF, data=["<a/>"] * 2), True),
        (stored_log("mcap", "std_msgs/String", stream=URDF, data=["\n<a/>"] * 2), False),
        (stored_log("hdf5", "float32"), True),
        (stored_log("hdf5", "float32", Role.IGNORE), False),
        (stored_log("hdf5", "image", Role.RGB, width=[640] * 2, height=[480] * 2), True),
        (stored_log("hdf5", "image", Role.RGB, width=[640] * 2, height=[16] * 2), False),
    ],
)
def test_a_log_is_kept_only_if_no_change_since_could_have_touched_it(log, expected):
    assert is_kept(log) is expected


@pytest.mark.parametrize("kind", ["withheld", "truncated"])
def test_a_log_of_which_something_was_left_out_is_decoded_again(kind):
    assert not is_kept(replace(stored_log("csv"), warnings=(Finding(kind, "info", "Gone."),)))


def test_a_stream_that_the_profile_ignores_must_leave_the_lake():
    assert not is_kept(stored_log("csv"), streams={"table": {"role": "ignore"}})


@pytest.mark.parametrize(
    ("role", "width", "no_people", "expected"),
    [
        (Role.RGB, 640, [], True),
        (Role.RGB, 64, [], False),
        (Role.DEPTH, 640, [], False),
        (Role.DEPTH, 64, ["table"], True),
    ],
)
def test_media_are_kept_unless_faces_are_now_sought_in_more_of_them(
    role, width, no_people, expected
):
    log = stored_log("mcap", "image", role, width=[width] * 2, height=[48] * 2)
    profile = Profile.model_validate({"privacy": {"no_people": no_people}})
    assert media.still_right(log, log.roles, profile.privacy) is expected
