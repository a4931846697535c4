"""A model on the robot. It needs NumPy and ONNX Runtime alone; training imports it."""

from regrasp_runtime.runtime import Runtime

__all__ = ["Runtime"]
