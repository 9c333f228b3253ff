"""What the accumulators of an integer convolution or FULLY_CONNECTED hold before they are rescaled."""

from functools import partial

import numpy as np

from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.registry.tails import ScalarTail
from oneop.schema.values import Array

from .epilogue import add_bias
from .gemm import Accumulate, GemmOperands, accumulate_rows
from .im2col import convolve, convolve_depthwise
from .plans import Convolution, DepthwiseConvolution, FullyConnected, IntegerSum


def accumulators(plan: object, x: Array, weights: Array, bias: Array | None = None) -> Array | None:
    """The sums with the bias, as int32 or, if the plan says so, int64. Channels are the last axis.

    Only the plain integer forms have any.
    """
    if isinstance(plan, ScalarTail):
        plan = plan.vector
    if not isinstance(plan, Convolution | DepthwiseConvolution | FullyConnected):
        return None
    arithmetic = plan.arithmetic
    if not isinstance(arithmetic, IntegerSum):
        return None
    accumulate: Accumulate
    match plan:
        case Convolution(window, groups):
            accumulate, shape = partial(convolve, window, groups), (len(x), *window.output, len(weights))
        case DepthwiseConvolution(window, multiplier):
            accumulate = partial(convolve_depthwise, window, multiplier)
            shape = (len(x), *window.output, weights.shape[-1])
        case FullyConnected(rows, depth):
            accumulate, shape, x = accumulate_rows, (rows, len(weights)), x.reshape(rows, depth)
    sums = np.zeros(shape, np.int64)
    if sums.size:
        operands = GemmOperands(x, weights, sums, arithmetic.input_zero_point, arithmetic.weight_zero_point)
        with Workspace(Budget(Limits())):
            for step in accumulate(operands):
                step()
    return add_bias(arithmetic, sums, bias).astype(f"int{arithmetic.accumulator_bits}")
