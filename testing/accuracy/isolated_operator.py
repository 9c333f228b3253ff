"""One operator as a model of its own, which takes and gives real values."""

from collections.abc import Mapping
from typing import Any

from oneop.interpreter.engine.task import Task
from oneop.interpreter.interpreter import Interpreter
from oneop.schema.values import Array
from oneop.testing.tracing.cutting import cut

from .matching import Side
from .measures import to_real, to_stored


class IsolatedOperator:
    """It keeps its state from run to run. `constants` replace the operator's own, by position."""

    def __init__(
        self, side: Side, task: Task, options: Mapping[str, Any], constants: Mapping[int, Array]
    ) -> None:
        replaced = {task.operator.inputs[position]: real for position, real in constants.items()}
        frozen = {index: to_stored(real, side.operand(index)) for index, real in replaced.items()}
        piece = cut(side.trace, [task.index], frozen=frozen)
        self._side, self.inputs, self._outputs = side, piece.inputs, piece.outputs
        self._interpreter = Interpreter(piece.model, **options)

    def __call__(self, real: Mapping[int, Array]) -> dict[int, Array]:
        """Takes and gives values by tensor. Other inputs are those of the whole model's run."""
        side = self._side
        inputs = [to_stored(real[i], side.operand(i)) if i in real else side.stored(i) for i in self.inputs]
        outputs = zip(self._outputs, self._interpreter.run(*inputs), strict=True)
        return {index: to_real(array, side.operand(index)) for index, array in outputs}
