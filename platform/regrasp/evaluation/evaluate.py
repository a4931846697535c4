"""Score a model on held-out episodes, beside the baselines fitted on its training episodes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from regrasp.core.errors import TooLittleDataError, UsageError
from regrasp.core.labels.truth import truth_of
from regrasp.core.records import Example
from regrasp.core.signals import with_history
from regrasp.evaluation.baseline import elapsed_time, fit_baseline, window_statistics
from regrasp.evaluation.leakage import leaks_in
from regrasp.evaluation.metrics import break_down
from regrasp.evaluation.protocol import EpisodeResult, score_episode
from regrasp.evaluation.record import BaselineComparison, Evaluation, Scores
from regrasp.evaluation.score_warnings import warnings_for
from regrasp.models.examples import ReleaseExamples
from regrasp.models.model import Model
from regrasp.profile.schema import Profile

FEWEST_FOLDS = 2
FOREST_LEAF_STEPS, MOST_FOREST_CHANNELS = 3, 256
ELAPSED_TIME_LEAF_STEPS = 50


@dataclass(frozen=True)
class _Fold:
    """Each detector's results on the same episodes. A baseline that was not fitted has none."""

    held_out_episodes: int
    model: list[EpisodeResult]
    forest: list[EpisodeResult]
    elapsed_time: list[EpisodeResult]


def evaluate(model: Model, train: Sequence[Example], test: Sequence[Example]) -> Evaluation:
    """Score a model on `test`. The baselines learn from `train`, as the model did."""
    leaks = leaks_in(chain(train, test), model.profile.model.idle_phases)
    return _summarise([_score_fold(model, train, test)], model.profile, leaks)


def cross_validate(
    examples: ReleaseExamples,
    profile: Profile,
    folds: int,
    train: Callable[[ReleaseExamples], Model],
) -> Evaluation:
    """Train and score once for each fold. Of the sorted groups, fold i holds out i, i + folds..."""
    if folds < FEWEST_FOLDS:
        raise UsageError(f"Cross-validation needs at least {FEWEST_FOLDS} folds, not {folds}.")
    groups = [episode.group for episode in examples.episodes]
    fold_of = {group: rank % folds for rank, group in enumerate(sorted(set(groups)))}
    if len(fold_of) < folds:
        raise TooLittleDataError(
            f"{folds} folds need {folds} groups, and the episodes have {len(fold_of)}. "
            "Ask for fewer folds, or add group rows to labels.csv."
        )
    scored = []
    for fold in range(folds):
        rest = examples.only(
            [episode for episode in examples.episodes if fold_of[episode.group] != fold]
        )
        test = examples.only(
            [episode for episode in examples.episodes if fold_of[episode.group] == fold]
        )
        scored.append(_score_fold(train(rest), rest, test))
    return _summarise(scored, profile, leaks_in(examples, profile.model.idle_phases))


def _score_fold(model: Model, train: Sequence[Example], test: Sequence[Example]) -> _Fold:
    settings = model.profile.model
    fold = _Fold(len(test), [], [], [])
    truths = [truth for example in test if (truth := truth_of(example, settings.idle_phases))]
    if not truths:
        return fold
    onsets = [failure.onset_ns for truth in truths for failure in truth.failures]
    kept = model.inputs.kept[:MOST_FOREST_CHANNELS]
    channels = [model.channels[place] for place in kept]
    offsets = [model.inputs.offsets[place] for place in kept] if model.inputs.offsets else []
    is_untimed = onsets.count(None) > len(onsets) / 2
    statistics = partial(
        window_statistics, channels=channels, is_since_start=is_untimed, offsets=offsets
    )
    forest = fit_baseline(train, statistics, settings, leaf_steps=FOREST_LEAF_STEPS)
    clock = fit_baseline(train, elapsed_time, settings, leaf_steps=ELAPSED_TIME_LEAF_STEPS)
    for example in test:
        if result := verdict_on(model, example, settings.idle_phases):
            fold.model.append(result)
        for baseline, results in (forest, fold.forest), (clock, fold.elapsed_time):
            prediction = baseline.replay(example.signals) if baseline else None
            if prediction and (result := score_episode(example, prediction, settings.idle_phases)):
                results.append(result)
    return fold


def verdict_on(
    model: Model, example: Example, idle_phases: Collection[str]
) -> EpisodeResult | None:
    """The model sees what came before the episode in its log, as it does in `predict`."""
    signals, _ = with_history(example, round(model.card.context_s * model.card.rate_hz))
    return score_episode(example, model.replay(signals), idle_phases)


def _summarise(folds: Sequence[_Fold], profile: Profile, leaks: Sequence[str]) -> Evaluation:
    held_out = sum(fold.held_out_episodes for fold in folds)
    against_labels, against_rules = _compare(folds, by_rules=False), _compare(folds, by_rules=True)
    warnings = warnings_for(held_out, against_labels, against_rules, profile.model.false_alarm_rate)
    return Evaluation(
        folds=len(folds) if len(folds) > 1 else None,
        held_out_episodes=held_out,
        against_labels=against_labels,
        against_rules=against_rules,
        warnings=(*warnings, *leaks),
    )


def _compare(folds: Sequence[_Fold], *, by_rules: bool) -> BaselineComparison | None:
    def chosen(results: Sequence[EpisodeResult]) -> list[EpisodeResult]:
        return [result for result in results if (result.source == "rule") == by_rules]

    model = [chosen(fold.model) for fold in folds]
    episodes = sum(map(len, model))

    def baseline(results: Sequence[Sequence[EpisodeResult]]) -> Scores | None:
        """A baseline that some fold lacks would not be scored on the same episodes."""
        return break_down(results) if sum(map(len, results)) == episodes else None

    if not episodes:
        return None
    return BaselineComparison(
        episodes=episodes,
        model=break_down(model),
        forest=baseline([chosen(fold.forest) for fold in folds]),
        elapsed_time=baseline([chosen(fold.elapsed_time) for fold in folds]),
    )
