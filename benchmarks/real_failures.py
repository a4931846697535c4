"""Cross-validated scores of the default model on real robots, beside random forests.

python -m benchmarks.real_failures FOLDER [PART ...] [--seed S]

FOLDER holds kitting/, cobotops/ and apple-picks/. A PART is `kitting`, `unlabelled` (kitting, with
no label given to the model), `cobotops` or `apple-picks`.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.real_sets import FOLDS, RealSet, apple_picks, cobotops, kitting
from regrasp.evaluation.evaluate import cross_validate
from regrasp.evaluation.features import window_statistics
from regrasp.evaluation.summary import details, summary
from regrasp.models.training import train_model
from regrasp.records import Example
from regrasp.series import during

TREES = 200

PerEpisode = Callable[[Example], np.ndarray]


def by_protocol(real: RealSet, **trainer: Callable) -> None:
    evaluation = cross_validate(real.examples, real.profile, FOLDS, **trainer)
    for table in [*summary(evaluation), *details(evaluation)[:1]]:
        print(f"\n{table.title}")
        for row in (table.header, *table.rows):
            print("|", " | ".join(row), "|")


def train_without_labels(examples, profile):
    unlabelled = [replace(example, labels=()) for example in examples]
    return train_model(unlabelled, profile, distributed=False)


def folds_of(examples: Sequence[Example]) -> Iterator[tuple[list[Example], list[Example]]]:
    for block in sorted({each.episode.group for each in examples}):
        held_out = [each for each in examples if each.episode.group == block]
        yield [each for each in examples if each.episode.group != block], held_out


def beside_forest(
    title: str, real: RealSet, rows: PerEpisode, truth: PerEpisode, reduce: Callable
) -> None:
    """The mean AUROC of the folds. The forest learns from the very rows that it is scored on."""

    def stacked(function: PerEpisode, examples: Sequence[Example]) -> np.ndarray:
        return np.concatenate(list(map(function, examples)))

    ours, theirs = [], []
    for train, test in folds_of(real.examples):
        model = train_model(train, real.profile, distributed=False)
        scores = np.concatenate([reduce(model.replay(each.signals).score) for each in test])
        forest = RandomForestClassifier(TREES, random_state=real.profile.model.seed)
        forest.fit(stacked(rows, train), stacked(truth, train))
        votes = forest.predict_proba(stacked(rows, test))[:, 1]
        ours.append(roc_auc_score(stacked(truth, test), scores))
        theirs.append(roc_auc_score(stacked(truth, test), votes))
    print(f"| {title} | model {np.mean(ours):.3f} | forest {np.mean(theirs):.3f} |", flush=True)


def by_row(real: RealSet) -> None:
    """Each flag on its own: which seconds have it raised?"""

    def flagged(example: Example) -> np.ndarray:
        raised = [(each.start_ns, each.end_ns) for each in example.labels if each.value != "none"]
        return during(example.signals.time_ns, raised)

    def windows(example: Example) -> np.ndarray:
        return window_statistics(example.signals, example.signals.channels)

    none = real.examples[0].labels[0]
    for cause in ("protective_stop", "grip_lost"):
        examples = []
        for each in real.examples:
            span = {"start_ns": each.episode.start_ns, "end_ns": each.episode.end_ns}
            own = tuple(label for label in each.labels if label.value == cause)
            examples.append(replace(each, labels=own or (replace(none, value="none", **span),)))
        beside_forest(cause, replace(real, examples=examples), windows, flagged, np.asarray)


def by_episode(real: RealSet) -> None:
    """Which picks failed? The forest sees each whole pick, and the model's highest score counts."""

    def statistics(example: Example) -> np.ndarray:
        figures = (np.nanmean, np.nanstd, np.nanmin, np.nanmax)
        return np.hstack([figure(example.signals.last, axis=0) for figure in figures])[None]

    def failed(example: Example) -> np.ndarray:
        return np.array([any(label.value == "failure" for label in example.labels)])

    beside_forest("apple picks", real, statistics, failed, lambda scores: [scores.max()])


PARTS = {
    "kitting": (kitting, by_protocol),
    "unlabelled": (kitting, lambda real: by_protocol(real, train=train_without_labels)),
    "cobotops": (cobotops, by_row),
    "apple-picks": (apple_picks, by_episode),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for part in arguments.parts:
        load, score = PARTS[part]
        real = load(arguments.folder)
        settings = real.profile.model.model_copy(update={"seed": arguments.seed})
        score(replace(real, profile=real.profile.model_copy(update={"model": settings})))


if __name__ == "__main__":
    main()
