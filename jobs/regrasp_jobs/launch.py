"""Run the flow from a shell, in the home's own Dagster instance, so that the UI shows the run."""

import os
import signal
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError
from filelock import FileLock

from regrasp.flow.state import State
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.ledger import Ledger
from regrasp.storage.stored import write_whole
from regrasp_assets.resources import profiles
from regrasp_jobs.definitions import definitions_for
from regrasp_jobs.jobs import FLOW, WATCH

POSTGRES = "DAGSTER_POSTGRES_URL"
# The run's log is in the UI. The shell gets a summary, or one sentence on what went wrong.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Outcome:
    """The assets that a run materialised, and how many logs it decoded, reused and refused."""

    materialised: frozenset[str]
    logs: dict[str, int]


def open_instance(home: Home) -> dg.DagsterInstance:
    """The home's Dagster instance, with a partition for each profile."""
    home.dagster.mkdir(parents=True, exist_ok=True)
    # Two first runs at once would both create Dagster's tables.
    with FileLock(home.dagster / ".lock"):
        settings = home.dagster / "dagster.yaml"
        text = (
            settings if settings.exists() else files("regrasp_jobs") / "dagster.yaml"
        ).read_text()
        if os.environ.get(POSTGRES) and "\nstorage:" not in text:
            text += f"storage:\n  postgres:\n    postgres_url:\n      env: {POSTGRES}\n"
        if not settings.exists() or text != settings.read_text():
            write_whole(settings, text.encode())
        instance = dg.DagsterInstance.from_config(str(home.dagster))
        instance.add_dynamic_partitions(str(profiles.name), home.names())
    return instance


def run_flow(folder: ProfileFolder, last_asset: str, *, accept_missing: bool) -> Outcome:
    """Materialise an asset and all upstream of it. What an asset raises is raised here."""
    with folder.lock():
        keys_before = {receipt.key for receipt in Ledger(folder).receipts("ingest").values()}
        selection = dg.AssetSelection.assets(last_asset).upstream()
        config = {"ops": {"logs": {"config": {"accept_missing": accept_missing}}}}
        materialised = _materialise(folder, FLOW, selection, config)
        state = State(folder)
    refused = {refusal.name for refusal in state.refusals()}
    ingested = state.ledger.receipts("ingest")
    new = sum(
        ingested[log_id].key not in keys_before and arrival.source.name not in refused
        for log_id, arrival in state.logs.items()
    )
    cached = len(state.arrivals) - new - len(refused)
    return Outcome(materialised, {"new": new, "cached": cached, "refused": len(refused)})


def run_fleet(folder: ProfileFolder) -> None:
    _materialise(folder, WATCH, dg.AssetSelection.groups(WATCH), {})


@contextmanager
def _still_terminable() -> Iterator[None]:
    """Dagster leaves SIGTERM to be handled as SIGINT is, which a background job ignores."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _materialise(
    folder: ProfileFolder, job: str, selection: dg.AssetSelection, config: Mapping[str, Any]
) -> frozenset[str]:
    definitions = definitions_for(folder.home, retries=None)
    run_id = str(uuid.uuid4())
    with open_instance(folder.home) as instance, _still_terminable():
        # A release that fails its checks ends the run, and is an answer like any other.
        with suppress(DagsterAssetCheckFailedError):
            definitions.resolve_job_def(job).execute_in_process(
                run_config={**QUIET, **config},
                instance=instance,
                partition_key=folder.name,
                asset_selection=list(selection.resolve(definitions.resolve_asset_graph())),
                tags={"regrasp/launched_from": "shell"},
                run_id=run_id,
            )
        entries = instance.all_logs(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    made = [entry.asset_materialization for entry in entries]
    return frozenset(each.asset_key.path[-1] for each in made if each)
