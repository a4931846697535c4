"""Do a step for the logs that need it. Work is keyed by content, so none is done twice."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from regrasp.core.errors import RegraspError
from regrasp.core.progress import track
from regrasp.core.records import Log
from regrasp.engine import compute
from regrasp.flow.intake import Arrival, fingerprint
from regrasp.flow.state import VITAL_STEPS, State
from regrasp.profile.schema import Profile
from regrasp.storage.files import DataFile, LogWriter
from regrasp.storage.ledger import Receipt
from regrasp.storage.outages import StoreError, is_outage, may_pass, watching_the_store
from regrasp.storage.places import refresh
from regrasp.storage.samples import read_log
from regrasp.storage.stored import as_stored, content_key

LOGS_PER_COMMIT, MOST_COMMITS = 500, 5
MOST_RUNS_CRASHED = 3
OUTAGE, CRASHES = "outage", "crashes"


@dataclass(frozen=True)
class Job:
    """One step's work on one log, with the files that its upstream steps wrote."""

    key: str
    arrival: Arrival
    lake: Path
    files: tuple[DataFile, ...]
    inputs: Any
    """What the step reads besides those files. The profile's keys that it reads are among them."""

    def stored_log(self, profile: Profile) -> Log:
        """The log from the lake, with the profile's roles. Nothing raw is decoded."""
        source = self.arrival.source
        return profile.assign_roles(read_log(self.lake, self.files, source.name, source.format))


Work = Callable[[Job, LogWriter], Mapping[str, Any] | None]


@dataclass(frozen=True)
class Step:
    """A step of the flow. Raising its version makes every log go through it again."""

    name: str
    version: int
    activity: str
    upstream: tuple[str, ...] = ()
    reads_raw_log: bool = False
    on_ray: bool = True
    retries_failures: bool = False
    """Whether any failure may pass, and not only one of the disk, the memory or the install."""


@dataclass(frozen=True)
class Tally:
    """How many logs a step worked on, found done, and failed on, now or in an earlier run."""

    done: int
    cached: int
    failed: int


class SetAsideError(RegraspError):
    """Refuses a log, and keeps in its receipt what was learned of it."""

    def __init__(self, reason: str, details: dict[str, Any]) -> None:
        super().__init__(reason)
        self.details = details


def run_step(state: State, step: Step, inputs: Mapping[str, Any], work: Work) -> Tally:
    """Bring a step up to date for the logs in `inputs`, and forget its work on any others."""
    earlier = _usable(state, step)
    jobs = [_job(state, step, log_id, each) for log_id, each in inputs.items()]
    timeout_s = state.profile.flow.timeout_s
    due = list(_due(jobs, earlier, timeout_s))
    attempt = partial(_attempt, step, work)
    receipts: Iterable[Receipt]
    crashed = partial(_crashed, earlier, timeout_s)
    receipts = (
        compute.spread(attempt, due, crashed, timeout_s) if step.on_ray else map(attempt, due)
    )
    remaining = iter(track(receipts, step.activity, len(due)))
    # Each commit rewrites the step's receipts, so a long step commits no more often than a short.
    per_commit = max(LOGS_PER_COMMIT, len(due) // MOST_COMMITS)
    while True:
        batch = list(_until_outage(islice(remaining, per_commit)))
        state.ledger.record(
            step.name, (x for x in batch if OUTAGE not in x.details), keep=inputs.keys()
        )
        if outage := next((each for each in batch if OUTAGE in each.details), None):
            raise RegraspError(f"{outage.error}\nNo log is at fault. Mend that, and run again.")
        if len(batch) < per_commit:
            break
    state.ledger.commit()

    failed = {log_id for log_id, each in state.ledger.receipts(step.name).items() if each.error}
    if step.name in VITAL_STEPS and len(failed) == len(jobs):
        raise RegraspError(_nothing_left(state))
    done = sum(job.arrival.log_id not in failed for job in due)
    return Tally(done, len(jobs) - done - len(failed), len(failed))


def is_due(state: State, step: Step, inputs: Mapping[str, Any]) -> bool:
    """Whether `run_step` would have any work to do."""
    jobs = (_job(state, step, *each) for each in inputs.items())
    return any(_due(jobs, _usable(state, step), state.profile.flow.timeout_s))


def no_work(job: Job, writer: LogWriter) -> None:
    """For a step with no job due, which still has to forget the logs that are gone."""


def store_labels(job: Job, writer: LogWriter) -> None:
    """The work of a step whose inputs are each log's labels."""
    writer.write_records("labels", job.inputs)


def same_inputs(log_ids: Sequence[str], *inputs: Any) -> dict[str, str]:
    """The inputs of a step that reads the same settings for every log."""
    return dict.fromkeys(log_ids, content_key(*inputs))


def _usable(state: State, step: Step) -> dict[str, Receipt]:
    """A step's receipts, but for those whose files have left a shared lake."""
    lost, receipts = state.ledger.lost, state.ledger.receipts(step.name)
    if not lost:
        return receipts
    return {log_id: each for log_id, each in receipts.items() if lost.isdisjoint(each.files)}


def _job(state: State, step: Step, log_id: str, inputs: Any) -> Job:
    receipts = state.ledger.of_log(log_id)
    upstream = [receipts[name] for name in step.upstream if name in receipts]
    files = tuple(file for receipt in upstream for file in receipt.files)
    key = content_key(step.name, step.version, log_id, inputs, [file.row_hash for file in files])
    return Job(key, state.logs[log_id], state.folder.lake, files, inputs)


def _due(jobs: Iterable[Job], earlier: Mapping[str, Receipt], timeout_s: float) -> Iterator[Job]:
    """The jobs that are neither done nor set aside under this time limit."""
    keys_done = {receipt.key for receipt in earlier.values()}
    return (job for job in jobs if keys_done.isdisjoint((job.key, f"{job.key} {timeout_s}")))


def _attempt(step: Step, work: Work, job: Job) -> Receipt:
    """Do one job. This is the one place where a bad log is set aside, whatever was wrong."""
    log_id = job.arrival.log_id
    writer = LogWriter(job.lake, log_id)
    try:
        refresh(job.arrival.source.files[0])
        with watching_the_store():
            details = work(job, writer) or {}
        refresh(job.arrival.source.files[0])
        if step.reads_raw_log and fingerprint(job.arrival.source.files) != job.arrival.fingerprint:
            raise OSError("it changed while it was being read; the next run reads it again")
        return Receipt(log_id, job.key, writer.finish(), as_stored(details))
    except Exception as error:  # noqa: BLE001
        writer.discard()
        reason = str(error)
        if not isinstance(error, RegraspError | StoreError):
            reason = f"{step.activity} failed with {type(error).__name__}: {error}"
        if is_outage(error):
            return Receipt(log_id, None, details={OUTAGE: True}, error=reason)
        key = None if step.retries_failures or may_pass(error) else job.key
        details = error.details if isinstance(error, SetAsideError) else {}
        return Receipt(log_id, key, (), details, reason)


def _until_outage(receipts: Iterable[Receipt]) -> Iterator[Receipt]:
    for receipt in receipts:
        yield receipt
        if OUTAGE in receipt.details:
            return


def _crashed(earlier: Mapping[str, Receipt], timeout_s: float, job: Job) -> Receipt:
    """A few more runs try again, since the fault may have been the machine's."""
    before = earlier.get(job.arrival.log_id)
    runs = 1 + (before.details.get(CRASHES, 0) if before else 0)
    is_final = runs >= MOST_RUNS_CRASHED
    reason = (
        f"Its worker died or hung {runs * (compute.CRASH_RETRIES + 1)} times. It may need more "
        "memory, or a longer `timeout_s` under [flow]. "
        + ("It is tried again when that changes." if is_final else "The next run tries again.")
    )
    key = f"{job.key} {timeout_s}" if is_final else None
    return Receipt(job.arrival.log_id, key, details={CRASHES: runs}, error=reason)


def _nothing_left(state: State) -> str:
    refused = state.refusals()
    if not refused:
        return f"{state.folder.name}: the steps before this one have no log. Run the whole flow."
    return f"Every log was refused. The first, {refused[0].name}: {refused[0].reason}"
