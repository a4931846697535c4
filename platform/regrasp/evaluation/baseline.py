"""The baseline that a model must beat: a random forest, held to the same false-alarm rate."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from regrasp.core.labels.tolerance import Tolerance
from regrasp.core.labels.truth import Truth
from regrasp.core.records import Example, Signals
from regrasp.core.series import during
from regrasp.evaluation.sample import UNKNOWN_CAUSE, USUAL, BaselineSample, Features, draw_sample
from regrasp.models.interface import Prediction
from regrasp.profile.model import ModelSettings
from regrasp_runtime.alarms import Alarm

PARTS = 4
TREES_PER_PART, ROWS_SHARE_PER_TREE = 25, 0.5
MOST_CALIBRATION_EPISODES = 500


@dataclass(frozen=True)
class Baseline:
    """Forests that each left out a part of the groups, and whose votes are averaged."""

    features: Features
    forests: tuple[RandomForestClassifier, ...]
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
    sample = draw_sample(examples, features, settings.idle_phases, settings.seed)
    if sample is None:
        return None
    part_of = _parts(sample)
    parts = np.array([part_of[episode] for episode in sample.episodes])
    if len(set(parts)) < 2:
        return None
    forests = tuple(
        RandomForestClassifier(
            TREES_PER_PART,
            min_samples_leaf=leaf_steps,
            max_samples=ROWS_SHARE_PER_TREE,
            n_jobs=-1,
            random_state=settings.seed + part,
        )
        .fit(sample.rows[parts != part], sample.classes[parts != part])
        .set_params(n_jobs=1)
        for part in range(PARTS)
    )
    clean_scores: list[float] = []
    runs = (run for truth in sample.truths.values() for run in truth.executions)
    is_short = sum(not run.failure for run in runs) + 1 < 1 / settings.false_alarm_rate
    stride = math.ceil(len(part_of) / MOST_CALIBRATION_EPISODES)
    for index in list(part_of)[::stride]:
        unseen_by = forests[part_of[index]]
        clean_scores += _clean_scores(
            examples[index], sample.truths[index], features, unseen_by, is_short
        )
    threshold = _conformal_threshold(clean_scores, settings.false_alarm_rate)
    recoveries = _best_recoveries(sample.truths.values())
    return Baseline(features, forests, sample.causes, threshold, recoveries)


def _parts(sample: BaselineSample) -> dict[int, int]:
    """Each episode's part: whole groups, or with too few of those, runs of episodes."""
    ranks = {group: rank for rank, group in enumerate(sorted(set(sample.groups.values())))}
    if len(ranks) >= PARTS:
        return {index: ranks[group] % PARTS for index, group in sample.groups.items()}
    return {index: rank * PARTS // len(sample.groups) for rank, index in enumerate(sample.groups)}


def _clean_scores(
    example: Example,
    truth: Truth,
    features: Features,
    forest: RandomForestClassifier,
    is_short_of_clean: bool,
) -> list[float]:
    """The highest in each clean execution, and if those are few, before each failure."""
    time_ns, rows = example.signals.time_ns, features(example.signals)
    early_ns = Tolerance.of_grid(example.signals.time_ns).early_ns
    clean = [(run.start_ns, run.end_ns) for run in truth.executions if not run.failure]
    if is_short_of_clean:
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
                outcomes[failure.cause or UNKNOWN_CAUSE][attempt.recovery].append(attempt.worked)
    best = {}
    for cause, tried in outcomes.items():
        odds = {name: (sum(worked) + 1) / (len(worked) + 2) for name, worked in tried.items()}
        best[cause] = max(odds, key=odds.__getitem__)
    return best
