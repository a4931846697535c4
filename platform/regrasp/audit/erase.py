"""Remove all that came from a log, when a person withdraws consent.

The tombstone is written first and finished last, and each step between can be repeated. So an
erasure that is killed keeps the log out of every run, and ends when it is started again.
Nothing else ever changes a release's rows.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.align.steps import forget_splits
from regrasp.audit.banning import ban_recordings, copies_among, logs_alike, signatures_ever_held
from regrasp.audit.erase_tables import (
    ErasedLog,
    erase_from_tables,
    is_in_a_delta_log,
    logs_once_listed,
)
from regrasp.audit.trace import (
    REFERENCES,
    ids_by_content,
    logs_meant,
    packs_naming,
    references_in,
    uses_of,
)
from regrasp.core.errors import RegraspError, UsageError, list_choices
from regrasp.engine.results import Results
from regrasp.ingest.missing import MISSING_FILE
from regrasp.registry.lookup import models_of, open_registry, trained_folder
from regrasp.releases.garbage import delete, delete_data, leftovers, staged_files
from regrasp.releases.mending import LAKE_NOTE
from regrasp.releases.publish import require_sealed, seal, store_parts
from regrasp.review.round_trip import withdraw
from regrasp.storage import record, stored
from regrasp.storage.claims import data_files
from regrasp.storage.committing import commit_pending
from regrasp.storage.copies import copies_of
from regrasp.storage.files import DataFile, read_files
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.label_history import LabelHistory
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from regrasp.storage.manifest import PARTS, log_hashes
from regrasp.storage.places import place
from regrasp.storage.release import Release, all_folders, all_releases, every_release, locked
from regrasp.storage.rows import among, as_records, without
from regrasp.storage.signals import channels_held
from regrasp.storage.stored import DamagedError
from regrasp.storage.tombstones import Tombstone, Traces, post_notice, save_tombstone, tombstones

ForgetRuns = Callable[[Collection[str]], None]
"""Deletes what the orchestrator logged of some profiles' runs."""
PLACEHOLDER = "(erased)"
SENTENCES = {"findings": "message", "quarantined": "reason", "excluded": "reason"}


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

    def check() -> None:
        found = erase(home, log, reason, forget_runs, several=several, dry_run=True)
        _require_reason(home, reason, {str(listed["sha256"]) for listed in found.logs})

    with nullcontext() if dry_run else locked(home, check=check):
        by_content = ids_by_content(home, log)
        references = _all_references(home, by_content)
        names = _names(among(references, "log_id", logs_meant(home, log, by_content, references)))
        releases, asked, signatures = every_release(home), set(names), signatures_ever_held(home)
        # A log that was saved anew has had two ids under one name, and is still one recording.
        is_one = len({signatures[key].content if key in signatures else key for key in asked}) == 1
        _require_unambiguous(home, log, names, references, several=several or is_one)
        copies = copies_among(home, asked, signatures)
        names |= dict.fromkeys(copies) | _names(among(references, "log_id", copies))
        own = among(references, "log_id", names)
        uses = uses_of(home, names.keys(), releases)
        exports = [*uses.exports, *packs_naming(home, names.keys(), releases)]
        namesakes = among(references, "log", filter(None, names.values()))["log_id"].to_pylist()
        alike = logs_alike(home, names.keys(), signatures) - names.keys() - tombstones(home).keys()
        raw_files = _raw_files(own)
        if place(log).exists():
            raw_files.add(str(place(log).resolve()))
        shared_files = raw_files & _raw_files(without(references, "log_id", names))
        if not dry_run:
            _require_reason(home, reason, set(names))
            require_sealed(home)
            episodes = pa.concat_tables(map(_episodes_known, all_folders(home)))
            shared_groups = without(episodes, "log_id", names)["group"]
            groups = set(without(episodes, "group", shared_groups)["group"].to_pylist())
            ban_recordings(home, asked, copies, signatures)
            begun = [_write_tombstone(home, log_id, reason, own, groups) for log_id in names]
            still_held = [sentence for erasure in begun for sentence in _remove(home, *erasure)]
            forget_runs({profile for _, traces in begun for profile in traces.profiles})
            for tombstone, _ in begun:
                _finish(home, tombstone)
            if still_held:
                raise RegraspError("\n".join(["The log is erased from this home.", *still_held]))
    return Erasure(
        logs=_listed(names),
        releases=uses.releases,
        models=uses.models,
        raw_files=sorted(raw_files),
        shared_files=sorted(shared_files),
        exports=list(dict.fromkeys([*exports, *copies_of(home, names.keys())])),
        copies=sorted(copies),
        namesakes=sorted(set(namesakes) - names.keys()),
        alike=_listed(_names(among(references, "log_id", alike))),
    )


def _require_reason(home: Home, reason: str, log_ids: set[str]) -> None:
    if not reason and log_ids - tombstones(home).keys():
        raise UsageError("An erasure cannot be undone, and needs a --reason for the record.")


def _all_references(home: Home, by_content: Collection[str]) -> pa.Table:
    """Every place that refers to a log: releases, the newest scans, tombstones and the lake."""
    rows: list[tuple[object, ...]] = []
    for folder in all_folders(home):
        arrivals = Results(folder).intake.arrivals
        rows += [(folder.name, log.log_id, log.name, log.files) for log in arrivals if log.log_id]
    for log_id, tombstone in tombstones(home).items():
        rows.append((None, log_id, None, ()))
        if traces := tombstone.unfinished:
            for profile, name in product(traces.profiles, traces.names or [None]):
                rows.append((profile, log_id, name, traces.raw_files))
    # A log that left its source before any release held it still has files in the lake.
    for log_id, folder in product(by_content, all_folders(home)):
        if data_files(folder, log_id) or is_in_a_delta_log(folder, log_id):
            rows.append((folder.name, log_id, None, ()))
    for folder in all_folders(home):
        rows += [(folder.name, *log, ()) for log in sorted(logs_once_listed(folder))]
    named = [dict(zip(REFERENCES.names, row, strict=True)) for row in rows]
    released = references_in(every_release(home))
    return pa.concat_tables([released, pa.Table.from_pylist(named, REFERENCES)])


def _names(references: pa.Table) -> dict[str, str | None]:
    """A name for each log, by id. One that was erased before has none."""
    names: dict[str, str | None] = {}
    for row in references.sort_by("log").to_pylist():
        names.setdefault(row["log_id"], row["log"])
    return names


def _listed(names: Mapping[str, str | None]) -> list[dict[str, str | None]]:
    return [{"log": name, "sha256": log_id} for log_id, name in names.items()]


def _require_unambiguous(
    home: Home, log: str, names: Mapping[str, str | None], references: pa.Table, *, several: bool
) -> None:
    if not names:
        known = list_choices(Path(log).name, filter(None, references["log"].unique().to_pylist()))
        raise UsageError(f'{home.path}: nothing here came from "{log}". Its logs are: {known}.')
    if len(names) > 1 and not several:
        listed = list_choices("", (f"{name} ({log_id[:12]})" for log_id, name in names.items()))
        raise UsageError(
            f'"{log}" stands for {len(names)} logs: {listed}. Give the name or the hash of one, '
            "or add --all."
        )


def _raw_files(references: pa.Table) -> set[str]:
    return {file for files in references["raw_files"].to_pylist() for file in files or ()}


def _episodes_known(folder: ProfileFolder) -> pa.Table:
    """The log and group of each episode, in the lake or in any release."""
    tables = [read_files(folder.lake, "episodes", Lake(Ledger(folder)).present_files())]
    for release in all_releases(folder):
        tables += map(release.part, ("episodes", "quarantined"))
    return pa.concat_tables(table.select(["log_id", "group"]) for table in tables)


def _write_tombstone(
    home: Home, log_id: str, reason: str, references: pa.Table, groups: set[str]
) -> tuple[Tombstone, Traces]:
    """Store an unfinished tombstone, with all that is needed to resume the erasure."""
    own = among(references, "log_id", [log_id])
    tombstone = tombstones(home).get(log_id)
    if tombstone and tombstone.unfinished:
        groups = groups | set(tombstone.unfinished.groups)
    names, profiles = (own[key].drop_null().unique().to_pylist() for key in ("log", "profile"))
    raw_files = tuple(sorted(_raw_files(own)))
    traces = Traces(tuple(names), raw_files, tuple(profiles), tuple(sorted(groups)))
    if tombstone is None:
        uses = uses_of(home, {log_id}, every_release(home))
        affected = tuple(uses.releases), tuple(uses.models)
        tombstone = Tombstone(log_id, record.now(), record.user(), reason, *affected)
    save_tombstone(home, replace(tombstone, unfinished=traces))
    return replace(tombstone, unfinished=None), traces


def _remove(home: Home, tombstone: Tombstone, traces: Traces) -> list[str]:
    """Everything stops referring to the log's files before they go, so no reader breaks.

    Returns a sentence for each other home on the same lake that still needs them.
    """
    log_id, folders, names = tombstone.log_id, all_folders(home), traces.profiles
    touched = [folder for folder in folders if folder.name in names or data_files(folder, log_id)]
    strike = partial(_pattern([*traces.names, *traces.groups]).sub, PLACEHOLDER)
    for folder in touched:
        post_notice(folder, tombstone)
        withdraw(folder, log_id)
        for release in all_releases(folder):
            _amend(release, log_id, strike)
    _erase_from_lakes(home, ErasedLog(log_id, strike, {folder.name for folder in touched}))
    still_held = []
    for folder in touched:
        still_held += delete_data(folder, log_id)
        delete([*leftovers(folder), *staged_files(folder), folder.cache, folder.reports])
        delete(_trained_with(folder, tombstone))
    for folder in touched:
        if folder.models.exists() or models_of(folder):
            registry = open_registry(home)
            for model in registry.versions(folder.name):
                if model.release in tombstone.releases:
                    registry.set_tag(folder.name, model.version, f"erased.{log_id}", str(tombstone))
    return still_held


def _erase_from_lakes(home: Home, log: ErasedLog) -> None:
    """From every lake, since a merged release has rows where the log never was."""
    for release in every_release(home):
        if not log.profiles.isdisjoint(release.manifest.source_profiles):
            _strike_from_recipe(release, log.strike)
    for folder in all_folders(home):
        LabelHistory(folder).erase(log.log_id)
        if folder.lake.exists():
            commit_pending(folder)
            erase_from_tables(folder, log)
        if folder.name in log.profiles and folder.profile_file.exists():
            _forget(folder, log.log_id)


def _forget(folder: ProfileFolder, log_id: str) -> None:
    """Take the log out of what the flow remembers. The next run works out the verdict again."""
    ledger = Ledger(folder)
    ledger.erase(log_id)
    Lake(ledger).commit()
    delete([folder.state / MISSING_FILE, folder.state / LAKE_NOTE])
    forget_splits(folder, log_id, set(_episodes_known(folder)["group"].to_pylist()))


def _trained_with(folder: ProfileFolder, tombstone: Tombstone) -> set[Path]:
    """What training left in the home, unless it is known to come from an untouched release."""
    clean = [model for model in models_of(folder) if model.release not in tombstone.releases]
    kept = {trained_folder(folder, model.training_key) for model in clean}
    return {path for path in folder.models.glob("*") if path.is_dir()} - kept


def _finish(home: Home, tombstone: Tombstone) -> None:
    if not record.entries(home, "erasure", tombstone.log_id):
        details = {key: getattr(tombstone, key) for key in ("reason", "releases", "models")}
        details["tombstone"] = stored.content_key(tombstone)
        record.append(home, "erasure", tombstone.log_id, details, by=tombstone.by)
    save_tombstone(home, tombstone)


def _amend(release: Release, log_id: str, strike: Callable[[str], str]) -> None:
    """Keep of a log only its hash, with which the release's digest can still be recomputed.

    Its names are struck from every sentence that stays.
    """
    manifest = release.manifest
    parts = {name: release.part(name) for name in PARTS}
    own = {name: among(part, "log_id", [log_id]) for name, part in parts.items()}
    if not any(map(len, own.values())):
        return
    # A finding about the whole dataset has no log, and may quote any. This drops those too.
    kept = {name: part.filter(pc.field("log_id") != log_id) for name, part in parts.items()}
    kept["excluded"] = without(parts["excluded"], "log_id", [log_id])

    def struck(texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(strike, texts))

    for name, column in SENTENCES.items():
        texts = pa.array(struck(kept[name][column].to_pylist()), "string")
        kept[name] = kept[name].drop_columns(column).append_column(column, texts)
    files = as_records(kept["files"], DataFile)
    try:
        channels = channels_held(release.folder.lake, files, manifest.channels)
    except DamagedError:
        # A file that another log has lost must not hold up the erasure.
        channels = manifest.channels
    amended = replace(
        manifest,
        channels=channels,
        episodes=len(kept["episodes"]),
        # The suite's name stays. What follows it may quote the log.
        failed_checks=tuple(check.partition(":")[0] for check in manifest.failed_checks),
        parts=store_parts(release.folder, kept),
        erased=manifest.erased
        | log_hashes(own["files"], own["episodes"], own["labels"], manifest.digest_version),
    )
    seal(release.folder, amended, overwrite=True)


def _strike_from_recipe(release: Release, strike: Callable[[str], str]) -> None:
    """A query may name a log that its sources never held."""
    if recipe := release.manifest.recipe:
        where, exclude = tuple(map(strike, recipe.where)), tuple(map(strike, recipe.exclude))
        struck = replace(
            recipe, where=where, exclude=exclude, query=recipe.query and strike(recipe.query)
        )
        if struck != recipe:
            seal(release.folder, replace(release.manifest, recipe=struck), overwrite=True)


def _pattern(names: Collection[str]) -> re.Pattern[str]:
    """Finds a log's names as users type them, but not within the name of another."""
    paths = list(map(PurePosixPath, names))
    spellings = {*names, *(path.name for path in paths), *(path.stem for path in paths)}
    spellings = {spelling for spelling in spellings if spelling and not spelling.isdecimal()}
    longest_first = sorted({PLACEHOLDER, *spellings}, key=len, reverse=True)
    return re.compile(rf"(?<![\w./-])({'|'.join(map(re.escape, longest_first))})(?![\w-])")
