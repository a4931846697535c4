"""The logs whose sensors are measured: a sample of a release, or some that were just simulated."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import attrgetter

from regrasp.core.errors import UsageError
from regrasp.core.records import Episode, Log, Split, group_by
from regrasp.core.series import Span, rows_between
from regrasp.storage.release import Release
from regrasp.storage.rows import as_records

MOST_LOGS = 40


@dataclass(frozen=True)
class Recordings:
    name: str
    channels: Collection[str]
    """Those that are measured, as `stream:channel`."""
    logs: Callable[[], Iterable[Log]]

    @classmethod
    def of(cls, release: Release, splits: Collection[Split] | None = None) -> "Recordings":
        """Its whole logs, or only those stretches of them whose episodes are in these splits."""
        if splits is None:
            logs = partial(map, release.log, _sample(sorted(release.files)))
            return cls(release.pin, release.manifest.channels, logs)
        by_log = group_by(as_records(release.part("episodes"), Episode), attrgetter("log_id"))
        spans = {log_id: list(_spans(episodes, splits)) for log_id, episodes in by_log.items()}
        if not (log_ids := sorted(log_id for log_id in spans if spans[log_id])):
            raise UsageError(
                f"{release.pin} has no episode in the split {' or '.join(splits)}. Record more "
                "logs, or cut a long one into episodes under [episodes] in its profile."
            )

        def stretches() -> Iterator[Log]:
            for log_id in _sample(log_ids):
                yield from map(partial(_cut, release.log(log_id)), spans[log_id])

        return cls(release.pin, release.manifest.channels, stretches)


def _sample(log_ids: Sequence[str]) -> Sequence[str]:
    return log_ids[:: math.ceil(len(log_ids) / MOST_LOGS) or 1]


def _spans(episodes: Iterable[Episode], splits: Collection[Split]) -> Iterator[Span]:
    """Episodes that follow each other are joined, as one alone may hold too few samples."""
    in_order = sorted(episodes, key=attrgetter("start_ns"))
    for is_wanted, members in groupby(in_order, lambda episode: episode.split in splits):
        if is_wanted:
            run = list(members)
            yield run[0].start_ns, run[-1].end_ns


def _cut(log: Log, span: Span) -> Log:
    tables = {name: own[rows_between(log.times(name), *span)] for name, own in log.streams.items()}
    return replace(log, streams=tables)
