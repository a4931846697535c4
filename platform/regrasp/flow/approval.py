"""Approve a model as the champion, or roll back. Only a person does either."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from regrasp.audit.page import gather_facts, page_of, write_audit
from regrasp.audit.verify import MIRRORED, verify
from regrasp.core.errors import RegraspError, UsageError
from regrasp.evaluation.gates import Gate
from regrasp.flow.gate import screen
from regrasp.ingest.scan import whereabouts
from regrasp.registry.history import APPROVAL, history_of
from regrasp.registry.lookup import find_model
from regrasp.registry.mirror import sync_mlflow
from regrasp.registry.provenance import CHAMPION, Registered
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.tombstones import erasures_affecting


@dataclass(frozen=True)
class Approval:
    """The new champion, the one that it replaces, and who decided."""

    model: str
    previous: str | None
    by: str
    reason: str
    rollback: bool
    gates: tuple[Gate, ...]


def approve(
    home: Home, reference: str, by: str, reason: str, ask: Callable[[str], str] | None = None
) -> Approval:
    """Run the gates again, and make a model the champion if it fails none.

    A rollback's model is not held against its successor. Any other takes a reason if some gate was
    not evaluated, for which `ask` may be shown a question.
    """
    if not by.strip():
        raise UsageError("Say who approves it, with --by NAME.")
    registered = find_model(home, reference)
    folder, model = home.folder(registered.name), registered.reference
    with folder.lock().after(lambda: _require_intact(home, registered)):
        _require_intact(home, registered)
        history = history_of(folder)
        previous, rollback = history.champion, history.would_roll_back(model)
        screening = screen(home, registered, compare=not rollback)
        if screening.failed:
            reasons = (f"{gate.name.capitalize()}: {gate.detail}" for gate in screening.failed)
            raise RegraspError("\n".join([f"{model} failed its gates.", *reasons]))
        if screening.untested and model not in history.champions and not reason.strip():
            reason = _reason_for(model, screening.untested, ask)
        details = {
            "reason": reason.strip(),
            "previous": previous,
            "rollback": rollback,
            "not_evaluated": [gate.name for gate in screening.untested],
        }
        entry = record.append(home, APPROVAL, model, details, by.strip())
        sync_mlflow(folder, even_if_behind=True)
        _rewrite_pages(home, {model, previous or model})
    return Approval(model, previous, entry.by, reason.strip(), rollback, screening.gates)


def champion_before(home: Home, reference: str) -> str:
    """The model that the present champion replaced when it was last approved on its merits."""
    name = reference.partition("/")[0]
    champion = find_model(home, f"{name}/{CHAMPION}")
    if reference != name and find_model(home, reference) != champion:
        raise UsageError(
            f"The champion is {champion.reference}, not {reference}. "
            f"To return to {reference}, approve it without --rollback."
        )
    if not (earlier := history_of(home.folder(name)).champions[:-1]):
        raise RegraspError(
            f"{champion.reference} is the first champion, so there is none to return to."
        )
    return earlier[-1]


def _rewrite_pages(home: Home, models: set[str]) -> None:
    """Update the models' audit pages, which would otherwise show the old champion."""
    for model in models:
        if page_of(home, model).exists():
            write_audit(home, gather_facts(home, model, whereabouts(home)), None)


def _reason_for(model: str, untested: Sequence[Gate], ask: Callable[[str], str] | None) -> str:
    lines = [f"{model} was not tested on:", *(f"  {gate.name}: {gate.detail}" for gate in untested)]
    reason = ask("\n".join([*lines, "Why is it fit for use all the same?"])) if ask else ""
    if not reason.strip():
        raise UsageError("\n".join([*lines, 'To approve it all the same, say why: --reason "..."']))
    return reason


def _require_intact(home: Home, registered: Registered) -> None:
    if erasures := erasures_affecting(home, registered.release):
        raise RegraspError(
            f"{registered.reference} was made with data that is now erased, and cannot be "
            f"approved. {erasures[0]}\nThe next run trains one without it."
        )
    problems = verify(home, registered.reference, whereabouts(home)).problems
    # MLflow's aliases and tags are about to be corrected.
    if found := [problem for problem in problems if problem.what not in MIRRORED]:
        raise RegraspError(
            f"{registered.reference} or its data has been altered, so it cannot be approved. "
            f"{found[0].path}: {found[0].message}\nSee `regrasp verify {registered.reference}`."
        )
