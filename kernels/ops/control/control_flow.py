"""Operators that run other subgraphs."""

from collections.abc import Sequence

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Context, DynamicOutput, Node, Subgraph
from oneop.kernels.node.signature import Many
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.steps import Guard, Steps
from oneop.kernels.types import ANY
from oneop.schema.enums import Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

from .resources import Resources

PASSABLE = ANY | {TensorType.RESOURCE}
_RESULTS = (Many("output", least=0),)


@dataclass(frozen=True)
class Branches:
    """The first input numbers the subgraph that gets the others. Out of range, it means the last."""

    subgraphs: tuple[int, ...]


@dataclass(frozen=True)
class Call:
    subgraph: int


@dataclass(frozen=True)
class Loop:
    condition: int
    body: int

    @property
    def subgraphs(self) -> tuple[int, int]:
        return self.condition, self.body


@prepare(
    Op.IF,
    inputs=("condition", Many("argument", least=0)),
    outputs=_RESULTS,
    pure=False,
    calls="once",
    example='boolean[1], f32[2], then_subgraph_index=SingleOpModel("NEG", f32[2]), '
    'else_subgraph_index=SingleOpModel("ABS", f32[2])',
)
def if_(node: Node) -> Branches:
    condition, *arguments = node.inputs
    _require_one(condition, TensorType.BOOL)
    indices = node.options.else_subgraph_index, node.options.then_subgraph_index
    _add_results(node, indices, arguments)
    return Branches(indices)


@prepare(
    Op.STABLEHLO_CASE,
    inputs=("index", Many("argument", least=0)),
    outputs=_RESULTS,
    pure=False,
    calls="once",
    example="i32[()], f32[2], "
    'branch_subgraph_indices=[SingleOpModel("NEG", f32[2]), SingleOpModel("ABS", f32[2])]',
)
def case(node: Node) -> Branches:
    (selector, *arguments), indices = node.inputs, node.options.branch_subgraph_indices
    _require_one(selector, TensorType.INT32)
    require(indices, "it has no branches")
    for index in set(indices):
        node.context.subgraph(index).inherit_quantization(arguments, node.declared)
    _add_results(node, indices, arguments)
    return Branches(tuple(indices))


@kernel((Op.IF, Op.STABLEHLO_CASE), PASSABLE, takes_context=True)
def run_branch(plan: Branches, selector: Array, *arrays: Array, context: Context) -> Steps:
    branches = [context.subgraph(index) for index in plan.subgraphs]
    arguments, outputs = _split(arrays, branches[0])

    def run() -> None:
        index = int(selector.item())
        branch = branches[index if 0 <= index < len(branches) else -1]
        branch.restart()
        _store(outputs, _call(context, branch, arguments))

    return [run]


@prepare(
    Op.STABLEHLO_COMPOSITE,
    inputs=(Many("input"),),
    outputs=_RESULTS,
    pure=False,
    calls="inline",
    defaults={"composite_attributes": {}},  # LiteRT refuses a composite that has none
    example='f32[2], name="example.negate", decomposition_subgraph_index=SingleOpModel("NEG", f32[2])',
)
def composite(node: Node) -> Call:
    index = node.options.decomposition_subgraph_index
    _add_results(node, [index], node.inputs)
    return Call(index)


@kernel(Op.STABLEHLO_COMPOSITE, PASSABLE, takes_context=True)
def run_decomposition(plan: Call, *arrays: Array, context: Context) -> Steps:
    body = context.subgraph(plan.subgraph)
    arguments, outputs = _split(arrays, body)
    return [body.restart, lambda: _store(outputs, _call(context, body, arguments))]


@prepare(
    Op.WHILE,
    inputs=(Many("input"),),
    outputs=_RESULTS,
    pure=False,
    calls="in a loop",
    example='i32[1], cond_subgraph_index=SingleOpModel("LESS", i32[1], [100]), '
    'body_subgraph_index=SingleOpModel("MUL", i32[1], [2])',
)
def while_(node: Node) -> Loop:
    plan = Loop(node.options.cond_subgraph_index, node.options.body_subgraph_index)
    condition, body = node.context.subgraph(plan.condition), node.context.subgraph(plan.body)
    verdicts = condition.infer(node.inputs)
    _require_types(condition, plan.condition, [TensorType.BOOL])
    if verdicts != [None]:
        _require_one(condition.outputs[0], TensorType.BOOL)
    shapes = body.infer(node.inputs, in_a_loop=True)
    _require_types(body, plan.body, [x.type for x in node.inputs])
    # One value that changes shape can change any other on the next turn.
    is_steady = shapes == [x.shape for x in node.inputs]
    for x in node.inputs:
        _add_output(node, x, x.shape if is_steady else None)
    return plan


@kernel(Op.WHILE, PASSABLE, takes_context=True)
def run_loop(plan: Loop, *arrays: Array, context: Context) -> Steps:
    condition, body = context.subgraph(plan.condition), context.subgraph(plan.body)
    initial, outputs = _split(arrays, body)

    def holds(values: Sequence[Array]) -> bool:
        (verdict,) = condition.call(values)
        require(verdict.size, "its condition gives no value")
        return bool(verdict.item(0))  # as in LiteRT, if it has grown with the loop's values

    def run() -> None:
        values = initial
        while holds(values):
            # The results live in the body's memory, which setting its next inputs would disturb.
            values = [result.copy() for result in _call(context, body, values)]
        _store(outputs, values)

    return [condition.restart, body.restart, run]


@prepare(Op.CALL_ONCE, inputs=(), outputs=(), pure=False, example="init_subgraph_index=GraphBuilder()")
def call_once(node: Node) -> Call:
    index = node.options.init_subgraph_index
    body = node.context.subgraph(index)
    require(not body.inputs and not body.outputs, f"subgraph {index} may have no inputs or outputs")
    return Call(index)


@kernel(Op.CALL_ONCE, takes_context=True)
def run_once(plan: Call, context: Context) -> Steps:
    body, done = context.subgraph(plan.subgraph), Resources.of(context).initialized

    def initialize() -> None:
        body.call([])
        done.add(plan.subgraph)

    return [Guard(lambda: plan.subgraph in done, initialize, touches_values=True)]


def _add_results(node: Node, indices: Sequence[int], arguments: Sequence[Operand]) -> None:
    """Adds the outputs that these subgraphs give. One is static if they all agree on its shape."""
    distinct = {index: node.context.subgraph(index) for index in indices}
    shapes = [branch.infer(arguments) for branch in distinct.values()]
    results = distinct[indices[0]].outputs
    for index, branch in distinct.items():
        _require_types(branch, index, [x.type for x in results])
    for like, (first, *others) in zip(results, zip(*shapes, strict=True), strict=True):
        _add_output(node, like, first if all(shape == first for shape in others) else None)


def _add_output(node: Node, like: Operand, shape: Shape | None) -> Operand:
    return node.dynamic_output(like) if shape is None else node.output(shape, like)


def _require_one(operand: Operand, type: TensorType) -> None:
    operand.require_type(type)
    operand.require_single()


def _require_types(graph: Subgraph, index: int, types: Sequence[TensorType]) -> None:
    if [x.type for x in graph.outputs] != types:
        wanted, got = (", ".join(map(str, items)) or "nothing" for items in (types, graph.outputs))
        raise KernelError(f"subgraph {index} must give {wanted}; it gives {got}")


def _call(context: Context, graph: Subgraph, arrays: Sequence[Array]) -> list[Array]:
    context.count_iteration()  # calls that each make two more take as long as any loop
    return graph.call(arrays)


def _split(arrays: Sequence[Array], graph: Subgraph) -> tuple[Sequence[Array], Sequence[Array]]:
    """A kernel's arrays, as the subgraph's arguments and the places for its results."""
    return arrays[: len(graph.inputs)], arrays[len(graph.inputs) :]


def _store(outputs: Sequence[Array | DynamicOutput], results: Sequence[Array]) -> None:
    for out, result in zip(outputs, results, strict=True):
        if not isinstance(out, np.ndarray):
            out.store(result)
        elif out.shape == result.shape:
            out[...] = result
        else:
            raise KernelError(f"a subgraph gave shape {list(result.shape)} for one of {list(out.shape)}")
