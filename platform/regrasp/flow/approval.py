"""Only a person makes a champion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from regrasp.audit.verify import verify
from regrasp.errors import RegraspError, UsageError
from regrasp.evaluation.gates import Gate
from regrasp.flow.gate import Screening, last_screening, screen
from regrasp.flow.intake import whereabouts
from regrasp.home import Home
from regrasp.lake import record
from regrasp.lake.tombstones import erasures_affecting
from regrasp.registry.lookup import find_model, open_registry
from regrasp.registry.provenance import CHAMPION, Registered

KIND = "approval"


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
    """Make a model the champion. One that was champion before is not held against its successor.

    If some gate was not evaluated, it takes a reason, for which `ask` may be shown a question.
    """
    if not by.strip():
        raise UsageError("Say who approves it, with --by NAME.")
    registered = find_model(home, reference)
    registry = open_registry(home)
    with home.folder(registered.name).lock():
        _require_intact(home, registered)
        previous = registry.reference_of(registered.name, CHAMPION)
        was_champion = bool(record.entries(home, KIND, registered.reference))
        screening = _screening(home, registered, previous, was_champion)
        failed = [gate for gate in screening.failed if not (was_champion and gate.is_comparison)]
        if failed:
            reasons = (f"{gate.name.capitalize()}: {gate.detail}" for gate in failed)
            raise RegraspError("\n".join([f"{registered.reference} failed its gates.", *reasons]))
        rollback = was_champion and previous != registered.reference
        if screening.untested and not was_champion and not reason.strip():
            reason = _reason_for(registered.reference, screening.untested, ask)
        details: dict[str, object] = {
            "reason": reason.strip(),
            "previous": previous,
            "rollback": rollback,
        }
        details["not_evaluated"] = [gate.name for gate in screening.untested]
        # The record comes first: a crash then leaves no champion whom nobody approved.
        entry = record.append(home, KIND, registered.reference, details, by.strip())
        registry.tag(registered, "approved_by", entry.by)
        registry.give_alias(registered, CHAMPION)
    return Approval(entry.subject, previous, entry.by, reason.strip(), rollback, screening.gates)


def champion_before(home: Home, reference: str) -> str:
    """The model that the present champion replaced when it was last approved on its merits."""
    name = reference.partition("/")[0]
    champion = find_model(home, f"{name}/{CHAMPION}")
    if reference != name and find_model(home, reference) != champion:
        raise UsageError(
            f"The champion is {champion.reference}, not {reference}. "
            f"To return to {reference}, approve it without --rollback."
        )
    for entry in reversed(record.entries(home, KIND, champion.reference)):
        previous: str | None = entry.details["previous"]
        if previous and previous != champion.reference and not entry.details["rollback"]:
            return previous
    raise RegraspError(
        f"{champion.reference} is the first champion, so there is none to return to."
    )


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
    if not verify(home, registered.reference, whereabouts(home)).ok:
        raise RegraspError(
            f"{registered.reference} or its data has been altered, so it cannot be approved. "
            f"See `regrasp verify {registered.reference}`."
        )


def _screening(
    home: Home, registered: Registered, champion: str | None, was_champion: bool
) -> Screening:
    """A rollback is urgent, so it runs nothing again unless the limits have changed."""
    last = last_screening(home, registered)
    if last and (was_champion or last.champion == champion):
        return last
    return screen(home, registered)
