"""Which failures the episodes cover, and what to record next."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.labels.precedence import SURE
from regrasp.core.labels.truth import UNKNOWN_CAUSE, causes_of
from regrasp.core.records import Episode, Label
from regrasp.profile.schema import Profile

CIRCUMSTANCES = ("severity", "object", "condition")
COUNTED_KINDS = {"failure", "outcome", "recovery", "ground", *CIRCUMSTANCES}
MOST_CELLS = 5000
"""Past this many combinations, only those that have episodes are listed."""
MOST_SUGGESTIONS = 8
FEWEST_GROUPS = 3
"""A cause needs one group to train on, one to tune on and one to score on."""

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
class _LabelledAlike:
    """The episodes whose labels say the same about what coverage counts."""

    episodes: list[Episode]
    causes: frozenset[str]
    combinations: frozenset[Combination]
    has_recovery: bool


def measure_coverage(
    labelled: Sequence[tuple[Episode, Sequence[Label]]], profile: Profile
) -> Coverage:
    """Count episodes by cause, severity, object and condition. Cause "none" ran without failure."""
    alike: dict[frozenset[object], _LabelledAlike] = {}
    for episode, labels in labelled:
        key = frozenset(
            (label.kind, label.value, label.source, label.confidence >= SURE)
            for label in labels
            if label.kind in COUNTED_KINDS
        )
        if key not in alike:
            alike[key] = _read_labels(labels)
        alike[key].episodes.append(episode)
    counts: Counter[Combination] = Counter()
    for batch in alike.values():
        counts.update(dict.fromkeys(batch.combinations, len(batch.episodes)))
    if not counts:
        advice = "Label the failures and their causes: no episode says whether it had one."
        return Coverage((), (advice,) if labelled else ())
    combinations = {*counts, *_possible(list(counts), profile.labels.vocabulary)}
    ordered = sorted(combinations, key=lambda parts: [part or "" for part in parts])
    cells = tuple(CoverageCell(*parts, counts[parts]) for parts in ordered)
    sparse_cells = _shorten(list(_sparse_cells(cells, profile.checks.episodes_per_cell)))
    return Coverage(cells, (*sparse_cells, *_shorten(list(_sparse_causes(alike.values())))))


def _shorten(suggestions: list[str]) -> list[str]:
    unshown = len(suggestions) - MOST_SUGGESTIONS
    if unshown <= 1:
        return suggestions
    return [*suggestions[:MOST_SUGGESTIONS], f"And {unshown} more of this kind."]


def _read_labels(labels: Sequence[Label]) -> _LabelledAlike:
    def stated(kind: str) -> set[str]:
        return {label.value for label in labels if label.kind == kind}

    verdict, unstated = causes_of(labels), {None}
    causes = verdict - {NO_FAILURE, UNKNOWN_CAUSE}
    severities, objects, conditions = (stated(kind) or unstated for kind in CIRCUMSTANCES)
    if grounds := {f"{ground} ground" for ground in stated("ground")}:
        conditions = stated("condition") or grounds
    combinations: Iterable[Combination]
    if causes:
        combinations = product(causes, severities, objects, conditions)
    else:
        combinations = product(verdict & {NO_FAILURE}, [None], objects, conditions)
    return _LabelledAlike([], frozenset(causes), frozenset(combinations), bool(stated("recovery")))


def _possible(seen: list[Combination], vocabulary: dict[str, tuple[str, ...]]) -> list[Combination]:
    """Every combination of the values that were seen or that the vocabulary allows."""
    causes = {NO_FAILURE, *vocabulary.get("failure", ()), *(parts[0] for parts in seen)}
    severities, objects, conditions = (
        list({*vocabulary.get(kind, ()), *(parts[axis] for parts in seen)} - {None}) or [None]
        for axis, kind in enumerate(CIRCUMSTANCES, start=1)
    )
    failures = product(causes - {NO_FAILURE}, severities, objects, conditions)
    possible: list[Combination] = list(islice(failures, MOST_CELLS + 1))
    if len(possible) > MOST_CELLS:
        return []
    return [*possible, *product([NO_FAILURE], [None], objects, conditions)]


def _sparse_cells(cells: Sequence[CoverageCell], wanted: int) -> Iterator[str]:
    """The emptiest cells first, and among those the ones of the rarest cause."""
    of_cause: Counter[str] = Counter()
    most_details: Counter[str] = Counter()
    for cell in cells:
        of_cause[cell.cause] += cell.episodes
        most_details[cell.cause] = max(most_details[cell.cause], len(_details(cell)))
    # A cell with fewer details holds episodes that lack a label. Nobody can record more of it.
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


def _sparse_causes(batches: Collection[_LabelledAlike]) -> Iterator[str]:
    """Advice on causes that are in too few groups to be scored, or that have no recovery."""
    unrecovered = []
    for cause in sorted({cause for batch in batches for cause in batch.causes}):
        with_cause = [batch for batch in batches if cause in batch.causes]
        groups = len({episode.group for batch in with_cause for episode in batch.episodes})
        if groups < FEWEST_GROUPS:
            yield (
                f"Record {cause} on other days or set-ups: it is in {groups} of the "
                f"{FEWEST_GROUPS} groups needed to train, tune and score apart."
            )
        if not any(batch.has_recovery for batch in with_cause):
            unrecovered.append(cause)
    if unrecovered:
        yield f"Record recoveries from {', '.join(unrecovered)}: there are none to learn from."
