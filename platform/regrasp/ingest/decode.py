"""Decode raw logs into the lake, without what is personal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from regrasp.core.errors import UnreadableLogError
from regrasp.core.journal import Event
from regrasp.core.records import CodeOrigin, Finding, Log
from regrasp.engine.data import RAW_LOG, SECRET, Records, Source, not_in_the_key
from regrasp.engine.results import ONLY_A_JOURNAL
from regrasp.engine.step import Step
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.ingest.bans import bans, refuse_erased
from regrasp.ingest.copies.history import SIGNATURES
from regrasp.ingest.copies.signature import signature_of
from regrasp.ingest.formats import FORMATS
from regrasp.ingest.journal.reading import has_readings, read_journal, reviewers_in, scrub_events
from regrasp.ingest.journal.step import JOURNALS
from regrasp.ingest.reader import read
from regrasp.ingest.scan import log_source
from regrasp.ingest.stored_names import PEOPLE_IN_LOGS
from regrasp.privacy.microphones import with_bands
from regrasp.privacy.screen import PRIVATE_ROLES, SCREENING_ROLES, screen, unless_empty
from regrasp.privacy.scrub import Stated, people_in, scrub
from regrasp.profile.privacy import PrivacySettings
from regrasp.profile.schema import Profile
from regrasp.profile.streams import StreamSettings
from regrasp.storage.files import read_files
from regrasp.storage.receipts import Receipt
from regrasp.storage.rows import as_records
from regrasp.storage.samples import read_log, write_log
from regrasp.storage.tables import FINDINGS, SAMPLES, STREAMS


@dataclass(frozen=True)
class Extent:
    start_ns: int
    end_ns: int
    content: str
    """A hash that stays the same when the file is saved anew."""


@dataclass(frozen=True)
class OtherColumns:
    """A stream's columns that are no channels: its times, its text, and those that were dropped."""

    stream: str
    columns: tuple[str, ...]


EXTENTS = Records("extents", Extent)
OTHER_COLUMNS = Records("other_columns", OtherColumns)
# An erasure removes the copies that are stored already, so no log need be decoded again for a ban.
BANS = Source("bans", lambda run: tuple(bans(run.folder.home).values()), not_in_the_key)


@dataclass(frozen=True)
class DecodeSettings:
    """Only what decides the stored rows, so that other edits of the profile decode nothing."""

    profile: Profile
    stated: Stated

    @classmethod
    def of(cls, profile: Profile) -> "DecodeSettings":
        private = {
            stream: StreamSettings(role=role)
            for stream, role in profile.roles.items()
            if role in PRIVATE_ROLES | SCREENING_ROLES
        }
        keys = ("keep", "names", "words", "no_speech")
        privacy = {key: getattr(profile.privacy, key) for key in keys}
        narrowed = Profile.model_construct(
            logs=profile.logs.model_copy(update={"source": None}),
            streams=private,
            privacy=PrivacySettings.model_construct(**privacy),
        )
        return cls(narrowed, Stated.of(profile))


def _how_each_is_read(task: DatasetTask[Profile]) -> dict[str, tuple[CodeOrigin | None, str]]:
    """A plug-in's format, and a container's description, enter the keys of their own logs alone."""
    code_of = cache(lambda name: getattr(FORMATS.extensions().get(name), "code", None))
    return {key: (code_of(log.format), log.described_as) for key, log in task.intake.logs.items()}


def _decode(task: LogTask[DecodeSettings]) -> None:
    raw = read(log_source(task.arrival), task.settings.profile.logs)
    journal, privacy = read_journal(raw), task.settings.profile.privacy
    events = scrub_events(journal.events, raw, privacy, task.get(SECRET), task.settings.stated)
    try:
        if events and not has_readings(raw):
            raise UnreadableLogError(ONLY_A_JOURNAL)
        log = _to_store(task, raw)
    except UnreadableLogError:
        task.write(OTHER_COLUMNS, _other_columns(raw, None))
        task.write(JOURNALS, events)
        raise
    # A recording is known by what it holds whatever is declared, so the bands come after that.
    _describe(task, log, events)
    log = with_bands(log, raw, task.settings.profile)
    task.write(OTHER_COLUMNS, _other_columns(raw, log))
    write_log(task.writer, log)
    task.write(FINDINGS, [*log.warnings, *journal.findings])
    task.write(JOURNALS, events)


def _upgrade(task: LogTask[DecodeSettings], earlier: Receipt) -> bool:
    """Format 1's files are kept if the log is read the same today, so the lake does not grow."""
    raw = read(log_source(task.arrival), task.settings.profile.logs)
    try:
        log = _to_store(task, raw)
    except UnreadableLogError:
        return False
    stored = read_log(task.lake, earlier.files, raw.name, raw.format)
    findings = as_records(read_files(task.lake, FINDINGS.name, earlier.files), Finding)
    if with_bands(log, raw, task.settings.profile) != replace(stored, warnings=tuple(findings)):
        return False
    _describe(task, log)
    task.write(OTHER_COLUMNS, _other_columns(raw, log))
    return True


DECODE = Step(
    "ingest.decode",
    version=5,
    asset="streams",
    description="Each log's streams at their native rates. A bad file is refused alone.",
    reads=(RAW_LOG, SECRET, BANS),
    writes=(
        *(SAMPLES, STREAMS, FINDINGS),
        *(EXTENTS, OTHER_COLUMNS, SIGNATURES, PEOPLE_IN_LOGS, JOURNALS),
    ),
    settings=DecodeSettings.of,
    select=_how_each_is_read,
    work=_decode,
    upgrade=_upgrade,
    blocking=True,
)


def _describe(task: LogTask[DecodeSettings], log: Log, events: Sequence[Event] = ()) -> None:
    signature = signature_of(log)
    refuse_erased(signature, task.get(BANS))
    task.write(SIGNATURES, [signature])
    task.write(EXTENTS, [Extent(*log.span_ns, signature.content)])
    task.write(PEOPLE_IN_LOGS, sorted({*people_in(log), *reviewers_in(events)}))


def _to_store(task: LogTask[DecodeSettings], raw: Log) -> Log:
    profile = task.settings.profile
    log = unless_empty(screen(raw, profile))
    return scrub(log, profile.privacy, task.get(SECRET), task.settings.stated)


def _other_columns(raw: Log, stored: Log | None) -> list[OtherColumns]:
    kept = {stream: set(stored.channels(stream)) for stream in stored.streams} if stored else {}
    return [
        OtherColumns(
            stream, tuple(name for name in table.column_names if name not in kept.get(stream, ()))
        )
        for stream, table in raw.streams.items()
    ]
