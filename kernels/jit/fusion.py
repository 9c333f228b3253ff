"""How kernels declare that their neighbours can be folded into them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...schema.values import Array
from ..reference.padding import Pad
from ..steps import Steps
from ..weighted_sum import Convolution, DepthwiseConvolution, FloatSum, IntegerSum
from ..window import Window
from .stages import Stage

# Gives an operator's stages from its plan, which input arrives in registers, and the inputs' arrays.
StageMaker = Callable[..., Sequence[Stage]]


@dataclass(frozen=True)
class Fusing:
    """A kernel that takes the stages of later operators, as the keyword `then`."""

    bind: Callable[..., Steps]
    stages: StageMaker | None = None  # if it is elementwise, and so can also follow another kernel

    def __call__(self, plan: Any, *arrays: Array | None, then: Sequence[Stage] = ()) -> Steps:
        return self.bind(plan, *arrays, then=then)

    def followed_by(self, follower: StageMaker, plan: Any, position: int, count: int) -> "Fusing":
        """The kernel whose result is input `position` of an elementwise operator with `count` inputs.

        It takes its own inputs, then the follower's, with None for the one that is never stored.
        """

        def bind(own_plan: Any, *arrays: Array | None, then: Sequence[Stage]) -> Steps:
            own, theirs, out = arrays[: -count - 1], arrays[-count - 1 : -1], arrays[-1]
            return self(own_plan, *own, out, then=[*follower(plan, position, *theirs), *then])

        return Fusing(bind)


def with_padding(plan: Any, pad: Any) -> Convolution | DepthwiseConvolution | None:
    """The plan of a convolution that reads a PAD's input, if the PAD only adds the padding that it would."""
    if not (isinstance(plan, Convolution | DepthwiseConvolution) and isinstance(pad, Pad)):
        return None
    arithmetic, (batch, *spatial, channels) = plan.arithmetic, pad.paddings
    zero = arithmetic.input_zero_point if isinstance(arithmetic, IntegerSum) else 0
    if not isinstance(arithmetic, FloatSum | IntegerSum) or pad.fill != zero or any((*batch, *channels)):
        return None
    axes = tuple(
        axis._replace(input=axis.input - before - after, before=axis.before + before)
        for axis, (before, after) in zip(plan.window.axes, spatial, strict=True)
    )
    return replace(plan, window=Window(axes)) if all(axis.input for axis in axes) else None
