"""The rules about the release as a whole, which are checked once quarantine is settled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import pyarrow as pa

from regrasp.check.dataset import CheckedDataset
from regrasp.check.leakage import find_leaks, shared_with_other_splits
from regrasp.check.rules import BETWEEN, SuiteRule
from regrasp.core.records import Episode
from regrasp.core.units import NS_PER_S


def defect_rules(dataset: CheckedDataset, errors: Mapping[str, list[str]]) -> Iterator[SuiteRule]:
    """No episode is touched by an error."""
    reasons = [errors.get(episode_id, []) for episode_id in dataset.episodes]
    columns = {
        "episode_id": list(dataset.episodes),
        "errors": [len(each) for each in reasons],
        "first": [each[0] if each else "" for each in reasons],
    }
    yield SuiteRule(
        "No episode has a finding of severity error.",
        pa.table(columns),
        BETWEEN,
        {"column": "errors", "max_value": 0},
        lambda row: str(row["first"]),
    )


def leaks_among_kept(dataset: CheckedDataset, errors: Mapping[str, list[str]]) -> dict[str, str]:
    """Why each of the kept episodes that ties two splits together should go, by its id."""
    kept = _kept(dataset, errors)
    return find_leaks(kept, dataset.labels, dataset.curated.twins, dataset.profile.split.by)


def leakage_rules(dataset: CheckedDataset, errors: Mapping[str, list[str]]) -> Iterator[SuiteRule]:
    """Among the episodes that are kept, the splits share no group, recording, time or day."""
    kept = _kept(dataset, errors)
    splits: dict[str, set[str]] = defaultdict(set)
    for episode in kept:
        splits[episode.group].add(episode.split)
    overlaps = [
        {"episode_id": episode.episode_id, "value": shared_ns / NS_PER_S}
        for episode, shared_ns in shared_with_other_splits(kept)
    ]
    groups = [
        {"group": group, "value": len(names), "splits": " and ".join(sorted(names))}
        for group, names in sorted(splits.items())
    ]
    yield SuiteRule(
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
    yield SuiteRule(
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
    leaks = leaks_among_kept(dataset, errors)
    rows = [
        {"episode_id": key, "value": int(key in leaks), "reason": leaks.get(key, "")}
        for key in (episode.episode_id for episode in kept)
    ]
    yield SuiteRule(
        "No recording, no moment of one robot and no day without groups is in two splits.",
        pa.Table.from_pylist(rows),
        BETWEEN,
        {"column": "value", "max_value": 0},
        lambda row: str(row["reason"]),
        blocking=True,
    )


def _kept(dataset: CheckedDataset, errors: Mapping[str, list[str]]) -> list[Episode]:
    return [each for episode_id, each in dataset.episodes.items() if episode_id not in errors]


def retention_rules(
    dataset: CheckedDataset, errors: Mapping[str, list[str]]
) -> Iterator[SuiteRule]:
    """So many defects that most episodes are lost point to the set-up or the profile."""
    most = dataset.profile.checks.most_quarantined
    total = len(dataset.episodes)
    yield SuiteRule(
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
