"""A model of your own: `regrasp train pick@1 --model examples/own_model.py:Surprise`.

It scores how far any channel's change from one step to the next lies from what is usual.
"""

import numpy as np
from onnx import helper, numpy_helper


class Surprise:
    context_steps = 2  # Only export needs this: how many rows the ONNX graph must be given.

    def fit(self, data):
        """`data` is a pin as `regrasp.dataset` gives it, without the episodes that score it."""
        self.channels = list(data.channels)
        changes = np.abs(np.diff(self.values(data.signals()), axis=0))
        self.usual = np.quantile(changes, 0.9, axis=0) + np.float32(1e-6)

    def score(self, signals):
        """A number for each row of one log, higher for a failure, from no later row."""
        values = self.values(signals)
        return (np.abs(np.diff(values, axis=0, prepend=values[:1])) / self.usual).max(axis=1)

    def values(self, signals):
        return np.nan_to_num(np.column_stack([signals[name].to_numpy() for name in self.channels]))

    def onnx(self):
        """Optional. The same score for the last row of `signals`, which is steps x channels."""
        node = helper.make_node
        nodes = [
            node("IsNaN", ["signals"], ["unknown"]),
            node("Where", ["unknown", "zero", "signals"], ["values"]),
            node("ReduceMax", ["values"], ["high"], axes=[0]),
            node("ReduceMin", ["values"], ["low"], axes=[0]),
            node("Sub", ["high", "low"], ["change"]),
            node("Div", ["change", "usual"], ["surprise"]),
            node("ReduceMax", ["surprise"], ["score"], axes=[1]),
        ]
        constants = {"zero": np.float32(0), "usual": self.usual.astype(np.float32)}
        weights = [numpy_helper.from_array(np.array(x), name) for name, x in constants.items()]
        ends = [[helper.make_tensor_value_info(name, 1, None)] for name in ("signals", "score")]
        graph = helper.make_graph(nodes, "surprise", *ends, weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
