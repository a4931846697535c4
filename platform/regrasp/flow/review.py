"""Send episodes to reviewers, bring their reviews back, and store those as labels."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from regrasp.errors import RegraspError, UsageError
from regrasp.flow.curated import Current
from regrasp.flow.state import State
from regrasp.flow.work import Step, Tally, run_step, store_labels
from regrasp.home import ProfileFolder
from regrasp.labels.words import NO_FAILURE, USUAL_WORDS
from regrasp.progress import track
from regrasp.records import Episode, Label
from regrasp.report.lanes import draw_lanes
from regrasp.review import sheet, store
from regrasp.review.queue import doubt_of, in_order
from regrasp.review.studio import URL, Studio
from regrasp.review.tasks import Layout, labels_in
from regrasp.review.verdicts import Review, agreement_of, labels_from, newest_of_each
from regrasp.roles import Role
from regrasp.stored import content_key

REVIEW = Step("review", version=1, activity="Storing reviews", on_ray=False)
MOST_CHANNELS = 6
KEY_DIGITS = 6


@dataclass(frozen=True)
class Sent:
    episode: str
    log: str
    doubt: float
    disputed: bool


def store_reviews(state: State) -> Tally:
    held = store.load_all(state.folder)
    labels = {
        log_id: list(labels_from(held[log_id].reviews)) for log_id in held.keys() & state.logs
    }
    return run_step(state, REVIEW, labels, store_labels)


def push(
    state: State, most: int, to: Studio | Path, *, second_opinion: bool
) -> tuple[list[Sent], str]:
    """The episodes that were sent, and where they are. None is sent while it waits in a task."""
    current, held = Current.of(state), store.load_all(state.folder)
    reviews = [review for each in held.values() for review in each.reviews]
    said, disputed = newest_of_each(reviews), agreement_of(reviews).disputed
    tasks = (task for each in held.values() for task in each.tasks if isinstance(to, Studio))
    waiting = {
        task.episode.episode_id
        for task in tasks
        if task.reviews_then == len(said.get(task.episode.episode_id, ()))
    }

    def is_wanted(episode_id: str) -> bool:
        if episode_id in said:
            return episode_id in disputed or (second_opinion and len(said[episode_id]) == 1)
        return not second_opinion

    wanted = [
        e for e in current.episodes if e.episode_id not in waiting and is_wanted(e.episode_id)
    ]
    chosen = in_order(wanted, current.labels, disputed)[:most]
    names, place = sheet.names_of(current.episodes), ""
    if chosen and isinstance(to, Path):
        sheet.write_sheet(to, chosen, names, current.labels)
        place = str(to.absolute())
    elif chosen and isinstance(to, Studio):
        place = _send(current, to, chosen, names, said)
    doubts = (doubt_of(current.labels[each.episode_id]) for each in chosen)
    return [
        Sent(each.episode_id, names[each.episode_id], doubt, each.episode_id in disputed)
        for each, doubt in zip(chosen, doubts, strict=True)
    ], place


def pull_sheet(state: State, path: Path, by: str | None) -> list[Review]:
    """The reviews that are new."""
    reviews = sheet.read_sheet(path, Current.of(state).episodes, state.profile, by)
    if not reviews:
        raise UsageError(
            f'{path}: no episode is signed. Put your name in place of the "?" of each that you '
            "have looked at, or sign them all with --by NAME."
        )
    return store.add_reviews(state.folder, reviews)


def fetch(folder: ProfileFolder, studio: Studio) -> Iterator[Review]:
    """Every annotation of the tasks that were sent to a server."""
    sent = (task for each in store.load_all(folder).values() for task in each.tasks)
    tasks = {task.number: task for task in sent if task.url == studio.url}
    for project in sorted({task.project for task in tasks.values()}):
        for number, reviewer, annotation in studio.annotations(project):
            if task := tasks.get(number):
                at = datetime.fromisoformat(annotation["updated_at"])
                yield Review.of(
                    task.episode, reviewer, at, labels_in(annotation["result"], task.episode)
                )


def withdraw(folder: ProfileFolder, log_id: str) -> None:
    """Delete a log's tasks from their server, and then its reviews."""
    studio = Studio.from_environment() if (tasks := store.load_log(folder, log_id).tasks) else None
    for task in tasks:
        if not studio or studio.url != task.url:
            raise RegraspError(
                f"The log was sent for review to {task.url}. Set {URL} to that and erase it again. "
                f"If that server is gone for good, delete {store.path_of(folder, log_id)} first."
            )
        studio.delete(task.number)
    store.path_of(folder, log_id).unlink(missing_ok=True)


def _send(
    current: Current,
    studio: Studio,
    chosen: Sequence[Episode],
    names: Mapping[str, str],
    said: Mapping[str, Sequence[Review]],
) -> str:
    from regrasp.review.clip import clip_of

    state = current.state
    streams = state.read("streams", state.passed("check")).select(["stream", "role"]).to_pylist()
    roles = {
        each["stream"]: state.profile.roles.get(each["stream"], each["role"]) for each in streams
    }
    camera = min((name for name, role in roles.items() if role == Role.RGB), default=None)
    layout = Layout(_telling_channels(current), bool(camera), _words(current))
    # A project's layout cannot lose words once it is in use, so a new layout is a new project.
    title = f"{state.folder.name} {content_key(layout.xml())[:KEY_DIGITS]}"
    project = studio.project(title, layout.xml())
    for episode in track(chosen, "Sending", len(chosen)):
        video = clip_of(current.frames(episode, camera), episode) if camera else ""
        signals, labels = current.signals(episode), current.labels[episode.episode_id]
        task = layout.task(episode, names[episode.episode_id], signals, labels, video)
        reviews = len(said.get(episode.episode_id, ()))
        number = studio.add(project, task)
        store.add_task(state.folder, store.Task(episode, studio.url, project, number, reviews))
    return f"{studio.url}/projects/{project}"


def _telling_channels(current: Current) -> tuple[str, ...]:
    """Of those that a timeline would draw for the first episode, one of each lane in turn."""
    first = min(current.episodes, key=lambda each: each.start_ns)
    lanes = draw_lanes(current.log(first), first)
    ranked = sorted(
        (turn, place, f"{lane.stream}:{trace.channel}")
        for place, lane in enumerate(lanes)
        for turn, trace in enumerate(reversed(lane.traces))
        if lane.high > lane.low
    )
    held = current.signals(first).channels
    return tuple([name for *_, name in ranked if name in held] or held)[:MOST_CHANNELS]


def _words(current: Current) -> dict[str, list[str]]:
    used: defaultdict[str, set[str]] = defaultdict(set)
    labels: Iterator[Label] = (each for own in current.labels.values() for each in own)
    for label in labels:
        used[label.kind].add(label.value)
    vocabulary = current.state.profile.labels.vocabulary
    return {
        kind: sorted({*vocabulary.get(kind, usual), *used[kind]} - {NO_FAILURE})
        for kind, usual in USUAL_WORDS.items()
    }
