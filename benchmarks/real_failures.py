"""The default model on real robots, through `run` and `predict`, beside three references.

python -m benchmarks.real_failures DATA WORK [TASK ...] [--seed S] [--only NAME ...]

DATA holds the public sets, and WORK gets the logs and a home. Each task is run four times, with
another quarter of its groups as the test split. The task `skab-unlabelled` follows its authors.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.failure_tasks import FOLDS, SKAB_TRAINING_ROWS, TASKS, skab_runs
from benchmarks.references import IDLE, REFERENCES
from regrasp.align.examples import Examples
from regrasp.core.labels.truth import truth_of
from regrasp.evaluation.metrics import measure
from regrasp.evaluation.protocol import score_episode
from regrasp.evaluation.summary import MEASURES, cell
from regrasp.models.interface import Prediction
from regrasp.storage.home import Home
from regrasp.storage.release import open_release
from regrasp_runtime.alarms import Alarm

UNLABELLED = "skab-unlabelled"


def command(*arguments):
    words = [Path(sys.executable).with_name("regrasp"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def as_prediction(answer, example):
    """One episode's part of what `predict` said of its log."""
    time_ns, own = np.array(answer["scores"]["time_ns"]), example.signals.time_ns
    scores = np.array(answer["scores"]["value"])[time_ns.searchsorted(own)]
    alarms = [Alarm(**alarm) for alarm in answer["alarms"] if own[0] <= alarm["time_ns"] <= own[-1]]
    return Prediction(own, scores, tuple(alarms))


def labelled(pin, split):
    examples = Examples.of(open_release(Home.at(), pin), [split])
    return [x for x in examples if (truth := truth_of(x, IDLE)) and truth.source != "rule"]


def cross_validate(name, arguments):
    folder = arguments.work / name
    shutil.rmtree(folder, ignore_errors=True)
    task, verdicts = TASKS[name](arguments.data, folder), defaultdict(list)
    with (folder / "regrasp.toml").open("a") as profile:
        profile.write(f"model.seed = {arguments.seed}\n")
    for fold in range(FOLDS):
        task.hold_out(fold)
        started = time.perf_counter()
        until = [] if "regrasp" in arguments.only else ["--until", "release"]
        # Where only the test split has labels, each fold takes away those of the last.
        run = command("run", folder, "--accept-missing", *until)
        train, test = labelled(run["release"], "train"), labelled(run["release"], "test")
        if "regrasp" in arguments.only:
            kept = [f"{x['name']} {x['weight']:.0%}" for x in run["compared"] if x["weight"]]
            seconds = time.perf_counter() - started
            predicted = command(
                "predict", run["model"], *held_out_logs(folder, test, arguments.work)
            )
            answers = {log["name"]: log for log in predicted["logs"]}
            print(f"{seconds:.0f} s, {kept}, refused: {predicted['refused']}", flush=True)
            own = [score_episode(x, as_prediction(answers[x.episode.log], x), IDLE) for x in test]
            verdicts["regrasp"].append(own)
        for reference in REFERENCES.keys() & arguments.only:
            scored = zip(test, REFERENCES[reference](train, test), strict=True)
            own = [
                score_episode(x, Prediction(x.signals.time_ns, scores, ()), IDLE)
                for x, scores in scored
            ]
            verdicts[reference].append(own)
    for detector, folds in verdicts.items():
        found = measure(folds)
        for field, (title, style) in MEASURES.items():
            if (figure := getattr(found, field)) and (detector == "regrasp" or "auroc" in field):
                print(f"| {name} | {detector} | {title} | {cell(figure, style)} |", flush=True)


def held_out_logs(folder, test, work):
    """A folder with the files of the test split alone."""
    shutil.rmtree(work / "held-out", ignore_errors=True)
    (work / "held-out").mkdir()
    for log in {example.episode.log for example in test}:
        for path in [*folder.glob(log), *folder.glob(f"{log}_pick_*")]:
            shutil.copyfile(path, work / "held-out" / path.name)
    return [work / "held-out"]


def skab_unlabelled(arguments):
    """Fit on the first 400 rows of each run, without labels, and judge each later row."""
    runs, folder, whole = (
        skab_runs(arguments.data),
        arguments.work / UNLABELLED,
        arguments.work / "held-out",
    )
    for place, rows in (folder, SKAB_TRAINING_ROWS), (whole, None):
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir(parents=True)
        for log, table in runs.items():
            table.drop(columns="anomaly")[:rows].to_csv(place / log, index=False)
    predicted = command("predict", command("run", folder)["model"], whole)
    flagged, faulty = [], []
    for log in predicted["logs"]:
        later = runs[log["name"]][SKAB_TRAINING_ROWS:]
        rows_ns = later["datetime"].astype("datetime64[ns]").astype(np.int64)
        steps = np.searchsorted(log["scores"]["time_ns"], rows_ns)
        flagged.extend(np.array(log["scores"]["value"])[steps] > predicted["threshold"])
        faulty.extend(later["anomaly"] == 1)
    flagged, faulty = np.array(flagged), np.array(faulty)
    f1 = 2 * (flagged & faulty).sum() / (flagged.sum() + faulty.sum())
    print(
        f"F1 {f1:.3f} at {flagged[~faulty].mean():.1%} false alarms, refused:", predicted["refused"]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("tasks", nargs="*", default=[*TASKS, UNLABELLED])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=["regrasp", *REFERENCES])
    arguments = parser.parse_args()
    os.environ["REGRASP_HOME"] = str(arguments.work / "home")
    for name in arguments.tasks:
        skab_unlabelled(arguments) if name == UNLABELLED else cross_validate(name, arguments)


if __name__ == "__main__":
    main()
