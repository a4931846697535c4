"""Find what the log source holds now. Only a log whose files changed is hashed again."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from regrasp.core.errors import ProfileError, RegraspError, UnreadableLogError
from regrasp.core.progress import track
from regrasp.core.units import NS_PER_S, SECONDS_PER_HOUR
from regrasp.engine.data import ARRIVALS, FOLDER, OPTIONS, UNIDENTIFIED, Arrival, Summary
from regrasp.engine.results import Results
from regrasp.engine.step import DatasetStep, profile_keys
from regrasp.engine.task import DatasetTask
from regrasp.ingest import missing
from regrasp.ingest.bans import refusals_by_hash
from regrasp.ingest.formats import FORMATS
from regrasp.ingest.media.recordings import MEDIA_FORMAT
from regrasp.ingest.reader import Found, identify_files, search
from regrasp.ingest.source import LogSource
from regrasp.ingest.unread import Unread
from regrasp.profile.flow import FlowSettings
from regrasp.profile.logs import LogSettings
from regrasp.profile.schema import Profile
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.outages import raise_if_outage
from regrasp.storage.places import fingerprint, place, spelled, written

HASHING_THREADS = 4


@dataclass(frozen=True)
class Freshness:
    hours_since_newest: float
    is_fresh: bool

    @classmethod
    def of(cls, newest_ns: int, settings: FlowSettings) -> "Freshness":
        age_h = (time.time() - newest_ns / NS_PER_S) / SECONDS_PER_HOUR
        return cls(round(age_h, 1), age_h <= settings.stale_after_h)


FRESHNESS = Summary("freshness", Freshness)
UNREAD = Summary("unread", list[Unread])


def _scan(task: DatasetTask[Profile]) -> None:
    """A log that was written to in the last `settle_s` waits for a later run."""
    profile, folder, options = task.settings, task.get(FOLDER), task.get(OPTIONS)
    root = source_of(folder, profile)
    earlier = {log.name: log for log in task.previous_intake().arrivals if not log.error}
    found = require_found(root, sparing_strays(profile.logs, earlier.values()))
    arrivals, newest_ns = _identify(found.sources, earlier, options.settle_s)
    gone = _gone(earlier.values(), arrivals, root)
    still_gone = missing.gone_since_release(folder) - {arrival.name for arrival in arrivals}
    accepted = options.accept_missing
    missing.start_afresh(folder, found.notices, {*gone, *still_gone}, is_accepted=accepted)
    most_missing = profile.flow.most_missing
    missing.report_loss(folder, f"are gone from {root}", gone, len(earlier), most_missing)

    refusals, by_log = refusals_by_hash(folder.home), defaultdict(list)
    for arrival in sorted(arrivals, key=lambda arrival: arrival.name):
        by_log[arrival.log_id].append(_refuse_erased(arrival, refusals) if refusals else arrival)
    task.put(UNIDENTIFIED, by_log.pop("", []))
    task.put(UNREAD, found.unread)
    task.write(ARRIVALS, by_log)
    task.put(FRESHNESS, Freshness.of(newest_ns, profile.flow))


SCAN = DatasetStep(
    "ingest.scan",
    version=1,
    asset="logs",
    description="The recordings in the profile's source, known by their SHA-256. None is copied.",
    reads=(FOLDER, OPTIONS),
    writes=(ARRIVALS, UNIDENTIFIED, UNREAD, FRESHNESS),
    settings=profile_keys("logs", "flow"),
    work=_scan,
    blocking=True,
)


def source_of(folder: ProfileFolder, profile: Profile) -> Path:
    """Where a profile's logs are. A relative path starts at the profile's own folder."""
    if not profile.logs.source:
        raise ProfileError(
            f'{folder.profile_file}: names no logs. Add source = "/path/to/logs" under [logs].'
        )
    source = place(profile.logs.source)
    return source if source.is_absolute() else folder.path / source


def sparing_strays(settings: LogSettings, earlier: Iterable[Arrival]) -> LogSettings:
    """The videos that are left when a profile's other logs are gone do not take their place."""
    if settings.media is None and any(log.format != MEDIA_FORMAT for log in earlier):
        return settings.model_copy(update={"media": ()})
    return settings


def require_found(logs: Path, settings: LogSettings) -> Found:
    """The logs at a path, which must hold some, with what was passed over."""
    found = search(logs, settings)
    if not found.sources:
        refusal = f"{logs}: holds no log. `regrasp inspect` shows what it does hold."
        raise RegraspError(" ".join([refusal, *found.notices]))
    return found


def logs_to_replay(logs: Path, settings: LogSettings) -> list[LogSource]:
    """As a model's profile reads them. New clips need not lie as those that it learned from."""
    sources = search(logs, settings).sources
    return sources or require_found(logs, settings.model_copy(update={"media": None})).sources


def log_source(arrival: Arrival) -> LogSource:
    return LogSource(arrival.name, arrival.format, arrival.paths, arrival.part)


def whereabouts(home: Home) -> dict[str, LogSource]:
    """Where the last runs found each log, by id. A release knows only where it lay at the time."""
    intakes = (Results(home.folder(name)).intake for name in home.names())
    return {log.log_id: log_source(log) for intake in intakes for log in intake.arrivals}


def is_settled(file: Path, settle_s: float) -> bool:
    return not settle_s or (file.exists() and time.time() - written(file)[1] / NS_PER_S >= settle_s)


def identified(arrival: Arrival) -> Arrival:
    """With its id, or with the reason why it has none."""
    try:
        log_id, hashes = identify_files(log_source(arrival))
    except (UnreadableLogError, OSError) as error:
        raise_if_outage(error)
        return replace(arrival, error=str(error))
    return replace(arrival, log_id=log_id, file_hashes=hashes if len(hashes) > 1 else ())


def _identify(
    sources: Iterable[LogSource], earlier: Mapping[str, Arrival], settle_s: float
) -> tuple[list[Arrival], int]:
    """The logs with their ids, and the time at which the newest was written."""
    known, new, newest_ns = [], [], 0
    for source in sources:
        before = earlier.get(source.name)
        state, written_ns = fingerprint(source.files)
        newest_ns = max(newest_ns, written_ns)
        if settle_s and not all(is_settled(file, settle_s) for file in source.files):
            known += [before] if before else []
            continue
        kind = source.format, source.part, state
        if before and (before.format, before.part, before.fingerprint) == kind:
            known.append(replace(before, described_as=source.described_as))
        else:
            new.append(_arrival(source, state))
    with ThreadPoolExecutor(HASHING_THREADS) as pool:
        return [*known, *track(pool.map(identified, new), "Hashing logs", len(new))], newest_ns


def _arrival(source: LogSource, state: str) -> Arrival:
    files = tuple(map(spelled, source.files))
    return Arrival(
        source.name, source.format, files, source.part, state, described_as=source.described_as
    )


def _gone(earlier: Iterable[Arrival], arrivals: Sequence[Arrival], root: Path) -> list[str]:
    """The logs whose files or format are gone. A renamed, rewritten or excluded log is not."""
    log_ids = {arrival.log_id for arrival in arrivals}
    sizes = {arrival.name: len(arrival.files) for arrival in arrivals}

    def is_there(log: Arrival) -> bool:
        if log.format not in FORMATS.extensions():
            return False  # Another format may take its files, and read them otherwise.
        if log.log_id in log_ids or sizes.get(log.name, 0) >= len(log.files):
            return True
        is_file_there = (path.is_relative_to(root) and path.exists() for path in log.paths)
        is_whole_files = not log.part or log.format == MEDIA_FORMAT
        return is_whole_files and all(is_file_there)

    return [log.name for log in earlier if not is_there(log)]


def _refuse_erased(arrival: Arrival, refusals: Mapping[str, str]) -> Arrival:
    hashes = (arrival.log_id, *arrival.file_hashes)
    refusal = next((refusals[sha256] for sha256 in hashes if sha256 in refusals), None)
    return replace(arrival, error=refusal) if refusal else arrival
