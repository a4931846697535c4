"""What the robot says of itself: its state machine, and its protective stops."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from regrasp.core.labels.kinds import EMERGENCY_STOP, PROTECTIVE_STOP
from regrasp.core.records import LOG_TIME, Label
from regrasp.core.roles import Role, words_of
from regrasp.core.series import stretches
from regrasp.core.spelling import plain_word
from regrasp.label.rules.evidence import Evidence
from regrasp.label.rules.extension import FailureSign

STATE_WORDS = {"state", "phase", "step", "stage", "skill"}
STOPS = {
    PROTECTIVE_STOP: ({"protective", "stop"}, {"protective", "stopped"}, {"safeguard", "stop"}),
    EMERGENCY_STOP: ({"emergency", "stop"}, {"emergency", "stopped"}, {"estop"}, {"e", "stop"}),
}
MOST_STATES = 50
CONFIDENCE = 0.95


def phases(evidence: Evidence) -> Iterator[Label]:
    """The first text that is called a state or a phase, and that changes among a few values."""
    for name, time_ns, values in _columns(evidence):
        is_named = values.dtype == object and words_of(name) & STATE_WORDS
        if is_named and 1 < len(set(values)) <= MOST_STATES:
            held = list(stretches(time_ns, values))
            held[-1] = *held[-1][:2], evidence.log.span_ns[1]
            for value, start_ns, end_ns in held:
                yield Label("phase", plain_word(value), start_ns, end_ns, confidence=CONFIDENCE)
            return


def stops(evidence: Evidence) -> Iterator[FailureSign]:
    """A flag that is called a stop and turns on, or a text that says one."""
    for name, time_ns, values in _columns(evidence):
        is_text = values.dtype == object
        held = list(stretches(time_ns, values if is_text else values != 0))
        # One that is on from the start did not stop this attempt, or its sense is the reverse.
        for value, start_ns, end_ns in held[1:]:
            if cause := _stop_in(value if is_text else name * bool(value)):
                yield FailureSign(cause, start_ns, end_ns, CONFIDENCE)


def _stop_in(text: str) -> str | None:
    words = words_of(text)
    return next((cause for cause, ways in STOPS.items() if any(way <= words for way in ways)), None)


def _columns(evidence: Evidence) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    log = evidence.log
    for stream, table in log.streams.items():
        if log.roles[stream] in (Role.STATE, Role.SIGNAL):
            for column in table.schema:
                name = f"{stream} {column.name}"
                if pa.types.is_string(column.type) or _stop_in(name):
                    known = table.filter(table[column.name].is_valid())
                    yield name, known[LOG_TIME].to_numpy(), known[column.name].to_numpy()
