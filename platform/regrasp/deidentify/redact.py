"""Turns a log's raw media into the only media that are stored."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from regrasp.core.errors import RegraspError, list_choices
from regrasp.core.records import Finding, Frame, Label, Log
from regrasp.core.roles import MEDIA_ROLES, Role
from regrasp.deidentify.large_masks import large_masks
from regrasp.deidentify.lineage import Applied, describe
from regrasp.deidentify.shares import MaskedShares
from regrasp.deidentify.weights import DetectorError, detector_hashes
from regrasp.profile.privacy import PrivacySettings, is_listed
from regrasp.storage.outages import is_outage, may_pass

CAMERA_ROLES = (Role.RGB, Role.THERMAL)
STREAM_ERRORS = (RegraspError, ValueError, TypeError, LookupError, ArithmeticError)
"""What frames raise that are damaged, or are not what their role says."""


@dataclass(frozen=True)
class Redaction:
    """What de-identifying a log found, and what it did to each stream."""

    labels: tuple[Label, ...] = ()
    findings: tuple[Finding, ...] = ()
    applied: tuple[Applied, ...] = ()
    shares: tuple[MaskedShares, ...] = ()


def fingerprint(settings: PrivacySettings) -> str:
    """A hash of all that decides the stored media, raw frames aside. It downloads nothing."""
    decisive = json.dumps([describe(settings), detector_hashes(settings)])
    return hashlib.sha256(decisive.encode()).hexdigest()


def redact_log(
    log: Log,
    frames: Callable[[str], Iterator[Frame]],
    settings: PrivacySettings,
    write: Callable[[pa.Table], None],
) -> Redaction:
    """Mask every media stream, and hand it to `write` in rows of `media.MEDIA`.

    `frames` reads a stream's raw content, and may be called more than once. A stream that cannot
    be read or masked is left out alone, with a finding. If a detector is missing or fails, or the
    machine does, this raises, and the caller discards the rows written so far and tries again.
    """
    streams = sorted(name for name in log.streams if log.roles[name] in MEDIA_ROLES)
    if not streams:
        return Redaction()
    from regrasp.deidentify.streams import Redactor

    redactor = Redactor(log, frames, settings, write)
    methods = {**dict.fromkeys(CAMERA_ROLES, redactor.camera), Role.AUDIO: redactor.audio}
    applied, lost = [], []
    for name in sorted(streams, key=lambda name: log.roles[name] not in CAMERA_ROLES):
        try:
            applied.append(methods.get(log.roles[name], redactor.geometry)(name))
        except STREAM_ERRORS as error:
            if isinstance(error, DetectorError) or is_outage(error) or may_pass(error):
                raise
            message = f"{name} has no media, as it could not be de-identified. {error}"
            lost.append(Finding("no_media", "warning", message, name))
    large = filter(None, (large_masks(shares, settings) for shares in redactor.shares))
    findings = (*lost, *_unused_settings(streams, settings), *large)
    return Redaction(tuple(redactor.labels), findings, tuple(applied), tuple(redactor.shares))


def _unused_settings(streams: list[str], settings: PrivacySettings) -> Iterator[Finding]:
    """A misspelt camera would otherwise leave its zone unmasked in silence."""
    for key in ("zones", "no_people", "registered"):
        for pattern in getattr(settings, key):
            if not any(is_listed(name, [pattern]) for name in streams):
                message = (
                    f'[privacy] {key} names "{pattern}", which this log lacks, so it had no '
                    f"effect. It has: {list_choices(pattern, streams)}."
                )
                yield Finding("privacy", "warning", message)
