"""Dynamic-range layers whose codes are multiplied as floats, or one matrix at a time."""

import numpy as np
import pytest

from oneop import Interpreter, SingleOpModel, f32, i8

RNG = np.random.default_rng(0)


def weights(*shape, axis=0):
    return i8.symmetric(RNG.normal(size=shape), axis)


def bias(channels):
    return RNG.normal(size=channels).astype(np.float32)


LAYERS = {
    "depthwise": (
        "DEPTHWISE_CONV_2D",
        f32[2, 9, 11, 21],
        weights(1, 3, 5, 21, axis=3),
        bias(21),
        {"stride": (1, 2)},
    ),
    "depthwise, no bias": (
        "DEPTHWISE_CONV_2D",
        f32[1, 7, 7, 5],
        weights(1, 7, 7, 5, axis=3),
        {"activation": "RELU"},
    ),
    "transposed": (
        "TRANSPOSE_CONV",
        [2, 10, 21, 19],
        weights(19, 3, 4, 6),
        f32[2, 5, 7, 6],
        bias(19),
        {"stride": (2, 3)},
    ),
    "transposed, one row": (
        "TRANSPOSE_CONV",
        [1, 1, 68, 8],
        weights(8, 1, 8, 16),
        f32[1, 1, 16, 16],
        {"stride": (1, 4), "padding": "VALID"},
    ),
    "batch": (
        "BATCH_MATMUL",
        f32[2, 1, 5, 9],
        weights(3, 9, 20, axis=2),
        {"asymmetric_quantize_inputs": True},
    ),
    "batch, adjoint": (
        "BATCH_MATMUL",
        f32[4, 9, 5],
        weights(4, 20, 9, axis=None),
        {"adj_x": True, "adj_y": True},
    ),
}


@pytest.mark.parametrize("first", [1.5, np.nan, np.inf])
@pytest.mark.parametrize("name", LAYERS)
def test_it_is_compiled_and_has_the_reference_bits(name, first):
    *operands, options = LAYERS[name]
    content = SingleOpModel(*operands, **options).to_bytes()
    jit, reference = (Interpreter(model_content=content, target=target) for target in ("jit", "reference"))
    x = np.random.default_rng(1).normal(1, 2, jit.get_input_details()[0]["shape"]).astype(np.float32)
    x.flat[0] = first
    np.testing.assert_array_equal(jit.run(x), reference.run(x))
    assert jit.nodes[0].target == "jit"
