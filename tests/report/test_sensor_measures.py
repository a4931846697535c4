import numpy as np
import pytest
from scipy.signal import lfilter

from regrasp.core.errors import UsageError
from regrasp.report.friction import JointRows, estimate_friction
from regrasp.report.pairing import Pairing
from regrasp.report.sensor_statistics import ChannelFigures, Samples


def sampled(values, rate_hz, late_s=0.0):
    stamps_ns = np.arange(len(values)) * round(1e9 / rate_hz)
    return Samples(values, stamps_ns + np.round(late_s * 1e9).astype(np.int64), stamps_ns)


def test_a_filtered_sensor_shows_its_noise_at_a_slower_rate():
    values = lfilter([0.2], [1, -0.8], np.random.default_rng(0).standard_normal(20_000))
    figures = ChannelFigures.of(sampled(values, 500))
    assert figures.noise_at(20) == pytest.approx(values.std(), rel=0.05)
    assert figures.noise_at(500) < values.std() / 2


def test_neither_bursts_nor_a_pause_change_the_rate():
    time_ns = np.arange(1000) // 5 * 50_000_000 + (np.arange(1000) >= 500) * 600 * 10**9
    figures = ChannelFigures.of(Samples(np.zeros(1000), time_ns, time_ns))
    assert figures.rate_hz == pytest.approx(100, rel=0.01)


def test_a_clock_that_drifts_is_no_jitter():
    late_s = np.linspace(0.04, 0.02, 5000) + np.random.default_rng(0).exponential(2e-4, 5000)
    found = ChannelFigures.of(sampled(np.zeros(5000), 30, late_s)).statistics(30)
    assert (found.latency_s, found.jitter_s) == pytest.approx((0.0302, 2e-4), rel=0.06)


@pytest.mark.parametrize(("dry", "viscous"), [(2.0, 0.7), (0.0, 0.0)])
def test_friction_is_told_from_inertia_gravity_and_knocks(dry, viscous):
    random, t = np.random.default_rng(0), np.arange(4000) / 100
    position = np.sin(t) + 0.3 * np.sin(2.7 * t)
    velocity = np.cos(t) + 0.81 * np.cos(2.7 * t)
    loads = 3 * (-np.sin(t) - 2.187 * np.sin(2.7 * t)) + 40 * np.cos(position)
    errors = random.normal(0, 0.5, len(t)) + 50 * (random.random(len(t)) < 0.03)
    effort = dry * np.sign(velocity) + viscous * velocity + loads + errors
    effort, velocity, position = (sampled(own, 100) for own in (effort, velocity, position))
    found = estimate_friction([JointRows.of(effort, velocity, [velocity], [position])])
    assert (found.dry, found.viscous) == pytest.approx((dry, viscous), abs=0.1)
    assert found.is_clear == bool(dry)


def test_a_channel_is_paired_by_its_name_then_a_pattern_then_its_stream():
    pairing = Pairing.parse(["/ft=ft", "/ft:force.*=ft:f_*", "/ft:force.z = ft:load"], [])
    channels = "/ft:force.z", "/ft:force.x", "/ft:torque.x", "/imu:x"
    assert [*map(pairing.counterpart, channels)] == ["ft:load", "ft:f_x", "ft:torque.x", "/imu:x"]


@pytest.mark.parametrize(
    ("matches", "scales", "message"),
    [
        (["a:x"], [], "pairs nothing"),
        (["a:*=b:y"], [], "on each side"),
        (["a:x=b:z"], [], 'B has no "b:z"'),
        (["c:*=b:*"], [], 'A has no "c:'),
        ([], ["b:y=nan"], "gives no factor"),
        ([], ["b:y=0"], "gives no factor"),
        ([], ["a:x=2"], 'B has no "a:x"'),
    ],
)
def test_a_pairing_that_would_do_nothing_is_refused(matches, scales, message):
    with pytest.raises(UsageError, match=message):
        Pairing.parse(matches, scales).check("A", ["a:x"], "B", ["b:y"])
