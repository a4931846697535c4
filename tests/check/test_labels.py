import pytest

from regrasp.core.records import Label
from tests.check.logs import arm_log, at, findings_of, only

LOG = arm_log()


def label(kind, value, start=None, end=None, source="import"):
    if start is None:
        return Label(kind, value, source=source)
    return Label(kind, value, at(start), at(start if end is None else end), source)


def test_a_failure_with_its_recovery_is_no_conflict():
    labels = [
        label("phase", "pick", 0, 4),
        label("phase", "lift", 4, 10.2),
        label("failure", "none"),
        label("failure", "slip", 5),
        label("failure", "slip_detected", 5.2, source="rule"),
        label("recovery", "regrasp", 5.5, 8),
        label("outcome", "success"),
        label("contact", "table", 2, 3, source="rule"),
    ]
    assert findings_of(LOG, labels) == []


@pytest.mark.parametrize(
    ("labels", "severity", "words"),
    [
        ([label("failure", "slip", 3600)], "error", "3590 s outside the log"),
        ([label("phase", "lift", 8, 14)], "warning", "outside the log"),
        ([label("phase", "lift", 6, 4)], "warning", "ends before it starts"),
        ([label("phase", "pick", 0, 5), label("phase", "lift", 3, 8)], "warning", "same time"),
        ([label("failure", "slip", 5), label("failure", "collision", 5)], "error", "same time"),
        ([label("outcome", "success"), label("outcome", "failure")], "error", "same time"),
        ([label("outcome", "success"), label("failure", "slip", 5)], "warning", "no recovery"),
        ([label("split", "train"), label("split", "test")], "warning", "more than one split"),
        ([label("recovery", "retry", 5, 6)], "warning", "No failure comes before"),
        ([label("recovery", "retry", 2, 3), label("failure", "slip", 8)], "warning", "No failure"),
        (
            [
                label("failure", "slip", 5),
                label("failure", "none", source="review"),
                label("reviewed", "lead", 0, 9, source="review"),
            ],
            "warning",
            "review",
        ),
        ([label("outcome", "success"), label("outcome", "failure", source="rule")], "info", "rule"),
    ],
)
def test_conflicts_are_found(labels, severity, words):
    found = only(findings_of(LOG, labels), "label_conflict")
    assert found.severity == severity
    assert words in found.message


def test_an_overlap_has_the_span_and_length_that_are_shared():
    found = only(
        findings_of(LOG, [label("phase", "a", 0, 5), label("phase", "b", 3, 8)]), "label_conflict"
    )
    assert (found.start_ns, found.end_ns, found.value) == (at(3), at(5), 2)


def test_a_review_mends_an_import_that_missed_the_log():
    labels = [label("failure", "slip", 3600), label("failure", "slip", 5, source="review")]
    assert findings_of(LOG, labels) == []
