"""Data leakage: episodes of different splits that share a recording, a moment or a day."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress, product
from operator import attrgetter, itemgetter
from typing import get_args

from regrasp.align import grouping
from regrasp.align.grouping import EpisodeSpan, Grouping, core_of
from regrasp.core.labels.kinds import is_of_clip
from regrasp.core.records import Episode, Label, Split, group_by
from regrasp.core.units import NS_PER_DAY
from regrasp.ingest.copies.signature import Twins

Leak = tuple[Episode, str]
SPLITS = get_args(Split)
TOO_HIGH = "so held-out scores would be too high."


def find_leaks(
    episodes: Sequence[Episode],
    labels: Mapping[str, Sequence[Label]],
    twins: Twins,
    by: Grouping | None,
    robots: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """The episodes to leave out so that the splits share nothing, with the reason, by id.

    They are judged by content, by time and by robot. `robots` names that of each log without a
    `robot` label, where the logs come from several profiles.
    """
    attempts = [
        EpisodeSpan.of(own.log_id, *own.span_ns, labels[own.episode_id]) for own in episodes
    ]
    parts = defaultdict(list)
    for episode, attempt in zip(episodes, attempts, strict=True):
        robot = None if attempt.robot else (robots or {}).get(episode.log_id)
        parts[robot].append((episode, attempt))
    at_one_time = chain.from_iterable(map(_same_time, parts.values()))
    # The clips of nodes have taken the split of any log that they belong with.
    is_drawn = [not is_of_clip(labels[own.episode_id]) for own in episodes]
    on_one_day = _same_day(
        list(compress(episodes, is_drawn)), list(compress(attempts, is_drawn)), by
    )
    with_clips = _same_time_as_clips(list(zip(episodes, attempts, strict=True)), is_drawn)
    leaks = chain(_same_recording(episodes, twins), at_one_time, with_clips, on_one_day)
    reasons: dict[str, str] = {}
    for episode, reason in leaks:
        reasons.setdefault(episode.episode_id, reason)
    return reasons


def shared_with_other_splits(episodes: Iterable[Episode]) -> Iterator[tuple[Episode, int]]:
    """Each episode, with its nanoseconds in earlier ones of its log that are in another split."""
    for of_log in _by_log(episodes).values():
        reach_ns: dict[str, int] = {}
        for episode in sorted(of_log, key=lambda episode: episode.start_ns):
            others = [end_ns for split, end_ns in reach_ns.items() if split != episode.split]
            shared_until_ns = min(max(others, default=episode.start_ns), episode.end_ns)
            yield episode, max(shared_until_ns - episode.start_ns, 0)
            so_far_ns = reach_ns.get(episode.split, episode.end_ns)
            reach_ns[episode.split] = max(episode.end_ns, so_far_ns)


def _same_recording(episodes: Sequence[Episode], twins: Twins) -> Iterator[Leak]:
    """A restamped copy cannot be matched by time, so it counts against all of the original."""
    by_log = _by_log(episodes)
    for log_id in by_log.keys() & twins.keys():
        for others in (by_log[twin] for twin in sorted(by_log.keys() & twins[log_id])):
            shared = list(_overlaps(by_log[log_id], others))
            one_of_each_split = {other.split: other for other in others}.values()
            pairs = shared or product(by_log[log_id], one_of_each_split)
            for episode, other in pairs:
                if _is_more_held_out(episode, other):
                    reason = f"{other.log} holds some of the same recording, and is in"
                    yield episode, f"{reason} {other.split}, {TOO_HIGH} Remove one of the two."


def _same_time(pairs: Sequence[tuple[Episode, EpisodeSpan]]) -> Iterator[Leak]:
    """Without `robot` labels, logs that the user has placed apart are taken for two robots'."""
    by_log = _by_log(episode for episode, _ in pairs)
    spans = {episode.episode_id: attempt for episode, attempt in pairs}
    for log_ids in grouping.sessions(list(spans.values())):
        if len(log_ids) == 1:
            continue
        together = [episode for log_id in log_ids for episode in by_log[log_id]]
        if len({episode.split for episode in together}) == 1:
            continue
        for episode, other in _overlaps(together, together):
            if episode.log_id == other.log_id or not _is_more_held_out(episode, other):
                continue
            own, others = spans[episode.episode_id], spans[other.episode_id]
            are_placed_apart = not own.robot and own.is_placed and others.is_placed
            if own.robot == others.robot and not are_placed_apart:
                reason = f"{other.log} was recorded at the same time, and is in {other.split}"
                advice = "Give the two one `group` label, or two `robot` labels."
                yield episode, f"{reason}, {TOO_HIGH} {advice}"


def _same_time_as_clips(
    pairs: Sequence[tuple[Episode, EpisodeSpan]], is_drawn: Sequence[bool]
) -> Iterator[Leak]:
    """A clip whose robot no other log names may be of any robot that is named."""
    if all(is_drawn):
        return
    by_robot = group_by(compress(pairs, is_drawn), lambda pair: pair[1].robot)
    clips = (pair for pair, drawn in zip(pairs, is_drawn, strict=True) if not drawn)
    strays = [(episode, attempt) for episode, attempt in clips if attempt.robot not in by_robot]
    for robot in filter(None, by_robot) if strays else ():
        renamed = ((episode, replace(attempt, robot=robot)) for episode, attempt in strays)
        yield from _same_time([*by_robot[robot], *renamed])


def _same_day(
    episodes: Sequence[Episode], attempts: Sequence[EpisodeSpan], by: Grouping | None
) -> Iterator[Leak]:
    """Episodes without a `group` or `split` label, recorded next to those of another split."""
    if all(attempt.is_placed for attempt in attempts):
        return
    attempts = grouping.in_shifts(list(map(_on_its_groups_day, attempts, episodes)))
    chosen = by or grouping.choose_grouping(attempts)
    names = {episode.log_id: episode.log for episode in episodes}
    neighbours = grouping.stated_neighbours(attempts, names)
    unplaced: defaultdict[str, list[Episode]] = defaultdict(list)
    for place in sorted(grouping.joining_neighbours(attempts, chosen, by)):
        episode, attempt = episodes[place], attempts[place]
        around = [episodes[index] for index in neighbours.get(place, ()) if index is not None]
        if other := next((near for near in around if near.split != episode.split), None):
            reason = f"It has no `group` label, and was recorded next to {other.log}, which is in"
            advice = "It is left out until it has one, or `by` is set under [split]."
            yield episode, f"{reason} {other.split}. {advice}"
        elif chosen == "day" and attempt.day and not around:
            unplaced[attempt.day].append(episode)
    for day, of_day in unplaced.items():
        # The day's own group stays. Without one, what is nearest to training does.
        kept = min(of_day, key=lambda episode: (episode.group != day, SPLITS.index(episode.split)))
        for episode in (other for other in of_day if other.split != kept.split):
            reason = f"{kept.log} was recorded on the same day, and is in {kept.split}"
            yield episode, f"{reason}, {TOO_HIGH} Give it a `group` label."


def _on_its_groups_day(attempt: EpisodeSpan, episode: Episode) -> EpisodeSpan:
    """Date an episode by its group, as a selection may hold a shift's end without its start."""
    began_earlier = attempt.day and episode.group == grouping.day_of(attempt.start_ns - NS_PER_DAY)
    return replace(attempt, shift_day=episode.group) if began_earlier else attempt


def _is_more_held_out(episode: Episode, other: Episode) -> bool:
    """Whether this is the one of the two to leave out. The one nearer to training is kept."""
    return SPLITS.index(episode.split) > SPLITS.index(other.split)


def _overlaps(
    these: Sequence[Episode], those: Sequence[Episode]
) -> Iterator[tuple[Episode, Episode]]:
    """Each of these with each of those that shares some time with it."""
    waiting = sorted(((*core_of(other), other) for other in those), key=itemgetter(0), reverse=True)
    running: list[tuple[int, int, Episode]] = []
    for episode in sorted(these, key=core_of):
        start_ns, end_ns = core_of(episode)
        while waiting and waiting[-1][0] < end_ns:
            running.append(waiting.pop())
        running = [entry for entry in running if entry[1] > start_ns]
        yield from ((episode, other) for begins_ns, _, other in running if begins_ns < end_ns)


def _by_log(episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
    return group_by(episodes, attrgetter("log_id"))
