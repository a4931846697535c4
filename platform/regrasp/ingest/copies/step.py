"""Find which of a profile's logs, present or gone, hold the same recording."""

from dataclasses import dataclass, field
from functools import partial

from regrasp.engine.data import Source, Summary, not_in_the_key
from regrasp.engine.step import DatasetStep
from regrasp.engine.task import DatasetTask
from regrasp.ingest.bans import erased_signatures
from regrasp.ingest.copies.history import RELEASED_SIGNATURES, SIGNATURES, by_log, signatures_in
from regrasp.ingest.copies.signature import find_overlaps, find_twins
from regrasp.storage.release import all_releases

Related = dict[str, list[str]]


@dataclass(frozen=True)
class Copies:
    """Each dictionary has only the logs that are related to some other, by id."""

    twins: Related = field(default_factory=dict)
    """The logs, present or gone, that hold all of its recording or nothing but a part of it."""
    saves: Related = field(default_factory=dict)
    """Those of the twins that have the same times."""
    overlaps: Related = field(default_factory=dict)
    """The present logs that share any sizeable part with it."""
    with_erased_part: list[str] = field(default_factory=list)


COPIES = Summary("copies", Copies)
ERASED = Source("erased", lambda run: erased_signatures(run.folder.home))
# A release holds only logs that this step has seen, unless format 1 made it.
RELEASES = Source("releases", lambda run: partial(all_releases, run.folder), not_in_the_key)


def _find_copies(task: DatasetTask[None]) -> None:
    signatures = by_log(task.previous_records(RELEASED_SIGNATURES), task.records(SIGNATURES))
    if task.previous(COPIES) is None:
        released = signatures_in(task.get(RELEASES)(), signatures)
        task.write(
            RELEASED_SIGNATURES,
            {log_id: [released[log_id]] for log_id in released.keys() - signatures},
        )
        signatures = released
    twins, erased = find_twins(signatures), task.get(ERASED)
    present = {log_id: signatures[log_id] for log_id in task.log_ids}
    overlaps = find_overlaps(present, twins)
    with_erased = find_overlaps(present | erased) if erased else {}
    copies = Copies(
        twins={log_id: sorted(twins[log_id]) for log_id in sorted(twins)},
        saves={
            log_id: sorted(
                twin for twin in twins[log_id] if signatures[twin].has_times_of(present[log_id])
            )
            for log_id in sorted(present.keys() & twins)
        },
        overlaps={log_id: sorted(overlaps[log_id]) for log_id in sorted(overlaps)},
        with_erased_part=[
            log_id for log_id in present if erased.keys() & with_erased.get(log_id, ())
        ],
    )
    task.put(COPIES, copies)


FIND_COPIES = DatasetStep(
    "ingest.copies",
    version=1,
    asset="copies",
    description="The logs that hold the same recording: saved anew, converted, restamped or cut.",
    reads=(SIGNATURES, ERASED, RELEASES),
    writes=(COPIES, RELEASED_SIGNATURES),
    work=_find_copies,
)
