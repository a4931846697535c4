"""Choose the episodes that most need a review, send them, and bring their reviews back."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from regrasp.core.errors import LabelsError, RegraspError, list_choices
from regrasp.core.labels.kinds import NO_FAILURE, USUAL_WORDS, is_takeover
from regrasp.core.labels.precedence import BY_PEOPLE, says_whether_it_failed
from regrasp.core.labels.truth import awaiting_verdict, verdict_of
from regrasp.core.progress import track
from regrasp.core.records import Episode, Label
from regrasp.core.roles import Role
from regrasp.engine.results import Results
from regrasp.ingest.copies.step import COPIES, Copies
from regrasp.label.in_force import CurrentEpisodes
from regrasp.privacy.stand_ins import pseudonym
from regrasp.report.timeline import draw_lanes
from regrasp.review import store
from regrasp.review.notices import as_shown, notices_in
from regrasp.review.novelty import novelty_of
from regrasp.review.placement import EpisodeIndex, Placement, meanings_of_names, names_of, place
from regrasp.review.polling import sent_tasks
from regrasp.review.sent import KEY_DIGITS, PullResult
from regrasp.review.sheet import SheetReader, write_sheet
from regrasp.review.step import recordings_of
from regrasp.review.studio import URL, Studio
from regrasp.review.tasks import Drawn, LabelingConfig, clip_of
from regrasp.review.verdicts import Review, agreement_of, latest_reviews, span_of
from regrasp.storage.copies import note_copy
from regrasp.storage.home import ProfileFolder
from regrasp.storage.rows import as_records
from regrasp.storage.stored import content_key
from regrasp.storage.tables import EPISODES, STREAMS

MOST_CHANNELS = 6
TASK_KEY_BYTES = 16

DECISIVE_KINDS = ("failure", "outcome")
TRUST_IN_RULES = 0.5
"""Discounts a rule's confidence, which covers what it saw and not what it missed."""


@dataclass(frozen=True)
class Sent:
    episode: str
    log: str
    doubt: float
    disputed: bool
    alarms: int
    """How many of a model's alarms in it await a verdict."""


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
    names = sorted(counts)
    return [Reviewer(name, pseudonym(name, folder.home.secret()), counts[name]) for name in names]


def push(
    results: Results, most: int, to: Studio | Path, *, second_opinion: bool
) -> tuple[list[Sent], str]:
    """The episodes that were sent, and where they are. None is sent while it waits in a task."""
    current, recordings = CurrentEpisodes.of(results), _recordings(results)
    reviews = place(store.all_reviews(results.folder), recordings).reviews
    said, disputed = latest_reviews(reviews), agreement_of(reviews).disputed
    waiting = {
        episode.episode_id
        for task in (sent_tasks(results.folder, to).present() if isinstance(to, Studio) else ())
        for episode in recordings.matching(span_of(task.episode))
        if task.reviews_then == len(said.get(episode.episode_id, ()))
    }

    def is_wanted(episode: Episode) -> bool:
        if (key := episode.episode_id) in waiting:
            return False
        if key in said:
            return key in disputed or (second_opinion and len(said[key]) == 1)
        return not second_opinion

    wanted = list(filter(is_wanted, current.episodes))
    chosen = _most_doubtful_first(wanted, current.labels, disputed)[:most]
    names = names_of(current.episodes, _file_names(results) if isinstance(to, Path) else None)
    where = ""
    if chosen and isinstance(to, Path):
        write_sheet(to, chosen, names, current.labels, results.profile)
        note_copy(results.folder.home, to, (episode.log_id for episode in chosen))
        where = str(to.absolute())
    elif chosen and isinstance(to, Studio):
        where = _send(current, to, chosen, names, said)
    sent = [
        Sent(key, names[key], doubt_of(labels), key in disputed, len(awaiting_verdict(labels)))
        for key, labels in ((own.episode_id, current.labels[own.episode_id]) for own in chosen)
    ]
    return sent, where


def pull_sheet(results: Results, path: Path, by: str | None, *, again: bool) -> PullResult:
    current, logs = CurrentEpisodes.of(results), _file_names(results)
    names, recordings = names_of(current.episodes, logs), _recordings(results)
    meanings = partial(meanings_of_names, results.folder, logs)
    sheet = SheetReader(path, results.profile, recordings, names, current.labels, meanings)
    novelty = novelty_of(results.folder, sheet.reviews(by), again=again)

    def named(reviews: Sequence[Review]) -> list[str]:
        return [names.get(review.episode_id, review.episode_id) for review in reviews]

    if novelty.doubtful:
        listed = list_choices("", named(novelty.doubtful))
        raise LabelsError(
            f"{path}: was saved before the same reviewer's reviews that are in force, and differs "
            f"from them in: {listed}. If it is to replace them, add --again."
        )
    store.add_reviews(results.folder, novelty.new)
    return PullResult(novelty.new, retracted=[], overtaken=named(novelty.overtaken))


def withdraw(folder: ProfileFolder, log_id: str) -> None:
    """Delete a log's tasks from their server, and then its reviews."""
    if store.load_log(folder, log_id).tasks and (studio := Studio.from_environment()):
        sent_tasks(folder, studio).delete_those_of(log_id)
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
    results, profile = current.results, current.results.profile
    streams = results.rows(STREAMS).select(["stream", "role"]).to_pylist()
    roles = {row["stream"]: profile.stream(row["stream"]).role or row["role"] for row in streams}
    camera = min((name for name, role in roles.items() if role == Role.RGB), default=None)
    has_notices = any(notices_in(current.labels[episode.episode_id]) for episode in chosen)
    layout = LabelingConfig(_telling_channels(current), bool(camera), _words(current), has_notices)
    # A project's layout cannot lose words once it is in use, so a new layout is a new project.
    title = f"{results.folder.name} {content_key(layout.xml())[:KEY_DIGITS]}"
    project = studio.project(title, layout.xml())
    for episode in track(chosen, "Sending", len(chosen)):
        video = clip_of(current.frames(episode, camera), episode) if camera else ""
        signals, labels = current.signals(episode), as_shown(current.labels[episode.episode_id])
        task = layout.task(episode, names[episode.episode_id], signals, labels, video)
        reviews = len(said.get(episode.episode_id, ()))
        key = secrets.token_hex(TASK_KEY_BYTES)
        # Noted first, so that the server never holds a task that an erasure cannot find.
        drawn = Drawn.of(episode, signals, labels)
        store.add_task(
            results.folder, store.SentTask(episode, studio.url, project, reviews, key, drawn=drawn)
        )
        studio.add(project, task, key)
    return f"{studio.url}/projects/{project}"


def _telling_channels(current: CurrentEpisodes) -> tuple[str, ...]:
    """Of those that a timeline would draw for the first episode, one of each lane in turn."""
    first = min(current.episodes, key=lambda episode: episode.start_ns)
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
    for label in chain.from_iterable(map(as_shown, current.labels.values())):
        used[label.kind].add(label.value)
    vocabulary = current.results.profile.labels.vocabulary
    return {
        kind: sorted({*vocabulary.get(kind, usual.split()), *used[kind]} - {NO_FAILURE})
        for kind, usual in USUAL_WORDS.items()
    }


def doubt_of(labels: Sequence[Label]) -> float:
    """The chance that the labels are wrong about whether and how it failed. 1 if there are none."""
    by_people = [label for label in verdict_of(labels) if label.source in BY_PEOPLE]
    decisive = [label for label in labels if label.kind in DECISIVE_KINDS]
    by_model = [label for label in decisive if label.source == "model"]
    chances = [label.confidence for label in by_people or by_model]
    by_rules = [TRUST_IN_RULES * label.confidence for label in decisive]
    return 1 - min(chances or by_rules, default=0.0)


def _most_doubtful_first(
    episodes: Sequence[Episode], labels: Mapping[str, Sequence[Label]], disputed: Collection[str]
) -> list[Episode]:
    """Active learning by uncertainty sampling, after unjudged alarms, disputes and takeovers.

    Ties alternate between groups, so that a few episodes cover every day.
    """
    turns: dict[str, int] = {}
    ranked = []
    for episode in sorted(episodes, key=lambda episode: episode.episode_id):
        turns[episode.group] = turns.get(episode.group, 0) + 1
        own, turn = labels[episode.episode_id], turns[episode.group]
        urgent = bool(awaiting_verdict(own)), episode.episode_id in disputed, _is_unexplained(own)
        ranked.append(((*(not flag for flag in urgent), -doubt_of(own), turn), episode))
    return [episode for _, episode in sorted(ranked, key=lambda pair: pair[0])]


def _is_unexplained(labels: Sequence[Label]) -> bool:
    """Whether an operator took over, and no person has said whether anything failed."""
    said = (label for label in labels if label.source in BY_PEOPLE)
    return any(map(is_takeover, labels)) and not any(map(says_whether_it_failed, said))
