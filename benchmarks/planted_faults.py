"""Plants one fault at a time in simulated and real logs, and counts those that the checks find.

python -m benchmarks.planted_faults [--simulated FOLDER] [--public FOLDER] [--trials N] [--seed S]

A fault is found if a finding that the untouched log lacks has its kind and stream, overlaps it, and
reaches no further than half a second beyond it. None is planted on top of a finding of its kind.
No profile tells the checks what to expect.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.faults import PLANTERS, NoPlaceError, Planted, Recording, change, values_of
from regrasp.align.clocks import correct_clocks
from regrasp.check.dataset import CheckedDataset
from regrasp.check.findings import run_checks
from regrasp.check.log_checks import LogCheckResult, check_log
from regrasp.core import schemas
from regrasp.core.errors import UnreadableLogError
from regrasp.core.labels.precedence import labels_of_episode
from regrasp.core.records import Episode, Finding, Label, Log
from regrasp.core.units import NS_PER_DAY, NS_PER_S
from regrasp.ingest.labels.imports import import_labels
from regrasp.ingest.reader import find_logs, read
from regrasp.profile.logs import LogSettings
from regrasp.profile.schema import Profile
from regrasp_sim.simulate import simulate

SIMULATED_LOGS = 48
SLACK_NS = NS_PER_S // 2
TRIES_FOR_A_PLACE = 30
SHORTEST_NS = 3 * NS_PER_S
CLOCK_KINDS = ("clock_offset", "clock_drift", "clock_jump", "action_lag")
NEED_OTHER_LOGS = ("thousandths", "bias", "unrecorded_stream")
APPLE_PICKS = LogSettings(pattern="{outcome:success|failed}/{log}_pick_{stream}.csv")
NO_PROFILE = Profile()
TABLES = ("logs", "streams", "episodes", "labels", "findings", "figures")


@dataclass(frozen=True)
class Case:
    """A log as one episode, with what the steps of the flow make of it."""

    log: Log
    labels: tuple[Label, ...]

    @cached_property
    def episode(self) -> Episode:
        name = self.log.name
        return Episode(name, name, name, *self.log.span_ns, name, "train")

    @cached_property
    def checked(self) -> LogCheckResult:
        return check_log(self.log, [self.episode], self.labels, NO_PROFILE)

    @cached_property
    def clock_findings(self) -> tuple[Finding, ...]:
        return correct_clocks(self.log, NO_PROFILE).findings

    @cached_property
    def curated(self) -> schemas.Curated:
        log, episode = self.log, vars(self.episode)
        streams = [
            episode
            | {"stream": name, "role": log.roles[name], "count": len(table)}
            | {"channels": log.channels(name)}
            for name, table in log.streams.items()
        ]
        labels = [episode | vars(each) for each in labels_of_episode(self.labels, *log.span_ns)]
        return schemas.Curated(
            pa.Table.from_pylist([episode], schemas.LOGS),
            pa.Table.from_pylist(streams, schemas.STREAMS),
            pa.Table.from_pylist([episode], schemas.EPISODES),
            pa.Table.from_pylist(labels, schemas.LABELS),
            schemas.FINDINGS.empty_table(),
            self.checked.figures,
        )


def compare(cases: Sequence[Case]) -> Iterator[tuple[str | None, Finding]]:
    tables = (
        pa.concat_tables(getattr(case.curated, key) for case in cases).combine_chunks()
        for key in TABLES
    )
    yield from run_checks(CheckedDataset(schemas.Curated(*tables), NO_PROFILE))


class Corpus:
    """A folder of logs. Only those of one set-up are compared with each other."""

    def __init__(self, root: Path, profile: Profile = NO_PROFILE, one_set_up: bool = True) -> None:
        self.name, self.one_set_up = root.name, one_set_up
        sources = find_logs(root, profile.logs)
        labels = import_labels(root, sources, profile.labels, profile.logs).by_log
        recordings = []
        for source in sources:
            with suppress(UnreadableLogError):
                log = read(source, profile.logs)
                recordings.append(Recording(source, log, labels.get(source.name, ())))
        self.recordings = [each for each in recordings if np.ptp(each.log.span_ns) >= SHORTEST_NS]
        self.cases = {each.log.name: Case(each.log, each.labels) for each in recordings}
        self.across = list(compare(list(self.cases.values()))) if one_set_up else []

    def untouched(self, name: str) -> list[Finding]:
        case = self.cases[name]
        across = [finding for log_id, finding in self.across if log_id == name]
        return [*case.log.warnings, *case.clock_findings, *case.checked.findings, *across]

    def finds(self, kind: str, recording: Recording, planted: Planted) -> bool:
        changed = [Case(planted.log, (*recording.labels, *planted.extra_labels))]
        if kind == "sensor_drift":
            changed = self._whole_day(recording.log, planted)
            span_ns = changed[0].log.span_ns[0], max(case.log.span_ns[1] for case in changed)
            planted = replace(planted, span_ns=span_ns)
        known = {*self.untouched(recording.log.name), *(finding for _, finding in self.across)}
        if any(
            each.kind == kind and hides(each, planted)
            for each in self.untouched(recording.log.name)
        ):
            raise NoPlaceError
        findings = self._findings(kind, recording.log.name, changed)
        return any(
            each.kind == kind and each not in known and fits(each, planted) for each in findings
        )

    def _findings(self, kind: str, original: str, changed: Sequence[Case]) -> Iterator[Finding]:
        """Lazily, since most faults are found before the logs are compared."""
        if kind in CLOCK_KINDS:
            yield from changed[0].clock_findings
            return
        yield from (*changed[0].log.warnings, *changed[0].checked.findings)
        others = self.cases if self.one_set_up else {original: self.cases[original]}
        cases = {case.log.name: case for case in changed}
        yield from (each for name, each in compare([*(others | cases).values()]) if name in cases)

    def _whole_day(self, log: Log, planted: Planted) -> list[Case]:
        """The same bias in each log of the day, which must not be the first."""
        stream, day = planted.stream, log.span_ns[0] // NS_PER_DAY
        cases = sorted(self.cases.values(), key=lambda case: case.log.span_ns)
        if day == cases[0].log.span_ns[0] // NS_PER_DAY:
            raise NoPlaceError
        offsets = {
            name: values_of(planted.log, stream, name)[0] - values_of(log, stream, name)[0]
            for name in log.channels(stream)
        }
        channel = max(offsets, key=lambda name: abs(offsets[name]))
        return [
            Case(change(case.log, stream, [channel], offsets[channel].__add__).log, case.labels)
            for case in cases
            if case.log.span_ns[0] // NS_PER_DAY == day
        ]


def fits(finding: Finding, planted: Planted) -> bool:
    if planted.stream not in (None, finding.stream) or finding.start_ns is None:
        return False
    start_ns, end_ns = planted.span_ns
    near = start_ns - SLACK_NS <= finding.start_ns and finding.end_ns <= end_ns + SLACK_NS
    if start_ns == end_ns:
        return near
    return near and finding.start_ns <= end_ns and start_ns <= finding.end_ns


def hides(finding: Finding, planted: Planted) -> bool:
    """Whether a defect that the log came with lies where the fault is planted."""
    if finding.stream != planted.stream or finding.start_ns is None:
        return False
    return finding.start_ns <= planted.span_ns[1] and planted.span_ns[0] <= finding.end_ns


def plant(corpus: Corpus, kind: str, trials: int, seed: int) -> Iterator[tuple[str, bool]]:
    """For each fault that was planted, its planter's name and whether it was found."""
    for planter in PLANTERS[kind]:
        if not corpus.one_set_up and planter.__name__ in NEED_OTHER_LOGS:
            continue
        random = np.random.default_rng([seed, *planter.__name__.encode()])
        planted = 0
        for attempt in range(TRIES_FOR_A_PLACE * trials):
            if planted == trials or (not planted and attempt > TRIES_FOR_A_PLACE * 3):
                break
            recording = corpus.recordings[random.integers(len(corpus.recordings))]
            with suppress(NoPlaceError):
                yield planter.__name__, corpus.finds(kind, recording, planter(random, recording))
                planted += 1


def report_untouched(corpus: Corpus) -> None:
    errors = {
        name: {finding.kind for finding in corpus.untouched(name) if finding.severity == "error"}
        for name in corpus.cases
    }
    kinds = Counter(kind for found in errors.values() for kind in found)
    flagged = sum(map(bool, errors.values()))
    print(f"{corpus.name}, untouched: {flagged} of {len(errors)} logs get an error {dict(kinds)}")


def report_planted(corpora: Sequence[Corpus], kinds: Sequence[str], trials: int, seed: int) -> None:
    print(f"{'':36}" + "".join(f"{corpus.name:>14}" for corpus in corpora))
    totals = [Counter() for _ in corpora]
    for kind in kinds:
        counts = [Counter(plant(corpus, kind, trials, seed)) for corpus in corpora]
        for name in (planter.__name__ for planter in PLANTERS[kind]):
            scores = [Counter({hit: each[name, hit] for hit in (True, False)}) for each in counts]
            print(f"{kind:16}{name:20}" + "".join(map(_score, scores)), flush=True)
            totals = [total + score for total, score in zip(totals, scores, strict=True)]
    print(f"{'all':36}" + "".join(map(_score, totals)))
    overall = sum(totals, Counter())
    print(f"Found {overall[True] / overall.total():.1%} of {overall.total()}; the target is 95%.")


def _score(hits: Counter) -> str:
    return f"{f'{hits[True]}/{hits.total()}' if hits.total() else '-':>14}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--simulated", type=Path, help="logs of `regrasp simulate pick`")
    parser.add_argument("--public", type=Path, help="the folder with logs/ and failures/")
    parser.add_argument("--kinds", nargs="+", choices=PLANTERS, default=list(PLANTERS))
    parser.add_argument("--trials", type=int, default=20, help="for each fault and corpus")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        simulated = arguments.simulated or Path(scratch, "pick")
        if not arguments.simulated:
            simulate("pick", simulated, SIMULATED_LOGS, arguments.seed)
        corpora = [Corpus(simulated)]
        if public := arguments.public:
            corpora += [
                Corpus(public / "failures" / "kitting"),
                Corpus(public / "failures" / "apple-picks", Profile(logs=APPLE_PICKS)),
                Corpus(public / "logs", one_set_up=False),
            ]
        for corpus in corpora:
            report_untouched(corpus)
        report_planted(corpora, arguments.kinds, arguments.trials, arguments.seed)


if __name__ == "__main__":
    main()
