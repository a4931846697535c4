from dataclasses import replace

import numpy as np
import pytest

from regrasp.core.records import Log
from regrasp.core.roles import Role
from regrasp.ingest.copies.signature import find_overlaps, find_twins, signature_of
from tests.check.logs import arm_log, drop, edit, stream

FORCES = [f"wrench.force.{axis}" for axis in "xyz"]
ORIGINAL = arm_log(1, seconds=200)


def only_wrench(log, name="/wrench"):
    return Log(log.name, "csv", {name: log.streams["/wrench"]}, {name: ""}, {name: Role.SIGNAL})


def table_log(role=Role.SIGNAL, **columns):
    rows = len(next(iter(columns.values())))
    return Log("", "csv", {"t": stream(np.arange(rows) / 100, columns)}, {"t": ""}, {"t": role})


@pytest.mark.parametrize(
    "copy",
    [
        arm_log(1, seconds=200, day=3),
        only_wrench(ORIGINAL, "table"),
        edit(ORIGINAL, "/wrench", FORCES, lambda values: values.astype(np.float32)),
        drop(drop(only_wrench(ORIGINAL), "/wrench", 70, 200), "/wrench", 0, 55),
    ],
    ids=["restamped", "converted", "rounded", "a short cut"],
)
def test_a_copy_is_known_and_another_run_of_the_same_motion_is_not(copy):
    logs = {"original": ORIGINAL, "copy": copy, "other": arm_log(2, seconds=200)}
    twins = find_twins({name: signature_of(log) for name, log in logs.items()})
    assert twins == {"original": {"copy"}, "copy": {"original"}}


def test_two_cuts_of_a_recording_overlap_and_runs_that_replay_a_reference_do_not():
    noise = np.random.default_rng(0).normal(size=(6, 3000))
    logs = {"early": table_log(x=noise[0, :1800]), "late": table_log(x=noise[0, 1200:])}
    logs |= {f"replay{n}": table_log(reference=noise[1], x=noise[n]) for n in range(2, 6)}
    signatures = {name: signature_of(log) for name, log in logs.items()}
    assert not find_twins(signatures)
    assert find_overlaps(signatures) == {"early": {"late"}, "late": {"early"}}


def test_a_log_without_noise_is_known_by_its_content_whatever_its_columns_are_called():
    ramp = np.arange(500)
    first, same, other = table_log(a=ramp), table_log(b=ramp * 1.0), table_log(a=ramp + 1)
    assert signature_of(first).is_twin_of(signature_of(same))
    assert not signature_of(first).is_twin_of(signature_of(other))


@pytest.mark.parametrize("counts", [0.4, 0.7, 1, 2])
def test_sensors_that_flicker_among_a_few_values_make_no_twins(counts):
    readings = np.random.default_rng(0).normal(0, counts, (2, 400_000)).round()
    first, second = (signature_of(table_log(force=each)) for each in readings)
    assert not first.is_twin_of(second)


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_a_copy_with_fewer_decimals_is_known_among_many_runs_of_its_size(decimals):
    runs = np.sin(np.arange(300) / 30) + np.random.default_rng(0).normal(0, 0.1, (200, 2, 300))
    logs = {str(number): table_log(x=x, y=y) for number, (x, y) in enumerate(runs)}
    logs["copy"] = table_log(x=runs[7, 0].round(decimals), y=runs[7, 1].round(decimals))
    twins = find_twins({name: signature_of(log) for name, log in logs.items()})
    assert twins == {"7": {"copy"}, "copy": {"7"}}


def test_a_rounded_copy_of_a_smooth_log_is_known_by_its_clock_and_another_robot_on_it_is_not():
    time_s = np.cumsum(np.random.default_rng(0).uniform(0.009, 0.011, 500))

    def signature(time_s, x):
        streams = {"t": stream(time_s, {"x": x})}
        return signature_of(Log("", "csv", streams, {"t": ""}, {"t": Role.SIGNAL}))

    original = signature(time_s, np.sin(time_s))
    assert original.is_twin_of(signature(time_s, np.sin(time_s).round(2)))
    assert not original.is_twin_of(signature(time_s, np.cos(time_s)))
    assert not original.is_twin_of(signature(time_s * 1.01, np.sin(time_s).round(2)))


@pytest.mark.parametrize("period", [2, 3, 4, 7, 8, 16])
def test_a_counter_that_wraps_makes_no_twins(period):
    steps = np.arange(500)
    first, second = (table_log(beat=steps % period, x=steps * slope) for slope in (1, 2))
    assert not signature_of(first).is_twin_of(signature_of(second))


def test_replayed_commands_make_no_twins():
    commands = np.random.default_rng(0).normal(size=2000)
    first = table_log(Role.COMMAND, x=commands)
    later = replace(first, streams={"t": stream(np.arange(2000) / 100, {"x": commands}, day=1)})
    assert not signature_of(first).is_twin_of(signature_of(later))
