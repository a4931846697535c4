"""The loop's queue, clock, services and swaps. The real transports have tests of their own."""

import shutil
import struct
import threading
from collections import defaultdict
from contextlib import contextmanager
from functools import partial

import pytest

from regrasp_node import clock, loader, loop
from regrasp_node.loop import Loop
from regrasp_node.node import Node
from regrasp_node.recorder import Recorder
from tests.models.examples import S, log_of
from tests.node import loopback
from tests.node.robot import (
    START_NS,
    STORE,
    Heard,
    export_arm,
    read_clip,
    serialised,
    simple,
    topic_of_kind,
)

pytestmark = pytest.mark.slow
JAM, CLEAN = log_of(100, "jam"), log_of(104, None)
CLOCK = topic_of_kind("/clock", "rosgraph_msgs/msg/Clock")
until = partial(loopback.until, patience_s=120)


class InProcess:
    """A transport whose publishers and subscribers are the test."""

    encoding = "cdr"

    def __init__(self):
        self.subscribed, self.published, self.services = {}, defaultdict(list), {}

    def subscribe(self, names, deliver):
        self.subscribed |= dict.fromkeys(names, deliver)

    def advertise(self, topic):
        self.published[topic.name] = []

    def publish(self, topic, payload):
        self.published[topic.name].append(STORE.deserialize_cdr(payload, topic.type))

    def serve(self, name, trigger):
        self.services[name] = trigger

    def lost(self):
        return 0

    def close(self):
        pass

    def send(self, topic, payload):
        self.subscribed[topic.name](topic, payload)

    def tick(self, time_ns):
        self.send(CLOCK, b"\0\1\0\0" + struct.pack("<II", *divmod(time_ns, S)))

    def play(self, log, start_ns=START_NS):
        for topic, time_ns, payload in serialised(log, start_ns):
            self.tick(time_ns)
            self.send(topic, payload)

    def health(self):
        statuses = [message.status[0] for message in self.published["/diagnostics"]]
        return statuses[-1] if statuses else None


@contextmanager
def running(node, sim_time=True, **options):
    ros = InProcess()
    serving = Loop(node, ros, sim_time=sim_time, **options)
    thread = threading.Thread(target=serving.run)
    thread.start()
    try:
        until(lambda: ros.subscribed)
        yield ros, serving
    finally:
        serving.stop()
        thread.join()


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(loader, "POLL_S", 0.05)
    monkeypatch.setattr(loop, "HEALTH_S", 0.05)
    monkeypatch.setattr(loop, "ANSWER_S", 120)
    monkeypatch.setattr(clock, "STOPPED_S", 120)


def test_alarms_are_published_and_verdicts_reach_the_clip(model, exported, tmp_path):
    with running(Node(exported, [Recorder(tmp_path)]), robot="r1", reviewer="lead") as (ros, _):
        assert ros.services["/regrasp/missed"]()[0] is False
        ros.play(JAM)
        success, said = ros.services["/regrasp/reject"]()
        assert (success, "is rejected" in said) == (True, True)
        ros.send(*simple("/regrasp/verdict", "Confirmed worn fixture"))
        ros.send(*simple("/regrasp/verdict", "perhaps"))
        until(lambda: '"perhaps" is no verdict' in ros.health().message)
    published = [
        (alarm.header.stamp.sec * S + alarm.header.stamp.nanosec, alarm.status[0].message)
        for alarm in ros.published["/regrasp/alarm"]
    ]
    assert published == [(START_NS + own.time_ns, own.cause) for own in model.predict(JAM).alarms]
    assert ros.published["/regrasp/alarm"][0].status[0].hardware_id == "r1"
    assert ros.published["/regrasp/recovery"][0].data == "back_off"
    assert len(ros.published["/regrasp/score"]) == pytest.approx(160, abs=2)
    (clip,) = tmp_path.glob("*_verdict.mcap")
    verdicts = [event for event in read_clip(clip)[0] if event.event == "verdict"]
    assert [(own.judgement, own.cause, own.by, own.about_ns) for own in verdicts] == [
        ("rejected", None, "lead", published[0][0]),
        ("confirmed", "worn fixture", "lead", published[0][0]),
    ]


def test_in_shadow_mode_it_only_records(exported, tmp_path):
    with running(Node(exported, [Recorder(tmp_path)], shadow=True)) as (ros, _):
        ros.play(JAM)
    assert not ros.published
    assert all(name.startswith("/regrasp/shadow/") for name in ros.services)
    events = read_clip(next(tmp_path.glob("*_alarm.mcap")))[0]
    assert (events[1].shadow, {"alarm", "choice"} <= {own.event for own in events}) == (True, True)


def test_a_verdict_that_would_be_lost_is_refused(exported):
    with running(Node(exported)) as (ros, _):
        ros.play(JAM)
        assert ros.services["/regrasp/confirm"]() == (
            False,
            "This node records nothing, so a verdict would be lost.",
        )


def test_its_health_turns_to_an_error_when_nothing_arrives(exported):
    with running(Node(exported), sim_time=False) as (ros, _):
        for topic, _, payload in list(serialised(CLEAN))[:3]:
            ros.send(topic, payload)
        until(lambda: ros.health() and "/wrench has had no valid force" in ros.health().message)
    assert ros.health().level == 2


def test_a_clock_that_stands_is_an_error(exported, monkeypatch):
    with running(node := Node(exported)) as (ros, _):
        ros.play(CLEAN)
        monkeypatch.setattr(clock, "STOPPED_S", 0)
        for topic, _, payload in serialised(JAM):
            ros.send(topic, payload)
        until(lambda: ros.health() and "/clock does not run" in ros.health().message)
    assert (ros.health().level, node.received.total()) == (2, 1800)


def test_a_bag_that_is_played_again_gives_its_alarms_again(exported):
    with running(Node(exported, [heard := Heard()])) as (ros, _):
        ros.play(JAM)
        ros.play(JAM)
    first, second = heard.of("alarm")
    assert (second.cause, second.score) == (first.cause, pytest.approx(first.score))
    assert second.time_ns - first.time_ns == pytest.approx(9 * S, rel=0.02)


def test_a_full_queue_drops_messages_and_says_so(exported, monkeypatch):
    monkeypatch.setattr(loop, "MOST_QUEUED_BYTES", 100_000)
    with running(node := Node(exported)) as (ros, serving):
        release = threading.Event()
        serving.call(lambda _: release.wait())
        ros.play(CLEAN)
        release.set()
        until(lambda: ros.health() and "were dropped" in ros.health().message)
    assert 0 < serving.dropped == 1800 - node.received.total()


def test_it_follows_its_folder_refuses_a_damaged_one_and_rolls_back(model, exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "champion")
    with running(node := Node(folder, [heard := Heard()])) as (ros, _):
        assert ros.services["/regrasp/rollback"]()[0] is False
        ros.play(CLEAN)
        (folder / "model.onnx").write_bytes(b"cut short")
        until(lambda: ros.health() and "model.onnx: does not have the hash" in ros.health().message)
        assert ros.services["/regrasp/reload"]()[0] is False
        export_arm(model, folder, version=2)
        until(lambda: node.successor and "refused" not in ros.health().message)
        ros.play(CLEAN, START_NS + 8 * S)
        success, said = ros.services["/regrasp/rollback"]()
        assert (success, "back to arm/1" in said) == (True, True)
        ros.play(CLEAN, START_NS + 16 * S)
    assert [event.model for event in heard.of("model")] == ["arm/1", "arm/2", "arm/1"]
    assert (len(heard.scores), heard.of("blind")) == (pytest.approx(24 * 20, abs=2), [])
