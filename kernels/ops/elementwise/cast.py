"""CAST, which converts stored values and ignores quantization."""

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.operand import require
from oneop.kernels.ops.versions import Test, any_of, has_type, has_types
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import ANY, BOOL, COMPLEX, FLOAT8, INTEGERS, STRING, SUB_BYTE
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, integer_range, is_integer

_CASTABLE = ANY - STRING
_NARROW_FLOATS = FLOAT8 | {Type.FLOAT16, Type.BFLOAT16}


@dataclass(frozen=True)
class Cast(Plan):
    takes_real_part: bool
    through_float32: bool
    bounds: Bounds | None  # where the output saturates; between whole-byte integers, values wrap

    def parameters(self) -> Parameters:
        return self.bounds.parameters() if self.bounds else {}


def from_or_to(*types: Type) -> Test:
    """A test for `versions=`: the input or the output has one of these types."""
    return any_of(has_type("input", *types), has_type("output", *types))


@prepare(
    Op.CAST,
    inputs=("input",),
    versions={
        9: from_or_to(*FLOAT8),
        8: from_or_to(Type.INT2, Type.UINT4),
        7: from_or_to(Type.BFLOAT16),
        6: has_types(input=Type.INT4, output=Type.FLOAT32),
        5: from_or_to(Type.FLOAT64, Type.FLOAT16),
        4: from_or_to(Type.UINT16),
        3: from_or_to(Type.INT8),
        2: from_or_to(Type.UINT32),
    },
    defaults=lambda operands, given: {"in_data_type": operands[0].type} if operands[0] else {},
    type_options={"output": "out_data_type"},
    example="f32[1, 4], output=i32",
)
def cast(node: Node) -> Cast:
    (x,) = node.inputs
    out = node.output(x.shape, node.declared_type(node.options.out_data_type))
    require(out.type in _CASTABLE, f"{x} cannot be cast to {out.type}")
    saturates = out.type in SUB_BYTE or (is_integer(out.type) and x.type not in INTEGERS | SUB_BYTE | BOOL)
    return Cast(
        takes_real_part=x.type in COMPLEX and out.type not in COMPLEX,
        through_float32=x.type != out.type and bool({x.type, out.type} & _NARROW_FLOATS),
        bounds=Bounds(*integer_range(out.type)) if saturates else None,
    )


@kernel(Op.CAST, _CASTABLE)
def convert(plan: Cast, x: Array, out: Array) -> Steps:
    source, bounds = x.real if plan.takes_real_part else x, plan.bounds
    if bounds:
        temporaries(16 * x.size)
        return [lambda: _saturate(source.astype(np.float64), bounds, out)]
    if plan.through_float32:
        return [lambda: np.copyto(out, source.astype(np.float32), "unsafe")]
    return [Copy(source, out)]


def _saturate(x: Array, bounds: Bounds, out: Array) -> None:
    """Rounds toward zero. NaN becomes the largest value."""
    fits = x < float(bounds.high)  # which may round up, past the type
    np.copyto(out, np.where(fits, np.maximum(x, float(bounds.low)), 0), "unsafe")
    np.copyto(out, np.array(bounds.high, out.dtype), where=~fits)
