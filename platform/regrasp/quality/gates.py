"""The rules about the release as a whole, which are checked once quarantine is settled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from regrasp.quality.dataset import Dataset
from regrasp.quality.rules import BETWEEN, Rule
from regrasp.records import Episode
from regrasp.units import NS_PER_S


def defect_rules(dataset: Dataset, errors: Mapping[str, list[str]]) -> Iterator[Rule]:
    """No episode is touched by an error."""
    reasons = [errors.get(episode_id, []) for episode_id in dataset.episodes]
    columns = {
        "episode_id": list(dataset.episodes),
        "errors": [len(each) for each in reasons],
        "first": [each[0] if each else "" for each in reasons],
    }
    yield Rule(
        "No episode has a finding of severity error.",
        pa.table(columns),
        BETWEEN,
        {"column": "errors", "max_value": 0},
        lambda row: str(row["first"]),
    )


def leakage_rules(dataset: Dataset, errors: Mapping[str, list[str]]) -> Iterator[Rule]:
    """Among the episodes that are kept, the splits share no group and no stretch of a log."""
    splits: dict[str, set[str]] = defaultdict(set)
    overlaps = []
    for episodes in dataset.episodes_of_log.values():
        kept = [episode for episode in episodes if episode.episode_id not in errors]
        for episode in kept:
            splits[episode.group].add(episode.split)
        overlaps += [
            {"episode_id": episode.episode_id, "value": shared_ns / NS_PER_S}
            for episode, shared_ns in _shared_with_other_splits(kept)
        ]
    groups = [
        {"group": group, "value": len(names), "splits": " and ".join(sorted(names))}
        for group, names in sorted(splits.items())
    ]
    yield Rule(
        "Each group is in one split.",
        pa.Table.from_pylist(groups),
        BETWEEN,
        {"column": "value", "max_value": 1},
        lambda row: (
            f'Group "{row["group"]}" is in {row["splits"]}, so held-out scores would flatter. '
            "Give its logs the same `split` label, or none."
        ),
        "leakage",
        blocking=True,
    )
    yield Rule(
        "Episodes of different splits share no recorded time.",
        pa.Table.from_pylist(overlaps),
        BETWEEN,
        {"column": "value", "max_value": 0},
        lambda row: (
            f"{row['value']:.3g} s of the episode are also in an episode of another split. "
            "Put the two in one group, or cut them apart."
        ),
        "leakage",
        blocking=True,
    )


def _shared_with_other_splits(episodes: Iterable[Episode]) -> Iterator[tuple[Episode, int]]:
    """Each of a log's episodes in order, with its nanoseconds in earlier ones of another split."""
    reach_ns: dict[str, int] = {}
    for episode in episodes:
        others = [end_ns for split, end_ns in reach_ns.items() if split != episode.split]
        shared_until_ns = min(max(others, default=episode.start_ns), episode.end_ns)
        yield episode, max(shared_until_ns - episode.start_ns, 0)
        reach_ns[episode.split] = max(episode.end_ns, reach_ns.get(episode.split, episode.end_ns))


def retention_rules(dataset: Dataset, errors: Mapping[str, list[str]]) -> Iterator[Rule]:
    """So many defects that most episodes are lost point to the set-up or the profile."""
    most = dataset.profile.checks.most_quarantined
    total = len(dataset.episodes)
    yield Rule(
        f"At most {most:.0%} of the episodes are quarantined.",
        pa.table({"share": [len(errors) / total] if total else []}),
        BETWEEN,
        {"column": "share", "max_value": most},
        lambda _: (
            f"{len(errors)} of {total} episodes are quarantined, more than {most:.0%}. Mend the "
            "cause, lower its `checks.severity`, or raise `checks.most_quarantined`."
        ),
        blocking=True,
    )
