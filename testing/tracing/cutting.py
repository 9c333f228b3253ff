"""The cut: any set of the operators of a model that has run, as a model of its own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oneop.kernels.registry import definition
from oneop.schema.tables import OMITTED, BlockwiseQuantization, Buffer, Model, Operator, SubGraph, Tensor
from oneop.schema.values import Array, encode
from oneop.testing.models.sources import has_state
from oneop.testing.models.subgraphs import callees, with_callees
from oneop.testing.values.comparing import is_float

from .runs import Run, Trace

UNSEEDED = "it draws random numbers without a seed"


@dataclass(frozen=True)
class Piece:
    """What `cut` gives."""

    model: Model
    inputs: list[int]  # the tensors of the whole model that it is fed with
    outputs: list[int]

    @cached_property
    def content(self) -> bytes:
        return self.model.to_bytes()

    @cached_property
    def has_state(self) -> bool:
        return has_state(self.model)

    def run_in(self, trace: Trace) -> Run:
        """What it took and gave in the whole model's last run."""
        return Run(trace.given(self.inputs), trace.tensors(self.outputs))


def is_unseeded(trace: Trace, op: int) -> bool:
    return draws_unseeded(trace.model, [trace.graph.tasks[op].operator])


def draws_unseeded(model: Model, operators: list[Operator]) -> bool:
    """Whether these operators, or any that they call, give other results in each process."""
    called = (model.subgraphs[index] for index in callees(model, SubGraph(operators=operators)))
    for operator in (*operators, *(x for graph in called for x in graph.operators)):
        entry = definition(model.op(operator))
        if entry and entry.is_unseeded and entry.is_unseeded(operator.options):
            return True
    return False


def why_inseparable(trace: Trace, ops: Collection[int]) -> str | None:
    """Why these operators would not do alone what they do in their model."""
    chosen = set(ops)
    for op in sorted(chosen):
        for reason, sharers in trace.dataflow.shared_state.get(op, ()):
            if not sharers <= chosen:
                return reason
        if is_unseeded(trace, op):
            return UNSEEDED
    return None if trace.dataflow.results(chosen) else "it has no outputs"


def unread_weights(trace: Trace, ops: Collection[int]) -> list[int]:
    """The constants to feed to a cut that another runtime is to run.

    A runtime folds a DEQUANTIZE of weights into its reader, and may fail if the cut has no such reader.
    """
    chosen, found = set(ops), list[int]()
    for task in (trace.graph.tasks[op] for op in chosen):
        is_read = any(trace.dataflow.readers[index] & chosen for index in task.operator.outputs)
        if task.is_folded and len(task.operator.inputs) == 1 and task.sources and not is_read:
            weights = task.sources[0].operand
            is_real = weights.quantization or is_float(np.empty(0, weights.dtype))
            if is_real and not (weights.is_sparse or weights.packed):
                found += task.operator.inputs
    return found


def cut(
    trace: Trace,
    ops: Iterable[int],
    *,
    frozen: Collection[int] | Mapping[int, Array] = (),
    fed: Collection[int] = (),
    outputs: Sequence[int] | None = None,
) -> Piece:
    """Cuts out the operators with these indices, which need not be neighbours. Shapes are the last run's.

    A tensor that they read and do not write becomes an input, or a constant if the model computes it from
    constants. Tensors in `frozen` become constants too, and a mapping gives them other values. Constants and
    variables in `fed` become inputs. The default outputs are all results but those that only it reads.
    """
    source, table, ops = trace.model, trace.graph.table, sorted(set(ops))
    operators = [table.operators[op] for op in ops]
    outputs = trace.dataflow.results(ops) if outputs is None else list(outputs)
    written = {index for operator in operators for index in operator.outputs}
    own = dict.fromkeys(i for x in operators for i in (*x.inputs, *x.outputs) if i != OMITTED)
    extra = [i for x in operators for i in x.intermediates if i != OMITTED]
    extra += [i for index in own for i in _scale_tensors(table.tensors[index])]
    numbers = {old: new for new, old in enumerate(dict.fromkeys([*own, *extra]))} | {OMITTED: OMITTED}
    replaced = frozen if isinstance(frozen, Mapping) else dict(zip(frozen, trace.given(frozen), strict=True))
    model, tensors, inputs = Model(source.version, [], [], "oneop", [Buffer()]), [], []
    copies: dict[int, int] = {}
    for index in list(numbers)[:-1]:
        operand, tensor = trace.graph.slots[index].operand, _renumbered(table.tensors[index], numbers)
        data = None if index in fed or index in replaced else source.data(tensor)
        if data is not None and tensor.buffer not in copies:  # tensors that shared a buffer still do
            copies[tensor.buffer] = _stored(model, data)
        buffer = 0 if data is None else copies[tensor.buffer]
        if data is None and index in own:
            tensor = replace(
                tensor, type=operand.type, shape=list(operand.shape), has_rank=True, sparsity=None
            )
            # Absent and not empty, which OpenVINO would read as a scalar's.
            tensor.shape_signature = Tensor().shape_signature
            if index not in written:
                values = replaced.get(index, None if index in fed else operand.constant)
                if values is not None:
                    buffer = _stored(model, encode(values, tensor.type))
                elif index in fed or not tensor.is_variable:
                    inputs.append(index)
        tensors.append(replace(tensor, buffer=buffer))

    def renumbered(indices: Iterable[int]) -> list[int]:
        return [numbers[index] for index in indices]

    operators = [
        replace(
            x,
            inputs=renumbered(x.inputs),
            outputs=renumbered(x.outputs),
            intermediates=renumbered(x.intermediates),
        )
        for x in operators
    ]
    _add_graphs(model, SubGraph(tensors, renumbered(inputs), renumbered(outputs), operators, "main"), source)
    return Piece(model, inputs, outputs)


def _add_graphs(model: Model, main: SubGraph, source: Model) -> None:
    """Adds `main` and the subgraphs of `source` that it calls, with their constants and operator codes."""
    main, *called = with_callees(source, main)
    graphs = [main]
    for graph in called:
        stored = [replace(t, buffer=_stored(model, source.data(t))) for t in graph.tensors]
        graphs.append(replace(graph, tensors=stored))
    used = list(dict.fromkeys(op.opcode_index for graph in graphs for op in graph.operators))
    model.operator_codes = [source.operator_codes[index] for index in used]
    for graph in graphs:
        operators = [
            replace(op, opcode_index=used.index(op.opcode_index), debug_metadata_index=-1)
            for op in graph.operators
        ]
        model.subgraphs.append(replace(graph, operators=operators, debug_metadata_index=-1))


def _stored(model: Model, data: bytes | memoryview | None) -> int:
    if data is None:
        return 0
    model.buffers.append(Buffer(data))
    return len(model.buffers) - 1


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
