"""What exporters spell out in several nodes, built in the form that the scheduler makes fastest.

Each function is tried before the row of the idiom's last node, and gives None if that ends no idiom.
"""

from __future__ import annotations

from collections.abc import Callable

from tilery.frontends.onnx.idioms import quantized, transformers
from tilery.frontends.onnx.memory import Origin
from tilery.frontends.tensors import Tensor

_IDIOMS: dict[str, list[Callable[[Origin], Tensor | None]]] = {
    "Attention": [transformers.plain_attention],
    "Conv": [quantized.convolution],
    "Div": [transformers.normalized],
    "Erf": [transformers.error_function],
    "Gemm": [quantized.gemm],
    "MatMul": [transformers.scores, transformers.weighted_values, quantized.matmul],
    "Reshape": [transformers.transposed_keys],
}


def recognized(node: Origin) -> Tensor | None:
    """The node's one result, or None."""
    if not all(each is None or isinstance(each, Tensor) for each in node.inputs):
        return None
    results = (idiom(node) for idiom in _IDIOMS.get(node.operator, ()))
    return next((each for each in results if each is not None), None)
