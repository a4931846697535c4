from typing import get_args

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regrasp.core.records import LOG_TIME, STAMP, Log
from regrasp.core.roles import Role
from regrasp.ingest.reader import read
from regrasp.label.rules.apply import apply_rules
from regrasp.label.rules.extension import RULES
from regrasp.profile.labels import RuleKind
from regrasp.profile.schema import Profile

T = np.arange(1000) / 100


def between(start, end):
    return ((start <= T) & (end > T)).astype(float)


def noisy(values, seed=0):
    return values + np.random.default_rng(seed).normal(0, 0.01, len(T))


def table_log(**columns):
    time_ns = np.arange(len(T)) * 10_000_000
    table = pa.table({LOG_TIME: time_ns, STAMP: time_ns, **columns})
    return Log("log.csv", "csv", {"table": table}, {"table": "table"}, {"table": Role.SIGNAL})


def pad(loads):
    return {f"taxel_{index}": noisy(load, index) for index, load in enumerate(loads)}


def said(log, kind, episodes=None, **settings):
    labels = apply_rules(log, episodes or [log.span_ns], Profile(rules=settings))
    return [
        (label.value, round(label.start_ns / 1e9, 1), round(label.end_ns / 1e9, 1))
        for label in labels
        if label.kind == kind
    ]


@given(scale=st.floats(1e-4, 1e4), offset=st.floats(-1e3, 1e3), seed=st.integers(0, 999))
def test_contact_is_found_in_any_unit_and_noise_is_none(scale, offset, seed):
    touched = table_log(tactile=noisy(between(2, 6), seed) * scale + offset)
    untouched = table_log(tactile=noisy(0, seed) * scale + offset)
    assert said(touched, "contact") == [("touch", 2, 6)]
    assert said(untouched, "contact") == []


def test_a_switch_with_holes_and_a_dead_neighbour_still_shows_contact():
    switch = pa.array(between(2, 6) > 0, mask=np.arange(len(T)) % 7 == 0)
    log = table_log(touch=switch, touch_broken=np.full(len(T), np.nan))
    assert said(log, "contact") == [("touch", 2, 6)]


def test_a_flicker_is_bridged_and_a_spike_is_no_contact():
    log = table_log(tactile=noisy(between(2, 4) + between(4.03, 6) + between(8, 8.02)))
    assert said(log, "contact") == [("touch", 2, 6)]


def test_without_pads_the_wrist_shows_contact_but_no_outcome():
    log = table_log(Fx=noisy(3), Fz=noisy(-9 - 4 * between(3, 5) + 0.4 * between(1, 2), 1))
    assert said(log, "contact") == [("force", 2.9, 5.1)]
    assert said(log, "outcome") == []


@pytest.mark.parametrize("closed", [1, -1])
def test_contact_that_ends_while_the_gripper_stays_shut_is_a_slip(closed):
    gripper = closed * between(1.9, 7)
    dropped = table_log(tactile=noisy(between(2, 5)), gripper_cmd=gripper)
    released = table_log(tactile=noisy(between(2, 7.1)), gripper_cmd=gripper)
    assert said(dropped, "slip") == [("lost", 5, 5)]
    assert said(dropped, "outcome") == [("failure", 0, 10)]
    assert said(released, "slip") == []
    assert said(released, "outcome") == [("success", 0, 10)]


def test_without_a_gripper_channel_contact_lost_in_motion_is_a_slip():
    speed = noisy(between(3, 6), 1)
    dropped = table_log(tactile=noisy(between(2, 5)), tcp_speed=speed)
    released = table_log(tactile=noisy(between(2, 7)), tcp_speed=speed)
    assert said(dropped, "slip") == [("lost", 5, 5)]
    assert said(released, "slip") == []


def test_load_moving_between_taxels_is_a_slip_but_squeezing_is_not():
    held, moved = between(2, 8), 0.5 * between(5, 8)
    sliding = table_log(**pad([held + moved, held - moved, held, 2 * held]))
    squeezed = table_log(**pad([held + moved] * 3 + [2 * (held + moved)]))
    assert said(sliding, "slip") == [("sliding", 5, 5)]
    assert said(squeezed, "slip") == []


def test_each_episode_gets_its_own_outcome():
    log = table_log(tactile=noisy(between(1, 3)), gripper=between(0.9, 3) + between(5, 7))
    episodes = [(0, 4 * 10**9), (4 * 10**9, 8 * 10**9), (8 * 10**9, 10**10)]
    assert said(log, "outcome", episodes) == [("success", 0, 4), ("failure", 4, 8)]


@pytest.mark.parametrize(
    "columns",
    [
        {"tactile": noisy(between(2, 5))},
        {"tactile": noisy(between(2, 11)), "gripper": between(1.9, 11)},
        {"tactile": noisy(between(0, 4)), "tcp_speed": noisy(between(3, 6), 1)},
    ],
    ids=["nothing shows intent", "still held at the end", "zeroed late"],
)
def test_no_verdict_where_the_signals_cannot_say(columns):
    log = table_log(**columns)
    assert said(log, "slip") == said(log, "outcome") == []


def test_rules_say_nothing_without_their_inputs():
    log = table_log(temperature=noisy(between(2, 5)), tactile=np.full(len(T), np.nan))
    assert apply_rules(log, [log.span_ns], Profile()) == []


def test_the_profile_chooses_the_rules_and_labels_name_their_source():
    log = table_log(tactile=noisy(between(2, 5)), gripper=between(1.9, 7))
    (label,) = apply_rules(log, [log.span_ns], Profile(rules={"use": ["slip"]}))
    assert (label.kind, label.source, label.version) == ("slip", "rule", "1")
    assert label.confidence < 1
    assert set(get_args(RuleKind)) == set(RULES.extensions())


def test_a_real_slip_is_found_where_its_authors_put_it(public_data):
    folder = public_data / "failures" / "kitting"
    rows = (folder / "labels.csv").read_text().splitlines()
    name, onset_s, *_ = next(row for row in rows if row.endswith("object_slip")).split(",")
    (_, found_s, _), *_after_the_stop = said(read(folder / name), "slip")
    assert found_s == pytest.approx(float(onset_s), abs=1)
