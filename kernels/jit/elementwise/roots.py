"""Quantized SQRT and RSQRT: LUTs that refuse the codes of negative values."""

from functools import partial

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Work, when
from oneop.kernels.jit.codegen.sizes import Size
from oneop.kernels.jit.codegen.values import Index, minimum
from oneop.kernels.jit.expressions.bound import Function, start_of
from oneop.kernels.jit.expressions.pointwise import pointwise
from oneop.kernels.jit.fusion.roles import Tensor, elementwise
from oneop.kernels.jit.reduction.folds import extreme_of
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.jit.runtime.scheduler import hand_back
from oneop.kernels.node import Node
from oneop.kernels.ops.elementwise.roots import QuantizedRoot
from oneop.kernels.steps import Steps
from oneop.kernels.types import QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.values import Array

from .lookup import unary

_ROOTS = (Op.SQRT, Op.RSQRT)


@kernel(_ROOTS, QUANTIZED, target="jit", in_place=(0,), plan=QuantizedRoot)
def checked_root(plan: QuantizedRoot, x: Array, out: Array) -> Steps:
    zero_point, refuse = Memory(np.array(plan.zero_point, x.dtype)), partial(plan.refuse_negatives, x)
    check = Native(_check, start_of(x), Size(x.size), zero_point, fallback=refuse)
    return [check, *pointwise(unary(plan.lookup), [x], out)]


def _check(work: Work, x: Memory, count: Index, zero_point: Memory) -> None:
    least = extreme_of(minimum, x.dtype).row(x + 0, count, 2 * isa().lanes)
    with when(least < (zero_point + 0).load()):
        hand_back(work)


def _has_no_negatives(plan: QuantizedRoot, node: Node) -> bool:
    return bool(plan.zero_point == np.iinfo(node.inputs[0].dtype).min)


@elementwise(_ROOTS, QUANTIZED, plan=QuantizedRoot, when=_has_no_negatives)
def root(plan: QuantizedRoot, *tensors: Tensor) -> Function:
    return unary(plan.lookup)
