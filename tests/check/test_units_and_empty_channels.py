from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from regrasp.check.dataset import CheckedDataset
from regrasp.check.findings import run_checks
from regrasp.core.records import Log
from regrasp.core.roles import Role
from regrasp.profile.schema import Profile
from tests.check.logs import NO_PROFILE, curate, stream

NOW = np.arange(200) / 25
POSITIONS = ("position_x", "position_y", "position_z")
ANGLES = ("joint_1", "joint_2", "joint_3")
FORCES = ("force_x", "force_y", "force_z")


def table_log(seed, **changed):
    random = np.random.default_rng(seed)

    def wave(level, size):
        return level + size * np.sin(NOW + random.uniform(0, 6)) + random.normal(0, size / 200, 200)

    columns = {name: wave(0.4, 0.2) for name in POSITIONS} | {name: wave(3, 2) for name in FORCES}
    columns["speed"] = wave(0, 1)
    columns |= {name: wave(0.4, 0.2) for name in ANGLES}
    columns |= {name: change(columns[name]) for name, change in changed.items()}
    tables = {"table": stream(NOW + 60 * seed, columns)}
    return Log(str(seed), "csv", tables, {"table": ""}, {"table": Role.SIGNAL})


def findings_across(count, odd, channels, change, profile=NO_PROFILE):
    """By log. The first `odd` of `count` logs are changed."""
    changes = dict.fromkeys(channels, change)
    logs = [table_log(seed, **(changes if seed < odd else {})) for seed in range(count)]
    found = run_checks(CheckedDataset(curate(logs, profile=profile), profile))
    return {int(log_id): finding for log_id, finding in found}


@pytest.mark.parametrize(("channels", "factor"), [(POSITIONS, 1000), (ANGLES, 180 / np.pi)])
@pytest.mark.parametrize(("count", "odd"), [(2, 1), (8, 4), (9, 5)])
def test_both_halves_of_an_even_split_of_units_are_errors(count, odd, channels, factor):
    found = findings_across(count, odd, channels, lambda values: values * factor)
    assert {(own.kind, own.severity) for own in found.values()} == {("unit_mismatch", "error")}
    factors = [found[seed].value for seed in range(count)]
    assert factors == pytest.approx([factor] * odd + [1 / factor] * (count - odd))


@pytest.mark.parametrize(
    ("channels", "factor"),
    [(POSITIONS[:1], 1e-3), (ANGLES, np.pi / 180), (FORCES, 1e-3), (["speed"], 1e-3)],
)
def test_one_log_that_is_too_small_is_found(channels, factor):
    found = findings_across(6, 1, channels, lambda values: values * factor)
    assert {seed: own.value for seed, own in found.items()} == {0: pytest.approx(factor)}


@pytest.mark.parametrize("odd", [1, 4])
def test_a_robot_at_rest_is_in_no_other_unit(odd):
    random = np.random.default_rng(0)
    assert not findings_across(8, odd, ["speed"], lambda _: random.normal(0, 1e-3, 200))


@pytest.mark.parametrize("empty", [np.full(200, np.nan), pa.nulls(200, pa.float64())])
@pytest.mark.parametrize("channels", [FORCES, FORCES[:1]])
def test_a_sensor_without_numbers_in_one_log_is_an_error(channels, empty):
    [(seed, found)] = findings_across(4, 1, channels, lambda _: empty).items()
    assert (seed, found.kind, found.severity) == (0, "non_finite", "error")
    assert found.value == len(channels)


def test_what_no_log_measures_or_no_model_sees_quarantines_nothing():
    assert not findings_across(4, 4, FORCES, lambda values: values * np.nan)
    profile = Profile.model_validate({"streams": {"table": {"exclude": ["force_*"]}}})
    found = findings_across(4, 1, FORCES, lambda values: values * np.nan, profile)
    assert found[0].severity == "warning"


@pytest.mark.parametrize(
    ("channels", "factor", "cause"),
    [(FORCES, 1e6, "counts for"), (FORCES, 1e-6, "newtons for"), (POSITIONS, 100, "cm for m")],
)
def test_counts_and_centimetres_are_named(channels, factor, cause):
    [(log, finding)] = findings_across(4, 1, channels, lambda values: values * factor).items()
    assert (log, finding.value) == (0, pytest.approx(factor))
    assert cause in finding.message


def test_a_heavy_load_is_no_other_unit_unless_every_axis_grows():
    assert not findings_across(6, 1, FORCES[2:], lambda values: values * 60)
    [found] = findings_across(6, 1, FORCES, lambda values: values * 100).values()
    assert (found.kind, found.value) == ("unit_mismatch", 100)


def test_the_only_two_currents_prove_a_unit_together():
    def currents(seed, factor):
        table = table_log(seed).streams["table"]
        columns = {f"current_{side}": table[f"force_{side}"].to_numpy() * factor for side in "xy"}
        return replace(table_log(seed), streams={"table": stream(NOW + 60 * seed, columns)})

    logs = [currents(seed, 1 if seed else 1e-3) for seed in range(4)]
    found = run_checks(CheckedDataset(curate(logs), NO_PROFILE))
    assert [(log_id, finding.kind) for log_id, finding in found] == [("0", "unit_mismatch")]


def test_the_one_log_in_which_the_robot_moves_is_in_no_other_unit():
    def at_rest(values):
        return np.random.default_rng(0).normal(0, 3e-4, len(values))

    assert findings_across(6, 5, ANGLES, at_rest) == {}


def test_an_axis_that_holds_only_noise_is_found_in_thousandths():
    def noise(seed, factor):
        return lambda _: factor * np.random.default_rng(seed).normal(0, 0.1, len(NOW))

    logs = [table_log(seed, force_x=noise(seed, 1 if seed else 1000)) for seed in range(6)]
    found = run_checks(CheckedDataset(curate(logs), NO_PROFILE))
    assert [(log_id, finding.value) for log_id, finding in found] == [("0", 1000)]
