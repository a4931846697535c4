"""What a release holds, counted for a reader."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, get_args

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import Severity, Split
from regrasp.core.units import NS_PER_S
from regrasp.storage.release import Release
from regrasp.storage.rows import among

Row = dict[str, Any]


@dataclass(frozen=True)
class DataSheet:
    """Each list has a row for each combination that occurs."""

    logs: int
    episodes: int
    seconds: float
    simulated_episodes: int
    formats: list[Row]
    channels: tuple[str, ...]
    rate_hz: float | None
    splits: list[Row]
    labels: list[Row]
    failures: list[Row]
    personal_data_kept: list[str]
    de_identification: list[Row]
    clock_corrections: list[Row]
    findings: list[Row]
    """Of the logs that the release holds."""


def write_datasheet(release: Release) -> DataSheet:
    logs, episodes, labels = map(release.part, ("logs", "episodes", "labels"))
    lineages = [json.loads(text) for text in logs["lineage"].to_pylist()]
    kind, value = pc.field("kind"), pc.field("value")
    simulated = labels.filter((kind == "origin") & (value == "simulated"))
    return DataSheet(
        logs=len(logs),
        episodes=len(episodes),
        seconds=_seconds(episodes),
        simulated_episodes=len(simulated["episode_id"].unique()),
        formats=_counts(logs, "format"),
        channels=release.manifest.channels,
        rate_hz=release.profile.align.rate_hz,
        splits=[_split(name, among(episodes, "split", [name])) for name in get_args(Split)],
        labels=_counts(labels, "kind", "source"),
        failures=_counts(labels.filter((kind == "failure") & (value != NO_FAILURE)), "value"),
        personal_data_kept=sorted(release.profile.privacy.keep),
        de_identification=_de_identification(
            [row for lineage in lineages for row in lineage["privacy"]]
        ),
        clock_corrections=_corrections([row for lineage in lineages for row in lineage["clocks"]]),
        findings=_findings(among(release.part("findings"), "log_id", logs["log_id"])),
    )


def _seconds(episodes: pa.Table) -> float:
    lengths_ns = pc.subtract(episodes["end_ns"], episodes["start_ns"])
    return float(pc.sum(lengths_ns, min_count=0).as_py() / NS_PER_S)


def _split(name: str, episodes: pa.Table) -> Row:
    groups = sorted(episodes["group"].unique().to_pylist())
    return {
        "split": name,
        "episodes": len(episodes),
        "seconds": _seconds(episodes),
        "groups": groups,
    }


def _counts(table: pa.Table, *columns: str) -> list[Row]:
    tally = Counter(zip(*(table[name].to_pylist() for name in columns), strict=True))
    return [dict(zip(columns, key, strict=True), count=count) for key, count in tally.most_common()]


def _grouped(rows: Iterable[Row], *columns: str) -> Iterator[tuple[Row, list[Row]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in columns)].append(row)
    return (
        (dict(zip(columns, key, strict=True)), members) for key, members in sorted(groups.items())
    )


def _de_identification(applied: list[Row]) -> list[Row]:
    return [
        key | {"logs": len(rows), "frames": sum(row["frames"] for row in rows)}
        for key, rows in _grouped(applied, "stream", "treatment", "detectors")
    ]


def _corrections(corrections: list[Row]) -> list[Row]:
    return [
        key | {"count": len(rows), "largest_s": max(abs(row["late_s"] or 0) for row in rows)}
        for key, rows in _grouped(
            (row for row in corrections if row["applied"]), "stream", "method"
        )
    ]


def _findings(findings: pa.Table) -> list[Row]:
    rows = [
        key | {"logs": len({row["log_id"] for row in rows}), "example": rows[0]["message"]}
        for key, rows in _grouped(findings.to_pylist(), "severity", "kind")
    ]
    return sorted(rows, key=lambda row: -get_args(Severity).index(row["severity"]))
