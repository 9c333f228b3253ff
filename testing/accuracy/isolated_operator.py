"""One operator as a model of its own, which takes and gives real values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from oneop.interpreter.engine.task import Task
from oneop.interpreter.interpreter import Interpreter
from oneop.schema.reader import load
from oneop.schema.tables import Buffer
from oneop.schema.values import Array, encode
from oneop.testing.tracing.cutting import cut

from .matching import Side
from .measures import to_real, to_stored


class IsolatedOperator:
    """It keeps its state from run to run. `constants` replace the operator's own, by position."""

    def __init__(
        self, side: Side, task: Task, options: Mapping[str, Any], constants: Mapping[int, Array]
    ) -> None:
        piece = cut(side.trace, [task.index])
        self._side, self._outputs = side, piece.outputs
        replaced = {task.operator.inputs[position] for position in constants}
        self.inputs = [index for index in piece.inputs if index not in replaced]
        content = _with_constants(piece.content, side, task, constants) if constants else piece.content
        self._interpreter = Interpreter(model_content=content, **options)

    def __call__(self, real: Mapping[int, Array]) -> dict[int, Array]:
        """Takes and gives values by tensor. Other inputs are those of the whole model's run."""
        side = self._side
        inputs = [to_stored(real[i], side.operand(i)) if i in real else side.stored(i) for i in self.inputs]
        outputs = zip(self._outputs, self._interpreter.run(*inputs), strict=True)
        return {index: to_real(array, side.operand(index)) for index, array in outputs}


def _with_constants(content: bytes, side: Side, task: Task, constants: Mapping[int, Array]) -> bytes:
    model = load(content)
    graph = model.subgraphs[0]
    for position, real in constants.items():
        operand, index = side.operand(task.operator.inputs[position]), graph.operators[0].inputs[position]
        tensor = graph.tensors[index]
        if tensor.buffer:
            model.buffers[tensor.buffer] = Buffer()
        model.buffers.append(Buffer(encode(to_stored(real, operand), operand.type)))
        graph.tensors[index] = replace(tensor, buffer=len(model.buffers) - 1, sparsity=None)
        graph.inputs = [i for i in graph.inputs if i != index]
    return model.to_bytes()
