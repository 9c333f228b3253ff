"""Cuts one operator out of a model that has run, as a model of its own."""

from dataclasses import dataclass, replace

from oneop.interpreter.engine.task import Task
from oneop.schema.enums import TensorType
from oneop.schema.tables import OMITTED, BlockwiseQuantization, Buffer, Model, SubGraph, Tensor
from oneop.schema.values import encode
from oneop.testing.models.sources import has_state
from oneop.testing.models.subgraphs import with_callees

from .runs import Trace

UNSEEDED = "it draws random numbers without a seed"


@dataclass(frozen=True)
class Layer:
    content: bytes
    inputs: list[int]  # the tensors of the whole model that it is fed with
    outputs: list[int]
    has_state: bool


def is_unseeded(task: Task) -> bool:
    test = task.definition.is_unseeded
    return bool(test and test(task.operator.options))


def why_inseparable(trace: Trace, task: Task) -> str | None:
    """Why the operator would not do alone what it does in its model."""
    operands = [slot.declared for slot in (*task.sources, *task.outputs)]
    variables = {slot for slot in (*task.sources, *task.outputs) if slot.declared.is_variable}
    if any(x.type in (TensorType.RESOURCE, TensorType.VARIANT) for x in operands):
        return "it shares a resource with other operators"
    _, *called = with_callees(trace.model, SubGraph(operators=[task.operator]))
    if has_state(replace(trace.model, subgraphs=called)):
        return "the subgraphs that it calls share state with other operators"
    if is_unseeded(task):
        return UNSEEDED
    if not task.outputs:
        return "it has no outputs"
    for writer in trace.graph.tasks:
        if _shares_rewritten_input(trace, task, writer):
            return f"{writer.op} keeps its state in a tensor that it shares"
    if variables:
        others = [slot for t in trace.graph.tasks if t is not task for slot in (*t.sources, *t.outputs)]
        if variables.intersection([*others, *trace.graph.input_slots]):
            return "it shares a variable with other operators or with the caller"
    return None


def cut(trace: Trace, task: Task) -> Layer:
    """Shapes are those of the last run, and what the model computes from constants is a constant."""
    source, operator = trace.model, task.operator
    piece = Model(source.version, [], [], "oneop", [Buffer()])
    own = list(dict.fromkeys(i for i in (*operator.inputs, *operator.outputs) if i != OMITTED))
    extra = [*operator.intermediates, *(i for k in own for i in _scale_tensors(trace.graph.table.tensors[k]))]
    numbers = {old: new for new, old in enumerate(dict.fromkeys([*own, *extra]))} | {OMITTED: OMITTED}
    tensors, fed = [], []
    for index in list(numbers)[:-1]:
        slot, tensor = trace.graph.slots[index], _renumbered(trace.graph.table.tensors[index], numbers)
        data = source.data(tensor)
        if data is None and index in own:
            tensor = replace(
                tensor,
                type=slot.operand.type,
                shape=list(slot.operand.shape),
                shape_signature=[],
                has_rank=True,
            )
            if index not in operator.outputs and slot.operand.constant is not None:
                data = encode(slot.operand.constant, tensor.type)
            elif index not in operator.outputs and not tensor.is_variable:
                fed.append(index)
        tensors.append(replace(tensor, buffer=_stored(piece, data)))
    alone = replace(
        operator,
        inputs=[numbers[i] for i in operator.inputs],
        outputs=[numbers[i] for i in operator.outputs],
        intermediates=[numbers[i] for i in operator.intermediates],
    )
    main = SubGraph(tensors, [numbers[i] for i in fed], alone.outputs, [alone], "main")
    main, *called = with_callees(source, main)
    graphs = [main]
    for graph in called:
        stored = [replace(t, buffer=_stored(piece, source.data(t))) for t in graph.tensors]
        graphs.append(replace(graph, tensors=stored))
    used = list(dict.fromkeys(op.opcode_index for graph in graphs for op in graph.operators))
    piece.operator_codes = [source.operator_codes[index] for index in used]
    for graph in graphs:
        operators = [
            replace(op, opcode_index=used.index(op.opcode_index), debug_metadata_index=-1)
            for op in graph.operators
        ]
        piece.subgraphs.append(replace(graph, operators=operators, debug_metadata_index=-1))
    return Layer(piece.to_bytes(), fed, list(operator.outputs), has_state(piece))


def _shares_rewritten_input(trace: Trace, task: Task, writer: Task) -> bool:
    definition = writer.definition
    rewritten = (writer.arguments[definition.signature.positions[name]] for name in definition.rewrites)
    states = {slot for slot in rewritten if slot and slot.operand.constant is None}
    if not states:
        return False
    users = [each for each in trace.graph.tasks if states.intersection([*each.sources, *each.outputs])]
    return task in users and len(users) > 1


def _stored(piece: Model, data: bytes | memoryview | None) -> int:
    if data is None:
        return 0
    piece.buffers.append(Buffer(data))
    return len(piece.buffers) - 1


def _scale_tensors(tensor: Tensor) -> list[int]:
    details = tensor.quantization and tensor.quantization.details
    if not isinstance(details, BlockwiseQuantization):
        return []
    return [index for index in (details.scales, details.zero_points) if index != OMITTED]


def _renumbered(tensor: Tensor, numbers: dict[int, int]) -> Tensor:
    table = tensor.quantization
    if table and isinstance(old := table.details, BlockwiseQuantization):
        table = replace(
            table, details=replace(old, scales=numbers[old.scales], zero_points=numbers[old.zero_points])
        )
    if table and len(tensor.shape) <= 1:
        table = replace(table, quantized_dimension=0)  # some published biases say 3, which LiteRT refuses
    return replace(tensor, quantization=table)
