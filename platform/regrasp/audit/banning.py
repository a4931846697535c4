"""Find the other logs that hold a recording which is being erased, and keep it from coming back."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa

from regrasp.engine.data import Arrival
from regrasp.engine.results import Results
from regrasp.ingest.bans import Ban, bans, erased_signatures, save_ban
from regrasp.ingest.copies.history import all_signatures
from regrasp.ingest.copies.signature import Signature, find_overlaps, find_twins
from regrasp.ingest.copies.sketch import SAME_RECORDING, parse_sketch, shared_part
from regrasp.ingest.scan import identified
from regrasp.storage import record
from regrasp.storage.files import read_files
from regrasp.storage.home import Home
from regrasp.storage.ledger import Ledger
from regrasp.storage.release import all_folders


def signatures_ever_held(home: Home) -> dict[str, Signature]:
    """Of every log that the home ever held. An erased one's is in its ban."""
    known = erased_signatures(home)
    for folder in all_folders(home):
        known = all_signatures(folder, known)
    return known


def copies_among(home: Home, log_ids: set[str], signatures: Mapping[str, Signature]) -> set[str]:
    """The other logs that hold all of these logs' recordings, or nothing but a part of them."""
    twins, banned = find_twins(signatures), bans(home)
    contents = {signatures[log_id].content for log_id in log_ids & signatures.keys()}
    same = {log_id for log_id, each in signatures.items() if each.content in contents}
    noted = {copy for log_id in log_ids & banned.keys() for copy in banned[log_id].copies}
    return same.union(noted, *(twins.get(log_id, ()) for log_id in same)) - log_ids


def logs_alike(
    home: Home, log_ids: Collection[str], signatures: Mapping[str, Signature]
) -> set[str]:
    """The logs that overlap with these, and those that the checks call duplicates of them."""
    overlaps = find_overlaps(signatures)
    figures = pa.concat_tables(
        read_files(each.lake, "figures", Ledger(each).all_files()) for each in all_folders(home)
    )
    rows = figures.select(["log_id", "sketch"]).to_pylist()
    sketches = [(row["log_id"], parse_sketch(row["sketch"])) for row in rows if row["sketch"]]
    own = [sketch for log_id, sketch in sketches if log_id in log_ids]
    hashes = {each for sketch in own for each in sketch.tolist()}
    return {other for log_id in log_ids for other in overlaps.get(log_id, ())} | {
        log_id
        for log_id, sketch in sketches
        if log_id not in log_ids
        and not hashes.isdisjoint(sketch.tolist())
        and any(shared_part(sketch, each) >= SAME_RECORDING for each in own)
    }


def ban_recordings(
    home: Home, named: set[str], copies: set[str], signatures: Mapping[str, Signature]
) -> None:
    """A copy may hold more than was asked for, so only the logs that were named leave a signature.

    A file that other logs have too, such as a calibration, is not banned.
    """
    arrivals = [each for folder in all_folders(home) for each in Results(folder).intake.arrivals]
    files: dict[str, set[str]] = {log_id: set() for log_id in (*named, *copies)}
    for each in (each for each in arrivals if each.log_id in files):
        files[each.log_id].update(_file_hashes(each))
    others = (each for each in arrivals if each.log_id not in files)
    spared = {x for each in others for x in _file_hashes(each)} if any(files.values()) else set()
    banned, noted = bans(home), tuple(sorted(copies))
    for log_id in (each for each in files if each not in banned):
        ban = Ban(record.now(), file_hashes=tuple(sorted(files[log_id] - spared)))
        if log_id in named and (signature := signatures.get(log_id)):
            ban = replace(ban, signature=replace(signature, span_ns=(0, 0)), copies=noted)
        save_ban(home, log_id, ban)


def _file_hashes(arrival: Arrival) -> tuple[str, ...]:
    """Format 1 noted none, so the files are hashed now, if they still hold the same log."""
    if arrival.file_hashes or len(arrival.files) == 1 or arrival.part:
        return arrival.file_hashes
    today = identified(arrival)
    return today.file_hashes if today.log_id == arrival.log_id else ()
