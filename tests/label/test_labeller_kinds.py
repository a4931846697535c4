"""The labeller learns each kind from the episodes that state it."""

from dataclasses import replace

from regrasp.core.records import Label
from regrasp.label.labeller.labeller import Labeller
from tests.models.robots import S, flight


def test_failed_flights_that_have_only_phases_do_not_teach_that_nothing_failed():
    judged = [flight(number, fails=number < 8) for number in range(12)]
    phase = Label("phase", "cruise", 0, 10 * S)
    unjudged = [replace(flight(number), labels=(phase,)) for number in range(20, 24)]
    signals = unjudged[0].signals
    alone = Labeller.fit(judged).label(signals, "1")
    together = Labeller.fit(judged + unjudged).label(signals, "1")
    assert [each for each in together if each.kind == "failure"] == alone != []
    assert [each.value for each in together if each.kind == "phase"] == ["cruise"]
