"""The size of the terms of a float sum, to which its rounding error is in proportion.

A sum that cancels keeps the error of its terms, which can be as large as the result itself.
"""

from collections.abc import Sequence

import numpy as np

from oneop.interpreter.interpreter import Interpreter
from oneop.kernels import registry
from oneop.schema.enums import Activation, TensorType
from oneop.schema.reader import load
from oneop.schema.tables import Buffer
from oneop.schema.values import Array

_INDICES = (TensorType.INT32, TensorType.INT64)


def term_sizes(content: bytes, inputs: Sequence[Array]) -> Array | None:
    """For each output of a one-op model, the sum of its terms' magnitudes; None if it is no float32 sum."""
    model = load(content)
    graph = model.subgraphs[0]
    (operator,) = graph.operators
    types = {tensor.type for tensor in graph.tensors}
    definition = registry.definition(model.op(operator), operator.options)
    if not (definition and definition.is_sum) or types.difference(_INDICES) != {TensorType.FLOAT32}:
        return None
    # It only adds and multiplies, so on its operands' magnitudes it sums its terms' magnitudes.
    for tensor in graph.tensors:
        if tensor.type == TensorType.FLOAT32 and (data := model.data(tensor)) is not None:
            model.buffers.append(Buffer(np.abs(np.frombuffer(data, "<f4", len(data) // 4)).tobytes()))
            tensor.buffer = len(model.buffers) - 1
    if hasattr(operator.options, "fused_activation_function"):
        operator.options.fused_activation_function = Activation.NONE  # type: ignore[union-attr]
    magnitudes = (np.asarray(np.abs(x)) if x.dtype == np.float32 else x for x in inputs)
    (sizes,) = Interpreter(model, target="reference").run(*magnitudes)
    return np.where(np.isfinite(sizes), sizes, 0)  # an overflow must excuse nothing
