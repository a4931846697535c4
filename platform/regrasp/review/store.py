"""Reviews and tasks, kept as a file for each log so that an erasure can take them."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from regrasp.core.records import Episode, group_by
from regrasp.privacy.stand_ins import plain_person, pseudonym
from regrasp.review.tasks import Drawn
from regrasp.review.verdicts import Review, ReviewedSpan, span_of
from regrasp.storage import record, stored
from regrasp.storage.home import ProfileFolder
from regrasp.storage.stored import DamagedError, load_intact

SUMMARIES = "reviews.json"


@dataclass(frozen=True)
class PulledAnnotation:
    """One saved state of an annotation, as a pull found it."""

    annotation: int
    created_at: datetime
    reviewer: str
    at: datetime
    editor: int | None = None
    """The account that saved it, if that is not its author's."""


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
    drawn: Drawn | None = None
    """None for a task from before this was noted."""


@dataclass
class LogReviews:
    """No review is lost: one whose annotation was deleted moves to `retracted`."""

    reviews: list[Review] = field(default_factory=list)
    tasks: list[SentTask] = field(default_factory=list)
    retracted: list[Review] = field(default_factory=list)


class TaskAddress(NamedTuple):
    url: str
    project: int
    key: str | None


@dataclass(frozen=True)
class LogSummary:
    """What a poll needs of a log's file. It holds while the file has this stamp."""

    stamp: str
    reviews_key: str | None
    """None if the log has never had a review."""
    tasks: list[TaskAddress]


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


def stamp_of(file: Path | os.DirEntry[str]) -> str:
    status = file.stat()
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"


def summaries(folder: ProfileFolder) -> dict[str, LogSummary]:
    """By log. Only the files that have changed since the last call are read."""
    known, now = dict[str, LogSummary](), {}
    with suppress(DamagedError):
        known = load_intact(folder.cache / SUMMARIES, dict[str, LogSummary])
    files = os.scandir(folder.reviews) if folder.reviews.is_dir() else ()
    for file in sorted(files, key=attrgetter("name")):
        if (log_id := file.name.removesuffix(".json")) == file.name:
            continue
        stamp, summary = stamp_of(file), known.get(log_id)
        if not summary or summary.stamp != stamp:
            held = load_log(folder, log_id)
            key = stored.content_key(held.reviews) if held.reviews or held.retracted else None
            tasks = [TaskAddress(task.url, task.project, task.key) for task in held.tasks]
            summary = LogSummary(stamp, key, tasks)
        now[log_id] = summary
    if now != known:
        stored.save(folder.cache / SUMMARIES, now)
    return now


def all_reviews(folder: ProfileFolder) -> list[Review]:
    return [review for held in load_all(folder).values() for review in held.reviews]


def add_task(folder: ProfileFolder, task: SentTask) -> None:
    held = load_log(folder, task.episode.log_id)
    held.tasks.append(task)
    save_log(folder, task.episode.log_id, held)


def add_reviews(folder: ProfileFolder, reviews: Iterable[Review]) -> None:
    """Store and record reviews."""
    for log_id, of_log in group_by(reviews, attrgetter("log_id")).items():
        held = load_log(folder, log_id)
        enter(folder, held, of_log)
        save_log(folder, log_id, held)


def news_among(held: LogReviews, reviews: Iterable[Review]) -> list[Review]:
    """The reviews of a log that change what their reviewer has said, oldest first."""
    newest = {_review_key(kept): kept for kept in sorted(held.reviews, key=attrgetter("at"))}
    news = []
    for review in sorted(reviews, key=attrgetter("at")):
        earlier = newest.get(_review_key(review))
        if not earlier or (earlier.labels != review.labels and earlier.at <= review.at):
            newest[_review_key(review)] = review
            news.append(review)
    return news


def enter(folder: ProfileFolder, held: LogReviews, reviews: Sequence[Review]) -> None:
    """Put reviews in force, and record that. The caller saves `held`."""
    for review in reviews:
        _record(folder, "review", review)
    held.reviews += reviews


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
