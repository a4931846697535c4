"""Recordings that are in the dataset twice, though their files differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice

import pyarrow.compute as pc

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.core.records import Episode, Finding, Severity
from regrasp.ingest.copies.sketch import SAME_RECORDING, parse_sketch, shared_part

MOST_CANDIDATES = 4
MOST_OWNERS = 16
"""A hash in more episodes than this is a motion that they all make, and tells nothing."""
SPLIT_ORDER = {"train": 0, "validation": 1, "test": 2}


def find_duplicates(dataset: CheckedDataset) -> Iterator[Located]:
    """Episodes whose readings are also in another log: converted, trimmed or restamped.

    The copy that is kept is the one in training, else the longest, else the first recorded.
    """
    rows = dataset.curated.figures.filter(pc.field("sketch") != "")
    sketches = {
        row["episode_id"]: (parse_sketch(row["sketch"]), row["noisy"])
        for row in rows.select(["episode_id", "sketch", "noisy"]).to_pylist()
    }
    episodes = [episode for episode in dataset.episodes.values() if episode.episode_id in sketches]
    episodes.sort(key=lambda each: (SPLIT_ORDER[each.split], each.start_ns - each.end_ns))
    owners: dict[int, list[int]] = defaultdict(list)
    for place, episode in enumerate(episodes):
        hashes, is_noisy = sketches[episode.episode_id]
        votes = Counter(chain.from_iterable(owners[each] for each in hashes.tolist()))
        voted = (episodes[other] for other, _ in votes.most_common())
        elsewhere = (other for other in voted if other.log_id != episode.log_id)
        shares = {
            other: shared_part(hashes, sketches[other.episode_id][0])
            for other in islice(elsewhere, MOST_CANDIDATES)
        }
        original = max(shares, key=lambda other: shares[other], default=None)
        if original and shares[original] >= SAME_RECORDING:
            finding = _describe(episode, original, shares[original], is_noisy)
            yield dataset.locate(episode.episode_id, finding)
            continue
        for each in hashes.tolist():
            if len(owners[each]) < MOST_OWNERS:
                owners[each].append(place)


def _describe(copy: Episode, original: Episode, share: float, is_noisy: bool) -> Finding:
    """Without sensor noise, equal readings may be a simulator's two runs of the same motion."""
    leaks = copy.split != original.split
    same_time = copy.start_ns <= original.end_ns and original.start_ns <= copy.end_ns
    severity: Severity = "error" if is_noisy and (leaks or same_time) else "warning"
    advice = "Remove one of the two."
    if leaks:
        advice = f"That is in {original.split} and this in {copy.split}: scores flatter. {advice}"
    message = f"{share:.0%} of its readings are the same as in {original.log}. {advice}"
    return Finding("duplicate_log", severity, message, value=share)
