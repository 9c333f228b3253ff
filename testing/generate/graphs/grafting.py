"""Puts an operator from a one-op generator onto a tensor of a graph."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from random import Random
from typing import Any

from oneop.kernels.registry import Key
from oneop.schema.enums import Op, TensorType
from oneop.schema.spec import Spec
from oneop.testing.generate.search.choosers import Chooser
from oneop.testing.generate.search.draw import Recipe, UnsuitableError
from oneop.testing.generate.search.fitting import Request, drawn
from oneop.testing.generate.search.pins import Allowed
from oneop.testing.generate.search.registry import Form, generated_forms, generators_of

from .draft import Draft, Step
from .values import Value

_DRAWS = 5  # of an operator, before it counts as unfit for a tensor
_MOST_VALUES = 20_000  # that a generator may draw, beside a few times those of the given tensor
# One operator's corner cases are for `check`. Here they would only hide the faults between operators.
_PLAIN = {
    "values": "random",
    "fed_indices": False,
    "wide_values": False,
    "lowest_weight": False,
    "pot_scale_int16": False,
    "far_outliers": False,
    "int16_zero_points": False,
    "magnitude": 4.0,
    "scales": "near",
}
_BIASES = {TensorType.FLOAT32: TensorType.FLOAT32, TensorType.INT16: TensorType.INT64}


@cache
def forms() -> frozenset[Form]:
    return frozenset(generated_forms())


def draw(draft: Draft, op: Key, x: Value | Spec, wanted: Mapping[str, Allowed] = {}) -> Recipe:
    """A recipe for this tensor, or for a tensor of this type that the generator invents."""
    random, given = draft.random, x.holding_values if isinstance(x, Value) else None
    type = x.spec.type if isinstance(x, Value) else x.type
    if op not in draft.ops or (op, type) not in forms():
        raise UnsuitableError
    # Axes of equal sizes let a rewrite mix them up and still give a valid graph.
    sizes = (*given.shape[-1:] * 3, *given.shape[1:]) if given else ()
    held = _PLAIN | {
        "weights": str(TensorType.INT8 if type == TensorType.INT16 else type),
        "channels": random.choice((*sizes, 3, 4, 8, 16, random.randint(1, 20))),
    }
    if random.random() < 0.4:
        held["activation"] = "NONE"
    if random.random() < 0.8:
        held["constant_weights"] = True
    if op == Op.DEPTHWISE_CONV_2D:  # converters always give it a bias, and XNNPACK crashes without one
        held["bias"] = str(_BIASES.get(type, TensorType.INT32))
    budget = _MOST_VALUES + 8 * x.array.size if isinstance(x, Value) else _MOST_VALUES // 8
    request = Request(op, type, {**wanted, **draft.pins}, held, max_values=budget, given=given)
    return drawn(generators_of((op, type)), Chooser(random), request)[0]


def graft(draft: Draft, op: Key, x: Value | Spec, wanted: Mapping[str, Allowed] = {}) -> Step:
    """`wanted` are features, as pins give them."""
    for _ in range(_DRAWS):
        with suppress(UnsuitableError), draft.attempt():
            return _attached(draft, draw(draft, op, x, wanted), x)
    raise UnsuitableError


def _attached(draft: Draft, recipe: Recipe, x: Value | Spec) -> Step:
    fed = iter(recipe.inputs)
    specs = [each if each is None or isinstance(each, Spec) else Spec.of(each) for each in recipe.operands]
    if any(spec and spec.is_variable for spec in specs):
        raise UnsuitableError
    invented: list[Value | None] = [
        (Value(spec, spec.encode(next(fed))) if spec.values is None else Value.constant(spec))
        if spec
        else None
        for spec in specs
    ]
    if isinstance(x, Spec):
        fitting = [y for y in invented if y and not y.is_constant and y.spec.type == x.type]
    else:
        fitting = sorted((y for y in invented if y and x.has_form(y.spec)), key=lambda y: y.is_constant)
    if not fitting:
        raise UnsuitableError
    main = fitting[0]
    if isinstance(x, Spec):
        x = draft.input(main.spec, main.shape)
    options, output = dict(recipe.options), recipe.options.get("output")
    is_free = rescales((recipe.op, x.spec.type))
    operands = [x if y is main else _beside(draft, x, y, is_free) if y else None for y in invented]
    scales = output.quantization if isinstance(output, Spec) else None
    if scales and not is_free and scales == main.spec.quantization:
        del options["output"]
    return draft.add(recipe.op, operands, options, calibrate=is_free and scales is not None)


def _beside(draft: Draft, x: Value, invented: Value, is_free: bool) -> Value:
    """What becomes of an operand that the generator invented: often, a tensor that the graph has."""
    spec, random = invented.spec, draft.random
    if spec.type not in (x.spec.type, TensorType.BOOL) or not (
        x.spec.quantization or spec.dtype.kind in "fb"
    ):
        # Only the generator knows which indices are valid, and a constant lets prepare tell the shape.
        return replace(invented, is_constant=True)
    if spec.quantization and not spec.quantization.per_tensor:
        return replace(invented, is_constant=True)
    is_tied = bool(spec.quantization) and not is_free
    if invented.is_constant and spec.quantization and is_free:  # a bias may rest on its scales
        return invented
    pool = [y for y in draft.values if y.is_constant] if invented.is_constant else [x, *draft.activations]
    known = [y for y in dict.fromkeys(pool) if y.has_form(spec)]
    if known and random.random() < (0.3 if invented.is_constant else 0.7):
        others = [y for y in known if y is not x]
        y = random.choice(others if others and random.random() < 0.8 else known)
        return with_scale_of(draft, x, y) if is_tied else y
    return replace(invented, spec=replace(spec, quantization=x.spec.quantization)) if is_tied else invented


def with_scale_of(draft: Draft, x: Value, y: Value) -> Value:
    """`y`, requantized as converters do for an operator that only moves codes."""
    if y.spec.quantization == x.spec.quantization:
        return y
    spec = Spec(x.spec.type, None, x.spec.quantization)
    if y.is_constant:
        return Value.constant(spec[y.shape].constant(y.real))
    return draft.add(Op.QUANTIZE, [y], {"output": spec}).results[0]


@cache
def rescales(form: Form) -> bool:
    """Whether the operator's generator gives its output a scale of its own."""
    chooser = Chooser(Random(0))
    for _ in range(12):
        with suppress(UnsuitableError):
            recipe = drawn(generators_of(form), chooser, Request(*form, max_values=_MOST_VALUES))[0]
            output: Any = recipe.options.get("output")
            scales = [x.quantization for x in recipe.operands if isinstance(x, Spec)]
            if isinstance(output, Spec) and output.quantization and output.quantization not in scales:
                return True
    return False


@cache
def siblings(form: Form) -> list[Key]:
    """The other operators that share a generator with this one, and so take the same operands."""
    own = set(generators_of(form))
    return [
        op
        for op, type in generated_forms()
        if type == form[1] and op != form[0] and own & set(generators_of((op, type)))
    ]
