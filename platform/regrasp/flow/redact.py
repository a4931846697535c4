"""De-identify raw frames. This writes the only media that the lake holds."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from regrasp.core.records import Frame
from regrasp.core.roles import MEDIA_ROLES, Role
from regrasp.deidentify.redact import fingerprint, redact_log
from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, Tally, run_step
from regrasp.ingest.reader import read, read_frames
from regrasp.privacy.waveforms import Waveform
from regrasp.profile.schema import Profile
from regrasp.storage.files import LogWriter
from regrasp.storage.samples import read_log

REDACT = Step(
    "redact",
    version=2,
    activity="De-identifying",
    upstream=("ingest",),
    reads_raw_log=True,
    retries_failures=True,
)


def redact(state: State) -> Tally:
    """Store the media of each log that has any. A log on which this fails is left with none."""
    profile = state.profile
    media: defaultdict[str, dict[str, Role]] = defaultdict(dict)
    for stream in state.read("streams", state.passed("cut")).drop_columns("channels").to_pylist():
        role = profile.roles.get(stream["stream"], Role(stream["role"]))
        if role in MEDIA_ROLES and stream["count"]:
            media[stream["log_id"]][stream["stream"]] = role
    detectors = fingerprint(profile.privacy) if media else None
    inputs = {log_id: (roles, detectors) for log_id, roles in media.items()}
    return run_step(state, REDACT, inputs, partial(_redact, profile))


def _redact(profile: Profile, job: Job, writer: LogWriter) -> dict[str, Any]:
    source = job.arrival.source
    as_read = read_log(job.lake, job.files, source.name, source.format)

    def frames(stream: str) -> Iterator[Frame]:
        """Numbers are a media stream only where the profile calls them sound."""
        if as_read.roles[stream] in MEDIA_ROLES:
            return read_frames(source, stream, profile.logs)
        waveform = Waveform.of(read(source, profile.logs).streams[stream])
        return waveform.frames() if waveform else iter(())

    log = profile.assign_roles(as_read)
    redaction = redact_log(log, frames, profile.privacy, partial(writer.write, "media"))
    writer.write_records("labels", redaction.labels)
    writer.write_records("findings", redaction.findings)
    return {"lineage": [asdict(applied) for applied in redaction.applied]}
