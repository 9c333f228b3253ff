"""How each kernel takes part in fusion, and the rewrite that moves a PAD into a convolution."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.values import DType
from oneop.kernels.jit.expressions.bound import BoundExpression, Function
from oneop.kernels.jit.expressions.pointwise import pointwise
from oneop.kernels.jit.expressions.stages import Stage
from oneop.kernels.node import Node
from oneop.kernels.ops.linear.plans import Convolution, DepthwiseConvolution, FloatSum, IntegerSum
from oneop.kernels.ops.movement.padding import Pad
from oneop.kernels.ops.window import Window
from oneop.kernels.registry.op_definition import Key
from oneop.kernels.steps import Steps
from oneop.kernels.types import Types
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape


class Tensor(Protocol):
    """An array, or an operand that will never have one."""

    @property
    def dtype(self) -> DType: ...
    @property
    def size(self) -> int: ...


# Gives an elementwise operator's function from its plan, its inputs and its output.
FunctionMaker = Callable[..., Function]
Maker = TypeVar("Maker", bound=FunctionMaker)


@dataclass(frozen=True)
class Elementwise:
    """A kernel that can be a term of an expression."""

    make: FunctionMaker

    def __call__(self, plan: Any, *arrays: Array) -> Steps:
        return pointwise(self.make(plan, *arrays), arrays[:-1], arrays[-1])


def elementwise(
    ops: Key | Collection[Key],
    types: Types,
    *,
    plan: type | tuple[type, ...] | None = None,
    when: Callable[[Any, Node], object] | None = None,
) -> Callable[[Maker], Maker]:
    """Registers `make(plan, *inputs, output)`, which gives the function that computes a vector of results."""

    def register(make: Maker) -> Maker:
        kernel(ops, types, target="jit", in_place=(0, 1, 2), plan=plan, when=when)(Elementwise(make))
        return make

    return register


def always(function: Function) -> FunctionMaker:
    return lambda plan, *tensors: function


@dataclass(frozen=True)
class TakesEpilogue:
    """A kernel that takes an epilogue as the keyword `then`. Its sites are rows of the output's last axis."""

    bind: Callable[..., Steps]

    def __call__(self, plan: Any, *arrays: Array | None, then: Sequence[Stage] = ()) -> Steps:
        return self.bind(plan, *arrays, then=then)


@dataclass(frozen=True)
class TakesPrologue:
    """A kernel that takes its first input, or all of them, as a `Prologue`.

    With one prologue it takes an epilogue too, in the keyword `then`.
    """

    bind: Callable[..., Steps]
    all_inputs: bool = False

    def __call__(self, plan: Any, *arrays: Array) -> Steps:
        count = len(arrays) - 1 if self.all_inputs else 1
        prologues = [Prologue(BoundExpression.of(x), x.shape, x.dtype) for x in arrays[:count]]
        return self.bind(plan, *prologues, *arrays[count:], **({} if self.all_inputs else {"then": ()}))


@dataclass(frozen=True)
class Prologue:
    """An input that is never stored. The expression's shape only splits the axes of `shape`."""

    expression: BoundExpression
    shape: Shape
    dtype: DType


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
