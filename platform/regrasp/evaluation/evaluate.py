"""Score a model on held-out episodes, beside the baselines fitted on its training episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import overload

from regrasp.errors import TooLittleDataError, UsageError
from regrasp.evaluation.baseline import Baseline, fit_baseline
from regrasp.evaluation.cautions import cautions_for
from regrasp.evaluation.features import elapsed_time, window_statistics
from regrasp.evaluation.measures import break_down
from regrasp.evaluation.protocol import Verdict, judge
from regrasp.evaluation.record import Comparison, Evaluation, Scores
from regrasp.labels.truth import truth_of
from regrasp.models.model import Model
from regrasp.models.training import train_model
from regrasp.profile.schema import Profile
from regrasp.records import Example

FEWEST_FOLDS = 2
FOREST_LEAF_STEPS = 3
ELAPSED_TIME_LEAF_STEPS = 50


@dataclass(frozen=True)
class _Fold:
    """Each detector's verdicts on the same episodes. A baseline that was not fitted has none."""

    held_out_episodes: int
    model: list[Verdict]
    forest: list[Verdict]
    elapsed_time: list[Verdict]


def evaluate(model: Model, train: Sequence[Example], test: Sequence[Example]) -> Evaluation:
    """Score a model on `test`. The baselines learn from `train`, as the model did."""
    return _summarise([_score_fold(model, train, test)], model.profile)


def _train_here(examples: Sequence[Example], profile: Profile) -> Model:
    return train_model(examples, profile, distributed=False)


def cross_validate(
    examples: Sequence[Example],
    profile: Profile,
    folds: int,
    train: Callable[[Sequence[Example], Profile], Model] = _train_here,
) -> Evaluation:
    """Train and score once for each fold. Of the sorted groups, fold i holds out i, i + folds..."""
    if folds < FEWEST_FOLDS:
        raise UsageError(f"Cross-validation needs at least {FEWEST_FOLDS} folds, not {folds}.")
    groups = [example.episode.group for example in examples]
    fold_of = {group: rank % folds for rank, group in enumerate(sorted(set(groups)))}
    if len(fold_of) < folds:
        raise TooLittleDataError(
            f"{folds} folds need {folds} groups, and the episodes have {len(fold_of)}. "
            "Ask for fewer folds, or add group rows to labels.csv."
        )
    scored = []
    for fold in range(folds):
        rest = _Subset(examples, [i for i, group in enumerate(groups) if fold_of[group] != fold])
        test = _Subset(examples, [i for i, group in enumerate(groups) if fold_of[group] == fold])
        scored.append(_score_fold(train(rest, profile), rest, test))
    return _summarise(scored, profile)


def _score_fold(model: Model, train: Sequence[Example], test: Sequence[Example]) -> _Fold:
    settings = model.profile.model
    fold = _Fold(len(test), [], [], [])
    if not any(truth_of(example, settings.idle_phases) for example in test):
        return fold
    statistics = partial(window_statistics, channels=model.channels)
    forest = fit_baseline(train, statistics, settings, leaf_steps=FOREST_LEAF_STEPS)
    clock = fit_baseline(train, elapsed_time, settings, leaf_steps=ELAPSED_TIME_LEAF_STEPS)
    detectors: list[tuple[Model | Baseline | None, list[Verdict]]] = [
        (model, fold.model),
        (forest, fold.forest),
        (clock, fold.elapsed_time),
    ]
    for example in test:
        for detector, verdicts in detectors:
            prediction = detector.replay(example.signals) if detector else None
            if prediction and (verdict := judge(example, prediction, settings.idle_phases)):
                verdicts.append(verdict)
    return fold


def _summarise(folds: Sequence[_Fold], profile: Profile) -> Evaluation:
    held_out = sum(fold.held_out_episodes for fold in folds)
    against_labels, against_rules = _compare(folds, by_rules=False), _compare(folds, by_rules=True)
    cautions = cautions_for(held_out, against_labels, against_rules, profile.model.false_alarm_rate)
    return Evaluation(
        folds=len(folds) if len(folds) > 1 else None,
        held_out_episodes=held_out,
        against_labels=against_labels,
        against_rules=against_rules,
        warnings=tuple(cautions),
    )


def _compare(folds: Sequence[_Fold], *, by_rules: bool) -> Comparison | None:
    def chosen(verdicts: Sequence[Verdict]) -> list[Verdict]:
        return [verdict for verdict in verdicts if (verdict.source == "rule") == by_rules]

    model = [chosen(fold.model) for fold in folds]
    episodes = sum(map(len, model))

    def baseline(verdicts: Sequence[Sequence[Verdict]]) -> Scores | None:
        """A baseline that some fold lacks would not be scored on the same episodes."""
        return break_down(verdicts) if sum(map(len, verdicts)) == episodes else None

    if not episodes:
        return None
    return Comparison(
        episodes=episodes,
        model=break_down(model),
        forest=baseline([chosen(fold.forest) for fold in folds]),
        elapsed_time=baseline([chosen(fold.elapsed_time) for fold in folds]),
    )


@dataclass(frozen=True)
class _Subset(Sequence[Example]):
    """Some of the examples, still read only when asked for."""

    examples: Sequence[Example]
    indices: Sequence[int]

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | Sequence[Example]:
        if isinstance(index, slice):
            return _Subset(self.examples, self.indices[index])
        return self.examples[self.indices[index]]
