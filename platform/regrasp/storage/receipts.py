"""What a step made of a log."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from regrasp.storage.files import DataFile

WHOLE_PROFILE = ""
"""In place of a log's id, in the receipt of a step across logs."""


@dataclass(frozen=True)
class Receipt:
    """What one step made of one log, or why it made nothing.

    Work is done again when its key changes. A failure that may pass has no key, so it is retried.
    """

    log_id: str
    key: str | None
    files: tuple[DataFile, ...] = ()
    records: Mapping[str, bytes] = field(default_factory=dict)
    """Its small outputs, encoded, by name."""
    error: str | None = None
    refused_at: int | None = None
    """The step's place in the flow, if the error sets the log aside."""
    crashes: int = 0
    """In how many runs the log has killed its worker."""
    is_upgraded: bool = False
    """Whether the result was taken over from an earlier format, and not worked out."""


@dataclass(frozen=True)
class StepFailure:
    step: str
    log_id: str
    error: str
    refused_at: int | None
