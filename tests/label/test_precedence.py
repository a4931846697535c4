import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regrasp.core.labels.kinds import BY_FLAGS
from regrasp.core.labels.precedence import (
    FEW_LABELS,
    RANK,
    in_force,
    labels_of_episode,
    labels_of_episodes,
)
from regrasp.core.records import Episode, Label
from regrasp.label.in_force import as_table, labels_in_force, marked
from regrasp.storage.tables import TABLES


def test_each_kind_is_decided_by_its_most_trusted_source():
    guessed = Label("outcome", "success", source="rule")
    imported = Label("outcome", "failure", source="import")
    contact = Label("contact", "touch", 1, 2, source="rule")
    assert in_force([guessed, imported, contact]) == [imported, contact]


@pytest.mark.parametrize("source", ["rule", "model"])
@pytest.mark.parametrize("kind", ["phase", "outcome", "note", "recovery", "severity", "object"])
def test_a_label_of_another_kind_leaves_a_failure_in_force(source, kind):
    guessed, other = Label("failure", "slip", 5, 5, source), Label(kind, "success", 0, 9)
    assert in_force([guessed, other]) == [guessed, other]


def test_a_failure_that_is_overruled_takes_its_severity_with_it():
    guessed = [Label("failure", "slip", 5, 5, "rule"), Label("severity", "minor", source="rule")]
    assert in_force([*guessed, Label("failure", "none")]) == [Label("failure", "none")]


def test_a_persons_failure_overrules_rules_in_its_own_episode_alone():
    stops = [Label("failure", "protective_stop", at, at, "rule") for at in (4, 14)]
    labels = [*stops, Label("failure", "collision", 3, 3)]
    first, second = labels_of_episodes(labels, [(0, 9), (10, 19)])
    assert (first, second) == ((labels[2],), (stops[1],))


def test_the_labeller_finding_nothing_overrules_a_guess_but_not_a_protective_stop():
    nothing = Label("failure", "none", 0, 9, "model", confidence=0.99)
    guess = Label("failure", "unexpected_force", 5, 5, "rule", confidence=0.6)
    stop = Label("failure", "protective_stop", 5, 5, "rule", confidence=0.95)
    assert (in_force([nothing, guess]), in_force([nothing, stop])) == ([nothing], [stop])


def test_a_flag_that_stayed_off_overrules_a_sure_rule_but_not_a_protective_stop():
    nothing = Label("failure", "none", version=BY_FLAGS)
    hot = Label("failure", "overheated", 5, 5, "rule")
    stop = Label("failure", "protective_stop", 5, 5, "rule", confidence=0.95)
    assert (in_force([nothing, hot]), in_force([nothing, stop])) == ([nothing], [stop])


def test_labels_are_cut_to_the_episode():
    labels = [
        Label("group", "monday"),
        Label("phase", "before", 0, 10),
        Label("phase", "across", 5, 15),
        Label("failure", "slip", 20, 20),
        Label("failure", "later", 21, 21),
    ]
    spans = [(each.value, each.start_ns, each.end_ns) for each in labels_of_episode(labels, 10, 20)]
    assert spans == [("monday", 10, 20), ("across", 10, 15), ("slip", 20, 20)]


def test_no_failure_is_said_only_of_the_episodes_without_one():
    labels = [Label("failure", "none"), Label("failure", "slip", 5, 5)]
    assert [each.value for each in labels_of_episode(labels, 0, 9)] == ["slip"]
    assert [each.value for each in labels_of_episode(labels, 10, 19)] == ["none"]


TIMES = st.none() | st.integers(0, 30)
LABELS = st.builds(
    Label,
    kind=st.sampled_from(["failure", "phase", "reviewed", "note"]),
    value=st.sampled_from(["none", "slip"]),
    start_ns=TIMES,
    end_ns=TIMES,
    source=st.sampled_from(list(RANK)),
)


@given(st.lists(LABELS, min_size=FEW_LABELS + 1, max_size=2 * FEW_LABELS))
def test_all_episodes_at_once_get_what_each_gets_alone(labels):
    spans = [(0, 9), (10, 19), (19, 30)]
    alone = [labels_of_episode(labels, *span) for span in spans]
    assert list(labels_of_episodes(labels, spans)) == alone


SPANS = st.none() | st.tuples(st.integers(0, 30), st.integers(0, 12))
STATED = st.tuples(
    st.sampled_from(["failure", "phase"]),
    st.sampled_from(["a", "b"]),
    SPANS,
    st.sampled_from(["rule", "import"]),
)


@given(st.lists(STATED, max_size=6))
def test_a_label_is_marked_as_in_force_just_if_precedence_keeps_it_in_some_episode(drawn):
    spans = [(0, 9), (10, 19), (25, 40)]
    labels = [
        Label(kind, value, *((span[0], sum(span)) if span else (None, None)), source, str(place))
        for place, (kind, value, span, source) in enumerate(drawn)
    ]
    stated = pa.Table.from_pylist(
        [{"log_id": "a", **vars(label)} for label in labels], TABLES["labels"]
    )
    episodes = [vars(Episode(str(span), "a", "a", *span, "day", "train")) for span in spans]
    standing = as_table(labels_in_force(stated, pa.Table.from_pylist(episodes)))
    kept = standing["version"].to_pylist()
    assert marked(stated, standing)["in_force"].to_pylist() == [
        own.version in kept for own in labels
    ]


def test_of_two_labels_that_say_the_same_only_the_overruled_one_is_marked():
    spans = [(5, 6, "rule"), (15, 16, "rule"), (12, 13, "import")]
    rows = [{"log_id": "a", **vars(Label("failure", "jam", *span))} for span in spans]
    stated = pa.Table.from_pylist(rows, TABLES["labels"])
    episodes = [vars(Episode(str(at), "a", "a", at, at + 9, "day", "train")) for at in (0, 10)]
    standing = as_table(labels_in_force(stated, pa.Table.from_pylist(episodes)))
    assert marked(stated, standing)["in_force"].to_pylist() == [True, False, True]
