from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import regrasp
from regrasp.align.episodes import cut_episodes
from regrasp.core.errors import ProfileError
from regrasp.core.records import LOG_TIME, STAMP, Label, Log
from regrasp.core.roles import Role
from regrasp.profile.align import EpisodeSettings

S = 10**9
SECONDS = np.arange(10)


def table(seconds, **columns):
    time_ns = np.round(np.asarray(seconds) * S).astype(np.int64)
    return pa.table({LOG_TIME: time_ns, STAMP: time_ns, **columns})


def log_of(**streams):
    tables = {"/force": table(SECONDS, z=SECONDS)} | {f"/{key}": streams[key] for key in streams}
    return Log("shift.mcap", "mcap", tables, {}, dict.fromkeys(tables, Role.SIGNAL))


def cut(log, labels=(), **settings):
    spans = cut_episodes(log, labels, EpisodeSettings(**settings))
    return [(start / S, end / S) for start, end in spans]


def test_by_default_a_log_is_one_episode():
    assert cut(log_of()) == [(0, 9)]


@pytest.mark.parametrize(
    "cycle",
    [
        [1, 1, 1, 2, 2, 2, 2, 1, 1, 1],
        [0.0, np.nan, 0.0, 1.0, None, None, None, 2.0, 2.0, np.nan],
        ["a", "A ", "", "b", "b", None, "b", "c", "c", "c"],
    ],
)
def test_each_change_of_a_column_starts_an_episode(cycle):
    log = log_of(plc=table(SECONDS, **{"Cycle ": cycle}))
    assert cut(log, by="column", column="cycle") == [(0, 2), (3, 6), (7, 9)]


def test_a_flag_column_marks_episodes_while_it_is_true():
    log = log_of(plc=table(SECONDS, busy=[each in (1, 2, 3, 7, 8, 9) for each in range(10)]))
    assert cut(log, by="column", column="busy") == [(1, 3), (7, 9)]


@pytest.mark.parametrize("settings", [{}, {"start_at": [True]}, {"end_at": [0]}])
def test_a_flag_written_as_0_and_1_is_a_flag(settings):
    log = log_of(plc=table(SECONDS, busy=[0, 1, 1, 1, 0, 0, 0, 1, 1, 1]))
    assert cut(log, by="column", column="busy", **settings) == [(1, 3), (7, 9)]


@pytest.mark.parametrize("columns", [{}, {"data": ["go"] * 2}, {"data": [4, 5], "part": [1, 1]}])
def test_each_message_of_a_topic_starts_an_episode(columns):
    log = log_of(attempt=table([1.5, 6.5], **columns))
    assert cut(log, by="topic", stream="attempt") == [(1.5, 6), (6.5, 9)]


def test_a_topic_that_repeats_a_state_starts_episodes_only_as_it_changes():
    states = ["idle", "run", "run", "run", "IDLE", "idle", "run", "run", "stop", "stop"]
    assert cut(log_of(task=table(SECONDS, data=states)), by="topic", stream="/task") == [
        (1, 3),
        (6, 7),
    ]


def test_a_topic_that_repeats_the_number_of_the_attempt_starts_one_for_each_number():
    log = log_of(attempt=table(SECONDS, data=[1, 1, 1, 2, 2, 2, 2, 3, 3, 3]))
    assert cut(log, by="topic", stream="/attempt") == [(0, 2), (3, 6), (7, 9)]


def test_a_state_machine_is_cut_at_the_stated_values():
    states = ["home", "reach", "grasp", "lift", "home", "reach", "grasp", "reach", "lift", "home"]
    log = log_of(task=table(SECONDS, data=states))
    spans = cut(log, by="topic", stream="/task", start_at=["Reach"], end_at=["home"], min_s=1.5)
    assert spans == [(1, 3)]


def test_labelled_spans_and_instants_become_episodes_that_do_not_overlap():
    spans = [(5, 5), (-4, 2), (8, 30), (1.5, 3), (40, 50)]
    labels = [Label("Episode", "pick", int(start * S), int(end * S)) for start, end in spans]
    labels.append(Label("failure", "slip", 4 * S, 4 * S))
    assert cut(log_of(), labels, by="labels") == [(0, 1), (1.5, 3), (5, 7), (8, 9)]


def test_a_log_without_such_labels_is_one_episode():
    assert cut(log_of(), [Label("outcome", "success")], by="labels") == [(0, 9)]


def moving(spans, channel, noise=1e-3, rate_hz=100):
    t = np.arange(0, 30, 1 / rate_hz)
    speed = sum(((t > start) & (t < end)) * 0.5 * (-1) ** start for start, end in spans) + 0 * t
    values = speed if "velocity" in channel else np.cumsum(speed) / rate_hz
    values = values + np.random.default_rng(0).normal(0, noise, len(t))
    streams = {"/joints": table(t, **{channel: values, "effort.elbow": np.sin(t)})}
    return replace(log_of(), streams=streams, roles={"/joints": Role.JOINTS})


@pytest.mark.parametrize("rate_hz", [5, 500])
@pytest.mark.parametrize("channel", ["position.elbow", "velocity.elbow"])
def test_rests_part_episodes_and_a_short_pause_does_not(channel, rate_hz):
    log = moving([(2, 6), (7, 10), (16, 25)], channel, rate_hz=rate_hz)
    np.testing.assert_allclose(cut(log, by="idle"), [(2, 10), (16, 25)], atol=0.7)


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_robot_that_never_moves_has_no_episode(noise):
    assert cut(moving([], "position.elbow", noise), by="idle") == []


def test_a_silence_parts_episodes():
    log = moving([(0, 30)], "velocity.elbow")
    rows = pa.concat_tables([log.streams["/joints"][:1000], log.streams["/joints"][2000:]])
    spans = cut(replace(log, streams={"/joints": rows}), by="idle")
    np.testing.assert_allclose(spans, [(0, 10), (20, 30)], atol=0.3)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"by": "topic", "stream": "/froce"}, 'shift.mcap: no stream "/froce".*: /force'),
        ({"by": "column", "column": "lap"}, 'no column "lap"'),
        ({"by": "column", "column": "z"}, "any of /force:z, /other:z"),
    ],
)
def test_a_marker_that_is_missing_or_ambiguous_is_named(settings, words):
    with pytest.raises(ProfileError, match=words):
        cut(log_of(other=table([0], z=[1])), **settings)


def test_the_public_cobot_table_is_cut_into_its_cycles(public_data):
    """It has 240 numbers, of which a restart uses nine again."""
    log = regrasp.read(public_data / "failures/cobotops/dataset_02052023.csv")
    assert len(cut(log, by="column", column="cycle")) == 249
