"""What the log source holds now. Only a log whose files changed is hashed again."""

import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from regrasp.core.errors import ProfileError, UnreadableLogError
from regrasp.core.progress import track
from regrasp.core.units import NS_PER_S, SECONDS_PER_HOUR
from regrasp.flow.missing import gone_since_release, report_loss, start_afresh
from regrasp.flow.profiles import require_found
from regrasp.ingest.bans import refusals_by_hash
from regrasp.ingest.reader import files_below, identify_files
from regrasp.ingest.source import LogSource
from regrasp.profile.load import load_profile
from regrasp.profile.schema import Profile
from regrasp.storage import stored
from regrasp.storage.damage import load_shared, save_shared
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.outages import raise_if_outage
from regrasp.storage.places import place, written
from regrasp.storage.tombstones import tombstones

HASHING_THREADS = 4


@dataclass(frozen=True)
class Arrival:
    """A log as it was found: with its id, or with the reason why it has none."""

    source: LogSource
    fingerprint: str
    log_id: str = ""
    error: str | None = None
    file_hashes: tuple[str, ...] = ()
    """Of a recording that is made of several whole files."""


def take_in(
    folder: ProfileFolder, settle_s: float = 0, *, accept_missing: bool = False
) -> list[Arrival]:
    """Find and identify a profile's logs. One written to in the last `settle_s` must wait."""
    profile = load_profile(folder.profile_file)
    folder.home.settle_lakes()
    root = source_of(folder, profile)
    searched = require_found(root, profile.logs)
    sources, notices = searched.sources, searched.notices
    earlier = {each.source.name: each for each in load_intake(folder) if not each.error}
    settled = {each for each in sources if all(_settled(file, settle_s) for file in each.files)}
    waiting = [earlier[each.name] for each in set(sources) - settled if each.name in earlier]
    found = [Arrival(each, fingerprint(each.files)) for each in settled]
    known = {(x.source, x.fingerprint): x for x in earlier.values()}
    arrivals = [known.get((each.source, each.fingerprint), each) for each in found]
    new = [each for each in arrivals if not each.log_id]
    with ThreadPoolExecutor(HASHING_THREADS) as pool:
        hashed = list(track(pool.map(_identified, new), "Hashing logs", len(new)))
    arrivals = [*(each for each in arrivals if each.log_id), *hashed, *waiting]
    gone = _gone(earlier.values(), arrivals, root)
    still_gone = gone_since_release(folder) - {each.source.name for each in arrivals}
    start_afresh(folder, notices, {*gone, *still_gone}, is_accepted=accept_missing)
    report_loss(folder, f"are gone from {root}", gone, len(earlier), profile.flow.most_missing)
    refusals = refusals_by_hash(folder.home)
    arrivals = [_refuse_erased(arrival, refusals) for arrival in arrivals]
    arrivals.sort(key=lambda arrival: arrival.source.name)
    save_shared(_intake_file(folder), list(arrivals))
    return arrivals


def load_intake(folder: ProfileFolder) -> list[Arrival]:
    """The logs that the last run found, by name."""
    path = _intake_file(folder)
    return list(load_shared(path, list[Arrival])) if path.exists() else []


def hours_since_newest(arrivals: Iterable[Arrival]) -> float:
    files = [file for each in arrivals for file in each.source.files[:1] if file.exists()]
    return (
        time.time() - max((written(file)[1] for file in files), default=0) / NS_PER_S
    ) / SECONDS_PER_HOUR


def whereabouts(home: Home) -> dict[str, LogSource]:
    """Where the last runs found each log, by id. A release knows only where it lay at the time."""
    arrivals = (each for name in home.names() for each in load_intake(home.folder(name)))
    return {each.log_id: each.source for each in arrivals}


def forget_arrivals(folder: ProfileFolder, log_id: str) -> None:
    stored.save(
        _intake_file(folder), [each for each in load_intake(folder) if each.log_id != log_id]
    )


def file_hashes_of(arrival: Arrival) -> tuple[str, ...]:
    """Those that were noted, or else those of its files, if they have not changed since."""
    files = arrival.source.files
    is_one_or_part = len(files) == 1 or arrival.source.part
    if arrival.file_hashes or is_one_or_part or fingerprint(files) != arrival.fingerprint:
        return arrival.file_hashes
    return _identified(arrival).file_hashes


def source_of(folder: ProfileFolder, profile: Profile) -> Path:
    """Where a profile's logs are. A relative path starts at the profile's own folder."""
    if not profile.logs.source:
        raise ProfileError(
            f'{folder.profile_file}: names no logs. Add source = "/path/to/logs" under [logs].'
        )
    source = place(profile.logs.source)
    return source if source.is_absolute() else folder.path / source


def settled_fingerprint(folder: ProfileFolder, settle_s: float) -> str | None:
    """Changes with the profile, its settled files, own code and erasures. None without files."""
    profile = load_profile(folder.profile_file)
    source = source_of(folder, profile)
    files = files_below(source) if source.is_dir() else [source]
    settled = [file for file in files if _settled(file, settle_s)]
    home = folder.home
    erased = tombstones(home)
    own = fingerprint(sorted([*home.rules.glob("*.py"), *home.model_classes.glob("*.py")]))
    return stored.content_key(profile, fingerprint(settled), erased, own) if settled else None


def fingerprint(files: Iterable[Path]) -> str:
    """Changes when any of the files is written to, replaced or removed."""
    return stored.content_key([(str(file), written(file)) for file in files if file.exists()])


def _settled(file: Path, settle_s: float) -> bool:
    return not settle_s or (file.exists() and time.time() - written(file)[1] / NS_PER_S >= settle_s)


def _identified(arrival: Arrival) -> Arrival:
    try:
        log_id, hashes = identify_files(arrival.source)
    except (UnreadableLogError, OSError) as error:
        raise_if_outage(error)
        return replace(arrival, error=str(error))
    return replace(arrival, log_id=log_id, file_hashes=hashes if len(hashes) > 1 else ())


def _gone(earlier: Iterable[Arrival], arrivals: Sequence[Arrival], root: Path) -> list[str]:
    """The logs that lack files. One that was renamed, rewritten or is no longer sought does not."""
    log_ids = {each.log_id for each in arrivals}
    sizes = {each.source.name: len(each.source.files) for each in arrivals}

    def is_there(log: Arrival) -> bool:
        name, files = log.source.name, log.source.files
        if log.log_id in log_ids or sizes.get(name, 0) >= len(files):
            return True
        return not log.source.part and all(x.is_relative_to(root) and x.exists() for x in files)

    return [each.source.name for each in earlier if not is_there(each)]


def _refuse_erased(arrival: Arrival, refusals: Mapping[str, str]) -> Arrival:
    hashes = (arrival.log_id, *arrival.file_hashes)
    refusal = next((refusals[each] for each in hashes if each in refusals), None)
    return replace(arrival, error=refusal) if refusal else arrival


def _intake_file(folder: ProfileFolder) -> Path:
    return folder.state / "intake.json"
