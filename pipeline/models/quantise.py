"""Rewrites an ONNX graph to multiply in int8, with a scale for each token.

ONNX Runtime's own quantiser takes one scale for a whole batch. A few large activations then blur
the rest, to a cosine below 0.99 for some texts, and a text's vector depends on its batch.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# Seven-bit weights: eight overflow the 16-bit sums of a CPU without VNNI.
_WEIGHT_STEPS = 63
_CONSTANTS = {
    "int8/last_axis": np.array([-1]),
    "int8/floor": np.array(1e-9, np.float32),
    "int8/step": np.array(1 / 127, np.float32),
    "int8/zero": np.array(128, np.uint8),
}
_ORT = "com.microsoft"


def quantise(model: onnx.ModelProto) -> None:
    """Change `model` in place. It must use operator set 18 or later."""
    graph = model.graph
    weights = {each.name: each for each in graph.initializer if len(each.dims) == 2}
    added: dict[str, NDArray[Any]] = dict(_CONSTANTS)
    nodes: list[onnx.NodeProto] = []
    scaled: set[str] = set()
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            rows, name = node.input
            matrix = numpy_helper.to_array(weights[name])
            scale = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _WEIGHT_STEPS
            added[f"{name}/int8"] = np.round(matrix / scale).astype(np.int8)
            added[f"{name}/scale"] = scale
            if rows not in scaled:
                scaled.add(rows)
                nodes += _to_int8(rows)
            nodes += _multiply(rows, name, node.output[0])
        elif node.op_type == "Gather" and _is_float(weights.get(node.input[0])):
            # Lookup tables are most of a multilingual model's size.
            name = node.input[0]
            added[f"{name}/half"] = numpy_helper.to_array(weights[name]).astype(np.float16)
            nodes += _look_up_halves(node)
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    tensors = [each for each in graph.initializer if each.name in used]
    tensors += [numpy_helper.from_array(array, name) for name, array in added.items()]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors))
    model.opset_import.append(helper.make_opsetid(_ORT, 1))


def _is_float(tensor: onnx.TensorProto | None) -> bool:
    return tensor is not None and tensor.data_type == onnx.TensorProto.FLOAT


def _to_int8(rows: str) -> Iterator[onnx.NodeProto]:
    yield helper.make_node("Abs", [rows], [f"{rows}/abs"])
    yield helper.make_node("ReduceMax", [f"{rows}/abs", "int8/last_axis"], [f"{rows}/max"])
    yield helper.make_node("Max", [f"{rows}/max", "int8/floor"], [f"{rows}/peak"])
    yield helper.make_node("Div", [rows, f"{rows}/peak"], [f"{rows}/unit"])
    inputs = [f"{rows}/unit", "int8/step", "int8/zero"]
    yield helper.make_node("QuantizeLinear", inputs, [f"{rows}/int8"])


def _multiply(rows: str, weight: str, output: str) -> Iterator[onnx.NodeProto]:
    inputs = [f"{rows}/int8", f"{weight}/int8", "int8/step", f"{weight}/scale", "int8/zero"]
    yield helper.make_node("MatMulIntegerToFloat", inputs, [f"{output}/raw"], domain=_ORT)
    yield helper.make_node("Mul", [f"{output}/raw", f"{rows}/peak"], [output])


def _look_up_halves(gather: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    (table, indexes), (output,) = gather.input, gather.output
    look_up = helper.make_node("Gather", [f"{table}/half", indexes], [f"{output}/half"])
    look_up.attribute.extend(gather.attribute)
    yield look_up
    yield helper.make_node("Cast", [f"{output}/half"], [output], to=onnx.TensorProto.FLOAT)
