"""One operator as a model of its own, which takes and gives real values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from oneop.interpreter.engine.task import Task
from oneop.interpreter.interpreter import Interpreter
from oneop.schema.spec import Spec
from oneop.schema.tables import Buffer, Model, QuantizationParameters
from oneop.schema.values import Array, encode
from oneop.testing.tracing.cutting import cut

from .matching import Side
from .measures import Format, to_real, to_stored


class IsolatedOperator:
    """It keeps its state from run to run. There are several `tasks` if the other side fused them.

    `constants` give tensors other real values, and `formats` other types and scales.
    """

    def __init__(
        self,
        side: Side,
        tasks: Sequence[Task],
        options: Mapping[str, Any],
        constants: Mapping[int, Array] = {},
        formats: Mapping[int, Spec] = {},
    ) -> None:
        self._side, self._formats = side, formats
        frozen = {i: to_stored(real, side.operand(i)) for i, real in constants.items() if i not in formats}
        piece = cut(side.trace, [task.index for task in tasks], frozen=frozen)
        self._retype(piece.model, tasks[0], constants)
        self.inputs, self._outputs, self.has_state = piece.inputs, piece.outputs, piece.has_state
        self._interpreter = Interpreter(piece.model, **options)

    def __call__(self, real: Mapping[int, Array]) -> dict[int, Array]:
        """Takes and gives values by tensor. Other inputs are those of the whole model's run."""
        inputs = [
            to_stored(real[i], self._format(i)) if i in real else self._side.stored(i) for i in self.inputs
        ]
        outputs = zip(self._outputs, self._interpreter.run(*inputs), strict=True)
        return {index: to_real(array, self._format(index)) for index, array in outputs}

    def allocate(self) -> None:
        self._interpreter.allocate_tensors()

    def _format(self, index: int) -> Format:
        return self._formats[index] if index in self._formats else self._side.operand(index)

    def _retype(self, model: Model, task: Task, constants: Mapping[int, Array]) -> None:
        graph = model.subgraphs[0]
        old, new = ((*x.inputs, *x.outputs) for x in (task.operator, graph.operators[0]))
        numbers = dict(zip(old, new, strict=False))
        for index, spec in self._formats.items():
            assert spec.quantization
            table = QuantizationParameters(
                scale=spec.quantization.scales.tolist(), zero_point=spec.quantization.zero_points.tolist()
            )
            tensor = replace(graph.tensors[numbers[index]], type=spec.type, quantization=table)
            if tensor.buffer:
                real = constants[index] if index in constants else self._side.real(index)
                model.buffers[tensor.buffer] = Buffer(encode(to_stored(real, spec), spec.type))
            graph.tensors[numbers[index]] = tensor
