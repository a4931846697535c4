import pytest

from regrasp.core.labels.precedence import labels_of_episode
from regrasp.core.labels.truth import Failure, truth_of
from regrasp.core.records import Episode, Example, Label
from regrasp.models.segments import trusted_truth
from regrasp.releases.selection import Selector
from regrasp.storage.signals import no_signals

PHASE = Label("phase", "lift", 0, 9)
SUCCESS, FAILED = Label("outcome", "success"), Label("outcome", "failure")
STOP = Label("failure", "protective_stop", 5, 5, "rule", confidence=0.95)
GUESS = Label("failure", "unexpected_force", 5, 5, "rule", confidence=0.6)

STATED = {
    "nothing": [],
    "phase": [PHASE],
    "note": [Label("note", "fine")],
    "vague outcome": [Label("outcome", "partly")],
    "success by a rule": [Label("outcome", "success", source="rule", confidence=0.7)],
    "doubting labeller": [Label("failure", "none", source="model", confidence=0.5)],
    "sure labeller": [Label("failure", "none", source="model", confidence=0.9)],
    "none": [Label("failure", "none"), STOP],
    "success": [SUCCESS],
    "failed": [FAILED],
    "phase and stop": [PHASE, STOP],
    "success and stop": [SUCCESS, STOP],
    "success and guess": [SUCCESS, GUESS],
    "failed and guess": [FAILED, GUESS],
}


def example(case):
    episode = Episode(case, case, case, 0, 9, "monday", "train")
    return Example(episode, no_signals(()), labels_of_episode(STATED[case], 0, 9))


@pytest.mark.parametrize(
    ("cause", "cases"),
    [
        ("none", {"none", "success", "sure labeller"}),
        ("unknown", {"failed"}),
        ("protective_stop", {"phase and stop", "success and stop"}),
        (
            "unlabelled",
            {"nothing", "phase", "note", "vague outcome", "success by a rule", "doubting labeller"},
        ),
    ],
)
def test_only_an_episode_that_was_judged_clean_is_selected_as_clean(cause, cases):
    selector = Selector(lambda stored, typed: stored, pytest.fail)
    for each in map(example, STATED):
        selector.add(each.episode, each.labels, "cell")
    assert selector.meeting(f"cause={cause}") == cases


@pytest.mark.parametrize("case", ["nothing", "phase", "note", "vague outcome"])
def test_other_kinds_give_nothing_to_score_against(case):
    assert truth_of(example(case), ()) is None


@pytest.mark.parametrize("case", ["phase and stop", "success and stop"])
def test_a_protective_stop_is_neither_scored_nor_learned_as_clean(case):
    truth = truth_of(example(case), ())
    assert (truth.source, [each.cause for each in truth.failures]) == ("rule", ["protective_stop"])
    assert trusted_truth(example(case), ()) is None


@pytest.mark.parametrize("judge", [truth_of, trusted_truth])
def test_a_rules_guess_is_not_passed_off_as_a_persons_word(judge):
    assert judge(example("success and guess"), ()).failures == ()
    assert judge(example("failed and guess"), ()).failures == (Failure(None, None, ()),)
