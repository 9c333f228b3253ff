"""Shapes large enough for several bands, panels and batches of patches, which generated cases are not."""

from contextlib import nullcontext

import numpy as np
import pytest
from oracle import assert_same

from oneop import SingleOpModel, f32, i8, i32, u8
from oneop.kernels.jit.codegen.isa import INSTRUCTION_SETS, using
from oneop.kernels.jit.linear import winograd

TYPES = {"float": f32, "int8": i8.range(-3, 5), "uint8": u8.range(-5, 3)}


def layer(op, t, shape, filter, axis=0):
    real = np.random.default_rng(0).normal(0, np.sqrt(filter[axis] / np.prod(filter)), filter)
    weights = {
        f32.type: f32.constant(real),
        i8.type: i8.symmetric(real, axis),
        u8.type: u8.range(-0.3, 0.2).constant(real.clip(-0.3, 0.2)),
    }
    return (
        op,
        t[shape],
        weights[t.type],
        (f32 if t is f32 else i32).constant(np.linspace(-1, 1, filter[axis]).tolist()),
    )


def compiled_like_reference(operands, x=None, **options):
    """Gives the names of the kernels that ran."""
    compiled, plain = (
        SingleOpModel(*operands, **options, target=target, floats="fast") for target in ("jit", "reference")
    )
    inputs = plain.encode(np.random.default_rng(1).normal(0, 2, operands[1].shape) if x is None else x)
    assert_same(compiled.interpreter.run(*inputs), plain.interpreter.run(*inputs))
    return {step.source.kernel.__module__ for step in compiled.interpreter._main.tasks[0].steps}


@pytest.mark.parametrize("t", TYPES)
@pytest.mark.parametrize(
    ("op", "shape", "filter", "options"),
    [
        ("CONV_2D", (2, 61, 47, 3), (21, 5, 3, 3), {"stride": (2, 1), "dilation": (1, 2)}),
        ("CONV_2D", (1, 23, 19, 301), (250, 1, 1, 301), {"activation": "RELU6"}),
        ("FULLY_CONNECTED", (1, 1001), (203, 1001), {}),
    ],
    ids=["banded", "large weights", "one row"],
)
@pytest.mark.parametrize("wide", [False, True], ids=["host", "16 lanes of bytes"])
def test_large_products(t, op, shape, filter, options, wide):
    with using(INSTRUCTION_SETS[0].emulated()) if wide else nullcontext():
        compiled_like_reference(layer(op, TYPES[t], shape, filter), **options)


@pytest.mark.parametrize("t", TYPES)
@pytest.mark.parametrize(("shape", "padding"), [((3, 23, 18, 34), "SAME"), ((1, 11, 13, 66), "VALID")])
def test_winograd(t, shape, padding):
    with using(INSTRUCTION_SETS[-1]):
        kernels = compiled_like_reference(
            layer("CONV_2D", TYPES[t], shape, (37, 3, 3, shape[3])), padding=padding
        )
    assert winograd.__name__ in kernels


@pytest.mark.parametrize(("channels", "is_used"), [(896, True), (1024, False)])
def test_winograd_is_exact_at_the_largest_sums(channels, is_used):
    x, weights = (
        u8.quantized(1.0)[1, 8, 8, channels],
        u8.quantized(1.0).constant(np.full((32, 3, 3, channels), 255, np.uint8)),
    )
    with using(INSTRUCTION_SETS[-1]):
        kernels = compiled_like_reference(
            ("CONV_2D", x, weights), np.full(x.shape, 255, np.uint8), output=u8.quantized(3e6)
        )
    assert (winograd.__name__ in kernels) == is_used
