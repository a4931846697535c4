import pyarrow as pa
import pytest

from regrasp.core.errors import LabelsError
from regrasp.core.labels.precedence import labels_of_episode
from regrasp.core.records import Label, Log
from regrasp.ingest.labels.columns import labels_in_log
from regrasp.profile.labels import LabelSettings

NO_FAILURE, FLAGS_OFF = Label("failure", "none"), Label("failure", "none", version="flags")


def log_of(streams):
    """Rows come every 10 ns."""
    tables = {}
    for name, columns in streams.items():
        times = [10 * row for row in range(len(next(iter(columns.values()))))]
        tables[name] = pa.table({"log_time_ns": times, "stamp_ns": times, **columns})
    return Log("run.csv", "csv", tables, {}, {})


def labels(column, **settings):
    return labels_in_log(log_of({"table": {"Flag": column}}), LabelSettings(**settings))


@pytest.mark.parametrize(
    "flag",
    [
        [False, True, None, True, False, True],
        [0.0, 1.0, float("nan"), 2.0, 0.0, 1.0],
        ["OK", "E12", "E12", "E13", None, "E12"],
    ],
)
def test_a_failure_lasts_for_as_long_as_its_flag_is_on(flag):
    onsets = [Label("failure", "slip", *span) for span in ((10, 39), (50, 50))]
    assert labels(flag, failures={"flag": "slip"}) == [FLAGS_OFF, *onsets]


def test_a_flag_that_stays_off_says_that_nothing_failed_and_an_absent_one_says_nothing():
    assert labels([False, False], failures={"flag": "slip"}) == [FLAGS_OFF]
    assert labels([False, False], failures={"other": "slip"}) == []


@pytest.mark.parametrize(("seen", "stands"), [("protective_stop", True), ("slip", False)])
def test_a_flag_that_stays_off_overrules_a_rules_guess_but_no_stop(seen, stands):
    by_rule = Label("failure", seen, 5, 5, source="rule", confidence=0.95)
    [told] = labels_of_episode([*labels([0, 0], failures={"flag": "slip"}), by_rule], 0, 10)
    assert told.value == (seen if stands else "none")


def test_a_phase_lasts_until_the_next():
    assert labels(["reach", "reach", "lift", "lift"], columns={"phase": "flag"}) == [
        Label("phase", "reach", 0, 19),
        Label("phase", "lift", 20, 30),
    ]


def test_a_column_of_codes_gives_causes_by_their_names():
    found = labels([0.0, 3.0, 3.0, 0.0], columns={"failure": "flag"}, rename={"3": "jam"})
    assert found == [NO_FAILURE, Label("failure", "jam", 10, 29)]


@pytest.mark.parametrize(("flag", "outcome"), [([0, 0, 1], "success"), ([0, 0, 0], "failure")])
def test_a_log_succeeded_if_its_flag_was_ever_on(flag, outcome):
    assert labels(flag, success="flag") == [Label("outcome", outcome)]


def test_a_column_that_two_streams_have_needs_its_stream():
    log = log_of({"/left/fault": {"data": [True]}, "/right/fault": {"data": [False]}})
    with pytest.raises(LabelsError, match="/left/fault:data"):
        labels_in_log(log, LabelSettings(failures={"data": "jam"}))
    for reference in ("/right/fault", "right/fault:data"):
        assert labels_in_log(log, LabelSettings(failures={reference: "jam"})) == [FLAGS_OFF]
