"""Views as the operands of a product of batches of matrices."""

import math
from collections.abc import Sequence

from oneop.kernels.jit.expressions.pointwise import dense_copy
from oneop.kernels.steps import Step
from oneop.kernels.views import View, common_shape, reshaped, strides_of, suffix_products
from oneop.schema.values import Array, Shape

from .roles import Prologue


def as_matrices(operands: Sequence[Prologue], batch: Shape) -> tuple[list[Step], list[Array]]:
    """The steps that must run first, and the operands.

    Heads that share their keys are a batch of two axes, along one of which the keys have the stride 0. So
    the batch is split as the views need. Only a view that still has no strides is copied.
    """
    split = batch
    if all(x.shape[:-2] == batch for x in operands):
        lengths = {math.prod(batch)}
        for x in operands:
            (array,), matrix = x.expression.operands, math.prod(x.shape[-2:])
            view = View.of(array.shape, strides_of(array))
            lengths |= {n // matrix for n in suffix_products(view.shape) if n > matrix and n % matrix == 0}
        split = common_shape(lengths | suffix_products(batch)) or batch
    steps: list[Step] = []
    matrices = []
    for x in operands:
        shape = x.shape if split == batch else (*split, *x.shape[-2:])
        if (matrix_view := reshaped(x.expression.operands[0], shape)) is None:
            step, dense = dense_copy(x.expression.operands[0])
            steps.append(step)
            matrix_view = dense.reshape(shape)
        matrices.append(matrix_view)
    return steps, matrices
