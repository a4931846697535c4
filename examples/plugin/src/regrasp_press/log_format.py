"""A log format: the press controller writes one file of JSON Lines for each stroke.

{"t_ms": 1767261602000, "position_mm": 15.02, "force_kn": 2.41}
{"t_ms": 1767261602020, "alarm": "E41"}
"""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

import regrasp

NS_PER_MS = 1_000_000


def read_stroke(path: Path) -> dict[str, pa.Table]:
    """A table for each stream, with the time in nanoseconds as `log_time_ns`."""
    streams: dict[str, list[dict[str, Any]]] = {}
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            message = json.loads(line)
            message["log_time_ns"] = message.pop("t_ms") * NS_PER_MS
        except (ValueError, KeyError):
            raise regrasp.UnreadableLogError(
                f"Line {number} is no message of the press. Copy the file from it again."
            ) from None
        streams.setdefault("alarms" if "alarm" in message else "ram", []).append(message)
    return {name: pa.Table.from_pylist(messages) for name, messages in streams.items()}


# Models never see a stream whose role is `state`, so an alarm cannot give the answer away.
PRESS = regrasp.Format.by_suffix("press", ".jsonl", read_stroke, {"alarms": regrasp.Role.STATE})
