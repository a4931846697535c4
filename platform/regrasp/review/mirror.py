"""A copy of a server's list of tasks, kept up by asking for only those that changed.

Label Studio sets a task's `updated_at` when one of its annotations is made, edited or deleted. A
deleted task, or a database that was reset or restored, shows in the project's `Head` instead.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from regrasp.review.studio import Head, ListedTask, Studio


@dataclass
class Pass:
    """Through the tasks that changed after `since`, or all, in the order of their numbers."""

    since: datetime | None
    until: datetime | None
    """The newest change when it began. The next pass takes what has changed since."""
    after: int = 0


@dataclass
class ProjectMirror:
    tasks: dict[int, ListedTask] = field(default_factory=dict)
    whole_until: datetime | None = None
    unfinished: Pass | None = None

    def update(self, studio: Studio, project: int, head: Head, deadline: float) -> bool:
        """False if the time ran out. The next call then goes on where this one stopped."""
        while self.unfinished or not self._matches(head):
            if not self.unfinished:
                has_news = self.whole_until and head.newest and head.newest > self.whole_until
                self.unfinished = Pass(self.whole_until if has_news else None, head.newest)
            current = self.unfinished
            if self._read_page(studio, project, current):
                self.whole_until, self.unfinished = current.until, None
                head = studio.head(project)
                # All that the server lists is the truth, even if its own counts disagree.
                if self._matches(head) or (not current.since and head.newest == current.until):
                    return True
            if time.monotonic() >= deadline:
                return False
        return True

    def _read_page(self, studio: Studio, project: int, current: Pass) -> bool:
        """True if it was the last."""
        listed, is_last = studio.tasks(project, current.after, current.since)
        if not current.since:
            passed = (n for n in self.tasks if n > current.after and (is_last or n < listed[-1].id))
            for number in list(passed):
                del self.tasks[number]
        self.tasks |= {task.id: task for task in listed}
        current.after = listed[-1].id if listed else current.after
        return is_last

    def _matches(self, head: Head) -> bool:
        tasks = self.tasks.values()
        annotations = sum(not made.was_cancelled for task in tasks for made in task.annotations)
        if (len(tasks), annotations) != (head.total, head.total_annotations):
            return False
        held = {number: task.updated_at for number, task in self.tasks.items()}
        has_newest = all(held.get(task.id) == task.updated_at for task in head.tasks)
        return has_newest and self.whole_until == head.newest


@dataclass
class Mirror:
    projects: dict[int, ProjectMirror] = field(default_factory=dict)
    pulled: dict[str, str] = field(default_factory=dict)
    """For each log, a key of its file and its tasks when its reviews were last brought up."""

    def update(self, studio: Studio, heads: Mapping[int, Head], deadline: float) -> bool:
        """False if the time ran out."""
        self.projects = {key: self.projects.get(key) or ProjectMirror() for key in heads}
        return all(self.projects[key].update(studio, key, heads[key], deadline) for key in heads)

    def listed(self) -> list[ListedTask]:
        projects = self.projects.values()
        return [task for project in projects for _, task in sorted(project.tasks.items())]
