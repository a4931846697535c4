"""Reviews and tasks, kept as a file for each log so that an erasure can take them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from operator import attrgetter
from pathlib import Path

from regrasp.core.records import Episode
from regrasp.privacy.stand_ins import plain_person, pseudonym
from regrasp.review.verdicts import Review, ReviewedSpan, span_of
from regrasp.storage import record, stored
from regrasp.storage.home import ProfileFolder
from regrasp.storage.stored import load_intact


@dataclass(frozen=True)
class PulledAnnotation:
    """One saved state of an annotation, as a pull found it."""

    annotation: int
    created_at: datetime
    reviewer: str
    at: datetime


@dataclass
class SentTask:
    """An episode that was sent to a Label Studio server, when it had so many reviews."""

    episode: Episode
    url: str
    project: int
    reviews_then: int
    key: str | None = None
    """The `ListedTask.key` by which it is known there."""
    number: int | None = None
    """All that regrasp 0.1 noted in place of a key."""
    pulled: list[PulledAnnotation] = field(default_factory=list)


@dataclass
class LogReviews:
    """No review is lost: one whose annotation was deleted moves to `retracted`."""

    reviews: list[Review] = field(default_factory=list)
    tasks: list[SentTask] = field(default_factory=list)
    retracted: list[Review] = field(default_factory=list)


def path_of(folder: ProfileFolder, log_id: str) -> Path:
    return folder.reviews / f"{log_id}.json"


def load_log(folder: ProfileFolder, log_id: str) -> LogReviews:
    path = path_of(folder, log_id)
    return load_intact(path, LogReviews) if path.exists() else LogReviews()


def save_log(folder: ProfileFolder, log_id: str, held: LogReviews) -> None:
    stored.save(path_of(folder, log_id), held)


def load_all(folder: ProfileFolder) -> dict[str, LogReviews]:
    paths = sorted(folder.reviews.glob("*.json"))
    return {path.stem: load_log(folder, path.stem) for path in paths}


def all_reviews(folder: ProfileFolder) -> list[Review]:
    return [review for held in load_all(folder).values() for review in held.reviews]


def add_task(folder: ProfileFolder, task: SentTask) -> None:
    held = load_log(folder, task.episode.log_id)
    held.tasks.append(task)
    save_log(folder, task.episode.log_id, held)


def add_reviews(folder: ProfileFolder, reviews: Iterable[Review]) -> list[Review]:
    """Store and record the reviews that change something, and return them."""
    added = []
    by_log: dict[str, LogReviews] = {}
    newest: dict[tuple[ReviewedSpan, str], Review] = {}
    for review in sorted(reviews, key=attrgetter("at")):
        if (held := by_log.get(review.log_id)) is None:
            held = by_log[review.log_id] = load_log(folder, review.log_id)
            oldest_first = sorted(held.reviews, key=attrgetter("at"))
            newest |= {_review_key(kept): kept for kept in oldest_first}
        earlier = newest.get(_review_key(review))
        if earlier and (earlier.labels == review.labels or earlier.at > review.at):
            continue
        _record(folder, "review", review)
        held.reviews.append(review)
        save_log(folder, review.log_id, held)
        newest[_review_key(review)] = review
        added.append(review)
    return added


def outdated(folder: ProfileFolder, reviews: Iterable[Review]) -> list[Review]:
    """The reviews that differ from all stored ones, yet are older than their reviewer's latest."""
    held = cache(partial(load_log, folder))

    def is_outdated(review: Review) -> bool:
        key = _review_key(review)
        said = [other for other in held(review.log_id).reviews if _review_key(other) == key]
        is_new = all(other.labels != review.labels for other in said)
        return is_new and any(other.at > review.at for other in said)

    return list(filter(is_outdated, reviews))


def retract(folder: ProfileFolder, held: LogReviews, reviews: Collection[Review]) -> None:
    """Take reviews out of force, and record that. The caller saves `held`."""
    for review in reviews:
        _record(folder, "retraction", review)
    held.reviews = [review for review in held.reviews if review not in reviews]
    held.retracted += reviews


def _record(folder: ProfileFolder, kind: str, review: Review) -> None:
    """Enter a review in the record under a pseudonym, since no erasure reaches the record."""
    details = {"episode": review.episode_id, "at": review.at, "sha256": stored.content_key(review)}
    by = pseudonym(review.reviewer, folder.home.secret())
    record.append(folder.home, kind, review.log_id, details, by=by)


def _review_key(review: Review) -> tuple[ReviewedSpan, str]:
    return span_of(review), plain_person(review.reviewer)
