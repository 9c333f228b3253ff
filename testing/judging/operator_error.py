"""The error that one operator may make in each value, given exact operands.

A sum that cancels keeps the rounding errors of its terms, which can be as large as the result itself. So a
value's tolerance applies to the value, and also to the size of what it was computed from.
"""

from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from oneop.interpreter.interpreter import Interpreter
from oneop.schema.enums import Activation
from oneop.schema.errors import Error
from oneop.schema.values import Array
from oneop.testing.tracing.cutting import cut, why_inseparable
from oneop.testing.tracing.runs import Trace
from oneop.testing.values.comparing import NARROW_TOLERANCES, ErrorBounds, float_info, is_float, widened

from .contracts import Allowance, Contract

_COORDINATE_ERROR = 2**-22  # relative: two roundings in float32, on each side
_TERMS_SHARE = 0.1  # of the tolerance: by default, 8 float32 epsilons of the terms
_PERTURBATIONS = 8
_UNLIMITED_ERROR = 2.0**64


def plain_bounds(golden: Array, allowance: Allowance) -> ErrorBounds:
    """The part that depends on the value alone."""
    if not is_float(golden):
        return ErrorBounds(allowance.steps if golden.dtype.kind in "iu" else 0)
    tolerance, info = _tolerance(golden, allowance), float_info(golden)
    # Much hardware flushes float32's subnormal numbers to zero.
    underflow = max(min(float(info.tiny), 2.0**-126), float(info.smallest_subnormal)) if tolerance else 0
    rtol = tolerance + allowance.relative
    return ErrorBounds(
        underflow + allowance.absolute, rtol, allowance.ulps, saturates=True, signed_zeros=allowance.every_bit
    )


def operator_bounds(
    trace: Trace, op: int, contract: Contract, is_fused: bool = False, **options: Any
) -> dict[int, ErrorBounds]:
    """For each tensor that the operator wrote in the trace's last run. `options` are the interpreter's.

    One that `is_fused` with others may be reordered, so even a single addition gets the error of its terms.
    """
    task = trace.graph.tasks[op]
    indices = trace.dataflow.results([op])
    results = trace.tensors(indices)
    allowances = [contract.allowance_for(trace.model, task.operator, i) for i in indices]
    tolerances = list(map(_tolerance, results, allowances))
    errors: list[Any] = [0.0] * len(results)
    # No disturbance reaches weights that were unpacked once, so their reader stands in for that operator.
    writers = (trace.dataflow.writers.get(index) for index in task.operator.inputs)
    is_fused |= any(writer is not None and trace.graph.tasks[writer].is_folded for writer in writers)
    needs_operands = any(tolerances) and (is_fused or task.definition.float_error != "rounded once")
    if needs_operands and not (task.has_state or why_inseparable(trace, [op])):
        with suppress(Error), np.errstate(all="ignore"):  # changed operands may be ones that it refuses
            errors = _operand_errors(trace, op, tolerances, options)
    # A recurrent cell or a called subgraph may hold a function with an absolute error.
    has_state = task.has_state or op in trace.dataflow.shared_state
    is_absolute = task.definition.float_error == "absolute" or task.definition.calls or has_state
    bounds = {}
    for index, result, allowance, tolerance, error in zip(
        indices, results, allowances, tolerances, errors, strict=True
    ):
        plain = plain_bounds(result, allowance)
        finite = np.where(np.isfinite(error), error, 0)  # an overflow must excuse nothing
        bounds[index] = replace(
            plain, atol=plain.atol + finite + _TERMS_SHARE * tolerance * bool(is_absolute)
        )
    if task.definition.unwritten and not is_fused and (first := task.operator.outputs[0]) in bounds:
        is_free = task.definition.unwritten(task.plan, *trace.tensors(task.operator.outputs))
        bounds[first] = replace(bounds[first], atol=np.where(is_free, _UNLIMITED_ERROR, bounds[first].atol))
    return bounds


def _tolerance(result: Array, allowance: Allowance) -> float:
    if not (allowance.tolerance and is_float(result)):
        return 0
    return max(allowance.tolerance, NARROW_TOLERANCES.get(result.dtype.name, 0))


def _operand_errors(trace: Trace, op: int, tolerances: list[float], options: dict[str, Any]) -> list[Any]:
    task, slots = trace.graph.tasks[op], trace.graph.slots
    operands = {i: slots[i].operand for i in task.operator.inputs if i >= 0}
    floats = [i for i, operand in operands.items() if is_float(np.empty(0, operand.dtype))]
    is_float_sum = task.definition.is_sum and not any(x.quantization for x in operands.values())
    fed = floats if is_float_sum else [i for i, operand in operands.items() if operand.is_variable]
    piece = cut(trace, [op], fed=fed)
    inputs, results = piece.run_in(trace)
    if not any(map(is_float, inputs)):
        # A code times its scale may cancel the zero point times that scale.
        scales = (x.quantization for x in operands.values() if x.quantization)
        offset = max((float(np.abs(x.scales * x.zero_points).max(initial=0)) for x in scales), default=0.0)
        return [_TERMS_SHARE * tolerance * offset for tolerance in tolerances]
    (operator,) = piece.model.subgraphs[0].operators
    if is_float_sum and hasattr(operator.builtin_options, "fused_activation_function"):
        unclamped: dict[str, Any] = {"fused_activation_function": Activation.NONE}
        operator.builtin_options = replace(operator.builtin_options, **unclamped)  # type: ignore[type-var]
    interpreter = Interpreter(piece.model, **options)
    share = max(_TERMS_SHARE * tolerances[0], NARROW_TOLERANCES.get(results[0].dtype.name, 0))
    if is_float_sum:
        # It only adds and multiplies, so on its operands' magnitudes it sums its terms' magnitudes.
        (terms,) = interpreter.run(*(np.asarray(np.abs(x), x.dtype) if is_float(x) else x for x in inputs))
        return [share * np.abs(widened(terms))]
    if task.definition.float_error == "interpolated":
        # A rounded coordinate gives a little weight to a pixel that should have none.
        (nearby,) = interpreter.run(_largest_nearby(inputs[0]), *inputs[1:])
        return [(share + _COORDINATE_ERROR * max(inputs[0].shape[1:3])) * widened(nearby)]
    step = min(max(100 * max(tolerances), 2**-10), 2**-3)  # far above the rounding of the results
    responses = _responses(interpreter, inputs, results, step)
    return [tolerance * response for tolerance, response in zip(tolerances, responses, strict=True)]


def _largest_nearby(images: Array) -> Array:
    """For each pixel, the largest magnitude among it and its eight neighbours."""
    padded = np.pad(np.abs(images), [(0, 0), (1, 1), (1, 1), (0, 0)])
    height, width = images.shape[1:3]
    return reduce(np.maximum, (padded[:, y : y + height, x : x + width] for y, x in np.ndindex(3, 3)))


def _responses(
    interpreter: Interpreter, inputs: tuple[Array, ...], results: tuple[Array, ...], step: float
) -> list[Any]:
    """How far each float result moves, per unit of relative change in the float inputs.

    A jump, as in FLOOR or in the SOFTMAX of a masked row, is no error of rounding, and excuses nothing.
    """
    rng, responses = np.random.default_rng(0), list[Any]([0.0] * len(results))

    def gaps(directions: list[Array], size: float) -> list[Any]:
        pairs = zip(inputs, directions, strict=True)
        moved = interpreter.run(
            *(np.asarray(x * (1 + size * d), x.dtype) if is_float(x) else x for x, d in pairs)
        )
        return [
            np.abs(widened(a) - widened(b)) if is_float(b) and a.shape == b.shape else 0.0
            for a, b in zip(moved, results, strict=True)
        ]

    for _ in range(_PERTURBATIONS):
        directions = [rng.uniform(-1, 1, x.shape) for x in inputs]
        for k, (far, near) in enumerate(zip(gaps(directions, step), gaps(directions, step / 8), strict=True)):
            is_smooth = np.isfinite(far) & (near < far / 2)
            responses[k] = np.maximum(responses[k], np.where(is_smooth, far / step, 0))
    return responses
