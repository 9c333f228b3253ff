import pickle

import numpy as np
import pytest
from oracle import assert_like_litert

import oneop
from oneop import InvokeError, PrepareError, SingleOpModel, UsageError, bf16, f16, f32, i8, i32, near, u8


@pytest.mark.parametrize("t", [f32, f16, bf16])
@pytest.mark.parametrize("in_place", [None, 0, 1])
def test_div(model, t, in_place):
    div = model("DIV", t[1, 2, 2, 1], t[1, 2, 2, 1], in_place=in_place)
    assert div([-0.2, 0.2, -1.2, 0.8], [0.5, 0.2, -1.5, 0.5]) == near([-0.4, 1, 0.8, 1.6])


def test_quantized_average_pool(model, tmp_path):
    pool = model("AVERAGE_POOL_2D", u8.range(0, 15.9375)[1, 2, 4, 1], filter=2, stride=2, padding="VALID")
    y = pool([0, 6, 2, 4, 3, 2, 10, 7])
    assert y == near([2.75, 5.75])
    assert y.raw == [44, 92]
    assert y.shape == (1, 1, 2, 1)
    pool.save(tmp_path / "pool.tflite")
    assert (tmp_path / "pool.tflite").read_bytes() == pool.to_bytes()
    assert oneop.load(pool.to_bytes()).subgraphs[0].tensors[-1].shape == [1, 1, 2, 1]
    assert_like_litert(pool, [0, 6, 2, 4, 3, 2, 10, 7])


def test_zero_divisor(model):
    q = i8.range(-1, 1)
    div = model("DIV", q[1, 1], i8.range(0, 2)[1, 1], output=q, activation="NONE")
    with pytest.raises(InvokeError, match="zero"):
        div([1.0], [0.0])


def test_lists_hold_real_values_and_arrays_of_the_type_hold_codes():
    same = SingleOpModel("RESHAPE", i8.quantized(0.5, 1)[2], [2])
    assert same([1, 2]).raw == [3, 5]
    assert same(np.array([1, 2])).raw == [3, 5]
    assert same(np.array([1, 2], np.int8)).raw == [1, 2]


def test_a_result_feeds_another_model_with_its_real_values_or_its_codes():
    y = SingleOpModel("RESHAPE", i8.quantized(0.5)[2], [2])([1, 2])
    finer = SingleOpModel("RESHAPE", i8.quantized(0.25)[2], [2])
    assert finer(y) == [1, 2]
    assert finer(y.raw) == [0.5, 1]


def test_constants_omitted_operands_and_derived_bias_scales(model):
    x, weights, out = (
        i8.quantized(0.5)[1, 2],
        i8.quantized([0.25, 1]).constant([[1, 2], [3, 4]]),
        i8.quantized(1),
    )
    assert model("FULLY_CONNECTED", x, weights, None, output=out)([1, 2]) == [5, 11]
    biased = model("FULLY_CONNECTED", x, weights, i32.constant([10, -20]), output=out)
    assert biased([1, 2]) == [15, -9]
    assert oneop.load(biased.to_bytes()).subgraphs[0].tensors[2].quantization.scale == [0.125, 0.5]


def test_a_result_outlives_the_next_call():
    double = SingleOpModel("MUL", f32[None], 2.0)
    first, second = double([1]), double([2, 3])
    assert (first, second) == ([2], [4, 6])


def test_it_runs_on_the_reference_target_unless_told():
    assert SingleOpModel("ADD", f32[8], f32[8]).interpreter.nodes[0].target == "reference"


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"strides": 2}, "no option 'strides'; it has fused_activation_function"),
        ({"target": "gpu"}, "target is one of"),
        ({"rounding": "up"}, "rounding is one of"),
        ({"in_place": 2}, "names no operand"),
    ],
)
def test_wrong_keywords_are_refused_at_once(how, message):
    with pytest.raises(UsageError, match=message):
        SingleOpModel("ADD", f32[2], f32[2], **how)


def test_wrong_values_and_impossible_sharing_are_refused():
    add = SingleOpModel("ADD", f32[2], f32[2])
    with pytest.raises(UsageError, match="2 inputs"):
        add([1, 2])
    with pytest.raises(UsageError, match="3 values"):
        add([1, 2], [1, 2, 3])
    with pytest.raises(PrepareError, match="cannot overwrite"):
        SingleOpModel("ADD", f32[2], f32[1], in_place=1)


def test_it_pickles_after_use(model):
    add = model("ADD", f32[2], [1.0, 2.0], in_place=0)
    assert add([1, 1]) == [2, 3]
    assert pickle.loads(pickle.dumps(add))([2, 2]) == [3, 4]


@pytest.mark.parametrize(("runtime", "package"), [("litert", "ai_edge_litert"), ("tflm", "tflite_micro")])
def test_another_runtime_can_be_the_target(runtime, package):
    pytest.importorskip(package)
    q = i8.quantized(0.5)
    add = SingleOpModel("ADD", q[2], q[2], target=runtime)
    assert add([1, 2], [3, 4]) == [4, 6]
    assert pickle.loads(pickle.dumps(add))([1, 2], [1, 1]) == [2, 3]


def test_it_is_built_with_the_rounding_that_it_runs_with():
    q = i8.quantized(1)
    state = oneop.i16.quantized(1)[1, 1].variable()
    operands = q[1, 1], q.constant([[2]]), oneop.i16.quantized(1).constant([[3]]), None, state
    with pytest.raises(PrepareError, match="RELU or NONE"):
        SingleOpModel("SVDF", *operands, rank=1, activation="TANH")
    assert SingleOpModel("SVDF", *operands, rank=1, activation="TANH", rounding="tflm", output=q)([1]) == [6]
