"""Group episodes, and hold whole groups out. A group keeps its split for good."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from regrasp.profile.split import SplitSettings
from regrasp.records import Episode, Split
from regrasp.units import NS_PER_S

Grouping = Literal["day", "log", "time"]

ENOUGH_GROUPS = 5
TIME_BLOCKS_PER_LOG = 10
ID_DIGITS = 16
# A clock that reads earlier than this counts from boot or from the start of a simulation.
WALL_CLOCK_NS = int(datetime(2001, 1, 1, tzinfo=UTC).timestamp()) * NS_PER_S


@dataclass(frozen=True)
class Attempt:
    """A span that was cut from a log, with the group and split that its labels state, if any."""

    log_id: str
    start_ns: int
    end_ns: int
    group: str | None = None
    split: Split | None = None


@dataclass(frozen=True)
class Assignments:
    """What earlier runs decided."""

    grouping: Grouping | None = None
    splits: Mapping[str, Split] = field(default_factory=dict)


def assign_splits(
    attempts: Sequence[Attempt],
    names: Mapping[str, str],
    settings: SplitSettings,
    earlier: Assignments,
) -> tuple[list[Episode], Assignments]:
    """Make each attempt an episode with a group and a split. A `split` label always holds."""
    grouping = settings.by or earlier.grouping or _choose_grouping(attempts)
    groups = _groups(attempts, grouping)
    stated = {group: each.split for group, each in zip(groups, attempts, strict=True) if each.split}
    splits = _fill({**earlier.splits, **stated}, Counter(groups), settings)
    episodes = [
        Episode(
            episode_id=_hash(f"{each.log_id}:{each.start_ns}:{each.end_ns}")[:ID_DIGITS],
            log_id=each.log_id,
            log=names[each.log_id],
            start_ns=each.start_ns,
            end_ns=each.end_ns,
            group=group,
            split=each.split or splits[group],
        )
        for group, each in zip(groups, attempts, strict=True)
    ]
    return episodes, Assignments(grouping, splits)


def day_of(time_ns: int) -> str:
    """The date in UTC, as 2026-01-31."""
    return datetime.fromtimestamp(time_ns // NS_PER_S, UTC).date().isoformat()


def _choose_grouping(attempts: Sequence[Attempt]) -> Grouping:
    """The coarsest grouping that gives enough groups: scores on another day flatter least."""
    days = {day_of(each.start_ns) for each in attempts if each.start_ns >= WALL_CLOCK_NS}
    if len(days) >= ENOUGH_GROUPS:
        return "day"
    return "log" if len({each.log_id for each in attempts}) >= ENOUGH_GROUPS else "time"


def _groups(attempts: Sequence[Attempt], grouping: Grouping) -> list[str]:
    """Each attempt's group. Those of one log are given in order of time."""
    per_log = Counter(each.log_id for each in attempts)
    seen: defaultdict[str, int] = defaultdict(int)
    groups = []
    for each in attempts:
        log = f"log-{each.log_id[:ID_DIGITS]}"
        block = seen[each.log_id] * TIME_BLOCKS_PER_LOG // per_log[each.log_id]
        seen[each.log_id] += 1
        if each.group:
            groups.append(each.group)
        elif each.split:
            # The user has drawn the line, so no guessed group may reach across it.
            groups.append(f"{log}-{each.split}")
        elif grouping == "time":
            groups.append(f"{log}-block-{block}")
        elif grouping == "day" and each.start_ns >= WALL_CLOCK_NS:
            groups.append(day_of(each.start_ns))
        else:
            groups.append(log)
    return groups


def _fill(
    known: Mapping[str, Split], sizes: Counter[str], settings: SplitSettings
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
    for needed in ("train", "test") if settings.test else ("train",):
        _ensure_one(needed, splits, new, sizes)
    return splits


def _ensure_one(
    needed: Split, splits: dict[str, Split], new: Sequence[str], sizes: Counter[str]
) -> None:
    """If a split has no group, move a new one there, but never the last training group."""
    present = Counter(splits[group] for group in sizes)
    spare = [group for group in new if splits[group] != "train" or present["train"] > 1]
    if spare and not present[needed]:
        choose = max if needed == "train" else min
        splits[choose(spare, key=sizes.__getitem__)] = needed


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
