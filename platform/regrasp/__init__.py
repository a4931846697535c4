"""From raw robot logs to failure-recovery models that can be traced.

The names in `__all__` are the public Python interface. Each is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from regrasp import offline as offline

if TYPE_CHECKING:
    from regrasp.align.transforms import Transforms
    from regrasp.api import dataset, model
    from regrasp.check.extension import Check, Suite
    from regrasp.check.log import CheckedLog
    from regrasp.core.errors import RegraspError, UnreadableLogError
    from regrasp.core.records import Finding, Frame, Label, Log
    from regrasp.core.roles import Role
    from regrasp.ingest.reader import find_logs, read
    from regrasp.ingest.source import Claim, Format, LogSource
    from regrasp.label.rules.extension import Rule
    from regrasp.releases.dataset import Dataset

__all__ = [
    "Check",
    "CheckedLog",
    "Claim",
    "Dataset",
    "Finding",
    "Format",
    "Frame",
    "Label",
    "Log",
    "LogSource",
    "RegraspError",
    "Role",
    "Rule",
    "Suite",
    "Transforms",
    "UnreadableLogError",
    "dataset",
    "find_logs",
    "model",
    "read",
]

_MODULES = {
    "Check": "regrasp.check.extension",
    "CheckedLog": "regrasp.check.log",
    "Claim": "regrasp.ingest.source",
    "Dataset": "regrasp.releases.dataset",
    "Finding": "regrasp.core.records",
    "Format": "regrasp.ingest.source",
    "Frame": "regrasp.core.records",
    "Label": "regrasp.core.records",
    "Log": "regrasp.core.records",
    "LogSource": "regrasp.ingest.source",
    "RegraspError": "regrasp.core.errors",
    "Role": "regrasp.core.roles",
    "Rule": "regrasp.label.rules.extension",
    "Suite": "regrasp.check.extension",
    "Transforms": "regrasp.align.transforms",
    "UnreadableLogError": "regrasp.core.errors",
    "dataset": "regrasp.api",
    "find_logs": "regrasp.ingest.reader",
    "model": "regrasp.api",
    "read": "regrasp.ingest.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'regrasp' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
