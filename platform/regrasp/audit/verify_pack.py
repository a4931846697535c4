"""Check a pack by itself: its files, its digest, its model, and its part of the record."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from regrasp.audit.published_head import HEAD, sealing_entry, verify_head
from regrasp.audit.raw_logs import verify_in_folders
from regrasp.audit.verification import Problem, ProblemState, Verification, compare_hashes
from regrasp.audit.verify_release import verify_data, verify_parts
from regrasp.core.errors import RegraspError, UsageError
from regrasp.ingest.source import id_of_hashes
from regrasp.registry.history import history_of
from regrasp.registry.model_files import DESCRIPTION_PATH, NEVER_PACKED, description_key
from regrasp.storage import record
from regrasp.storage.checksums import listing_sha256, read_listing
from regrasp.storage.excerpt import OF_A_MODEL, OF_A_RELEASE, PACK, Chain, recompute
from regrasp.storage.files import NAME_DIGITS, OF_ONE_LOG, DataFile
from regrasp.storage.home import NAME
from regrasp.storage.pack import MODEL_FOLDER, SUMS_FILE, Pack, PackContents
from regrasp.storage.release import Release, find_release, manifest_path, part_path
from regrasp.storage.stored import DamagedError
from regrasp.storage.tables import TABLE_NAME

FILE, MODEL_FILE, ENTRY = "file", "model file", "record entry"


def verify_pack(pack: Pack, logs: Sequence[Path] = (), head: str | None = None) -> Verification:
    """Damage is an answer here, not an error."""
    result = Verification(str(pack.path))
    if release := verify_all_but_data(pack, result, head):
        verify_data(release.folder, release.all_files, result)
        if logs:
            verify_in_folders(release, logs, result)
        else:
            unread = f"The raw logs, {result.raw_logs:,} in all, were not read."
            result.not_checked.append(f"{unread} Say where they are with --logs.")
    result.ok = not result.problems
    return result


def verify_all_but_data(
    pack: Pack, result: Verification, head: str | None = None
) -> Release | None:
    """The release, if its list of data files can be trusted. Those are left to the caller."""
    try:
        listed = read_listing(pack.path / SUMS_FILE)
        _verify_listed(pack, listed, result)
        contents = pack.contents()
        result.subject = contents.model or contents.release
        chain = _verify_record(pack, contents, listed, result)
        _verify_anchor(pack, contents, chain, head, result)
        if contents.model:
            _verify_model(pack, contents, listed, result)
        release = find_release(pack.home, contents.release)
        if _verify_release(release, contents, result) and _lists_its_data(
            pack, contents, release, listed, result
        ):
            return release
    except DamagedError as error:
        if all(problem.path != str(error.path) for problem in result.problems):
            state: ProblemState = "altered" if error.path.exists() else "missing"
            result.add(
                FILE,
                Problem(FILE, str(error.path), state, "It is gone, or is not what `pack` wrote."),
            )
    except UsageError:
        if not result.problems:
            raise
    return None


def require_verified(pack: Pack, checked: Verification) -> None:
    for problem in checked.problems:
        raise RegraspError(
            f"{pack.path} does not verify, so it is not used. {problem.path}: {problem.message}\n"
            "`regrasp verify` names all that is wrong with it."
        )


def vouched_for(hashes: Mapping[str, str], last_entry: int) -> str:
    """What the record holds of a pack: the hash of its SHA256SUMS, less what is written later."""

    def is_earlier(name: str) -> bool:
        number = name.removeprefix("record/").removesuffix(".json")
        return not name.startswith("record/") or (number.isdecimal() and int(number) <= last_entry)

    return listing_sha256({name: hashes[name] for name in filter(is_earlier, hashes)})


def _is_data(name: str) -> bool:
    return name.startswith("profiles/") and name.split("/")[2:3] == ["lake"]


def _verify_listed(pack: Pack, listed: Mapping[str, str], result: Verification) -> None:
    """Only what lies in the folder is opened, whatever the list names."""
    present = pack.files()
    for name in (name for name in listed if not _is_data(name)):
        if name in present:
            result.compare(FILE, present[name], listed[name])
        else:
            result.add(FILE, compare_hashes(FILE, f"{pack.path}/{name}", None, listed[name]))
    for name in sorted(present.keys() - listed.keys() - {SUMS_FILE}):
        if name.startswith(("profiles/", "record/", f"{MODEL_FOLDER}/")):
            message = f"It was added: {SUMS_FILE} does not list it."
            result.add(FILE, Problem(FILE, str(present[name]), "altered", message))
        else:
            result.not_checked.append(f"{name} is no part of the pack.")


def _verify_record(
    pack: Pack, contents: PackContents, listed: Mapping[str, str], result: Verification
) -> Chain:
    chain = recompute(pack.home, OF_A_MODEL if contents.model else OF_A_RELEASE)
    result.head, result.checked[ENTRY] = record.head(pack.home), len(chain.hashes)
    for path, fault in chain.breaks:
        result.problems.append(Problem(ENTRY, str(path), "altered", f"It {fault}."))
    packings = record.entries(pack.home, PACK)
    said = next((entry.details for entry in packings if entry.number == result.head.number), {})
    found = vouched_for(listed, said.get("entries", 0))
    result.add(FILE, compare_hashes(FILE, str(pack.path / SUMS_FILE), found, said.get("files")))
    return chain


def _verify_anchor(
    pack: Pack, contents: PackContents, chain: Chain, head: str | None, result: Verification
) -> None:
    """The last entry vouches for every file. An earlier one does for the digest and the model."""
    if not head:
        result.not_checked.append(
            "No published head was given, so the pack was held only against itself. Whoever "
            "changed it could have written it all anew. Give one with --head."
        )
        return
    entries, last = record.entries(pack.home), result.head.number
    packings = (entry for entry in entries if (entry.kind, entry.subject) == (PACK, result.subject))
    if any(entry.number < last and chain.hashes.get(entry.number) == head for entry in packings):
        message = "`pack` printed it for other files. This is a later pack, or it was changed."
        result.add(HEAD, Problem(HEAD, head, "altered", message))
        return
    sealed = sealing_entry(entries, result.subject, contents.digest)
    gap = next((number for number in chain.gaps if number > sealed), last)
    is_across_a_gap = any(chain.hashes[number] == head for number in chain.hashes if number >= gap)
    verify_head(head, chain.hashes, last if is_across_a_gap else sealed, result)
    if result.published_entry not in (None, last):
        result.not_checked.append(
            "The head vouches for the data, labels and splits, a model's files, and the record up "
            f"to entry {result.published_entry}. For the profile, the logs' names and treatment, "
            "the findings, the card and later entries, it takes the head that `pack` printed."
        )


def _verify_model(
    pack: Pack, contents: PackContents, listed: Mapping[str, str], result: Verification
) -> None:
    """Its files must be those that were registered, and its release the pack's."""
    history = history_of(pack.home.folder(contents.release.partition("@")[0]))
    registered = history.models.get(str(contents.model))
    if not registered or (registered.release, registered.digest) != (
        contents.release,
        contents.digest,
    ):
        message = f"The record holds no entry that registers it as trained on {contents.release}."
        result.add("model entry", Problem("model entry", str(contents.model), "missing", message))
        return
    details, prefix = history.registrations[registered.reference].details, f"{MODEL_FOLDER}/"
    sealed = dict(details["files"])
    held = {name.removeprefix(prefix): listed[name] for name in listed if name.startswith(prefix)}
    is_reworded = held.get(DESCRIPTION_PATH) not in (None, sealed[DESCRIPTION_PATH])
    if is_reworded and _accepts_description(pack, details.get("description"), result):
        sealed[DESCRIPTION_PATH] = held[DESCRIPTION_PATH]
    for name in sorted({*sealed, *held} - NEVER_PACKED):
        problem = compare_hashes(
            MODEL_FILE, f"{pack.path}/{prefix}{name}", held.get(name), sealed.get(name)
        )
        result.add(MODEL_FILE, problem)


def _accepts_description(pack: Pack, sealed: str | None, result: Verification) -> bool:
    """Whether model.json may differ from the registered one only in the words of its profile."""
    try:
        is_the_rest_alike = sealed in (None, description_key(pack.path / MODEL_FOLDER))
    except (FileNotFoundError, ValueError, TypeError):
        return False
    if is_the_rest_alike and result.published_entry != result.head.number:
        unchecked = "that profile" if sealed else "the file, which has the threshold too,"
        result.not_checked.append(
            "The profile in model.json was packed without paths and names, so "
            f"{unchecked} cannot be held against the model's registration."
        )
    return is_the_rest_alike


def _verify_release(release: Release, contents: PackContents, result: Verification) -> bool:
    """The pack's manifest is not the sealed one, which says where the raw logs lay."""
    sealings = record.entries(release.folder.home, "release", contents.release)
    sealed = sealings[-1].details.get("digest") if sealings else None
    path = str(manifest_path(release.folder, release.manifest.version))
    for claimed in {release.digest, contents.digest}:
        result.add("manifest", compare_hashes("manifest", path, claimed, sealed))
    return verify_parts(release, contents.digest, result)


def _lists_its_data(
    pack: Pack,
    contents: PackContents,
    release: Release,
    listed: Mapping[str, str],
    result: Verification,
) -> bool:
    before = len(result.problems)
    names = release.manifest.name, *release.manifest.source_profiles
    if release.pin != contents.release or not all(map(NAME.fullmatch, names)):
        raise DamagedError(manifest_path(release.folder, release.manifest.version))
    files = ((log_id, file) for log_id in release.files for file in release.files[log_id])
    if not all(_is_well_named(*named, names) for named in files):
        raise DamagedError(part_path(release.folder, release.manifest.parts["files"][0]))
    if not _are_the_digests_logs(release):
        raise DamagedError(part_path(release.folder, release.manifest.parts["logs"][0]))
    lake = release.folder.lake
    needed = {pack.name_of(file.path(lake)): file.sha256 for file in release.all_files}
    for name in sorted({*needed, *filter(_is_data, listed)}):
        if needed.get(name) != listed.get(name):
            message = f"The manifest and {SUMS_FILE} disagree on it."
            result.add(FILE, Problem(FILE, f"{pack.path}/{name}", "altered", message))
    return len(result.problems) == before


def _are_the_digests_logs(release: Release) -> bool:
    """The raw logs are checked by the part `logs`, which the digest does not cover."""
    logs = release.part("logs")
    log_ids, hashes = logs["log_id"].to_pylist(), logs["file_hashes"].to_pylist()
    add_up = (not own or id_of_hashes(own) == key for key, own in zip(log_ids, hashes, strict=True))
    return sorted(log_ids) == sorted(release.files) and all(add_up)


def _is_well_named(log_id: str, file: DataFile, profiles: Sequence[str]) -> bool:
    """So that no name leads out of a lake, or takes the place of a file with other content."""
    is_by_content = file.name == f"{log_id[:NAME_DIGITS]}-{file.sha256[:NAME_DIGITS]}.parquet"
    is_plain = OF_ONE_LOG.fullmatch(file.name) and TABLE_NAME.fullmatch(file.table)
    return bool(is_by_content and is_plain and file.owner in (None, *profiles))
