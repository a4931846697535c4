"""Hold whole groups out. What was released keeps its split, and what was trained on stays so."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import get_args

from regrasp.align.clips import hosts_of, own_group
from regrasp.align.grouping import (
    ID_DIGITS,
    UNSTATED,
    EpisodeSpan,
    Grouping,
    LogIdentity,
    choose_grouping,
    group_attempts,
    in_shifts,
)
from regrasp.core.records import Episode, Split, group_by
from regrasp.privacy.stand_ins import STAND_IN
from regrasp.profile.align import SplitSettings

Stretch = tuple[int, int, Split]


@dataclass(frozen=True)
class Assignments:
    """What earlier releases decided."""

    grouping: Grouping | None = None
    splits: Mapping[str, Split] = field(default_factory=dict)
    """By group."""
    stretches: Mapping[str, Sequence[Stretch]] = field(default_factory=dict)
    """By log: the start, end and split of its parts. These outlast a change of the groups."""

    def including(self, episodes: Iterable[Episode]) -> "Assignments":
        stretches: defaultdict[str, list[Stretch]] = defaultdict(list)
        for episode in sorted(episodes, key=lambda episode: episode.start_ns):
            own = stretches[episode.log_id]
            start_ns = own.pop()[0] if own and own[-1][2] == episode.split else episode.start_ns
            own.append((start_ns, episode.end_ns, episode.split))
        return replace(self, stretches={**self.stretches, **stretches})

    def pasts_of(
        self, attempts: Sequence[EpisodeSpan], recordings: Mapping[str, LogIdentity]
    ) -> list[set[Split]]:
        """The splits that each attempt's seconds were in, in its own log or else in a copy of it.

        A restamped copy does not say which seconds are which, so all of the original counts.
        """

        def stretches_of(log_id: str) -> list[Stretch]:
            known = [log_id] if log_id in self.stretches else recordings[log_id].twins
            return [stretch for holder in known for stretch in self.stretches.get(holder, ())]

        def same_time(attempt: EpisodeSpan) -> set[Split]:
            middle_ns = (attempt.start_ns + attempt.end_ns) // 2
            own = stretches[attempt.log_id]
            return {split for start_ns, end_ns, split in own if start_ns <= middle_ns <= end_ns}

        stretches = {
            log_id: stretches_of(log_id) for log_id in {attempt.log_id for attempt in attempts}
        }
        pasts = list(zip(attempts, map(same_time, attempts), strict=True))
        on_one_clock = {attempt.log_id for attempt, past in pasts if past}
        return [
            past
            if attempt.log_id in on_one_clock
            else {split for *_, split in stretches[attempt.log_id]}
            for attempt, past in pasts
        ]


def assign_splits(
    attempts: Sequence[EpisodeSpan],
    recordings: Mapping[str, LogIdentity],
    settings: SplitSettings,
    earlier: Assignments,
) -> tuple[list[Episode], Assignments]:
    """Make each attempt an episode with a group and a split. A `split` label always holds."""
    clips = in_shifts([attempt for attempt in attempts if attempt.session is not None])
    attempts = in_shifts([attempt for attempt in attempts if attempt.session is None])
    grouping = settings.by or choose_grouping(attempts, at_least=earlier.grouping)
    groups = group_attempts(attempts, recordings, grouping, settings.by, earlier.stretches)
    pasts = earlier.pasts_of(attempts, recordings)
    hosts = list(hosts_of(clips, attempts, recordings, grouping))
    pasts_of_clips = earlier.pasts_of(clips, recordings)
    for host, past in zip(hosts, pasts_of_clips, strict=True):
        if host is not None and not pasts[host]:
            pasts[host] = past
    # The blocks of a log move as it grows, so what was released is drawn apart from what is new.
    parts = [
        f"{group}-{min(past)}"
        if grouping == "time" and group.startswith(UNSTATED) and len(past) == 1
        else group
        for group, past in zip(groups, pasts, strict=True)
    ]
    lots = _lots(parts, attempts, recordings)
    splits = _draw(parts, attempts, pasts, settings, earlier.splits, lots)
    drawn = [(group, splits[part]) for group, part in zip(groups, parts, strict=True)]
    splits_of_group = Counter(group for group, _ in set(drawn))

    def as_episode(attempt: EpisodeSpan, group: str, split: Split) -> Episode:
        log_id, span = attempt.log_id, (attempt.start_ns, attempt.end_ns)
        name, split = recordings[log_id].name, attempt.split or split
        return Episode(episode_id_of(log_id, *span), log_id, name, *span, group, split)

    episodes = [
        as_episode(attempt, group if splits_of_group[group] == 1 else f"{group}-{split}", split)
        for (group, split), attempt in zip(drawn, attempts, strict=True)
    ]
    for clip, host, past in zip(clips, hosts, pasts_of_clips, strict=True):
        if host is None or ("train" in past and episodes[host].split != "train"):
            episodes.append(as_episode(clip, own_group(clip), "train"))
        else:
            episodes.append(as_episode(clip, episodes[host].group, episodes[host].split))
    return episodes, replace(earlier.including(episodes), grouping=grouping, splits=splits)


def episode_id_of(log_id: str, start_ns: int, end_ns: int) -> str:
    return _hash(f"{log_id}:{start_ns}:{end_ns}")[:ID_DIGITS]


def _draw(
    groups: Sequence[str],
    attempts: Sequence[EpisodeSpan],
    pasts: Sequence[set[Split]],
    settings: SplitSettings,
    settled: Mapping[str, Split],
    lots: Mapping[str, str],
) -> dict[str, Split]:
    """Each group's split: as stated, as settled, as its episodes had, or else a new one."""
    stated = {
        group: attempt.split
        for group, attempt in zip(groups, attempts, strict=True)
        if attempt.split
    }
    # A shift may join what was released as two days.
    joined = {
        group
        for group, attempt, past in zip(groups, attempts, pasts, strict=True)
        if group == attempt.day and len(past) == 1 and settled.get(group) not in past
    }
    settled = {group: split for group, split in settled.items() if group not in joined}
    of_groups: defaultdict[str, set[Split]] = defaultdict(set)
    for group, past in zip(groups, pasts, strict=True):
        if group not in settled and group not in stated:
            of_groups[group] |= past
    inherited = _inherit(of_groups, {attempt.group for attempt in attempts})
    known, sizes = {**settled, **inherited, **stated}, Counter(groups)
    splits = _fill(known, sizes, settings, of_groups, lots)
    classes = _groups_by_verdict(groups, attempts)
    if any({"train", "test"} - {splits[group] for group in own} for own in classes):
        for own in classes:
            own_sizes = Counter({group: sizes[group] for group in own})
            own_known = {group: known[group] for group in own if group in known}
            splits |= _fill(own_known, own_sizes, settings, {}, lots)
    return splits


def _groups_by_verdict(groups: Sequence[str], attempts: Sequence[EpisodeSpan]) -> list[list[str]]:
    """The groups of each class, if no group mixes classes, as in `cracked/rotor3/take1.wav`.

    Drawn together, such groups may leave training or the test without a whole class.
    """
    pairs = sorted(
        {(group, own.verdict or "") for group, own in zip(groups, attempts, strict=True)}
    )
    if len(pairs) > len(set(groups)) or not all(verdict for _, verdict in pairs):
        return []
    classes = group_by(pairs, itemgetter(1)).values()
    return [[group for group, _ in own] for own in classes] if len(classes) > 1 else []


def _inherit(pasts: Mapping[str, set[Split]], stated: Collection[str | None]) -> dict[str, Split]:
    """A new group of old episodes takes their split, or of several the one nearest to training.

    Where the user's own labels draw a group across the old splits, it is drawn afresh.
    """
    return {
        group: min(past, key=get_args(Split).index)
        for group, past in pasts.items()
        if past and (len(past) == 1 or group not in stated)
    }


def _fill(
    known: Mapping[str, Split],
    sizes: Counter[str],
    settings: SplitSettings,
    pasts: Mapping[str, set[Split]],
    lots: Mapping[str, str],
) -> dict[str, Split]:
    """Give each new group a held-out split that it brings nearer its share, else `train`."""
    splits = dict(known)
    new = sorted(sizes.keys() - known.keys(), key=lots.__getitem__)
    shares: dict[Split, float] = {"test": settings.test, "validation": settings.validation}
    lacking = {split: share * sizes.total() for split, share in shares.items()}
    for group, split in known.items():
        if split in lacking:
            lacking[split] -= sizes[group]
    for group in new:
        fitting = (split for split in lacking if sizes[group] < 2 * lacking[split])
        splits[group] = next(fitting, "train")
        if splits[group] in lacking:
            lacking[splits[group]] -= sizes[group]
    mixed = sorted((group for group, past in pasts.items() if len(past) > 1), key=lots.__getitem__)
    for movable in new, mixed:
        for needed in ("train", "test") if settings.test else ("train",):
            _ensure_one(needed, splits, movable, sizes)
    return splits


def _ensure_one(
    needed: Split, splits: dict[str, Split], movable: Sequence[str], sizes: Counter[str]
) -> None:
    """If a split has no group, move one there, but never the last training group."""
    present = Counter(splits[group] for group in sizes)
    spare = [group for group in movable if splits[group] != "train" or present["train"] > 1]
    if spare and not present[needed]:
        choose = max if needed == "train" else min
        splits[choose(spare, key=sizes.__getitem__)] = needed


def _lots(
    groups: Sequence[str], attempts: Sequence[EpisodeSpan], recordings: Mapping[str, LogIdentity]
) -> dict[str, str]:
    """The order in which groups are drawn. A stand-in differs by home, so content decides."""
    starts = (f"{recordings[attempt.log_id].content} {attempt.start_ns}" for attempt in attempts)
    last = dict(sorted(zip(groups, starts, strict=True)))
    return {group: _hash(last[group] if STAND_IN.search(group) else group) for group in last}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
