"""What a pattern is written with. At one of its steps the writer may depart from it: a near miss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from oneop.kernels.registry import Key, key_of
from oneop.schema.enums import Op, TensorType
from oneop.schema.spec import Spec, f16
from oneop.schema.values import Array, Shape
from oneop.testing.building.options import has_option
from oneop.testing.generate.search.draw import UnsuitableError
from oneop.testing.generate.search.features import GROUPS

from .chains import Chains
from .draft import Draft, Step
from .grafting import forms, graft, rescales, siblings, with_scale_of
from .values import Value, with_range

T = TypeVar("T")
Miss = tuple[int, str]  # a step of a pattern, and one of `MISSES`
AFTER_A_STEP = ("another reader", "also an output", "operator between")
MISSES = (
    "another operator",
    "another operand",
    "swapped operands",
    "another constant",
    "computed constant",
    "fused activation",
    *AFTER_A_STEP,
)
_OTHER_NUMBER_SHARE = 0.2  # of a pattern's numbers, beside its one near miss
_ACTIVATIONS = ("RELU", "RELU6", "RELU_N1_TO_1")


@dataclass(frozen=True)
class Pattern:
    name: str
    write: Callable[["Writer", Value], Value]
    ranks: Sequence[int]  # of the tensors that it can start from
    weight: float


PATTERNS: list[Pattern] = []


def pattern(*ranks: int, weight: float = 1) -> Callable[[Callable[["Writer", Value], Value]], Pattern]:
    """Registers `function(writer, x)`, which gives the tensor that the graph goes on from."""

    def register(write: Callable[["Writer", Value], Value]) -> Pattern:
        PATTERNS.append(Pattern(write.__name__, write, ranks or (1, 2, 3, 4, 5), weight))
        return PATTERNS[-1]

    return register


class Writer:
    """Each method raises `UnsuitableError` if its operator does not fit, which ends the pattern."""

    def __init__(self, draft: Draft, chains: Chains, miss: Miss | None = None) -> None:
        self.draft, self._chains, self._miss = draft, chains, miss
        self._position = 0
        self.offered: list[Miss] = []  # those that the steps so far allow

    # Choices

    def choice(self, *choices: T) -> T:
        self.require(bool(choices))
        return self.draft.random.choice(choices)

    def either(self, *ways: Callable[[], Any]) -> Any:
        """What one of these gives. The others are not written."""
        return self.choice(*ways)()

    def after(self, x: Value, *ways: Callable[["Writer", Value], Value]) -> Value:
        return self.choice(*ways)(self, x)

    def chance(self, share: float = 0.5) -> bool:
        return self.draft.random.random() < share

    def require(self, condition: bool) -> None:
        if not condition:
            raise UnsuitableError

    def one_of(self, x: Value, names: str) -> Key:
        """One of these operators that the graph may hold and that takes `x`."""
        ops = map(key_of, names.split())
        return self.choice(*(op for op in ops if op in self.draft.ops and (op, x.spec.type) in forms()))

    def permutation(self, x: Value) -> list[int]:
        """Often one that keeps the shape, so that a rewrite that loses it still gives a valid graph."""
        orders = [self.draft.random.sample(range(x.rank), x.rank) for _ in range(8)]
        alike = [
            each for each in orders if each != sorted(each) and tuple(x.shape[k] for k in each) == x.shape
        ]
        return alike[0] if alike and self.chance(0.4) else orders[0]

    def floats(self, shape: Shape, signed: bool = True) -> Array:
        """Well away from 0, as a scale or a divisor must be."""
        signs = self.draft.rng.choice((1, 1, -1) if signed else (1,), shape)
        return np.asarray(signs * 2 ** self.draft.rng.uniform(-1.5, 1.5, shape), np.float32)

    def broadcast_shape(self, x: Value) -> Shape:
        """Mostly a scalar's or a row's, which rewrites fold, but also those that they must leave alone."""
        axis = self.choice(*range(x.rank), -1)
        along = tuple(size if k == axis else 1 for k, size in enumerate(x.shape))
        row = x.shape[-1:]
        return self.choice((), (1,), row, row, row, (1,) * (x.rank - 1) + row, along, along[axis:], x.shape)

    def constant_for(self, x: Value, signed: bool = True) -> Array:
        return self.floats(self.broadcast_shape(x), signed)

    def other(self, x: Value, shape: Shape | None = None) -> Value:
        """Another tensor like `x`: one that the graph has, or a new input."""
        spec = x.spec[x.shape if shape is None else shape]
        known = [y for y in self.draft.activations if y is not x and y.has_form(spec)]
        return self.choice(*known) if known and self.chance(0.6) else self.draft.input(spec, spec.shape)

    # Operators

    def op(self, names: str, *operands: Any, **options: Any) -> Value:
        """One of the named operators, on tensors and constants. Floats get the type of the tensors."""
        return self.results(names, *operands, **options)[0]

    def results(self, names: str, *operands: Any, **options: Any) -> Sequence[Value]:
        """As `op`, for an operator with several."""
        tensors = [y for y in operands if isinstance(y, Value)]
        x = next((y for y in tensors if y.spec.type != TensorType.BOOL), tensors[0])
        return self.write(self.one_of(x, names), x, list(operands), options)

    def write(self, op: Key, x: Value, given: list[Any], options: dict[str, Any]) -> Sequence[Value]:
        """`x` is the operand whose type picks the kernel."""
        self.require((op, x.spec.type) in forms())
        self._chains.common.add(op)
        tensors = [k for k, y in enumerate(given) if isinstance(y, Value) and not y.is_constant]
        reals = [k for k, y in enumerate(given) if _is_real(y) or (len(given) == 2 and _is_like(y, x))]
        if self._misses("another operator", bool(siblings((op, x.spec.type)))):
            op = self.choice(*siblings((op, x.spec.type)))
        if self._misses("another operand", len(tensors) > 1):
            position = self.choice(*tensors)
            given[position] = self.other(given[position])
        if self._misses("swapped operands", len(tensors) + len(reals) == len(given) == 2):
            given.reverse()
        if self._misses("another constant", bool(reals)):
            position = self.choice(*reals)
            given[position] = self.floats(self.broadcast_shape(x), signed=self.chance(0.3))
        for position in reals:
            if isinstance(given[position], float) and self.chance(_OTHER_NUMBER_SHARE):
                given[position] *= self.choice(0.5, 0.8, 1.5)
        if self._misses(
            "fused activation", has_option(op, "fused_activation_function") and op != Op.CONCATENATION
        ):
            options["activation"] = self.choice(*_ACTIVATIONS)
        return self._after(self._add(op, x, given, options))

    def layer(self, names: str, x: Value, **features: Any) -> Value:
        """One of the named operators from its generator, with these features."""
        wanted = {name: (value,) for group, value in features.items() for name in GROUPS.get(group, [group])}
        op = self.one_of(x, names)
        self._chains.common.add(op)
        return self._after(graft(self.draft, op, x, wanted))[0]

    def any(self, x: Value, names: str = "", keeps_shape: bool = False) -> Value:
        """Of the named operators, or of all, the one that has followed `x`'s producer least."""

        def accepts(step: Step) -> bool:
            y = step.results[0]
            return y.rank > 0 and y.has_form(x.spec if keeps_shape else x.spec[y.shape])

        return self._chains.extend(self.draft, x, list(map(key_of, names.split())), accepts).results[0]

    def again(self, step: Step, operands: Sequence[Value | None], **options: Any) -> Value:
        """The step's operator once more, on these operands and with some options changed."""
        options = step.options | options
        output, type = (
            options.get("output"),
            next(x for x in step.operands if x and not x.is_constant).spec.type,
        )
        calibrate = isinstance(output, Spec) and bool(output.quantization) and rescales((step.op, type))
        return self.draft.add(step.op, operands, options, calibrate and self.chance()).results[0]

    def _add(self, op: Key, x: Value, given: list[Any], options: dict[str, Any]) -> Step:
        is_free = rescales((op, x.spec.type))
        is_tied = bool(x.spec.quantization) and not is_free
        operands = [None if y is None else self._operand(y, x, is_tied) for y in given]
        calibrate = is_free and "output" not in options
        if calibrate:
            options["output"] = Spec(x.spec.type if x.spec.quantization else TensorType.INT8)
        return self.draft.add(op, operands, options, calibrate)

    def _operand(self, y: Any, x: Value, is_tied: bool) -> Value:
        if _is_real(y):
            self.require(x.spec.type != TensorType.BOOL)
            real = np.asarray(y, np.float32)
            spec = (
                with_range(x.spec.type, real.min(), real.max()) if x.spec.quantization else Spec(x.spec.type)
            )
            is_whole = spec.dtype.kind != "f" and not spec.quantization
            y = Value.constant(spec[real.shape].constant(np.ceil(np.abs(real)) if is_whole else real))
        elif not isinstance(y, Value):
            y = Value.constant(Spec.of(y))
        return with_scale_of(self.draft, x, y) if is_tied and y.spec.quantization else y

    # Near misses

    def _misses(self, kind: str, is_possible: bool = True) -> bool:
        if is_possible:
            self.offered.append((self._position, kind))
        return is_possible and self._miss == (self._position, kind)

    def _after(self, step: Step) -> Sequence[Value]:
        constants = [x for x in step.operands if x and x.is_constant and _can_be_computed(x)]
        if self._misses("computed constant", bool(constants)):
            step = self._with_computed(step, constants[0])
        first, *rest = step.results
        self.require(first.rank > 0)
        if self._misses("another reader"):
            self._chains.extend(self.draft, first)
        if self._misses("also an output"):
            self.draft.exposed.append(first)
        if self._misses("operator between"):
            first = self.any(first, keeps_shape=True)
        self._position += 1
        return first, *rest

    def _with_computed(self, step: Step, constant: Value) -> Step:
        """The last step again, with a constant that an operator gives, as in a float16 model."""
        if constant.rank < 2 or (not constant.spec.quantization and self.chance()):
            op, stored = Op.DEQUANTIZE, [f16[constant.shape].constant(constant.array)]
        else:
            turned = constant.spec[constant.shape[::-1]].constant(constant.array.T)
            op, stored = Op.TRANSPOSE, [turned, Spec.of([*range(constant.rank)][::-1])]
        with self.draft.attempt():
            (computed,) = self.draft.add(op, list(map(Value.constant, stored)), {}).results
            operands = [computed if x is constant else x for x in step.operands]
            changed = self.draft.add(step.op, operands, step.options)
        self.draft.steps.remove(step)
        return changed


def _can_be_computed(constant: Value) -> bool:
    if quantization := constant.spec.quantization:
        return quantization.per_tensor and constant.rank > 1
    return constant.spec.type == TensorType.FLOAT32


def _is_like(operand: Any, x: Value) -> bool:
    return isinstance(operand, Value) and operand.is_constant and operand.spec.type == x.spec.type


def _is_real(operand: Any) -> bool:
    return isinstance(operand, float) or (isinstance(operand, np.ndarray) and operand.dtype.kind == "f")
