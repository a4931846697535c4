"""The expectations on the release as a whole, which are validated once quarantine is settled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from regrasp.check.dataset import CheckedDataset
from regrasp.check.leakage import find_leaks, shared_with_other_splits
from regrasp.check.suites import BETWEEN, SuiteRule
from regrasp.core.records import Episode
from regrasp.core.units import NS_PER_S


@dataclass(frozen=True)
class Quarantine:
    """The errors that touch each episode, by its id. An episode without any is kept."""

    dataset: CheckedDataset
    errors: Mapping[str, list[str]]
    defects: Mapping[str, list[str]]
    """The errors that checks found, without those of the suites."""

    @cached_property
    def kept(self) -> list[Episode]:
        episodes = self.dataset.episodes.values()
        return [episode for episode in episodes if episode.episode_id not in self.errors]

    @cached_property
    def leaks(self) -> dict[str, str]:
        """The kept episodes that leak from one split into another, with the reason, by id."""
        dataset, by = self.dataset, self.dataset.profile.split.by
        return find_leaks(self.kept, dataset.labels, dataset.curated.twins, by)


def defect_rules(quarantine: Quarantine) -> Iterator[SuiteRule]:
    """No check found an error in any episode."""
    episode_ids, defects = list(quarantine.dataset.episodes), quarantine.defects
    counts = [len(defects.get(episode_id, ())) for episode_id in episode_ids]
    yield SuiteRule(
        "No episode has a finding of severity error.",
        pa.table({"episode_id": episode_ids, "errors": counts}),
        BETWEEN,
        {"column": "errors", "max_value": 0},
        lambda row: defects[row["episode_id"]][0],
    )


def leakage_rules(quarantine: Quarantine) -> Iterator[SuiteRule]:
    """Among the episodes that are kept, the splits share no group, recording, time or day."""
    splits: dict[str, set[str]] = defaultdict(set)
    for episode in quarantine.kept:
        splits[episode.group].add(episode.split)
    groups = sorted(splits)
    yield SuiteRule(
        "Each group is in one split.",
        pa.table({"group": groups, "value": [len(splits[group]) for group in groups]}),
        BETWEEN,
        {"column": "value", "max_value": 1},
        lambda row: (
            f'Group "{row["group"]}" is in {" and ".join(sorted(splits[row["group"]]))}, so '
            "held-out scores would be too high. Give its logs the same `split` label, or none."
        ),
        "leakage",
        blocking=True,
    )
    shared_s = {
        episode.episode_id: shared_ns / NS_PER_S
        for episode, shared_ns in shared_with_other_splits(quarantine.kept)
    }
    leaks = [int(episode_id in quarantine.leaks) for episode_id in shared_s]
    columns = {"episode_id": list(shared_s), "value": list(shared_s.values()), "leaks": leaks}
    episodes = pa.table(columns)
    yield SuiteRule(
        "Episodes of different splits share no recorded time.",
        episodes,
        BETWEEN,
        {"column": "value", "max_value": 0},
        lambda row: (
            f"{row['value']:.3g} s of the episode are also in an episode of another split. "
            "Put the two in one group, or cut them apart."
        ),
        "leakage",
        blocking=True,
    )
    yield SuiteRule(
        "No recording, no moment of one robot and no day without groups is in two splits.",
        episodes,
        BETWEEN,
        {"column": "leaks", "max_value": 0},
        lambda row: quarantine.leaks[row["episode_id"]],
        blocking=True,
    )


def retention_rules(quarantine: Quarantine) -> Iterator[SuiteRule]:
    """If most episodes are quarantined, the set-up or the profile is probably at fault."""
    most = quarantine.dataset.profile.checks.most_quarantined
    lost, total = len(quarantine.errors), len(quarantine.dataset.episodes)
    yield SuiteRule(
        f"At most {most:.0%} of the episodes are quarantined.",
        pa.table({"share": [lost / total] if total else []}),
        BETWEEN,
        {"column": "share", "max_value": most},
        lambda _: (
            f"{lost} of {total} episodes are quarantined, more than {most:.0%}. Mend the "
            "cause, lower its `checks.severity`, or raise `checks.most_quarantined`."
        ),
        blocking=True,
    )
