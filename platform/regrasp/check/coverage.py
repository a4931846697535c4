"""Which failures the episodes cover, and what to record next."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import get_args

from regrasp.core.labels.kinds import (
    KNOWN_KINDS,
    NO_FAILURE,
    SERVICE_KINDS,
    UNKNOWN_CAUSE,
    is_failure,
)
from regrasp.core.labels.precedence import SURE
from regrasp.core.labels.truth import causes_of
from regrasp.core.records import Episode, Label, Split, group_by
from regrasp.core.units import counted
from regrasp.privacy.scrub import BOX_KINDS
from regrasp.privacy.stand_ins import pseudonyms_in
from regrasp.profile.schema import Profile

CIRCUMSTANCES = ("severity", "object", "condition")
COUNTED_KINDS = {"failure", "outcome", "recovery", "ground", *CIRCUMSTANCES}
NO_CIRCUMSTANCE = {*KNOWN_KINDS, *SERVICE_KINDS, *BOX_KINDS, "severity", "reviewed"}
MOST_VALUES = 24
"""A kind with more, such as a serial number, names single episodes and no circumstance."""
UNJUDGED = "not judged"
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
class ValueCoverage:
    """The episodes that have one value of a kind of label. None stands for "not stated"."""

    kind: str
    value: str | None
    episodes: int
    by_split: dict[str, int]
    by_cause: dict[str, int]


@dataclass(frozen=True)
class Coverage:
    """Every cell, the empty ones too, and the recordings that would help most, best first."""

    cells: tuple[CoverageCell, ...]
    record_next: tuple[str, ...]
    causes: tuple[ValueCoverage, ...] = ()
    kinds: tuple[ValueCoverage, ...] = ()
    """Each value of each kind that describes a circumstance, a team's own among them."""
    uncounted: tuple[str, ...] = ()
    """Kinds with too many values."""


@dataclass(frozen=True)
class _LabelledAlike:
    """The episodes whose labels say the same about what coverage counts."""

    episodes: list[Episode]
    causes: frozenset[str]
    verdicts: frozenset[str]
    """The causes, or else that they were clean, failed for no stated cause, or were not judged."""
    combinations: frozenset[Combination]
    has_recovery: bool
    values: frozenset[tuple[str, str]]
    """The circumstances, each as a kind and a value."""
    stated_causes: frozenset[str]
    """Without the labeller's guesses, from which no model learns."""


def measure_coverage(
    labelled: Sequence[tuple[Episode, Sequence[Label]]], profile: Profile
) -> Coverage:
    """Count episodes by cause and circumstances. Cause "none" ran without failure.

    Severity, object and condition are counted together, and each other kind against the cause.
    """
    vocabulary, wanted = profile.labels.vocabulary, profile.checks.episodes_per_cell
    values, uncounted = _circumstances(labelled, vocabulary)
    alike: dict[frozenset[object], _LabelledAlike] = {}
    for episode, labels in labelled:
        key = frozenset(
            (label.kind, label.value, label.source, label.confidence >= SURE)
            for label in labels
            if label.kind in COUNTED_KINDS or label.kind in values
        )
        if key not in alike:
            alike[key] = _read_labels(labels, values)
        alike[key].episodes.append(episode)
    counts: Counter[Combination] = Counter()
    for batch in alike.values():
        counts.update(dict.fromkeys(batch.combinations, len(batch.episodes)))
    batches = list(alike.values())
    causes, kinds = tuple(_by_cause(batches)), tuple(_by_value(batches, values))
    if not counts:
        advice = "Label the failures and their causes: no episode says whether it had one."
        return Coverage((), (advice,) if labelled else (), causes, kinds, uncounted)
    combinations = {*counts, *_possible(list(counts), vocabulary)}
    ordered = sorted(combinations, key=lambda parts: [part or "" for part in parts])
    cells = tuple(CoverageCell(*parts, counts[parts]) for parts in ordered)
    suggestions = (
        _only_in_the_test(batches),
        _sparse_cells(cells, wanted),
        _sparse_values(kinds, sorted({cell.cause for cell in cells}), wanted),
        _sparse_causes(batches),
    )
    record_next = tuple(advice for own in suggestions for advice in _shorten(list(own)))
    return Coverage(cells, record_next, causes, kinds, uncounted)


def _circumstances(
    labelled: Sequence[tuple[Episode, Sequence[Label]]], vocabulary: dict[str, tuple[str, ...]]
) -> tuple[dict[str, list[str]], tuple[str, ...]]:
    """The values of each kind that describes a circumstance, and the kinds that have too many.

    Rules mostly label events, so a kind of theirs counts only if it has a vocabulary. Failures are
    not counted by person.
    """
    values = defaultdict(set, {kind: set(words) for kind, words in vocabulary.items()})
    for _, labels in labelled:
        for label in labels:
            if label.source != "rule" or label.kind in vocabulary or label.kind in COUNTED_KINDS:
                values[label.kind].add(label.value)
    kinds = sorted(values.keys() - NO_CIRCUMSTANCE)
    kinds = [kind for kind in kinds if not pseudonyms_in(values[kind])]
    few = {kind: sorted(values[kind]) for kind in kinds if len(values[kind]) <= MOST_VALUES}
    return few, tuple(kind for kind in kinds if kind not in few)


def _by_cause(batches: Sequence[_LabelledAlike]) -> Iterator[ValueCoverage]:
    for cause in sorted({cause for batch in batches for cause in batch.verdicts}):
        yield _count("failure", cause, [batch for batch in batches if cause in batch.verdicts])


def _by_value(
    batches: Sequence[_LabelledAlike], values: dict[str, list[str]]
) -> Iterator[ValueCoverage]:
    for kind, own in values.items():
        for value in own:
            yield _count(kind, value, [batch for batch in batches if (kind, value) in batch.values])
        if lacking := [batch for batch in batches if kind not in dict(batch.values)]:
            yield _count(kind, None, lacking)


def _count(kind: str, value: str | None, batches: Sequence[_LabelledAlike]) -> ValueCoverage:
    splits = Counter(episode.split for batch in batches for episode in batch.episodes)
    causes: Counter[str] = Counter()
    for batch in batches:
        causes.update(dict.fromkeys(batch.verdicts, len(batch.episodes)))
    by_split = {split: splits[split] for split in get_args(Split)}
    return ValueCoverage(kind, value, splits.total(), by_split, dict(sorted(causes.items())))


def _only_in_the_test(batches: Sequence[_LabelledAlike]) -> Iterator[str]:
    splits: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for batch in batches:
        for cause in batch.stated_causes:
            splits[cause].update(episode.split for episode in batch.episodes)
    for cause, own in sorted(splits.items()):
        if own.keys() == {"test"}:
            yield (
                f"Record {cause} in other groups: it occurs only in the test split "
                f"({counted(own['test'], 'episode')}), so no model can learn it."
            )


def _sparse_values(kinds: Sequence[ValueCoverage], causes: list[str], wanted: int) -> Iterator[str]:
    """Of the kinds that the cells leave out and that vary, the emptiest first."""
    stated = (row for row in kinds if row.value and row.kind not in COUNTED_KINDS)
    varied = [
        row for own in group_by(stated, lambda row: row.kind).values() if own[1:] for row in own
    ]
    pairs = sorted(product(varied, causes), key=lambda pair: pair[0].by_cause.get(pair[1], 0))
    for row, cause in pairs:
        if (held := row.by_cause.get(cause, 0)) < wanted:
            yield _record_more(cause, [f"{row.kind} {row.value}"], held, wanted)


def _record_more(cause: str, details: list[str], held: int, wanted: int) -> str:
    what = "without a failure" if cause == NO_FAILURE else f"of {cause}"
    return f"Record {wanted - held} more {', '.join([what, *details])} (has {held})."


def _shorten(suggestions: list[str]) -> list[str]:
    unshown = len(suggestions) - MOST_SUGGESTIONS
    if unshown <= 1:
        return suggestions
    return [*suggestions[:MOST_SUGGESTIONS], f"And {unshown} more of this kind."]


def _read_labels(labels: Sequence[Label], kinds: Collection[str]) -> _LabelledAlike:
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
    failures = (label for label in labels if is_failure(label) and label.source != "model")
    return _LabelledAlike(
        episodes=[],
        causes=frozenset(causes),
        verdicts=frozenset(verdict or [UNJUDGED]),
        combinations=frozenset(combinations),
        has_recovery=bool(stated("recovery")),
        values=frozenset((label.kind, label.value) for label in labels if label.kind in kinds),
        stated_causes=frozenset(label.value for label in failures) - {UNKNOWN_CAUSE},
    )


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
        yield _record_more(cell.cause, _details(cell), cell.episodes, wanted)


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
