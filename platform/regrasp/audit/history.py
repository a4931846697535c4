"""Each change of an episode's labels: the old and the new value, when, and by whom or what."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import chain, zip_longest
from operator import attrgetter
from typing import Literal

import pyarrow as pa

from regrasp.core.labels.changes import REVIEWED, KindChange, changes_between
from regrasp.core.labels.kinds import ALARM, EXPORTED, IN_JOURNAL, NODES_JOURNAL, is_at_robot
from regrasp.core.labels.precedence import clip
from regrasp.core.records import Episode, Label, group_by, times_of
from regrasp.core.series import Span
from regrasp.engine.results import Results
from regrasp.ingest.copies.step import COPIES, Copies
from regrasp.privacy.stand_ins import pseudonym
from regrasp.releases.episode_names import episodes_named, only_episode
from regrasp.review import store
from regrasp.review.placement import SLACK_NS
from regrasp.storage import record
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.label_history import LabelHistory, LogLabels
from regrasp.storage.release import Release, all_folders, all_releases, find_release
from regrasp.storage.rows import among, as_records, labels_by_episode
from regrasp.storage.tables import EPISODES

Action = Literal["added", "changed", "removed", "confirmed", "retracted"]


@dataclass(frozen=True)
class Change:
    """One label that came, went or changed, or a review that changed none."""

    at: datetime
    """When the run put it in force, or the `release` was made."""
    kind: str
    action: Action
    old: str | None
    new: str | None
    source: str
    """Of what brought it about: import, review, model or rule."""
    by: str
    """The reviewer's pseudonym, the file or column, the rule or the labeller."""
    via: str | None
    """A review's sheet, Label Studio, or the node's journal."""
    why: str
    release: str | None
    """Only if no more is known than that this release is the first to show it."""
    old_label: Label | None
    new_label: Label | None


@dataclass(frozen=True)
class ListedReview:
    """A review of the episode's span, whether or not it was ever in force."""

    at: datetime
    by: str
    via: str
    version: str
    """That of its labels, while they are in force."""
    is_retracted: bool
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class History:
    episode: Episode
    name: str
    """Of the profile or dataset."""
    changes: list[Change]
    reviews: list[ListedReview]
    notes: list[str]
    """What it cannot tell."""
    problems: list[str]
    """Where the stored changes and the record differ."""


@dataclass(frozen=True)
class _Moment:
    """The labels within the episode's span at some time, and how the log was cut then."""

    at: datetime
    release: str | None
    labels: LogLabels
    span: Span

    @cached_property
    def cut(self) -> list[Span]:
        spans = self.labels.by_episode
        return [self.span] if self.span in spans else sorted(filter(self._overlaps, spans))

    @cached_property
    def in_span(self) -> tuple[Label, ...]:
        """The parts of a label that reached through several episodes are one again."""
        whole: list[Label] = []
        unended: dict[Label, int] = {}
        for start_ns, end_ns in self.cut:
            reaching, unended = unended, {}
            for label in self.labels.by_episode[start_ns, end_ns]:
                goes_on = label.start_ns == start_ns and _untimed(label) in reaching
                place = reaching.pop(_untimed(label)) if goes_on else len(whole)
                whole[place : place + 1] = [
                    replace(whole[place], end_ns=label.end_ns) if goes_on else label
                ]
                if label.end_ns == end_ns:
                    unended[_untimed(label)] = place
        return clip(whole, *self.span)

    def _overlaps(self, other: Span) -> bool:
        """By more than an episode's ends may move."""
        shared_ns = min(self.span[1], other[1]) - max(self.span[0], other[0])
        return shared_ns > min(SLACK_NS, *((end - start) // 4 for start, end in (self.span, other)))


def history_of(home: Home, wanted: str, where: str | None) -> History:
    """`where` is a profile, a dataset or a pin. Without it, any that has such an episode."""
    folder, episode = _find(home, wanted, where)
    stored, has_profile = LabelHistory(folder), folder.profile_file.exists()
    copies = (Results(folder).summary(COPIES) if has_profile else None) or Copies()
    log_ids = [
        episode.log_id,
        *sorted(set(copies.saves.get(episode.log_id, ())) - {episode.log_id}),
    ]
    began = stored.releases_before()
    earlier = [
        release
        for release in all_releases(folder)
        if began is None or release.manifest.version <= began
    ]
    moments = list(filter(None, (_in_release(release, log_ids, episode) for release in earlier)))
    notes = list(
        _notes(folder, [moment.release for moment in moments], has_begun=began is not None)
    )
    problems = list(stored.mismatches())
    problems += [f"{path} {fault}." for path, fault in record.breaks(home)]
    # Before the file was saved anew, the recording had another id.
    states = stored.states_of(episode.log_id)
    for log_id in log_ids[1:]:
        of_save = stored.states_of(log_id)
        states = [state for state in of_save if not states or state.run < states[0].run] + states
    for state in states:
        if state.labels:
            moments.append(_Moment(state.at, None, state.labels, episode.span_ns))
        else:
            when = f"{state.at:%Y-%m-%d %H:%M:%S} UTC"
            problems.append(
                f"The labels of {when} in {stored.path} were altered, and are left out."
            )
    moments = [moment for moment in moments if moment.cut]
    given = (*_reviews(folder, log_ids, episode), *_verdicts(moments))
    reviews = sorted(given, key=attrgetter("at"))
    steps = zip([None, *moments], moments, strict=False)
    changes = [change for old, new in steps for change in _changes(old, new, reviews)]
    return History(episode, folder.name, changes, reviews, notes, problems)


def _find(home: Home, wanted: str, where: str | None) -> tuple[ProfileFolder, Episode]:
    """Among the profiles' episodes of today, else among those of releases, the newest first."""
    folders = [folder for folder in all_folders(home) if where in (None, folder.name)]
    searched: list[pa.Table] = []
    found: dict[str, tuple[ProfileFolder, Episode]] = {}
    for places in _places(home, folders, where):
        searched += [] if any(map(len, searched)) else [episodes for _, episodes in places]
        for folder, episodes in places:
            for episode in episodes_named(home, wanted, episodes):
                found.setdefault(episode.episode_id, (folder, episode))
        if found:
            break
    only = only_episode(wanted, [episode for _, episode in found.values()], searched)
    return found[only.episode_id]


def _places(
    home: Home, folders: Sequence[ProfileFolder], where: str | None
) -> Iterator[list[tuple[ProfileFolder, pa.Table]]]:
    """The episodes to look among, each turn only if those before it have none of the name."""
    profiles = [folder for folder in folders if folder.profile_file.exists()]
    yield [(folder, Results(folder).rows(EPISODES)) for folder in profiles]
    held = [all_releases(folder)[::-1] for folder in folders]
    if where and not folders:
        held = [[find_release(home, where)]]
    for turn in zip_longest(*held):
        yield [(release.folder, release.part("episodes")) for release in filter(None, turn)]


def _in_release(release: Release, log_ids: Sequence[str], episode: Episode) -> _Moment | None:
    episodes = as_records(among(release.part("episodes"), "log_id", log_ids), Episode)
    if not (by_log := group_by(episodes, attrgetter("log_id"))):
        return None
    own = by_log[min(by_log, key=log_ids.index)]
    labels = labels_by_episode(among(release.part("labels"), "log_id", log_ids))
    held = LogLabels({other.span_ns: labels[other.episode_id] for other in own}, {})
    return _Moment(release.manifest.created_at, release.pin, held, episode.span_ns)


def _notes(folder: ProfileFolder, pins: Sequence[str | None], *, has_begun: bool) -> Iterator[str]:
    limits = (
        "A change has the date of the first release that shows it, an import names no file, and "
        "what came and went between two releases is not known."
    )
    if not folder.profile_file.exists():
        yield f"{folder.name} was derived or unpacked, so only its releases tell. {limits}"
    elif pins:
        yield f"Up to {pins[-1]} no history was kept, so only releases and reviews tell. {limits}"
    elif not has_begun:
        yield f"No run of {folder.name} has kept any labels yet."


def _reviews(
    folder: ProfileFolder, log_ids: Sequence[str], episode: Episode
) -> Iterator[ListedReview]:
    for held in (store.load_log(folder, log_id) for log_id in log_ids):
        annotated = {(seen.reviewer, seen.at) for task in held.tasks for seen in task.pulled}
        for review in (*held.reviews, *held.retracted):
            if review.start_ns < episode.end_ns and episode.start_ns < review.end_ns:
                by = pseudonym(review.reviewer, folder.home.secret())
                is_retracted = review not in held.reviews
                is_annotation = is_retracted or (review.reviewer, review.at) in annotated
                via = "Label Studio" if is_annotation else "a sheet or Label Studio"
                via = review.sheet.name if review.sheet else via
                version = f"{by} {review.version}"
                yield ListedReview(review.at, by, via, version, is_retracted, review.labels)


def _verdicts(moments: Sequence[_Moment]) -> Iterator[ListedReview]:
    """Those given at the robot that were ever in force."""
    said = dict.fromkeys(label for own in moments for label in own.in_span if is_at_robot(label))
    for version, labels in group_by(said, attrgetter("version")).items():
        by, at, *_ = version.split()
        yield ListedReview(
            datetime.fromisoformat(at), by, NODES_JOURNAL, version, False, (*labels,)
        )


def _changes(
    old: _Moment | None, new: _Moment, reviews: Sequence[ListedReview]
) -> Iterator[Change]:
    before, is_recut = _as_cut_now(old, new) if old else (), bool(old and old.cut != new.cut)
    found = changes_between(before, new.in_span)
    origins = {**(old.labels.origins if old else {}), **new.labels.origins}
    by_version = {review.version: review for review in reviews}
    gone = {label.version for label in before} - {label.version for label in new.in_span}
    retracted = [review for review in reviews if review.is_retracted and review.version in gone]
    changed, review = found.changed, found.review
    if review and not any(change.cause == review for change in changed):
        why = f"The review by {review.value} confirmed {', '.join(found.confirmed) or 'it'}."
        changed = [*changed, KindChange(REVIEWED, [], [review], review, why)]
    for change in changed:
        cause, why = change.cause, change.why
        listed = by_version.get(cause.version) if cause.source == "review" else None
        is_retraction = bool(retracted) and cause.source == "review"
        if is_retraction:
            listed, why = retracted[0], f"The review by {retracted[0].by} was retracted."
        by = listed.by if listed else _by(cause, origins)
        why = f"The log was cut anew. {why}" if is_recut else why
        for was, now in _paired(change.removed, change.added):
            action: Action = "changed" if was and now else "removed" if was else "added"
            action = "confirmed" if (change.kind, action) == (REVIEWED, "added") else action
            yield Change(
                at=new.at,
                kind=change.kind,
                action="retracted" if is_retraction else action,
                old=was.value if was else None,
                new=now.value if now else None,
                source=cause.source,
                by=by,
                via=listed.via if listed else None,
                why=why,
                release=new.release,
                old_label=was,
                new_label=now,
            )


def _as_cut_now(old: _Moment, new: _Moment) -> Sequence[Label]:
    """The old labels. One that only a new cut has made longer or shorter has not changed."""
    if old.cut == new.cut:
        return old.in_span
    shared = max(old.cut[0][0], new.cut[0][0]), min(old.cut[-1][1], new.cut[-1][1])
    now = {part: label for label in new.in_span for part in clip([label], *shared)}
    return [now.get(next(iter(clip([label], *shared)), label), label) for label in old.in_span]


def _by(cause: Label, origins: Mapping[str, str]) -> str:
    if cause.version == IN_JOURNAL:
        return NODES_JOURNAL
    if (cause.kind, cause.source) == (ALARM, "model"):
        return cause.version
    if cause.source == "import":
        return origins.get(cause.kind) or "an import"
    if cause.source == "review":
        return cause.version.partition(" ")[0]
    if cause.source == "model":
        return f"labeller {cause.version}"
    is_built_in = cause.version.removesuffix(EXPORTED).isdecimal()
    return f"{'built-in rules, version' if is_built_in else 'rule'} {cause.version}"


def _paired(
    removed: Sequence[Label], added: Sequence[Label]
) -> list[tuple[Label | None, Label | None]]:
    """Each with what took its place: one at its times, else one of its value, else the next."""
    pairs: list[tuple[Label | None, Label | None]] = []
    for key in times_of, attrgetter("value"), attrgetter("kind"):
        waiting, unpaired = group_by(added, key), []
        for label in removed:
            if alike := waiting.get(key(label)):
                pairs.append((label, alike.pop(0)))
            else:
                unpaired.append(label)
        removed, added = unpaired, sorted(chain(*waiting.values()), key=times_of)
    pairs += zip_longest(removed, added)
    return sorted(pairs, key=lambda pair: min(map(times_of, filter(None, pair))))


def _untimed(label: Label) -> Label:
    return replace(label, start_ns=None, end_ns=None)
