"""Which failures the episodes cover, and what to record next."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.labels.verdict import UNKNOWN_CAUSE, causes_of
from regrasp.core.records import Episode, Label
from regrasp.profile.schema import Profile

CIRCUMSTANCES = ("severity", "object", "condition")
MOST_CELLS = 5000
"""Past this many combinations, only those that have episodes are listed."""
MOST_SUGGESTIONS = 8
FEWEST_GROUPS = 3
"""A cause needs a group each to train, tune and score on."""

Combination = tuple[str, str | None, str | None, str | None]


@dataclass(frozen=True)
class CoverageCell:
    """The episodes of one cause in one set of circumstances. None stands for "not stated"."""

    cause: str
    severity: str | None
    object: str | None
    condition: str | None
    episodes: int


@dataclass(frozen=True)
class Coverage:
    """Every cell, the empty ones too, and the recordings that would help most, best first."""

    cells: tuple[CoverageCell, ...]
    record_next: tuple[str, ...]


@dataclass(frozen=True)
class _Attempt:
    episode: Episode
    causes: frozenset[str]
    combinations: frozenset[Combination]
    has_recovery: bool


def measure_coverage(
    labelled: Sequence[tuple[Episode, Sequence[Label]]], profile: Profile
) -> Coverage:
    """Count episodes by cause, severity, object and condition. Cause "none" ran without failure."""
    attempts = [_attempt(episode, labels) for episode, labels in labelled]
    counts = Counter(each for attempt in attempts for each in attempt.combinations)
    if not counts:
        advice = "Label the failures and their causes: no episode says whether it had one."
        return Coverage((), (advice,) if labelled else ())
    combinations = {*counts, *_possible(list(counts), profile.labels.vocabulary)}
    ordered = sorted(combinations, key=lambda each: [part or "" for part in each])
    cells = tuple(CoverageCell(*each, counts[each]) for each in ordered)
    thin_cells = _shorten(list(_thin_cells(cells, profile.checks.episodes_per_cell)))
    return Coverage(cells, (*thin_cells, *_shorten(list(_thin_causes(attempts)))))


def _shorten(suggestions: list[str]) -> list[str]:
    unshown = len(suggestions) - MOST_SUGGESTIONS
    if unshown <= 1:
        return suggestions
    return [*suggestions[:MOST_SUGGESTIONS], f"And {unshown} more of this kind."]


def _attempt(episode: Episode, labels: Sequence[Label]) -> _Attempt:
    def stated(kind: str) -> set[str]:
        return {label.value for label in labels if label.kind == kind}

    verdict, unstated = causes_of(labels), {None}
    causes = verdict - {NO_FAILURE, UNKNOWN_CAUSE}
    severities, objects, conditions = (stated(kind) or unstated for kind in CIRCUMSTANCES)
    if grounds := {f"{each} ground" for each in stated("ground")}:
        conditions = stated("condition") or grounds
    combinations: Iterable[Combination]
    if causes:
        combinations = product(causes, severities, objects, conditions)
    else:
        combinations = product(verdict & {NO_FAILURE}, [None], objects, conditions)
    return _Attempt(episode, frozenset(causes), frozenset(combinations), bool(stated("recovery")))


def _possible(seen: list[Combination], vocabulary: dict[str, tuple[str, ...]]) -> list[Combination]:
    """Every combination of the values that were seen or that the vocabulary allows."""
    causes = {NO_FAILURE, *vocabulary.get("failure", ()), *(each[0] for each in seen)}
    severities, objects, conditions = (
        list({*vocabulary.get(kind, ()), *(each[axis] for each in seen)} - {None}) or [None]
        for axis, kind in enumerate(CIRCUMSTANCES, start=1)
    )
    failures = product(causes - {NO_FAILURE}, severities, objects, conditions)
    possible: list[Combination] = list(islice(failures, MOST_CELLS + 1))
    if len(possible) > MOST_CELLS:
        return []
    return [*possible, *product([NO_FAILURE], [None], objects, conditions)]


def _thin_cells(cells: Sequence[CoverageCell], wanted: int) -> Iterator[str]:
    """The emptiest cells first, and among those the ones of the rarest cause."""
    of_cause: Counter[str] = Counter()
    for cell in cells:
        of_cause[cell.cause] += cell.episodes
    most_details: Counter[str] = Counter()
    for cell in cells:
        most_details[cell.cause] = max(most_details[cell.cause], len(_details(cell)))
    # A cell whose episodes only lack a label is no set-up that anyone could record.
    recordable = [cell for cell in cells if len(_details(cell)) == most_details[cell.cause]]
    for cell in sorted(recordable, key=lambda cell: (cell.episodes, of_cause[cell.cause])):
        if cell.episodes >= wanted:
            return
        what = "without a failure" if cell.cause == NO_FAILURE else f"of {cell.cause}"
        described = ", ".join([what, *_details(cell)])
        yield f"Record {wanted - cell.episodes} more {described} (has {cell.episodes})."


def _details(cell: CoverageCell) -> list[str]:
    values = zip(CIRCUMSTANCES, (cell.severity, cell.object, cell.condition), strict=True)
    return [f"{kind} {value}" for kind, value in values if value is not None]


def _thin_causes(attempts: Sequence[_Attempt]) -> Iterator[str]:
    """Causes that no honest score can be given for, or no recovery learned for."""
    unrecovered = []
    for cause in sorted({cause for attempt in attempts for cause in attempt.causes}):
        with_cause = [attempt for attempt in attempts if cause in attempt.causes]
        groups = len({attempt.episode.group for attempt in with_cause})
        if groups < FEWEST_GROUPS:
            yield (
                f"Record {cause} on other days or set-ups: it is in {groups} of the "
                f"{FEWEST_GROUPS} groups needed to train, tune and score apart."
            )
        if not any(attempt.has_recovery for attempt in with_cause):
            unrecovered.append(cause)
    if unrecovered:
        yield f"Record recoveries from {', '.join(unrecovered)}: there are none to learn from."
