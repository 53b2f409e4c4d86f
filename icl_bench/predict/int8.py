"""An ONNX graph with its linear layers in 8-bit integers, fitted to a sample of its inputs.

ONNX Runtime's own `quantize_dynamic` rounds each weight by itself, and gives all channels of an input one step, which
a few very large channels then set. Here a layer's input channels are evened out first (SmoothQuant, Xiao et al. 2023),
and each weight's rounding error is made up for by the weights after it (GPTQ, Frantar et al. 2023).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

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


def quantise(model: onnx.ModelProto, feeds: Iterable[Feed], open_session: Callable[[bytes], Any]) -> None:
    """In place. Products of two activations, and the head, which is a Gemm, stay in float32."""
    graph, constants = model.graph, {tensor.name: tensor for tensor in model.graph.initializer}
    layers = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in constants]
    moments = {node.input[0]: Moments() for node in layers}
    graph.output.extend(map(helper.make_empty_tensor_value_info, moments))
    session = open_session(model.SerializeToString())
    del graph.output[1:]
    for feed in feeds:
        for own, inputs in zip(moments.values(), session.run(list(moments), feed), strict=True):
            own.add(inputs)
    nodes = []
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in constants:
            nodes.append(node)
            continue
        parts = quantised_layer(numpy_helper.to_array(constants[node.input[1]]), moments[node.input[0]])
        factors, weights, steps, bias, evened = (f"{node.name}/int8/{part}" for part in range(5))
        graph.initializer.extend(map(numpy_helper.from_array, parts, (factors, weights, steps, bias)))
        inputs = [evened, weights, steps, "", bias]
        nodes.append(helper.make_node("Mul", [node.input[0], factors], [evened]))
        nodes.append(helper.make_node("DynamicQuantizeMatMul", inputs, node.output, domain="com.microsoft"))
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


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
