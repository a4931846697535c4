"""Estimate how long a failure lasts when its label gives only the onset."""

from collections import Counter, defaultdict

import numpy as np

from regrasp.core.labels.truth import Tolerance
from regrasp.core.units import NS_PER_S
from regrasp.models.family import TrainingSet
from regrasp.models.segments import SegmentKind

TREES, LEAST_ROWS_PER_LEAF, MOST_ROWS, FOLDS = 24, 3, 3000, 3
DISTINCT_AUROC = 0.6


def lasting_segments(data: TrainingSet) -> dict[str | None, int]:
    """For each cause, how many of the segments after its onset differ from clean work.

    A forest classifies them against clean work, out of fold, from windows too short to include the
    onset. Segments that it cannot separate are safe to label clean. A cause that cannot be tested
    is left out, so it is never labelled as over. A cause after which the robot mostly stops gets 0.
    """
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.metrics import roc_auc_score

    causes = _followed_by_work(data)
    stopping = {cause: 0 for cause, is_followed in causes.items() if not is_followed}
    if len(stopping) == len(causes):
        return stopping
    sample, random = data.sample, data.random("persistence")
    early_s = Tolerance.of_grid(data.sequences[0].time_ns).early_ns / NS_PER_S
    is_short = data.columns(lambda _, octave: 1 << octave <= early_s * data.survey.rate_hz)
    after, clean = (
        sample.rows_of((kind,)) for kind in (SegmentKind.AFTER_ONSET, SegmentKind.WORKING)
    )
    chosen = np.concatenate(
        [random.permutation(of_class)[:MOST_ROWS] for of_class in (after, clean)]
    )
    rows = sample.features[chosen][:, is_short.flatten()].float().numpy()
    is_after, folds = np.isin(chosen, after), sample.by_row(sample.folds)[chosen] % FOLDS
    votes = np.zeros(len(chosen))
    for fold in np.unique(folds):
        if len(set(is_after[folds != fold])) < 2:
            return stopping
        forest = ExtraTreesClassifier(
            TREES,
            min_samples_leaf=LEAST_ROWS_PER_LEAF,
            class_weight="balanced",
            random_state=data.settings.seed,
        ).fit(np.asfortranarray(rows[folds != fold]), is_after[folds != fold])
        votes[folds == fold] = forest.predict_proba(rows[folds == fold])[:, 1]

    found = defaultdict(list)
    segments = sample.by_row(np.arange(len(sample.segments)))[chosen]
    for number, vote in zip(segments[is_after], votes[is_after], strict=True):
        found[sample.segments[number].cause, sample.segments[number].delay_rank].append(vote)
    ranks = {cause: 0 for cause, _ in found}
    for (cause, rank), own in found.items():
        classes = np.repeat([True, False], [len(own), (~is_after).sum()])
        if roc_auc_score(classes, np.append(own, votes[~is_after])) >= DISTINCT_AUROC:
            ranks[cause] = max(ranks[cause], rank + 1)
    return ranks | stopping


def _followed_by_work(data: TrainingSet) -> dict[str | None, bool]:
    """For each cause with an onset alone, whether the robot mostly works on after it."""
    failures: Counter[str | None] = Counter()
    followed: Counter[str | None] = Counter()
    for sequence in data.sequences:
        shown = {(segment.kind, segment.cause) for segment in sequence.segments}
        failures.update(cause for kind, cause in shown if kind is SegmentKind.FAILING)
        followed.update(cause for kind, cause in shown if kind is SegmentKind.AFTER_ONSET)
    return {cause: 2 * count >= failures[cause] for cause, count in followed.items()}
