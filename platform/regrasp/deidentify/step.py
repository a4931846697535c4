"""De-identify raw frames. This writes the only media that the lake holds."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow.compute as pc

from regrasp.core.records import Finding, Frame, Log
from regrasp.core.roles import MEDIA_ROLES, Role
from regrasp.core.watchdog import as_progress
from regrasp.deidentify.lineage import Applied
from regrasp.deidentify.redact import fingerprint, redact_log
from regrasp.deidentify.shares import MaskedShares
from regrasp.engine.data import RAW_LOG, Arrival, Records, Source, not_in_the_key
from regrasp.engine.step import Step
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.ingest.decode import DECODE
from regrasp.ingest.reader import read, read_frames
from regrasp.ingest.scan import log_source
from regrasp.privacy.waveforms import Waveform
from regrasp.profile.schema import Profile
from regrasp.storage.tables import FINDINGS, LABELS, MEDIA, SAMPLES, STREAMS

MASKING = Records("masking", Applied)
SHARES = Records("masked_shares", MaskedShares)
PRIVACY = Source("privacy", lambda run: run.profile.privacy, fingerprint)
# Masks are costly, and the stored samples change whenever these settings change a frame.
READING = Source("reading", lambda run: run.profile.logs, not_in_the_key)


def _with_media(task: DatasetTask[Profile]) -> dict[str, dict[str, Role]]:
    """The logs that have media, each with the roles of those streams."""
    streams = task.rows(STREAMS).filter(pc.field("count") > 0)
    held = pc.unique(streams["stream"]).to_pylist()
    stated = {name: role for name in held if (role := task.settings.stream(name).role)}
    may_be = pc.field("role").isin(list(MEDIA_ROLES))
    if stated:
        may_be |= pc.field("stream").isin(list(stated))
    streams = streams.filter(may_be)
    media: defaultdict[str, dict[str, Role]] = defaultdict(dict)
    for row in streams.select(["log_id", "stream", "role"]).to_pylist():
        if (role := stated.get(row["stream"], Role(row["role"]))) in MEDIA_ROLES:
            media[row["log_id"]][row["stream"]] = role
    return media


def _deidentify(task: LogTask[None]) -> None:
    source, reading, as_read = log_source(task.arrival), task.get(READING), task.log()

    def frames(stream: str) -> Iterator[Frame]:
        """Numbers are a media stream only where the profile calls them sound."""
        if as_read.roles[stream] in MEDIA_ROLES:
            return as_progress(read_frames(source, stream, reading))
        waveform = Waveform.of(read(source, reading).streams[stream])
        return waveform.frames() if waveform else iter(())

    log = _with_only(as_read, task.argument)
    redaction = redact_log(log, frames, task.get(PRIVACY), partial(task.write, MEDIA))
    task.write(LABELS, redaction.labels)
    task.write(FINDINGS, [_without_paths(found, task.arrival) for found in redaction.findings])
    task.write(MASKING, redaction.applied)
    task.write(SHARES, redaction.shares)


DEIDENTIFY = Step(
    "deidentify",
    version=3,
    asset="redacted_media",
    description="Frames with faces, text and plates masked. If masking fails, there are none.",
    reads=(RAW_LOG, SAMPLES, STREAMS, FINDINGS.of(DECODE.name), PRIVACY, READING),
    writes=(MEDIA, LABELS, FINDINGS, MASKING, SHARES),
    select=_with_media,
    work=_deidentify,
    on_failure=Finding(
        "no_media", "warning", "The log has no media, as it could not be de-identified."
    ),
    retries_failures=True,
)


def _without_paths(finding: Finding, arrival: Arrival) -> Finding:
    """A reader's error names the raw file, and a path may say who recorded it."""
    if finding.kind != "no_media":
        return finding
    names = {arrival.name, *arrival.files, *(path.name for path in arrival.paths)}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    message = re.sub(rf"(?<!\S)(?:{longest_first})(?=:)", "The log's file", finding.message)
    return replace(finding, message=message)


def _with_only(log: Log, media: dict[str, Role]) -> Log:
    """With these as its media streams. Any other that the reader took for one is left out."""
    others = {
        name: Role.IGNORE if role in MEDIA_ROLES else role for name, role in log.roles.items()
    }
    return replace(log, roles=others | media)
