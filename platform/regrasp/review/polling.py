"""Pull what is new from Label Studio, at a cost that follows what is new."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import Timeout

from regrasp.core.errors import RegraspError
from regrasp.review import store
from regrasp.review.mirror import Mirror
from regrasp.review.sent import PullResult, SentTasks
from regrasp.review.store import LogSummary
from regrasp.review.studio import URL, Head, Studio
from regrasp.storage import stored
from regrasp.storage.home import ProfileFolder
from regrasp.storage.stored import DamagedError, content_key, load_intact

MIRROR, PULLED = "label-studio.json", "label-studio-pulled.json"
POLL_TIMEOUT_S = 30


def poll_reviews(folder: ProfileFolder, studio: Studio | None, budget_s: float) -> str | None:
    """Pull for about `budget_s` at most, and give a key that changes when the reviews do.

    None if there is nothing to run on: the profile has never had a review, a run holds it, or the
    pull is to go on at the next call. Raises RegraspError if the server fails.
    """
    deadline = time.monotonic() + budget_s
    with suppress(Timeout), folder.lock().acquire(timeout=0):
        logs = store.summaries(folder)
        if studio and any(log.tasks for log in logs.values()):
            studio = replace(studio, timeout_s=POLL_TIMEOUT_S)
            heads, note = _heads(studio, logs), folder.cache / PULLED
            if _cached(note, str) != _state(studio, heads, logs):
                if not _pull(folder, studio, heads, deadline):
                    return None
                logs = store.summaries(folder)
                stored.save(note, _state(studio, heads, logs))
        keys = {log_id: log.reviews_key for log_id, log in logs.items() if log.reviews_key}
        return content_key(keys) if keys else None
    return None


def pull_studio(folder: ProfileFolder, studio: Studio) -> PullResult:
    """Store new annotations as reviews, and retract those whose annotation was deleted."""
    sent = _pull(folder, studio, _heads(studio, store.summaries(folder)), math.inf)
    assert sent
    return PullResult(sent.new, sent.retracted, sent.lost())


def sent_tasks(folder: ProfileFolder, studio: Studio) -> SentTasks:
    """The profile's tasks beside the server's. Nothing is pulled."""
    mirror, logs = _cached(folder.cache / MIRROR, Mirror), store.summaries(folder)
    mirror.update(studio, _heads(studio, logs), math.inf)
    return SentTasks(folder, studio, mirror.listed(), logs)


def _pull(
    folder: ProfileFolder, studio: Studio, heads: Mapping[int, Head], deadline: float
) -> SentTasks | None:
    """None if the time ran out. What was fetched and stored is kept, also if the server fails."""
    mirror = _cached(folder.cache / MIRROR, Mirror)
    try:
        if not mirror.update(studio, heads, deadline):
            return None
        sent = SentTasks(folder, studio, mirror.listed(), store.summaries(folder))
        return sent if _store_changed(sent, mirror, deadline) else None
    finally:
        stored.save(folder.cache / MIRROR, mirror)


def _store_changed(sent: SentTasks, mirror: Mirror, deadline: float) -> bool:
    """Open only the logs whose tasks or file changed. False if the time ran out."""
    folder, studio = sent.folder, sent.studio
    logs = store.summaries(folder)
    tasks = [task for log in logs.values() for task in log.tasks]
    if tasks and not any(map(sent.was_sent_here, tasks)):
        urls = ", ".join(sorted({task.url for task in tasks}))
        raise RegraspError(
            f"Label Studio at {studio.url} has none of the tasks of {folder.name}, "
            f"which were sent to {urls}. Set {URL} to that, or push to this server first."
        )
    has_begun = False
    for log_id, log in logs.items():
        listed = (found for task in log.tasks for found in sent.on_server(task))
        changes = content_key(
            [(task.id, task.updated_at, len(task.annotations)) for task in listed]
        )
        if log.tasks and mirror.pulled.get(log_id) != f"{log.stamp} {changes}":
            if (has_begun and time.monotonic() >= deadline) or not sent.pull(log_id, deadline):
                return False
            has_begun = True
            mirror.pulled[log_id] = f"{store.stamp_of(store.path_of(folder, log_id))} {changes}"
    return True


def _heads(studio: Studio, logs: Mapping[str, LogSummary]) -> dict[int, Head]:
    projects = {task.project for log in logs.values() for task in log.tasks}
    return {project: studio.head(project) for project in sorted(projects)}


def _state(studio: Studio, heads: Mapping[int, Head], logs: Mapping[str, LogSummary]) -> str:
    return content_key(studio.url, heads, {log_id: log.stamp for log_id, log in logs.items()})


def _cached(path: Path, kind: type[stored.Content]) -> stored.Content:
    try:
        return load_intact(path, kind)
    except DamagedError:
        return kind()
