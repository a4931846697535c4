"""Which of a server's tasks are a profile's own, and what has become of their annotations.

A task's number proves nothing, as numbers repeat when a database is reset or restored.
"""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from operator import attrgetter

from regrasp.core.records import group_by
from regrasp.review import store
from regrasp.review.placement import meanings_of_names
from regrasp.review.store import LogReviews, LogSummary, PulledAnnotation, SentTask, TaskAddress
from regrasp.review.studio import LONGEST_TITLE, Annotation, ListedTask, Studio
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
    overtaken: Sequence[str] = ()
    """The episodes of a sheet that were not taken, since their reviewer has a later review."""


class SentTasks:
    """The tasks that a profile has sent, beside those that a server has now."""

    def __init__(
        self,
        folder: ProfileFolder,
        studio: Studio,
        listed: Sequence[ListedTask],
        logs: Mapping[str, LogSummary],
    ) -> None:
        self.folder, self.studio, self.listed = folder, studio, listed
        # Asked for after the tasks, so that each annotation's author is among them.
        self.accounts = studio.accounts()
        self.new: list[Review] = []
        self.retracted: list[Review] = []
        self._by_key = group_by(listed, attrgetter("key"))
        sent: list[SentTask | TaskAddress] = [task for log in logs.values() for task in log.tasks]
        if any(task.key is None for task in sent):
            sent += self._give_keys()
        self._own_urls = {task.url for task in sent if self.on_server(task)}

    def on_server(self, task: SentTask | TaskAddress) -> list[ListedTask]:
        """The server's copies of a task: none if it is gone, several if a request was repeated."""
        return self._by_key.get(task.key, [])

    def present(self) -> list[SentTask]:
        logs = store.load_all(self.folder).values()
        return [task for held in logs for task in held.tasks if self.on_server(task)]

    def was_sent_here(self, task: SentTask | TaskAddress) -> bool:
        """A server is known by its address, or under any other by the tasks that it holds."""
        return task.url in self._own_urls or self.studio.is_at(task.url)

    def lost(self) -> int:
        """How many episodes wait for a review, though the server no longer has their task."""
        logs = store.load_all(self.folder).values()
        here = [task for held in logs for task in held.tasks if self.was_sent_here(task)]
        answered = {span_of(review) for held in logs for review in held.reviews}
        waiting = {span_of(task.episode) for task in here if self.on_server(task)}
        return len({span_of(task.episode) for task in here} - waiting - answered)

    def pull(self, log_id: str, deadline: float) -> bool:
        """Bring a log's reviews up to its annotations. False if the time ran out first."""
        held, reviews = store.load_log(self.folder, log_id), list[Review]()
        before = [list(task.pulled) for task in held.tasks], len(held.reviews)
        for task in filter(self.on_server, held.tasks):
            self.retracted += self._retract_deleted(held, task)
            reviews += self._reviews_of(held, task)
        news, entered = store.news_among(held, reviews), 0
        while entered < len(news) and (not entered or time.monotonic() < deadline):
            store.enter(self.folder, held, [news[entered]])
            entered += 1
        if entered or before != ([task.pulled for task in held.tasks], len(held.reviews)):
            store.save_log(self.folder, log_id, held)
        self.new += news[:entered]
        return entered == len(news)

    def delete_those_of(self, log_id: str) -> None:
        """Delete a log's tasks here, and forget them. Those of other servers remain."""
        held = store.load_log(self.folder, log_id)
        for listed in (listed for task in held.tasks for listed in self.on_server(task)):
            self.studio.delete(listed.id)
        held.tasks = [task for task in held.tasks if not self.was_sent_here(task)]
        store.save_log(self.folder, log_id, held)

    def _annotations(self, task: SentTask) -> list[Annotation]:
        made = chain.from_iterable(listed.annotations for listed in self.on_server(task))
        return [annotation for annotation in made if not annotation.was_cancelled]

    def _reviews_of(self, held: LogReviews, task: SentTask) -> Iterator[Review]:
        """Each annotation of a task as a review. The task notes where the review came from."""
        for annotation in self._annotations(task):
            labels = labels_in(annotation.result or (), task.episode)
            labels = task.drawn.restored(labels) if task.drawn else labels
            review = Review.of(task.episode, "", annotation.updated_at, labels)
            review = review.made_from(phases=not task.drawn or task.drawn.has_phases)
            pulled = self._state_of(annotation, task)
            if pulled not in task.pulled:
                # To star another's annotation, or save it unchanged, is no second opinion.
                if pulled.editor and _is_unchanged(review, annotation, task, held):
                    continue
                task.pulled.append(pulled)
            yield replace(review, reviewer=pulled.reviewer)

    def _state_of(self, annotation: Annotation, task: SentTask) -> PulledAnnotation:
        """Anyone may edit an annotation, and what it then says is the word of who saved it."""
        at, editor = annotation.updated_at, annotation.updated_by
        editor = None if editor == annotation.completed_by else editor
        known = [seen for seen in task.pulled if _is_state_of(seen, annotation)]
        if same := next((seen for seen in known if seen.at == at), None):
            return same
        # A reviewer keeps the name first seen, though the account be renamed or deleted.
        names = (seen.reviewer for seen in known if seen.editor == editor)
        reviewer = next(names, self._name_of(editor or annotation.completed_by))
        return PulledAnnotation(annotation.id, annotation.created_at, reviewer, at, editor)

    def _name_of(self, account: int | None) -> str:
        return self.accounts.get(account or 0, f"user {account or 0}")

    def _retract_deleted(self, held: LogReviews, task: SentTask) -> list[Review]:
        """Retract the reviews whose annotation was deleted, but not those lost in a restore."""
        present = {(annotation.id, annotation.created_at) for annotation in self._annotations(task)}
        missing = [
            seen for seen in task.pulled if (seen.annotation, seen.created_at) not in present
        ]
        if not missing:
            return []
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

    def _give_keys(self) -> list[SentTask]:
        """Find, by what they show, the tasks that regrasp 0.1 knew by their numbers alone."""
        held = store.load_all(self.folder)
        sent = [task for log in held.values() for task in log.tasks]
        old_tasks = (task for task in sent if task.key is None)
        keyless = group_by(old_tasks, attrgetter("project", "number"))
        taken = {task.key for task in sent}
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
                task.pulled = list(self._pulled_before(task, listed, held[log_id].reviews))
                store.save_log(self.folder, log_id, held[log_id])
        return sent

    def _is_own_project(self, project: int) -> bool:
        """True unless the project is named for another profile."""
        named = TITLE.fullmatch(self.studio.title(project))
        return not named or named[1] == self.folder.name[KEY_DIGITS + 1 - LONGEST_TITLE :]

    def _pulled_before(
        self, task: SentTask, listed: ListedTask, reviews: Sequence[Review]
    ) -> Iterator[PulledAnnotation]:
        """The episode's reviews that the server's users have made since the task was sent."""
        by_author = {self._name_of(made.completed_by): made for made in listed.annotations}
        for review in reviews:
            is_since = span_of(review) == span_of(task.episode) and review.at > listed.created_at
            if is_since and (made := by_author.get(review.reviewer)):
                yield PulledAnnotation(made.id, made.created_at, review.reviewer, review.at)
            elif is_since and review.reviewer in self.accounts.values():
                yield PulledAnnotation(UNKNOWN_ANNOTATION, review.at, review.reviewer, review.at)


def _is_state_of(pulled: PulledAnnotation, annotation: Annotation) -> bool:
    return (pulled.annotation, pulled.created_at) == (annotation.id, annotation.created_at)


def _is_unchanged(review: Review, annotation: Annotation, task: SentTask, held: LogReviews) -> bool:
    """Whether an annotation says what it said when it was last pulled."""
    states = [seen for seen in task.pulled if _is_state_of(seen, annotation)]
    if not states:
        return False
    of_span = (kept for kept in held.reviews if span_of(kept) == span_of(review))
    last = states[-1]
    said = [kept for kept in of_span if kept.reviewer == last.reviewer and kept.at <= last.at]
    return bool(said) and max(said, key=attrgetter("at")).labels == review.labels
