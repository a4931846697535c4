"""Which of a profile's logs, present or gone, hold the same recording."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from pydantic import TypeAdapter

from regrasp.flow.state import State
from regrasp.ingest.bans import erased_signatures
from regrasp.ingest.copies.history import (
    all_signatures,
    has_signatures,
    load_signatures,
    save_signatures,
)
from regrasp.ingest.copies.signature import Signature, Twins, find_overlaps, find_twins

SIGNATURE = "signature"
"""The key under which the receipt of a log's ingestion holds it."""
_SIGNATURES = TypeAdapter(dict[str, Signature])


def remember_signatures(state: State) -> None:
    """Keep the ingested logs' signatures, which outlive their receipts."""
    folder, receipts = state.folder, state.ledger.receipts("ingest")
    stated = {
        log_id: receipt.details[SIGNATURE]
        for log_id, receipt in receipts.items()
        if SIGNATURE in receipt.details
    }
    signatures = load_signatures(folder) | _SIGNATURES.validate_python(stated)
    if not has_signatures(folder):
        signatures = all_signatures(folder, signatures)
    save_signatures(folder, signatures)


def twins_of(state: State) -> Twins:
    return _twins_once(state, state.ledger.digest("ingest"))


def overlaps_among(state: State, log_ids: Iterable[str]) -> Twins:
    return find_overlaps(_signatures_of(state, log_ids))


def overlapping_the_erased(state: State, log_ids: Iterable[str]) -> list[str]:
    """Those of these logs that share a part with a recording that was erased."""
    erased = erased_signatures(state.folder.home)
    if not erased:
        return []
    present = _signatures_of(state, log_ids)
    overlaps = find_overlaps(present | erased)
    return sorted(log_id for log_id in present if erased.keys() & overlaps.get(log_id, ()))


def earlier_saves(state: State) -> dict[str, list[str]]:
    """For each log, the other files, present or gone, with its recording at the same times."""
    signatures: Mapping[str, Signature] = load_signatures(state.folder)
    twins = twins_of(state)
    return {
        log_id: sorted(
            twin
            for twin in twins.get(log_id, ())
            if signatures[twin].has_times_of(signatures[log_id])
        )
        for log_id in state.logs
    }


def _signatures_of(state: State, log_ids: Iterable[str]) -> dict[str, Signature]:
    signatures = load_signatures(state.folder)
    return {log_id: signatures[log_id] for log_id in signatures.keys() & log_ids}


@lru_cache(maxsize=1)
def _twins_once(state: State, ingested: str) -> Twins:
    return find_twins(load_signatures(state.folder))
