"""Fill a folder with simulated logs and their labels."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import count, islice
from pathlib import Path

import tomlkit

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.records import Label
from regrasp.core.units import NS_PER_S
from regrasp.evaluation.scenario_files import SCENARIO_NAME
from regrasp.profile.schema import PROFILE_FILE
from regrasp.profile.simulation_fit import SimulationFit
from regrasp.storage.stored import write_whole
from regrasp_sim.demonstrator import record
from regrasp_sim.fitted import fit_beside, record_fit, require_same_fit
from regrasp_sim.policy import RETRY
from regrasp_sim.rollouts import Rollout, SimulatedLog
from regrasp_sim.runner import cause_of
from regrasp_sim.scenarios import load_scenario
from regrasp_sim.seeding import Case, CasePool

MOST_EPISODES = 10_000
FEWEST_TO_SEEM_HARMLESS = 3

Spread = Callable[[Callable[[Case], Rollout], Iterable[Case]], Iterable[Rollout]]

LABELS_FILE = "labels.csv"
HEADER = "log,start,end,kind,value"
TRUTH_FILE = ".truth.jsonl"
"""Hidden, so that the flow does not take it for a log."""
TRUTH_FORMAT = 1
TOLERATED = 0.1
"""The failures are harsh enough that even the expert breaks a limit now and then."""
LOG_NAME = re.compile(rf"(?P<scenario>{SCENARIO_NAME.pattern})-s\d+-[ep]\d+\.mcap")
SERVED_ROBOT = "simulated"
"""The robot's name in the clips that a node records, and so the start of their files' names."""


@dataclass(frozen=True)
class SimulationSummary:
    """What happened in the simulated logs. `failures` counts those with one, by cause."""

    logs: int
    failures: Mapping[str, int]
    recoveries_worked: int
    recoveries_failed: int
    harmless: Sequence[str]
    """The causes that several attempts were set up for, and that never became a failure."""


def simulate(
    scenario: str,
    out: Path,
    episodes: int,
    seed: int,
    spread: Spread = map,
    without: Collection[str] = (),
    fit: SimulationFit | None = None,
) -> SimulationSummary:
    """Write one MCAP log for each episode into `out`, and their rows into its labels.csv.

    `spread` is a map that keeps the order. An episode depends on the seed and its own number
    alone, so asking again for more episodes, or with another seed, only adds logs.
    Attempts that are set up for a cause in `without`, or that meet one, are left out.
    Without a `fit` that of the folder's profile is used, if it has one.
    """
    fit = fit or fit_beside(out)
    cases = cases_without(without, scenario, episodes, seed, fit=fit)
    labels: list[Label] = []
    causes: Counter[str] = Counter()
    folder, logs = LogFolder(out, scenario, fit), 0
    for rollout in spread(record, cases):
        if rollout.cause in without:
            continue
        folder.add(rollout)
        logs += 1
        labels += rollout.recording.labels if rollout.recording else ()
        causes.update([rollout.cause] if rollout.cause else [])
    recoveries = Counter(label.value for label in labels if label.kind == "recovery_outcome")
    failures = dict(sorted(causes.items()))
    dealt = Counter(filter(None, map(cause_of, cases)))
    often = (cause for cause in sorted(dealt) if dealt[cause] >= FEWEST_TO_SEEM_HARMLESS)
    harmless = [cause for cause in often if cause not in causes]
    return SimulationSummary(logs, failures, recoveries["success"], recoveries["failure"], harmless)


def cases_without(
    causes: Collection[str],
    scenario: str,
    episodes: int,
    seed: int,
    pool: CasePool = CasePool.TRAINING,
    fit: SimulationFit | None = None,
) -> list[Case]:
    """The first so many attempts that are not set up for one of these causes."""
    check_request(scenario, episodes, seed)
    _check_causes(scenario, causes)
    cases = (Case(scenario, seed, index, pool, fit=fit) for index in count())
    return list(islice((case for case in cases if cause_of(case) not in causes), episodes))


def _check_causes(scenario: str, causes: Collection[str]) -> None:
    known = load_scenario(scenario).causes
    for cause in causes:
        if cause not in known:
            raise UsageError(
                f'The scenario {scenario} has no cause "{cause}". '
                f"It has: {list_choices(cause, known)}."
            )


def check_request(scenario: str, episodes: int, seed: int) -> None:
    load_scenario(scenario)
    if not 1 <= episodes <= MOST_EPISODES:
        raise UsageError(
            f"Cannot simulate {episodes} episodes. Ask for 1 to {MOST_EPISODES:,}; "
            "another seed adds more to the same folder."
        )
    if not 0 <= seed < 2**64:
        raise UsageError(f"Cannot use {seed} as a seed. Give a whole number from 0 to 2^64 - 1.")


def log_name(case: Case) -> str:
    """A log's file name. It does not end in `_N`, which marks the parts of a split bag."""
    letter = "p" if case.pool is CasePool.PRACTICE else "e"
    return f"{case.scenario}-s{case.seed}-{letter}{case.index:04d}.mcap"


class LogFolder:
    """Adds one scenario's logs. It changes no file, and refuses a folder with other logs."""

    def __init__(self, path: Path, scenario: str, fit: SimulationFit | None = None) -> None:
        if fit and fit.scenario != scenario:
            raise UsageError(
                f"{path}: its fit is of {fit.scenario}, which has another robot than {scenario}. "
                "Give each scenario its own folder."
            )
        self._path = path
        self._scenario = scenario
        self._fit = fit
        self._labels_file = path / LABELS_FILE
        with self._explaining_errors():
            path.mkdir(parents=True, exist_ok=True)
            self._refuse_other_files()
            require_same_fit(path, fit)
            self._labelled = self._open_labels()

    def add(self, rollout: Rollout) -> None:
        """Store a log, and its labels unless the folder has rows for it, perhaps edited ones."""
        name, recording = log_name(rollout.case), rollout.recording
        if recording is None or rollout.case.pool is CasePool.EVALUATION:
            raise ValueError(f"{rollout.case} is for evaluation, or was not recorded")
        with self._explaining_errors():
            if not (self._path / PROFILE_FILE).exists():
                profile = _profile(self._scenario, recording, self._fit)
                write_whole(self._path / PROFILE_FILE, profile.encode())
            record_fit(self._path, self._fit)
            self._write_log(self._path / name, recording.mcap)
            if name not in self._labelled:
                rows = [_row(name, label) for label in recording.labels]
                csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
                truth = _truth(name, rollout) + "\n"
                append_whole({self._labels_file: text.getvalue(), self._path / TRUTH_FILE: truth})

    def _refuse_other_files(self) -> None:
        for name in sorted(entry.name for entry in self._path.iterdir()):
            if name.startswith((".", f"{SERVED_ROBOT}_")) or name in (LABELS_FILE, PROFILE_FILE):
                continue
            if not (log := LOG_NAME.fullmatch(name)):
                raise UsageError(
                    f"{self._path}: holds {name}, which is not a simulated log. "
                    "Give a new or empty folder, so that real and simulated data stay apart."
                )
            if log["scenario"] != self._scenario:
                raise UsageError(
                    f"{self._path}: holds logs of {log['scenario']}, which has another robot than "
                    f"{self._scenario}. Give each scenario its own folder."
                )

    def _open_labels(self) -> set[str]:
        """Make the labels file ready for more rows, and return the logs that it names."""
        if not self._labels_file.exists():
            write_whole(self._labels_file, f"{HEADER}\n".encode())
        text = self._labels_file.read_text(encoding="utf-8-sig", errors="replace")
        logs = {row[0] for row in csv.reader(io.StringIO(text)) if row and row[0]} - {"log"}
        if text.partition("\n")[0] != HEADER or not all(map(LOG_NAME.fullmatch, logs)):
            raise UsageError(
                f"{self._labels_file}: is not a table of simulated logs with the header {HEADER}, "
                "so no rows can be added. Move it away, or give another folder."
            )
        if not text.endswith("\n"):
            with self._labels_file.open("ab") as file:
                file.write(b"\n")
        return logs

    def _write_log(self, file: Path, content: bytes) -> None:
        if not file.exists():
            write_whole(file, content)
        elif file.read_bytes() != content:
            raise UsageError(
                f"{file}: exists with other content, perhaps from another version of the "
                "simulator, and was left as it is. Give another folder or seed."
            )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, csv.Error) as error:
            raise UsageError(
                f"{self._path}: cannot store logs there ({error}). Give another folder."
            ) from error


def append_whole(texts: Mapping[Path, str]) -> None:
    """Add to each file, or to none: a log with any row in the labels file counts as labelled."""
    sizes = {}
    try:
        for path, text in texts.items():
            with path.open("ab") as file:
                sizes[path] = file.tell()
                file.write(text.encode())
    except BaseException:
        for path, size in sizes.items():
            os.truncate(path, size)
        raise


def _profile(name: str, log: SimulatedLog, fit: SimulationFit | None) -> str:
    scenario = load_scenario(name)
    words = {"failure": scenario.causes, "recovery": (*scenario.recoveries, RETRY)}
    screening = {"scenario": name, "tolerated": TOLERATED}
    fitted = {"fit": fit.model_dump(exclude_defaults=True)} if fit else {}
    sections = {
        "privacy": {"no_people": log.cameras},
        "labels": {"vocabulary": words},
        "model": {"commands": log.commands},
        "safety": scenario.limits.model_dump(exclude={"fit"}, exclude_none=True)
        | screening
        | fitted,
    }
    return f"# The simulated robot of the scenario {name}.\n\n{tomlkit.dumps(sections)}"


def _truth(log: str, rollout: Rollout) -> str:
    figures = {"safety": asdict(rollout.safety), "violations": rollout.violations}
    return json.dumps({"format": TRUTH_FORMAT, "log": log, "tags": rollout.tags, **figures})


def _row(log: str, label: Label) -> list[str]:
    end_ns = None if label.end_ns == label.start_ns else label.end_ns
    return [log, _seconds(label.start_ns), _seconds(end_ns), label.kind, label.value]


def _seconds(time_ns: int | None) -> str:
    """Exact decimal seconds: a float would round times of this size."""
    return "" if time_ns is None else f"{time_ns // NS_PER_S}.{time_ns % NS_PER_S:09d}"
