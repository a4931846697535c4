"""Faults that the delay of arrival gives away. The arm stands still, so motion is of no help."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

import regrasp
from regrasp.align.clocks import correct_clocks
from regrasp.core.records import LOG_TIME, STAMP
from regrasp.profile.schema import Profile
from tests.align.arm import START_NS, arm_log
from tests.align.plant import delayed, error_ms, profile, with_times

IMU, JOINTS, POSE = "/imu", "/joint_states", "/tool_pose"


@pytest.fixture(scope="module")
def log():
    return arm_log(JOINTS, IMU, POSE, seconds=6, still=True)


def faults(clocks):
    return [(each.stream, each.kind) for each in clocks.findings]


def seconds(log, stream):
    return (log.times(stream) - START_NS) / 1e9


def test_true_stamps_are_left_as_they_are(log):
    clocks = correct_clocks(log, Profile())
    assert not clocks.findings
    assert not any(error_ms(clocks, log, stream).any() for stream in log.streams)


@pytest.mark.parametrize("late_s", [0.08, 4.2, -3.5, 3600, -1.6e9])
def test_a_constant_offset_is_found_and_taken_out(log, late_s):
    clocks = correct_clocks(delayed(log, IMU, late_s), Profile())
    assert faults(clocks) == [(IMU, "clock_offset")]
    assert clocks.findings[0].value == pytest.approx(late_s, abs=0.002)
    assert np.abs(error_ms(clocks, log, IMU)).max() < 2


def test_stamps_that_may_be_early_or_merely_slow_are_reported_and_left(log):
    clocks = correct_clocks(delayed(log, IMU, -0.2), Profile())
    [finding] = clocks.findings
    assert (finding.stream, finding.kind, finding.severity) == (IMU, "clock_offset", "info")
    assert finding.value == pytest.approx(-0.2, abs=0.005)
    assert error_ms(clocks, log, IMU) == pytest.approx(-200)


def test_the_streams_of_a_second_computer_move_together(log):
    clocks = correct_clocks(delayed(delayed(log, IMU, 7.5), POSE, 7.5), Profile())
    assert faults(clocks) == [(IMU, "clock_offset"), (POSE, "clock_offset")]
    errors_ms = [error_ms(clocks, log, stream).mean() for stream in (IMU, POSE)]
    assert errors_ms[0] == pytest.approx(errors_ms[1], abs=0.05)
    assert abs(errors_ms[0]) < 3


@pytest.mark.parametrize("ppm", [-180, 25])
def test_drift_is_measured_within_10_ppm(ppm):
    log = arm_log("/commands", seconds=600, still=True)
    clocks = correct_clocks(delayed(log, "/commands", drift_ppm=ppm), Profile())
    assert faults(clocks) == [("/commands", "clock_drift")]
    assert clocks.findings[0].value == pytest.approx(ppm, abs=1)
    assert np.abs(error_ms(clocks, log, "/commands")).max() < 2


@pytest.mark.parametrize("size_s", [-0.05, -2.0, 0.3, -86_400, 1e8])
@pytest.mark.parametrize("at_s", [0.4, 4.0])
def test_a_jump_is_found_at_its_instant_and_taken_out(log, size_s, at_s):
    is_after = seconds(log, IMU) > at_s
    clocks = correct_clocks(delayed(log, IMU, size_s * is_after), Profile())
    assert faults(clocks) == [(IMU, "clock_jump")]
    assert clocks.findings[0].start_ns == log.times(IMU)[is_after][0]
    assert clocks.findings[0].value == pytest.approx(size_s, abs=0.001)
    assert np.abs(error_ms(clocks, log, IMU)).max() < 1


@pytest.mark.parametrize("lasting_s", [0.1, 0.5, 2])
@pytest.mark.parametrize("size_s", [-0.5, 0.5])
def test_a_clock_that_jumps_and_returns_has_two_jumps(log, size_s, lasting_s):
    is_off = np.abs(seconds(log, IMU) - 3) < lasting_s / 2
    clocks = correct_clocks(delayed(log, IMU, size_s * is_off), Profile())
    assert [each.value for each in clocks.findings] == pytest.approx([size_s, -size_s], abs=0.002)
    assert np.abs(error_ms(clocks, log, IMU)).max() < 2


def test_a_clock_that_is_set_soon_after_boot_is_trusted_from_then_on(log):
    clocks = correct_clocks(delayed(log, IMU, -1.6e9 * (seconds(log, IMU) < 2)), Profile())
    assert faults(clocks) == [(IMU, "clock_jump")]
    assert np.abs(error_ms(clocks, log, IMU)).max() < 1


@pytest.mark.parametrize("rows", [slice(None), slice(0, 300), slice(500, None, 7)])
@pytest.mark.parametrize("stamp_ns", [0, 5 * 10**9])
def test_receive_times_stand_in_for_zero_or_stuck_stamps(log, rows, stamp_ns):
    stamps = log.times(IMU, STAMP).copy()
    stamps[rows] = stamp_ns
    clocks = correct_clocks(with_times(log, IMU, STAMP, stamps), Profile())
    assert faults(clocks) == [(IMU, "clock_jump")]
    assert clocks.findings[0].value == len(stamps[rows])
    assert np.abs(error_ms(clocks, log, IMU)).max() < 15


@pytest.mark.parametrize("pace", [1, 0.37, 2.5])
def test_simulated_time_is_put_on_the_wall_clock(log, pace):
    faulty = log
    for stream in log.streams:
        simulated_ns = (log.times(stream, STAMP) - START_NS) * pace + 12e9
        faulty = with_times(faulty, stream, STAMP, simulated_ns.astype(np.int64))
    clocks = correct_clocks(faulty, Profile())
    errors_ms = np.concatenate([error_ms(clocks, log, stream) for stream in log.streams])
    assert np.abs(errors_ms).max() < 2
    assert np.ptp(errors_ms) < 1
    assert any("simulated time" in each.message for each in clocks.findings) == (pace != 1)


def test_a_simulator_whose_pace_varies_is_followed(log):
    time_s = (log.times(IMU, STAMP) - START_NS) / 1e9
    simulated_ns = (0.6 * time_s + 0.15 * np.sin(time_s)) * 1e9
    clocks = correct_clocks(with_times(log, IMU, STAMP, simulated_ns.astype(np.int64)), Profile())
    assert np.quantile(np.abs(error_ms(clocks, log, IMU)), 0.9) < 5


@pytest.mark.parametrize("network", ["stall", "slower", "batches"])
def test_a_bad_network_is_no_fault_of_the_clock(log, network):
    time_s = seconds(log, IMU)
    arrival_s = {
        "stall": np.where((time_s > 2) & (time_s < 3.5), 3.5, time_s),
        "slower": time_s + 0.08 * (time_s > 3),
        "batches": np.ceil(time_s * 5) / 5,
    }[network]
    slow = with_times(log, IMU, LOG_TIME, START_NS + (arrival_s * 1e9).astype(np.int64))
    clocks = correct_clocks(slow, Profile())
    assert not clocks.findings
    assert not error_ms(clocks, log, IMU).any()


ANY_NS = st.one_of(
    st.integers(0, 10**9), st.integers(0, 2 * 10**18), st.sampled_from([0, START_NS])
)


@pytest.mark.filterwarnings("error", "default::ResourceWarning")
@given(st.lists(st.tuples(ANY_NS, ANY_NS), min_size=1, max_size=80))
def test_any_times_at_all_give_a_time_for_each_row_and_a_storable_lineage(log, times):
    arrival_ns, stamp_ns = np.array(sorted(times)).T
    odd = replace(log, streams={name: table[: len(times)] for name, table in log.streams.items()})
    odd = with_times(with_times(odd, IMU, LOG_TIME, arrival_ns), IMU, STAMP, stamp_ns)
    clocks = correct_clocks(odd, Profile())
    assert clocks.times[IMU].shape == stamp_ns.shape
    assert clocks.times[IMU].dtype == np.int64
    json.dumps([asdict(each) for each in clocks.corrections + clocks.findings], allow_nan=False)


def test_a_profile_fixes_a_correction(log):
    stated = profile(clocks={IMU: {"late_s": -0.25, "drift_ppm": 900}})
    clocks = correct_clocks(delayed(log, IMU, -0.25, 900), stated)
    assert np.abs(error_ms(clocks, log, IMU)).max() < 0.001
    assert not clocks.findings
    assert [(each.method, each.late_s) for each in clocks.corrections if each.applied] == [
        ("profile", -0.25)
    ]


@pytest.mark.parametrize("settings", [{"correct": False}, {"clocks": {IMU: {"correct": False}}}])
def test_a_forbidden_correction_is_reported_and_not_applied(log, settings):
    clocks = correct_clocks(delayed(log, IMU, 2), profile(**settings))
    assert error_ms(clocks, log, IMU) == pytest.approx(2000)
    assert "forbids" in clocks.findings[0].message
    assert not any(each.applied for each in clocks.corrections)


def test_a_correction_cannot_be_both_fixed_and_forbidden():
    with pytest.raises(ValidationError, match="Drop one"):
        profile(clocks={IMU: {"late_s": 0.1, "correct": False}})


@pytest.mark.parametrize(
    "name", ["drill_wrench", "pr2_joint_states", "tilt_laser", "turtlesim_bz2", "watercan"]
)
def test_a_clean_public_bag_gets_no_correction(public_data, name):
    clocks = correct_clocks(regrasp.read(public_data / f"logs/ros1/{name}.bag"), Profile())
    assert not clocks.findings
    assert not any(each.applied for each in clocks.corrections)
