"""Which of a server's tasks are a profile's own, and what has become of their annotations.

A task's number proves nothing, as numbers repeat when a database is reset or restored.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from operator import attrgetter

from regrasp.core.errors import RegraspError
from regrasp.core.records import group_by
from regrasp.review import store
from regrasp.review.placement import meanings_of_names
from regrasp.review.store import LogReviews, PulledAnnotation, SentTask
from regrasp.review.studio import LONGEST_TITLE, URL, Annotation, ListedTask, Studio
from regrasp.review.tasks import labels_in, shows
from regrasp.review.verdicts import Review, span_of
from regrasp.storage.home import ProfileFolder

KEY_DIGITS = 6
TITLE = re.compile(rf"(.+) [0-9a-f]{{{KEY_DIGITS}}}")
"""A project is named for its profile and its layout."""
UNKNOWN_ANNOTATION = 0


@dataclass(frozen=True)
class PullResult:
    """The reviews that a pull added, and those that it took out of force."""

    new: list[Review]
    retracted: list[Review]
    lost_tasks: int = 0
    """How many episodes wait for a review, though the server no longer has their task."""


class SentTasks:
    """The tasks that a profile has sent, beside those that a server has now."""

    def __init__(self, folder: ProfileFolder, studio: Studio) -> None:
        self.folder, self.studio = folder, studio
        self.accounts = studio.accounts()
        self.held = store.load_all(folder)
        self.sent = [task for log in self.held.values() for task in log.tasks]
        projects = sorted({task.project for task in self.sent})
        self.listed = [task for project in projects for task in studio.tasks(project)]
        self._give_keys()
        self._by_key = group_by(self.listed, attrgetter("key"))
        self._own_urls = {task.url for task in self.present()}

    def on_server(self, task: SentTask) -> list[ListedTask]:
        """The server's copies of a task: none if it is gone, several if a request was repeated."""
        return self._by_key.get(task.key, [])

    def present(self) -> list[SentTask]:
        return list(filter(self.on_server, self.sent))

    def was_sent_here(self, task: SentTask) -> bool:
        """A server is known by its address, or under any other by the tasks that it holds."""
        return task.url in self._own_urls or self.studio.is_at(task.url)

    def pull(self) -> PullResult:
        """Store new annotations as reviews, and retract those whose annotation was deleted."""
        here = list(filter(self.was_sent_here, self.sent))
        if self.sent and not here:
            urls = ", ".join(sorted({task.url for task in self.sent}))
            raise RegraspError(
                f"Label Studio at {self.studio.url} has none of the tasks of {self.folder.name}, "
                f"which were sent to {urls}. Set {URL} to that, or push to this server first."
            )
        reviews: list[Review] = []
        retracted: list[Review] = []
        for log_id, held in self.held.items():
            before = [list(task.pulled) for task in held.tasks]
            for task in filter(self.on_server, held.tasks):
                retracted += self._retract_deleted(held, task)
                reviews += self._reviews_of(task)
            if before != [task.pulled for task in held.tasks]:
                store.save_log(self.folder, log_id, held)
        answered = {span_of(review) for held in self.held.values() for review in held.reviews}
        waiting = {span_of(task.episode) for task in here if self.on_server(task)}
        lost = {span_of(task.episode) for task in here} - waiting - answered
        return PullResult(store.add_reviews(self.folder, reviews), retracted, len(lost))

    def delete_those_of(self, log_id: str) -> None:
        """Delete a log's tasks here, and forget them. Those of other servers remain."""
        held = self.held[log_id]
        for listed in (listed for task in held.tasks for listed in self.on_server(task)):
            self.studio.delete(listed.id)
        held.tasks = [task for task in held.tasks if not self.was_sent_here(task)]
        store.save_log(self.folder, log_id, held)

    def _annotations(self, task: SentTask) -> list[Annotation]:
        made = chain.from_iterable(listed.annotations for listed in self.on_server(task))
        return [annotation for annotation in made if not annotation.was_cancelled]

    def _reviews_of(self, task: SentTask) -> Iterator[Review]:
        """Each annotation of a task as a review. The task notes where the review came from."""
        for annotation in self._annotations(task):
            # An author keeps the name first seen, though the account be renamed or deleted.
            known = (seen.reviewer for seen in task.pulled if _is_state_of(seen, annotation))
            reviewer, at = next(known, self._author(annotation)), annotation.updated_at
            pulled = PulledAnnotation(annotation.id, annotation.created_at, reviewer, at)
            if pulled not in task.pulled:
                task.pulled.append(pulled)
            labels = labels_in(annotation.result or (), task.episode)
            yield Review.of(task.episode, reviewer, at, labels)

    def _author(self, annotation: Annotation) -> str:
        account = annotation.completed_by or 0
        return self.accounts.get(account, f"user {account}")

    def _retract_deleted(self, held: LogReviews, task: SentTask) -> list[Review]:
        """Retract the reviews whose annotation was deleted, but not those lost in a restore."""
        present = {(annotation.id, annotation.created_at) for annotation in self._annotations(task)}
        missing = [
            seen for seen in task.pulled if (seen.annotation, seen.created_at) not in present
        ]
        task.pulled = [seen for seen in task.pulled if seen not in missing]
        gone = (pulled for pulled in missing if not self._was_restored_to_before(pulled, task))
        deleted = {(pulled.reviewer, pulled.at) for pulled in gone}
        of_task = (review for review in held.reviews if span_of(review) == span_of(task.episode))
        reviews = [review for review in of_task if (review.reviewer, review.at) in deleted]
        store.retract(self.folder, held, reviews)
        return reviews

    def _was_restored_to_before(self, pulled: PulledAnnotation, task: SentTask) -> bool:
        """Whether an annotation is missing because the server's database was restored.

        A deletion marks the task as changed and frees no annotation number. A restore does neither.
        """
        if all(listed.updated_at < pulled.created_at for listed in self.on_server(task)):
            return True
        every = chain.from_iterable(listed.annotations for listed in self.listed)
        return any(made.id <= pulled.annotation and made.created_at > pulled.at for made in every)

    def _give_keys(self) -> None:
        """Find, by what they show, the tasks that regrasp 0.1 knew by their numbers alone."""
        old_tasks = (task for task in self.sent if task.key is None)
        keyless = group_by(old_tasks, attrgetter("project", "number"))
        taken = {task.key for task in self.sent}
        meanings = cache(partial(meanings_of_names, self.folder))
        is_own_project = cache(self._is_own_project)
        for listed in self.listed:
            numbered = keyless.get((listed.project, listed.id))
            if not numbered or listed.sent_key or listed.key in taken:
                continue
            data = self.studio.data(listed.id) if is_own_project(listed.project) else {}
            fitting = [task for task in numbered if shows(data, task.episode)]
            if len({span_of(task.episode) for task in fitting}) > 1:
                meant = meanings().get(data["episode"], set())
                fitting = [task for task in fitting if span_of(task.episode) in meant]
            if len({span_of(task.episode) for task in fitting}) == 1:
                task, log_id = fitting[-1], fitting[-1].episode.log_id
                task.key = listed.key
                task.pulled = list(self._pulled_before(task, listed, self.held[log_id].reviews))
                store.save_log(self.folder, log_id, self.held[log_id])

    def _is_own_project(self, project: int) -> bool:
        """True unless the project is named for another profile."""
        named = TITLE.fullmatch(self.studio.title(project))
        return not named or named[1] == self.folder.name[KEY_DIGITS + 1 - LONGEST_TITLE :]

    def _pulled_before(
        self, task: SentTask, listed: ListedTask, reviews: Sequence[Review]
    ) -> Iterator[PulledAnnotation]:
        """The episode's reviews that the server's users have made since the task was sent."""
        by_author = {self._author(annotation): annotation for annotation in listed.annotations}
        for review in reviews:
            is_since = span_of(review) == span_of(task.episode) and review.at > listed.created_at
            if is_since and (made := by_author.get(review.reviewer)):
                yield PulledAnnotation(made.id, made.created_at, review.reviewer, review.at)
            elif is_since and review.reviewer in self.accounts.values():
                yield PulledAnnotation(UNKNOWN_ANNOTATION, review.at, review.reviewer, review.at)


def _is_state_of(pulled: PulledAnnotation, annotation: Annotation) -> bool:
    return (pulled.annotation, pulled.created_at) == (annotation.id, annotation.created_at)
