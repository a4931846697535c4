"""Score a model on held-out episodes beside the baselines, and warn where the scores mislead."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain

from regrasp.core.errors import TooLittleDataError, UsageError
from regrasp.core.labels.kinds import UNKNOWN_CAUSE
from regrasp.core.labels.truth import truth_to_score
from regrasp.core.records import Example
from regrasp.core.signals import with_history
from regrasp.core.units import counted
from regrasp.evaluation.baseline import elapsed_time, fit_baseline, window_statistics
from regrasp.evaluation.leakage import leaks_in
from regrasp.evaluation.metrics import break_down
from regrasp.evaluation.protocol import EpisodeResult, score_episode
from regrasp.evaluation.record import DETECTORS, BaselineComparison, Evaluation
from regrasp.models.examples import ReleaseExamples
from regrasp.models.model import Model
from regrasp.profile.schema import Profile

FEWEST_FOLDS = 2
FOREST_LEAF_STEPS, MOST_FOREST_CHANNELS = 3, 256
ELAPSED_TIME_LEAF_STEPS = 50
FEWEST_CASES = 20
TELLING_AUROC = 0.7

Trainer = Callable[[ReleaseExamples], Model]
_Fold = dict[str, list[EpisodeResult]]
"""Each detector's results on the same episodes. A baseline that was not fitted has none."""


def evaluate(
    model: Model,
    train: Sequence[Example],
    test: Sequence[Example],
    idle_phases: Collection[str] | None = None,
) -> Evaluation:
    """Score a model on `test`. The baselines learn from `train`, as the model did.

    `idle_phases` are those of `test`, if it is of another release.
    """
    leaks = leaks_in(chain(train, test), model.profile.model.idle_phases)
    fold = _score_fold(model, train, test, idle_phases)
    return _summarise([fold], len(test), model.profile, leaks)


def cross_validate(
    examples: ReleaseExamples, profile: Profile, folds: int, train: Trainer
) -> Evaluation:
    """Train and score once for each fold. Of the sorted groups, fold i holds out i, i + folds..."""
    if folds < FEWEST_FOLDS:
        raise UsageError(f"Cross-validation needs at least {FEWEST_FOLDS} folds, not {folds}.")
    groups = sorted({episode.group for episode in examples.episodes})
    if len(groups) < folds:
        raise TooLittleDataError(
            f"{folds} folds need {folds} groups, and the episodes have {len(groups)}. "
            "Ask for fewer folds, or add group rows to labels.csv."
        )
    scored, unlearned = [], Counter[str]()
    for fold in range(folds):
        test = examples.of_groups(set(groups[fold::folds]))
        rest = examples.of_groups(set(groups) - set(groups[fold::folds]))
        model = train(rest)
        scored.append(_score_fold(model, rest, test))
        judged = (result for result in scored[-1]["model"] if result.source != "rule")
        causes = filter(None, (own.failure.cause for result in judged for own in result.failures))
        known = {UNKNOWN_CAUSE, *model.card.failures_by_cause}
        unlearned.update(cause for cause in causes if cause not in known)
    notes = [
        f"The cause {cause} occurs in one fold alone ({counted(count, 'failure')}), so the model "
        "that was scored on it never learned it. Record it in other groups."
        for cause, count in sorted(unlearned.items())
    ]
    notes += leaks_in(examples, profile.model.idle_phases)
    return _summarise(scored, len(examples), profile, notes)


def _score_fold(
    model: Model,
    train: Sequence[Example],
    test: Sequence[Example],
    idle_phases: Collection[str] | None = None,
) -> _Fold:
    train, test = _as_seen_by(model, train), _as_seen_by(model, test)
    settings = model.profile.model
    idle_phases = settings.idle_phases if idle_phases is None else idle_phases
    fold: _Fold = {name: [] for name in DETECTORS}
    truths = [truth for example in test if (truth := truth_to_score(example, idle_phases))]
    if not truths:
        return fold
    onsets = [failure.onset_ns for truth in truths for failure in truth.failures]
    kept = model.inputs.kept[:MOST_FOREST_CHANNELS]
    channels = [model.channels[place] for place in kept]
    offsets = [model.inputs.offsets[place] for place in kept] if model.inputs.offsets else []
    untimed = onsets.count(None) > len(onsets) / 2
    statistics = partial(window_statistics, channels=channels, since_start=untimed, offsets=offsets)
    forest = fit_baseline(train, statistics, settings, leaf_steps=FOREST_LEAF_STEPS)
    clock = fit_baseline(train, elapsed_time, settings, leaf_steps=ELAPSED_TIME_LEAF_STEPS)
    for example in test:
        if result := score_example(model, example, idle_phases):
            fold["model"].append(result)
        for name, baseline in ("forest", forest), ("elapsed_time", clock):
            prediction = baseline.replay(example.signals) if baseline else None
            if prediction and (result := score_episode(example, prediction, idle_phases)):
                fold[name].append(result)
    return fold


def _as_seen_by(model: Model, examples: Sequence[Example]) -> Sequence[Example]:
    """A release's examples get the channels that the model makes of cameras."""
    if isinstance(examples, ReleaseExamples):
        return examples.seen_with(model.cameras, model.vision)
    return examples


def score_example(
    model: Model, example: Example, idle_phases: Collection[str]
) -> EpisodeResult | None:
    """The model sees what came before the episode in its log, as it does in `predict`."""
    signals, _ = with_history(example, round(model.card.context_s * model.card.rate_hz))
    return score_episode(example, model.replay(signals), idle_phases)


def _summarise(folds: list[_Fold], held_out: int, profile: Profile, notes: list[str]) -> Evaluation:
    against_labels, against_rules = _compare(folds, by_rules=False), _compare(folds, by_rules=True)
    warnings = _warnings(held_out, against_labels or against_rules, against_labels is None, profile)
    return Evaluation(
        folds=len(folds) if len(folds) > 1 else None,
        held_out_episodes=held_out,
        against_labels=against_labels,
        against_rules=against_rules,
        warnings=(*warnings, *notes),
    )


def _compare(folds: Sequence[_Fold], *, by_rules: bool) -> BaselineComparison | None:
    def chosen(results: Sequence[EpisodeResult]) -> list[EpisodeResult]:
        return [result for result in results if (result.source == "rule") == by_rules]

    if not (episodes := sum(len(chosen(fold["model"])) for fold in folds)):
        return None
    scores = {}
    for name in DETECTORS:
        results = [chosen(fold[name]) for fold in folds]
        # A baseline that some fold lacks would not be scored on the same episodes.
        scores[name] = break_down(results) if sum(map(len, results)) == episodes else None
    return BaselineComparison.model_validate({"episodes": episodes, **scores})


def _warnings(
    held_out: int, comparison: BaselineComparison | None, by_rules: bool, profile: Profile
) -> Iterator[str]:
    """A sentence for each reason to doubt the figures."""
    if not held_out:
        yield (
            "No episode is held out, so the model is not scored. Add logs of another group, or "
            "cross-validate."
        )
    elif comparison is None:
        yield (
            f"None of the {held_out} held-out episodes is labelled, so the model is not "
            "scored. Give them failure, phase or outcome rows in labels.csv."
        )
    else:
        if by_rules:
            yield (
                "Only rules labelled the held-out episodes, from sensors that the model reads too. "
                "The scores show agreement with those rules, and there are no headline scores."
            )
        yield from _warnings_on_size(comparison)
        yield from _warnings_on_figures(comparison, profile.model.false_alarm_rate)


def _warnings_on_size(comparison: BaselineComparison) -> Iterator[str]:
    overall = comparison.model.overall
    clean = overall.false_alarm_share.cases if overall.false_alarm_share else 0
    if min(overall.failures, clean) < FEWEST_CASES:
        yield (
            f"The held-out episodes are few (failures: {overall.failures}, executions without "
            f"one: {clean}). Read the intervals, or cross-validate."
        )
    if len(comparison.model.by_group) == 1:
        yield "One group is held out, and others may score differently. Cross-validate to see."
    if comparison.forest is None:
        yield "Too few training episodes are labelled with failures to fit baselines."


def _warnings_on_figures(comparison: BaselineComparison, false_alarm_rate: float) -> Iterator[str]:
    model = comparison.model.overall
    forest = comparison.forest.overall.auroc if comparison.forest else None
    elapsed = comparison.elapsed_time.overall if comparison.elapsed_time else None
    clock = (elapsed.auroc or elapsed.step_auroc) if elapsed else None
    if clock and clock.value >= TELLING_AUROC:
        yield (
            f"Elapsed time alone reaches AUROC {clock.value:.2f}: failures come at much the same "
            "time in each episode, so a model can score well without reading its sensors."
        )
    if forest and model.auroc and forest.value > model.auroc.high:
        yield (
            f"The random forest beats the model: AUROC {forest.value:.2f} against "
            f"{model.auroc.value:.2f}."
        )
    if model.false_alarm_share and model.false_alarm_share.low > false_alarm_rate:
        yield (
            f"{model.false_alarm_share.value:.0%} of clean executions raised an alarm, where the "
            f"profile allows {false_alarm_rate * 100:g}%. They differ from those trained on."
        )
