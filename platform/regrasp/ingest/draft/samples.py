"""Read a few logs that stand for a folder."""

from collections.abc import Sequence
from typing import TypeVar

from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import Log, group_by
from regrasp.ingest.media.formats import read_media
from regrasp.ingest.media.recordings import MEDIA_FORMAT
from regrasp.ingest.reader import read
from regrasp.ingest.source import LogSource
from regrasp.privacy.screen import unless_empty, without_own_streams
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import raise_if_outage

MOST_FOLDERS = 20
MOST_LOGS_TRIED_IN_A_FOLDER = 30
MOST_BYTES = 2**30
MOST_FRAMES = 300
PATIENCE = 4
"""How many logs that bring no new stream are read for each that does."""


Item = TypeVar("Item")


def read_samples(sources: Sequence[LogSource], settings: LogSettings) -> list[Log]:
    """Logs from each folder and format, for as long as they keep showing new streams."""
    folders = group_by(sources, lambda source: (source.format, source.name.rpartition("/")[0]))
    samples: list[Log] = []
    seen: set[str] = set()
    bytes_read = 0
    for folder in _spread(sorted(folders))[:MOST_FOLDERS]:
        patience = 0
        for source in _spread(folders[folder])[:MOST_LOGS_TRIED_IN_A_FOLDER]:
            try:
                samples.append(_read_sample(source, settings))
            except (UnreadableLogError, OSError) as error:
                raise_if_outage(error)
                continue
            patience += -1 if seen.issuperset(samples[-1].streams) else PATIENCE
            seen.update(samples[-1].streams)
            bytes_read += sum(file.stat().st_size for file in source.files)
            if bytes_read > MOST_BYTES:
                return samples
            if patience <= 0:
                break
    return samples


def _read_sample(source: LogSource, settings: LogSettings) -> Log:
    """The start of a video shows all that a draft needs, and hours of it take minutes to decode."""
    if source.format == MEDIA_FORMAT:
        return read_media(source, settings, MOST_FRAMES)
    return unless_empty(without_own_streams(read(source, settings)))


def _spread(items: Sequence[Item]) -> list[Item]:
    """The items in bit-reversed order, so that any prefix is spread over the whole."""
    order = sorted(range(len(items)), key=lambda index: f"{index:b}"[::-1])
    return [items[index] for index in order]
