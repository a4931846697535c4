"""Three references that a good engineer would try, written apart from the product.

Each learns from some examples, and gives a score for each step of others. Where failures have no
time, the forest and MiniRocket judge each whole episode at once, which no robot could.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from regrasp.core.labels.truth import truth_of
from regrasp.core.series import during
from regrasp.profile.model import ModelSettings

S = 10**9
IDLE = ModelSettings().idle_phases
ROWS = {"clean": 8000, "failing": 4000}
ROCKET_ROWS = {"clean": 2000, "failing": 1000}
ROCKET_KERNELS, ROCKET_STEPS, WHOLE_ROCKET_KERNELS = 2520, 32, 10_000


def is_untimed(examples):
    failures = [failure for example in examples for failure in truth_of(example, IDLE).failures]
    return all(failure.onset_ns is None for failure in failures)


def values_of(example):
    return pd.DataFrame(example.signals.last).ffill().bfill().fillna(0)


def steps_per_second(example):
    return max(round(S / np.median(np.diff(example.signals.time_ns))), 2)


def last_second(example):
    """The mean, deviation, minimum, maximum and change."""
    values, steps = values_of(example), steps_per_second(example)
    window = values.rolling(steps, min_periods=1)
    figures = [window.mean(), window.std(), window.min(), window.max(), values.diff(steps - 1)]
    return np.nan_to_num(np.hstack(figures))


def taught_steps(examples, rows, random):
    """Pairs of example and step, and whether each is failing.

    A failure is taught from 0.25 s before its onset to 0.5 s after, or to its end if it has one.
    """
    found = {"clean": [], "failing": []}
    for number, example in enumerate(examples):
        truth, time_ns = truth_of(example, IDLE), example.signals.time_ns
        failing = [(x.onset_ns - S // 4, x.end_ns or x.onset_ns + S // 2) for x in truth.failures]
        ends = [(run, run.failure) for run in truth.executions]
        clean = [(run.start_ns, x.onset_ns - 2 * S if x else run.end_ns) for run, x in ends]
        is_failing = during(time_ns, failing)
        found["failing"] += [(number, step) for step in np.flatnonzero(is_failing)]
        found["clean"] += [
            (number, x) for x in np.flatnonzero(during(time_ns, clean) & ~is_failing)
        ]
    clean, failing = (random.permutation(found[kind])[:count] for kind, count in rows.items())
    return np.vstack([clean, failing]), np.arange(len(clean) + len(failing)) >= len(clean)


def by_whole_episode(classifier, rows_of, train, test):
    classifier.fit(rows_of(train), np.array([bool(truth_of(x, IDLE).failures) for x in train]))
    scores = decisions(classifier, rows_of(test))
    return [np.full(len(x.signals.time_ns), score) for x, score in zip(test, scores, strict=True)]


def by_step(classifier, rows_of, train, test, rows):
    steps, is_failing = taught_steps(train, rows, np.random.default_rng(0))
    tables = [rows_of(example) for example in train]
    classifier.fit(np.array([tables[number][step] for number, step in steps]), is_failing)
    return [decisions(classifier, rows_of(example)) for example in test]


def decisions(classifier, rows):
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(rows)[:, 1]
    return 1 / (1 + np.exp(-classifier.decision_function(rows)))


def forest(train, test):
    def whole(examples):
        tables = map(values_of, examples)
        figures = [[x.mean(), x.std(), x.min(), x.max(), x.iloc[-1] - x.iloc[0]] for x in tables]
        return np.array(figures).reshape(len(examples), -1)

    trees = RandomForestClassifier(200, random_state=0, n_jobs=-1)
    if is_untimed(train):
        return by_whole_episode(trees, whole, train, test)
    return by_step(trees.set_params(n_estimators=100), last_second, train, test, ROWS)


def minirocket(train, test):
    """aeon's, on each whole episode, or on the last 32 steps."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    scaler = StandardScaler().fit(np.vstack([*map(values_of, train)]))
    length = max(len(example.signals.time_ns) for example in train)

    def whole(examples):
        tables = [scaler.transform(values_of(example))[:length] for example in examples]
        padded = [np.pad(table, ((0, length - len(table)), (0, 0)), "edge") for table in tables]
        return np.array(padded, np.float32).transpose(0, 2, 1)

    def windows(example):
        padded = np.pad(
            scaler.transform(values_of(example)), ((ROCKET_STEPS - 1, 0), (0, 0)), "edge"
        )
        return np.lib.stride_tricks.sliding_window_view(padded.astype(np.float32), ROCKET_STEPS, 0)

    kernels = WHOLE_ROCKET_KERNELS if is_untimed(train) else ROCKET_KERNELS
    ridge = RidgeClassifierCV(np.logspace(-1, 5, 10))
    classifier = make_pipeline(
        MiniRocket(kernels, random_state=0), StandardScaler(with_mean=False), ridge
    )
    with warnings.catch_warnings(action="ignore"):
        if is_untimed(train):
            return by_whole_episode(classifier, whole, train, test)
        return by_step(classifier, windows, train, test, ROCKET_ROWS)


def pca(train, test):
    """Hotelling's T² and the residual, of the last second's figures in clean work."""
    if is_untimed(train):
        usual = np.vstack([last_second(x) for x in train if not truth_of(x, IDLE).failures])
    else:
        steps, is_failing = taught_steps(train, ROWS, np.random.default_rng(0))
        tables = [*map(last_second, train)]
        usual = np.array([tables[number][step] for number, step in steps[~is_failing]])
    model = make_pipeline(StandardScaler(), PCA(0.95)).fit(usual)
    typical = np.median(model.score_samples(usual))
    surprise = [
        (typical - model.score_samples(last_second(example))).clip(min=0) for example in test
    ]
    return [np.log1p(values) / (1 + np.log1p(values)) for values in surprise]


REFERENCES = {"forest": forest, "MiniRocket": minirocket, "PCA": pca}
