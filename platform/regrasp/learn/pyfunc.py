"""The loader that stored models of format 1 name."""

from regrasp.registry.pyfunc import _load_pyfunc

__all__ = ["_load_pyfunc"]
