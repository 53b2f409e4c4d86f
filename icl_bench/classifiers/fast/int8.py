"""An ONNX graph with its linear layers in 8-bit integers, fitted to a sample of its inputs.

ONNX Runtime's own `quantize_dynamic` rounds each weight by itself, and gives all channels of an input one step, which
a few very large channels then set. Here a layer's input channels are evened out first (SmoothQuant, Xiao et al. 2023),
and each weight's rounding error is made up for by the weights after it (GPTQ, Frantar et al. 2023).
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy import linalg

LARGEST_WEIGHT = 63
"""Without VNNI, x86 adds two products in 16 bits, which larger weights would overflow."""
STRENGTHS = np.linspace(0, 1, 11)
"""A channel is divided by its largest value to one of these powers."""
DAMPING, ROWS_AT_ONCE = 0.01, 64
Feed = dict[str, np.ndarray]


@dataclass
class Moments:
    """Of a layer's inputs."""

    tokens: int = 0
    total: Any = 0.0
    products: Any = 0.0
    largest: Any = 0.0

    def add(self, inputs: np.ndarray) -> None:
        rows = inputs.reshape(-1, inputs.shape[-1])
        self.tokens += len(rows)
        self.total += rows.sum(axis=0)
        self.products += rows.T @ rows
        self.largest = np.maximum(self.largest, np.abs(rows).max(axis=0))


class Layer(NamedTuple):
    """inputs @ weights + bias"""

    weights: np.ndarray
    bias: np.ndarray
    nodes: list[onnx.NodeProto]  # the last gives its output


def quantise(model: onnx.ModelProto, feeds: Iterable[Feed], open_session: Callable[[bytes], Any]) -> None:
    """In place. Products of two activations, and the head, which is a Gemm, stay in float32.

    Layers that read the same input, as those of queries, keys and values do, become one product.
    """
    graph, layers = model.graph, _layers(model.graph)
    moments = {name: Moments() for name in layers}
    graph.output.extend(map(helper.make_empty_tensor_value_info, moments))
    session = open_session(model.SerializeToString())
    del graph.output[1:]
    for feed in feeds:
        for own, inputs in zip(moments.values(), session.run(list(moments), feed), strict=True):
            own.add(inputs)
    replaced = (node.output[0] for own in layers.values() for layer in own for node in layer.nodes)
    in_place_of: dict[str, list[onnx.NodeProto]] = {name: [] for name in replaced}
    for name, group in layers.items():
        in_place_of[group[0].nodes[0].output[0]] = _int8_nodes(graph, name, group, moments[name])
    nodes = [new for node in graph.node for new in in_place_of.get(node.output[0], [node])]
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _layers(graph: onnx.GraphProto) -> dict[str, list[Layer]]:
    """By the name of their input."""
    constants, readers = {tensor.name: tensor for tensor in graph.initializer}, defaultdict(list)
    found: dict[str, list[Layer]] = {}
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in constants:
            weights, after = numpy_helper.to_array(constants[node.input[1]]), readers[node.output[0]]
            layer = Layer(weights, np.zeros_like(weights[0]), [node])
            if len(after) == 1 and after[0].op_type == "Add":
                for name in constants.keys() & after[0].input:
                    if list(constants[name].dims) == [weights.shape[1]]:
                        layer = Layer(weights, numpy_helper.to_array(constants[name]), [node, *after])
            found.setdefault(node.input[0], []).append(layer)
    return found


def _int8_nodes(graph: onnx.GraphProto, name: str, layers: list[Layer], inputs: Moments) -> list[onnx.NodeProto]:
    """Their constants are added to `graph`."""
    *parts, correction = quantised_layer(np.hstack([layer.weights for layer in layers]), inputs)
    parts += [correction + np.hstack([layer.bias for layer in layers]), np.array([len(own.bias) for own in layers])]
    factors, weights, steps, bias, widths, evened, joined = (f"{name}/int8/{part}" for part in range(7))
    graph.initializer.extend(map(numpy_helper.from_array, parts, (factors, weights, steps, bias, widths)))
    outputs, several = [layer.nodes[-1].output[0] for layer in layers], len(layers) > 1
    product = [evened, weights, steps, "", bias], [joined] if several else outputs
    return [
        helper.make_node("Mul", [name, factors], [evened]),
        helper.make_node("DynamicQuantizeMatMul", *product, domain="com.microsoft"),
        *[helper.make_node("Split", [joined, widths], outputs, axis=-1)] * several,
    ]


def quantised_layer(weights: np.ndarray, inputs: Moments) -> tuple[np.ndarray, ...]:
    """Factors, whole numbers, steps and a bias, such that x @ weights is near (x * factors) @ whole * steps + bias."""
    mean = inputs.total / inputs.tokens
    covariance = inputs.products / inputs.tokens - np.outer(mean, mean)
    largest = np.maximum(inputs.largest, 1e-3 * inputs.largest.max())
    norms, variances = (weights**2).sum(axis=1), covariance.diagonal()

    def steps_of(scales: np.ndarray) -> np.ndarray:
        return (np.abs(weights) * scales[:, None]).max(axis=0).clip(min=1e-12) / LARGEST_WEIGHT

    def noise(scales: np.ndarray) -> float:
        """The outputs' squared error from rounding the inputs, and from rounding the weights."""
        of_inputs = (2 * (largest / scales).max() / 255) ** 2 * (norms @ scales**2)
        return of_inputs + (steps_of(scales) ** 2).sum() * (variances @ scales**-2)

    scales = min((largest ** float(strength) for strength in STRENGTHS), key=noise)
    evened, steps = weights * scales[:, None], steps_of(scales)
    whole = _rounded(evened / steps, covariance / np.outer(scales, scales))
    return 1 / scales, whole.astype(np.int8), steps, (mean / scales) @ (evened - whole * steps)


def _rounded(weights: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """[input, output], rounded from the last row up. Each row takes on what it can of the errors below it."""
    damping = DAMPING * covariance.diagonal().mean() + 1e-12
    lower = linalg.cholesky(covariance + damping * np.eye(len(weights), dtype=np.float32), lower=True)
    shares = np.ascontiguousarray((lower / lower.diagonal()).T)
    whole, errors = np.empty_like(weights), np.empty_like(weights)
    for end in range(len(weights), 0, -ROWS_AT_ONCE):
        start = max(0, end - ROWS_AT_ONCE)
        wanted = weights[start:end] + shares[start:end, end:] @ errors[end:]
        for row in reversed(range(start, end)):
            own = wanted[row - start] + shares[row, row + 1 : end] @ errors[row + 1 : end]
            whole[row] = own.round().clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
            errors[row] = weights[row] - whole[row]
    return whole
