"""Scores the labeller with every fifth log's labels given, and the rules with none.

python -m benchmarks.labelling FOLDER [FOLDER ...] [--within SECONDS] [--logs N] [--rules-only]

Each FOLDER holds logs and a labels.csv, which is the truth.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.real_sets import read_set
from regrasp.core.records import Example, Label
from regrasp.ingest.reader import read
from regrasp.label.labeller.labeller import Labeller
from regrasp.label.rules.apply import apply_rules
from regrasp.profile.schema import PROFILE_FILE
from regrasp.review.round_trip import doubt_of

GIVEN_EVERY = 5
SHUFFLES = 200
CONFIDENCE_BINS = (0, 0.5, 0.75, 1.01)

Said = Sequence[tuple[Example, Sequence[Label]]]


def onsets(labels: Sequence[Label]) -> list[Label]:
    return [each for each in labels if each.kind == "failure" and each.value != "none"]


def matched(true: Sequence[Label], said: Sequence[Label], within_s: float) -> list[tuple]:
    """Pairs of a true onset and a stated one. Each is used once."""
    pairs, left = [], onsets(said)
    for onset in onsets(true):
        near = [each for each in left if abs(each.start_ns - onset.start_ns) <= within_s * 1e9]
        if near:
            pairs.append((onset, near[0]))
            left.remove(near[0])
    return pairs


def phase_at(labels: Sequence[Label], time_ns: np.ndarray) -> np.ndarray:
    phases = np.full(len(time_ns), "", dtype=object)
    for each in labels:
        if each.kind == "phase":
            phases[(time_ns >= each.start_ns) & (time_ns <= each.end_ns)] = each.value
    return phases


def outcome(labels: Sequence[Label]) -> str | None:
    return next((each.value for each in labels if each.kind == "outcome"), None)


def score(title: str, said: Said, within_s: float) -> None:
    pairs = [pair for each, labels in said for pair in matched(each.labels, labels, within_s)]
    stated = sum(len(onsets(each.labels)) + len(onsets(labels)) for each, labels in said)
    true, found = (
        np.concatenate(
            [
                phase_at(pair[side], each.signals.time_ns)
                for each, labels in said
                for pair in [(each.labels, labels)]
            ]
        )
        for side in (0, 1)
    )
    figures = {
        "onset F1": [2 * len(pairs) / stated],
        "cause": [a.value == b.value for a, b in pairs],
        "phase time": (true == found)[(true != "") & (true != "stopped")],
        "outcome": [
            outcome(each.labels) == outcome(labels) for each, labels in said if outcome(each.labels)
        ],
    }
    print(
        title,
        *(f"{name} {np.mean(each):.3f}" for name, each in figures.items() if len(each)),
        sep=" | ",
    )


def review(said: Said, within_s: float) -> None:
    """An episode is right if all its failures are found and named. A review makes it right."""

    def is_right(true: Sequence[Label], labels: Sequence[Label]) -> bool:
        named = sum(a.value == b.value for a, b in matched(true, labels, within_s))
        return named == len(onsets(true)) == len(onsets(labels))

    wrong = np.array([not is_right(each.labels, labels) for each, labels in said])
    doubts = np.array([doubt_of(labels) for _, labels in said])
    bins = np.digitize(1 - doubts, CONFIDENCE_BINS)
    for members in (bins == each for each in np.unique(bins)):
        stated, right = 1 - doubts[members].mean(), 1 - wrong[members].mean()
        print(f"  {members.sum()} episodes of mean confidence {stated:.2f}: {right:.2f} right")

    def reviews(order: np.ndarray, accuracy: float) -> int:
        left = wrong.sum() - np.cumsum([0, *wrong[order]])
        return int(np.argmax(1 - left / len(wrong) >= accuracy))

    random = np.random.default_rng(0)
    for accuracy in (each for each in (0.8, 0.9, 0.95) if each > 1 - wrong.mean()):
        by_chance = np.mean(
            [reviews(random.permutation(len(wrong)), accuracy) for _ in range(SHUFFLES)]
        )
        queued = reviews(np.argsort(-doubts), accuracy)
        gain = f"from {1 - wrong.mean():.0%} to {accuracy:.0%}"
        print(f"  {gain}: {queued} reviews, at random {by_chance:.0f}")


def measure(folder: Path, within_s: float, most_logs: int | None, rules_only: bool) -> None:
    beside = folder / PROFILE_FILE
    real = read_set(folder, beside.read_text() if beside.exists() else "", most_logs)
    examples = sorted(real.examples, key=lambda each: each.episode.log)
    rest = [each for number, each in enumerate(examples) if number % GIVEN_EVERY]
    if not rules_only:
        labeller = Labeller.fit(examples[::GIVEN_EVERY])
        said = [(each, labeller.label(each.signals, "")) for each in rest]
        score(f"{folder.name}, labeller", said, within_s)
        review(said, within_s)

    def by_rules(example: Example) -> list[Label]:
        episode = example.episode
        log = real.profile.assign_roles(read(folder / episode.log))
        return apply_rules(log, [(episode.start_ns, episode.end_ns)], real.profile)

    score(f"{folder.name}, rules", [(each, by_rules(each)) for each in rest], within_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--within", type=float, default=1.0)
    parser.add_argument("--logs", type=int)
    parser.add_argument("--rules-only", action="store_true")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        measure(folder, arguments.within, arguments.logs, arguments.rules_only)


if __name__ == "__main__":
    main()
