"""Keep the journals' events in the lake."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from regrasp.core.journal import ClipBegan, Event
from regrasp.engine.data import Records
from regrasp.engine.step import DatasetStep
from regrasp.engine.task import DatasetTask
from regrasp.storage.service_events import SERVICE_EVENTS

JOURNALS: Records[Event] = Records("journals", cast(type[Event], Event))
"""Each clip's events, from its `ClipBegan` on. Decoding writes them, also for a log it refuses."""


def start_of(events: Sequence[Event]) -> ClipBegan | None:
    """None for a log that is no clip."""
    return next((event for event in events[:1] if isinstance(event, ClipBegan)), None)


def _rows(events: Sequence[Event]) -> Iterator[dict[str, Any]]:
    if start := start_of(events):
        for event in events:
            yield {"session": start.session, "robot": start.robot, **event.model_dump()}


def _keep_events(task: DatasetTask[None]) -> None:
    """A clip of which no episode can be made still has its say."""
    journals = task.records(JOURNALS)
    task.write(SERVICE_EVENTS, {log_id: _rows(events) for log_id, events in journals.items()})


KEEP_JOURNALS = DatasetStep(
    "ingest.journal",
    version=1,
    asset="service_events",
    description="What the models in service did, from the journals in their nodes' clips.",
    reads=(JOURNALS,),
    writes=(SERVICE_EVENTS,),
    work=_keep_events,
)
