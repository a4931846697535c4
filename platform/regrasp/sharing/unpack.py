"""Take a pack into a home. Only the files that the home lacks are copied."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count

import pyarrow as pa

from regrasp.audit.verification import Problem, Verification
from regrasp.audit.verify_pack import require_verified, verify_all_but_data
from regrasp.audit.verify_release import verify_data
from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.progress import activity, track
from regrasp.ingest.bans import erased_signatures, refusals_by_hash
from regrasp.ingest.copies.signature import signature_of
from regrasp.profile.shareable import shareable_profile
from regrasp.releases.export.publication import publication_of, publication_path
from regrasp.releases.publish import next_version, seal, store_parts
from regrasp.sharing.models import adopt_model
from regrasp.storage import record, stored
from regrasp.storage.claims import stored_files
from regrasp.storage.committing import commit_release
from regrasp.storage.excerpt import UNPACK
from regrasp.storage.files import NAME_DIGITS, REQUESTS_AT_ONCE, DataFile, log_of
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from regrasp.storage.manifest import PARTS, with_stand_ins
from regrasp.storage.pack import Pack
from regrasp.storage.places import names_in
from regrasp.storage.release import Release, every_release, is_sealed, locked, newest_release
from regrasp.storage.stored import DamagedError, copy_whole, file_sha256
from regrasp.storage.versions import versions_of

MARK = "unpacked.json"
"""Among the releases of a name whose data came in packs."""
SUFFIX = "-unpacked"


@dataclass(frozen=True)
class Unpacked:
    """What a pack's release and model are called in this home."""

    release: str
    digest: str
    model: str | None
    copied: int
    """How many data files were new."""
    bytes: int
    already_here: int
    warnings: list[str]


def unpack(home: Home, pack: Pack, name: str | None = None, head: str | None = None) -> Unpacked:
    """Nothing of a pack that does not verify is kept. An unpacking that is cut short goes on."""
    pack.require_outside(home.path, "Unpack from another folder, or name a home with --home.")
    contents, checked = pack.contents(), Verification(str(pack.path))
    with activity("Checking the pack"):
        packed = verify_all_but_data(pack, checked, head)
    require_verified(pack, checked)
    assert packed is not None
    _require_none_erased(home, packed)
    if name and not _takes_packs(home.folder(name)):
        raise UsageError(f'"{name}" is a profile or a dataset of this home. Choose another name.')
    with locked(home, ()), ExitStack() as locks:
        home.settle_lakes()
        held = _held_already(home, packed, name)
        folder = held.folder if held else home.folder(name or _free_name(home, packed.folder.name))
        lakes = {own: own for own in _owners(held)} if held else _lakes_for(packed, folder)
        for locked_name in sorted({folder.name, *lakes.values()}):
            locks.enter_context(home.folder(locked_name).lock())
        release = held or _as_release_of(folder, packed, lakes)
        copied = _copy_what_is_new(pack, packed, release)
        if not held:
            _enter(release, packed, checked)
        in_delta = versions_of(release) or commit_release(release)
        model, notes = adopt_model(pack, release) if contents.model else (None, [])
    if held:
        notes.insert(0, f"This home has the same already, as {release.pin}.")
    elif not name and folder.name != packed.folder.name:
        notes.insert(0, f'"{packed.folder.name}" is taken here, so it is called {folder.name}.')
    if not in_delta:
        notes.append(
            f"{release.pin} has no Delta versions, as the lake's tables are another home's."
        )
    notes += [*release.manifest.failed_checks, *(checked.not_checked if head else ())]
    size, kept = sum(file.bytes for file in copied), len(release.all_files) - len(copied)
    return Unpacked(release.pin, release.digest, model, len(copied), size, kept, notes)


def _require_none_erased(home: Home, packed: Release) -> None:
    if packed.manifest.erased:
        raise RegraspError(
            f"A log was erased from {packed.pin}, so it is no longer whole. Open the pack in place "
            "with without_erased=True, or ask for a pack of a later release."
        )
    refusals, erased = refusals_by_hash(home), erased_signatures(home).values()
    for log in packed.part("logs").to_pylist() if refusals else ():
        is_refused = not refusals.keys().isdisjoint([log["log_id"], *log["file_hashes"]])
        if erased and not is_refused:
            signature = signature_of(packed.log(log["log_id"]))
            is_refused = any(banned.is_twin_of(signature) for banned in erased)
        if is_refused:
            raise RegraspError(
                f"{packed.pin} holds {log['log']}, a recording that was erased in this home, so "
                "nothing was taken in. Ask for a pack without it, and delete this one."
            )


def _held_already(home: Home, packed: Release, name: str | None) -> Release | None:
    """A release with the same data, which passed the same checks and trains the same model."""

    def settings(release: Release) -> object:
        """Without those that only shaped the data, of which a pack rewords some."""
        profile = shareable_profile(release.profile_toml)
        rest = profile.model_dump(exclude={"dataset", "logs", "labels", "spatial"})
        # The digest leaves out the digits of stand-ins, and folds go by the names of groups.
        stand_ins = with_stand_ins(release.part("episodes"), release.part("labels")).to_pylist()
        return rest, profile.logs.as_stored, release.manifest.failed_checks, stand_ins

    same = (
        release
        for release in reversed(every_release(home))
        if release.digest == packed.digest and name in (None, release.folder.name)
    )
    whole = (release for release in same if not release.manifest.erased and is_sealed(release))
    return next((release for release in whole if settings(release) == settings(packed)), None)


def _takes_packs(folder: ProfileFolder) -> bool:
    """A profile's releases are those of its runs, and a derived dataset's those of its recipes."""
    is_free = (folder.releases / MARK).exists() or set(names_in(folder.path)) <= {".lock"}
    return is_free and not folder.profile_file.exists()


def _free_name(home: Home, wanted: str) -> str:
    def names() -> Iterator[str]:
        yield from (wanted, f"{wanted}{SUFFIX}")
        yield from (f"{wanted}{SUFFIX}-{number}" for number in count(2))

    return next(name for name in names() if _takes_packs(home.folder(name)))


def _owners(release: Release) -> set[str]:
    """The profiles in whose lakes its files lie."""
    return {file.owner or release.folder.name for file in release.all_files}


def _lakes_for(packed: Release, folder: ProfileFolder) -> dict[str, str]:
    """For each profile that the pack's logs came from, the one here whose lake is to hold them.

    That is its namesake, if the two have a log in common: they are then the same robot's.
    """
    home, lakes = folder.home, {}
    logs = {log_id[:NAME_DIGITS] for log_id in packed.files}
    for owner in sorted(_owners(packed)):
        held = {log_of(key.partition("/")[2]) for key in stored_files(home.folder(owner))}
        lakes[owner] = folder.name if owner == packed.folder.name else _free_name(home, owner)
        if not logs.isdisjoint(held):
            lakes[owner] = owner
    return lakes


def _as_release_of(folder: ProfileFolder, packed: Release, lakes: Mapping[str, str]) -> Release:
    """The next release of a folder. It does not exist before it is sealed."""
    manifest, parts = packed.manifest, {name: packed.part(name) for name in PARTS}
    sources = manifest.source_profiles or {manifest.name: manifest.profile_toml}
    profiles = {lake: sources[owner] for owner, lake in lakes.items()}
    owners = [lakes[owner or manifest.name] for owner in parts["files"]["owner"].to_pylist()]
    column = pa.array(owners, pa.string())
    if profiles.keys() == {folder.name}:
        profiles, column = {}, pa.nulls(len(owners), pa.string())
    parts["files"] = parts["files"].drop_columns("owner").append_column("owner", column)
    for other in map(folder.home.folder, {folder.name, *lakes.values()}):
        if _takes_packs(other):
            stored.save(other.releases / MARK, True)
    version, stored_parts = next_version(folder, newest_release(folder)), store_parts(folder, parts)
    local = replace(manifest, name=folder.name, version=version, source_profiles=profiles)
    return Release(folder, replace(local, parts=stored_parts))


def _copy_what_is_new(pack: Pack, packed: Release, release: Release) -> list[DataFile]:
    """Also what the home has lost of a release that it had. Every file's rows are then checked."""
    home, lake = release.folder.home, release.folder.lake
    sources = {file.key: file.path(packed.folder.lake) for file in packed.all_files}
    for owner in _owners(release):
        if claims := Lake(Ledger(home.folder(owner))).claims:
            own = (file for file in release.all_files if file.owner in (None, owner))
            claims.add(file.key for file in own)
    copied: list[DataFile] = []

    def copy_if_new(file: DataFile) -> None:
        target = file.path(lake)
        if file.key in sources and not (target.exists() and file_sha256(target) == file.sha256):
            copy_whole(sources[file.key], target, file.sha256)
            copied.append(file)

    checked, files = Verification(release.pin), release.all_files
    try:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            list(track(pool.map(copy_if_new, files), "Copying tables and media", len(files)))
    except DamagedError as error:
        checked.add("file", Problem("file", str(error.path), "altered", "It is gone or changed."))
    else:
        verify_data(release.folder, files, checked)
    if checked.problems and not versions_of(release):
        _take_back(release, copied)
    require_verified(pack, checked)
    return copied


def _take_back(release: Release, copied: Sequence[DataFile]) -> None:
    """A folder that was made for a pack which proved damaged goes again."""
    folder = release.folder
    for file in copied:
        file.path(folder.lake).unlink()
    for other in map(folder.home.folder, {folder.name, *_owners(release)}):
        if _takes_packs(other) and not newest_release(other) and not stored_files(other):
            shutil.rmtree(other.path)


def _enter(release: Release, packed: Release, checked: Verification) -> None:
    folder = release.folder
    stored.save(publication_path(folder, release.manifest.version), publication_of(packed))
    origin = {
        "release": packed.pin,
        "head": checked.head,
        "is_published": bool(checked.published_entry),
    }
    record.append(folder.home, UNPACK, release.pin, origin)
    seal(folder, release.manifest, overwrite=False)
