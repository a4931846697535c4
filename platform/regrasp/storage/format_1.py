"""Read the receipts of format 1, which were a JSON file for each step, as today's."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from regrasp.storage.files import DataFile
from regrasp.storage.home import ProfileFolder
from regrasp.storage.receipts import WHOLE_PROFILE, Receipt
from regrasp.storage.stored import content_key, load_intact

KEY_PREFIX = "format 1 "
"""No key of today's matches one of these, so each step either upgrades its result or redoes it."""
BLOCKING_STEPS = {
    "ingest": "ingest.decode",
    "align": "align.grid",
    "cut": "align.cut",
    "rules": "label.rules",
    "check": "check.logs",
}
STEPS = BLOCKING_STEPS | {
    "import": "ingest.labels",
    "split": "align.split",
    "review": "review",
    "redact": "deidentify",
    "labeller": "label.examples",
    "spatial": "label.spatial",
    "cycles": "fleet.cycles",
    "alarms": "fleet.alarms",
    "alerts": "fleet.alerts",
}
FOLDERS = ("committed", "ledger")
FILES = (
    *("intake.json", "checked.json", "findings.parquet", "import-warnings.json"),
    *("fitting-profile.json", "signatures.json", "splits-drawn.json"),
)


def format_1_receipts(folder: ProfileFolder) -> Iterator[tuple[str, list[Receipt], list[str]]]:
    """Each step's name, its receipts, and the names of its lasting records."""
    if (folder.state / "intake.json").exists():
        yield "ingest.scan", _arrivals(folder.state / "intake.json"), ["unidentified"]
    for path in sorted(folder.state.glob("ledger/*.json")):
        receipts = load_intact(path, dict[str, Any]).values()
        yield STEPS[path.stem], [_receipt(path.stem, old) for old in receipts], []
    if (path := folder.state / "import-warnings.json").exists():
        records = {"import_warnings": _json(load_intact(path, list[str]))}
        yield "ingest.labels", [Receipt(WHOLE_PROFILE, None, records=records)], []
    if (path := folder.state / "checked.json").exists():
        records = {"verdict": _json(load_intact(path, dict[str, Any]))}
        yield "check.suites", [Receipt(WHOLE_PROFILE, None, records=records)], []


def format_1_key(step: str, log_id: str, inputs: object, upstream: Sequence[str]) -> str:
    """The key that a receipt of format 1 has if its step had these inputs and upstream hashes."""
    return KEY_PREFIX + content_key(step, 1, log_id, inputs, upstream)


def delete_format_1_receipts(folder: ProfileFolder) -> None:
    """The folder `ledger` goes last, as the sign that something is left."""
    if (folder.state / "ledger").exists() or (folder.state / FILES[0]).exists():
        for name in FILES:
            (folder.state / name).unlink(missing_ok=True)
        for name in FOLDERS:
            shutil.rmtree(folder.state / name, ignore_errors=True)


def _receipt(step: str, old: dict[str, Any]) -> Receipt:
    is_refusal = old["error"] and step in BLOCKING_STEPS
    return Receipt(
        old["log_id"],
        old["key"] and KEY_PREFIX + old["key"],
        tuple(DataFile(**file) for file in old["files"]),
        _records(step, old["details"]),
        old["error"],
        list(BLOCKING_STEPS).index(step) if is_refusal else None,
    )


def _records(step: str, details: dict[str, Any]) -> dict[str, bytes]:
    """Those of the details that an upgrade needs, or a command before the next run."""
    if "other_columns" in details:
        streams = details["other_columns"].items()
        return {
            "other_columns": _json([{"stream": stream, "columns": own} for stream, own in streams])
        }
    if step == "redact":
        return {"masking": _json(details.get("lineage", []))}
    return {"channels": _json(details["channels"])} if "channels" in details else {}


def _arrivals(path: Path) -> list[Receipt]:
    by_log = defaultdict(list)
    for old in load_intact(path, list[dict[str, Any]]):
        by_log[old["log_id"]].append(old.pop("source") | old)
    return [
        Receipt(log_id, None, records={"arrivals" if log_id else "unidentified": _json(arrivals)})
        for log_id, arrivals in by_log.items()
    ]


def _json(content: Any) -> bytes:
    return json.dumps(content).encode()
