from hypothesis import given
from hypothesis import strategies as st

from regrasp.labels.force import RANK, in_force, labels_of_episode, labels_of_episodes
from regrasp.records import Label


def test_each_kind_is_decided_by_its_most_trusted_source():
    guessed = Label("outcome", "success", source="rule")
    imported = Label("outcome", "failure", source="import")
    contact = Label("contact", "touch", 1, 2, source="rule")
    assert in_force([guessed, imported, contact]) == [imported, contact]


def test_imported_phases_without_a_failure_overrule_a_guessed_failure():
    guessed = Label("failure", "slip", 5, 5, source="rule")
    phase, note = Label("phase", "lift", 0, 9), Label("note", "dusty")
    assert in_force([guessed, phase]) == [phase]
    assert in_force([guessed, note]) == [guessed, note]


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


@given(st.lists(LABELS, max_size=12))
def test_all_episodes_at_once_get_what_each_gets_alone(labels):
    spans = [(0, 9), (10, 19), (19, 30)]
    alone = [labels_of_episode(labels, *span) for span in spans]
    assert list(labels_of_episodes(labels, spans)) == alone
