"""Learn in which states a recovery does better or worse than it usually does after a cause.

Each pair of cause and recovery gets its own trees. They count only as far as they foretell the
outcomes of other folds, so where the state says nothing, the table of merits stands.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from regrasp.core.arrays import Float32Array, Float64Array
from regrasp.models.card import Card, RecoveryRecord
from regrasp.models.families.tree_graphs import Tree, as_onnx
from regrasp.models.family import TrainingSet
from regrasp.models.recovery import RecoveryTable, lower_bound
from regrasp_runtime.situation import Situations, describe

WINDOWS_S = (0.1, 0.4, 1.6)
MOMENTS = 3
"""A try is described at so many steps, since a model may choose earlier than the logged robot."""
FEWEST_OF_EACH_OUTCOME, MOST_TRIES = 3, 1000
TREES, DEPTH, FEATURES_SHARE, LEAST_TRIES_PER_LEAF = 40, 6, 0.3, 2
LEAST_T_VALUE = 1.5
"""Of the correlation between the outcomes and what the trees foretell out of fold."""


@dataclass(frozen=True)
class _Try:
    states: Float32Array
    """Moments x features."""
    reward: float
    """1 if it worked, less 1 if it was unsafe."""
    fold: int


def fit_situations(data: TrainingSet, card: Card) -> tuple[Situations | None, Card]:
    """None if the state helps with no pair. The card marks the pairs with which it does."""
    causes, names = data.survey.causes, RecoveryTable(card.recoveries).names
    windows = sorted({max(round(seconds * card.rate_hz), 1) for seconds in WINDOWS_S})
    tries, records = _first_tries(data, windows), []
    trees: list[Tree] = []
    for record in card.recoveries:
        own = tries[record.cause, record.recovery][:MOST_TRIES] if record.cause in causes else []
        if trust := _trust(own, data.settings.seed):
            place = causes.index(record.cause) * len(names) + names.index(record.recovery)
            output = np.eye(len(causes) * len(names))[place]
            trees += _trees(own, trust, record, output, data.settings.seed)
        records.append(record.model_copy(update={"by_state": bool(trust)}))
    if not trees:
        return None, card
    features = np.arange(max(tree.features.max() for tree in trees) + 1)
    situations = Situations(as_onnx(trees, features), windows)
    return situations, card.model_copy(update={"recoveries": tuple(records)})


def _first_tries(data: TrainingSet, windows: Sequence[int]) -> dict[tuple[str, str], list[_Try]]:
    """Those of known outcome, by cause and recovery, as they stood before they began."""
    found, step_ns = defaultdict(list), 1e9 / data.survey.rate_hz
    for sequence in data.sequences:
        levels = sequence.values[0].numpy()
        for trial in sequence.entry.trials:
            is_within = sequence.time_ns[0] < trial.start_ns <= sequence.time_ns[-1]
            if not (trial.is_first and is_within) or trial.worked is None:
                continue
            stop = sequence.lead + int(sequence.time_ns.searchsorted(trial.start_ns))
            earliest = max(stop - (trial.reaction_ns or 0) / step_ns / 2, 1)
            stops = np.linspace(earliest, stop, MOMENTS).round().astype(int)
            states = np.array([describe(levels[:own], windows) for own in stops])
            reward = float(trial.worked) - trial.unsafe
            found[trial.cause, trial.recovery].append(_Try(states, reward, sequence.entry.fold))
    return found


def _trust(tries: Sequence[_Try], seed: int) -> float:
    """The slope of the rewards on the out-of-fold forecasts, from 0 to 1. It is 0 if in doubt."""
    rewards, folds = np.array([own.reward for own in tries]), [own.fold for own in tries]
    commonest = max(np.unique(rewards, return_counts=True)[1], default=0)
    if len(tries) - commonest < FEWEST_OF_EACH_OUTCOME or len(set(folds)) < 2:
        return 0.0
    foretold = np.zeros(len(tries))
    for fold in set(folds):
        is_held_out, rest = np.equal(folds, fold), [own for own in tries if own.fold != fold]
        states = np.vstack([own.states for own in tries if own.fold == fold])
        forecasts = _fitted(rest, seed).predict(states).reshape(-1, MOMENTS).mean(axis=1)
        foretold[is_held_out] = forecasts - rewards[~is_held_out].mean()
    if np.ptp(foretold) < np.finfo(np.float32).eps:
        return 0.0
    correlation = np.corrcoef(foretold, rewards)[0, 1]
    if correlation * math.sqrt(len(tries) - 2) < LEAST_T_VALUE * math.sqrt(1 - correlation**2):
        return 0.0
    return float(min(correlation * rewards.std() / foretold.std(), 1))


def _fitted(tries: Sequence[_Try], seed: int) -> Any:
    forest = ExtraTreesRegressor(
        TREES,
        max_depth=DEPTH,
        max_features=FEATURES_SHARE,
        min_samples_leaf=LEAST_TRIES_PER_LEAF * MOMENTS,
        random_state=seed,
    )
    rewards = np.repeat([own.reward for own in tries], MOMENTS)
    return forest.fit(np.vstack([own.states for own in tries]), rewards)


def _trees(
    tries: Sequence[_Try], trust: float, record: RecoveryRecord, output: Float64Array, seed: int
) -> Iterator[Tree]:
    """Their sum is what to add to the record's merit, which may have been raised to the least."""
    usual = np.mean([own.reward for own in tries])
    raised = record.merit - lower_bound(record.chance, record.risk, len(tries))
    for estimator in _fitted(tries, seed).estimators_:
        tree = Tree.of(estimator)
        change = trust * (tree.values - usual) - max(raised, 0)
        yield replace(tree, values=change * output / TREES)
