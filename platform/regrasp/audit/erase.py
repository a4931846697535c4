"""Remove all that came from a log, when a person withdraws consent.

The tombstone is written first and finished last, and each step between can be repeated. So an
erasure that is killed keeps the log out of every run, and ends when it is started again.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import pyarrow as pa

from regrasp.align.steps import forget_splits
from regrasp.audit.banning import ban_recordings, copies_among, logs_alike, signatures_ever_held
from regrasp.audit.log_search import SIGHTINGS, ids_by_content, logs_meant, seen_in
from regrasp.audit.trace import uses_of
from regrasp.core.errors import RegraspError, UsageError, list_choices
from regrasp.engine.results import Results
from regrasp.ingest.missing import MISSING_FILE
from regrasp.registry.lookup import models_of, open_registry, trained_folder
from regrasp.releases.amend import amend
from regrasp.releases.garbage import data_files, delete, delete_data, leftovers
from regrasp.releases.publish import require_sealed
from regrasp.review.round_trip import withdraw
from regrasp.storage import record, stored
from regrasp.storage.copies import copies_of
from regrasp.storage.files import read_files
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from regrasp.storage.places import place
from regrasp.storage.release import all_folders, all_releases, every_release, locked
from regrasp.storage.rows import among, without
from regrasp.storage.tombstones import Tombstone, Traces, post_notice, save_tombstone, tombstones

Row = tuple[str | None, str, str | None, Sequence[str]]
"""The values of a row of `SIGHTINGS`."""
ForgetRuns = Callable[[Collection[str]], None]
"""Deletes what the orchestrator logged of some profiles' runs."""


@dataclass(frozen=True)
class Erasure:
    """What an erasure touches, and what it must leave to the owner."""

    logs: list[dict[str, str | None]]
    releases: list[str]
    models: list[str]
    raw_files: list[str]
    shared_files: list[str]
    """Those of the raw files that hold other logs too."""
    exports: list[str]
    """With the other files that regrasp wrote of them outside the home."""
    copies: list[str]
    """The ids of those logs that were not named, but hold the same recording."""
    namesakes: list[str]
    """The ids of other logs that had the same name, such as an earlier upload of the same file."""
    alike: list[dict[str, str | None]]
    """Other logs that share a lesser part with them, or a motion that has no noise."""


def erase(
    home: Home, log: str, reason: str, forget_runs: ForgetRuns, *, several: bool, dry_run: bool
) -> Erasure:
    """Erase the log that a path, a name or a hash stands for."""
    if not all_folders(home):
        raise UsageError(f"{home.path} holds no logs. Name the home with --home or REGRASP_HOME.")
    with locked(home):
        by_content = ids_by_content(home, log)
        sightings = _sightings(home, by_content)
        names = _names(among(sightings, "log_id", logs_meant(home, log, by_content, sightings)))
        releases, asked, signatures = every_release(home), set(names), signatures_ever_held(home)
        # A log that was saved anew has had two ids under one name, and is still one recording.
        is_one = len({signatures[key].content if key in signatures else key for key in asked}) == 1
        _require_clear(home, log, names, sightings, several=several or is_one)
        copies = copies_among(home, asked, signatures)
        names |= dict.fromkeys(copies) | _names(among(sightings, "log_id", copies))
        own = among(sightings, "log_id", names)
        uses = uses_of(home, names.keys(), releases)
        namesakes = among(sightings, "log", filter(None, names.values()))["log_id"].to_pylist()
        alike = logs_alike(home, names.keys(), signatures) - names.keys() - tombstones(home).keys()
        raw_files = {
            *_raw_files(own),
            *([str(place(log).resolve())] if place(log).exists() else []),
        }
        shared_files = raw_files & _raw_files(without(sightings, "log_id", names))
        if not dry_run:
            if not reason and names.keys() - tombstones(home).keys():
                raise UsageError(
                    "An erasure cannot be undone, and needs a --reason for the record."
                )
            require_sealed(home)
            groups = _groups_only_of(home, names.keys())
            ban_recordings(home, asked, copies, signatures)
            buried = [_bury(home, log_id, reason, own, groups) for log_id in names]
            still_held = [
                x for tombstone, traces in buried for x in _remove(home, tombstone, traces)
            ]
            forget_runs({profile for _, traces in buried for profile in traces.profiles})
            for tombstone, _ in buried:
                _finish(home, tombstone)
            if still_held:
                raise RegraspError("\n".join(["The log is erased from this home.", *still_held]))
    return Erasure(
        logs=_listed(names),
        releases=uses.releases,
        models=uses.models,
        raw_files=sorted(raw_files),
        shared_files=sorted(shared_files),
        exports=[*uses.exports, *copies_of(home, names.keys())],
        copies=sorted(copies),
        namesakes=sorted(set(namesakes) - names.keys()),
        alike=_listed(_names(among(sightings, "log_id", alike))),
    )


def _sightings(home: Home, by_content: Collection[str]) -> pa.Table:
    rows = [*_arrived(home), *_buried(home), *_superseded(home, by_content)]
    seen = [dict(zip(SIGHTINGS.names, row, strict=True)) for row in rows]
    return pa.concat_tables([seen_in(every_release(home)), pa.Table.from_pylist(seen, SIGHTINGS)])


def _arrived(home: Home) -> Iterator[Row]:
    for folder in all_folders(home):
        for arrival in Results(folder).intake.arrivals:
            if arrival.log_id:
                yield folder.name, arrival.log_id, arrival.name, arrival.files


def _buried(home: Home) -> Iterator[Row]:
    for log_id, tombstone in tombstones(home).items():
        yield None, log_id, None, ()
        if traces := tombstone.unfinished:
            for profile, name in product(traces.profiles, traces.names or [None]):
                yield profile, log_id, name, traces.raw_files


def _superseded(home: Home, log_ids: Collection[str]) -> Iterator[Row]:
    """A log that left its source before any release held it still has files in the lake."""
    for log_id in log_ids:
        for folder in all_folders(home):
            if data_files(folder, log_id):
                yield folder.name, log_id, None, ()


def _names(sightings: pa.Table) -> dict[str, str | None]:
    """A name for each log, by id. One that was erased before has none."""
    names: dict[str, str | None] = {}
    for row in sightings.sort_by("log").to_pylist():
        names.setdefault(row["log_id"], row["log"])
    return names


def _listed(names: Mapping[str, str | None]) -> list[dict[str, str | None]]:
    return [{"log": name, "sha256": log_id} for log_id, name in names.items()]


def _require_clear(
    home: Home, log: str, names: Mapping[str, str | None], sightings: pa.Table, *, several: bool
) -> None:
    if not names:
        known = list_choices(Path(log).name, filter(None, sightings["log"].unique().to_pylist()))
        raise UsageError(f'{home.path}: nothing here came from "{log}". Its logs are: {known}.')
    if len(names) > 1 and not several:
        listed = list_choices("", (f"{name} ({log_id[:12]})" for log_id, name in names.items()))
        raise UsageError(
            f'"{log}" stands for {len(names)} logs: {listed}. Give the name or the hash of one, '
            "or add --all."
        )


def _raw_files(sightings: pa.Table) -> set[str]:
    return {file for files in sightings["raw_files"].to_pylist() for file in files or ()}


def _episodes_known(folder: ProfileFolder) -> pa.Table:
    """The log and group of each episode, in the lake or in any release."""
    tables = [read_files(folder.lake, "episodes", Ledger(folder).all_files())]
    for release in all_releases(folder):
        tables += map(release.part, ("episodes", "quarantined"))
    return pa.concat_tables(each.select(["log_id", "group"]) for each in tables)


def _groups_only_of(home: Home, log_ids: Collection[str]) -> set[str]:
    episodes = pa.concat_tables(map(_episodes_known, all_folders(home)))
    others = without(episodes, "log_id", log_ids)["group"]
    return set(without(episodes, "group", others)["group"].to_pylist())


def _bury(
    home: Home, log_id: str, reason: str, sightings: pa.Table, groups: set[str]
) -> tuple[Tombstone, Traces]:
    own = among(sightings, "log_id", [log_id])
    tombstone = tombstones(home).get(log_id)
    if tombstone and tombstone.unfinished:
        groups = groups | set(tombstone.unfinished.groups)
    traces = Traces(
        names=tuple(own["log"].drop_null().unique().to_pylist()),
        raw_files=tuple(sorted(_raw_files(own))),
        profiles=tuple(own["profile"].drop_null().unique().to_pylist()),
        groups=tuple(sorted(groups)),
    )
    if tombstone is None:
        uses = uses_of(home, {log_id}, every_release(home))
        tombstone = Tombstone(
            log_id, record.now(), record.user(), reason, tuple(uses.releases), tuple(uses.models)
        )
    save_tombstone(home, replace(tombstone, unfinished=traces))
    return replace(tombstone, unfinished=None), traces


def _remove(home: Home, tombstone: Tombstone, traces: Traces) -> list[str]:
    """Everything stops referring to the log's files before they go, so no reader breaks.

    Returns a sentence for each other home on the same lake that still needs them.
    """
    log_id, folders = tombstone.log_id, all_folders(home)
    touched = [each for each in folders if each.name in traces.profiles or data_files(each, log_id)]
    for folder in touched:
        post_notice(folder, tombstone)
        withdraw(folder, log_id)
        for release in all_releases(folder):
            amend(release, log_id, [*traces.names, *traces.groups])
        if folder.profile_file.exists():
            _forget(folder, log_id)
    still_held = []
    for folder in touched:
        still_held += delete_data(folder, log_id)
        delete([*leftovers(folder), folder.cache, folder.reports])
        delete(_trained_with(folder, tombstone))
    for folder in touched:
        if folder.models.exists():
            registry = open_registry(home)
            for registered in registry.versions(folder.name):
                if registered.release in tombstone.releases:
                    registry.tag(registered, f"erased.{log_id}", str(tombstone))
    return still_held


def _forget(folder: ProfileFolder, log_id: str) -> None:
    """Take the log out of what the flow remembers. The next run works out the verdict again."""
    ledger = Ledger(folder)
    ledger.erase(log_id)
    Lake(ledger).commit()
    delete([folder.state / MISSING_FILE])
    forget_splits(folder, log_id, set(_episodes_known(folder)["group"].to_pylist()))


def _trained_with(folder: ProfileFolder, tombstone: Tombstone) -> set[Path]:
    """What training left in the home, unless it is known to come from an untouched release."""
    clean = [each for each in models_of(folder) if each.release not in tombstone.releases]
    kept = {trained_folder(folder, each.training_key) for each in clean}
    return {path for path in folder.models.glob("*") if path.is_dir()} - kept


def _finish(home: Home, tombstone: Tombstone) -> None:
    if not record.entries(home, "erasure", tombstone.log_id):
        details = {
            "reason": tombstone.reason,
            "releases": tombstone.releases,
            "models": tombstone.models,
            "tombstone": stored.content_key(tombstone),
        }
        record.append(home, "erasure", tombstone.log_id, details, by=tombstone.by)
    save_tombstone(home, tombstone)
