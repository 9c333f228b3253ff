import struct

import numpy as np
import pytest
from bench import recurrent

from oneop import GraphBuilder, Interpreter, SingleOpModel, f32, i8, i16, i32
from oneop.testing import Case, diff
from oneop.testing.judging.contracts import Contract
from oneop.testing.judging.judge import Judge

LOWEST = np.finfo(np.float32).min


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def is_right(model, inputs, change, contract=None):
    """Whether oneop's own first output passes after `change`."""
    case = Case.record(model, *inputs)
    (run,) = case.runs
    first, *others = run.outputs
    return Judge(case.content, contract)(run, [np.asarray(change(first), first.dtype), *others]).is_right


@pytest.mark.parametrize(
    ("op", "x", "got", "expected"),
    [
        ("ABS", [1e6, 1], [1e6 + 1, 1], True),
        ("ABS", [1e6, 1], [1e6, -5], False),
        ("ABS", [1e-9, 1e-9], [0, 0], False),
        ("ABS", [1e-40, 1], [0, 1], True),
        ("NEG", [-LOWEST, 1], [-np.inf, -1], True),
        ("FLOOR", [2, 3], [1, 3], False),
        ("GELU", [-6, 0], [-2e-7, 0], True),
        ("SIN", [np.pi, 0], [0, 0], True),
        ("SOFTMAX", [0, -20], [1, 0], False),
    ],
)
def test_a_value_is_judged_by_what_it_was_computed_from(op, x, got, expected):
    assert is_right(SingleOpModel(op, f32[2]), [x], lambda _: got) == expected


def test_pool_indices_must_be_equal():
    options = struct.pack("<10i", 2, 2, 2, 2, 2, 0, 0, 0, 0, 0)
    case = Case.record(SingleOpModel("MaxPoolingWithArgmax2D", f32[1, 4, 4, 2], custom_options=options))
    values, indices = case.runs[0].outputs
    assert list(case.judge()(case.runs[0], [values, indices * 0]).wrong_outputs) == [1]


def layers(epsilon=1e-5):
    graph = GraphBuilder()
    x = graph.op("FULLY_CONNECTED", f32[4, 16], normal(16, 16) / 4)
    size = graph.op("MEAN", graph.op("SQUARE", x), axes=[1], keep_dims=True)
    x = graph.op("MUL", x, graph.op("RSQRT", graph.op("ADD", size, np.float32([epsilon]))))
    graph.output(graph.op("FULLY_CONNECTED", x, normal(8, 16, seed=1)))
    return graph.to_bytes()


def test_drift_is_allowed_but_a_small_wrong_rewrite_is_not():
    x = normal(4, 16, seed=2)
    assert is_right(layers(), [x], lambda _: Interpreter(model_content=layers()).run(x * 1.000001)[0])
    assert not is_right(layers(), [x], lambda _: Interpreter(model_content=layers(1e-3)).run(x)[0])


def test_a_mask_that_the_model_computes_excuses_nothing():
    graph = GraphBuilder()
    scores = graph.op("MUL", f32[2, 4], np.float32([0.3]))
    mask = graph.op("SUB", np.float32([1]), graph.op("CAST", i32[2, 4], output=f32))
    graph.output(graph.op("SOFTMAX", graph.op("ADD", scores, graph.op("MUL", mask, np.float32([-1e9])))))
    inputs = normal(2, 4), [[1, 1, 1, 0], [0, 0, 0, 0]]
    for row in ([[1.001], [1]], [[1], [1.001]]):
        assert not is_right(graph, inputs, lambda y, row=row: y * row)


def test_only_a_code_on_the_edge_may_flip():
    graph = GraphBuilder()
    graph.output(graph.op("QUANTIZE", graph.op("MUL", f32[2], np.float32([0.1])), output=i8.quantized(1)))
    assert is_right(graph, [[25, 22]], lambda _: [2, 2])
    assert not is_right(graph, [[25, 22]], lambda _: [3, 3])


def test_a_contract_gives_each_operator_and_type_its_allowance():
    q, graph = i8.quantized(1), GraphBuilder()
    graph.output(graph.op("RESHAPE", graph.op("ADD", q[8], q[8], output=q), [2, 4]))
    inputs, steps = [np.arange(8)] * 2, Contract.of({"ADD": {"int8": {"steps": 1}}})
    assert [is_right(graph, inputs, lambda y, k=k: y + k, steps) for k in (1, 3)] == [True, False]
    assert not is_right(graph, inputs, lambda y: y + 1)
    negation = SingleOpModel("NEG", f32[2])
    for allowance, got, expected in [
        ({"ulps": 1}, [-1 - 2**-23, 0], True),
        ({"ulps": 1}, [-1 - 2**-22, 0], False),
        ({"relative": 0.1}, [-1.05, 0], True),
        ({"every_bit": True}, [-1, 0], False),
    ]:
        contract = Contract.of({"NEG": allowance})
        assert is_right(negation, [[1, 0]], lambda _, got=got: got, contract) == expected


def test_a_dequantized_zero_may_be_a_difference_of_two_products():
    model = SingleOpModel("DEQUANTIZE", i8.quantized(0.01, -100)[1])
    assert [is_right(model, [[-100]], lambda y, k=k: y + k) for k in (1e-7, 1e-4)] == [True, False]


def test_a_folded_operator_hands_on_its_error():
    graph = GraphBuilder()
    graph.output(graph.op("SUB", f32[1], graph.op("EXP", f32.constant([2.0]))))
    assert [is_right(graph, [[7.389]], lambda y, k=k: y + k) for k in (5e-7, 1e-3)] == [True, False]


def test_state_counts_among_what_a_value_was_computed_from():
    case = Case.record(recurrent(), runs=[[[1000]], [[-1000]]])
    for error, expected in ((1e-4, True), (1, False)):
        judge = case.judge()
        assert all(judge(run, [run.outputs[0] + np.float32(error)]).is_right for run in case.runs) == expected


class Biased:
    """Each MUL is off in one direction, by nearly all that it may be. Random errors add up to less."""

    def compile(self, model):
        return Interpreter(model_content=model.replace(self.factor(1.001), self.factor(1.001009))).run

    def factor(self, value):
        return np.float32([value] * 2).tobytes()


def test_diff_and_replay_take_the_backends_intermediates_as_evidence():
    graph = GraphBuilder()
    x, factor = graph.input("x", f32[2]), graph.constant("factor", np.float32([1.001] * 2))
    for _ in range(30):
        x = graph.op("MUL", x, factor)
    graph.output(x)
    case = Case.record(graph, [1.3, -0.7])
    assert case.differences(lambda inputs, _: Biased().compile(case.content)(*inputs))
    assert (case.replay(Biased()), diff(graph, Biased(), [1.3, -0.7]).status) == ([], "equal")


def test_values_that_a_kernel_need_not_write_may_hold_anything():
    energy = SingleOpModel("SignalEnergy", i16[8], start_index=1, end_index=3)
    x = [np.arange(8, dtype=np.int16)]
    assert is_right(energy, x, lambda y: np.add(y, [2**31, 0, 0, 9]))
    assert not is_right(energy, x, lambda y: np.add(y, [0, 0, 1, 0]))

    framer = SingleOpModel("SignalFramer", i16[8], frame_size=6, frame_step=4)
    assert is_right(framer, x, lambda y: np.add(y, [[7], [0]]))
    assert not is_right(framer, x, lambda y: np.add(y, [[0], [1]]))

    for right_context, is_valid in (0, True), (1, False):
        contexts = {"stacker_left_context": 0, "stacker_right_context": right_context}
        stacker = SingleOpModel("SignalStacker", i16[8], num_channels=8, stacker_step=1, **contexts)
        assert is_right(stacker, x, lambda y: y + 1) != is_valid


@pytest.mark.parametrize("between", [[], ["NEG"], ["ABS", "NEG"]])
def test_constants_that_cancel_keep_their_error(between):
    graph = GraphBuilder()
    power = graph.op("EXP", f32.constant([2.0]))
    small = graph.op("SUB", graph.op("ABS", power), f32.constant([7.389]))
    for op in between:
        small = graph.op(op, small)
    graph.output(graph.op("MUL", f32[1], small))
    assert [is_right(graph, [[1]], lambda y, k=k: y + k) for k in (5e-7, 1e-3)] == [True, False]


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(("zero_point", "expected"), [(-100, [True, False]), (0, [False, False])])
def test_a_dequantized_zero_hands_on_its_error(is_constant, zero_point, expected):
    graph, codes = GraphBuilder(), i8.quantized(0.01, zero_point)
    zero = graph.op("DEQUANTIZE", codes.constant([0.0]) if is_constant else codes[1])
    graph.output(graph.op("MUL", zero, f32[1]))
    inputs = [[2]] if is_constant else [[0.0], [2]]
    assert [is_right(graph, inputs, lambda y, k=k: y + k) for k in (1e-7, 1e-3)] == expected


@pytest.mark.parametrize(
    ("column", "error", "expected"), [(10, 1e-6, True), (10, 1e-4, False), (2, 1e-9, False)]
)
def test_an_interpolation_may_lean_a_little_on_the_next_pixel_only(column, error, expected):
    model = SingleOpModel("RESIZE_BILINEAR", f32[1, 1, 5, 1], [1, 15], half_pixel_centers=True)
    errors = np.where(np.arange(15)[:, None] == column, error, 0)
    assert is_right(model, [[0, 0, 0, 0, 4]], lambda y: y + errors) == expected
