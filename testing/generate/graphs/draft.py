"""A graph as it grows. Every tensor holds the values that it has in the finished model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key
from oneop.schema.builder import Wire
from oneop.schema.spec import Spec
from oneop.schema.values import Array, Shape
from oneop.testing.building.graph_builder import GraphBuilder
from oneop.testing.building.operands import definition_for
from oneop.testing.generate.search.draw import UnsuitableError
from oneop.testing.generate.search.features import described
from oneop.testing.generate.search.pins import Allowed
from oneop.testing.generate.search.registry import is_defined

from .evaluation import Evaluation, result_range, with_own_drift
from .generated import GeneratedGraph
from .values import Value, is_lively, with_range

_MOST_VALUES = 4000  # in a result, unless an operand is larger
_MOST_RESULTS = 6
_MOST_AXES = 5


@dataclass(frozen=True, eq=False)
class Step:
    op: Key
    operands: tuple[Value | None, ...]
    options: dict[str, Any]
    results: tuple[Value, ...]


class Draft:
    """`ops` are the operators that it may hold, and `pins` bound each operator that has the feature."""

    def __init__(
        self, random: Random, rounding: RoundingChoice, ops: Collection[Key], pins: Mapping[str, Allowed]
    ) -> None:
        self.random, self.rng = random, np.random.default_rng(random.getrandbits(32))
        self.rounding, self.ops, self.pins = rounding, ops, pins
        self.most_values = _MOST_VALUES
        self.steps: list[Step] = []
        self.exposed: list[Value] = []  # outputs, though they may also be read
        self.labels: list[tuple[str, str, list[Step]]] = []  # features that the structure does not show

    def input(self, like: Spec, shape: Shape) -> Value:
        """A new one, of `like`'s type. It joins the graph once an operator reads it."""
        real = self.rng.normal(0, self.random.choice((0.5, 1, 1, 2)), shape)
        if self.random.random() < 0.1:  # as an image is, and as LOG and RSQRT need
            real = np.abs(real) + 0.1
        if like.quantization:
            spec = with_range(like.type, real.min(), real.max())[shape]
            return Value(spec, spec.encode(real))
        kind = like.dtype.kind
        array = real > real.mean() if kind == "b" else real if kind == "f" else np.round(real * 8)
        array = np.asarray(np.abs(array) if kind == "u" else array, like.dtype)
        # A value on a tie would round another way in a backend that multiplies by a reciprocal.
        return with_own_drift(Value(Spec(like.type, shape), array), 0, self.rng)

    @property
    def values(self) -> list[Value]:
        return list(dict.fromkeys(x for step in self.steps for x in (*step.operands, *step.results) if x))

    @property
    def activations(self) -> list[Value]:
        """The tensors that depend on an input."""
        found: dict[Value, None] = {}
        for step in self.steps:
            read = [x for x in step.operands if x and (x in found or not (x.is_constant or self.producer(x)))]
            found |= dict.fromkeys((*read, *step.results) if read else ())
        return list(found)

    def producer(self, x: Value | None) -> Step | None:
        return next((step for step in reversed(self.steps) if x in step.results), None)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Takes back all that the block added if it turns out unsuitable."""
        sizes = len(self.steps), len(self.exposed), len(self.labels)
        try:
            yield
        except UnsuitableError:
            del self.steps[sizes[0] :], self.exposed[sizes[1] :], self.labels[sizes[2] :]
            raise

    def add(
        self, op: Key, operands: Sequence[Value | None], options: Mapping[str, Any], calibrate: bool = False
    ) -> Step:
        """With `calibrate`, the quantized `output` among the options gets the range of its values."""
        if op not in self.ops or not self._meets_pins(op, operands, options):
            raise UnsuitableError
        options = dict(options)
        if calibrate:
            type = options["output"].type
            low, high = result_range(op, operands, options, type, self.rounding)
            # A range that just fits would do the work of a RELU that a rewrite has lost.
            low = min(low, -high * self.random.choice((0, 0.3, 1)))
            options["output"] = with_range(type, low, high * self.random.choice((1, 1, 1.3)))
        evaluation = Evaluation(op, operands, options, self.rounding)
        most = max([self.most_values, *(x.array.size for x in operands if x)])
        if not 0 < len(evaluation.results) <= _MOST_RESULTS or not all(
            y.array.size <= most and y.rank <= _MOST_AXES and is_lively(y) for y in evaluation.results
        ):
            raise UnsuitableError
        if not is_defined(
            op, evaluation.results[0].spec, (x.holding_values if x else None for x in operands)
        ):
            raise UnsuitableError
        self.steps.append(Step(op, tuple(operands), options, tuple(evaluation.with_drift(self.rng))))
        return self.steps[-1]

    def _meets_pins(self, op: Key, operands: Sequence[Value | None], options: Mapping[str, Any]) -> bool:
        if not self.pins:
            return True
        features = described(op, [x and x.spec for x in operands], options, {})
        return all(features[name] in allowed for name, allowed in self.pins.items() if name in features)

    def finish(self) -> GeneratedGraph:
        """Results that nothing reads are outputs too."""
        steps = self._in_another_order() if self.random.random() < 0.25 else self.steps
        read = {x for step in steps for x in step.operands}
        outputs = [y for step in steps for y in step.results if y not in read or y in self.exposed]
        if self.random.random() < 0.3:
            self.random.shuffle(outputs)
        builder = GraphBuilder(rounding=self.rounding)
        wires: dict[Any, Wire] = {}
        inputs: list[Array] = []

        def wired(x: Value, step: Step) -> Wire | Spec:
            key: Any = x
            if x.is_constant and x.array.dtype.kind == "i" and not x.spec.quantization:
                definition = definition_for(step.op, step.options)
                if definition and definition.complete:  # the builder derives a bias's scales
                    return x.holding_values
                key = x.array.dtype, x.shape, x.array.tobytes()  # converters store equal indices once
            if key not in wires and x.is_constant:
                wires[key] = builder.constant(f"constant_{len(wires)}", x.holding_values)
            elif key not in wires:
                wires[key] = builder.input(f"input_{len(inputs)}", x.spec)
                inputs.append(x.array)
            return wires[key]

        for step in steps:
            results = builder.op(step.op, *(x and wired(x, step) for x in step.operands), **step.options)
            wires.update(zip(step.results, results if isinstance(results, tuple) else [results], strict=True))
        if not inputs:
            raise UnsuitableError
        builder.output(*(wires[y] for y in outputs))
        places = {step: place for place, step in enumerate(steps)}
        labels = tuple((name, value, {places[step] for step in part}) for name, value, part in self.labels)
        return GeneratedGraph(builder.to_bytes(), tuple(inputs), labels)

    def _in_another_order(self) -> list[Step]:
        """Lifetimes in the arena, and which reader a rewrite meets first, depend on the order."""
        depths: dict[Value | None, float] = {}
        for step in self.steps:
            depth = max(depths.get(x, 0) for x in step.operands) + 0.01 + self.random.random()
            depths |= dict.fromkeys(step.results, depth)
        return sorted(self.steps, key=lambda step: depths[step.results[0]])
