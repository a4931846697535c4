"""Runs the packaged detectors in ONNX Runtime, on a GPU where it offers one."""

import os
from functools import cache
from pathlib import Path

import onnx
import onnxruntime
from google.protobuf.message import DecodeError

from regrasp.core.arrays import Float32Array
from regrasp.deidentify.weights import DetectorError

PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")
ERRORS_ONLY = 3
BATCH_HEIGHT_WIDTH = (0, 2, 3)


def run_network(path: Path, batch: Float32Array) -> list[Float32Array]:
    """The network's outputs for a batch of one picture, each as planes x height x width."""
    session = _load(path)
    return [output[0] for output in session.run(None, {session.get_inputs()[0].name: batch})]


@cache
def _load(path: Path) -> onnxruntime.InferenceSession:
    try:
        model = onnx.load(path)
    except DecodeError as error:
        raise DetectorError(f"{path}: the weights are damaged. Install them again.") from error
    _accept_any_size(model.graph)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    # In a worker this is its share of the cores. ONNX Runtime takes 0 to mean all of them.
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory plan is kept for each size of input, and crops come in many.
    options.enable_mem_pattern = False
    providers = [name for name in PROVIDERS if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers)


def _accept_any_size(graph: onnx.GraphProto) -> None:
    """CenterFace was exported for one size, with its weights as inputs that block optimisation."""
    del graph.input[1:]
    for value in (*graph.input, *graph.output):
        for axis, size in enumerate(value.type.tensor_type.shape.dim):
            if axis in BATCH_HEIGHT_WIDTH:
                size.dim_param = f"{value.name}_{axis}"
