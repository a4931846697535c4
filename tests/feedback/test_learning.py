"""What the next model takes from verdicts, takeovers and the outcomes of recoveries."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from regrasp.align.clips import without_whole_verdicts
from regrasp.align.grid import hold_signals
from regrasp.core.labels.precedence import labels_of_episode
from regrasp.core.labels.truth import awaiting_verdict, causes_of, truth_of
from regrasp.core.records import Episode, Example, Label, Log
from regrasp.evaluation.protocol import score_episode
from regrasp.ingest.labels.columns import labels_in_log
from regrasp.label.service.onsets import likely_onset
from regrasp.models.calibration import ValidationCases, calibrate
from regrasp.models.interface import Prediction
from regrasp.models.recovery import trials_of
from regrasp.models.segments import (
    CLEAN,
    FAILED,
    USUAL,
    LabelInterpretation,
    SegmentKind,
    segments_of,
    steps_of,
    trusted_truth,
)
from regrasp.models.survey import take_survey
from regrasp.models.training import train_model
from regrasp.models.training_data import load_sequences
from regrasp.profile.labels import LabelSettings
from regrasp.profile.model import ModelSettings
from regrasp_runtime.blend import Blend, Term
from tests.feedback.clips import CLIP
from tests.models.examples import PROFILE, S, log_of

AT_ROBOT = "person-0123456789ab 2026-01-11T10:00:15Z (at the robot)"
FORESTS = PROFILE.model_copy(update={"model": ModelSettings(families=("recent_forest",))})


def at(kind, value, start_s, end_s=None, source="import", version="journal"):
    return Label(kind, value, round(start_s * S), round((end_s or start_s) * S), source, version)


def alarm(at_s):
    return at("alarm", "drop", at_s, source="model", version="arm/1")


def judged(at_s, judgement, cause="unknown"):
    said = [at("verdict", judgement, at_s, source="review", version=AT_ROBOT)]
    said += [replace(said[0], kind="failure", value=cause)] * (judgement != "rejected")
    return [alarm(at_s), *said]


def tried(name, start_s, worked=None):
    outcome = at("recovery_outcome", "success" if worked else "failure", start_s + 1)
    return [at("recovery", name, start_s, start_s + 1), *[outcome] * (worked is not None)]


def example_of(labels, index=0, cause=None, onset_s=4.0):
    """In a "press" the force rises as in a jam, while the gripper lets go."""
    log = log_of(1000 + index, "jam" if cause == "press" else cause, onset_s)
    if cause == "press":
        pad = log_of(1000 + index, "drop", onset_s).streams["/tactile"]
        log = replace(log, streams={**log.streams, "/tactile": pad})
    episode = Episode(log.name, log.name, log.name, *log.span_ns, f"robot-{index % 3}", "train")
    return Example(episode, hold_signals(log, PROFILE), labels_of_episode(labels, *log.span_ns))


def long_example(*labels):
    """A minute, on which only the labels matter."""
    short = example_of([])
    signals = replace(short.signals, time_ns=np.arange(len(short.signals.time_ns)) * 3 * S // 8)
    episode = replace(short.episode, start_ns=0, end_ns=60 * S)
    return Example(episode, signals, labels_of_episode(labels, 0, 60 * S))


def taught_as(example, kinds):
    """The whole seconds in which some step has one of these targets."""
    segments = segments_of(example, trusted_truth(example, ()))
    time_ns = example.signals.time_ns
    return set((time_ns[steps_of(segments, kinds, len(time_ns))] // S).tolist())


def test_an_unjudged_alarm_is_neither_a_failure_nor_usual_work():
    example = long_example(CLIP, alarm(30))
    assert trusted_truth(example, ()) is None
    assert not taught_as(example, (*FAILED, *CLEAN))
    assert set(range(60)) - taught_as(example, USUAL) == set(range(25, 35))


def test_a_rejection_clears_its_own_span_and_not_the_clip():
    example = long_example(CLIP, *judged(10.5, "rejected"), alarm(30))
    assert taught_as(example, [SegmentKind.REJECTED]) == {10}
    assert not taught_as(example, CLEAN) & set(range(25, 35))
    assert (truth_of(example, ()), causes_of(example.labels)) == (None, set())


def test_a_confirmed_failure_may_have_begun_before_its_alarm_and_has_no_guessed_cause():
    example = long_example(CLIP, *judged(20, "confirmed"), *tried("back_off", 21, worked=True))
    [failure] = trusted_truth(example, ()).failures
    assert failure.cause is None
    assert taught_as(example, FAILED) <= {19, 20}
    assert set(range(60)) - taught_as(example, CLEAN) == set(range(15, 24))


@pytest.mark.parametrize("stated", [[], [Label("outcome", "success")]])
def test_neither_a_takeover_nor_what_led_to_it_is_usual_work(stated):
    example = long_example(*stated, at("takeover", "operator", 30, 40))
    assert set(range(60)) - taught_as(example, (*USUAL, *CLEAN)) == set(range(25, 41))


def test_a_recovery_counts_only_after_a_real_failure_and_by_a_known_outcome():
    example = long_example(
        *(CLIP, *judged(5, "confirmed", "jam"), *tried("push", 6, worked=False)),
        *(alarm(10), *tried("shake", 11), *tried("back_off", 13, worked=True)),
        *(alarm(20), *tried("of_an_unjudged_alarm", 21, worked=True)),
        *(*judged(30, "confirmed", "drop"), *tried("regrasp", 31)),
        *(at("takeover", "operator", 31.5, 35), at("outcome", "success", 0, 60, "model", "ab")),
        *(*judged(50, "rejected"), *tried("of_a_false_alarm", 51, worked=True)),
    )
    trials = trials_of(example, trusted_truth(example, ()))
    assert [(own.cause, own.recovery, own.worked, own.reaction_ns) for own in trials] == [
        ("jam", "push", False, None),
        ("jam", "shake", None, None),
        ("jam", "back_off", True, None),
        ("drop", "regrasp", False, None),
    ]


def test_a_verdict_overrules_others_in_its_span_alone():
    guesses = [at("failure", "slip", at_s, source="rule") for at_s in (10.2, 40)]
    flagged = at("failure", "jam", 19.5, 25)
    rejected = long_example(*guesses, *judged(10, "rejected"))
    confirmed = long_example(flagged, *judged(20, "confirmed"))
    assert [label for label in rejected.labels if label.kind == "failure"] == guesses[1:]
    assert [label for label in confirmed.labels if label.kind == "failure"] == [flagged]


def test_a_late_mark_is_placed_at_a_change_only_if_that_is_no_part_of_the_usual_work():
    span = 3 * S, 5 * S
    assert likely_onset(example_of([], 0, "jam", 3.2).signals, span) / S == pytest.approx(3.2, 0.05)
    assert likely_onset(example_of([]).signals, span) == 4 * S


def test_the_flags_of_a_clip_speak_only_of_the_time_in_which_they_are_on():
    flags = {"jammed": [0, 0, 1, 0, 0, 0, 0], "done": [0] * 7}
    times = {"log_time_ns": [10 * S * row for row in range(7)]}
    log = Log("clip", "mcap", {"table": pa.table(times | flags)}, {}, {})
    settings = LabelSettings(failures={"jammed": "jam"}, success="done")
    example = long_example(CLIP, alarm(50), *without_whole_verdicts(labels_in_log(log, settings)))
    assert awaiting_verdict(example.labels) == [alarm(50)]
    assert [failure.cause for failure in trusted_truth(example, ()).failures] == ["jam"]
    assert not taught_as(example, (*CLEAN, *FAILED)) & set(range(45, 55))


def test_the_labeller_does_not_judge_an_alarm():
    guess = at("failure", "jam", 30, source="model", version="ab")
    assert trusted_truth(long_example(CLIP, guess), ()).failures
    assert trusted_truth(long_example(CLIP, guess, alarm(30)), ()) is None


def test_a_recovery_that_is_the_takeover_itself_has_the_episodes_outcome():
    by_hand = [
        at(*said, 11, 13, version="") for said in (("recovery", "guide"), ("takeover", "operator"))
    ]
    example = long_example(at("failure", "jam", 10), *by_hand, Label("outcome", "success"))
    assert [own.worked for own in trials_of(example, trusted_truth(example, ()))] == [True]


def test_the_failures_in_clips_do_not_move_the_threshold():
    def threshold(examples):
        """The score is the force, with a gap before each episode."""
        survey = take_survey(examples, ModelSettings())
        loaded = load_sequences(examples, survey.entries, survey.channels, survey.inputs, 0)
        sequences, signals = zip(*loaded, strict=True)
        cases = ValidationCases(sequences, LabelInterpretation())
        force = [own.last[:, own.channels.index("/wrench:force.z")] for own in signals]
        pooled = cases.joined([values.astype(np.float32) for values in force])
        blend, found = calibrate(Blend((Term(),)), pooled, cases, 0.05, 20)
        return min(value for value in np.arange(40.0) if blend.score(value) >= found.score)

    logs = [example_of([Label("outcome", "success")], index) for index in range(4)]
    logs += [example_of([at("failure", "jam", 4, version="")], index, "jam") for index in (4, 5)]
    unseen = [example_of([CLIP, *judged(4, "missed")], index, "drop") for index in (6, 7)]
    assert threshold([*logs, *unseen]) == threshold(logs) > 10


def test_a_clip_is_scored_only_if_the_user_gave_it_a_split():
    def is_scored(*labels):
        example = example_of([Label("outcome", "success"), *labels])
        time_ns = example.signals.time_ns
        return bool(score_episode(example, Prediction(time_ns, np.zeros(len(time_ns)), ()), ()))

    assert is_scored()
    assert not is_scored(CLIP)
    assert is_scored(CLIP, Label("split", "test"))


def alarms_of(model, cause):
    example = example_of([], 99, cause)
    return [own.cause for own in model.replay(example.signals).alarms if own.time_ns >= 4 * S]


@pytest.mark.slow
def test_the_next_model_names_a_new_cause_and_drops_a_false_alarm(examples):
    """On this robot a press is meant, and the rattle is new."""
    rattles = [
        example_of([CLIP, *judged(6.2, "confirmed", "rattle")], index, "rattle", 6.0)
        for index in range(6)
    ]
    rejected = replace(judged(4, "rejected")[1], end_ns=8 * S)
    presses = [example_of([CLIP, alarm(4), rejected], index, "press") for index in range(6, 12)]
    known = [example for example in examples if "drop" not in causes_of(example.labels)]
    before = train_model(known, FORESTS)
    after = train_model([*known, *rattles, *presses], FORESTS)
    assert alarms_of(before, "press")
    assert not alarms_of(after, "press")
    assert alarms_of(after, "jam")[-1] == "jam"
    assert "rattle" not in before.causes
    assert alarms_of(after, "rattle")[-1] == "rattle"
    clean = sum(causes_of(example.labels) == {"none"} for example in known)
    assert after.card.threshold.cases == clean


@pytest.mark.slow
def test_verdicts_alone_turn_a_model_of_the_usual_into_one_that_names_causes(examples):
    clean = (example for example in examples if causes_of(example.labels) == {"none"})
    unlabelled = [replace(example, labels=()) for example in clean][:8]
    jams = [
        example_of([CLIP, *judged(6.7, "confirmed", "jam")], index, "jam", 6.5)
        for index in range(6)
    ]
    operated = example_of([at("takeover", "operator", 0, 8)], 7, "rattle")
    model = train_model(
        [*unlabelled, *jams, operated], PROFILE.model_copy(update={"model": ModelSettings()})
    )
    assert alarms_of(model, "jam")[-1] == "jam"
    assert not alarms_of(model, None)
    assert model.card.threshold.cases == len(unlabelled)
