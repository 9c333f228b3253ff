import numpy as np
import pytest
from oracle import assert_like_litert

from oneop import GraphBuilder, Interpreter, PrepareError, f32, i8, i32, load, u8

SIX = [1, 2, 3, 4, 5, 6]


def lists(results):
    return [result.tolist() for result in results]


def test_concatenation_skips_an_empty_input(model):
    y = model("CONCATENATION", f32[2, 1], f32[2, 0], f32[2, 2], axis=-1)([1, 2], [], [3, 4, 5, 6])
    assert y.tolist() == [[1, 3, 4], [2, 5, 6]]


def test_scalars_concatenate_into_a_vector(model):
    assert model("CONCATENATION", i32[()], 7)(3).tolist() == [3, 7]


def test_uint8_inputs_are_rescaled_with_ties_away_from_zero(model):
    q = u8.quantized(1, 10)
    join = model("CONCATENATION", q[1], u8.quantized(0.5, 100)[4], output=q)
    assert join([2], [-0.5, 0.5, 1.5, -40]).raw == [12, 9, 11, 12, 0]


def test_every_uint8_code_is_rescaled_as_in_litert(model):
    join = model("CONCATENATION", u8.quantized(0.3, 7)[256, 1], u8.quantized(0.45, 131)[256, 1], axis=1)
    assert_like_litert(join, *[np.arange(256, dtype=np.uint8)] * 2)


@pytest.mark.parametrize(("axis", "expected"), [(0, [[1, 2], [3, 4]]), (-1, [[1, 3], [2, 4]])])
def test_pack(model, axis, expected):
    assert model("PACK", f32[2], f32[2], axis=axis)([1, 2], [3, 4]).tolist() == expected


def test_tflm_packs_codes_whatever_their_scales(model, target):
    graph = load(model("PACK", i8.quantized(1)[1], i8.quantized(1)[1]).to_bytes())
    graph.subgraphs[0].tensors[1].quantization.scale = [2.0]
    interpreter = Interpreter(model_content=graph.to_bytes(), target=target, rounding="tflm")
    assert interpreter.run(np.int8([3]), np.int8([4]))[0].tolist() == [[3], [4]]


def test_unpack(model):
    assert lists(model("UNPACK", f32[2, 3])(SIX)) == [[1, 2, 3], [4, 5, 6]]
    assert lists(model("UNPACK", f32[2, 3], axis=1, num=3)(SIX)) == [[1, 4], [2, 5], [3, 6]]
    assert lists(model("UNPACK", f32[2])([1, 2])) == [1, 2]


def test_split_follows_an_input_axis(model):
    split = model("SPLIT", i32[()], f32[2, 2])
    assert lists(split(0, [1, 2, 3, 4])) == [[[1, 2]], [[3, 4]]]
    assert lists(split(-1, [1, 2, 3, 4])) == [[[1], [3]], [[2], [4]]]


def test_split_v_infers_one_size(model):
    assert lists(model("SPLIT_V", f32[6], [1, 0, -1, 2], 0)(SIX)) == [[1], [], [2, 3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("op", "operands", "options", "message"),
    [
        ("CONCATENATION", (f32[2, 2], f32[2, 3]), {}, "only along axis 0"),
        ("CONCATENATION", (f32[2], f32[()]), {}, "only along axis 0"),
        ("CONCATENATION", (f32[2], i32[2]), {}, "same type"),
        ("CONCATENATION", (f32[2], f32[2]), {"activation": "RELU"}, "no fused activation"),
        ("CONCATENATION", (i8.quantized(1)[2], i8.quantized(2)[2]), {}, "quantized alike"),
        ("PACK", (f32[2], f32[3]), {}, "must have shape"),
        ("PACK", (f32[2],), {"values_count": 2}, "values_count is 2"),
        ("PACK", (i8.quantized(1)[2], i8.quantized(2)[2]), {}, "quantized alike"),
        ("UNPACK", (f32[2],), {"num": 3}, "num is 3"),
        ("SPLIT", (0, f32[5]), {}, "2 equal parts"),
        ("SPLIT", (0, f32[5]), {"num_splits": 0}, "positive"),
        ("SPLIT_V", (f32[5], [2, 2], 0), {}, "must add up"),
        ("SPLIT_V", (f32[5], [7, -1], 0), {}, "must add up"),
    ],
)
def test_refusals(model, op, operands, options, message):
    with pytest.raises(PrepareError, match=message):
        model(op, *operands, **options)


def test_unpack_counts_along_the_axis_that_is_given(model):
    assert model("UNPACK", f32[1, 3], axis=-1)([1, 2, 3]) == ([1], [2], [3])


def test_a_split_of_a_computed_shape_gives_all_its_outputs():
    graph = GraphBuilder()
    assert len(graph.op("SPLIT", 0, graph.op("RESHAPE", f32[4], i32[1]), num_splits=2)) == 2
