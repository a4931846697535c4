"""The report of a run: what came in, what is wrong with it, and what to record next."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
from statistics import median
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.check.across_logs.drift import FIRST_WALL_CLOCK_DAY, BiasCorrection
from regrasp.check.coverage import Coverage, CoverageCell
from regrasp.check.dataset import CheckedDataset, Located
from regrasp.check.extension import SUITES
from regrasp.check.suites import SuiteResult
from regrasp.core.labels.kinds import is_failure, is_of_clip
from regrasp.core.records import Episode, Finding, Severity, group_by
from regrasp.core.roles import Role
from regrasp.core.units import NS_PER_DAY, NS_PER_S
from regrasp.deidentify import large_masks
from regrasp.ingest.left_out import left_out_of
from regrasp.ingest.unread import Unread
from regrasp.profile.model_inputs import KeptFromModels, kept_from_models, merge_kept
from regrasp.report.masking import MOST_WITH_SAMPLES, Masking
from regrasp.report.page import TIMELINE_SCRIPT, render_page
from regrasp.report.timeline import NO_FOOTAGE, Footage, Timeline, make_timeline

MOST_SEVERE_FIRST: tuple[Severity, ...] = get_args(Severity)[::-1]
MOST_WITH_FOOTAGE = 400
FEWEST_WITH_FOOTAGE = 12
"""Where fewer episodes are flagged, some sound ones show what the data looks like."""
MOST_ROWS = 200
"""The most rows that a table of the page shows. The list of episodes has no limit."""

MOST_CAUSES, MOST_COLUMNS = 60, 30
NAME_BREAK = "\0"

Heading = tuple[str, str]
"""Two label values. One that is not stated is empty."""


@dataclass(frozen=True)
class StreamSummary:
    """One stream across all logs."""

    name: str
    role: str
    logs: int
    messages: int
    rate_hz: float | None


@dataclass(frozen=True)
class FindingGroup:
    """The findings of one severity, kind and stream, with the first as an example."""

    example: Finding
    example_log: str | None
    findings: int
    logs: int


@dataclass(frozen=True)
class EpisodeEntry:
    """A line of the list of episodes. `offset` is its start, in seconds since its log's."""

    id: str
    log: str
    offset: float
    group: str
    split: str
    quarantined: bool
    timeline: Timeline


@dataclass(frozen=True)
class RunReport:
    """A profile's logs with the verdict on them. `refused` holds names and reasons."""

    name: str
    dataset: CheckedDataset
    findings: Sequence[Located]
    quarantined: Mapping[str, str]
    suites: Sequence[SuiteResult]
    coverage: Coverage
    corrections: Sequence[BiasCorrection] = ()
    refused: Sequence[tuple[str, str]] = ()
    data_docs: str | None = None
    """The address of the Data Docs, relative to the report."""
    unread: Sequence[Unread] = ()
    masking: Masking = field(default_factory=Masking)

    @cached_property
    def findings_of_episode(self) -> dict[str, list[Finding]]:
        """The findings that touch each episode, the most severe first."""
        found: dict[str, list[Finding]] = {episode_id: [] for episode_id in self.dataset.episodes}
        for log_id, finding in sorted(self.findings, key=lambda pair: _severity_rank(pair[1])):
            for episode in self.dataset.touched_by(log_id, finding):
                found[episode.episode_id].append(finding)
        return found

    @cached_property
    def episodes(self) -> list[Episode]:
        """Those with errors, then with warnings, then the rest, each in the order of recording."""
        worst = {
            episode_id: _severity_rank(found[0]) if found else len(MOST_SEVERE_FIRST)
            for episode_id, found in self.findings_of_episode.items()
        }
        return sorted(self.dataset.episodes.values(), key=lambda episode: worst[episode.episode_id])

    def worth_footage(self) -> list[Episode]:
        """The flagged episodes. Where there are too many, each kind of finding gets its turn."""
        by_kind: dict[tuple[object, ...], list[Episode]] = defaultdict(list)
        for episode in self.episodes:
            for finding in self.findings_of_episode[episode.episode_id]:
                if finding.severity != "info":
                    by_kind[finding.severity, finding.kind, finding.stream].append(episode)
        in_turns = filter(None, chain.from_iterable(zip_longest(*by_kind.values())))
        chosen = dict.fromkeys([*in_turns, *self.episodes[:FEWEST_WITH_FOOTAGE]])
        return list(islice(chosen, MOST_WITH_FOOTAGE))


def render_run(run: RunReport, footage: Mapping[str, Footage]) -> str:
    """The page. `footage` is by episode; one without shows only its labels and findings."""
    episodes, logs = run.episodes, run.dataset.curated.logs
    starts_ns = [episode.start_ns for episode in episodes]
    dated_ns = [time_ns for time_ns in starts_ns if time_ns // NS_PER_DAY >= FIRST_WALL_CLOCK_DAY]
    kept = [episode for episode in episodes if episode.episode_id not in run.quarantined]
    return render_page(
        "report/templates/run.html",
        scripts=(TIMELINE_SCRIPT, "report/templates/episodes.js"),
        run=run,
        logs=len(logs),
        formats=Counter(logs["format"].to_pylist()).most_common(),
        recorded_s=sum(episode.length_ns for episode in episodes) / NS_PER_S,
        dates_ns=(min(dated_ns), max(dated_ns)) if dated_ns else None,
        kept=len(kept),
        has_clips=any(map(is_of_clip, run.dataset.labels.values())),
        splits=Counter(episode.split for episode in kept),
        causes=_count_causes(run.dataset, kept).most_common(),
        severities=Counter(finding.severity for _, finding in run.findings),
        streams=list(_streams(run.dataset)),
        groups=_finding_groups(run),
        left_out=left_out_of(finding for _, finding in run.findings),
        kept_from_models=_kept_from_models(run.dataset),
        descriptions={suite.name: suite.description for suite in SUITES.values()},
        coverage=_map_coverage(run.coverage.cells),
        entries=list(_entries(run, footage)),
        most_rows=MOST_ROWS,
        most_with_samples=MOST_WITH_SAMPLES,
        most_with_footage=MOST_WITH_FOOTAGE,
    )


def _severity_rank(finding: Finding) -> int:
    return MOST_SEVERE_FIRST.index(finding.severity)


def _count_causes(dataset: CheckedDataset, episodes: Sequence[Episode]) -> Counter[str]:
    labels = (dataset.labels[episode.episode_id] for episode in episodes)
    causes = (dict.fromkeys(label.value for label in own if is_failure(label)) for own in labels)
    return Counter(cause for own in causes for cause in own)


def _streams(dataset: CheckedDataset) -> Iterator[StreamSummary]:
    rates = dataset.stream_figures.group_by("stream").aggregate([("rate_hz", "list")])
    rates_hz = {row["stream"]: list(filter(None, row["rate_hz_list"])) for row in rates.to_pylist()}
    totals = [("role", "first"), ("count", "count"), ("count", "sum")]
    streams = dataset.curated.streams.group_by("stream", use_threads=False).aggregate(totals)
    for row in streams.sort_by("stream").to_pylist():
        name, known = row["stream"], rates_hz.get(row["stream"])
        usual_hz = median(known) if known else None
        yield StreamSummary(name, row["role_first"], row["count_count"], row["count_sum"], usual_hz)


def _kept_from_models(dataset: CheckedDataset) -> list[KeptFromModels]:
    streams = dataset.curated.streams
    columns = streams["stream"], streams["role"], pc.binary_join(streams["channels"], NAME_BREAK)
    kinds = pa.table(columns, ["stream", "role", "channels"])
    distinct = kinds.group_by(kinds.column_names, use_threads=False).aggregate([])
    kept = []
    for row in distinct.sort_by("stream").to_pylist():
        channels = filter(None, row["channels"].split(NAME_BREAK))
        kept += kept_from_models(row["stream"], Role(row["role"]), channels, dataset.profile)
    return merge_kept(kept)


def _finding_groups(run: RunReport) -> list[FindingGroup]:
    logs = run.dataset.curated.logs
    names = dict(zip(logs["log_id"].to_pylist(), logs["log"].to_pylist(), strict=True))
    alike = group_by(run.findings, lambda pair: (pair[1].severity, pair[1].kind, pair[1].stream))
    groups = []
    for found in alike.values():
        log_id, example = found[0]
        log_ids = {log_id for log_id, _ in found if log_id}
        groups.append(FindingGroup(example, names.get(log_id), len(found), len(log_ids)))
    return sorted(groups, key=lambda group: (_severity_rank(group.example), -group.logs))


def _entries(run: RunReport, footage: Mapping[str, Footage]) -> Iterator[EpisodeEntry]:
    logs = run.dataset.curated.logs
    starts_ns = dict(zip(logs["log_id"].to_pylist(), logs["start_ns"].to_pylist(), strict=True))
    for episode in run.episodes:
        key = episode.episode_id
        labels, findings = run.dataset.labels[key], run.findings_of_episode[key]
        if key not in footage:
            findings = list(map(_without_shared_advice, findings))
        timeline = make_timeline(episode, labels, findings, footage.get(key, NO_FOOTAGE))
        offset_s = (episode.start_ns - starts_ns[episode.log_id]) / NS_PER_S
        placed = episode.group, episode.split
        yield EpisodeEntry(key, episode.log, offset_s, *placed, key in run.quarantined, timeline)


def _without_shared_advice(finding: Finding) -> Finding:
    """Every log of a camera may have this finding, and the camera's own card gives the advice."""
    if finding.kind != large_masks.KIND:
        return finding
    return replace(finding, message=finding.message.partition(large_masks.ADVICE)[0])


@dataclass(frozen=True)
class CoverageMap:
    """Episodes by cause and severity (rows), and by object and condition (columns).

    Of too many rows or columns, the fullest are kept.
    """

    rows: list[Heading]
    columns: list[Heading]
    episodes: Mapping[tuple[Heading, Heading], int]
    is_whole: bool


def _map_coverage(cells: Sequence[CoverageCell]) -> CoverageMap:
    episodes: dict[tuple[Heading, Heading], int] = {}
    rows: Counter[Heading] = Counter()
    columns: Counter[Heading] = Counter()
    for cell in cells:
        row, column = (cell.cause, cell.severity or ""), (cell.object or "", cell.condition or "")
        episodes[row, column] = cell.episodes
        rows[row] += cell.episodes
        columns[column] += cell.episodes
    fullest_rows = sorted(row for row, _ in rows.most_common(MOST_CAUSES))
    fullest_columns = sorted(column for column, _ in columns.most_common(MOST_COLUMNS))
    is_whole = len(rows) <= MOST_CAUSES and len(columns) <= MOST_COLUMNS
    return CoverageMap(fullest_rows, fullest_columns, episodes, is_whole)
