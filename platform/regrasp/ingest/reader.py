"""The one reader in front of every format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from pathlib import Path

from regrasp.core.errors import UnreadableLogError, UsageError
from regrasp.core.records import Frame, Log, StoredReading
from regrasp.engine.extensions import refuse_plugins_among
from regrasp.ingest import own_output
from regrasp.ingest.containers.formats import CONTAINER_FORMATS
from regrasp.ingest.formats import FORMATS, format_of, formats_by_precedence
from regrasp.ingest.listing import caching_magic, list_files, name_below
from regrasp.ingest.media.finding import with_media
from regrasp.ingest.media.layout import Layout
from regrasp.ingest.own_output import MOST_NAMED, OwnOutput
from regrasp.ingest.placeholders import why_placeholder
from regrasp.ingest.source import LogSource, hash_files, id_of_hashes
from regrasp.ingest.unread import Unread, explain_unread, unread_notice
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import raise_if_outage, ran_out_of_memory, watching_the_store
from regrasp.storage.places import is_remote, is_text, place, readable, refresh
from regrasp.storage.stored import file_sha256

DEFAULTS = LogSettings()
CONTAINER_NAMES = {container.name for container in CONTAINER_FORMATS}


@dataclass(frozen=True)
class Found:
    """The recordings at a path, and what was passed over there."""

    sources: list[LogSource]
    own_output: list[OwnOutput]
    unlisted: dict[str, str]
    """The folders and links that could not be looked into, each with the reason."""
    unread: list[Unread]
    layout: Layout | None = None
    """How video and sound files were taken to make logs, if the settings did not say."""

    @property
    def notices(self) -> list[str]:
        notices = own_output.passed_over_notice(self.own_output) + unread_notice(self.unread)
        notices += self.layout.doubt if self.layout else []
        if self.unlisted:
            named = [f"{name} ({reason})" for name, reason in self.unlisted.items()]
            notices.append(
                f"Folders and links that cannot be opened may hide logs ({len(named):,}), such as "
                f"{', '.join(named[:MOST_NAMED])}. Make them readable, or take them away."
            )
        return notices


def find_logs(path: str | Path, settings: LogSettings = DEFAULTS) -> list[LogSource]:
    """The recordings in a file, a container or a folder and all below it, sorted by name.

    What regrasp itself wrote below the folder, such as an export, is no recording.
    """
    return search(path, settings).sources


@watching_the_store()
@caching_magic()
def search(path: str | Path, settings: LogSettings = DEFAULTS) -> Found:
    """As `find_logs`, with what was passed over."""
    path = place(path).absolute()
    refresh(path)
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder. Give a log, or a folder of logs.")
    if not is_remote(path):
        refuse_plugins_among(path)
    root, unclaimed, own = path.parent, [path], list[OwnOutput]()
    unlisted = {}
    if path.is_dir():
        files, closed = list_files(path)
        root, (unclaimed, own) = path, own_output.without_own_output(path, files)
        unlisted = {readable(name_below(root, entry)): why for entry, why in closed.items()}
    sources: list[LogSource] = []
    for log_format in formats_by_precedence():
        claim = log_format.find(root, unclaimed, settings)
        sources += claim.sources
        unclaimed = _without(unclaimed, claim.sources, claim.companions)
    media = with_media(path, sources, unclaimed, settings)
    if media.sources is not sources:
        given_up = (file for source in {*sources} - {*media.sources} for file in source.files)
        unclaimed = _without([*unclaimed, *sorted(given_up)], media.sources, ())
    claimed = [source.files[0] for source in media.sources]
    unread = explain_unread(root, unclaimed, claimed, settings, media.passed_over)
    sources = sorted(map(_with_readable_name, media.sources), key=attrgetter("name"))
    return Found(sources, own, unlisted, unread, media.layout)


def _without(files: list[Path], sources: Sequence[LogSource], others: Sequence[Path]) -> list[Path]:
    claimed = {*others, *(file for source in sources for file in source.files)}
    return [file for file in files if file not in claimed] if claimed else files


@watching_the_store()
def read(log: str | Path | LogSource, settings: LogSettings = DEFAULTS) -> Log:
    """Decode one recording, given by its path or as `find_logs` returned it."""
    source = log if isinstance(log, LogSource) else _only_log(log, settings)
    with _naming_the_cause(source):
        decoded = format_of(source).read(source, settings)
    if not all(map(is_text, source.files)):
        warnings = (replace(found, message=readable(found.message)) for found in decoded.warnings)
        decoded = replace(decoded, warnings=tuple(warnings))
    if not settings.as_stored:
        again = partial(read, source, settings.model_copy(update={"as_stored": True}))
        decoded = replace(decoded, as_stored=StoredReading(again, decoded.streams))
    return replace(decoded, frames=partial(read_frames, source, settings=settings))


def read_frames(source: LogSource, stream: str, settings: LogSettings) -> Iterator[Frame]:
    """The raw content of a media stream, one frame for each row of its table."""
    return format_of(source).frames(source, stream, settings)


@watching_the_store()
def identify(source: LogSource) -> str:
    """The recording's `log_id`, which depends on its content and not on where it lies."""
    with _naming_the_cause(source):
        return format_of(source).identify(source)


@watching_the_store()
def identify_files(source: LogSource) -> tuple[str, tuple[str, ...]]:
    """The `log_id`, and the SHA-256 of each file if the recording is made of whole files."""
    if not is_whole_files(source.format, source.part):
        return identify(source), ()
    hashes = tuple(map(file_sha256, source.files))
    return id_of_hashes(hashes), hashes


def is_whole_files(log_format: str, part: str) -> bool:
    """Whether a recording's id is known to come from its files' bytes, and not from its rows."""
    if log_format in CONTAINER_NAMES:
        return not part
    return log_format in FORMATS.extensions() and FORMATS.get(log_format).identify is hash_files


class _OutOfMemoryError(UnreadableLogError, MemoryError):
    """As a MemoryError it is tried again in the next run."""


@contextmanager
def _naming_the_cause(source: LogSource) -> Iterator[None]:
    """A reader sees only that a file is not what it should be, and not why."""
    try:
        yield
    except (UnreadableLogError, MemoryError) as error:
        if ran_out_of_memory(error):
            raise _OutOfMemoryError(
                f"{source.name}: the memory ran out while it was read. The file may well be whole. "
                "Give regrasp more memory, or split the log."
            ) from None
        raise_if_outage(error)
        for file in source.files:
            if cause := why_placeholder(file):
                raise UnreadableLogError(f"{readable(file.name)}: {cause}") from None
        error.args = (readable(str(error)),)
        raise


def _with_readable_name(source: LogSource) -> LogSource:
    return source if source.name.isascii() else replace(source, name=readable(source.name))


def _only_log(path: str | Path, settings: LogSettings) -> LogSource:
    found = search(path, settings)
    if not (sources := found.sources):
        known = ", ".join(FORMATS.extensions())
        refusal = f"{path}: holds no log in a known format ({known})."
        raise UnreadableLogError(" ".join([refusal, *unread_notice(found.unread)]))
    if len(sources) > 1:
        count = len(sources)
        raise UsageError(f"{path}: holds {count} logs. List them with find_logs() and read each.")
    return sources[0]


def files_below(folder: Path) -> list[Path]:
    """The files that may be logs or describe them: none of an export, a home or the like."""
    return own_output.without_own_folders(folder, list_files(folder)[0])[0]
