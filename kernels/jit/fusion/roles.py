"""How each operator takes part in fusion: as a term, as a head, or as an index map."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol, TypeVar

from oneop.kernels import registry
from oneop.kernels.builtin import kernel
from oneop.kernels.index_maps import IndexMap, Padded, Rearranged
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.values import DType
from oneop.kernels.jit.expressions.bound import BoundExpression, Function
from oneop.kernels.jit.expressions.pointwise import pointwise
from oneop.kernels.jit.expressions.tree import Expression
from oneop.kernels.node import Node
from oneop.kernels.registry.op_definition import Key
from oneop.kernels.steps import Steps
from oneop.kernels.target import KernelCall, Slot
from oneop.kernels.types import Types
from oneop.kernels.views import View
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

_MANY_ROWS = 64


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

    def __call__(self, plan: object, *arrays: Array) -> Steps:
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


# Tells from a head's plan whether it can read one of its inputs as this expression.
Accepts = Callable[[Any, Expression], bool]


@dataclass(frozen=True)
class TakesEpilogue:
    """A head: a kernel that takes stages as the keyword `then`, and stores only through `Site.finish`.

    The stages may change the type and the place of what is stored, so `out` only tells where it starts.
    """

    bind: Callable[..., Steps]
    prologues: Sequence[Accepts] = ()  # for its first inputs, each of which it takes as a `Prologue`
    by_rows: bool = True  # whether its sites are rows of the output's last axis

    def __call__(self, plan: object, *arrays: Array) -> Steps:
        count = len(self.prologues)
        return self.bind(plan, *map(Prologue.of, arrays[:count]), *arrays[count:], then=())

    def channels(self, result: Shape) -> int | None:
        """The length of the rows within which its sites lie."""
        return math.prod(result[-1:]) if self.by_rows else None

    def has_short_rows(self, result: Shape) -> bool:
        """Whether terms would run on half a vector or less, so often that a pass of their own is faster."""
        channels = self.channels(result)
        return bool(channels and 2 * channels <= isa().lanes and math.prod(result[:-1]) >= _MANY_ROWS)

    def can_store(self, result: Shape, place: View) -> bool:
        """Whether each of its vectors would be contiguous in `place`."""
        channels, (length, step) = self.channels(result), place.axes[-1]
        return place.is_run or channels == 1 or bool(channels and step == 1 and length % channels == 0)


@dataclass(frozen=True)
class Prologue:
    """An input that is never stored. The expression's shape only splits the axes of `shape`."""

    expression: BoundExpression
    shape: Shape
    dtype: DType
    padding: Padded | None = None  # which the head must put around it

    @classmethod
    def of(cls, x: Array, padding: Padded | None = None) -> "Prologue":
        return cls(BoundExpression.of(x), x.shape, x.dtype, padding)


Role = Elementwise | TakesEpilogue | IndexMap


def role_of(call: KernelCall) -> Role | None:
    """None for an operator that can only run its own kernel."""
    kernel, node = call.kernel, call.node
    if not (kernel and node and kernel.is_builtin and kernel.target == "jit") or node.dynamic:
        return None
    if not all(x.operand.size for x in (call.outputs if kernel.view else (*call.inputs, *call.outputs)) if x):
        return None
    if isinstance(kernel.bind, Elementwise | TakesEpilogue):
        return kernel.bind
    if kernel.view:
        x, out = node.inputs[0], node.outputs[0]
        return Rearranged([View.whole(x.size)]) if x.type == out.type else None
    entry = registry.definition(node.op, node.options)
    return entry.index_map(call.plan, node) if entry and entry.index_map else None


def data_of(call: KernelCall) -> Slot:
    """The input that a layout operator rearranges or pads."""
    entry = call.node and registry.definition(call.node.op, call.node.options)
    data: Slot = call.inputs[entry.data if entry else 0]
    return data
