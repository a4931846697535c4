"""Streams and channels that most logs have and some lack, and rates that fall short."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.check.dataset import FEWEST_FOR_A_RATE, CheckedDataset, Located, split_by
from regrasp.check.log import is_allowed
from regrasp.core.errors import name_some
from regrasp.core.records import Finding, Severity
from regrasp.core.roles import MEDIA_ROLES, Quantity, Role, quantity_of
from regrasp.ingest.media.formats import is_cameras_sound
from regrasp.ingest.media.recordings import MEDIA_FORMAT
from regrasp.profile.streams import StreamSettings

USUAL_SHARE = 0.6
EXPECTED_SHARE = 0.75
SENSORS = MEDIA_ROLES | {Role.JOINTS, Role.WRENCH, Role.TACTILE, Role.IMU, Role.FOOT_CONTACT}
EVENT_DRIVEN = (Role.TEXT, Role.STATE, Role.IGNORE)
FEWEST_EPISODES = 3
STEADY_RATE = 0.1


def find_missing_streams(dataset: CheckedDataset) -> Iterator[Located]:
    """Streams and channels that a log lacks. A required stream is left to the `schema` suite."""
    logs, streams = dataset.curated.logs, dataset.curated.streams
    findings = dataset.curated.findings.filter(pc.field("kind") == "withheld")
    # A withheld stream was recorded, and its own finding says why it is not stored.
    withheld = {(row["log_id"], row["stream"]) for row in findings.to_pylist()}
    for rows in split_by(streams.filter(pc.greater(streams["count"], 0)), "stream"):
        stream, share = rows["stream"][0].as_py(), len(rows) / len(logs)
        role = dataset.profile.stream(stream).role or Role(rows["role"][-1].as_py())
        if role in EVENT_DRIVEN or share < USUAL_SHARE:
            continue
        lacking = _lacking_channels(rows)
        is_affected = pc.is_in(logs["log_id"], pa.array(list(lacking), pa.string()))
        if not dataset.profile.stream(stream).required:
            is_affected = pc.or_(is_affected, pc.invert(pc.is_in(logs["log_id"], rows["log_id"])))
        for log in logs.filter(is_affected).to_pylist():
            log_id, span = log["log_id"], (log["start_ns"], log["end_ns"])
            if (log_id, stream) in withheld:
                continue
            if channels := lacking.get(log_id):
                kind = "calibration" if role is Role.TF else "missing_stream"
                message = (
                    f"It lacks {name_some(channels)}, which most logs have. "
                    "Look for a renamed or unplugged part."
                )
                settings = dataset.profile.stream(stream)
                is_vital = any(_is_vital(stream, role, name, settings) for name in channels)
                severity: Severity = "error" if is_vital else "warning"
                yield log_id, Finding(kind, severity, message, stream, *span, len(channels))
            else:
                is_sound_track = log["format"] == MEDIA_FORMAT and is_cameras_sound(stream)
                is_expected = role in SENSORS and share >= EXPECTED_SHARE and not is_sound_track
                severity = "error" if is_expected else "warning"
                message = (
                    f"No message on {stream}, which {len(rows)} of {len(logs)} logs have. "
                    "Look at whether its driver ran, and whether the recorder listed it."
                )
                yield log_id, Finding("missing_stream", severity, message, stream, *span, share)


def _is_vital(stream: str, role: Role, channel: str, settings: StreamSettings) -> bool:
    """Whether it is an axis of a force or inertial sensor. Tables lack a column that is empty."""
    quantity = quantity_of(stream, settings.role_of(channel) or role, channel)
    return quantity in (Quantity.FORCE, Quantity.INERTIAL) and is_allowed(channel, settings)


def _lacking_channels(rows: pa.Table) -> dict[str, list[str]]:
    """Of one stream's rows: the usual channels that a log lacks, by the id of each such log."""
    channels = rows["channels"].combine_chunks()
    names = channels.flatten()
    distinct, counts = names.value_counts().flatten()
    usual = distinct.filter(counts.to_numpy() >= USUAL_SHARE * len(rows))
    holders = channels.value_parent_indices().filter(pc.is_in(names, usual)).to_numpy()
    incomplete = rows.filter(np.bincount(holders, minlength=len(rows)) < len(usual)).to_pylist()
    expected = set(usual.to_pylist())
    return {row["log_id"]: sorted(expected.difference(row["channels"])) for row in incomplete}


def find_slow_streams(dataset: CheckedDataset) -> Iterator[Located]:
    """Episodes in which a stream falls short of the rate that it keeps in most others."""
    is_measured = (pc.field("count") >= FEWEST_FOR_A_RATE) & pc.field("rate_hz").is_valid()
    for rows in split_by(dataset.stream_figures.filter(is_measured), "stream"):
        stream, rates = rows["stream"][0].as_py(), rows["rate_hz"].to_numpy()
        if len(rates) < FEWEST_EPISODES or dataset.profile.stream(stream).rate_hz:
            continue
        usual_hz = np.median(rates)
        shares = rates / usual_hz
        if np.mean(np.abs(shares - 1) < STEADY_RATE) < USUAL_SHARE:
            continue
        for index in np.flatnonzero(shares < 1 - dataset.profile.checks.rate_tolerance):
            message = (
                f"It runs at {rates[index]:.3g} Hz, and at {usual_hz:.3g} Hz in most episodes. "
                "Look at the driver's settings and the recorder's load."
            )
            finding = Finding("gap", "warning", message, stream, value=float(rates[index]))
            yield dataset.locate(rows["episode_id"][index].as_py(), finding)
