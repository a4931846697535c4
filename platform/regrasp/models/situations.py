"""Learn in which states a recovery does better or worse than it usually does after a cause.

Each cause gets its own trees. Recoveries that were tried from the same states share them, since
what decides one's outcome often decides another's. They count only as far as they foretell the
outcomes of other folds, so where the state says nothing, the table of merits stands.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from regrasp.core.arrays import Float32Array, Float64Array
from regrasp.core.records import group_by
from regrasp.core.units import NS_PER_S
from regrasp.models.card import Card, RecoveryRecord
from regrasp.models.families.tree_graphs import Tree, as_onnx
from regrasp.models.family import TrainingSet
from regrasp.models.recovery import RecoveryTable, lower_bound
from regrasp_runtime.situation import Situations, describe

WINDOWS_S = (0.1, 0.4, 1.6)
MOMENTS = 3
"""A choice is described at so many steps, as a model may choose earlier than the logged robot."""
FEWEST_OF_EACH_OUTCOME, MOST_CHOICES = 3, 1000
TREES, DEPTH, FEATURES_SHARE, LEAST_CHOICES_PER_LEAF = 40, 6, 0.3, 2
LEAST_T_VALUE = 1.5
"""Of the correlation between the outcomes and what the trees foretell out of fold."""


@dataclass(frozen=True)
class _Choice:
    """A moment at which some recoveries were tried: one by a robot, or all by a simulator."""

    states: Float32Array
    """Moments x features."""
    rewards: Float64Array
    """Of each of those: 1 if it worked, less 1 if it was unsafe."""
    fold: int


_Kind = tuple[str, tuple[str, ...]]
"""A cause, and the recoveries that were tried together after it."""


def fit_situations(data: TrainingSet, card: Card) -> tuple[Situations | None, Card]:
    """None if the state helps with no pair. The card marks the pairs with which it does."""
    causes, names = data.survey.causes, RecoveryTable(card.recoveries).names
    windows = sorted({max(round(seconds * card.rate_hz), 1) for seconds in WINDOWS_S})
    records = {(record.cause, record.recovery): record for record in card.recoveries}
    trees: list[Tree] = []
    settled: set[tuple[str, str]] = set()
    # A pair is learned from the kind of choice that has the most tries of it.
    by_size = sorted(_first_choices(data, windows).items(), key=lambda kind: -len(kind[1]))
    for (cause, tried), choices in by_size:
        pairs = [(cause, recovery) for recovery in tried]
        if cause not in causes or settled.issuperset(pairs):
            continue
        trust = _trust(choices, data.settings.seed) * [pair not in settled for pair in pairs]
        settled.update(pairs)
        if trust.any():
            places = [causes.index(cause) * len(names) + names.index(name) for name in tried]
            outputs = np.eye(len(causes) * len(names))[places] * (trust > 0)[:, None]
            own = [records[pair] for pair in pairs]
            trees += _trees(choices, trust, own, outputs, data.settings.seed)
        for pair in compress(pairs, trust):
            records[pair] = records[pair].model_copy(update={"by_state": True})
    if not trees:
        return None, card
    features = np.arange(max(tree.features.max() for tree in trees) + 1)
    situations = Situations(as_onnx(trees, features), windows)
    return situations, card.model_copy(update={"recoveries": tuple(records.values())})


def _first_choices(data: TrainingSet, windows: Sequence[int]) -> dict[_Kind, list[_Choice]]:
    """The first tries of known outcome after each failure, as the robot stood before they began."""
    found: defaultdict[_Kind, list[_Choice]] = defaultdict(list)
    step_ns = NS_PER_S / data.survey.rate_hz
    for sequence in data.sequences:
        time_ns, levels = sequence.time_ns, sequence.values[0].numpy()
        known = (trial for trial in sequence.entry.trials if trial.worked is not None)
        first = (own for own in known if own.is_first and time_ns[0] < own.start_ns <= time_ns[-1])
        for start_ns, together in group_by(first, lambda trial: trial.start_ns).items():
            trials = sorted(together, key=lambda trial: trial.recovery)
            stop = sequence.lead + int(time_ns.searchsorted(start_ns))
            earliest = max(stop - (trials[0].reaction_ns or 0) / step_ns / 2, 1)
            stops = np.linspace(earliest, stop, MOMENTS).round().astype(int)
            states = np.array([describe(levels[:own], windows) for own in stops])
            rewards = np.array([float(bool(trial.worked)) - trial.unsafe for trial in trials])
            kind = trials[0].cause, tuple(trial.recovery for trial in trials)
            if len(found[kind]) < MOST_CHOICES:
                found[kind].append(_Choice(states, rewards, sequence.entry.fold))
    return found


def _trust(choices: Sequence[_Choice], seed: int) -> Float64Array:
    """For each recovery, the slope of its rewards on the out-of-fold forecasts, from 0 to 1."""
    rewards, folds = np.array([own.rewards for own in choices]), [own.fold for own in choices]
    commonest = np.array([np.unique(own, return_counts=True)[1].max() for own in rewards.T])
    is_varied = len(choices) - commonest >= FEWEST_OF_EACH_OUTCOME
    if not is_varied.any() or len(set(folds)) < 2:
        return np.zeros(len(is_varied))
    foretold = np.zeros(rewards.shape)
    for fold in set(folds):
        is_held_out, rest = np.equal(folds, fold), [own for own in choices if own.fold != fold]
        states = np.vstack([own.states for own in compress(choices, is_held_out)])
        forecasts = _fitted(rest, seed).predict(states).reshape(-1, MOMENTS, len(is_varied))
        foretold[is_held_out] = forecasts.mean(axis=1) - rewards[~is_held_out].mean(axis=0)
    return np.asarray(is_varied * np.array([*map(_sure_slope, foretold.T, rewards.T)]))


def _sure_slope(foretold: Float64Array, rewards: Float64Array) -> float:
    """It is 0 if the correlation may well be chance."""
    if min(np.ptp(foretold), np.ptp(rewards)) < np.finfo(np.float32).eps:
        return 0.0
    correlation = np.corrcoef(foretold, rewards)[0, 1]
    if correlation * math.sqrt(len(rewards) - 2) < LEAST_T_VALUE * math.sqrt(1 - correlation**2):
        return 0.0
    return float(min(correlation * rewards.std() / foretold.std(), 1))


def _fitted(choices: Sequence[_Choice], seed: int) -> Any:
    forest = ExtraTreesRegressor(
        TREES,
        max_depth=DEPTH,
        max_features=FEATURES_SHARE,
        min_samples_leaf=LEAST_CHOICES_PER_LEAF * MOMENTS,
        random_state=seed,
    )
    rewards = np.repeat([own.rewards for own in choices], MOMENTS, axis=0)
    return forest.fit(np.vstack([own.states for own in choices]), rewards.squeeze())


def _trees(
    choices: Sequence[_Choice],
    trust: Float64Array,
    records: Sequence[RecoveryRecord],
    outputs: Float64Array,
    seed: int,
) -> Iterator[Tree]:
    """Their sum is what to add to the records' merits, which may have been raised to the least."""
    usual = np.mean([own.rewards for own in choices], axis=0)
    bounds = [lower_bound(record.chance, record.risk, len(choices)) for record in records]
    raised = np.subtract([record.merit for record in records], bounds).clip(min=0)
    for estimator in _fitted(choices, seed).estimators_:
        tree = Tree.of(estimator)
        yield replace(tree, values=(trust * (tree.values - usual) - raised) @ outputs / TREES)
