"""Cross-validated scores of the default model on real robots, beside a random forest.

python -m benchmarks.real_failures FOLDER [SET ...] [--seed S] [--unlabelled]

FOLDER holds kitting/, cobotops/ and apple-picks/. With --unlabelled the model gets no label.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.real_sets import FOLDS, RealSet, apple_picks, cobotops, kitting
from regrasp.learn.evaluation.evaluate import cross_validate
from regrasp.learn.evaluation.summary import Table, details, summary
from regrasp.learn.training import train_model

SETS = {"kitting": kitting, "cobotops": cobotops, "apple-picks": apple_picks}


def train_without_labels(examples, profile):
    unlabelled = [replace(example, labels=()) for example in examples]
    return train_model(unlabelled, profile, distributed=False)


def score(real: RealSet, seed: int, unlabelled: bool) -> list[Table]:
    settings = real.profile.model.model_copy(update={"seed": seed})
    profile = real.profile.model_copy(update={"model": settings})
    trainer = {"train": train_without_labels} if unlabelled else {}
    evaluation = cross_validate(real.examples, profile, FOLDS, **trainer)
    return [*summary(evaluation), *details(evaluation)[:3]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--unlabelled", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.sets:
        for table in score(SETS[name](arguments.folder), arguments.seed, arguments.unlabelled):
            print(f"\n{name}. {table.title}")
            for row in (table.header, *table.rows):
                print(" | ".join(row))


if __name__ == "__main__":
    main()
