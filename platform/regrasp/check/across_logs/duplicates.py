"""Recordings that are in the dataset twice, though their files differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.core.labels.kinds import is_of_clip
from regrasp.core.records import Episode, Finding, Severity
from regrasp.ingest.copies.sketch import SAME_RECORDING, Sketch, parse_sketch, shared_part

MOST_CANDIDATES = 4
MOST_OWNERS = 16
"""A hash in more episodes than this comes from a common motion, and is no sign of a copy."""
SPLIT_ORDER = {"train": 0, "validation": 1, "test": 2}


def find_duplicates(dataset: CheckedDataset) -> Iterator[Located]:
    """Episodes whose readings are also in another log: converted, trimmed or restamped.

    The copy that is kept is the one in training, else one that is no node's clip, else the longest,
    else the first recorded.
    """
    figures = dataset.curated.figures.select(["episode_id", "sketch", "noisy"])
    rows = figures.filter(pc.not_equal(figures["sketch"], "")).to_pydict()
    sketches = dict(zip(rows["episode_id"], map(parse_sketch, rows["sketch"]), strict=True))
    is_noisy = dict(zip(rows["episode_id"], rows["noisy"], strict=True))
    shared = _shared_hashes(sketches)
    episodes = [episode for episode in dataset.episodes.values() if episode.episode_id in shared]
    is_clip = {key: is_of_clip(dataset.labels[key]) for key in shared}
    episodes.sort(key=lambda own: (SPLIT_ORDER[own.split], is_clip[own.episode_id], -own.length_ns))
    owners: dict[int, list[int]] = defaultdict(list)
    for place, episode in enumerate(episodes):
        key = episode.episode_id
        votes = Counter(chain.from_iterable(owners[value] for value in shared[key]))
        voted = (episodes[other] for other, _ in votes.most_common())
        elsewhere = (other for other in voted if other.log_id != episode.log_id)
        shares = {
            other: shared_part(sketches[key], sketches[other.episode_id])
            for other in islice(elsewhere, MOST_CANDIDATES)
        }
        original = max(shares, key=lambda other: shares[other], default=None)
        if original and shares[original] >= SAME_RECORDING:
            finding = _describe(episode, original, shares[original], is_noisy[key])
            yield dataset.locate(key, finding)
            continue
        for value in shared[key]:
            if len(owners[value]) < MOST_OWNERS:
                owners[value].append(place)


def _shared_hashes(sketches: Mapping[str, Sketch]) -> dict[str, list[int]]:
    """Of each episode that has some, the hashes that another episode has too."""
    hashes = np.concatenate([np.empty(0, np.uint64), *sketches.values()])
    in_order = np.sort(hashes)
    repeated = in_order[1:][in_order[1:] == in_order[:-1]]
    is_shared = pc.is_in(hashes, pa.array(repeated)).to_numpy(zero_copy_only=False)
    episode_ids = list(sketches)
    places = np.arange(len(sketches)).repeat([len(sketch) for sketch in sketches.values()])
    shared = defaultdict(list)
    for place, value in zip(places[is_shared].tolist(), hashes[is_shared].tolist(), strict=True):
        shared[episode_ids[place]].append(value)
    return dict(shared)


def _describe(copy: Episode, original: Episode, share: float, is_noisy: bool) -> Finding:
    """Without sensor noise, equal readings may be a simulator's two runs of the same motion."""
    leaks = copy.split != original.split
    same_time = copy.start_ns <= original.end_ns and original.start_ns <= copy.end_ns
    severity: Severity = "error" if is_noisy and (leaks or same_time) else "warning"
    advice = "Remove one of the two."
    if leaks:
        apart = f"That log is in {original.split} and this one in {copy.split}"
        advice = f"{apart}, so held-out scores would be too high. {advice}"
    message = f"{share:.0%} of its readings are the same as in {original.log}. {advice}"
    return Finding("duplicate_log", severity, message, value=share)
