import os
import resource
import signal
import time
from itertools import pairwise

import pytest

import regrasp
from regrasp.core.errors import UsageError
from regrasp.core.journal import Alarmed, Takeover, Tally, Verdict
from regrasp_node.observer import Message
from regrasp_node.recorder import Recorder, RecorderSettings
from tests.models.examples import S
from tests.node.robot import LOADED, START_NS, read_clip, simple, topic_of_kind

FORCE = topic_of_kind("/force", "std_msgs/msg/Float32")
CAMERA = topic_of_kind("/camera", "sensor_msgs/msg/Image")
RATE_HZ = 10
DATA_END = b"\x0f" + (4).to_bytes(8, "little")


def alarm(time_ns):
    return Alarmed(time_ns=time_ns, model="arm/1", incident_ns=time_ns, score=0.9, cause="jam")


def takeover(time_ns):
    return Takeover(time_ns=time_ns, model="arm/1", on=True)


def missed(time_ns):
    return Verdict(time_ns=time_ns, model="arm/1", judgement="missed", about_ns=time_ns)


def record(folder, seconds, events, picture_bytes=0, **settings):
    """A force at 10 Hz, with the events at their seconds. The disk keeps up, as in real time."""
    usual = {"robot": "r1", "before_s": 4, "after_s": 2, "quiet_share": 0}
    recorder = Recorder(folder, RecorderSettings(**usual | settings))
    recorder.event(LOADED)
    recorder.message(Message(simple("/mode", "auto")[0], START_NS, simple("/mode", "auto")[1]))
    for step in range(seconds * RATE_HZ):
        time_ns = START_NS + step * S // RATE_HZ
        recorder.message(Message(FORCE, time_ns, b"\0\1\0\0" + bytes(4)))
        if picture_bytes:
            recorder.message(Message(CAMERA, time_ns, os.urandom(picture_bytes)))
        if step % RATE_HZ == 0:
            counts = dict.fromkeys(["blind_s", "incidents", "takeovers", "recoveries"], 0)
            recorder.event(Tally(time_ns=time_ns, model="arm/1", served_s=step / RATE_HZ, **counts))
        if step / RATE_HZ in events:
            recorder.event(events[step / RATE_HZ](time_ns))
        while picture_bytes and recorder.files.waiting_bytes:
            time.sleep(0.0001)
    recorder.close()
    return recorder


def spans(folder):
    """Each clip's reason, and the seconds of its first and last force."""
    found = []
    for path in sorted(folder.glob("*.mcap")):
        seconds = [(at - START_NS) / S for topic, at in read_clip(path)[1] if topic == "/force"]
        found.append((path.stem.rpartition("_")[2], seconds[0], seconds[-1]))
    return found


def test_the_time_around_each_event_is_kept_once(tmp_path):
    record(tmp_path, 200, {30: alarm, 31: alarm, 35: takeover, 100: missed})
    assert spans(tmp_path) == [
        ("alarm", 26, 33),
        ("takeover", 33.1, 37),
        ("verdict", 76, 102),
        ("quiet", 195.9, 199.9),
    ]


def test_each_clip_says_which_model_it_is_of_and_what_held_at_its_start(tmp_path):
    recorder = record(tmp_path, 100, {60: alarm})
    for path in tmp_path.glob("*.mcap"):
        events, others = read_clip(path)
        assert (events[0].session, events[0].robot) == (recorder.session, "r1")
        assert events[1] == LOADED.model_copy(update={"time_ns": events[0].time_ns})
        assert events[-1].served_s == (events[-1].time_ns - START_NS) // S
        assert others[0] == ("/mode", events[0].time_ns)
        assert [at for _, at in others] == sorted(at for _, at in others)
        log = regrasp.read(path)
        assert (log.streams["/mode"]["data"].to_pylist(), log.warnings) == (["auto"], ())


@pytest.mark.parametrize("share", [0.1, 1])
def test_the_asked_share_of_quiet_time_is_kept(tmp_path, share):
    record(tmp_path, 1300, {}, quiet_share=share)
    kept = spans(tmp_path)
    assert sum(end - start for _, start, end in kept) == pytest.approx(1300 * share, rel=0.05)
    assert all(before[2] < after[1] for before, after in pairwise(kept))


def test_within_the_limit_on_disk_quiet_time_goes_first_and_then_the_oldest(tmp_path):
    (mine := tmp_path / "r1_notes_alarm.mcap").write_bytes(bytes(10))
    events = dict.fromkeys(range(40, 240, 20), alarm) | {10: takeover}
    limit = 3 << 20
    recorder = record(tmp_path, 260, events, 10_000, most_bytes=limit, quiet_share=0.2)
    assert mine.exists()
    mine.unlink()
    assert limit / 2 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= limit
    kept = spans(tmp_path)
    assert kept[0] == ("takeover", 6, 12)
    assert any(start <= 220 <= end for _, start, end in kept)
    assert not any(start <= 40 <= end for _, start, end in kept)
    assert recorder.files.deleted_clips > 5


def test_large_pictures_shorten_the_ring_and_it_says_so(tmp_path):
    recorder = record(tmp_path, 10, {5: alarm}, 100_000, ring_bytes=2_000_000)
    assert spans(tmp_path)[0][1] == pytest.approx(3, abs=0.3)
    assert recorder.short_ring_s == pytest.approx(2, abs=0.3)


def test_a_full_disk_costs_that_clip_alone(tmp_path):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        recorder = record(tmp_path, 60, dict.fromkeys(range(10, 30), alarm) | {50: alarm}, 10_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert spans(tmp_path)[0][1] > 15
    assert (("alarm", 46, 52) in spans(tmp_path), recorder.files.fault) == (True, None)


def test_on_a_disk_full_of_alarms_quiet_time_is_lost_and_a_further_alarm_is_not(tmp_path):
    settings = {"picture_bytes": 10_000, "most_bytes": 2 << 20}
    record(tmp_path, 40, dict.fromkeys([5, 15, 25, 37], alarm), **settings)
    for path in list(tmp_path.glob("*.mcap")):
        path.rename(path.with_name(path.name.replace("r1_2027", "r1_2026")))
    recorder = record(tmp_path, 30, {20: alarm}, quiet_share=1, **settings)
    (kept, *_) = sorted(tmp_path.glob("r1_2027*.mcap"))
    assert [event.time_ns for event in read_clip(kept)[0] if event.event == "alarm"] == [
        START_NS + 20 * S
    ]
    assert recorder.files.lost_messages > 0
    assert list(tmp_path.glob("r1_2026*.mcap"))


def test_what_a_killed_node_left_is_kept_and_can_be_read(tmp_path):
    record(tmp_path, 10, {5: alarm})
    path = min(tmp_path.glob("*.mcap"))
    whole = path.read_bytes()
    path.rename(path.with_name(f".{path.name}.part")).write_bytes(whole[: whole.rindex(DATA_END)])
    Recorder(tmp_path, RecorderSettings(robot="r1")).close()
    assert len(regrasp.read(path).streams["/force"]) == 61


def test_two_nodes_of_one_name_cannot_share_a_folder(tmp_path):
    first = Recorder(tmp_path)
    with pytest.raises(UsageError, match="another node records there"):
        Recorder(tmp_path)
    first.close()
