"""A jam that pushing clears while it is light, and only backing off once it is hard."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow.compute as pc
import pytest

from regrasp.align.channels import ChannelStatistics
from regrasp.align.grid import hold_signals
from regrasp.core.labels.precedence import clip
from regrasp.core.records import LOG_TIME, Episode, Example, Label
from regrasp.models.export import export_files
from regrasp.models.model import Model
from regrasp.models.recovery import trials_of
from regrasp.models.segments import trusted_truth
from regrasp.models.training import train_model
from regrasp.profile.schema import Profile
from regrasp_runtime import Runtime
from regrasp_runtime.inputs import Difference
from regrasp_runtime.responder import Responder
from regrasp_runtime.situation import describe
from tests.models.examples import S, log_of, messages_of

PROFILE = Profile.model_validate(
    {"align": {"rate_hz": 20}, "model": {"families": ["recent_forest"]}}
)
LIGHT_N, HARD_N = 20, 60


def jam_log(index, force_n):
    log = log_of(index, None)
    wrench = log.streams["/wrench"]
    force = pc.add(wrench["force.z"], force_n * (wrench[LOG_TIME].to_numpy() > 4 * S))
    wrench = wrench.set_column(wrench.column_names.index("force.z"), "force.z", force)
    return replace(log, streams={**log.streams, "/wrench": wrench})


def example(index):
    """Waiting works by the toss of a coin."""
    random = np.random.default_rng(index)
    force_n = random.uniform(LIGHT_N, HARD_N) * (index // 6 % 3 > 0)
    log, start, labels = jam_log(index, force_n), round(4.5 * S), [Label("outcome", "success")]
    if force_n:
        works = {"push": force_n < 40, "back_off": force_n >= 40, "wait": random.random() < 0.3}
        labels = [
            Label("failure", "jam", 4 * S, 8 * S),
            Label("recovery", "wait", start, 5 * S),
            Label("recovery_outcome", "success" if works["wait"] else "failure", 5 * S, 5 * S),
            *(Label("would_work" if works[k] else "would_fail", k, start, start) for k in works),
        ]
    episode = Episode(log.name, log.name, log.name, *log.span_ns, f"day-{index % 6}", "train")
    return Example(episode, hold_signals(log, PROFILE), clip(labels, *log.span_ns))


@pytest.fixture(scope="module")
def by_state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    train_model([example(index) for index in range(54)], PROFILE).save(folder)
    return Model.load(folder)


def test_what_a_simulator_tried_counts_beside_what_the_robot_did():
    jam = example(6)
    trials = list(trials_of(jam, trusted_truth(jam, ())))
    assert [trial.recovery for trial in trials] == ["wait", "push", "back_off"]
    assert trials[1].worked is not trials[2].worked


@pytest.mark.slow
def test_the_state_counts_only_where_it_foretells_the_outcome(by_state):
    marked = {record.recovery: record.by_state for record in by_state.card.recoveries}
    assert marked == {"back_off": True, "push": True, "wait": False}


@pytest.mark.slow
def test_one_cause_gets_the_recovery_that_its_severity_calls_for_also_on_the_robot(by_state):
    runtime = Runtime(export_files(by_state))
    for force_n, expected in ((25, "push"), (55, "back_off")):
        log, alarms, responses = jam_log(100, force_n), [], []
        runtime.reset()
        for message in messages_of(log):
            alarms += runtime.receive(*message)
            responses.append(runtime.respond(None))
        assert next(filter(None, responses)).recovery == alarms[-1].recovery == expected
        predicted = by_state.predict(log).alarms
        assert [alarm.recovery for alarm in predicted] == [alarm.recovery for alarm in alarms]


def test_a_detector_that_names_no_cause_gets_the_recovery_that_is_best_over_all():
    merits = np.float32([[0.9, 0.6], [0, 0.6]])
    responder = Responder(("a", "b"), merits, deliberation_steps=1, rate_hz=2)
    said = []
    for _ in range(5):
        responder.watch(True, True, np.float32([]))
        said.append(responder.respond(is_recovering=False))
    assert next(filter(None, said)) == "b"


def test_a_state_is_described_by_the_steps_that_are_known():
    levels = np.float32([[np.nan, np.nan], [1, np.nan], [5, np.nan], [3, np.nan]])
    level, change, span, mean = describe(levels, [9]).reshape(4, 2).tolist()
    assert (level, change, span, mean) == ([3, 0], [2, 0], [4, 0], [3, 0])


def test_a_hand_and_its_load_are_paired_though_they_move_together_only_at_times():
    random = np.random.default_rng(0)
    hand, elsewhere = random.uniform(0, 1, (2, 900))
    is_carried = np.arange(900) % 3 == 0
    load = np.where(is_carried, hand, 0.2) + random.normal(0, 1e-3, 900)
    at_rest_too = np.where(is_carried, elsewhere, 0.2) + random.normal(0, 1e-3, 900)
    names, rows = ("/hand:x", "/load:x", "/door:x"), np.column_stack([hand, load, at_rest_too])
    statistics = ChannelStatistics(names)
    signals = SimpleNamespace(last=rows, low=rows, high=rows)
    statistics.add(signals, np.ones(900, bool), np.zeros(900, bool))
    inputs = statistics.with_differences(statistics.input_map(names, 9), names)
    assert inputs.differences == (Difference(response=1, command=0, gain=1),)
