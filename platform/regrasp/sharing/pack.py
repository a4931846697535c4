"""Write one folder with all that a release or a model needs, and nothing else of the home."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import tomlkit

from regrasp.audit.raw_logs import logs_with_files
from regrasp.audit.trace import trace_model
from regrasp.audit.verify_pack import vouched_for
from regrasp.core.errors import UsageError
from regrasp.core.progress import track
from regrasp.profile.shareable import settings_in
from regrasp.registry.history import caution_about, history_of
from regrasp.registry.lookup import open_registry, require_same_files
from regrasp.registry.model_files import DESCRIPTION_PATH, NEVER_PACKED, hashes_in
from regrasp.registry.provenance import Registered
from regrasp.releases.export.publication import dataset_documents, publication_of, publication_path
from regrasp.releases.publish import store_parts
from regrasp.sharing.profiles import without_names
from regrasp.sharing.statement import statement
from regrasp.storage import record, stored
from regrasp.storage.checksums import as_listing
from regrasp.storage.excerpt import OF_A_MODEL, OF_A_RELEASE, PACK, sort_entries, withheld_path
from regrasp.storage.files import REQUESTS_AT_ONCE, DataFile
from regrasp.storage.home import Home
from regrasp.storage.manifest import PARTS
from regrasp.storage.pack import (
    CONTENTS_FILE,
    MODEL_FOLDER,
    SUMS_FILE,
    Pack,
    PackContents,
    pack_meant,
)
from regrasp.storage.places import is_remote, names_in, refresh
from regrasp.storage.record import Head, Link, RecordEntry
from regrasp.storage.release import Release, is_sealed, manifest_path, open_checked
from regrasp.storage.stored import DamagedError, copy_whole, write_whole
from regrasp.storage.tombstones import loss_of

STATEMENT_FILE = "provenance.intoto.json"
USAGE = """\
## Use

This folder is a regrasp pack of {subject}. With its path for FOLDER:

```sh
regrasp verify FOLDER --logs RAW_LOGS --head HEAD  # needs no home; either option may be left out
regrasp unpack FOLDER                              # take it into your own home
cd FOLDER && sha256sum -c SHA256SUMS               # without regrasp
```

```python
data = regrasp.dataset(FOLDER)  # opens it in place
```

`provenance.intoto.json` names the raw logs and the code that it came from.
"""
OF_ITS_MODEL = (
    "`regrasp audit FOLDER` writes a page on the model, and `regrasp.model(FOLDER)` loads it.\n"
)


@dataclass(frozen=True)
class Packed:
    path: str
    release: str
    digest: str
    model: str | None
    files: int
    bytes: int
    head: Head
    """It vouches for every file, so it should reach the recipient by another way than the pack."""
    warnings: list[str]


def pack(
    home: Home,
    subject: str,
    out: Path,
    *,
    without_erased: bool = False,
    despite_failed_checks: bool = False,
) -> Packed:
    """Pack a pin, or a model with its pin. SHA256SUMS comes last, and marks the pack as whole."""
    if written := pack_meant(home, subject):
        raise UsageError(f"{written.path}: is a pack already. Copy the folder.")
    model = trace_model(home, subject).registered if "/" in subject else None
    accepted = {"without_erased": without_erased, "despite_failed_checks": despite_failed_checks}
    release = open_checked(home, model.release if model else subject, **accepted)
    target = Pack(out if is_remote(out) else out.resolve())
    contents = PackContents(release.pin, release.digest, model.reference if model else None)
    _require_intact(home, release, model)
    _claim(home, release, target, contents)

    writer = _Writer(target)
    packed = writer.add_release(release)
    if model:
        writer.add_model(home, model)
    subjects = dict(writer.hashes)
    writer.add_bytes(STATEMENT_FILE, statement(packed, model, subjects))
    notes = writer.add_documents(release, contents)
    writer.add_data(release)
    head = writer.add_record(home, release, contents)
    write_whole(target.path / SUMS_FILE, as_listing(writer.hashes))

    notes += _rows_outside_episodes(release)
    if model and (caution := caution_about(history_of(release.folder), model.reference)):
        notes.append(caution)
    size = sum(path.stat().st_size for path in target.files().values())
    return Packed(
        str(target.path),
        release.pin,
        release.digest,
        contents.model,
        len(writer.hashes) + 1,
        size,
        head,
        notes,
    )


class _Writer:
    """Fills a pack, and notes the hash of each file by its name."""

    def __init__(self, target: Pack) -> None:
        self._pack, self._home = target, target.home
        self.hashes: dict[str, str] = {}

    def add_bytes(self, name: str, data: bytes) -> None:
        write_whole(self._pack.path / name, data)
        self.hashes[name] = hashlib.sha256(data).hexdigest()

    def add_release(self, release: Release) -> Release:
        """A manifest with the same digest, which says nothing of where anything lay."""
        folder, manifest = self._home.folder(release.folder.name), release.manifest
        parts = {name: release.part(name) for name in PARTS.keys() - {"logs"}}
        parts["logs"] = _without_paths(logs_with_files(release))
        owners = set(parts["files"]["owner"].unique().to_pylist())
        sources, secret = manifest.source_profiles, release.folder.home.secret

        def shared_text(profile_toml: str) -> str:
            return tomlkit.dumps(without_names(settings_in(profile_toml), secret))

        shared = replace(
            manifest,
            parts=store_parts(folder, parts),
            profile_toml=shared_text(manifest.profile_toml),
            source_profiles={
                name: shared_text(sources[name]) for name in sources if name in owners
            },
        )
        packed = Release(folder, shared)
        self.hashes |= {self._pack.name_of(path): key for path, key in packed.part_files.items()}
        self._add_record_file(manifest_path(folder, manifest.version), shared)
        return packed

    def add_model(self, home: Home, model: Registered) -> None:
        with open_registry(home).fetched(model) as folder:
            for name, sha256 in hashes_in(folder).items():
                path = folder / name
                if name == DESCRIPTION_PATH:
                    self.add_bytes(f"{MODEL_FOLDER}/{name}", _with_shared_profile(path, home))
                elif name not in NEVER_PACKED:
                    self._add_copy(path, self._pack.path / MODEL_FOLDER / name, sha256)

    def add_documents(self, release: Release, contents: PackContents) -> list[str]:
        """Returns what the card lacks."""
        folder, publication = self._home.folder(release.folder.name), publication_of(release)
        usage = USAGE.format(subject=" and ".join(filter(None, [contents.model, release.pin])))
        usage += OF_ITS_MODEL if contents.model else ""
        for name, text in dataset_documents(release, publication, usage).items():
            self.add_bytes(name, text.encode())
        self._add_record_file(publication_path(folder, release.manifest.version), publication)
        self._add_record_file(self._pack.path / CONTENTS_FILE, contents)
        return publication.gaps

    def add_data(self, release: Release) -> None:
        source, target = release.folder.lake, self._home.folder(release.folder.name).lake

        def copy(file: DataFile) -> None:
            try:
                self._add_copy(file.path(source), file.path(target), file.sha256)
            except DamagedError:
                raise loss_of(file.path(source)) from None

        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            files = release.all_files
            list(track(pool.map(copy, files), "Copying tables and media", len(files)))

    def add_record(self, home: Home, release: Release, contents: PackContents) -> Head:
        """The record up to a new entry, which holds the hash of all that was written before it."""
        kinds = OF_A_MODEL if contents.model else OF_A_RELEASE
        own = {release.folder.name, *release.files, *release.manifest.erased}

        def is_shown(entry: RecordEntry) -> bool:
            is_own = record.name_in(entry.subject) in own
            return is_own and entry.kind in kinds and not entry.names_its_reviewer

        before = record.head(home).number
        withheld = self._add_entries(sort_entries(home, range(1, before + 1), is_shown))
        details = {"files": vouched_for(self.hashes, before), "entries": before}
        entry = record.append(home, PACK, contents.model or contents.release, details)
        since = range(before + 1, entry.number + 1)
        withheld += self._add_entries(sort_entries(home, since, is_shown))
        self._add_record_file(withheld_path(self._home), withheld)
        self._add_record_file(record.head_path(self._home), head := record.head_at(home, entry))
        return head

    def _add_entries(self, entries: Iterable[tuple[Link, Path | None]]) -> list[Link]:
        """Returns those that are withheld."""
        withheld = []
        for link, path in entries:
            if path:
                self._add_copy(path, record.entry_path(self._home, link.number), link.sha256)
            else:
                withheld.append(link)
        return withheld

    def _add_record_file(self, path: Path, content: object) -> None:
        self.add_bytes(self._pack.name_of(path), stored.encoded(content))

    def _add_copy(self, source: Path, target: Path, sha256: str) -> None:
        copy_whole(source, target, sha256)
        self.hashes[self._pack.name_of(target)] = sha256


def _require_intact(home: Home, release: Release, model: Registered | None) -> None:
    """The data files are checked as they are copied."""
    for path, _ in record.breaks(home):
        raise DamagedError(path)
    if not is_sealed(release):
        raise DamagedError(manifest_path(release.folder, release.manifest.version))
    if model:
        require_same_files(home, model)


def _claim(home: Home, release: Release, target: Pack, contents: PackContents) -> None:
    """Enter the place in the record first, so that `erase` lists even a half-written pack."""
    out = target.path
    if not is_remote(out) and out.is_relative_to(home.path):
        raise UsageError(f"{out}: is inside the home, which regrasp manages. Give another folder.")
    if is_remote(out) and f"{out}/".startswith(f"{home.lakes}/"):
        raise UsageError(f"{out}: is inside the lake, which regrasp manages. Give another folder.")
    erased = sorted(release.manifest.erased)
    details = {"path": str(out), "format": PACK, "model": contents.model, "erased": erased}
    earlier = [
        entry for entry in record.entries(home, "export") if entry.details["path"] == str(out)
    ]
    was_begun = earlier and (earlier[-1].subject, earlier[-1].details) == (release.pin, details)
    refresh(out)
    if out.is_file() or (names_in(out) and (not was_begun or (out / SUMS_FILE).exists())):
        raise UsageError(f"{out}: already holds something. Give a new or empty folder.")
    if not is_remote(out):
        out.mkdir(parents=True, exist_ok=True)
    record.append(home, "export", release.pin, details)


def _without_paths(logs: pa.Table) -> pa.Table:
    """A path may say who recorded a log. Its stored name has stand-ins for such words."""
    for name, nothing in {"raw_files": [], "raw_part": ""}.items():
        column = logs.field(name)
        blank = pa.repeat(pa.scalar(nothing, column.type), len(logs))
        logs = logs.set_column(logs.column_names.index(name), column, blank)
    return logs


def _with_shared_profile(description: Path, home: Home) -> bytes:
    """The very bytes that were registered, unless the profile in them has a path or a name."""
    described = json.loads(registered := description.read_bytes())
    shared = described | {"profile": without_names(described["profile"], home.secret)}
    return registered if shared == described else json.dumps(shared, indent=2).encode()


def _rows_outside_episodes(release: Release) -> list[str]:
    recipe = release.manifest.recipe
    left_out = (release.part(name)["log_id"].to_pylist() for name in ("quarantined", "excluded"))
    shares_logs = any(log_id in release.files for log_ids in left_out for log_id in log_ids)
    if not (shares_logs or (recipe and recipe.trim_start_s + recipe.trim_end_s)):
        return []
    return [
        f"The pack has whole logs, as the digest covers them. So it also has the seconds that "
        f"{release.pin} trims or leaves out of those logs. `dataset export` writes episodes alone."
    ]
