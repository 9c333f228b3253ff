"""Outputs whose quantization the operator dictates."""

from oneop.kernels.node import Node
from oneop.kernels.operand import KernelError, Operand
from oneop.schema.enums import TensorType
from oneop.schema.quantization import Quantization


def fixed_output(node: Node, type: TensorType, scale: float, zero_point: int) -> Operand:
    """Adds an output shaped like the input, for an operator that dictates its quantization."""
    wanted = Quantization.of(scale, zero_point)
    out = node.output(node.inputs[0].shape, type, wanted)
    if not (out.zero_point == zero_point and abs(out.scale / scale - 1) <= 1e-3):
        raise KernelError(f"{out} must have {wanted}; it has {out.quantization}")
    return out
