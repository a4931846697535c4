import pyarrow as pa
import pytest

from regrasp.core.records import Log
from regrasp.core.roles import Role
from regrasp.ingest.labels.takeovers import doubtful_takeovers, takeovers_in
from regrasp.ingest.reader import find_logs, read
from regrasp.profile.labels import LabelSettings
from regrasp.profile.load import parse_profile
from regrasp.profile.model_inputs import input_channels
from tests.ingest.containers.writing import episode_rows, save_table, v2_table, write_v2

S = 10**9


def log_of(stream, **columns):
    """A row each second."""
    times = [row * S for row in range(len(next(iter(columns.values()))))]
    table = pa.table({"log_time_ns": times, "stamp_ns": times, **columns})
    return Log("run", "mcap", {stream: table}, {}, {stream: Role.SIGNAL})


def spans_s(log, takeover=None):
    labels = takeovers_in(log, LabelSettings(takeover=takeover))
    return [(round(label.start_ns / S, 2), round(label.end_ns / S, 2)) for label in labels]


@pytest.mark.parametrize("flag", [[0, 1, 2, 0, 1], ["off", "on", "on", "off", "on"]])
@pytest.mark.parametrize("reference", ["/manual", "/manual:data", "data"])
def test_a_flag_is_on_until_its_next_message(flag, reference):
    log = log_of("/manual", **{"header.seq": range(5), "data": flag})
    assert spans_s(log, reference) == [(1, 3), (4, 4)]


def test_a_joystick_is_in_use_until_it_has_rested_for_a_second():
    axes = {"axes.0": [0, 0.4, 0, 0, float("nan"), 0, 0], "buttons.0": [0, 0, 1, 0, 0, 1, 0]}
    log = log_of("/joy", **axes, **{"header.seq": range(7)})
    assert spans_s(log, "/joy") == [(1, 3), (5, 6)]
    assert spans_s(log, "/joy:buttons.0") == [(2, 3), (5, 6)]
    assert spans_s(log) == []


def test_a_trigger_that_rests_at_one_is_pointed_out():
    log, settings = log_of("/joy", a=[1.0] * 5, b=[0] * 5), LabelSettings(takeover="/joy")
    [finding] = doubtful_takeovers(log, settings, takeovers_in(log, settings))
    assert '"/joy:b"' in finding.message


@pytest.mark.parametrize("name", ["intervention", "complementary_info.is_intervention"])
def test_lerobots_intervention_is_a_takeover_and_no_input(tmp_path, name):
    write_v2(tmp_path, [6])
    flag = {name: [False, False, True, True, False, False]}
    save_table(v2_table(tmp_path, 0), episode_rows(0, 0, 6, **flag))
    log = read(find_logs(tmp_path)[0])
    times_ns = log.times(name)
    [label] = takeovers_in(log, LabelSettings())
    assert (label.start_ns, label.end_ns) == (times_ns[2], times_ns[4] - 1)
    inputs = input_channels(log, parse_profile("", "test"))
    assert inputs
    assert name not in dict(inputs)
    learned = [f"{name}:{log.channels(name)[0]}"]
    assert name in dict(input_channels(log, parse_profile("", "an older model's"), learned))
