"""Correct each log's clocks and hold its channels on the grid."""

from dataclasses import asdict
from functools import partial
from typing import Any

from regrasp.align.clocks import correct_clocks
from regrasp.align.grid import hold_signals
from regrasp.flow.profiles import profile_text
from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, Tally, run_step, same_inputs
from regrasp.ingest.survey import choose_rate_hz
from regrasp.profile.load import load_profile, set_key
from regrasp.profile.schema import Profile
from regrasp.storage.files import LogWriter
from regrasp.storage.samples import read_log, write_clocks
from regrasp.storage.signals import write_signals
from regrasp.storage.stored import write_whole

SAMPLE_LOGS = 5
ALIGN = Step("align", version=2, activity="Aligning", upstream=("ingest",))


def align(state: State) -> Tally:
    """Store what models see of each log, and the corrected time of each of its samples."""
    log_ids = state.passed("ingest")
    if log_ids and state.profile.align.rate_hz is None:
        _write_rate(state, log_ids[:SAMPLE_LOGS])
    profile = state.profile
    answers = (profile.labels.answer_columns, profile.episodes)
    inputs = same_inputs(log_ids, profile.streams, profile.align, answers)
    return run_step(state, ALIGN, inputs, partial(_align, profile))


def _align(profile: Profile, job: Job, writer: LogWriter) -> dict[str, Any]:
    log = job.stored_log(profile)
    clocks = correct_clocks(log, profile)
    signals = hold_signals(log, profile)
    write_clocks(writer, clocks.times)
    write_signals(writer, signals)
    writer.write_records("findings", clocks.findings)
    corrections = [asdict(correction) for correction in clocks.corrections]
    return {"channels": signals.channels, "lineage": corrections}


def _write_rate(state: State, log_ids: list[str]) -> None:
    """Choose the grid's rate, and write it into the profile so that releases record it."""
    folder = state.folder
    logs = [read_log(folder.lake, state.ledger.files(log_id), "", "") for log_id in log_ids]
    rate_hz = choose_rate_hz([state.profile.assign_roles(log) for log in logs])
    text = set_key(profile_text(folder.profile_file), "align", "rate_hz", rate_hz)
    write_whole(folder.profile_file, text.encode())
    state.profile = load_profile(folder.profile_file)
