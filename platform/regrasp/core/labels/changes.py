"""How an episode's labels in force differ between two moments, and who or what brought it about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from regrasp.core.labels.kinds import ALARM, IN_JOURNAL, NO_FAILURE, VERDICT, is_at_robot
from regrasp.core.labels.precedence import OF_A_FAILURE, RANK, speaks_of
from regrasp.core.labels.truth import causes_of
from regrasp.core.records import Label, times_of
from regrasp.core.units import NS_PER_S

REVIEWED = "reviewed"
SOURCES = {
    "rule": "The rules' labels",
    "model": "The labeller's labels",
    "import": "Imported labels",
    "review": "Reviews",
}


@dataclass(frozen=True)
class KindChange:
    """What became of the labels of one kind."""

    kind: str
    removed: Sequence[Label]
    added: Sequence[Label]
    cause: Label
    """A label of the source that brought it about. Of a review, its `reviewed` label."""
    why: str


@dataclass(frozen=True)
class LabelChanges:
    changed: list[KindChange]
    confirmed: list[str]
    """The kinds that a new review states just as they were."""
    review: Label | None
    """The `reviewed` label of that review."""


def changes_between(old: Sequence[Label], new: Sequence[Label]) -> LabelChanges:
    """A label of which only the `version` differs has not changed."""
    reviews = _reviews(old), _reviews(new)
    review = next(iter(_lacking(reviews[0], reviews[1])), None)
    changed, confirmed = [], []
    for kind in sorted({label.kind for label in (*old, *new)} - {REVIEWED}):
        came, went = (
            [label for label in _lacking(*pair) if speaks_of(label, kind)]
            for pair in (reviews, reviews[::-1])
        )
        removed, added = _differing(kind, old, new, by_review=bool(came or went))
        if removed or added:
            changed.append(_explained(kind, removed, added, (old, new), came, went))
        elif came:
            confirmed.append(kind)
    if not review and (gone := _lacking(reviews[1], reviews[0])):
        changed.append(KindChange(REVIEWED, gone, [], gone[0], _no_longer(gone[0])))
    return LabelChanges(changed, confirmed, review)


def describe(label: Label, span_ns: tuple[int, int]) -> str:
    """Its value, its seconds into the episode unless it is about all of it, and any doubt."""
    since_s = (Decimal(time_ns - span_ns[0]) / NS_PER_S for time_ns in times_of(label))
    seconds = " to ".join(dict.fromkeys(f"{time_s:f}" for time_s in since_s))
    when = "" if times_of(label) == span_ns else f" at {seconds} s"
    return label.value + when + ("" if label.confidence == 1 else f" ({label.confidence:.1%})")


def _reviews(labels: Sequence[Label]) -> list[Label]:
    return [label for label in labels if (label.kind, label.source) == (REVIEWED, "review")]


def _lacking(reviews: Sequence[Label], others: Sequence[Label]) -> list[Label]:
    """Those of the others that are not among some reviews."""
    versions = {review.version for review in reviews}
    return [other for other in others if other.version not in versions]


def _differing(
    kind: str, old: Sequence[Label], new: Sequence[Label], *, by_review: bool
) -> tuple[list[Label], list[Label]]:
    """The labels that only the old have, and those that only the new have.

    Where a review came or went, a label that says the same is the same unless it is disputed.
    """

    def said(label: Label) -> tuple[object, ...]:
        is_disputed = label.source == "review" and label.confidence < 1
        standing = is_disputed if by_review else (label.source, label.confidence)
        is_untimed = by_review and (kind, label.value) == ("failure", NO_FAILURE)
        return label.value, None if is_untimed else times_of(label), standing

    # A review spells out that nothing failed, which a person's "success" had said already.
    if by_review and kind == "failure" and causes_of(old) == causes_of(new) == {NO_FAILURE}:
        return [], []
    before, after = (
        {said(label): label for label in labels if label.kind == kind} for labels in (old, new)
    )
    removed = [label for key, label in before.items() if key not in after]
    return removed, [label for key, label in after.items() if key not in before]


def _explained(
    kind: str,
    removed: Sequence[Label],
    added: Sequence[Label],
    labels: tuple[Sequence[Label], Sequence[Label]],
    came: Sequence[Label],
    went: Sequence[Label],
) -> KindChange:
    """`came` and `went` are the reviews that speak of the kind."""
    if kind == VERDICT and removed and not added and (later := _lacking(*map(_reviews, labels))):
        came = later
    if came and all(label.source == "review" for label in added):
        verb = "dropped" if not added else "corrected" if removed else "added"
        verb = "stands in a dispute over" if came[0].confidence < 1 else verb
        return KindChange(
            kind, removed, added, came[0], f"The review by {came[0].value} {verb} it."
        )
    if went:
        return KindChange(kind, removed, added, went[0], _no_longer(went[0]))
    cause, why = _in_service(removed, added, *labels) or _by_source(kind, removed, added, *labels)
    return KindChange(kind, removed, added, cause, why)


def _in_service(
    removed: Sequence[Label], added: Sequence[Label], old: Sequence[Label], new: Sequence[Label]
) -> tuple[Label, str] | None:
    """For what a node's journal says, and for the failures that a verdict in it overrules."""
    first = (*added, *removed)[0]
    verdicts = [label for label in (*added, *removed) if is_at_robot(label)]
    if first.kind == "failure":
        verdicts += [label for label in new if is_at_robot(label) and label not in old]
    if verdicts:
        by, is_new = verdicts[0].version.partition(" ")[0], verdicts[0] in new
        what = "says so" if is_new else "is no longer in force"
        return verdicts[0], f"The verdict by {by} at the robot {what}."
    if (first.kind, first.source) == (ALARM, "model"):
        return first, f"{first.version} alarmed{'' if added else ', but no journal says so now'}."
    if first.version == IN_JOURNAL:
        return first, f"The journal {'says so' if added else 'no longer says so'}."
    return None


def _no_longer(review: Label) -> str:
    return f"The review by {review.value} is no longer in force."


def _by_source(
    kind: str, removed: Sequence[Label], added: Sequence[Label], *labels: Sequence[Label]
) -> tuple[Label, str]:
    old, new = (
        max(_deciding(kind, own), key=lambda label: RANK[label.source], default=None)
        for own in labels
    )
    if old and new and RANK[new.source] > RANK[old.source]:
        return new, f"{SOURCES[new.source]} now overrule {SOURCES[old.source].lower()}."
    if old and (not new or old.source != new.source):
        return old, f"{SOURCES[old.source]} no longer state it."
    cause = (*added, *removed)[0]
    if cause.source == "review" and removed and added and cause.confidence != removed[0].confidence:
        return cause, f"Another review {'disputes' if cause.confidence < 1 else 'backs'} it."
    if removed and added and removed[0].version != cause.version and cause.source != "import":
        versions = f'from version "{removed[0].version}" to "{cause.version}"'
        return cause, f"{SOURCES[cause.source]} changed, {versions}."
    return cause, f"{SOURCES[cause.source]} changed."


def _deciding(kind: str, labels: Sequence[Label]) -> Iterator[Label]:
    """Those whose source may have precedence for a kind. A failure's details go with it."""
    kinds = (kind, "failure") if kind in OF_A_FAILURE else (kind,)
    return (label for label in labels if label.kind in kinds)
