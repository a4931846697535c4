"""Detect label leakage: an outcome that an episode's start, length or day gives away."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.stats import chi2_contingency
from sklearn.ensemble import ExtraTreesClassifier

from regrasp.align.grouping import WALL_CLOCK_NS, day_of
from regrasp.core.arrays import FloatArray
from regrasp.core.labels.truth import truth_to_score
from regrasp.core.records import Example
from regrasp.core.signals import is_recorded
from regrasp.core.units import NS_PER_S
from regrasp.evaluation import intervals

MOST_EPISODES, MOST_CHANNELS = 3000, 256
LEAKING_AUROC, LEAST_LOWER_BOUND = 0.75, 0.6
"""It is leakage if the AUROC reaches the first value, and its interval lies above the second."""
LEAKING_GAIN, SIGNIFICANCE = 0.2, 0.001
FIRST_SHARE = 0.2
"""Of a short episode, this much stands for its first second."""
FOLDS, TREES = 4, 50


@dataclass(frozen=True)
class _EpisodeSummary:
    failed: bool
    cause: str | None
    group: str
    day: str | None
    steps: int
    opening: FloatArray | None
    """Figures of its first second, unless a failure is known to begin that early."""


def leaks_in(examples: Iterable[Example], idle_phases: Collection[str]) -> list[str]:
    """A sentence for each way in which the labelled episodes give the answer away."""
    known = (_summary_of(example, idle_phases) for example in examples)
    episodes = list(islice(filter(None, known), MOST_EPISODES))
    return [*_from_the_start(episodes), *_from_the_length(episodes), *_from_the_day(episodes)]


def _summary_of(example: Example, idle_phases: Collection[str]) -> _EpisodeSummary | None:
    truth = truth_to_score(example, idle_phases)
    signals, start_ns = example.signals, example.episode.start_ns
    if truth is None or truth.source == "rule" or not len(signals.time_ns):
        return None
    steps = int(is_recorded(signals).sum())
    first_second = int(signals.time_ns.searchsorted(start_ns + NS_PER_S))
    first = max(min(first_second, int(FIRST_SHARE * steps)), 1)
    values = np.nan_to_num(signals.last[:first, :MOST_CHANNELS])
    onset_ns = truth.failures[0].onset_ns if truth.failures else None
    is_early = onset_ns is not None and onset_ns <= 2 * int(signals.time_ns[first - 1]) - start_ns
    opening = None if is_early else np.hstack([values.mean(0), values.std(0), values[-1]])
    cause = truth.failures[0].cause if truth.failures else None
    day = day_of(start_ns) if start_ns >= WALL_CLOCK_NS else None
    return _EpisodeSummary(bool(truth.failures), cause, example.episode.group, day, steps, opening)


def _from_the_start(episodes: Sequence[_EpisodeSummary]) -> Iterator[str]:
    usable = [episode for episode in episodes if episode.opening is not None]
    rows = np.array([episode.opening for episode in usable])
    failed = np.array([episode.failed for episode in usable])
    rows = rows - rows[:1]  # A forest rounds to float32.
    groups = np.unique([episode.group for episode in usable], return_inverse=True)[1]
    folds, scored = (groups if len(set(groups)) >= FOLDS else np.arange(len(usable))) % FOLDS, []
    for fold in np.unique(folds):
        if len(set(failed[folds != fold])) == 2:
            forest = ExtraTreesClassifier(TREES, class_weight="balanced", random_state=0)
            forest.fit(rows[folds != fold], failed[folds != fold])
            votes, held = forest.predict_proba(rows[folds == fold])[:, 1], failed[folds == fold]
            scored.append((votes[held].tolist(), votes[~held].tolist()))
    if auroc := _auroc_if_leaking(scored):
        yield (
            f"The answer leaks from an episode's first second, which alone reaches AUROC "
            f"{auroc:.2f}. Unless the fault is there from the start, the set-up differs between "
            "good and bad episodes, and a model can score well by that."
        )


def _from_the_length(episodes: Sequence[_EpisodeSummary]) -> Iterator[str]:
    failed = [episode.steps for episode in episodes if episode.failed]
    clean = [episode.steps for episode in episodes if not episode.failed]
    for word, pair in {"longer": (failed, clean), "shorter": (clean, failed)}.items():
        if auroc := _auroc_if_leaking([pair]):
            yield (
                f"The answer leaks from an episode's length, which alone reaches AUROC "
                f"{auroc:.2f}: those that fail are {word}. Cut good and bad episodes alike, "
                "before any stop."
            )


def _from_the_day(episodes: Sequence[_EpisodeSummary]) -> Iterator[str]:
    """Leakage from the day, or from the group if the clocks give no dates."""
    has_days = len({episode.day for episode in episodes} - {None}) > 1
    word = "day" if has_days else "group"
    questions = {
        "whether it failed": [(episode, str(episode.failed)) for episode in episodes],
        "its cause": [(episode, episode.cause) for episode in episodes if episode.cause],
    }
    for question, answered in questions.items():
        days: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for episode, answer in answered:
            days[episode.day if has_days else episode.group][answer] += 1
        answers = sorted({answer for _, answer in answered})
        table = np.array([[day[answer] for answer in answers] for day in days.values()])
        if len(days) < 2 or len(answers) < 2 or chi2_contingency(table).pvalue > SIGNIFICANCE:
            continue
        right, chance = _leave_one_out_accuracy(table), 1 / len(answers)
        if right >= chance + LEAKING_GAIN:
            yield (
                f"The answer leaks from an episode's {word}: the others of that {word} tell "
                f"{question} with a balanced accuracy of {right:.0%}, where chance has "
                f"{chance:.0%}. A model can learn the {word} instead. Trust only scores on "
                f"held-out {word}s, and mix the outcomes within each."
            )


def _leave_one_out_accuracy(table: np.ndarray) -> float:
    """The balanced accuracy of guessing each episode's answer from the rest of its row."""
    totals, right = table.sum(0), np.zeros(table.shape[1])
    for answer, left_out in enumerate(np.eye(table.shape[1], dtype=int)):
        shares = (table - left_out) / totals
        is_told = (shares.argmax(1) == answer) & (shares[:, answer] > 0)
        right[answer] = table[is_told, answer].sum() / totals[answer]
    return float(right.mean())


def _auroc_if_leaking(folds: Sequence[tuple[Sequence[float], Sequence[float]]]) -> float | None:
    auroc = intervals.auroc(folds)
    is_leaking = auroc and auroc.value >= LEAKING_AUROC and auroc.low > LEAST_LOWER_BOUND
    return auroc.value if auroc and is_leaking else None
