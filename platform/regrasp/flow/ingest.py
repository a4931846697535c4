"""Decode raw logs into the lake, without what is personal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import Log
from regrasp.core.roles import Role
from regrasp.flow.recordings import SIGNATURE, remember_signatures
from regrasp.flow.state import State
from regrasp.flow.work import Job, SetAsideError, Step, Tally, run_step, same_inputs
from regrasp.ingest.bans import Ban, bans, refuse_erased
from regrasp.ingest.copies.signature import signature_of
from regrasp.ingest.reader import read
from regrasp.privacy.screen import SCREENING_ROLES, screen, unless_empty
from regrasp.privacy.scrub import people_in, scrub
from regrasp.privacy.stated import Stated
from regrasp.profile.names import check_profile
from regrasp.profile.schema import Profile
from regrasp.profile.streams import StreamSettings
from regrasp.storage import stored
from regrasp.storage.files import LogWriter
from regrasp.storage.samples import write_log

INGEST = Step("ingest", version=3, activity="Decoding", reads_raw_log=True)
PRIVATE_ROLES = frozenset({Role.GPS, Role.TEXT})
FITTING_PROFILE_FILE = "fitting-profile.json"


def ingest(state: State) -> Tally:
    """Store the streams of each new log, then hold the profile against what the logs have."""
    # Of the streams' settings only these decide what is stored, so the rest cost no decoding.
    private = {
        name: StreamSettings(role=settings.role)
        for name, settings in state.profile.streams.items()
        if settings.role in PRIVATE_ROLES | SCREENING_ROLES
    }
    profile = state.profile.model_copy(update={"streams": private})
    reading = profile.logs.model_dump(exclude={"source"})
    privacy = profile.privacy
    wording = privacy.keep, privacy.names, privacy.words, Stated.of(profile)
    inputs = same_inputs(list(state.logs), reading, private, wording)
    home = state.folder.home
    decode = partial(_decode, profile, home.secret(), tuple(bans(home).values()))
    tally = run_step(state, INGEST, inputs, decode)
    remember_signatures(state)
    _check_names(state)
    return tally


def _check_names(state: State) -> None:
    """Once for each edit: a name that was right does not turn wrong when its logs are gone."""
    note, key = state.folder.state / FITTING_PROFILE_FILE, stored.content_key(state.profile)
    if not note.exists() or stored.load(note, str) != key:
        check_profile(state.profile, _columns_held(state), str(state.folder.profile_file))
        stored.save(note, key)


def _decode(
    profile: Profile, secret: bytes, banned: Sequence[Ban], job: Job, writer: LogWriter
) -> dict[str, Any]:
    raw = read(job.arrival.source, profile.logs)
    try:
        log = scrub(_screened(raw, profile), profile.privacy, secret, Stated.of(profile))
    except UnreadableLogError as error:
        columns = {stream: table.column_names for stream, table in raw.streams.items()}
        raise SetAsideError(str(error), {"other_columns": columns}) from error
    signature = signature_of(log)
    refuse_erased(signature, banned)
    write_log(writer, log)
    writer.write_records("findings", log.warnings)
    kept = {stream: set(log.channels(stream)) for stream in log.streams}
    other_columns = {
        stream: [name for name in table.column_names if name not in kept.get(stream, ())]
        for stream, table in raw.streams.items()
    }
    return {
        "span_ns": log.span_ns,
        "other_columns": other_columns,
        SIGNATURE: signature,
        "people": people_in(log),
    }


def _screened(raw: Log, profile: Profile) -> Log:
    """With the reader's roles, which tell later steps what has frames, but for private ones."""
    log = unless_empty(screen(raw, profile))
    stated = {name: role for name, role in profile.roles.items() if role in PRIVATE_ROLES}
    return replace(log, roles={name: stated.get(name, role) for name, role in log.roles.items()})


def _columns_held(state: State) -> dict[str, list[str]]:
    """Each stream's columns in any log that was read, counting those dropped as personal."""
    log_ids = state.passed("ingest")
    held: defaultdict[str, set[str]] = defaultdict(set)
    for row in state.read("streams", log_ids).select(["stream", "channels"]).to_pylist():
        held[row["stream"]].update(row["channels"])
    for receipt in state.ledger.receipts(INGEST.name).values():
        for stream, columns in receipt.details.get("other_columns", {}).items():
            held[stream].update(columns)
    return {stream: sorted(columns) for stream, columns in held.items()}
