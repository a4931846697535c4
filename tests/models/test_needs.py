"""A model refuses what it cannot score, and says where it was blind."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from regrasp.align.grid import hold_signals
from regrasp.core.errors import RegraspError
from regrasp.core.signals import to_wide
from regrasp.registry.pyfunc import TableModel
from tests.models.examples import PROFILE, S, log_of

pytestmark = pytest.mark.slow


def with_wrench(change, cause="jam", name="/wrench"):
    log = log_of(100, cause)
    streams = {stream: table for stream, table in log.streams.items() if stream != "/wrench"}
    if (table := change(log.streams["/wrench"])) is not None:
        streams[name] = table
    return replace(log, streams=streams, roles=log.roles | {name: log.roles["/wrench"]})


def values(function, channels=("force.z", "force.x")):
    def change(table):
        time_s = table["log_time_ns"].to_numpy() / S
        changed = {name: function(table[name].to_numpy(), time_s) for name in channels}
        return pa.table(table.to_pydict() | changed)

    return change


def without_seconds(start_s, end_s):
    return lambda table: table.filter(
        ~np.isin(table["log_time_ns"].to_numpy() // S, range(start_s, end_s))
    )


@pytest.fixture(scope="module")
def timed(model):
    """A release tells training each stream's rate, which these examples cannot."""
    return replace(model, needs=replace(model.needs, rates_hz={"/wrench": (74.0, 76.0)}))


UNSCORABLE = {
    "renamed": (with_wrench(lambda table: table, name="/ft"), "no /wrench:force.*instead: /ft:"),
    "absent": (with_wrench(lambda table: None), "no /wrench:force"),
    "all NaN": (with_wrench(values(lambda force, _: force * np.nan)), "no valid values in /wrench"),
    "constant": (with_wrench(values(lambda force, _: force * 0 + 5)), "one constant value"),
    "in kN": (with_wrench(values(lambda force, _: force / 1000)), "another unit"),
    "in mN": (with_wrench(values(lambda force, _: force * 1000)), "another unit"),
    "too slow": (with_wrench(lambda table: table.take(np.arange(0, 600, 15))), "comes at [45]"),
}


def test_channels_in_another_letter_case_are_scored_alike_unless_two_could_be_meant(timed):
    def upper(table):
        return table.rename_columns({"force.z": "FORCE.Z", "force.x": "Force.X"})

    def twice(table):
        return upper(table).append_column("Force.z", table["force.x"])

    found, expected = timed.predict(with_wrench(upper)), timed.predict(log_of(100, "jam"))
    assert found.alarms == expected.alarms != ()
    with pytest.raises(RegraspError, match=r"has no /wrench:force\.z"):
        timed.predict(with_wrench(twice))


@pytest.mark.parametrize(("log", "cause"), UNSCORABLE.values(), ids=UNSCORABLE)
def test_a_log_that_cannot_be_scored_is_refused_with_the_cause(timed, log, cause):
    with pytest.raises(RegraspError, match=f"run-100 cannot be scored.*{cause}"):
        timed.predict(log)
    with pytest.raises(RegraspError, match="cannot be scored"):
        TableModel(timed).predict(to_wide(hold_signals(log, PROFILE)).to_pandas())


def test_a_fifth_of_the_rate_is_refused_though_it_nearly_fills_the_grid(timed):
    with pytest.raises(RegraspError, match=r"comes at 15.* learned it at 75 Hz"):
        timed.predict(with_wrench(lambda table: table.take(np.arange(0, 600, 5))))


@pytest.mark.parametrize(("start_s", "end_s"), [(0, 2), (3, 5), (6, 8)])
def test_the_span_in_which_a_needed_stream_is_missing_is_marked(timed, start_s, end_s):
    log = with_wrench(without_seconds(start_s, end_s))
    [blind] = timed.predict(log).blind
    assert blind.stream == "/wrench"
    assert (blind.start_ns / S, blind.end_ns / S) == pytest.approx((start_s, end_s), abs=0.15)
    table = to_wide(hold_signals(log, PROFILE)).to_pandas()
    is_blind = TableModel(timed).predict(table)["blind"] == "/wrench"
    assert is_blind.sum() == pytest.approx(40, abs=3)


def test_no_ordinary_log_is_refused_or_blind(timed):
    causes = [None, "jam", "drop", "rattle"] * 10
    assert not [
        x for n, cause in enumerate(causes) for x in timed.predict(log_of(300 + n, cause)).blind
    ]


@pytest.mark.parametrize("stuck_at", [None, 500.0], ids=["stilled", "saturated"])
def test_a_failure_that_stills_or_saturates_a_channel_raises_its_alarm(timed, stuck_at):
    def stick(force, time_s):
        return np.where(time_s > 4, stuck_at or force[time_s.searchsorted(4)], force)

    prediction = timed.predict(with_wrench(values(stick, ["force.x"]), cause=None))
    alarm = next(alarm for alarm in prediction.alarms if alarm.time_ns > 4 * S)
    assert alarm.time_ns < 5 * S
    assert (alarm.cause, alarm.channels[0], prediction.blind) == ("unknown", "/wrench:force.x", ())
