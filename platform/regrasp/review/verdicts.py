"""Reviews of episodes, the majority among them, and inter-annotator agreement."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import combinations
from operator import attrgetter
from typing import NamedTuple

from regrasp.core.labels.kinds import KEEPS_PHASES, NO_FAILURE
from regrasp.core.labels.precedence import REVIEWED_KINDS
from regrasp.core.records import Episode, Label, times_of
from regrasp.core.units import NS_PER_S
from regrasp.privacy.stand_ins import plain_person

SAME_ONSET_NS = NS_PER_S
DISPUTED = 0.5
"""The confidence of labels that as many reviewers contradict as share."""
UNDATED = datetime.min.replace(tzinfo=UTC)


class ReviewedSpan(NamedTuple):
    """What a review is tied to. Unlike an episode's name or number, it never means another."""

    log_id: str
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class SheetOrigin:
    """The spreadsheet that a review was read from."""

    name: str
    sent_at: datetime | None
    """When `push` wrote it, as the sheet itself says. A copy says the same."""
    saved_at: datetime
    """The file's time, which a copy changes. It may refuse a file, and decides nothing else."""


@dataclass(frozen=True)
class Review:
    """One person's labels for one episode. A failure that they leave out did not happen."""

    episode_id: str
    log_id: str
    start_ns: int
    end_ns: int
    reviewer: str
    at: datetime
    """When it was saved in Label Studio, or its sheet was pulled."""
    labels: tuple[Label, ...]
    sheet: SheetOrigin | None = None
    keeps_phases: bool = False
    """Whether its reviewer was shown no phases and gave none."""

    @classmethod
    def of(cls, episode: Episode, reviewer: str, at: datetime, said: Iterable[Label]) -> "Review":
        """Times are kept within the episode, and a label without them spans it."""
        span = episode.span_ns

        def placed(label: Label) -> Label:
            times = span if label.start_ns is None else (label.start_ns, label.end_ns or 0)
            start_ns, end_ns = (min(max(time_ns, span[0]), span[1]) for time_ns in times)
            return Label(label.kind, label.value, start_ns, max(start_ns, end_ns))

        reviewed = (label for label in said if label.kind in REVIEWED_KINDS)
        labels = {placed(label) for label in reviewed if label.value != NO_FAILURE}
        ordered = sorted(labels, key=attrgetter("start_ns", "kind", "value", "end_ns"))
        return cls(episode.episode_id, episode.log_id, *span, reviewer, at, tuple(ordered))

    def moved_to(self, episode: Episode, said: Iterable[Label]) -> "Review":
        moved = Review.of(episode, self.reviewer, self.at, said)
        return replace(moved, sheet=self.sheet, keeps_phases=self.keeps_phases)

    def made_from(self, *, phases: bool) -> "Review":
        """With a note of whether its reviewer was shown phases. Unseen, none can be struck out."""
        gave_phases = any(label.kind == "phase" for label in self.labels)
        return replace(self, keeps_phases=not (phases or gave_phases))

    @property
    def dated(self) -> datetime:
        """The date that it bears in any home. A sheet that `push` did not write bears none."""
        return (self.sheet.sent_at or UNDATED) if self.sheet else self.at

    @property
    def version(self) -> str:
        """What follows the reviewer in the `version` of its labels."""
        # Two sheets may be pulled within a second.
        moment = (
            f"{self.at:%Y-%m-%dT%H:%M:%S.%fZ}" if self.sheet else f"{self.at:%Y-%m-%dT%H:%M:%SZ}"
        )
        return f"{moment} {KEEPS_PHASES}" if self.keeps_phases else moment

    @property
    def failures(self) -> list[Label]:
        return [label for label in self.labels if label.kind == "failure"]

    @property
    def summary(self) -> tuple[str, ...]:
        """The causes in order, and the outcome."""
        outcomes = (label.value for label in self.labels if label.kind == "outcome")
        return *(failure.value for failure in self.failures), *outcomes

    def agrees_with(self, other: "Review") -> bool:
        return self.summary == other.summary and all(
            abs((ours.start_ns or 0) - (theirs.start_ns or 0)) <= SAME_ONSET_NS
            for ours, theirs in zip(self.failures, other.failures, strict=False)
        )


@dataclass(frozen=True)
class StandingReview:
    """The review that is in force for a span."""

    review: Review
    is_disputed: bool
    is_complete: bool = True
    """Whether its lack of a failure shows that the whole episode had none."""

    def labels(self, reviewer: str) -> Iterator[Label]:
        """The review's labels under the name given, which may be a pseudonym."""
        review = self.review
        span = review.start_ns, review.end_ns
        labels = [*review.labels, Label("reviewed", reviewer, *span)]
        if self.is_complete and not review.failures:
            labels.append(Label("failure", NO_FAILURE, *span))
        version = f"{reviewer} {review.version}"
        confidence = DISPUTED if self.is_disputed else 1.0
        for label in labels:
            yield replace(label, source="review", version=version, confidence=confidence)


@dataclass(frozen=True)
class Agreement:
    """Over each pair of reviewers of an episode. Kappa is Scott's, on causes and outcome."""

    pairs: int
    share: float | None
    kappa: float | None
    disputed: tuple[str, ...]


def span_of(about: Episode | Review) -> ReviewedSpan:
    return ReviewedSpan(about.log_id, about.start_ns, about.end_ns)


def latest_reviews(reviews: Iterable[Review]) -> dict[str, list[Review]]:
    """Each reviewer's latest review, by episode, oldest first."""
    words: defaultdict[str, dict[str, Review]] = defaultdict(dict)
    for review in sorted(reviews, key=lambda review: review.at):
        words[review.episode_id].pop(plain_person(review.reviewer), None)
        words[review.episode_id][plain_person(review.reviewer)] = review
    return {episode_id: list(said.values()) for episode_id, said in words.items()}


def verdicts_of(reviews: Iterable[Review]) -> list[StandingReview]:
    """For each episode, the review that ranks first in the largest set that agrees."""
    return [_majority(said) for said in latest_reviews(reviews).values()]


def agreement_of(reviews: Iterable[Review]) -> Agreement:
    by_episode = latest_reviews(reviews)
    disputed = tuple(key for key, said in by_episode.items() if _majority(said).is_disputed)
    pairs = [pair for said in by_episode.values() for pair in combinations(said, 2)]
    if not pairs:
        return Agreement(0, None, None, disputed)
    share = sum(a.agrees_with(b) for a, b in pairs) / len(pairs)
    summaries = Counter(review.summary for pair in pairs for review in pair)
    by_chance = sum((count / summaries.total()) ** 2 for count in summaries.values())
    kappa = (share - by_chance) / (1 - by_chance) if by_chance < 1 else None
    return Agreement(len(pairs), share, kappa, disputed)


def rank_of(review: Review) -> tuple[object, ...]:
    """Of reviews with equal backing the highest stands: the latest, else the most cautious.

    It follows from what they say, and not from the order in which they were pulled.
    """
    onsets = [-times_of(failure)[0] for failure in review.failures]
    said = [(label.kind, label.value, *times_of(label)) for label in review.labels]
    caution = len(onsets), "failure" in review.summary, onsets
    return review.dated, caution, len(said), said, review.keeps_phases, span_of(review)


def _majority(said: Sequence[Review]) -> StandingReview:
    def backing(review: Review) -> int:
        return sum(map(review.agrees_with, said))

    best = max(said, key=lambda review: (backing(review), rank_of(review)))
    return StandingReview(best, is_disputed=2 * backing(best) <= len(said))
