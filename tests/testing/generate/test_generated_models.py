"""Every generator's models, against their runtime and in place."""

import platform

import numpy as np
import pytest
from bench import needs
from oracle import IS_FOLLOWED_BUILD, assert_same, litert, run
from searching import assert_same_bits, over, searched

from oneop import PrepareError, find
from oneop.schema.enums import TensorType
from oneop.testing.generate.search.registry import generated_forms, runtime_of

FORMS = generated_forms()
# The manual says why these can differ from LiteRT in their last bits.
INEXACT = {"RFFT2D-FLOAT32", "AudioSpectrogram-FLOAT32"}
# docs/platforms.md says how the other builds of LiteRT differ from the one that oneop follows.
OTHER_CODES = {"LSTM-UINT8", "SCATTER_ND-INT8", "SCATTER_ND-UINT8"}
OTHER_SUMS = {"RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", "SVDF"}


def has_the_same_bits(op, type):
    if IS_FOLLOWED_BUILD or type != TensorType.FLOAT32:
        return f"{op}-{type}" not in INEXACT
    return platform.machine() == "AMD64" and str(op) not in OTHER_SUMS and f"{op}-{type}" not in INEXACT


@over([form for form in FORMS if runtime_of(form) == "litert"])
def test_equals_litert(op, type):
    if f"{op}-{type}" in OTHER_CODES and not IS_FOLLOWED_BUILD:
        pytest.skip("other builds of LiteRT give other codes")
    for recipe in searched(op, type):
        exact = recipe.model()
        fast = recipe.model(floats="fast") if type == TensorType.FLOAT32 else None
        for model in filter(None, (exact, fast)):
            model.interpreter._main.arena[:] = 0xA5  # binding must not have read an activation
        theirs = litert(exact.to_bytes())
        for inputs in [*recipe.input_runs(), recipe.inputs]:
            outputs, expected = run(exact.interpreter, inputs), run(theirs, inputs)
            if has_the_same_bits(op, type):
                assert_same_bits(outputs, expected)
            else:
                assert_same(outputs, expected, recipe.tolerance)
            if fast:
                assert_same(run(fast.interpreter, inputs), expected, recipe.tolerance)


@pytest.mark.parametrize(
    ("op", "type"),
    [pytest.param(*form, marks=needs(runtime_of(form))) for form in FORMS if runtime_of(form) != "litert"],
    ids=str,
)
def test_equals_the_runtime_that_ships_it_over_a_stream(op, type):
    def bits(outputs):
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        return [(y.dtype, y.shape, y.tobytes()) for y in (np.asarray(y.raw) for y in outputs)]

    for recipe in searched(op, type):
        ours, theirs = recipe.model(), recipe.model(target=runtime_of((op, type)))
        for inputs in [*recipe.input_runs(), recipe.inputs]:
            assert bits(ours(*inputs)) == bits(theirs(*inputs))


@over([(op, type) for op, type in FORMS if any(k.in_place or k.view for k in find(op, dtype=type))])
def test_in_place_equals_a_separate_output(op, type, target):
    for recipe in searched(op, type, 3):
        expected = run(recipe.model(target=target).interpreter, recipe.inputs)
        for position in {p for k in find(op, dtype=type) for p in ((0,) if k.view else k.in_place)}:
            if position >= len(recipe.operands):
                continue
            try:
                model = recipe.model(target=target, in_place=position)
            except PrepareError as refusal:
                assert "cannot overwrite" in str(refusal)  # noqa: PT017 - sizes may differ, or it is constant
            else:
                assert_same(run(model.interpreter, recipe.inputs), expected, tolerance=0)
