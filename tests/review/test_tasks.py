import numpy as np

from regrasp.core.records import Episode, Label, Signals
from regrasp.review.round_trip import doubt_of
from regrasp.review.tasks import Drawn, LabelingConfig, labels_in

EPISODE = Episode("e", "l", "a.csv", 0, 3 * 10**9, "", "train")


def test_a_small_change_of_a_large_reading_is_drawn():
    values = np.array([[np.nan], [5_334_754.1], [5_334_754.6], [5_334_754.2]])
    signals = Signals(np.arange(4) * 10**9, ("t:x",), values, values, values, values * 0)
    task = LabelingConfig(("t:x",), False, {}).task(EPISODE, "a.csv", signals, [], "")
    assert task["data"]["signals"]["c0"] == [5_334_754.1, 5_334_754.1, 5_334_754.6, 5_334_754.2]


def test_a_word_that_was_added_in_label_studio_comes_back():
    value = {"start": 1, "end": 2, "timeserieslabels": ["failure: jam", "snag"]}
    labels = labels_in([{"from_name": "failure", "value": value}], EPISODE)
    assert [label.value for label in labels] == ["jam", "snag"]


def test_what_a_reviewer_left_alone_in_label_studio_comes_back_as_it_was_sent():
    values, ms = np.zeros((31, 1)), 10**6
    signals = Signals(np.arange(31) * 100 * ms, ("t:x",), values, values, values, values)
    sent = [
        Label("phase", "lift", 123_456_789, 1_199_999_999),
        Label("phase", "carry", 1200 * ms, 2_777 * ms),
        Label("failure", "slip", 1_234 * ms, 1_234 * ms),
        Label("severity", "minor", 1_234 * ms, 1_234 * ms),
        Label("recovery", "retry", 1_500 * ms, 2_000 * ms),
        Label("recovery_outcome", "success", 2_050 * ms, 2_050 * ms),
    ]
    task = LabelingConfig(("t:x",), False, {}).task(EPISODE, "a.csv", signals, sent, "")
    results, drawn = task["predictions"][0]["result"], Drawn.of(EPISODE, signals, sent)
    assert set(drawn.restored(labels_in(results, EPISODE))) == set(sent)
    results[0]["value"] |= {"start": 0.1, "end": 1.2}
    results[1]["value"] |= {"start": 1.2, "end": 2.7}
    moved = {*sent, Label("phase", "carry", 1200 * ms, 2_700 * ms)} - {sent[1]}
    assert set(drawn.restored(labels_in(results, EPISODE))) == moved


def test_a_success_with_a_protective_stop_is_in_doubt():
    success = Label("outcome", "success")
    assert doubt_of([success]) == 0
    assert doubt_of([success, Label("failure", "protective_stop", source="rule")]) == 0.5
