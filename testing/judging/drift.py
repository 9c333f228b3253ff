"""Measures how far the errors that operators are allowed move a model's outputs."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from oneop.interpreter.engine.task import Task
from oneop.schema.errors import InvokeError, PrepareError
from oneop.schema.values import Array, integer_range
from oneop.testing.models.subgraphs import content_with_main
from oneop.testing.tracing.runs import Trace
from oneop.testing.values.comparing import Comparison, allowed_gaps, float_info, is_float, widened

from .contracts import Contract
from .operator_error import operator_bounds

_SAMPLES = 16
# A float is disturbed by this share of its allowance, which is still far more than a last bit.
_DISTURBED_SHARE = 1 / 4
_FLOAT_MARGIN, _INTEGER_MARGIN = 8, 2  # a sample is no bound, so only what is this far past it is wrong
# A float that is a whole number up to this size counts as exact, and is not disturbed.
_MAX_EXACT_WHOLE = 256

History = list[Sequence[Array]]  # the inputs of the runs that made the model's state, and of the current one


class Follower:
    """A trace that runs only when it is needed, and then catches up with a model's state."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self._history, self._done = trace, History(), 0

    def missed(self, history: History) -> History:
        """The runs that it has not been given yet. A model without state has a new history for each run."""
        done = self._done if history is self._history else 0
        self._history, self._done = history, len(history)
        return history[done:]

    def follow(self, history: History, *more_inputs: Array) -> Trace:
        for inputs in self.missed(history):
            self.trace.run([*inputs, *more_inputs])
        return self.trace


class Disturbance:
    """Runs a model with random errors in each operator's results."""

    def __init__(self, content: bytes, contract: Contract, has_state: bool, options: dict[str, Any]) -> None:
        self._content, self._contract, self._has_state, self._options = content, contract, has_state, options
        self._followers: dict[tuple[int, ...], Follower] = {}
        self._amplitudes: dict[int, Array] = {}  # by tensor
        self._before: dict[int, Array] = {}  # the model's outputs, before their own errors were added
        self._outputs: set[int] = set()
        self._rng = np.random.default_rng(0)

    def samples(self, clean: Trace, history: History) -> Iterator[Sequence[Array]]:
        """The outputs of disturbed runs. There are none if no operator may hand an error to another."""
        self._amplitudes = dict(self._allowed_errors(clean))
        outputs = clean.graph.table.outputs
        self._outputs = set(outputs)
        unfolded = list(_to_unfold(clean, self._amplitudes))
        constants = clean.tensors(task.operator.inputs[0] for task in unfolded)
        for number in range(_SAMPLES if self._amplitudes else 0):
            # Each sample's state drifts in its own way.
            key = (number if self._has_state else 0, *(task.index for task in unfolded))
            if key not in self._followers:
                content = _content_feeding(clean, unfolded) if unfolded else self._content
                self._followers[key] = Follower(Trace(content, after=self._disturb, **self._options))
            self._rng, self._before = np.random.default_rng(number), {}
            with suppress(PrepareError, InvokeError):  # an error may become an index that is out of range
                trace = self._followers[key].follow(history if self._has_state else list(history), *constants)
                yield [self._before.get(i, x) for i, x in zip(outputs, trace.tensors(outputs), strict=True)]

    def _allowed_errors(self, clean: Trace) -> Iterator[tuple[int, Array]]:
        for task in clean.graph.tasks:
            read = [i for i in clean.dataflow.results([task.index]) if clean.dataflow.readers[i]]
            if not read or (task.is_folded and not _is_arithmetic(task)):
                continue
            results = dict(zip(read, clean.tensors(read), strict=True))
            rounded = {index: _may_be_rounded(clean, task, result) for index, result in results.items()}
            if not any(mask.any() for mask in rounded.values()):
                continue
            bounds = operator_bounds(clean, task.index, self._contract, is_fused=True, **self._options)
            for index, result in results.items():
                share = _DISTURBED_SHARE if is_float(result) else 1
                if (amplitude := allowed_gaps(result, bounds[index]) * rounded[index] * share).any():
                    yield index, amplitude

    def _disturb(self, task: Task) -> None:
        for index, slot in zip(task.operator.outputs, task.outputs, strict=True):
            amplitude, array = self._amplitudes.get(index), slot.array
            if amplitude is None or array is None or amplitude.shape != array.shape:
                continue
            if index in self._outputs:
                self._before[index] = array.copy()
            values, noise = widened(array), amplitude * self._rng.uniform(-1, 1, array.shape)
            if array.dtype.kind == "c":
                values = values + noise + 1j * amplitude * self._rng.uniform(-1, 1, array.shape)
            elif is_float(array):
                top = float(float_info(array).max)
                values = np.where(np.isfinite(values), np.clip(values + noise, -top, top), values)
            else:
                values = np.clip(values + np.rint(noise), *integer_range(slot.operand.type))
            np.copyto(array, values, "unsafe")


def _is_arithmetic(task: Task) -> bool:
    """Of a folded operator: not if it only reads a shape, or unpacks weights."""
    if task.definition.shape_only or not task.inputs or task.inputs[0] is None:
        return False
    x = task.inputs[0].operand
    return not (x.is_sparse or x.packed) and (x.type == task.outputs[0].operand.type or _has_offset(task))


def _has_offset(task: Task) -> bool:
    """Whether it reads only codes, and subtracts a zero point from some."""
    scales = [x.operand.quantization for x in task.sources]
    return all(scales) and any(x.zero_points.any() for x in scales if x)


def _to_unfold(trace: Trace, disturbed: Collection[int]) -> Iterator[Task]:
    """The folded operators that must be fed an operand, so that all those with `disturbed` results run."""
    running: set[int] = set()  # the results of those, and of the folded operators after them
    for task in (x for x in trace.graph.tasks if x.is_folded and not x.definition.shape_only):
        if running.isdisjoint(task.operator.inputs):
            if not any(index in disturbed for index in task.operator.outputs):
                continue
            yield task
        running.update(task.operator.outputs)


def _content_feeding(trace: Trace, tasks: Sequence[Task]) -> bytes:
    """The model, with a further input in place of the first operand of each of these operators."""
    main = trace.graph.table
    tensors, operators, inputs = list(main.tensors), list(main.operators), list(main.inputs)
    for task in tasks:
        first, *others = task.operator.inputs
        inputs.append(len(tensors))
        tensors.append(replace(tensors[first], buffer=0, shape=list(trace.graph.slots[first].operand.shape)))
        operators[task.index] = replace(task.operator, inputs=[inputs[-1], *others])
    return content_with_main(trace.model, replace(main, tensors=tensors, operators=operators, inputs=inputs))


def _may_be_rounded(trace: Trace, task: Task, result: Array) -> Array:
    """Copies and small whole numbers are exact. Disturbed, the 1 of a mask would excuse anything after it."""
    if result.dtype.kind == "c" or not is_float(result):
        return np.full(result.shape, result.dtype.kind in "iuc")
    with np.errstate(all="ignore"):
        values = widened(result)
        rounded = np.isfinite(values) & ((values != np.rint(values)) | (np.abs(values) > _MAX_EXACT_WHOLE))
    if _has_offset(task):  # a 0 may be the difference of two rounded products
        rounded |= values == 0
    for operand in () if task.definition.is_sum else trace.operands(task):
        if operand is not None and operand.dtype == result.dtype:
            rounded &= ~np.isin(values, widened(operand))
    return np.asarray(rounded)


def drift_allowance(sample: Array, clean: Array) -> Array | float:
    """How far a value may be off if it moved from `clean` to `sample` for an honest reason."""
    if (sample.dtype, sample.shape) != (clean.dtype, clean.shape):
        return 0.0
    gaps = Comparison(sample, clean).gaps
    with np.errstate(over="ignore"):
        gaps = gaps * (_FLOAT_MARGIN if is_float(clean) else _INTEGER_MARGIN)
    return np.where(np.isfinite(gaps), gaps, 0)
