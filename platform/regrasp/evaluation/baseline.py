"""The baselines that a model must beat: random forests, held to the same false-alarm rate.

One sees window statistics, and one only the elapsed time. Both learn from a sample of steps.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from regrasp.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from regrasp.core.labels.truth import Tolerance, Truth, step_of, truth_of
from regrasp.core.records import Example, Signals
from regrasp.core.series import during
from regrasp.core.signals import is_recorded, select
from regrasp.core.units import NS_PER_S
from regrasp.evaluation.protocol import failure_spans
from regrasp.models.interface import Prediction
from regrasp.profile.model import ModelSettings
from regrasp_runtime.alarms import UNKNOWN, Alarm

WINDOW_NS = NS_PER_S
FEWEST_WINDOW_STEPS = 2
Features = Callable[[Signals], Float32Array]
Offsets = Sequence[float]
USUAL, UNCLEAR = 0, -1
MOST_USUAL_STEPS, MOST_FAILING_STEPS = 8000, 4000
ENDING_SHARE = 0.25
FOLDS = 4
TREES_PER_FOLD, ROWS_SHARE_PER_TREE = 25, 0.5
MOST_CALIBRATION_EPISODES = 500


def window_statistics(
    signals: Signals, channels: Sequence[str], since_start: bool = False, offsets: Offsets = ()
) -> Float32Array:
    """Each channel's mean, deviation, extremes and change in the past second.

    For failures that have no time, a good engineer would describe the whole episode so far instead.
    """
    signals = select(signals, channels)
    steps = max(WINDOW_NS // (step_of(signals.time_ns) or WINDOW_NS), FEWEST_WINDOW_STEPS)
    if since_start:
        steps = max(len(signals.time_ns), 1)
    held = signals.last, signals.low, signals.high
    last, low, high = (pd.DataFrame(values - np.array(offsets or [0.0])) for values in held)
    window, lows, highs = (table.rolling(steps, min_periods=1) for table in (last, low, high))
    change = last - last.shift(steps - 1).fillna(last.bfill().head(1).max())
    statistics = [window.mean(), window.std(ddof=0), lows.min(), highs.max(), change]
    rows = np.hstack([table.to_numpy() for table in statistics], dtype=np.float32)
    return np.nan_to_num(rows, copy=False, posinf=0.0, neginf=0.0)


def elapsed_time(signals: Signals) -> Float32Array:
    """Seconds since the episode's first step, and no sensor at all."""
    elapsed_s = (signals.time_ns - signals.time_ns[:1]) / NS_PER_S
    return elapsed_s.astype(np.float32)[:, np.newaxis]


@dataclass(frozen=True)
class _Sample:
    """The drawn steps, and the truth and group of each episode by its index."""

    steps: "_Drawn"
    causes: tuple[str, ...]
    truths: dict[int, Truth]
    groups: dict[int, str]


def _draw_sample(
    examples: Sequence[Example], features: Features, idle_phases: Collection[str], seed: int
) -> _Sample | None:
    """Usual and failing steps of the labelled episodes, or None if either kind is lacking."""
    random = np.random.default_rng(seed)
    usual, failing = _Reservoir(MOST_USUAL_STEPS), _Reservoir(MOST_FAILING_STEPS)
    class_of: dict[str, int] = {}
    truths, groups = {}, {}
    for index, example in enumerate(examples):
        truth = truth_of(example, idle_phases)
        if truth is None or not len(example.signals.time_ns):
            continue
        truths[index], groups[index] = truth, example.episode.group
        for failure in truth.failures:
            class_of.setdefault(failure.cause or UNKNOWN, len(class_of) + 1)
        rows, classes = features(example.signals), _step_classes(example, truth, class_of)
        steps = _Drawn(random.random(len(rows)), rows, classes, np.full(len(rows), index))
        usual.offer(steps.take(classes == USUAL))
        failing.offer(steps.take(classes > USUAL))
    if not usual.held or not failing.held:
        return None
    return _Sample(_joined([usual.drawn(), failing.drawn()]), tuple(class_of), truths, groups)


def _step_classes(example: Example, truth: Truth, class_of: dict[str, int]) -> Int64Array:
    """Failing around each onset and for as long as its label says, and usual in other work.

    Time outside executions, and from shortly before a failure until work resumes, teaches nothing.
    A failure without a time is taught by the last part of its episode.
    """
    time_ns, episode = example.signals.time_ns, example.episode
    tolerance = Tolerance.of_grid(time_ns)
    at_work = during(time_ns, [(run.start_ns, run.end_ns) for run in truth.executions])
    classes, recorded = np.where(at_work, USUAL, UNCLEAR), is_recorded(example.signals)
    spans = failure_spans(truth, (episode.start_ns, int(time_ns[-1])), tolerance)
    classes[during(time_ns, [own.doubtful for own in spans.values()])] = UNCLEAR
    for failure in truth.failures:
        kind = class_of[failure.cause or UNKNOWN]
        if failure.onset_ns is None:
            steps = np.flatnonzero(recorded)
            classes[steps[int(len(steps) * (1 - ENDING_SHARE)) :]] = kind
            continue
        lead_ns = 0 if tolerance.lookahead_ns else tolerance.late_ns // 4
        end_ns = max(failure.end_ns or 0, failure.onset_ns + tolerance.late_ns // 2)
        classes[during(time_ns, [(failure.onset_ns - lead_ns, end_ns)])] = kind
    return np.where(recorded, classes, UNCLEAR)


class _Drawn(NamedTuple):
    """Steps, each with a random key, its features, its class and the index of its episode."""

    keys: Float64Array
    rows: Float32Array
    classes: Int64Array
    """`USUAL`, or 1 plus the index of the cause."""
    episodes: Int64Array

    def take(self, kept: Int64Array | BoolArray) -> "_Drawn":
        return _Drawn(self.keys[kept], self.rows[kept], self.classes[kept], self.episodes[kept])


def _joined(parts: Sequence[_Drawn]) -> _Drawn:
    return _Drawn._make(map(np.concatenate, zip(*parts, strict=True)))


@dataclass
class _Reservoir:
    """Reservoir sampling: the steps with the lowest random keys are a uniform sample of all."""

    size: int
    held: int = 0
    parts: list[_Drawn] = field(default_factory=list)

    def offer(self, steps: _Drawn) -> None:
        self.parts.append(steps)
        self.held += len(steps.keys)
        if self.held > 2 * self.size:
            self.parts, self.held = [self.drawn()], self.size

    def drawn(self) -> _Drawn:
        steps = _joined(self.parts)
        return steps.take(np.argsort(steps.keys)[: self.size])


@dataclass(frozen=True)
class Baseline:
    """Forests that each left out one fold of the groups, and whose votes are averaged."""

    features: Features
    forests: Sequence[RandomForestClassifier]
    causes: tuple[str, ...]
    threshold: float
    recoveries: dict[str, str]

    def replay(self, signals: Signals) -> Prediction:
        """Scores, and an alarm each second for as long as the score is above the threshold."""
        time_ns, rows = signals.time_ns, self.features(signals)
        if not len(rows):
            return Prediction(time_ns, np.empty(0, np.float32), ())
        votes = np.zeros((len(rows), 1 + len(self.causes)))
        for forest in self.forests:
            votes[:, forest.classes_] += forest.predict_proba(rows) / len(self.forests)
        score = np.clip(1 - votes[:, USUAL], 0, 1).astype(np.float32)
        pause_ns = Tolerance.of_grid(time_ns).late_ns
        alarms: list[Alarm] = []
        for step in np.flatnonzero(score > self.threshold):
            if not alarms or time_ns[step] - alarms[-1].time_ns >= pause_ns:
                cause = self.causes[votes[step, USUAL + 1 :].argmax()]
                recovery = self.recoveries.get(cause)
                alarms.append(Alarm(int(time_ns[step]), float(score[step]), cause, recovery))
        return Prediction(time_ns, score, tuple(alarms))


def fit_baseline(
    examples: Sequence[Example], features: Features, settings: ModelSettings, *, leaf_steps: int
) -> Baseline | None:
    """A baseline on the given features, or None without failures and usual steps to learn from."""
    sample = _draw_sample(examples, features, settings.idle_phases, settings.seed)
    if sample is None:
        return None
    fold_of, (_, rows, classes, episodes) = _assign_folds(sample.groups), sample.steps
    folds = np.array([fold_of[episode] for episode in episodes])
    if len(set(folds)) < 2:
        return None
    forests = []
    for fold in range(FOLDS):
        forest = RandomForestClassifier(TREES_PER_FOLD, max_samples=ROWS_SHARE_PER_TREE, n_jobs=-1)
        forest.set_params(min_samples_leaf=leaf_steps, random_state=settings.seed + fold)
        forests.append(forest.fit(rows[folds != fold], classes[folds != fold]).set_params(n_jobs=1))
    clean_scores: list[float] = []
    runs = (run for truth in sample.truths.values() for run in truth.executions)
    is_few = sum(not run.failure for run in runs) + 1 < 1 / settings.false_alarm_rate
    stride = math.ceil(len(fold_of) / MOST_CALIBRATION_EPISODES)
    for index in list(fold_of)[::stride]:
        truth, unseen_by = sample.truths[index], forests[fold_of[index]]
        clean_scores += _clean_scores(examples[index].signals, truth, features, unseen_by, is_few)
    threshold = _conformal_threshold(clean_scores, settings.false_alarm_rate)
    recoveries = _best_recoveries(sample.truths.values())
    return Baseline(features, forests, sample.causes, threshold, recoveries)


def _assign_folds(groups: dict[int, str]) -> dict[int, int]:
    """Each episode's fold: whole groups, or with too few of those, runs of episodes."""
    ranks = {group: rank for rank, group in enumerate(sorted(set(groups.values())))}
    if len(ranks) >= FOLDS:
        return {index: ranks[group] % FOLDS for index, group in groups.items()}
    return {index: rank * FOLDS // len(groups) for rank, index in enumerate(groups)}


def _clean_scores(
    signals: Signals, truth: Truth, features: Features, forest: RandomForestClassifier, is_few: bool
) -> list[float]:
    """The peak score of each clean execution, and if those are few, of the time before failures."""
    time_ns, rows = signals.time_ns, features(signals)
    early_ns = Tolerance.of_grid(time_ns).early_ns
    clean = [(run.start_ns, run.end_ns) for run in truth.executions if not run.failure]
    if is_few:
        failed = [(run.start_ns, run.failure.onset_ns) for run in truth.executions if run.failure]
        clean += [(start_ns, onset_ns - early_ns) for start_ns, onset_ns in failed if onset_ns]
    is_clean = during(time_ns, clean)
    if not is_clean.any():
        return []
    score = forest.predict_proba(rows[is_clean])[:, forest.classes_ != USUAL].sum(axis=1)
    inside = (score[during(time_ns[is_clean], [span])] for span in clean)
    return [float(scores.max()) for scores in inside if len(scores)]


def _conformal_threshold(clean_scores: Sequence[float], false_alarm_rate: float) -> float:
    """The score that a new clean execution exceeds at that rate. With none to go by, one half."""
    if not clean_scores:
        return 0.5
    rank = math.ceil((len(clean_scores) + 1) * (1 - false_alarm_rate))
    return sorted(clean_scores)[min(rank, len(clean_scores)) - 1]


def _best_recoveries(truths: Iterable[Truth]) -> dict[str, str]:
    """For each cause, the recovery that worked most often, by Laplace's rule of succession."""
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for truth in truths:
        for failure in truth.failures:
            for attempt in failure.attempts:
                outcomes[failure.cause or UNKNOWN][attempt.recovery].append(attempt.worked)
    best = {}
    for cause, tried in outcomes.items():
        odds = {name: (sum(worked) + 1) / (len(worked) + 2) for name, worked in tried.items()}
        best[cause] = max(odds, key=odds.__getitem__)
    return best
