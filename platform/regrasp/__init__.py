"""From raw robot logs to failure-recovery models that can be traced.

The names in `__all__` are the public Python interface. Each is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from regrasp import offline as offline

if TYPE_CHECKING:
    from regrasp.align.transforms import Transforms
    from regrasp.api import dataset, model
    from regrasp.errors import RegraspError
    from regrasp.lake.dataset import Dataset
    from regrasp.logs.reader import find_logs, read
    from regrasp.records import Label

__all__ = [
    "Dataset",
    "Label",
    "RegraspError",
    "Transforms",
    "dataset",
    "find_logs",
    "model",
    "read",
]

_MODULES = {
    "Dataset": "regrasp.lake.dataset",
    "Label": "regrasp.records",
    "RegraspError": "regrasp.errors",
    "Transforms": "regrasp.align.transforms",
    "dataset": "regrasp.api",
    "find_logs": "regrasp.logs.reader",
    "model": "regrasp.api",
    "read": "regrasp.logs.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'regrasp' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
