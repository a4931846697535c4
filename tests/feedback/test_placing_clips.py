"""Where a clip is cut, and which split it gets."""

from dataclasses import replace

import pyarrow as pa

from regrasp.align.cuts import cut_log
from regrasp.check.leakage import find_leaks
from regrasp.core.journal import EVENT
from regrasp.core.records import Label, Log
from regrasp.core.roles import Role
from regrasp.profile.align import EpisodeSettings
from tests.feedback import clips
from tests.feedback.clips import CLIP
from tests.label.test_splits import assign, recorded


def cut(settings, marks, *events):
    """A clip of 30 s, with the topic /task's messages at some seconds."""

    def table(times_s, values):
        times = [clips.ns(time_s) for time_s in times_s]
        return pa.table({"log_time_ns": times, "stamp_ns": times, "data": values})

    streams = {"/force": table(range(31), [float(value) for value in range(31)])}
    streams |= {"/task": table(marks, list(marks.values()))} if marks else {}
    log = Log("clip", "mcap", streams, {}, {"/force": Role.WRENCH, "/task": Role.STATE})
    log = replace(log, roles={name: log.roles[name] for name in streams})
    journal = [EVENT.validate_python(own) for own in clips.journal((0, 30), events)]
    spans = cut_log(log, [], EpisodeSettings(**settings), journal=journal).spans
    return [tuple(map(clips.seconds, span)) for span in spans]


def test_an_alarm_before_the_first_mark_of_an_attempt_is_not_cut_away():
    by_topic, marks = {"by": "topic", "stream": "/task"}, {10: "pick", 20: "idle"}
    assert cut(by_topic, marks) == [(10, 19)]
    assert cut(by_topic, marks, clips.alarm(4)) == [(0, 10), (10, 19)]
    assert cut(by_topic, {}) == [(0, 30)]


def clip(number, day, **stated):
    return recorded(number, day, **{"robot": "arm", "session": "abcdef0123", **stated})


def test_a_clip_trains_unless_a_held_out_log_shows_the_same_work():
    logs = [recorded(day, day) for day in range(6)]
    alone, settled = assign(logs)
    [tested] = [episode for episode in alone if episode.split == "test"]
    test_day = alone.index(tested)
    added = [clip(20, test_day), clip(21, 9), clip(22, 10), clip(23, 11, split="test")]
    episodes, _ = assign([*logs, *added], settled, twins={"log022": [tested.log_id]})
    assert episodes[:6] == alone
    assert [(episode.group, episode.split) for episode in episodes[6:]] == [
        (tested.group, "test"),
        ("arm-2026-01-10", "train"),
        (tested.group, "test"),
        ("arm-2026-01-12", "test"),
    ]


def test_a_day_whose_clips_were_trained_on_is_not_held_out_later():
    clipped = [clip(20 + day, day) for day in range(6)]
    first, settled = assign(clipped)
    later, _ = assign([*(recorded(day, day) for day in range(6)), *clipped], settled)
    assert {episode.split for episode in (*first, *later)} == {"train"}


def test_a_robot_that_only_its_node_names_may_be_the_one_that_is_held_out():
    logs = [recorded(day, day, robot="cell3") for day in range(6)]
    alone, settled = assign(logs)
    [tested] = [episode for episode in alone if episode.split == "test"]
    same_time = replace(logs[alone.index(tested)], log_id="clip", robot="nuc", session="ab")
    episodes, _ = assign([*logs, same_time], settled)
    assert episodes[-1].split == "test"
    labels = {episode.episode_id: [Label("robot", "cell3")] for episode in alone}
    labels[episodes[-1].episode_id] = [CLIP, Label("robot", "nuc")]
    moved = [*alone, replace(episodes[-1], split="train")]
    assert list(find_leaks(moved, labels, {}, None)) == [tested.episode_id]
