"""Computes ahead of time what does not depend on a model's inputs."""

from collections.abc import Iterator

from oneop.schema.enums import TensorType
from oneop.schema.values import encoded_size

from .editor import Editor
from .manager import GraphPass

_ALLOWED_GROWTH = 1024  # bytes: enough for shapes and indices, too few to expand compressed weights


@GraphPass
def fold_constants(graph: Editor) -> Iterator[str]:
    """Replaces operators on constants by their results, unless those are much larger than the operands."""
    moved = graph.moved_by_resize()  # such as what SHAPE and RANK give
    for task in graph.surveyed.tasks:
        operator, results = task.operator, [slot.operand for slot in task.outputs]
        if not task.is_folded or any(i in graph.exposed or i in moved for i in operator.outputs):
            continue
        if any(x.type == TensorType.RESOURCE or not x.size for x in results):
            continue
        stored = sum(graph.stored_bytes(i) for i in operator.inputs if i >= 0)
        needed = sum(encoded_size(x.constant, x.type) for x in results if x.constant is not None)
        if needed > stored + _ALLOWED_GROWTH:
            continue
        yield f"replaced {graph.describe(task.index)} by its result"
        for index, result in zip(operator.outputs, results, strict=True):
            assert result.constant is not None
            graph.tensors[index].type = result.type  # the file's may be stale
            graph.make_constant(index, result.constant)
        graph.remove(task.index)
