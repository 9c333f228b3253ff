"""An operator on which a runtime failed, as the tests of the known faults look at it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oneop.interpreter.engine.task import Task
from oneop.kernels.operand import Operand
from oneop.kernels.ops.pooling.resize import WEIGHT_BITS, fixed_point_positions
from oneop.schema.enums import Op, TensorType
from oneop.schema.values import Array
from oneop.testing.tracing.parameters import accumulators_of, parameters_of
from oneop.testing.tracing.runs import Trace
from oneop.testing.values.comparing import is_float, widened


@dataclass
class Symptoms:
    """Asking for an operand that it lacks raises a `LookupError`."""

    trace: Trace
    task: Task
    gap: float  # the largest difference in its results, or infinity

    def x(self, position: int) -> Operand:
        if (slot := self.task.inputs[position]) is None:
            raise LookupError(position)
        return slot.operand

    @property
    def output(self) -> Operand:
        return self.task.outputs[0].operand

    def option(self, name: str) -> Any:
        return getattr(self.task.node.options if self.task.node else None, name, 0)

    def values(self, position: int) -> Array:
        self.x(position)
        return self.trace.given([self.task.operator.inputs[position]])[0]

    def real(self, position: int) -> Array:
        values, quantization = self.values(position), self.x(position).quantization
        return widened(quantization.dequantize(values) if quantization else values)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return parameters_of(self.task)

    @cached_property
    def arrays(self) -> list[Array]:
        return [x for x in self.trace.operands(self.task) if x is not None]

    @property
    def is_8_bit(self) -> bool:
        return self.x(0).type in (TensorType.INT8, TensorType.UINT8)

    @property
    def has_nan(self) -> bool:
        return any(np.isnan(widened(x)).any() for x in self.arrays if is_float(x))

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(widened(x)).all() for x in self.arrays if is_float(x))

    @property
    def is_dynamic_range(self) -> bool:
        return self.output.type == TensorType.FLOAT32 and any(x.itemsize == 1 for x in self.arrays)

    def _inputs(self) -> Array:
        return np.abs(self.real(2 if self.task.op == Op.TRANSPOSE_CONV else 0))

    def least_row_reach(self) -> float:
        reaches = self._inputs().max(-1)
        return float(reaches[reaches > 0].min(initial=np.inf))

    def input_step_error(self) -> float:
        """How far a sum of products can move if each input moves by one step of 8 bits."""
        weights = np.abs(self.real(1))
        depth = weights.size // self.output.shape[-1]
        return float(self._inputs().max() / 127 * weights.max() * depth)

    def overflows_when_shifted(self) -> bool:
        sums = accumulators_of(self.task, self.trace.operands(self.task))
        if sums is None and self.task.op == Op.BATCH_MATMUL and self.output.type == TensorType.INT16:
            a, b = (
                x.swapaxes(-1, -2) if self.option(flag) else x
                for x, flag in zip(map(widened, self.arrays), ("adj_x", "adj_y"), strict=True)
            )
            sums = a @ b
        return sums is not None and bool(
            (np.ldexp(np.abs(widened(sums)), self.parameters["shift"]) >= 2**31).any()
        )

    def steps_past_the_image(self) -> bool:
        options: Any = self.task.operator.options
        sizes = zip(self.x(0).shape[1:3], self.output.shape[1:3], strict=True)
        is_past = (fixed_point_positions(old, new, options)[-1] >> WEIGHT_BITS >= old for old, new in sizes)
        return self.output.dtype.kind == "i" and options is not None and any(is_past)
