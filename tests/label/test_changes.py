"""Who or what a change of the labels in force is put down to."""

from dataclasses import replace

import pytest

from regrasp.core.labels.changes import changes_between
from regrasp.core.records import Label
from regrasp.ingest.labels.origins import Origins
from regrasp.privacy.scrub import Stated

GUESS = Label("failure", "slip", 3, 3, "model", "a", 0.6)
STATED = Label("failure", "slip", 3, 3)
SUCCESS = Label("outcome", "success", 0, 9)


def review(*labels, confidence=1.0):
    said = [*labels, Label("reviewed", "A", 0, 9)]
    return [replace(label, source="review", version="A 1", confidence=confidence) for label in said]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ([GUESS], [replace(GUESS, version="b")], None),
        ([GUESS], review(GUESS), None),
        ([SUCCESS], review(SUCCESS, Label("failure", "none", 0, 9)), None),
        ([], review(Label("failure", "none", 0, 9)), "The review by A added it."),
        ([GUESS], [STATED], "Imported labels now overrule the labeller's labels."),
        ([STATED], [], "Imported labels no longer state it."),
        (review(STATED), review(STATED, confidence=0.5), "Another review disputes it."),
        (review(STATED), [STATED], "The review by A is no longer in force."),
    ],
)
def test_a_change_is_put_down_to_its_source(old, new, why):
    assert [change.why for change in changes_between(old, new).changed] == [why] * bool(why)


def test_each_log_is_told_the_file_or_column_that_states_its_kind():
    files = {("a", "phase"): "labels.csv", ("b", "phase"): "labels.csv"}
    files |= {("c", "phase"): "night/labels.csv", ("c", "failure"): "night/labels.csv"}
    origins = Origins.of(files, Stated(columns=(("error", "failure"),)))
    assert [origins.of_log(log_id, ["phase", "failure"]) for log_id in "ac"] == [
        {"phase": "labels.csv", "failure": "column error"},
        {"phase": "night/labels.csv", "failure": "night/labels.csv or column error"},
    ]
