"""From raw robot logs to failure-recovery models that can be traced.

The names in `__all__` are the public Python interface. Each is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from regrasp import offline as offline

if TYPE_CHECKING:
    from regrasp.align.transforms import Transforms
    from regrasp.api import dataset, model, query
    from regrasp.check.extension import Check, Suite
    from regrasp.check.log import CheckedLog
    from regrasp.core.errors import RegraspError, UnreadableLogError
    from regrasp.core.records import Finding, Frame, Label, Log
    from regrasp.core.roles import Role
    from regrasp.engine.data import LOG
    from regrasp.engine.step import DatasetStep, Step
    from regrasp.engine.task import DatasetTask, LogTask
    from regrasp.ingest.reader import find_logs, read
    from regrasp.ingest.source import Claim, Format, LogSource
    from regrasp.label.rules.extension import Rule
    from regrasp.releases.dataset import Dataset
    from regrasp.storage.tables import EPISODES, FINDINGS, LABELS, Table

__all__ = [
    "EPISODES",
    "FINDINGS",
    "LABELS",
    "LOG",
    "Check",
    "CheckedLog",
    "Claim",
    "Dataset",
    "DatasetStep",
    "DatasetTask",
    "Finding",
    "Format",
    "Frame",
    "Label",
    "Log",
    "LogSource",
    "LogTask",
    "RegraspError",
    "Role",
    "Rule",
    "Step",
    "Suite",
    "Table",
    "Transforms",
    "UnreadableLogError",
    "dataset",
    "find_logs",
    "model",
    "query",
    "read",
]
_NAMES_BY_MODULE = {
    "align.transforms": "Transforms",
    "api": "dataset model query",
    "check.extension": "Check Suite",
    "check.log": "CheckedLog",
    "core.errors": "RegraspError UnreadableLogError",
    "core.records": "Finding Frame Label Log",
    "core.roles": "Role",
    "engine.data": "LOG",
    "engine.step": "DatasetStep Step",
    "engine.task": "DatasetTask LogTask",
    "ingest.reader": "find_logs read",
    "ingest.source": "Claim Format LogSource",
    "label.rules.extension": "Rule",
    "releases.dataset": "Dataset",
    "storage.tables": "EPISODES FINDINGS LABELS Table",
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names.split():
            return getattr(import_module(f"regrasp.{module}"), name)
    raise AttributeError(f"module 'regrasp' has no attribute {name!r}")
