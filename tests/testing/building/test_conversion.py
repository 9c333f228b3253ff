import numpy as np
import pytest
from oracle import assert_like_litert

from oneop import GraphBuilder, PrepareError, SingleOpModel, UsageError, f16, f32, f64, i8, i32, i64, load


def operand_types(model):
    graph = load(model.to_bytes()).subgraphs[0]
    return [str(graph.tensors[index].type) for index in graph.operators[0].inputs]


@pytest.mark.parametrize(
    ("arguments", "types"),
    [
        (("CONV_2D", f32[1, 1, 1, 2], np.ones((1, 1, 1, 2))), "FLOAT32 FLOAT32 FLOAT32"),
        (("CONV_2D", f32[1, 1, 1, 2], [[[[1, 2]]]], np.zeros(1)), "FLOAT32 FLOAT32 FLOAT32"),
        (("CONV_2D", np.ones((1, 1, 1, 2)), f32[1, 1, 1, 2]), "FLOAT32 FLOAT32 FLOAT32"),
        (("TRANSPOSE", f32[None, 2, 3], np.array([2, 0, 1])), "FLOAT32 INT32"),
        (("RESHAPE", f32[1], np.array([1, 1])), "FLOAT32 INT32"),
        (("SLICE", f32[4], np.array([1]), [2]), "FLOAT32 INT64 INT64"),
        (("MUL", 2, f32[2]), "FLOAT32 FLOAT32"),
        (("MUL", f16[2], 0.5), "FLOAT16 FLOAT16"),
        (("ADD", i64[2], 2**40), "INT64 INT64"),
        (("RANGE", 0, f32[()], 1), "FLOAT32 FLOAT32 FLOAT32"),
    ],
    ids=lambda each: str(each[0]) if isinstance(each, tuple) else "",
)
def test_a_bare_operand_takes_the_type_that_is_needed(arguments, types):
    assert operand_types(SingleOpModel(*arguments)) == types.split()


def test_a_declared_output_settles_bare_operands():
    assert operand_types(SingleOpModel("RANGE", 0, 3, 1, output=i64)) == ["INT64"] * 3
    assert operand_types(SingleOpModel("ONE_HOT", i32[2], 3, 1, 0, output=f32))[2:] == ["FLOAT32"] * 2


def test_bare_weights_of_a_quantized_layer_are_refused_with_advice():
    with pytest.raises(PrepareError, match=r"must be INT8 .* i8\.symmetric\(values\)"):
        SingleOpModel("FULLY_CONNECTED", i8.range(-1, 1)[1, 1], np.ones((1, 1)))


def test_litert_reads_numpy_s_default_weights():
    assert_like_litert(SingleOpModel("CONV_2D", f32[1, 1, 1, 2], np.ones((1, 1, 1, 2))), [1, 2])


def test_a_python_float_keeps_its_bits_for_float64():
    assert SingleOpModel("ADD", f64[1], 0.1)([0]) == np.array([0.1])


@pytest.mark.parametrize(
    "arguments",
    [
        ("ADD", i32[1], 0.5),
        ("ADD", i32[1], 1.0),
        ("ADD", i32[1], np.array([2**40])),
        ("ADD", f32[1], 2**24 + 1),
        ("ADD", f32[1], 1e300),
        ("ADD", f16[1], 1e6),
        ("ADD", f32[1], True),
        ("ADD", f32[1], f64.constant([1])),
        ("MAXIMUM", i8.range(0, 6)[1], 0),  # a code, or a real value?
    ],
    ids=str,
)
def test_another_kind_or_a_value_that_does_not_fit_is_refused(arguments):
    with pytest.raises(PrepareError, match="same type"):
        SingleOpModel(*arguments)


def test_the_first_reader_settles_the_type_of_a_named_array():
    graph = GraphBuilder()
    offset = graph.constant("offset", np.array([0.1]))
    with pytest.raises(PrepareError, match="broadcast"):
        graph.op("SELECT_V2", np.array([True] * 2), f32[3], offset)
    assert offset.spec.type == f64.type
    graph.output(graph.op("ADD", f32[1], "offset"))
    assert operand_types(graph) == ["FLOAT32", "FLOAT32"]
    with pytest.raises(PrepareError, match="same type"):
        graph.op("ADD", f16[1], offset)


def test_a_refused_operator_leaves_nothing_behind():
    graph = GraphBuilder()
    x = graph.input("x", f32[2])
    before = graph.to_bytes()
    negate = SingleOpModel("NEG", i32[2])
    for op, operands, options in [
        ("ADD", (f32[3], [1.0, 2.0]), {}),
        ("ADD", (x, f32[2]), {"strde": 1}),
        ("ADD", (x, f32[2]), {"name": "x"}),
        ("IF", ([True], x), {"then_subgraph_index": negate, "else_subgraph_index": negate}),
    ]:
        with pytest.raises((PrepareError, UsageError)):
            graph.op(op, *operands, **options)
        assert graph.to_bytes() == before
    assert graph.op("ADD", f32[2], x).name == "add_0"


@pytest.mark.parametrize("wide", [i64, np.int64, np.dtype("int64"), i64.type], ids=repr)
def test_an_output_s_type_sets_its_option(wide):
    for model in (
        SingleOpModel("ARG_MAX", f32[3], 0, output=wide),
        SingleOpModel("ARG_MIN", f32[3], 0, output_type=wide),
        SingleOpModel("SHAPE", f32[3], output=wide),
        SingleOpModel("CAST", f32[3], output=wide),
        SingleOpModel("UNIQUE", f32[3], output=[None, wide]),
    ):
        assert model.interpreter.get_output_details()[-1]["dtype"] == np.int64
        assert_like_litert(model, [1, 3, 2])


def test_an_output_may_not_contradict_its_option():
    for op, option in ("SHAPE", "out_type"), ("CAST", "out_data_type"):
        with pytest.raises(UsageError, match=f"{option}=INT32, but output= says INT64"):
            SingleOpModel(op, f32[3], output=i64, **{option: i32})


def test_a_type_is_asked_for_by_name():
    with pytest.raises(UsageError, match=r"output= is a type, such as i32 or np\.int32"):
        SingleOpModel("CAST", f32[1], output=int)
    with pytest.raises(UsageError, match="is a type, and no tensor"):
        SingleOpModel("NEG", np.float32)
    with pytest.raises(UsageError, match="needs a shape"):
        GraphBuilder().input("x", np.float32)


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        (("MAX_POOL_2D", f32[1, 2, 4, 1]), {"filter": 2, "filter_width": 1, "stride": 2, "stride_w": 1}),
        (("AudioSpectrogram", f32[64, 1]), {"window_size": 16, "stride": 8, "magnitude_squared": True}),
        (
            ("IF", [True], f32[2]),
            {
                "then_subgraph_index": SingleOpModel("NEG", f32[2]),
                "else_subgraph_index": SingleOpModel("ABS", f32[2]),
            },
        ),
    ],
)
def test_the_order_of_keywords_does_not_change_the_file(arguments, keywords):
    backwards = dict(reversed(keywords.items()))
    assert (
        SingleOpModel(*arguments, **keywords).to_bytes() == SingleOpModel(*arguments, **backwards).to_bytes()
    )
