"""The parts of an ONNX graph: its inputs, the operators before the trees, the trees, and what follows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, external_data_helper, helper, numpy_helper

from constrained_xai.errors import UnsupportedModelError
from constrained_xai_adapters.files import MAX_COLUMNS, require
from constrained_xai_adapters.onnx.runtime import Program, run_node

TREE_OPERATORS = ("TreeEnsembleClassifier", "TreeEnsembleRegressor", "TreeEnsemble")
DOMAINS = ("", "ai.onnx", "ai.onnx.ml")


@dataclass(frozen=True)
class Input:
    """One input of the graph, and the columns of the user's rows that it takes."""

    name: str
    dtype: np.dtype
    columns: range
    flat: bool  # one value a row, without a second dimension


class Graph:
    """A model with one tree operator, and with all its tensors in memory."""

    def __init__(self, model: onnx.ModelProto | Path) -> None:
        self.proto = _loaded(model)
        self.opsets = [opset for opset in self.proto.opset_import if opset.domain in DOMAINS]
        self.nodes = _in_order(self.proto.graph.node)
        self.outputs = [output.name for output in self.proto.graph.output]
        for node in self.nodes:
            if node.domain not in DOMAINS:
                raise unsupported(f"{node.domain}.{node.op_type}", "in the graph")
        ensembles = [node for node in self.nodes if node.op_type in TREE_OPERATORS]
        if len(ensembles) != 1:
            counts = Counter(node.op_type for node in ensembles or self.nodes).most_common(6)
            raise UnsupportedModelError(
                f"The ONNX graph must have one tree ensemble, and it has {len(ensembles)}"
                f" ({', '.join(f'{count} {name}' for name, count in counts) or 'it is empty'}). "
                "Pass the model that it was exported from."
            )
        self.ensemble = ensembles[0]
        self.constants = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in self.proto.graph.initializer
        }
        for node in self.nodes:
            if node.op_type == "Constant":
                self.constants[node.output[0]] = run_node(node, [], self.opsets)[0]

    def inputs(self, least_width: int) -> list[Input]:
        """Lay the inputs side by side. An only input that states no width gets the least that will do."""
        declared = [item for item in self.proto.graph.input if item.name not in self.constants]
        inputs, first = [], 0
        for item in declared:
            tensor = item.type.tensor_type
            sizes = [dimension.dim_value for dimension in tensor.shape.dim]
            flat = len(sizes) == 1 and self.ensemble.input[0] != item.name
            width = 1 if flat else (sizes or [0])[-1] or (least_width if len(declared) == 1 else 0)
            if len(sizes) > 2 or not 0 < first + width <= MAX_COLUMNS or width <= 0:
                raise UnsupportedModelError(
                    f"The ONNX input {item.name!r} must have the shape (rows, columns), with a stated number "
                    f"of columns up to {MAX_COLUMNS:,}. Export the model again with such a shape."
                )
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            inputs.append(Input(item.name, dtype, range(first, first + width), flat))
            first += width
        require(inputs, "it has no input")
        return inputs

    def needed_for(self, tensors: Iterable[str]) -> list[onnx.NodeProto]:
        """Return the nodes that compute these tensors, in order."""
        wanted, nodes = set(tensors), []
        for node in reversed(self.nodes):
            if wanted.intersection(node.output):
                wanted.update(node.input)
                nodes.append(node)
        return nodes[::-1]

    def after(self, tensor: str) -> list[onnx.NodeProto]:
        """Return the nodes between a tensor and the outputs that depend on it, in order."""
        reached, nodes = {tensor}, []
        for node in self.needed_for(self.outputs):
            if reached.intersection(node.input):
                reached.update(node.output)
                nodes.append(node)
        return nodes

    def program(
        self, nodes: Sequence[onnx.NodeProto], inputs: dict[str, np.dtype], outputs: list[str]
    ) -> Program:
        """Return some nodes as a graph of their own, with the constants that they use."""
        used = {name for node in nodes for name in node.input}.intersection(self.constants)
        constants = [numpy_helper.from_array(self.constants[name], name) for name in sorted(used)]
        nodes = [node for node in nodes if node.op_type != "Constant"]
        return Program(nodes, inputs, outputs, self.opsets, constants)


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """Return a node's attributes, with lists of numbers and tensors as arrays."""

    def value(attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.TENSOR:
            return numpy_helper.to_array(attribute.t)
        if attribute.type == AttributeProto.INTS:
            return np.fromiter(attribute.ints, np.int64, len(attribute.ints))
        if attribute.type == AttributeProto.FLOATS:
            return np.fromiter(attribute.floats, np.float32, len(attribute.floats))
        if attribute.type == AttributeProto.STRINGS:
            return np.array([text.decode() for text in attribute.strings], object)
        return (
            attribute.s.decode()
            if attribute.type == AttributeProto.STRING
            else helper.get_attribute_value(attribute)
        )

    return {attribute.name.removesuffix("_as_tensor"): value(attribute) for attribute in node.attribute}


def unsupported(operator: str, where: str, why: str = "cannot be read exactly") -> UnsupportedModelError:
    return UnsupportedModelError(
        f"The ONNX operator {operator} {where} {why}. Pass the model that the graph was exported from, or "
        "export the trees alone and explain them on the columns that they take."
    )


def _in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    maker = {name: number for number, node in enumerate(nodes) for name in node.output}
    needs = {
        number: [maker[name] for name in node.input if name and name in maker]
        for number, node in enumerate(nodes)
    }
    return [nodes[number] for number in TopologicalSorter(needs).static_order()]


def _loaded(model: onnx.ModelProto | Path) -> onnx.ModelProto:
    """Return the model with its external tensors read, which must lie in the folder of its file."""
    proto = onnx.load_model_from_string(model.read_bytes()) if isinstance(model, Path) else model
    held = [attribute.t for node in proto.graph.node for attribute in node.attribute]
    for tensor in filter(external_data_helper.uses_external_data, [*proto.graph.initializer, *held]):
        location = {entry.key: entry.value for entry in tensor.external_data}["location"]
        if not isinstance(model, Path):
            raise UnsupportedModelError(
                f"The ONNX model keeps tensors in the file {location!r}. Pass the path of the .onnx file."
            )
        folder = model.absolute().parent.resolve()
        if not ((file := (folder / location).resolve()).is_relative_to(folder) and file.is_file()):
            raise UnsupportedModelError(
                f"{model.name} keeps tensors in {location!r}, which is not a file in the model's own folder. "
                "Copy it there, or save the model without external data."
            )
        external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return proto
