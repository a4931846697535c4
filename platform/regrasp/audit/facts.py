"""All that an auditor asks about a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from regrasp.audit.datasheet import DataSheet, Row, write_datasheet
from regrasp.audit.trace import trace_model
from regrasp.audit.verify import Verification, verify
from regrasp.evaluation.gates import Gate
from regrasp.evaluation.record import Evaluation
from regrasp.home import Home
from regrasp.lake import record
from regrasp.lake.manifest import Recipe
from regrasp.lake.release import Release
from regrasp.lake.tombstones import Tombstone
from regrasp.logs.source import LogSource
from regrasp.models.card import Card
from regrasp.quality.suites import SUITES
from regrasp.registry.lookup import open_registry


@dataclass(frozen=True)
class Facts:
    """The card and the scores are None if the registry's files do not verify."""

    model: str
    release: str
    digest: str
    recipe: Recipe | None
    code_version: str
    seed: int
    written_at: datetime
    verification: Verification
    card: Card | None
    evaluation: Evaluation | None
    data: DataSheet
    left_out: list[Row]
    data_gates: list[Gate]
    model_gates: list[Gate]
    approval: record.Entry | None
    erasures: list[Tombstone]
    history: list[record.Entry]
    record_head: record.Head
    episodes: list[dict[str, Any]]


def gather_facts(home: Home, reference: str, moved: Mapping[str, LogSource]) -> Facts:
    trace = trace_model(home, reference)
    registered, release = trace.registered, trace.release
    verification = verify(home, trace.model, moved)
    is_trusted = not any(each.what.startswith("model") for each in verification.problems)
    registry = open_registry(home)
    log_ids = release.part("logs")["log_id"].to_pylist()
    subjects = {trace.model, release.pin, *log_ids, *release.manifest.erased}
    history = [each for each in record.entries(home) if each.subject in subjects]
    newest = {each.kind: each for each in history if each.subject == trace.model}
    model_gates = newest["gates"].details["gates"] if "gates" in newest else []
    return Facts(
        model=trace.model,
        release=release.pin,
        digest=release.digest,
        recipe=release.manifest.recipe,
        code_version=registered.code_version,
        seed=registered.seed,
        written_at=record.now(),
        verification=verification,
        card=registry.card(registered) if is_trusted else None,
        evaluation=registry.evaluation(registered) if is_trusted else None,
        data=write_datasheet(release),
        left_out=_left_out(release),
        data_gates=[
            Gate(name, passed, SUITES.get(name, ""))
            for name, passed in release.manifest.suites.items()
        ],
        model_gates=[Gate(**each) for each in model_gates],
        approval=newest.get("approval"),
        erasures=trace.erasures,
        history=history,
        record_head=record.head(home),
        episodes=trace.episodes().to_pylist(),
    )


def _left_out(release: Release) -> list[Row]:
    """Refused logs, which have no episode, and quarantined and excluded episodes."""
    return [
        {"how": part if row["episode_id"] else "refused", **row}
        for part in ("quarantined", "excluded")
        for row in release.part(part).select(["log", "episode_id", "reason"]).to_pylist()
    ]
