"""Passes on operators that only change a shape. What they do holds at every size of the inputs."""

from collections.abc import Iterator

import numpy as np

from oneop.kernels.operand import Operand
from oneop.kernels.ops.movement.reshape import requested_shape
from oneop.schema.enums import Op, TensorType
from oneop.schema.options.builtin import FullyConnectedOptions, ReshapeOptions
from oneop.schema.tables import Tensor

from .editor import Editor
from .manager import GraphPass


@GraphPass
def remove_noop_reshapes(graph: Editor) -> Iterator[str]:
    """Removes each RESHAPE whose output is just like its input."""
    moved = _moved_by_resize(graph)
    for k, (before, after) in _inferred_reshapes(graph, Op.RESHAPE).items():
        if (before.shape, before.quantization) != (after.shape, after.quantization):
            continue
        source, result = graph.operators[k].inputs[0], graph.operators[k].outputs[0]
        if not moved.isdisjoint(graph.operators[k].inputs) and not _keeps_rows(graph, k, moved):
            continue
        if result in graph.exposed and (source in graph.exposed or source not in graph.writer):
            continue  # both ends have to stay, so something has to join them
        yield f"removed {graph.describe(k)}, which kept shape {list(after.shape)}"
        graph.remove(k)
        graph.substitute(*((source, result) if result in graph.exposed else (result, source)))


@GraphPass
def collapse_reshape_chains(graph: Editor) -> Iterator[str]:
    """Makes one RESHAPE of each run of RESHAPE, SQUEEZE and EXPAND_DIMS."""
    moved = _moved_by_resize(graph)
    links = _inferred_reshapes(graph, Op.RESHAPE, Op.SQUEEZE, Op.EXPAND_DIMS)
    for k, (_, after) in links.items():
        middle = graph.operators[k].inputs[0]
        earlier = graph.writer.get(middle)
        if earlier not in links or middle in graph.exposed or graph.readers[middle] != {k}:
            continue
        if graph.operators[k].outputs[0] in moved:
            continue
        yield f"merged {graph.describe(earlier)} and {graph.describe(k)}: shape {list(after.shape)}"
        inputs = graph.operators[earlier].inputs[:1]
        if after.shape:  # a scalar's shape is an empty constant, which not every runtime reads
            inputs.append(graph.add_tensor(Tensor(type=TensorType.INT32, name=f"{after.name}/shape")))
            graph.make_constant(inputs[1], np.array(after.shape, np.int32))
        graph.remove(earlier)
        graph.set_op(k, Op.RESHAPE)
        graph.set_inputs(k, inputs)
        graph.operators[k].builtin_options = ReshapeOptions(list(after.shape))


def _moved_by_resize(graph: Editor) -> set[int]:
    """A RESHAPE that spells out every size gives that shape, or refuses the resize."""
    moved = graph.moved_by_resize()
    targets = {k: _target(graph, k, moved) for k in graph.operators if graph.op(k) == Op.RESHAPE}
    spelled_out = (k for k, target in targets.items() if target is not None and -1 not in target)
    return graph.moved_by_resize(settled=[i for k in spelled_out for i in graph.operators[k].outputs])


def _target(graph: Editor, k: int, moved: set[int]) -> list[int] | None:
    """The sizes that a RESHAPE asks for, if they are always the same."""
    task = graph.surveyed.tasks[k]
    if task.node is None or not moved.isdisjoint(task.operator.inputs[1:]):
        return None
    return requested_shape(task.node)


def _keeps_rows(graph: Editor, k: int, moved: set[int]) -> bool:
    """Whether a RESHAPE to [-1, units] follows a FULLY_CONNECTED, which gives that for any input."""
    writer = graph.writer.get(graph.operators[k].inputs[0])
    if writer is None or graph.op(writer) != Op.FULLY_CONNECTED:
        return False
    dense, target = graph.operators[writer], _target(graph, k, moved) or []
    keeps_rank = isinstance(dense.options, FullyConnectedOptions) and dense.options.keep_num_dims
    return target[:1] == [-1] and not keeps_rank and moved.isdisjoint(dense.inputs[1:])


def _inferred_reshapes(graph: Editor, *ops: Op) -> dict[int, tuple[Operand, Operand]]:
    """The input and output of each such operator whose shapes are known."""
    found = {}
    for k, operator in graph.operators.items():
        if (
            graph.op(k) in ops
            and len(operator.outputs) == 1
            and (after := graph.inferred(operator.outputs[0]))
        ):
            before = graph.inferred(operator.inputs[0])
            # Reshaping a variable takes a snapshot, and a sparse constant is not laid out as its shape says.
            if before and not (before.is_variable or before.is_sparse):
                found[k] = before, after
    return found
