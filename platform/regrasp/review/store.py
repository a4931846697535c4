"""Reviews and open tasks, kept as a file for each log so that an erasure can take them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from regrasp import stored
from regrasp.home import ProfileFolder
from regrasp.lake import record
from regrasp.lake.damage import load_intact
from regrasp.records import Episode
from regrasp.review.verdicts import Review, newest_of_each


@dataclass(frozen=True)
class Task:
    """An episode that was sent to a Label Studio server, when it had so many reviews."""

    episode: Episode
    url: str
    project: int
    number: int
    reviews_then: int


@dataclass
class LogReviews:
    """Reviews are only ever added."""

    reviews: list[Review] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)


def path_of(folder: ProfileFolder, log_id: str) -> Path:
    return folder.reviews / f"{log_id}.json"


def load_log(folder: ProfileFolder, log_id: str) -> LogReviews:
    path = path_of(folder, log_id)
    return load_intact(path, LogReviews) if path.exists() else LogReviews()


def load_all(folder: ProfileFolder) -> dict[str, LogReviews]:
    return {
        path.stem: load_log(folder, path.stem) for path in sorted(folder.reviews.glob("*.json"))
    }


def all_reviews(folder: ProfileFolder) -> list[Review]:
    return [review for each in load_all(folder).values() for review in each.reviews]


def add_task(folder: ProfileFolder, task: Task) -> None:
    held = load_log(folder, task.episode.log_id)
    held.tasks.append(task)
    stored.save(path_of(folder, task.episode.log_id), held)


def add_reviews(folder: ProfileFolder, reviews: Iterable[Review]) -> list[Review]:
    """Keep and record those that say something new, and return them."""
    added = []
    by_log: dict[str, LogReviews] = {}
    newest: dict[tuple[str, str], Review] = {}
    for review in sorted(reviews, key=lambda each: each.at):
        if (held := by_log.get(review.log_id)) is None:
            held = by_log[review.log_id] = load_log(folder, review.log_id)
            newest |= {_voice(x): x for said in newest_of_each(held.reviews).values() for x in said}
        earlier = newest.get(_voice(review))
        if earlier and (earlier.labels == review.labels or earlier.at > review.at):
            continue
        details = {
            "episode": review.episode_id,
            "at": review.at,
            "sha256": stored.content_key(review),
        }
        record.append(folder.home, "review", review.log_id, details, by=review.reviewer)
        held.reviews.append(review)
        stored.save(path_of(folder, review.log_id), held)
        newest[_voice(review)] = review
        added.append(review)
    return added


def _voice(review: Review) -> tuple[str, str]:
    return review.episode_id, review.reviewer.casefold()
