"""Send episodes to reviewers, and bring their reviews back."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from regrasp.core.errors import LabelsError, RegraspError, list_choices
from regrasp.core.labels.kinds import NO_FAILURE, USUAL_WORDS
from regrasp.core.progress import track
from regrasp.core.records import Episode, Label
from regrasp.core.roles import Role
from regrasp.engine.results import Results
from regrasp.ingest.copies.step import COPIES, Copies
from regrasp.label.in_force import CurrentEpisodes
from regrasp.privacy.stand_ins import pseudonym
from regrasp.report.lanes import draw_lanes
from regrasp.review import store
from regrasp.review.names import meanings_of_names, names_of
from regrasp.review.placement import EpisodeIndex, Placement, place
from regrasp.review.queue import doubt_of, in_order
from regrasp.review.sent import KEY_DIGITS, PullResult, SentTasks
from regrasp.review.sheet import SheetReader, write_sheet
from regrasp.review.step import recordings_of
from regrasp.review.studio import URL, Studio
from regrasp.review.tasks import LabelingConfig
from regrasp.review.verdicts import Review, agreement_of, latest_reviews, span_of
from regrasp.storage.copies import note_copy
from regrasp.storage.home import ProfileFolder
from regrasp.storage.rows import as_records
from regrasp.storage.stored import content_key
from regrasp.storage.tables import EPISODES, STREAMS

MOST_CHANNELS = 6
TASK_KEY_BYTES = 16


@dataclass(frozen=True)
class Sent:
    episode: str
    log: str
    doubt: float
    disputed: bool


@dataclass(frozen=True)
class Reviewer:
    """Who stands behind a pseudonym. Only the home's owner is shown this."""

    name: str
    pseudonym: str
    reviews: int


def placement_of(results: Results) -> Placement:
    reviews = store.all_reviews(results.folder)
    return place(reviews, _recordings(results)) if reviews else Placement()


def reviewers_of(folder: ProfileFolder) -> list[Reviewer]:
    counts = Counter(review.reviewer for review in store.all_reviews(folder))
    return [
        Reviewer(name, pseudonym(name, folder.home.secret()), count)
        for name, count in sorted(counts.items())
    ]


def push(
    results: Results, most: int, to: Studio | Path, *, second_opinion: bool
) -> tuple[list[Sent], str]:
    """The episodes that were sent, and where they are. None is sent while it waits in a task."""
    current, recordings = CurrentEpisodes.of(results), _recordings(results)
    reviews = place(store.all_reviews(results.folder), recordings).reviews
    said, disputed = latest_reviews(reviews), agreement_of(reviews).disputed
    waiting = {
        episode.episode_id
        for task in (SentTasks(results.folder, to).present() if isinstance(to, Studio) else ())
        for episode in recordings.matching(span_of(task.episode))
        if task.reviews_then == len(said.get(episode.episode_id, ()))
    }

    def is_wanted(episode_id: str) -> bool:
        if episode_id in said:
            return episode_id in disputed or (second_opinion and len(said[episode_id]) == 1)
        return not second_opinion

    wanted = [
        e for e in current.episodes if e.episode_id not in waiting and is_wanted(e.episode_id)
    ]
    chosen = in_order(wanted, current.labels, disputed)[:most]
    names = names_of(current.episodes, _file_names(results) if isinstance(to, Path) else None)
    where = ""
    if chosen and isinstance(to, Path):
        write_sheet(to, chosen, names, current.labels, results.profile)
        note_copy(results.folder.home, to, (episode.log_id for episode in chosen))
        where = str(to.absolute())
    elif chosen and isinstance(to, Studio):
        where = _send(current, to, chosen, names, said)
    doubts = (doubt_of(current.labels[each.episode_id]) for each in chosen)
    return [
        Sent(each.episode_id, names[each.episode_id], doubt, each.episode_id in disputed)
        for each, doubt in zip(chosen, doubts, strict=True)
    ], where


def pull_sheet(results: Results, path: Path, by: str | None) -> PullResult:
    current, logs = CurrentEpisodes.of(results), _file_names(results)
    names, meanings = (
        names_of(current.episodes, logs),
        partial(meanings_of_names, results.folder, logs),
    )
    sheet = SheetReader(
        path, results.profile, _recordings(results), names, current.labels, meanings
    )
    reviews = sheet.reviews(by)
    if outdated := store.outdated(results.folder, reviews):
        listed = list_choices("", (names.get(x.episode_id, x.episode_id) for x in outdated))
        raise LabelsError(
            f"{path}: was saved before the same reviewer's reviews that are in force, and differs "
            f"from them in: {listed}. If it is to replace them, save it again."
        )
    return PullResult(store.add_reviews(results.folder, reviews), retracted=[])


def pull_studio(folder: ProfileFolder, studio: Studio) -> PullResult:
    return SentTasks(folder, studio).pull()


def withdraw(folder: ProfileFolder, log_id: str) -> None:
    """Delete a log's tasks from their server, and then its reviews."""
    if store.load_log(folder, log_id).tasks and (studio := Studio.from_environment()):
        SentTasks(folder, studio).delete_those_of(log_id)
    if tasks := store.load_log(folder, log_id).tasks:
        raise RegraspError(
            f"The log was sent for review to {tasks[0].url}. Set {URL} to that and erase it again. "
            f"If that server is gone for good, delete {store.path_of(folder, log_id)} first."
        )
    store.path_of(folder, log_id).unlink(missing_ok=True)


def _recordings(results: Results) -> EpisodeIndex:
    episodes = as_records(results.rows(EPISODES), Episode)
    return recordings_of(results.intake.logs, results.summary(COPIES) or Copies(), episodes)


def _file_names(results: Results) -> dict[str, str]:
    """The owner knows a log by the name of its file, of which the lake may withhold a part."""
    return {log_id: arrival.name for log_id, arrival in results.intake.logs.items()}


def _send(
    current: CurrentEpisodes,
    studio: Studio,
    chosen: Sequence[Episode],
    names: Mapping[str, str],
    said: Mapping[str, Sequence[Review]],
) -> str:
    from regrasp.review.clip import clip_of

    results = current.results
    streams = results.rows(STREAMS).select(["stream", "role"]).to_pylist()
    roles = {
        each["stream"]: results.profile.roles.get(each["stream"], each["role"]) for each in streams
    }
    camera = min((name for name, role in roles.items() if role == Role.RGB), default=None)
    layout = LabelingConfig(_telling_channels(current), bool(camera), _words(current))
    # A project's layout cannot lose words once it is in use, so a new layout is a new project.
    title = f"{results.folder.name} {content_key(layout.xml())[:KEY_DIGITS]}"
    project = studio.project(title, layout.xml())
    for episode in track(chosen, "Sending", len(chosen)):
        video = clip_of(current.frames(episode, camera), episode) if camera else ""
        signals, labels = current.signals(episode), current.labels[episode.episode_id]
        task = layout.task(episode, names[episode.episode_id], signals, labels, video)
        reviews = len(said.get(episode.episode_id, ()))
        key = secrets.token_hex(TASK_KEY_BYTES)
        # Noted first, so that the server never holds a task that an erasure cannot find.
        store.add_task(results.folder, store.SentTask(episode, studio.url, project, reviews, key))
        studio.add(project, task, key)
    return f"{studio.url}/projects/{project}"


def _telling_channels(current: CurrentEpisodes) -> tuple[str, ...]:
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


def _words(current: CurrentEpisodes) -> dict[str, list[str]]:
    used: defaultdict[str, set[str]] = defaultdict(set)
    labels: Iterator[Label] = (each for own in current.labels.values() for each in own)
    for label in labels:
        used[label.kind].add(label.value)
    vocabulary = current.results.profile.labels.vocabulary
    return {
        kind: sorted({*vocabulary.get(kind, usual), *used[kind]} - {NO_FAILURE})
        for kind, usual in USUAL_WORDS.items()
    }
