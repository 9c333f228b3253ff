"""Each operator's example, as it is and with each operand in other types, against the LiteRT wheel."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from oracle import assert_same, litert, needs_followed_build

import oneop
from oneop import SingleOpModel, f16, f32, f64, i8, i16, i32, i64, u8, u32
from oneop.cli.reference.entries import all_operators, entry_for
from oneop.kernels import registry
from oneop.schema.spec import Spec
from oneop.testing.backends.backend import BackendError, DeclinedError
from oneop.testing.backends.native import shared_backend
from oneop.testing.building.operands import definition_for, in_order

pytest.importorskip("ai_edge_litert", reason="LiteRT is not installed")
pytestmark = needs_followed_build("take other types")

TYPES = f64, f16, i64, i32, i16, u32
NAMES = {name: getattr(oneop, name) for name in oneop.__all__}
OPERATORS = pytest.mark.parametrize("op", all_operators(), ids=str)


def examples(op):
    """The operands and the options of each form's example."""
    entry = entry_for(op)
    for text in filter(None, (form.example for form in (entry, *entry.other_forms))):
        arguments, keywords = eval(f"(lambda *a, **k: (a, k)){text.removeprefix('SingleOpModel')}", NAMES)
        operands, options = in_order(op, arguments[1:], keywords)
        yield [x if x is None or isinstance(x, Spec) else Spec.of(x) for x in operands], options


def is_fed(spec):
    return spec is not None and spec.values is None and not spec.is_variable


def values_for(spec):
    """Integers are 1, which is an index, a count and a divisor for every example."""
    if spec.values is not None:
        return spec.encode(spec.values)
    if spec.dtype.hasobject:
        return np.full(spec.shape, b"a b c", object)
    varied = np.arange(np.prod(spec.shape, dtype=int)).reshape(spec.shape) * 7 % 5 + 1
    return (varied if spec.dtype.kind in "fV" else np.ones(spec.shape)).astype(spec.dtype)


def retyped(spec, t):
    values = None if spec.values is None else values_for(spec).astype(t.dtype)
    return replace(
        spec, type=t.type, values=values, quantization=spec.quantization if t.dtype.kind in "iu" else None
    )


def outputs_of_both(op, operands, options):
    """oneop's and LiteRT's; None if oneop refuses. LiteRT runs in a process of its own, as it may abort."""
    inputs = [values_for(x) for x in operands if is_fed(x)]
    try:
        model = SingleOpModel(op, *operands, **options)
        ours = model.interpreter.run(*inputs)
    except oneop.Error:
        return None
    return ours, shared_backend("litert").open(model.to_bytes())(inputs)


@cache
def runnable_examples(op):
    """Those that need no other operator, and where oneop does not leave LiteRT on purpose."""
    if op == "TFLite_Detection_PostProcess":  # LiteRT leaves slots unwritten
        return []
    found = []
    for operands, options in examples(op):
        if "handle" not in registry.definition(op).signature.positions:
            with suppress(DeclinedError, AssertionError):
                if both := outputs_of_both(op, operands, options):
                    assert_same(*both, tolerance=1e-3)
                    found.append((operands, options))
    return found


def test_most_examples_are_swept():
    assert sum(bool(runnable_examples(op)) for op in all_operators()) > 150


@OPERATORS
def test_the_example_opens(op):
    for operands, options in examples(op):
        try:
            litert(SingleOpModel(op, *operands, **options).to_bytes()).allocate_tensors()
        except RuntimeError as error:
            if f"unresolved custom op: {op}" not in str(error):
                raise


@OPERATORS
def test_litert_reads_every_type_that_prepare_takes(op):
    """The data may have a type that LiteRT lacks, if LiteRT says so. The other operands may not."""
    data = registry.definition(op).data
    for operands, options in runnable_examples(op):
        present = [k for k, x in enumerate(operands) if x and not x.dtype.hasobject]
        groups = {(k,) for k in present}
        groups |= {tuple(k for k in present if operands[k].type == operands[j].type) for j in present}
        for group in sorted(groups):
            # Without a scale, some kernels abort on 16-bit data.
            for t in [
                t for t in TYPES if t.type != operands[group[0]].type and (data not in group or t is not i16)
            ]:
                changed = [retyped(x, t) if k in group else x for k, x in enumerate(operands)]
                with suppress(*[BackendError] * (data in group)):
                    if both := outputs_of_both(op, changed, options):
                        assert_same(*both, tolerance=1e-3)


@OPERATORS
def test_numpy_s_default_types_serve_for_every_operand_but_the_data(op):
    for operands, options in runnable_examples(op):
        definition = definition_for(op, options)
        for position, name in enumerate(definition.signature.inputs.names(len(operands))):
            x = operands[position]
            if not x or x.is_variable or position == definition.data or name in definition.rewrites:
                continue
            for dtype in {f32.type: (np.float64, np.int64), i32.type: (np.int64,)}.get(x.type, ()):
                changed = list(operands)
                changed[position] = np.ceil(values_for(x)).astype(dtype)
                model = SingleOpModel(op, *changed, **options)
                inputs = [values_for(y) for k, y in enumerate(operands) if is_fed(y) and k != position]
                theirs = shared_backend("litert").open(model.to_bytes())(inputs)
                assert_same(model.interpreter.run(*inputs), theirs, tolerance=1e-3)


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        ("MUL", (i8[2], i8[2]), {}),
        ("DIV", (i16[2], i16[2]), {}),
        ("NOT_EQUAL", (i16[2], i16[2]), {}),
        ("SUM", (u8[2], [0]), {}),
        ("MEAN", (i16[2], [0]), {}),
        ("PRELU", (i16.quantized(1)[2], i16.quantized(1)[2]), {}),
        ("FULLY_CONNECTED", (i8.quantized(1)[1, 2], i8.quantized(1)[1, 2]), {"output": i16.quantized(1)}),
        ("EMBEDDING_LOOKUP", (i32[1], i8.quantized(1)[1, 2]), {"output": f64}),
        ("RESHAPE", (f32[1], i64.constant([1, 1])), {}),
    ],
)
def test_a_file_with_integers_that_litert_misreads_is_refused(op, operands, options):
    with pytest.raises(oneop.PrepareError, match="must be"):
        SingleOpModel.unchecked(op, *operands, **options).prepare()


def test_a_handle_is_declined_before_the_wrapper_reads_it():
    with pytest.raises(DeclinedError, match="resource's handle"):
        outputs_of_both("HASHTABLE", [], {"table_id": 1})
