import os
import signal

import psutil
import pytest

from regrasp.core.errors import UsageError
from regrasp.profile.schema import Profile
from regrasp_node.live import link, observer, outbox
from regrasp_node.live.observer import Live, LiveSettings
from regrasp_node.live.outbox import Outbox
from regrasp_node.live.parcels import Entry, Setup, Tick
from regrasp_node.live.recent import RecentLog
from regrasp_node.live.zones import ZoneWatch
from tests.node.live_robot import (
    START_NS,
    URDF,
    WALKWAY,
    S,
    description,
    joints,
    profile_with,
    sent,
    sliding,
    tf,
    turns,
)
from tests.node.loopback import until

START_S = 120
IN_AND_OUT = sliding([0, 2, 3, 4, 5], [0, 0, 1.2, 0, 0])
"""The hand is in the walkway from 2.75 s to 3.25 s."""


def watch(messages, profile=None, urdf=URDF, turn_s=0.1):
    """Each entry with the time of the turn that told it, and the problems at the end."""
    zones = ZoneWatch(Setup(profile or profile_with(), urdf and urdf.encode()))
    told = [(at, own) for at, parcels in turns(messages, turn_s) for own in zones.take(parcels)]
    return [(at, own) for at, own in told if isinstance(own, Entry)], " ".join(zones.problems)


def seconds_of(entries):
    return [(time_ns - START_NS) / S for time_ns, _ in entries]


def test_an_entry_is_told_once_with_its_links():
    entries, problems = watch([description(), *IN_AND_OUT], urdf=None, turn_s=0.02)
    assert [entry for _, entry in entries] == [Entry("walkway", "hand")]
    assert seconds_of(entries) == pytest.approx([2.76], abs=0.021)
    assert not problems


def test_a_stay_between_two_turns_is_not_missed():
    entries, _ = watch(sliding([0, 2.1, 2.12, 2.14, 4], [0, 0, 1, 0, 0]), turn_s=1)
    assert seconds_of(entries) == [3]


def test_a_graze_is_one_alert_and_a_return_is_another():
    knots_s = [0, 2, 2.1, 2.2, 2.3, 2.4, 2.5, 4, 4.1, 5]
    entries, _ = watch(sliding(knots_s, [0, 0, 1, 0, 1, 0, 0, 0, 1, 1]))
    assert seconds_of(entries) == pytest.approx([2.1, 4.1], abs=0.11)


def test_a_zone_is_where_tf_puts_its_frame_long_after_that_was_sent():
    shelf = tf(0, "base", "shelf", (-3, 0, 0), "/tf_static")
    motion = sliding([0, 8, 9, 10, 11], [0, 0, 1.2, 0, -1], rate_hz=10)
    entries, problems = watch([shelf, *motion], profile_with(WALKWAY | {"frame": "shelf"}))
    assert (seconds_of(entries), problems) == (pytest.approx([10.95], abs=0.1), "")


def test_a_mobile_robot_is_placed_by_tf_even_if_that_comes_late():
    standing = sliding([0, 4], [1.2, 1.2])
    driving = [tf(step / 10, "odom", "base", (-3 + step / 10, 0, 0)) for step in range(3, 40)]
    entries, _ = watch([*standing, *driving])
    assert seconds_of(entries) == pytest.approx([2.75], abs=0.1)


@pytest.mark.parametrize(("other_m", "alerts"), [(5, 0), (1.5, 1)])
def test_one_robot_alone_may_enter_a_shared_zone(other_m, alerts):
    other = f'<joint name="j" type="fixed"><origin xyz="{other_m} 0 0"/><parent link="base"/>'
    other += '<child link="other"/></joint><link name="other"/></robot>'
    robots = {"one": "hand", "two": "other"}
    spatial = {"zones": {"table": WALKWAY | {"shared": True}}, "robots": robots}
    profile = Profile.model_validate({"spatial": spatial})
    entries, _ = watch(IN_AND_OUT, profile, URDF.replace("</robot>", other))
    assert [entry for _, entry in entries] == [Entry("table", "hand, other")] * alerts


ONLY_TF = [tf(step / 10, "odom", "base", (step / 1000, 0, 0)) for step in range(70)]
GARBLED = [
    sent("/joint_states", "sensor_msgs/msg/JointState", at, b"\0\1\0\0no") for at in range(3)
]


@pytest.mark.parametrize(
    ("messages", "options", "told"),
    [
        (IN_AND_OUT, {"urdf": None}, "no URDF has come"),
        (IN_AND_OUT, {"urdf": "<robot>"}, "URDF cannot be read"),
        (ONLY_TF, {}, "not watched for hand: neither joints nor tf"),
        ([*sliding([0, 1], [0, 0.1]), *ONLY_TF], {}, "not watched for hand"),
        (
            IN_AND_OUT,
            {"profile": profile_with(WALKWAY | {"frame": "bsae"})},
            '"bsae". It has: base',
        ),
        (GARBLED, {}, "/joint_states cannot be decoded"),
    ],
)
def test_what_keeps_a_zone_from_being_watched_is_told(messages, options, told):
    entries, problems = watch(messages, **options)
    assert told in problems
    assert not entries


def test_the_past_that_is_kept_does_not_grow():
    recent, rows = RecentLog(Setup(profile_with()), 2 * S), []
    tags = [tf(step / 20, "base", f"tag_{step % 10}", (0, step, 0)) for step in range(600)]
    for _, parcels in turns([*tags, *sliding([0, 30], [0, 1], rate_hz=20)], 0.5):
        recent.add(parcels)
        rows.append(sum(map(len, recent.scenes()[""].log.streams.values())))
    assert max(rows[30:]) <= max(rows[:30]) < 200


def test_a_full_outbox_drops_the_oldest_and_keeps_what_is_sent_once(monkeypatch):
    monkeypatch.setattr(outbox, "MOST_BYTES", 3 * (1000 + outbox.BYTES_PER_PARCEL))
    box = Outbox()
    box.latch(Tick(-1))
    for number in range(10):
        box.queue(Tick(number), 1000)
        box.replace("camera", Tick(100 + number))
    assert [tick.time_ns for tick in box.take(0)] == [-1, 7, 8, 9, 109]
    assert (box.dropped, box.take(0)) == (7, [])


def test_cameras_take_turns_and_each_gives_its_newest_frame():
    box, taken = Outbox(most_newest=1), []
    for number in range(4):
        box.replace("left", Tick(10 + number))
        box.replace("right", Tick(20 + number))
        taken += box.take(0)
    assert [tick.time_ns for tick in taken] == [10, 21, 12, 23]


def test_the_light_install_says_that_it_cannot_watch_or_show(monkeypatch):
    monkeypatch.setattr(observer, "find_spec", lambda name: None)
    said = []
    live = Live(profile_with(), LiveSettings(), [], print, said.append)
    assert said == live.problems
    assert "entering walkway raises no alert" in said[0]
    with pytest.raises(UsageError, match=r"--view needs the full install.*\[view\]"):
        Live(Profile(), LiveSettings(view=True), [], print, print)


def test_a_urdf_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"arm\.urdf: No such file"):
        Live(profile_with(), LiveSettings(urdf=tmp_path / "arm.urdf"), [], print, print)


@pytest.mark.slow
def test_alerts_begin_with_a_swap_and_a_watch_that_hangs_or_dies_is_told(tmp_path, monkeypatch):
    (tmp_path / "slide.urdf").write_text(URDF)
    alerts, said, before = [], [], set(psutil.Process().children())
    live = Live(
        Profile(), LiveSettings(folder=tmp_path), [], lambda *own: alerts.append(own), said.append
    )
    assert (live.topics, set(psutil.Process().children())) == (set(), before)

    live.use(profile_with(spatial={"urdf": "slide.urdf", "zones": {"walkway": WALKWAY}}))
    [worker] = set(psutil.Process().children()) - before
    try:
        assert {"/tf", "/tf_static", "/joint_states"} <= live.topics
        until(lambda: any("nothing is coming" in text for text in said), START_S)
        for message in IN_AND_OUT:
            live.message(message)
        assert until(lambda: alerts, START_S) == [("walkway", "hand")]
        until(lambda: any(text.startswith("Zones are watched") for text in said))

        os.kill(worker.pid, signal.SIGSTOP)
        monkeypatch.setattr(link, "STALLED_S", -1)
        live.message(joints(6, 0))
        assert "has not answered" in said[-1]
        worker.kill()
        until(lambda: "ended with status -9" in said[-1])
        live.message(joints(7, 0))
        assert live.problems == said[-1:]
    finally:
        live.close()
