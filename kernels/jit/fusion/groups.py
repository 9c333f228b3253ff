"""The operators that one kernel computes, and how that kernel is bound."""

import math
from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any

from oneop.kernels.jit.expressions.bound import BoundExpression, Function, Term
from oneop.kernels.jit.expressions.epilogue import as_stages
from oneop.kernels.jit.expressions.pointwise import compute
from oneop.kernels.steps import Step, Steps
from oneop.kernels.target import KernelCall
from oneop.kernels.views import View, common_shape, suffix_products
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .matrices import as_matrices
from .roles import Elementwise, Prologue, TakesEpilogue, TakesPrologue


@dataclass(eq=False)
class Use:
    """Where an expression reads a tensor. Once `call` is set, it computes the tensor instead."""

    nest: "Nest"
    tensor: Any
    view: View  # which element of the tensor each element of the nest takes
    call: KernelCall | None = None
    operands: Sequence["Use"] = ()


class Nest:
    """A loop nest over the elements of one tensor, with the expression that gives them."""

    def __init__(
        self, group: "Group", tensor: Any, *, is_stored: bool = True, takes_terms: bool = True
    ) -> None:
        self.group, self.tensor, self.is_stored, self.takes_terms = group, tensor, is_stored, takes_terms
        self.root = Use(self, tensor, View.whole(tensor.operand.size))
        self.suffix_products = {tensor.operand.size}
        self.terms = 0
        group.nests.append(self)


@dataclass(eq=False)
class Group:
    """An expression alone, or a head such as a product or a reduction with expressions around it."""

    members: list[Any]  # from the last to the first
    head: Any = None
    output: Nest | None = None  # the epilogue, if there is a head
    prologues: dict[int, Nest] = field(default_factory=dict)
    nests: list[Nest] = field(default_factory=list)  # those that were given up too

    def prologue(self, position: int) -> Nest | None:
        """Adds a nest for an input of the head, if it can do without that input's memory."""
        binder, tensor = self.head.kernel.bind, self.head.inputs[position]
        if isinstance(binder, TakesPrologue) and (binder.all_inputs or position == 0):
            nest = Nest(self, tensor, is_stored=binder.all_inputs)
        elif isinstance(binder, TakesEpilogue) and position in self.head.kernel.strided:
            nest = Nest(self, tensor, is_stored=False, takes_terms=False)
        else:
            return None
        nest.suffix_products = suffix_products(tensor.operand.shape)
        self.prologues[position] = nest
        return nest

    def dissolve(self) -> None:
        """Breaks its reference cycles, which would keep the arena alive after its interpreter."""
        for nest in self.nests:
            del nest.group, nest.root

    def fused_call(self) -> Any:
        """It takes the head's own inputs, and then the tensors that the expressions read."""
        if len(self.members) == 1:
            return self.members[0]
        arguments = self.head.arguments if self.head else ()
        own = [None if k in self.prologues else x for k, x in enumerate(arguments)]
        positions: dict[Any, int] = {}
        result: Any = self.head.outputs[0] if self.head else None
        prologues = {k: _Recipe.of(nest, positions, len(own)) for k, nest in self.prologues.items()}
        output = _Recipe.of(self.output, positions, len(own), result) if self.output else None
        bind: Callable[..., Steps]
        in_place: tuple[int, ...] = ()
        if runner := self.head:
            bind = _FusedHead(runner.kernel.bind, len(own), result.operand, prologues, output)
        else:
            assert output
            terms = (call for call in reversed(self.members) if isinstance(call.kernel.bind, Elementwise))
            runner, bind, in_place = next(terms, self.members[0]), output.store, output.read_in_order
        kernel = replace(runner.kernel, bind=bind, in_place=in_place)
        return replace(runner, inputs=[*own, *positions], outputs=self.members[0].outputs, kernel=kernel)


@dataclass(frozen=True)
class _Recipe:
    """An expression that still lacks its arrays."""

    tensor: Any  # the operand that it gives
    shape: tuple[int, ...]
    reads: Sequence[tuple[int, View]]  # of the kernel's inputs, by position
    terms: Sequence[tuple[Callable[[], Function], tuple[int, ...]]]  # with their arguments

    @classmethod
    def of(cls, nest: Nest, positions: dict[Any, int], first: int, result: Any = None) -> "_Recipe":
        """Adds the tensors that it reads to `positions`. An epilogue gets `result` from its head."""
        leaves: dict[tuple[Any, View], None] = (
            {(result, View.whole(result.operand.size)): None} if result else {}
        )
        calls: dict[KernelCall, list[Any]] = {}
        _visit(nest.root, leaves, calls)
        numbers = {key: number for number, key in enumerate([*leaves, *calls])}
        reads = [
            (positions.setdefault(x, first + len(positions)), view) for x, view in leaves if x is not result
        ]
        terms = [(_maker(call), tuple(numbers[key] for key in keys)) for call, keys in calls.items()]
        return cls(nest.tensor.operand, common_shape(nest.suffix_products) or (1,), reads, terms)

    @property
    def read_in_order(self) -> tuple[int, ...]:
        """The inputs of which each element is read only where its own result is stored."""
        whole = View.whole(self.tensor.size)
        return tuple({k for k, _ in self.reads} - {k for k, view in self.reads if view != whole})

    def expression(self, arrays: Sequence[Array]) -> BoundExpression:
        terms = [Term(make(), arguments) for make, arguments in self.terms]
        return BoundExpression(
            terms, [view.array(arrays[k], self.shape) for k, view in self.reads], self.shape
        )

    def store(self, plan: object, *arrays: Array) -> Steps:
        return compute(self.expression(arrays), arrays[-1])


def _maker(call: Any) -> Callable[[], Function]:
    """It must not hold the call, which comes to point at the fused one."""
    return partial(call.kernel.bind.make, call.plan, *call.node.inputs, *call.node.outputs)


def _visit(use: Use, leaves: dict[tuple[Any, View], None], calls: dict[KernelCall, list[Any]]) -> Any:
    """Lists what an expression reads, and its operators in running order. Returns the key of its result."""
    if use.call is None:
        leaves[use.tensor, use.view] = None
        return use.tensor, use.view
    if use.call not in calls:
        calls[use.call] = [_visit(operand, leaves, calls) for operand in use.operands]
    return use.call


@dataclass(frozen=True)
class _FusedHead:
    binder: TakesEpilogue | TakesPrologue
    count: int  # of its own inputs
    result: Any  # its own output's operand
    prologues: dict[int, _Recipe]
    epilogue: _Recipe | None

    def __call__(self, plan: Any, *arrays: Array) -> Steps:
        inputs: list[Any] = list(arrays[: self.count])
        for position, recipe in self.prologues.items():
            inputs[position] = Prologue(recipe.expression(arrays), recipe.tensor.shape, recipe.tensor.dtype)
        epilogue = self.epilogue.expression(arrays) if self.epilogue else None
        out = arrays[-1].reshape(self.result.shape)
        if isinstance(self.binder, TakesPrologue):
            if self.binder.all_inputs:
                return self.binder.bind(plan, *inputs, out)
            staging, stages = as_stages(epilogue, out.size, by_rows=False)
            return [*staging, *self.binder.bind(plan, *inputs, out, then=stages)]
        steps: list[Step] = []
        if self.prologues:
            steps, inputs = as_matrices(inputs, out.shape[:-2])
        staging, stages = as_stages(epilogue, math.prod(out.shape[-1:]))
        return [*steps, *staging, *self.binder.bind(plan, *inputs, out, then=stages)]
