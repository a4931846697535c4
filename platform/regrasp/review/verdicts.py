"""Reviews of episodes, the majority among them, and inter-annotator agreement."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import combinations
from operator import attrgetter
from typing import NamedTuple

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.labels.precedence import REVIEWED_KINDS
from regrasp.core.records import Episode, Label
from regrasp.core.units import NS_PER_S
from regrasp.privacy.stand_ins import plain_person

SAME_ONSET_NS = NS_PER_S
DISPUTED = 0.5
"""The confidence of labels that as many reviewers contradict as share."""


class ReviewedSpan(NamedTuple):
    """What a review is tied to. Unlike an episode's name or number, it never means another."""

    log_id: str
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Review:
    """One person's labels for one episode. A failure that they leave out did not happen."""

    episode_id: str
    log_id: str
    start_ns: int
    end_ns: int
    reviewer: str
    at: datetime
    labels: tuple[Label, ...]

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
        version = f"{reviewer} {review.at:%Y-%m-%dT%H:%M:%SZ}"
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
    """For each episode, the newest review of the largest set that agrees."""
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


def _majority(said: Sequence[Review]) -> StandingReview:
    def backing(review: Review) -> int:
        return sum(map(review.agrees_with, said))

    best = max(reversed(said), key=backing)
    return StandingReview(best, is_disputed=2 * backing(best) <= len(said))
