"""A failure that looks like one, but like none of the labelled causes."""

from dataclasses import replace

import numpy as np
import pytest

from regrasp.models.export import export_files
from regrasp_runtime import Runtime
from regrasp_runtime.alarms import AlarmFilter, AlarmTiming, cause_named
from regrasp_runtime.responder import Responder
from regrasp_sim.simulate import simulate
from tests.models.examples import S, log_of, messages_of


def wedged():
    """As a jam, but the grip is lost too: each channel alone stays within what training saw."""
    jam, drop = log_of(100, "jam"), log_of(100, "drop")
    return replace(jam, streams={**jam.streams, "/tactile": drop.streams["/tactile"]})


@pytest.mark.slow
def test_it_is_called_unknown_and_the_robot_asks_for_help_instead_of_guessing(model):
    runtime, alarms, answers = Runtime(export_files(model)), [], []
    for message in messages_of(wedged()):
        alarms += runtime.receive(*message)
        if message[1] > 4 * S and (response := runtime.respond(None)):
            answers.append(response.recovery)
    expected = model.predict(wedged()).alarms
    assert [own.cause for own in alarms + runtime.finish()] == [own.cause for own in expected]
    assert [own.cause for own in expected if 4 * S < own.time_ns < 5 * S][-1] == "unknown"
    assert set(answers) == {"give_up"}


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["jam", "drop"])
def test_known_causes_keep_their_names_though_no_recovery_follows(model, cause):
    predictions = (model.predict(log_of(300 + number, cause)) for number in range(10))
    in_time = ([own for own in found.alarms if own.time_ns < 5 * S] for found in predictions)
    assert sum(alarms[-1].cause == cause for alarms in in_time) >= 9


@pytest.mark.slow
def test_a_lost_sensor_does_not_make_a_known_cause_unknown(model):
    runtime = Runtime(export_files(model))
    messages = (message for message in messages_of(log_of(100, "jam")) if message[0] != "/tactile")
    alarms = [alarm for message in messages for alarm in runtime.receive(*message)]
    assert [own.cause for own in alarms if 4 * S < own.time_ns < 5 * S][-1] == "jam"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [("?" * 7, []), ("?" * 8, ["give_up"]), ("????!!", ["a"]), ("!!r????", ["a", "b"])],
)
def test_an_unknown_cause_gets_time_to_show_itself_and_only_stops_a_first_recovery(steps, expected):
    responder = Responder(("a", "b"), np.float32([[0.9, 0.4]]), deliberation_steps=2, rate_hz=20)
    said = []
    for step in steps:
        responder.watch(True, True, np.float32([0.01, 0.99] if step == "?" else [1, 0]))
        said.append(responder.respond(is_recovering=step == "r"))
    assert list(filter(None, said)) == expected


def test_a_flicker_of_a_known_cause_does_not_keep_a_failure_from_being_called_unknown():
    timing = AlarmTiming(reminder=100, revision=5, cause_memory=25, aftermath=150)
    steps, causes = [0, 2, *range(30, 50)], np.float32([[1, 0]] * 2 + [[0.01, 0.99]] * 20)
    alarms = AlarmFilter(timing, 1).alarms(steps, causes, np.ones(len(steps), bool))
    assert [cause_named(cause, ["jam"]) for _, cause in alarms] == ["jam", "unknown"]


def test_a_cause_can_be_left_out_of_the_simulated_logs(tmp_path):
    summary = simulate("insert", tmp_path, 3, seed=0, without=["tilted", "blocked", "offset"])
    assert (summary.logs, set(summary.failures)) == (3, {"part_moved"})
    assert "tilted" not in (tmp_path / "labels.csv").read_text()
