"""Streams and channels that most logs have and some lack, and rates that fall short."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.check.figures import FEWEST_FOR_A_RATE
from regrasp.core.errors import name_some
from regrasp.core.records import Finding, Severity
from regrasp.core.roles import MEDIA_ROLES, Role

USUAL_SHARE = 0.6
EXPECTED_SHARE = 0.75
SENSORS = MEDIA_ROLES | {Role.JOINTS, Role.WRENCH, Role.TACTILE, Role.IMU, Role.FOOT_CONTACT}
SPOKEN_ON_EVENTS = (Role.TEXT, Role.STATE, Role.IGNORE)
FEWEST_EPISODES = 3
STEADY_RATE = 0.1


def find_missing_streams(dataset: CheckedDataset) -> Iterator[Located]:
    """What a log lacks of the others. A stream that the profile requires is left to its suite."""
    logs = {row["log_id"]: row for row in dataset.curated.logs.to_pylist()}
    channels: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)
    roles: dict[str, Role] = {}
    for row in dataset.curated.streams.filter(pc.field("count") > 0).to_pylist():
        channels[row["stream"]][row["log_id"]] = frozenset(row["channels"])
        roles[row["stream"]] = dataset.profile.stream(row["stream"]).role or Role(row["role"])
    findings = dataset.curated.findings.filter(pc.field("kind") == "withheld")
    withheld = {(row["log_id"], row["stream"]) for row in findings.to_pylist()}
    for stream, in_log in sorted(channels.items()):
        share = len(in_log) / len(logs)
        if roles[stream] in SPOKEN_ON_EVENTS or share < USUAL_SHARE:
            continue
        counts = Counter(channel for names in in_log.values() for channel in names)
        usual = {channel for channel, count in counts.items() if count >= USUAL_SHARE * len(in_log)}
        for log_id, log in logs.items():
            if (log_id, stream) in withheld:
                continue  # It was recorded, and its own finding says why it is not stored.
            span = log["start_ns"], log["end_ns"]
            if log_id not in in_log and not dataset.profile.stream(stream).required:
                is_expected = roles[stream] in SENSORS and share >= EXPECTED_SHARE
                severity: Severity = "error" if is_expected else "warning"
                message = (
                    f"No message on {stream}, which {len(in_log)} of {len(logs)} logs have. "
                    "Look at whether its driver ran, and whether the recorder listed it."
                )
                yield log_id, Finding("missing_stream", severity, message, stream, *span, share)
            elif lacking := sorted(usual - in_log.get(log_id, usual)):
                kind = "calibration" if roles[stream] is Role.TF else "missing_stream"
                message = (
                    f"It lacks {name_some(lacking)}, which most logs have. "
                    "Look for a renamed or unplugged part."
                )
                yield log_id, Finding(kind, "warning", message, stream, *span, len(lacking))


def find_slow_streams(dataset: CheckedDataset) -> Iterator[Located]:
    """Episodes in which a stream falls short of the rate that it keeps in most others."""
    is_measured = (pc.field("count") >= FEWEST_FOR_A_RATE) & pc.field("rate_hz").is_valid()
    groups = (
        dataset.stream_figures.filter(is_measured)
        .group_by("stream", use_threads=False)
        .aggregate([("episode_id", "list"), ("rate_hz", "list")])
    )
    for stream, episode_ids, rates in zip(*groups.to_pydict().values(), strict=True):
        if len(rates) < FEWEST_EPISODES or dataset.profile.stream(stream).rate_hz:
            continue
        usual_hz = np.median(rates)
        shares = np.array(rates) / usual_hz
        if np.mean(np.abs(shares - 1) < STEADY_RATE) < USUAL_SHARE:
            continue
        for index in np.flatnonzero(shares < 1 - dataset.profile.checks.rate_tolerance):
            message = (
                f"It runs at {rates[index]:.3g} Hz, and at {usual_hz:.3g} Hz in most episodes. "
                "Look at the driver's settings and the recorder's load."
            )
            yield dataset.locate(
                episode_ids[index], Finding("gap", "warning", message, stream, value=rates[index])
            )
