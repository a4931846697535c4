"""Scores the labelling rules against a folder's labels.csv, beside a baseline without signals.

python -m benchmarks.rules SIMULATED_FOLDER [KITTING_FOLDER]
"""

import csv
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from regrasp.arrays import NS_PER_S
from regrasp.labels.rules.apply import apply_rules
from regrasp.logs.reader import find_logs, read
from regrasp.profile.schema import Profile
from regrasp.records import Label
from regrasp.roles import Role

SLIPS = {"weak_grip", "wet_surface", "off_centre_mass", "object_slip"}
CARRYING = {"lift", "carry", "transport"}
EMPTY_HANDED = {"approach", "idle"}


@dataclass(frozen=True)
class Case:
    """A log's true labels, those of the rules, and theirs with the tactile streams ignored."""

    truth: list[Label]
    said: list[Label]
    said_numb: list[Label]


def of_kind(labels: list[Label], kind: str) -> list[Label]:
    return [label for label in labels if label.kind == kind]


def read_truth(folder: Path) -> dict[str, list[Label]]:
    truth = defaultdict(list)
    with (folder / "labels.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            times = [int(Decimal(row[key]) * NS_PER_S) for key in ("start", "end") if row[key]]
            truth[row["log"]].append(Label(row["kind"], row["value"], *times))
    return truth


def label_folder(folder: Path) -> list[Case]:
    truth = read_truth(folder)
    cases = []
    reading_s = ruling_s = 0.0
    for source in find_logs(folder):
        started = time.process_time()
        log = read(source)
        decoded = time.process_time()
        said = apply_rules(log, [log.span_ns], Profile())
        reading_s += decoded - started
        ruling_s += time.process_time() - decoded
        roles = {name: role for name, role in log.roles.items() if role is not Role.TACTILE}
        numb = apply_rules(replace(log, roles=roles), [log.span_ns], Profile())
        cases.append(Case(truth[source.name], said, numb))
    print(f"{folder.name}: {len(cases)} logs; rules {ruling_s:.2f} CPU s, reading {reading_s:.2f}")
    return cases


def report_contact(cases: list[Case], name: str, said: list[list[Label]]) -> None:
    """Before any failure, the hand is full in the middle of a carry and empty in an approach."""
    right, total = Counter(), Counter()
    for case, labels in zip(cases, said, strict=True):
        failures = of_kind(case.truth, "failure")
        for phase in of_kind(case.truth, "phase"):
            middle_ns = (phase.start_ns + phase.end_ns) // 2
            spoilt = any(f.start_ns <= phase.end_ns or f.value == "no_object" for f in failures)
            if phase.value in CARRYING | EMPTY_HANDED and not spoilt:
                full = phase.value in CARRYING
                spans = of_kind(labels, "contact")
                total[full] += 1
                right[full] += full == any(s.start_ns <= middle_ns <= s.end_ns for s in spans)
    print(f"  {name}: carrying {right[True]}/{total[True]}, empty {right[False]}/{total[False]}")


def report_slips(cases: list[Case], tolerance_s: float, first_only: bool) -> None:
    found = true = said = 0
    for case in cases:
        onsets = [f.start_ns for f in of_kind(case.truth, "failure") if f.value in SLIPS]
        slips = [label.start_ns for label in of_kind(case.said, "slip")]
        slips = slips[:1] if first_only else slips
        true += len(onsets)
        said += len(slips)
        found += sum(any(abs(s - o) <= tolerance_s * NS_PER_S for s in slips) for o in onsets)
    print(
        f"  slip within {tolerance_s} s: {found} of {true} found, {said} said, "
        f"F1 {2 * found / (true + said):.2f}"
    )


def true_outcome(truth: list[Label]) -> str:
    """As stated, or else by whether the log has a failure."""
    stated = of_kind(truth, "outcome")
    return stated[0].value if stated else "failure" if of_kind(truth, "failure") else "success"


def report_outcomes(cases: list[Case]) -> None:
    right, total = Counter(), Counter()
    for case in cases:
        for label in of_kind(case.said, "outcome"):
            total[label.value, label.confidence] += 1
            right[label.value, label.confidence] += label.value == true_outcome(case.truth)
    for (value, confidence), count in sorted(total.items()):
        print(f"  outcome {value}, confidence {confidence}: {right[value, confidence]}/{count}")
    commonest, count = Counter(true_outcome(case.truth) for case in cases).most_common(1)[0]
    print(f"  no outcome: {len(cases) - total.total()}; always {commonest}: {count}/{len(cases)}")


def main(simulated: str, kitting: str | None = None) -> None:
    cases = label_folder(Path(simulated))
    report_contact(cases, "contact", [case.said for case in cases])
    report_contact(cases, "contact by force alone", [case.said_numb for case in cases])
    # The simulator labels only an attempt's first failure.
    report_slips(cases, 0.1, first_only=True)
    report_slips(cases, 0.25, first_only=True)
    report_outcomes(cases)
    if kitting:
        cases = label_folder(Path(kitting))
        report_contact(cases, "contact", [case.said for case in cases])
        report_slips(cases, 1.0, first_only=False)
        report_outcomes(cases)


if __name__ == "__main__":
    main(*sys.argv[1:])
