"""Runs each operator as it joins a graph, to calibrate its output and to see that the result is stable."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oneop.interpreter.interpreter import BuiltTables, Interpreter
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key
from oneop.schema.enums import TensorType
from oneop.schema.errors import Error
from oneop.schema.spec import FREE
from oneop.schema.values import Array, integer_range
from oneop.testing.building.graph_builder import GraphBuilder
from oneop.testing.generate.search.draw import UnsuitableError

from .values import Value, with_range

_DRIFT = 4e-6  # of each float operator, relative to its result: a few times what fast kernels have
_MOST_DRIFT = 40 * _DRIFT
_CALIBRATION_RUNS = 4
_ENOUGH_CODES = 12  # to tell a result's range


class Evaluation:
    """One operator on the reference target. Raises `UnsuitableError` if it is refused."""

    def __init__(
        self, op: Key, operands: Sequence[Value | None], options: Mapping[str, Any], rounding: RoundingChoice
    ) -> None:
        self._fed = [x for x in operands if x and not x.is_constant]
        builder = GraphBuilder(rounding=rounding)
        specs = [x and (x.holding_values if x.is_constant else x.spec) for x in operands]
        try:
            wires = builder.op(op, *specs, **options)
            wires = wires if isinstance(wires, tuple) else (wires,)
            builder.output(*wires)
            self._run = Interpreter(
                model_content=BuiltTables(builder._model),
                target="reference",
                rounding=rounding,
                floats="exact",
            ).run
            arrays = self._run(*(x.array for x in self._fed))
        except Error as error:
            raise UnsuitableError(str(error)) from error
        if any(wire.spec.signature is None or FREE in wire.spec.signature for wire in wires):
            raise UnsuitableError("only running tells the shape of its result")
        if not all(array.size for array in arrays):
            raise UnsuitableError("its result is empty")
        self.results = [Value(wire.spec, array) for wire, array in zip(wires, arrays, strict=True)]

    def with_drift(self, rng: np.random.Generator) -> list[Value]:
        """The results, unless the operands' drift moves one far, as it does beside a pole or a step."""
        moved: list[Any] = [0] * len(self.results)
        for sign in (1, -1) if any(x.drift is not None for x in self._fed) else ():
            try:
                arrays = self._run(*(_drifted(x, sign) for x in self._fed))
            except Error as error:
                raise UnsuitableError(str(error)) from error
            for k, (y, array) in enumerate(zip(self.results, arrays, strict=True)):
                moved[k] = sign * (array.astype(np.float64) - y.array)
                limit = _MOST_DRIFT * _magnitudes(y.array) if y.array.dtype == np.float32 else 0
                if not (np.abs(moved[k]) <= limit).all():
                    raise UnsuitableError("last bits would change its result")
        return [with_own_drift(y, error, rng) for y, error in zip(self.results, moved, strict=True)]


def _drifted(x: Value, sign: int) -> Array:
    return x.array if x.drift is None else np.asarray(x.array + sign * x.drift, x.array.dtype)


def _magnitudes(array: Array) -> Array:
    """A value near 0 may be a sum of typical ones, and have their error."""
    sizes = np.abs(array)
    return np.asarray(sizes + sizes.mean())


def with_own_drift(y: Value, inherited: Array | float, rng: np.random.Generator) -> Value:
    if y.array.dtype != np.float32:
        return y
    own = np.copysign(_DRIFT * _magnitudes(y.array), rng.random(y.shape) - 0.5)
    return Value(y.spec, y.array, drift=inherited + own)


def result_range(
    op: Key,
    operands: Sequence[Value | None],
    options: Mapping[str, Any],
    type: TensorType,
    rounding: RoundingChoice,
) -> tuple[float, float]:
    """The real range of a quantized result, found by widening or narrowing a guess."""
    first, last = integer_range(type)
    reach = 4 * max(float(np.abs(x.real).max()) for x in operands if x and not x.is_constant)
    for _ in range(_CALIBRATION_RUNS):
        output = with_range(type, -reach, reach)
        (y,) = Evaluation(op, operands, {**options, "output": output}, rounding).results
        least, most, real = int(y.array.min()), int(y.array.max()), y.real
        if least <= first + 1 or most >= last - 1:
            reach *= 6
        elif (largest := float(np.abs(real).max())) < 2 * reach * _ENOUGH_CODES / (last - first):
            reach = 2 * largest + 4 * reach / (last - first)
        else:
            return float(real.min()), float(real.max())
    raise UnsuitableError("its result has no useful range")
