"""Runs a quantized model with some operators moved to float or 16 bits, each as a cut of its own.

An operator in float is the reference's. Real values pass between the cuts, and each cut rounds them to its
own inputs, which stands for the QUANTIZE and DEQUANTIZE that a quantizer would insert.
"""

import hashlib
import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

from oneop.interpreter.engine.task import Task
from oneop.schema.enums import TensorType
from oneop.schema.errors import PrepareError, UsageError
from oneop.schema.spec import Spec
from oneop.schema.values import Array
from oneop.testing.accuracy.isolated_operator import IsolatedOperator
from oneop.testing.accuracy.matching import is_conversion
from oneop.testing.accuracy.measurement import Measurement, Sample
from oneop.testing.accuracy.measures import (
    Span,
    as_stored,
    decibels,
    is_real,
    power,
    squared_error,
)

from .formats import calibrated, fits_int32, has_fixed_range, new_formats
from .twins import twins_of

Precision = Literal["float32", "int16"]
Moves = Mapping[int, Precision]  # by operator
Values = dict[int, list[Array]]  # by tensor, for each sample


class _Result(NamedTuple):
    variant: Hashable
    operands: list[list[Array]]
    values: Values


class Mixer:
    def __init__(self, measurement: Measurement, samples: Sequence[Sample]) -> None:
        self.measurement, self.model, self.samples = measurement, measurement.model, samples
        measured = {i for i in self.model.producers if self.model.root(i) in measurement.tallies}
        measured |= self.model.producers.keys() - self.model.constants
        self._tasks = [task for task in self.model.tasks if measured.intersection(task.operator.outputs)]
        self.twins = twins_of(measurement)
        self.movable = [op for op in self.twins if _is_quantized(measurement, self.model.tasks[op])]
        self._inputs = {index: [x.inputs[index] for x in samples] for index in self.model.trace.inputs}
        self._rounded = {
            index: [as_stored(x, self.model.operand(index)) for x in values]
            for index, values in self._inputs.items()
        }
        self._cuts: dict[Hashable, IsolatedOperator] = {}
        self._last: dict[int, _Result] = {}

    @property
    def unmoved_snr(self) -> float:
        """That of the model as it is."""
        return self.snr({i: [x.results[i] for x in self.samples] for i in self.measurement.scored})

    def snr(self, results: Mapping[int, Sequence[Array]]) -> float:
        """That of the worst output."""
        ratios = []
        for index in self.measurement.scored:
            pairs = [
                (x, sample.expected[index]) for x, sample in zip(results[index], self.samples, strict=True)
            ]
            if any(x.shape != expected.shape for x, expected in pairs):
                return -math.inf
            signal = sum(power(expected) for _, expected in pairs)
            ratios.append(decibels(signal, sum(squared_error(*pair) for pair in pairs)))
        return min(ratios)

    def run(self, moves: Moves, rounded: Collection[int] | None = None) -> Values:
        """Of the model's inputs and outputs, only those in `rounded` keep their codes. By default all do."""
        model, ends = self.model, {*self._inputs, *self.model.trace.graph.table.outputs}
        rounded = ends if rounded is None else ends.intersection(rounded)
        values = {i: (self._rounded if i in rounded else self._inputs)[i] for i in self._inputs}
        uncoded = self._inputs.keys() - rounded  # tensors whose values no longer lie on the model's codes
        recalibrated: dict[int, Spec] = {}
        for task in self._tasks:
            inputs, outputs, precision = task.operator.inputs, task.operator.outputs, moves.get(task.index)
            if is_conversion(task) and inputs[0] in uncoded:
                values[outputs[0]] = values[inputs[0]]
                uncoded.add(outputs[0])
                continue
            freed = self._freed_ranges(task, precision, recalibrated)
            if precision == "float32":
                values |= self._in_float(task, values)
            else:
                ranges = recalibrated if precision and self._fixes_range(task) else recalibrated | freed
                values |= self._in_codes(task, values, ranges, is_wide=bool(precision))
            recalibrated |= freed
            if precision or freed:
                uncoded.update(outputs)
        for index in rounded & uncoded:
            stored = recalibrated.get(index, model.operand(index))
            values[index] = [as_stored(x, stored) for x in values[index]]
        return values

    def takes_int16(self, op: int) -> bool:
        """Whether it has int8 activations, and can have int16 ones."""
        task = self.model.tasks[op]
        formats = new_formats(self.model, task, {}, is_wide=True)
        if formats.keys().isdisjoint(task.operator.outputs):
            return False
        if not all(fits_int32(self.model, i, x) for i, x in formats.items() if x.type == TensorType.INT64):
            return False
        try:
            IsolatedOperator(self.model, [task], self.measurement.options, formats=formats).allocate()
        except (PrepareError, UsageError):
            return False
        return True

    def _fixes_range(self, task: Task) -> bool:
        """Whether its output has a fixed range that it does not just hand on."""
        operands = map(self.model.operand, self.model.activations(task))
        return has_fixed_range(task.outputs[0].operand) and not any(map(has_fixed_range, operands))

    def _freed_ranges(
        self, task: Task, precision: Precision | None, earlier: Mapping[int, Spec]
    ) -> dict[int, Spec]:
        """A SOFTMAX that leaves int8 frees the range of its output, and of tensors that copy its codes."""
        outputs = [i for i in task.operator.outputs if has_fixed_range(self.model.operand(i))]
        if outputs and precision and self._fixes_range(task):
            span = Span(-1, 1) if precision == "int16" else self.measurement.tallies[outputs[0]].reference
            spec = calibrated(span)
        else:
            spec = next((earlier[i] for i in task.operator.inputs if i in earlier), None)
        return dict.fromkeys(outputs, spec) if spec else {}

    def _in_float(self, task: Task, values: Values) -> Values:
        twin, measurement = self.twins[task.index], self.measurement
        constants = {b: values[a] for b, a in twin.constants.items() if a in values}
        options = {**measurement.options, "floats": "fast"}  # the order of a float sum does not matter here

        def make(given: Mapping[int, Array]) -> IsolatedOperator:
            return IsolatedOperator(measurement.reference, twin.tasks, options, given)

        results = self._call(task, "float32", make, {b: values[a] for b, a in twin.inputs.items()}, constants)
        return {a: results[b] for b, a in twin.outputs.items()}

    def _in_codes(self, task: Task, values: Values, ranges: Mapping[int, Spec], is_wide: bool) -> Values:
        model, operands = self.model, [i for i in task.operator.inputs if i in values]
        inputs = {i: values[model.root(i) if is_wide else i] for i in operands if i not in model.constants}
        constants = {i: values[i] for i in operands if i in model.constants}
        formats = new_formats(model, task, ranges, is_wide)

        def make(given: Mapping[int, Array]) -> IsolatedOperator:
            pairs = self.twins[task.index].constants.items() if task.index in self.twins else ()
            unrounded = {a: self.measurement.reference.real(b) for b, a in pairs if a in formats}
            return IsolatedOperator(model, [task], self.measurement.options, {**unrounded, **given}, formats)

        variant = tuple(
            (i, x.type, x.quantization and x.quantization.scales.tobytes()) for i, x in formats.items()
        )
        return self._call(task, variant, make, inputs, constants)

    def _call(
        self,
        task: Task,
        variant: Hashable,
        make: Callable[[Mapping[int, Array]], IsolatedOperator],
        inputs: Values,
        constants: Values,
    ) -> Values:
        """An operator that is given what it was given last time is not run again."""
        operands, last = [*inputs.values(), *constants.values()], self._last.get(task.index)
        if last and last.variant == variant and list(map(id, last.operands)) == list(map(id, operands)):
            return last.values
        key = (
            task.index,
            variant,
            *((i, hashlib.sha256(x[0].tobytes()).digest()) for i, x in constants.items()),
        )
        if key not in self._cuts or self._cuts[key].has_state:
            self._cuts[key] = make({i: x[0] for i, x in constants.items()})
        runs = [self._cuts[key]({i: x[k] for i, x in inputs.items()}) for k in range(len(self.samples))]
        values = {index: [run[index] for run in runs] for index in runs[0]}
        self._last[task.index] = _Result(variant, operands, values)
        return values


def _is_quantized(measurement: Measurement, task: Task) -> bool:
    """Constants that are dequantized first count too, unless an operator with a row computes them."""
    model, tensors = measurement.model, [i for i in (*task.operator.inputs, *task.operator.outputs) if i >= 0]
    tensors += [
        model.root(i) for i in tensors if i in model.constants and model.root(i) not in measurement.tallies
    ]
    return any(is_real(x) and x.type != TensorType.FLOAT32 for x in map(model.operand, tensors))
