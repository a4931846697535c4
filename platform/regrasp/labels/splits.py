"""Hold whole groups out. What was released keeps its split, and what was trained on stays so."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

from regrasp.labels.grouping import (
    ID_DIGITS,
    Attempt,
    Grouping,
    Recording,
    choose_grouping,
    group_attempts,
    joins_neighbours,
)
from regrasp.labels.grouping import WALL_CLOCK_NS as WALL_CLOCK_NS
from regrasp.labels.grouping import day_of as day_of
from regrasp.profile.split import SplitSettings
from regrasp.records import Episode, Split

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
        for each in sorted(episodes, key=lambda episode: episode.start_ns):
            own = stretches[each.log_id]
            start_ns = own.pop()[0] if own and own[-1][2] == each.split else each.start_ns
            own.append((start_ns, each.end_ns, each.split))
        return replace(self, stretches={**self.stretches, **stretches})

    def past_of(self, attempt: Attempt, twins: Collection[str]) -> set[Split]:
        """The splits that an attempt's seconds were in, in its own log or else in a copy of it."""
        known = [attempt.log_id] if attempt.log_id in self.stretches else twins
        stretches = [each for log_id in known for each in self.stretches.get(log_id, ())]
        middle_ns = (attempt.start_ns + attempt.end_ns) // 2
        same_time = {split for start, end, split in stretches if start <= middle_ns <= end}
        return same_time or {split for _, _, split in stretches}


def assign_splits(
    attempts: Sequence[Attempt],
    recordings: Mapping[str, Recording],
    settings: SplitSettings,
    earlier: Assignments,
) -> tuple[list[Episode], Assignments]:
    """Make each attempt an episode with a group and a split. A `split` label always holds."""
    grouping = settings.by or choose_grouping(attempts, at_least=earlier.grouping)
    joins = joins_neighbours(attempts, grouping, settings.by)
    groups = group_attempts(
        attempts, recordings, grouping, earlier.stretches, joins_neighbours=joins
    )
    stated = {group: each.split for group, each in zip(groups, attempts, strict=True) if each.split}
    pasts: defaultdict[str, set[Split]] = defaultdict(set)
    for group, each in zip(groups, attempts, strict=True):
        if group not in earlier.splits and group not in stated:
            pasts[group] |= earlier.past_of(each, recordings[each.log_id].twins)
    inherited = _inherit(pasts, {each.group for each in attempts})
    splits = _fill({**earlier.splits, **inherited, **stated}, Counter(groups), settings, pasts)
    episodes = [
        Episode(
            episode_id=episode_id_of(each.log_id, each.start_ns, each.end_ns),
            log_id=each.log_id,
            log=recordings[each.log_id].name,
            start_ns=each.start_ns,
            end_ns=each.end_ns,
            group=group,
            split=each.split or splits[group],
        )
        for group, each in zip(groups, attempts, strict=True)
    ]
    return episodes, replace(earlier.including(episodes), grouping=grouping, splits=splits)


def episode_id_of(log_id: str, start_ns: int, end_ns: int) -> str:
    return _hash(f"{log_id}:{start_ns}:{end_ns}")[:ID_DIGITS]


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
) -> dict[str, Split]:
    """Give each new group a held-out split that it brings nearer its share, else `train`."""
    splits = dict(known)
    new = sorted(sizes.keys() - known.keys(), key=_hash)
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
    mixed = sorted((group for group, past in pasts.items() if len(past) > 1), key=_hash)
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


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
