"""What products can do to their operands as they read them: pad, follow strides, or apply a function."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.codegen.values import F32, Value
from oneop.kernels.jit.expressions.bound import BoundExpression, Function, Term, evaluate, load, start_of
from oneop.kernels.jit.expressions.pointwise import dense_copy
from oneop.kernels.jit.expressions.tree import Expression, Load, Select, nodes, type_of
from oneop.kernels.jit.fusion.roles import Prologue
from oneop.kernels.ops.linear.plans import Convolution, DepthwiseConvolution, FloatSum, IntegerSum
from oneop.kernels.ops.window import Window
from oneop.kernels.steps import Step
from oneop.kernels.views import View, common_shape, reshaped, strides_of, suffix_products
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

AnyConvolution = TypeVar("AnyConvolution", Convolution, DepthwiseConvolution)


def is_own_padding(plan: Convolution | DepthwiseConvolution, expression: Expression) -> bool:
    """Whether it only adds the kind of padding that the convolution would."""
    arithmetic = plan.arithmetic
    if not (isinstance(expression, Select) and isinstance(arithmetic, FloatSum | IntegerSum)):
        return False
    shape, (images, *_, channels) = expression.mask
    zero = arithmetic.input_zero_point if isinstance(arithmetic, IntegerSum) else 0
    return bool(expression.otherwise.value == zero) and (len(images), len(channels)) == (shape[0], shape[3])


def unpadded(plan: AnyConvolution, x: Prologue) -> tuple[AnyConvolution, Array]:
    """A convolution's plan, with its prologue's padding in the window, and the image without it."""
    if x.padding:
        axes = tuple(
            axis._replace(input=len(inside), before=axis.before + inside.start)
            for axis, inside in zip(plan.window.axes, x.padding.inside.ranges[1:3], strict=True)
        )
        plan = replace(plan, window=Window(axes))
    return plan, x.expression.operands[0]


def is_view(plan: object, expression: Expression) -> bool:
    return isinstance(expression, Load)


def is_function_of_view(plan: object, expression: Expression) -> bool:
    """Whether it is a view, or is computed in float32 from one view and scalars, as scaled keys are."""
    leaves, terms = nodes(expression)
    loads = [x for x in leaves if isinstance(x, Load)]
    views = [x for x in loads if not x.view.is_scalar]
    is_unary = len(views) == 1 and type_of(views[0]) == type_of(expression) == F32
    return len(loads) == len(leaves) and (is_unary or not terms)


@dataclass(frozen=True)
class _OfView:
    terms: Sequence[Term]
    scalars: Sequence[Memory | None]  # None for the view

    def __call__(self, value: Value) -> Value:
        return evaluate(self.terms, [load(x + 0, 0, value.lanes) if x else value for x in self.scalars])


def view_and_function(x: BoundExpression) -> tuple[Array, Function | None]:
    view = max(x.operands, key=lambda operand: any(strides_of(operand)))
    scalars = [None if operand is view else start_of(operand) for operand in x.operands]
    return view, _OfView(x.terms, scalars) if x.terms else None


def as_matrices(
    views: Sequence[Array], shapes: Sequence[Shape], batch: Shape
) -> tuple[list[Step], list[Array]]:
    """The steps that must run first, and the operands.

    Heads that share their keys are a batch of two axes, along one of which the keys have the stride 0. So
    the batch is split as the views need. Only a view that still has no strides is copied.
    """
    split = batch
    if all(shape[:-2] == batch for shape in shapes):
        lengths = {math.prod(batch)}
        for array, shape in zip(views, shapes, strict=True):
            view, matrix = View.of(array.shape, strides_of(array)), math.prod(shape[-2:])
            lengths |= {n // matrix for n in suffix_products(view.shape) if n > matrix and n % matrix == 0}
        split = common_shape(lengths | suffix_products(batch)) or batch
    steps: list[Step] = []
    matrices = []
    for array, own in zip(views, shapes, strict=True):
        shape = own if split == batch else (*split, *own[-2:])
        if (matrix_view := reshaped(array, shape)) is None:
            step, dense = dense_copy(array)
            steps.append(step)
            matrix_view = dense.reshape(shape)
        matrices.append(matrix_view)
    return steps, matrices
