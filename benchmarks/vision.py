"""Does a model see a slip? Through `run` and `predict`, with whole objects held out.

python -m benchmarks.vision GELSIGHT_SLIP WORK [--backbones NAME ...] [--seed S]

Each backbone is run four times, with two other objects as the test split. `none` leaves a model the
cell means alone. A lift counts as a slip if the model raises any alarm in it. The linear probe is a
logistic regression on the same stored embeddings, and judges each lift at its end.
"""

import argparse
import csv
import os
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regrasp
from benchmarks.real_failures import command
from regrasp.storage.embeddings import read_embeddings
from regrasp.storage.home import Home
from regrasp.storage.release import open_release

FOLDS = 4
CAMERAS = "external", "gelsight"
SLIP_FIELD, FOLDER_FIELD = 2, 6


def copy_lifts(data, folder):
    """Whether each lift slipped, by its log's name, which hides the gripper's width."""
    slipped = {}
    for results in sorted(data.glob("*_result.dat")):
        thing = results.name.removesuffix("_result.dat")
        for number, fields in enumerate(map(str.split, results.read_text().strip().splitlines())):
            [lift] = (data / thing).glob(f"{fields[FOLDER_FIELD]}*")
            name = f"{thing}/lift{number:02}"
            if not (folder / name).exists():
                shutil.copytree(lift, folder / name)
            slipped[name] = fields[SLIP_FIELD] == "0"
    return slipped


def write_labels(folder, slipped, held_out):
    with (folder / "labels.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["log", "kind", "value"])
        for name, has_slipped in slipped.items():
            thing = name.partition("/")[0]
            writer.writerow([name, "failure", "slip" if has_slipped else "none"])
            writer.writerow([name, "group", thing])
            writer.writerow([name, "split", "test" if thing in held_out else "train"])


def probe(pin, slipped):
    """For each held-out lift: the probe's verdict, and its score."""
    release, rows = open_release(Home.at(), pin), defaultdict(list)
    for episode in regrasp.dataset(pin).episodes.to_pylist():
        files = release.files[episode["log_id"]]
        seen = [read_embeddings(release.folder.lake, files, name).vectors for name in CAMERAS]
        features = np.hstack([part for own in seen for part in (own[-1], own[-1] - own[0])])
        rows[episode["split"]].append((episode["log"], features, slipped[episode["log"]]))
    _, known, answers = zip(*rows["train"], strict=True)
    names, unknown, _ = zip(*rows["test"], strict=True)
    fitted = make_pipeline(StandardScaler(), LogisticRegression()).fit(known, answers)
    scores = fitted.predict_proba(unknown)[:, 1]
    return {name: (score > 0.5, score) for name, score in zip(names, scores, strict=True)}


def report(title, verdicts, slipped):
    truth = np.array([slipped[name] for name in verdicts])
    called, scores = map(np.array, zip(*verdicts.values(), strict=True))
    print(
        f"| {title} | {(called == truth).mean():.0%} of {len(truth)} | {called[truth].sum()} of "
        f"{truth.sum()} | {called[~truth].sum()} of {(~truth).sum()} | "
        f"{roc_auc_score(truth, scores):.2f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--backbones", nargs="+", default=["dinov2-small", "resnet18", "none"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ["REGRASP_HOME"] = str(arguments.work / "home")
    folder = arguments.work / "lifts"
    slipped = copy_lifts(arguments.data, folder)
    things = sorted({name.partition("/")[0] for name in slipped})
    print("| | right | slips caught | false alarms | AUROC |")
    for backbone in arguments.backbones:
        profile = ['logs.media = "{log}/{stream}.*"', f'embed.backbone = "{backbone}"']
        profile += [f"model.seed = {arguments.seed}"]
        (folder / "regrasp.toml").write_text("\n".join(profile))
        of_model, of_probe = {}, {}
        for fold in range(FOLDS):
            held_out = things[fold::FOLDS]
            write_labels(folder, slipped, held_out)
            run = command("run", folder)
            names = [name for name in slipped if name.partition("/")[0] in held_out]
            predicted = command("predict", run["model"], *(folder / name for name in names))
            assert not predicted["refused"], predicted["refused"]
            for name, log in zip(names, predicted["logs"], strict=True):
                of_model[name] = bool(log["alarms"]), max(log["scores"]["value"])
            if backbone != "none":
                of_probe |= probe(run["release"], slipped)
        report(f"regrasp, {backbone}", of_model, slipped)
        if of_probe:
            report(f"linear probe, {backbone}", of_probe, slipped)


if __name__ == "__main__":
    main()
