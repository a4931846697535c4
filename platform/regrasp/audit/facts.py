"""Gather what the audit page shows of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from regrasp.audit.datasheet import DataSheet, Row, write_datasheet
from regrasp.audit.trace import trace_model
from regrasp.audit.verify import Verification, verify
from regrasp.check.extension import SUITES
from regrasp.core.records import CodeOrigin
from regrasp.evaluation.gates import Gate
from regrasp.evaluation.record import Evaluation
from regrasp.ingest.source import LogSource
from regrasp.models.card import Card
from regrasp.privacy.stand_ins import pseudonym
from regrasp.registry.history import history_of
from regrasp.registry.lookup import open_registry
from regrasp.registry.screening import recorded_screening
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.manifest import Recipe
from regrasp.storage.release import Release
from regrasp.storage.tombstones import Tombstone


@dataclass(frozen=True)
class AuditFacts:
    """The card and the scores are None if the registry's files do not verify."""

    model: str
    release: str
    digest: str
    recipe: Recipe | None
    code_version: str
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
    episodes: list[dict[str, Any]]


def gather_facts(home: Home, reference: str, moved: Mapping[str, LogSource]) -> AuditFacts:
    trace = trace_model(home, reference)
    registered, release = trace.registered, trace.release
    verification = verify(home, trace.model, moved)
    is_trusted = not any(problem.what.startswith("model") for problem in verification.problems)
    registry = open_registry(home)
    log_ids = release.part("logs")["log_id"].to_pylist()
    subjects = {trace.model, release.pin, *log_ids, *release.manifest.erased}
    history = history_of(home.folder(registered.name))
    rejection = history.rejection(trace.model)
    screening = recorded_screening(history, trace.model)
    entries = (
        entry for entry in record.entries(home) if entry.subject in subjects or entry == rejection
    )
    return AuditFacts(
        model=trace.model,
        release=release.pin,
        digest=release.digest,
        recipe=release.manifest.recipe,
        code_version=registered.code_version,
        plugins=trace.plugins,
        seed=registered.seed,
        written_at=record.now(),
        verification=verification,
        card=registry.card(registered) if is_trusted else None,
        evaluation=registry.evaluation(registered) if is_trusted else None,
        data=write_datasheet(release),
        left_out=_left_out(release),
        data_gates=[
            Gate(name, passed, _description_of(name))
            for name, passed in release.manifest.suites.items()
        ],
        model_gates=list(screening.gates) if screening else [],
        approval=history.approvals.get(trace.model),
        restoration=history.restorations.get(trace.model),
        rejection=rejection,
        champion=history.champion,
        erasures=trace.erasures,
        history=[_without_reviewer(home, entry) for entry in entries],
        record_head=record.head(home),
        episodes=trace.episodes().to_pylist(),
    )


def _without_reviewer(home: Home, entry: record.RecordEntry) -> record.RecordEntry:
    """Replace the reviewer's name, which older entries hold, by its pseudonym."""
    is_named = entry.kind == "review" and not entry.by.startswith("person-")
    return replace(entry, by=pseudonym(entry.by, home.secret())) if is_named else entry


def _left_out(release: Release) -> list[Row]:
    """Refused logs, which have no episode, and quarantined and excluded episodes."""
    return [
        {"how": part if row["episode_id"] else "refused", **row}
        for part in ("quarantined", "excluded")
        for row in release.part(part).select(["log", "episode_id", "reason"]).to_pylist()
    ]


def _description_of(suite: str) -> str:
    """A release may have been checked by a team's suite that is not installed here."""
    return SUITES.get(suite).description if suite in SUITES.extensions() else ""
