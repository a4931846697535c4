"""The audit page of a model: its facts and its release's datasheet, as HTML and as JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from regrasp.audit.raw_logs import RAW_LOG, logs_with_files
from regrasp.audit.trace import ModelTrace, trace_model, trace_pack
from regrasp.audit.verification import Problem, Verification
from regrasp.audit.verify import verify
from regrasp.audit.verify_pack import require_verified, verify_pack
from regrasp.check.extension import SUITES
from regrasp.core.errors import UsageError
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import CodeOrigin, Severity, Split, group_by
from regrasp.core.software import Software, described
from regrasp.core.units import NS_PER_S
from regrasp.evaluation.gates import Gate
from regrasp.evaluation.record import Evaluation
from regrasp.evaluation.summary import comparison_table, summary
from regrasp.ingest.source import LogSource
from regrasp.models.card import Card
from regrasp.privacy.stand_ins import pseudonym
from regrasp.registry.history import history_of, recorded_screening
from regrasp.registry.lookup import open_registry
from regrasp.registry.model_files import card_in, evaluation_in
from regrasp.releases.embedded import EmbeddedCamera, embedded_cameras
from regrasp.report.page import render_page
from regrasp.storage import record
from regrasp.storage.copies import require_free
from regrasp.storage.home import Home
from regrasp.storage.manifest import Recipe
from regrasp.storage.pack import MODEL_FOLDER, Pack
from regrasp.storage.release import Release
from regrasp.storage.rows import among
from regrasp.storage.stored import write_whole
from regrasp.storage.tombstones import Tombstone

MOST_ROWS = 500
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
    embeddings: list[EmbeddedCamera]
    clock_corrections: list[Row]
    findings: list[Row]
    """Of the logs that the release holds."""


@dataclass(frozen=True)
class AuditFacts:
    """The card and the scores are None if the registry's files do not verify."""

    model: str
    release: str
    digest: str
    recipe: Recipe | None
    code_version: str
    software: Software | None
    release_software: Software | None
    plugins: tuple[CodeOrigin, ...]
    seed: int
    written_at: datetime
    verification: Verification
    card: Card | None
    evaluation: Evaluation | None
    data: DataSheet
    left_out: list[Row]
    data_gates: list[Gate]
    model_gates: list[Gate]
    approval: record.RecordEntry | None
    """Its approval, unless that was a rollback, which is its `restoration`."""
    restoration: record.RecordEntry | None
    rejection: record.RecordEntry | None
    """The rollback that withdrew it."""
    champion: str | None
    erasures: list[Tombstone]
    history: list[record.RecordEntry]
    record_head: record.Head
    episodes: list[Row]
    raw_logs: list[Row]
    """Each with its `files` and their hashes. One that lies within a container has none."""
    is_pack: bool
    """Whether the page is of a pack, and so tells nothing of what has happened since."""


def gather_facts(
    home: Home,
    reference: str,
    moved: Mapping[str, LogSource],
    logs: Sequence[Path] = (),
    head: str | None = None,
) -> AuditFacts:
    trace = trace_model(home, reference)
    verification = verify(home, trace.model, moved, logs, head)
    if any(problem.what.startswith("model") for problem in verification.problems):
        return _facts(trace, verification)
    with open_registry(home).fetched(trace.registered) as files:
        return _facts(trace, verification, files)


def gather_facts_of_pack(pack: Pack, logs: Sequence[Path], head: str | None) -> AuditFacts:
    verification = verify_pack(pack, logs, head)
    if not verification.raw_logs:
        # Without the release's parts there is nothing to write a page of.
        require_verified(pack, verification)
    trace = trace_pack(pack)
    is_trusted = all(problem.what == RAW_LOG for problem in verification.problems)
    return _facts(trace, verification, pack.path / MODEL_FOLDER if is_trusted else None)


def _facts(trace: ModelTrace, verification: Verification, files: Path | None = None) -> AuditFacts:
    """`files` are the model's, if they can be trusted."""
    registered, release, home = trace.registered, trace.release, trace.release.folder.home
    log_ids = release.part("logs")["log_id"].to_pylist()
    subjects = {trace.model, release.pin, *log_ids, *release.manifest.erased}
    history = history_of(home.folder(registered.name))
    rejection = history.rejection(trace.model)
    screening = recorded_screening(history, trace.model)
    entries = record.entries(home)
    own = [entry for entry in entries if entry.subject in subjects or entry == rejection]
    return AuditFacts(
        model=trace.model,
        release=release.pin,
        digest=release.digest,
        recipe=release.manifest.recipe,
        code_version=registered.code_version,
        software=registered.software,
        release_software=release.manifest.software,
        plugins=trace.plugins,
        seed=registered.seed,
        written_at=record.now(),
        verification=_without_paths(verification),
        card=card_in(files) if files else None,
        evaluation=evaluation_in(files) if files else None,
        data=_write_datasheet(release),
        left_out=_left_out(release),
        data_gates=[_data_gate(*result) for result in release.manifest.suites.items()],
        model_gates=list(screening.gates) if screening else [],
        approval=history.approvals.get(trace.model),
        restoration=history.restorations.get(trace.model),
        rejection=rejection,
        champion=history.champion,
        erasures=trace.erasures,
        history=[_without_reviewer(home, entry) for entry in own],
        record_head=record.head(home),
        episodes=trace.episodes().to_pylist(),
        raw_logs=list(_raw_logs(release)),
        is_pack=home.is_pack,
    )


def _raw_logs(release: Release) -> Iterator[Row]:
    for log in logs_with_files(release).drop_columns("lineage").to_pylist():
        named = zip(log["file_names"], log["file_hashes"], strict=True)
        files = [{"name": name, "sha256": sha256} for name, sha256 in named]
        yield {"log": log["log"], "sha256": log["log_id"], "files": files}


def _without_paths(verification: Verification) -> Verification:
    """The page is for outsiders, and a raw log's path may say who recorded it."""

    def reworded(problem: Problem) -> Problem:
        message = "`regrasp verify` says where it should be, and what is wrong."
        return replace(problem, path=problem.log, message=message) if problem.log else problem

    problems, absent = map(reworded, verification.problems), map(reworded, verification.absent)
    return replace(verification, problems=list(problems), absent=list(absent))


def _without_reviewer(home: Home, entry: record.RecordEntry) -> record.RecordEntry:
    """Replace the reviewer's name, which older entries hold, by its pseudonym."""
    if entry.names_its_reviewer:
        return replace(entry, by=pseudonym(entry.by, home.secret()))
    return entry


def _left_out(release: Release) -> list[Row]:
    """Refused logs, which have no episode, and quarantined and excluded episodes."""
    return [
        {"how": part if row["episode_id"] else "refused", **row}
        for part in ("quarantined", "excluded")
        for row in release.part(part).select(["log", "episode_id", "reason"]).to_pylist()
    ]


def _data_gate(suite: str, passed: bool) -> Gate:
    """A release may have been checked by a team's suite that is not installed here."""
    description = SUITES.get(suite).description if suite in SUITES.extensions() else ""
    return Gate(suite, passed, description)


def page_of(home: Home, model: str) -> Path:
    name, _, version = model.partition("/")
    return home.folder(name).reports / f"audit-{name}-{version}.html"


def write_audit(home: Home, facts: AuditFacts, out: Path | None) -> tuple[Path, Path]:
    """A copy outside the reports is noted in the record, since an erasure cannot reach it."""
    page = page_of(home, facts.model)
    if out := out or (Path() if home.is_pack else None):
        page = (out / page.name if out.is_dir() else out).resolve()
        if page.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"{out}: name a folder that exists, or a file that ends in .html.")
        if home.is_pack:
            Pack(home.path).require_outside(page, "Name another place with --out.")
        if page != page_of(home, facts.model).resolve():
            require_free(home, page, page.with_suffix(".json"))
    scores = summary(facts.evaluation) if facts.evaluation else []
    compared = comparison_table(facts.card) if facts.card else None
    render = partial(render_page, "audit/templates/audit.html", most_rows=MOST_ROWS)
    code = described(facts.software, facts.code_version)
    html = render(facts=facts, scores=scores, compared=compared, code=code)
    data = page.with_suffix(".json")
    write_whole(page, html.encode())
    write_whole(data, to_json(facts, indent=2, inf_nan_mode="null"))
    if out and not home.is_pack:
        erased = [erasure.log_id for erasure in facts.erasures]
        record.append(home, "export", facts.release, {"path": str(page), "erased": erased})
    return page, data


def _write_datasheet(release: Release) -> DataSheet:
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
        splits=[_split(name, episodes) for name in get_args(Split)],
        labels=_counts(labels, "kind", "source"),
        failures=_counts(labels.filter((kind == "failure") & (value != NO_FAILURE)), "value"),
        personal_data_kept=sorted(release.profile.privacy.keep),
        de_identification=_de_identification(row for log in lineages for row in log["privacy"]),
        embeddings=embedded_cameras(logs),
        clock_corrections=_corrections(row for log in lineages for row in log["clocks"]),
        findings=_findings(among(release.part("findings"), "log_id", logs["log_id"])),
    )


def _seconds(episodes: pa.Table) -> float:
    lengths_ns = pc.subtract(episodes["end_ns"], episodes["start_ns"])
    return float(pc.sum(lengths_ns, min_count=0).as_py() / NS_PER_S)


def _split(name: str, episodes: pa.Table) -> Row:
    own = among(episodes, "split", [name])
    groups = sorted(own["group"].unique().to_pylist())
    return {"split": name, "episodes": len(own), "seconds": _seconds(own), "groups": groups}


def _counts(table: pa.Table, *columns: str) -> list[Row]:
    tally = Counter(zip(*(table[name].to_pylist() for name in columns), strict=True))
    return [dict(zip(columns, key, strict=True), count=count) for key, count in tally.most_common()]


def _grouped(rows: Iterable[Row], *columns: str) -> Iterator[tuple[Row, list[Row]]]:
    groups = group_by(rows, lambda row: tuple(row[name] for name in columns))
    for key, members in sorted(groups.items()):
        yield dict(zip(columns, key, strict=True)), members


def _de_identification(applied: Iterable[Row]) -> list[Row]:
    return [
        key | {"logs": len(rows), "frames": sum(row["frames"] for row in rows)}
        for key, rows in _grouped(applied, "stream", "treatment", "detectors")
    ]


def _corrections(corrections: Iterable[Row]) -> list[Row]:
    return [
        key | {"count": len(rows), "largest_s": max(abs(row["late_s"] or 0) for row in rows)}
        for key, rows in _grouped(filter(itemgetter("applied"), corrections), "stream", "method")
    ]


def _findings(findings: pa.Table) -> list[Row]:
    rows = [
        key | {"logs": len({row["log_id"] for row in rows}), "example": rows[0]["message"]}
        for key, rows in _grouped(findings.to_pylist(), "severity", "kind")
    ]
    return sorted(rows, key=lambda row: -get_args(Severity).index(row["severity"]))
