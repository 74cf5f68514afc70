"""Run pieces of a graph in onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

IR_VERSION = 10  # the newest that every supported onnxruntime loads; later ones only add number types


class Program:
    """Some nodes, with a session on one thread. It pickles, and makes a new session when next run."""

    def __init__(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Mapping[str, np.dtype],
        outputs: Sequence[str],
        opsets: Sequence[onnx.OperatorSetIdProto],
        constants: Sequence[onnx.TensorProto] = (),
    ) -> None:
        # Without shapes, a graph that was exported for one row at a time takes a batch.
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
            for name, dtype in inputs.items()
        ]
        model = helper.make_model(helper.make_graph([], "part", declared, []), opset_imports=opsets)
        model.ir_version = IR_VERSION
        model.graph.node.extend(nodes)
        model.graph.initializer.extend(constants)
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        self.serialized = model.SerializeToString()

    def __call__(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return self._session.run(None, feed)

    def output_type(self) -> str:
        """Return the first output's type, such as "tensor(float)"; raise if onnxruntime rejects the nodes."""
        return self._session.get_outputs()[0].type

    def __getstate__(self) -> dict[str, Any]:
        return {"serialized": self.serialized}

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised, and need no second copy on the terminal
        return onnxruntime.InferenceSession(self.serialized, options, ["CPUExecutionProvider"])


def run_node(
    node: onnx.NodeProto, values: Sequence[np.ndarray | None], opsets: Sequence[onnx.OperatorSetIdProto]
) -> list[np.ndarray]:
    """Return the outputs of one node for the values of its inputs."""
    feed = {name: np.asarray(value) for name, value in zip(node.input, values, strict=True) if name}
    return Program([node], {name: value.dtype for name, value in feed.items()}, node.output, opsets)(feed)
