"""Does a model get better in service? Kitting's days are served one by one, and learned after.

python -m benchmarks.serving_days DATA WORK [--picture docs/images/serving-days.png] [--seed S]

The first model learns the first two days. Each later day is played through a node with the default
recorder, and scored. Only then do its clips go into the source, with no label but the verdicts that
the authors' labels give at the robot. The day's own files and labels never do.
"""

import argparse
import csv
import json
import os
import shutil
from collections import Counter
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

import numpy as np

from benchmarks import real_sets
from benchmarks.failure_tasks import kitting
from benchmarks.real_failures import command
from regrasp.core.labels.kinds import is_failure
from regrasp.core.records import group_by
from regrasp.core.signals import between
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.reader import read
from regrasp.label.service.onsets import likely_onset
from regrasp_node.node import Node
from regrasp_node.recorder import Recorder, RecorderSettings

FIRST_DAYS = 2
EARLY_NS, LATE_NS = 2 * NS_PER_S, NS_PER_S
"""An alarm catches a failure from so long before its onset until so long after."""
CONFIRMED_NS = 3 * NS_PER_S
"""An incident that begins so long after a failure's onset is no longer judged."""
REACTION_S = 1, 5
"""The engineer presses a key some time in this range after an alarm, or a failure without one."""
COLOURS = {"never retrained": "#8a94a3", "retrained each day": "#1f6fd0"}


@dataclass
class Run:
    """A run of the robot, as its authors labelled it."""

    path: Path
    day: str = ""
    skills: list = field(default_factory=list)
    failures: dict = field(default_factory=dict)
    """Each onset's cause."""

    def skill_at(self, time_ns):
        return next((span for span in self.skills if span[0] <= time_ns <= span[1]), None)

    def verdict_on(self, alarm_ns):
        """None between skills and after a failure, of which the labels say nothing."""
        for onset_ns, cause in self.failures.items():
            if onset_ns - EARLY_NS <= alarm_ns < onset_ns + CONFIRMED_NS:
                return "confirmed", cause
        skill = self.skill_at(alarm_ns)
        is_clean = skill and not any(skill[0] <= onset <= alarm_ns for onset in self.failures)
        return ("rejected", None) if is_clean else None

    def scored(self, alarms):
        """`alarms` are times and causes. A false one is in a skill without a failure."""
        counts, in_time = Counter(failures=len(self.failures)), set()
        for onset_ns, cause in self.failures.items():
            own = [alarm for alarm in alarms if -EARLY_NS <= alarm[0] - onset_ns <= LATE_NS]
            counts.update(caught=bool(own), named=bool(own) and own[-1][1] == cause)
            in_time.update(own)
        alarmed = [self.skill_at(time_ns) for time_ns, _ in set(alarms) - in_time]
        for skill in self.skills:
            if not any(skill[0] <= onset_ns <= skill[1] for onset_ns in self.failures):
                counts.update(clean=1, false=skill in alarmed)
        return counts + Counter(unjudged=alarmed.count(None))


class Engineer:
    """An observer that gives each verdict late, and does not say when a missed failure began."""

    def __init__(self, random):
        self.alarms, self.due, self.given = [], [], Counter()
        self.random = random

    def after(self, time_ns):
        return time_ns + int(self.random.uniform(*REACTION_S) * NS_PER_S)

    def watch(self, run):
        self.run, self.alarms = run, []
        self.due += [(self.after(ns), "missed", cause, ns) for ns, cause in run.failures.items()]

    def press_keys(self, node, until_ns):
        for key in sorted(key for key in self.due if key[0] <= until_ns):
            self.due.remove(key)
            _, judgement, cause, about_ns = key
            node.judge(judgement, cause, "engineer", None if judgement == "missed" else about_ns)
            self.given[judgement] += 1

    def event(self, event):
        if event.event != "alarm":
            return
        self.alarms.append((event.time_ns, event.cause))
        if event.time_ns == event.incident_ns and (said := self.run.verdict_on(event.time_ns)):
            if said[0] == "confirmed":
                seen_ns = event.time_ns + EARLY_NS
                self.due = [key for key in self.due if key[1] != "missed" or key[3] > seen_ns]
            self.due.append((self.after(event.time_ns), *said, event.time_ns))

    def message(self, message):
        pass

    def score(self, time_ns, score):
        pass

    def close(self):
        pass


def runs_by_day(folder, rows):
    """Only the runs whose skills the authors marked."""
    runs = {}
    for log, start, end, kind, value in rows:
        run = runs.setdefault(log, Run(folder / log))
        start_ns, end_ns = (round(float(time or 0) * 1000) * 10**6 for time in (start, end))
        if kind == "group":
            run.day = value
        elif kind == "phase" and value != "stopped":
            run.skills.append((start_ns, end_ns))
        elif kind == "failure" and value != "none":
            run.failures[start_ns] = value
    watched = (runs[log] for log in sorted(runs) if runs[log].skills)
    return group_by(watched, lambda run: run.day)


def serve(exported, runs, clips, random):
    """Play a day's runs at their own times. Returns its scores, and the verdicts given."""
    engineer, counts = Engineer(random), Counter()
    node = Node(exported, [Recorder(clips, RecorderSettings(robot="cell")), engineer])
    for run in runs:
        [(stream, table)] = read(run.path).streams.items()
        topic = Topic(stream, "Readings", "json", "jsonschema", b'{"type": "object"}')
        if node.now_ns:
            node.advance(table["log_time_ns"][0].as_py() - 1)
        node.forget_the_past()
        engineer.watch(run)
        for row in table.drop_columns("stamp_ns").to_pylist():
            node.receive(topic, time_ns := row.pop("log_time_ns"), json.dumps(row).encode())
            engineer.press_keys(node, time_ns)
        while engineer.due:
            node.advance(min(engineer.due)[0])
            engineer.press_keys(node, node.now_ns)
        counts += run.scored([alarm for alarm in engineer.alarms if alarm[0] <= time_ns])
    node.close()
    return counts, engineer.given


def predicted(model, runs):
    logs = command("predict", model, runs[0].path.parent)["logs"]
    as_scored = itemgetter("time_ns", "cause")
    alarms = {log["name"]: list(map(as_scored, log["alarms"])) for log in logs}
    return {run.path: run.scored(alarms[run.path.name]) for run in runs}


def onsets_found(data):
    """How often a failure that is marked late is placed within 1 s of its onset."""
    random, found, fixed = np.random.default_rng(0), [], []
    for example in real_sets.kitting(data).examples:
        for failure in filter(is_failure, example.labels):
            late_ns = int(random.uniform(*REACTION_S) * NS_PER_S)
            mark_ns = failure.start_ns + late_ns
            signals = between(example.signals, mark_ns - 40 * NS_PER_S, mark_ns + 10 * NS_PER_S)
            onset_ns = likely_onset(signals, (mark_ns - 5 * NS_PER_S, mark_ns))
            found.append(abs(onset_ns - failure.start_ns) <= NS_PER_S)
            fixed.append(abs(late_ns - np.mean(REACTION_S) * NS_PER_S) <= NS_PER_S)
    return f"Of {len(found)} late marks, placed: {sum(found)}. By the mean delay: {sum(fixed)}."


def first_source(folder, runs, rows, seed):
    folder.mkdir()
    names = {run.path.name for run in runs}
    for run in runs:
        shutil.copyfile(run.path, folder / run.path.name)
    with (folder / "labels.csv").open("w", newline="") as file:
        stated = [row for row in rows if row[0] in names]
        splits = [(name, "", "", "split", "train") for name in sorted(names)]
        csv.writer(file).writerows([("log", "start", "end", "kind", "value"), *stated, *splits])
    (folder / "regrasp.toml").write_text(f"model.seed = {seed}\n")


def plot(days, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 3, figsize=(11, 3.1), layout="constrained")
    titles = {
        ("caught", "failures"): "Failures caught in time",
        ("false", "clean"): "Clean skills with a false alarm",
        ("named", "failures"): "Failures caught and named",
    }
    for panel, ((count, among), title) in zip(panels, titles.items(), strict=True):
        for side, (name, colour) in enumerate(COLOURS.items()):
            shares = [100 * day[name][count] / max(day[name][among], 1) for day in days.values()]
            places = [place + 0.4 * side - 0.2 for place in range(len(days))]
            bars = panel.bar(places, shares, 0.4, color=colour, label=name)
            panel.bar_label(bars, [day[name][count] for day in days.values()], fontsize=8)
        ticks = [f"{day[5:7]}-{day[8:10]}\nof {own[name][among]}" for day, own in days.items()]
        panel.set_xticks(range(len(days)), ticks, fontsize=8)
        panel.set_title(f"{title} (%)", fontsize=10)
        panel.margins(y=0.1)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=80)


def as_row(day, scores, given):
    cells = [
        f"{own['caught']}, {own['named']} of {own['failures']} | {own['false']} of {own['clean']}"
        f" | {own['unjudged']}"
        for own in (scores[name] for name in COLOURS)
    ]
    verdicts = ", ".join(str(given[word]) for word in ("confirmed", "rejected", "missed"))
    return f"| {day} | {' | '.join(cells)} | {verdicts} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    work, source = arguments.work, arguments.work / "cell"
    work.mkdir(parents=True)
    print(onsets_found(arguments.data))
    os.environ["REGRASP_HOME"] = str(work / "home")
    rows = kitting(arguments.data, work / "kitting").rows
    runs = runs_by_day(work / "kitting", rows)
    first, served = sorted(runs)[:FIRST_DAYS], sorted(runs)[FIRST_DAYS:]
    first_source(source, [run for day in first for run in runs[day]], rows, arguments.seed)
    model = command("run", source)["model"]
    never = predicted(model, [run for day in served for run in runs[day]])

    days, verdicts, random = {}, Counter(), np.random.default_rng(arguments.seed)
    print("| day | never: caught, named | false | unjudged | retrained | false | unjudged | keys |")
    for day in served:
        command("export", model, work / f"serves-{day}")
        counts, given = serve(work / f"serves-{day}", runs[day], work / f"clips-{day}", random)
        unchanged = sum((never[run.path] for run in runs[day]), Counter())
        days[day], verdicts = dict(zip(COLOURS, (unchanged, counts), strict=True)), verdicts + given
        print(as_row(day, days[day], given), flush=True)
        if day != served[-1]:
            shutil.copytree(work / f"clips-{day}", source / "clips", dirs_exist_ok=True)
            model = command("run", source)["model"]
    totals = {name: sum((day[name] for day in days.values()), Counter()) for name in COLOURS}
    print(as_row("all", totals, verdicts))
    if arguments.picture:
        plot(days, arguments.picture)


if __name__ == "__main__":
    main()
