from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regrasp.check.log_checks import MOST_ALIKE, check_log
from regrasp.core.records import Log
from regrasp.core.roles import Role
from regrasp.core.schemas import FIGURES
from regrasp.profile.model_inputs import input_channels
from regrasp.profile.schema import Profile
from tests.check.logs import (
    arm_log,
    assert_span,
    at,
    drop,
    during,
    edit,
    findings_of,
    only,
    stream,
    whole_episode,
    with_stream,
)

FORCES = ["wrench.force.x", "wrench.force.y", "wrench.force.z"]


def hold(values):
    return values[0]


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("rest", [None, (3, 7), (0, 4), (5, 10), (0, 10)])
def test_a_robot_that_moves_or_rests_has_no_findings(rest, noise):
    assert findings_of(arm_log(rest=rest, noise=noise)) == []


def test_a_collision_is_no_defect():
    log = edit(arm_log(), "/wrench", FORCES, lambda v: v + 400 * np.hanning(len(v)), 5, 5.05)
    assert findings_of(log) == []


@given(st.floats(1, 6), st.floats(0.2, 3))
def test_a_gap_is_found_with_its_span_and_length(start, length):
    gap = only(findings_of(drop(arm_log(), "/wrench", start, start + length)), "gap", "/wrench")
    assert_span(gap, start, start + length)
    assert gap.value == pytest.approx(length, abs=0.011)
    assert gap.severity == ("error" if gap.value >= 0.5 else "warning")


def test_a_sensor_that_stops_for_good_is_a_gap_to_the_end():
    gap = only(findings_of(drop(arm_log(), "/wrench", 6, 10)), "gap", "/wrench")
    assert gap.severity == "error"
    assert_span(gap, 6, 10)


def test_empty_cells_of_one_column_are_a_gap_that_names_it():
    log = arm_log()
    table = log.streams["/wrench"]
    holed = pa.array(table["wrench.force.y"].to_numpy(), mask=during(log, "/wrench", 2, 4))
    log = with_stream(log, "/wrench", table.set_column(3, "wrench.force.y", holed))
    assert "wrench.force.y" in only(findings_of(log), "gap", "/wrench").message


def test_a_pause_between_episodes_is_only_a_note():
    log = drop(arm_log(), "/wrench", 4, 6)
    whole = whole_episode(log)
    episodes = [replace(whole, end_ns=at(3.995)), replace(whole, episode_id="2", start_ns=at(6))]
    assert only(findings_of(log, episodes=episodes), "gap", "/wrench").severity == "info"


def test_messages_delivered_in_batches_or_on_events_have_no_gaps():
    rng = np.random.default_rng(0)
    batches = np.repeat(np.arange(0, 10, 0.15), 30) + np.tile(np.arange(30) * 1e-5, 67)
    log = with_stream(arm_log(), "/imu", stream(batches, {"gyro": rng.normal(size=2010)}), Role.IMU)
    events = np.sort(rng.uniform(0, 10, 15))
    log = with_stream(log, "/events", stream(events, {"data": np.arange(15)}), Role.SIGNAL)
    assert findings_of(log) == []


def test_many_short_gaps_are_summed_up():
    log = arm_log(seconds=40)
    for start in range(1, 35):
        log = drop(log, "/wrench", start, start + 0.15)
    findings = findings_of(log)
    assert len(findings) == MOST_ALIKE + 1
    assert findings[-1].message.startswith(f"{34 - MOST_ALIKE} more")


def test_repeated_stamps_are_counted():
    log = edit(arm_log(), "/joint_states", ["stamp_ns"], hold, 2, 2.2)
    repeated = only(findings_of(log), "duplicate_time", "/joint_states")
    assert repeated.value == 19
    assert_span(repeated, 2, 2.2)


def test_stamps_of_zero_are_left_to_alignment():
    assert findings_of(edit(arm_log(), "/wrench", ["stamp_ns"], lambda v: 0)) == []


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_values_are_counted_and_named(bad):
    log = edit(arm_log(), "/wrench", ["wrench.force.y"], lambda v: bad, 4, 4.1)
    found = only(findings_of(log), "non_finite", "/wrench")
    assert (found.severity, found.value) == ("error", 20)
    assert "wrench.force.y" in found.message
    assert_span(found, 4, 4.1)


def test_a_channel_that_is_never_measured_or_is_excluded_spoils_nothing():
    unmeasured = edit(arm_log(), "/wrench", ["wrench.force.y"], lambda v: np.nan)
    assert only(findings_of(unmeasured), "non_finite", "/wrench").severity == "info"
    log = edit(arm_log(), "/wrench", ["wrench.force.y"], lambda v: np.nan, 4, 5)
    profile = Profile.model_validate({"streams": {"/wrench": {"exclude": ["*.y"]}}})
    assert only(findings_of(log, profile=profile), "non_finite", "/wrench").severity == "warning"


@pytest.mark.parametrize(
    ("name", "channels", "start", "end", "noise"),
    [
        ("/wrench", FORCES, 4, 6, 1),
        ("/wrench", FORCES, 4, 6, 0),
        ("/wrench", FORCES, 7, 10, 1),
        ("/wrench", FORCES, 5, 10, 0),
        ("/wrench", FORCES, 0, 2, 1),
        ("/wrench", FORCES[:1], 4, 5, 1),
        ("/joint_states", ["position.elbow"], 4, 6, 1),
        ("/joint_states", ["position.elbow"], 7, 10, 1),
        ("/joint_states", ["position.elbow", "velocity.elbow"], 4, 6, 1),
    ],
)
def test_a_frozen_sensor_is_found(name, channels, start, end, noise):
    log = edit(arm_log(noise=noise), name, channels, hold, start, end)
    frozen = only(findings_of(log), "frozen", name)
    assert frozen.severity == "error"
    assert_span(frozen, start, end)


def test_a_force_sensor_that_freezes_while_the_robot_rests_is_still_frozen():
    log = edit(arm_log(rest=(2, 8)), "/wrench", FORCES, hold, 4, 6)
    assert_span(only(findings_of(log), "frozen", "/wrench"), 4, 6)


def test_a_driver_that_falls_back_to_zeros_is_frozen():
    log = edit(arm_log(), "/wrench", FORCES, lambda v: 0, 4, 6)
    assert_span(only(findings_of(log), "frozen", "/wrench"), 4, 6)


def test_encoder_counts_and_untouched_taxels_are_not_frozen():
    rng = np.random.default_rng(0)
    now = np.arange(0, 10, 0.002)
    angle = np.sin(np.clip(now, 2, 8)) + rng.normal(0, 2e-4, len(now)) * (np.sin(now) > 0)
    touch = np.where((now > 3) & (now < 6), rng.normal(5, 0.1, len(now)), 0)
    log = with_stream(arm_log(), "/arm", stream(now, {"q0": np.round(angle, 3)}), Role.JOINTS)
    log = with_stream(log, "/skin", stream(now, {"data.0": touch}), Role.TACTILE)
    assert findings_of(log) == []


def test_a_clipped_collision_is_a_warning_with_the_limit():
    def clipped(values):
        return np.minimum(values + 80 * np.hanning(len(values)), 50)

    log = edit(arm_log(), "/wrench", FORCES[:1], clipped, 4, 6)
    found = only(findings_of(log), "saturation", "/wrench")
    assert (found.severity, found.value) == ("warning", 50)
    assert at(4) < found.start_ns < at(5) < found.end_ns < at(6)


@pytest.mark.parametrize(
    ("channels", "start", "end"),
    [
        (["position.elbow"], 0, 10),
        (["velocity.elbow"], 0, 10),
        (["position.elbow", "velocity.elbow"], 0, 10),
        (["position.elbow"], 4, 10),
        (["position.elbow"], 3, 6),
    ],
)
def test_degrees_among_radians_are_found(channels, start, end):
    log = edit(arm_log(), "/joint_states", channels, np.degrees, start, end)
    found = only(findings_of(log), "unit_mismatch", "/joint_states")
    assert (found.severity, found.value) == ("error", pytest.approx(57.3, abs=0.1))
    assert channels[0] in found.message
    assert_span(found, start, end)


def test_noise_is_no_switch_to_degrees():
    now, random = np.arange(0, 20, 0.01), np.random.default_rng(0)
    noise = {f"position.{joint}": random.normal(0, 1, len(now)) for joint in "abc"}
    found = findings_of(with_stream(arm_log(), "/arm", stream(now, noise), Role.JOINTS))
    assert "unit_mismatch" not in [finding.kind for finding in found]


def test_declared_degrees_and_spinning_wheels_are_no_mismatch():
    log = edit(arm_log(), "/joint_states", ["position.elbow"], np.degrees)
    profile = Profile.model_validate({"streams": {"/joint_states": {"units": {"*elbow": "deg"}}}})
    assert findings_of(log, profile=profile) == []
    now = np.arange(0, 10, 0.01)
    spinning = {"position.left": 5 * now, "position.front_wheel": 30 * now, "position.pan": now / 9}
    assert findings_of(with_stream(arm_log(), "/base", stream(now, spinning), Role.JOINTS)) == []


def test_an_imu_in_g_is_found():
    now = np.arange(0, 10, 0.01)
    readings = np.random.default_rng(0).normal([0, 0, 1], 0.02, (len(now), 3)).T
    columns = {
        f"linear_acceleration.{axis}": values for axis, values in zip("xyz", readings, strict=True)
    }
    log = with_stream(arm_log(), "/imu", stream(now, columns), Role.IMU, "sensor_msgs/msg/Imu")
    assert only(findings_of(log), "unit_mismatch", "/imu").value == pytest.approx(1 / 9.81)


cells = st.one_of(st.none(), st.floats(), st.sampled_from([0.0, 1.0]))
NAMES = [
    "position.a",
    "velocity.a",
    "force",
    "width",
    "height",
    "k.0",
    "brightness",
    "contrast",
    "motion",
]


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.lists(cells, min_size=9, max_size=9)),
        min_size=1,
        max_size=30,
    ),
    st.sampled_from([Role.JOINTS, Role.RGB, Role.SIGNAL, Role.CALIBRATION, Role.TF]),
)
@pytest.mark.filterwarnings("error", "default::ResourceWarning")
def test_any_values_are_checked_without_failing(rows, role):
    columns = {
        name: pa.array([row[i] for _, row in rows], pa.float64()) for i, name in enumerate(NAMES)
    }
    table = stream(np.cumsum([step for step, _ in rows]) / 10, columns)
    log = Log(
        "odd",
        "csv",
        {"s": table, "empty": table[:0]},
        {"s": "", "empty": ""},
        {"s": role, "empty": role},
    )
    checked = check_log(log, [whole_episode(log)], [], Profile())
    assert checked.figures.schema == FIGURES
    assert all(finding.start_ns <= finding.end_ns for finding in checked.findings)
    assert all(np.isfinite(finding.value) for finding in checked.findings)


@pytest.mark.parametrize("spelling", ["wrench.force.*", "Wrench.Force.*", "wrench.force.[xyz]"])
@pytest.mark.parametrize(("key", "severity"), [("channels", "error"), ("exclude", "warning")])
def test_a_defect_quarantines_just_if_models_see_its_channel(key, severity, spelling):
    log = drop(arm_log(), "/wrench", 4, 6)
    profile = Profile.model_validate({"streams": {"/wrench": {key: [spelling]}}})
    assert (("/wrench", FORCES[0]) in input_channels(log, profile)) == (severity == "error")
    assert only(findings_of(log, profile=profile), "gap", "/wrench").severity == severity
