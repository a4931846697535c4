"""Hearing cut propellers, through `run` and `predict`, beside a random forest on MFCCs.

python -m benchmarks.sound DATA WORK [--seed S] [--folds N ...] [--only NAME ...]

DATA holds `uav-audio`, and WORK gets the profiles and a home. Each of four folds holds out whole
propeller configurations, and one trajectory of the healthy flights. Nothing under `[model]` is set
but the seed. One configuration alone has four cut propellers, so no method can count those.
"""

import argparse
import csv
import os
import shutil
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from scipy.fft import dct
from scipy.io import wavfile
from scipy.signal import spectrogram
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.real_failures import command

FOLDS = 4
PROPELLERS = 4
UNKNOWN = -1
MEL_BANDS, COEFFICIENTS, WINDOW, HOP, TREES = 128, 20, 2048, 512, 500
PROFILES = {"declared": 'privacy.no_speech = ["audio"]\n', "undeclared": ""}


@dataclass(frozen=True)
class Flight:
    path: Path
    log: str
    group: str
    cut: int


def flights_in(folder):
    """A configuration's folder has a 1 for each cut propeller."""
    flights = []
    for path in sorted(folder.rglob("*.wav")):
        log = path.parent.relative_to(folder)
        group = log.parts[1] if log.parts[0] == "normal" else log.parts[-3]
        flights.append(Flight(path, log.as_posix(), group, group.count("1")))
    return flights


def folds_of(flights):
    """The groups are dealt in turn, in the order of their counts."""
    groups = [group for _, group in sorted({(flight.cut, flight.group) for flight in flights})]
    return np.array([groups.index(flight.group) % FOLDS for flight in flights])


def mfcc_statistics(path):
    """The mean and deviation of each coefficient and of its change, at librosa's usual sizes."""
    rate_hz, samples = wavfile.read(path)
    hz, _, power = spectrogram(samples / 2**15, rate_hz, "hann", WINDOW, WINDOW - HOP)
    edges = 700 * np.expm1(np.linspace(0, np.log1p(rate_hz / 1400), MEL_BANDS + 2))
    triangles = np.array([np.interp(hz, edges[at : at + 3], [0, 1, 0]) for at in range(MEL_BANDS)])
    mfccs = dct(10 * np.log10(triangles @ power + 1e-20), axis=0, norm="ortho")[:COEFFICIENTS]
    return np.hstack([mfccs.mean(1), mfccs.std(1)]), np.diff(mfccs).std(1)


def forest(flights, is_held_out, seed, with_deltas):
    """Each held-out flight's score of being broken, and the count that it is given."""
    statistics = [mfcc_statistics(flight.path) for flight in flights]
    rows = np.array([np.hstack(own if with_deltas else own[:1]) for own in statistics])
    counts = np.array([flight.cut for flight in flights])
    fitted = RandomForestClassifier(TREES, random_state=seed)
    fitted.fit(rows[~is_held_out], counts[~is_held_out])
    return 1 - fitted.predict_proba(rows[is_held_out])[:, 0], fitted.predict(rows[is_held_out])


def through_commands(name, flights, is_held_out, arguments):
    """A flight's highest score, and the cause of its last alarm. Without one the count is 0."""
    source, folder = arguments.data / "uav-audio", arguments.work / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["log", "kind", "value"])
        for flight, is_test in zip(flights, is_held_out, strict=True):
            table.writerow([flight.log, "failure", f"cut_{flight.cut}" if flight.cut else "none"])
            table.writerow([flight.log, "group", flight.group])
            table.writerow([flight.log, "split", "test" if is_test else "train"])
    (folder / "regrasp.toml").write_text(
        f'logs.media = "{{log}}/ch1.*"\nlabels.file = "{(folder / "labels.csv").resolve()}"\n'
        f"model.seed = {arguments.seed}\n{PROFILES[name]}"
    )
    run = command("run", source, "--name", name, "--profile", folder / "regrasp.toml")
    kept = [f"{row['name']} {row['weight']:.0%}" for row in run["compared"] if row["weight"]]
    print(f"{run['model']}: {kept}, quarantined: {run['quarantined']}", flush=True)
    tested, copies = list(compress(flights, is_held_out)), arguments.work / "held-out"
    shutil.rmtree(copies, ignore_errors=True)
    for flight in tested:
        (copies / flight.log).mkdir(parents=True)
        shutil.copyfile(flight.path, copies / flight.log / flight.path.name)
    answers = {log["name"]: log for log in command("predict", run["model"], copies)["logs"]}
    held_out = [answers[flight.log] for flight in tested]
    causes = [log["alarms"][-1]["cause"] if log["alarms"] else "cut_0" for log in held_out]
    counts = [int(cause[-1]) if cause.startswith("cut_") else UNKNOWN for cause in causes]
    return np.array([max(log["scores"]["value"]) for log in held_out]), np.array(counts)


def row_of(name, truths, scores, counts):
    """The AUROC is the mean over folds. The shares are of all their flights together.

    The first takes a score above a half for broken. The others go by the count that was given.
    """
    auroc = np.mean([roc_auc_score(cut > 0, own) for cut, own in zip(truths, scores, strict=True)])
    cut, said = np.concatenate(truths), np.concatenate(counts)
    is_countable = (cut > 0) & (cut < PROPELLERS)
    is_right, is_flagged = (np.concatenate(scores) > 0.5) == (cut > 0), said != 0
    shares = [is_right, is_flagged[cut > 0], is_flagged[cut == 0]]
    shares += [said == cut, (said == cut)[is_countable]]
    return f"| {name} | {auroc:.3f} | {' | '.join(f'{own.mean():.1%}' for own in shares)} |"


def main():
    forests = {"mfcc": False, "mfcc-deltas": True}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folds", type=int, nargs="+", default=range(FOLDS))
    parser.add_argument("--only", nargs="+", default=[*forests, *PROFILES])
    arguments = parser.parse_args()
    os.environ["REGRASP_HOME"] = str(arguments.work / "home")
    flights = flights_in(arguments.data / "uav-audio")
    held_out = [folds_of(flights) == fold for fold in arguments.folds]
    truths = [np.array([flight.cut for flight in flights])[own] for own in held_out]
    print("| method | AUROC | right | caught | false alarms | count right | of 1 to 3 cut |")
    for name in arguments.only:
        found = []
        for fold, own, truth in zip(arguments.folds, held_out, truths, strict=True):
            if name in forests:
                scores, counts = forest(flights, own, arguments.seed, forests[name])
            else:
                scores, counts = through_commands(name, flights, own, arguments)
            print(row_of(f"{name}, fold {fold}", [truth], [scores], [counts]), flush=True)
            found.append((scores, counts))
        print(row_of(name, truths, *zip(*found, strict=True)), flush=True)


if __name__ == "__main__":
    main()
