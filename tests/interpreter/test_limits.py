from dataclasses import replace

import numpy as np
import pytest
from small_graphs import chain, countdown, graph_of

from oneop import (
    Error,
    Interpreter,
    InvokeError,
    PrepareError,
    SingleOpModel,
    f16,
    f32,
    i4,
    i8,
    i16,
    i32,
    load,
    string,
)

CODES = i8.quantized(0.1)


def nested(depth, calls=1):
    """Each subgraph calls the next `calls` times; the last negates."""

    def call(graph, x):
        return graph.op("STABLEHLO_COMPOSITE", x, decomposition_subgraph_index=inner)

    inner = graph_of(lambda g, x: g.op("NEG", x), x=f32[1])
    for _ in range(depth):
        inner = graph_of(call, x=f32[1])
    model = inner.build()
    for graph in model.subgraphs[:-1]:
        for _ in range(calls - 1):
            first = graph.operators[0]
            graph.tensors.append(graph.tensors[-1])
            graph.operators.append(type(first)(**{**vars(first), "outputs": [len(graph.tensors) - 1]}))
    return model


def test_max_bytes_counts_the_arena(open_graph):
    interpreter = open_graph(chain(1), max_bytes=10_000)
    with pytest.raises(PrepareError, match=r"for the arena.*above max_bytes of 10,000"):
        interpreter.run(np.zeros((400, 4), np.float32))
    assert interpreter.run(np.zeros((100, 4), np.float32))[0].shape == (100, 4)


def test_max_bytes_counts_folded_constants(open_graph):
    graph = graph_of(lambda g: [g.op("FILL", [1000], 1.0) for _ in range(3)])
    with pytest.raises(PrepareError, match=r"op 2 \(FILL\).*max_bytes"):
        open_graph(graph, max_bytes=10_000)


def test_max_bytes_counts_dynamic_tensors(open_graph):
    interpreter = open_graph(
        graph_of(lambda g, shape: g.op("FILL", shape, 1.0), shape=i32[3]), max_bytes=10_000
    )
    for shape in ([100, 100, 1], [2**31 - 1] * 3):
        with pytest.raises(InvokeError, match=r"op 0 \(FILL\).*max_bytes"):
            interpreter.run(shape)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("EXP", [i16.quantized(0.001)[1]]),
        ("EQUAL", [i16.quantized(0.001)[1]] * 2),
        ("RESIZE_BILINEAR", [i8[1, 1, 1, 1], [1, 10_000]]),
        ("FULLY_CONNECTED", [CODES[1, 1], CODES[10_000, 1]]),
    ],
)
def test_max_bytes_counts_the_tables_of_all_operators(op, operands, target):
    model = load(SingleOpModel(op, *operands).to_bytes())
    graph = model.subgraphs[0]
    for _ in range(100):
        graph.operators.append(replace(graph.operators[0], outputs=[len(graph.tensors)]))
        graph.tensors.append(graph.tensors[graph.outputs[0]])
    with pytest.raises(PrepareError, match=r"for its tables.*max_bytes"):
        Interpreter(model, target=target, max_bytes=4 << 20).allocate_tensors()


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        ("GELU", [f16[100_000]], {}),
        ("TOPK_V2", [i8[100_000], 1], {}),
        ("CAST", [i8[100_000]], {"output": i4}),
        ("MAX_POOL_2D", [CODES[1, 1, 100_000, 1]], {"filter": (1, 1000)}),
        ("SUM", [f32[2], i32[100_000]], {}),
    ],
)
def test_max_bytes_counts_what_a_step_allocates(op, operands, options, target):
    content = SingleOpModel(op, *operands, **options).to_bytes()
    with pytest.raises(PrepareError, match="max_bytes"):
        Interpreter(model_content=content, target=target, max_bytes=1 << 20).allocate_tensors()


def test_strings_that_share_their_text_count_in_full_when_they_are_hashed(open_graph):
    def body(graph, seeds):
        return graph.op("LSH_PROJECTION", seeds, graph.op("TILE", string.constant(["x" * 5000]), [5000]))

    with pytest.raises(InvokeError, match=r"hashing 5,000 items.*max_bytes"):
        open_graph(graph_of(body, seeds=f32[1, 1]), max_bytes=1 << 20).run([[1.0]])


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        ("CONV_2D", [f32[1, 300, 300, 1], f32[1, 299, 299, 1]], {}),
        ("DEPTHWISE_CONV_2D", [f32[1, 300, 300, 1], f32[1, 299, 299, 1]], {}),
        ("CONV_3D", [f32[1, 50, 50, 50, 1], f32[49, 49, 49, 1, 1]], {}),
        ("TRANSPOSE_CONV", [[1, 999, 999, 1], f32[1, 999, 999, 1], f32[1, 1, 1, 1]], {"padding": "VALID"}),
        (
            "UNIDIRECTIONAL_SEQUENCE_RNN",
            [f32[1, 200_000, 1], [[1.0]], [[1.0]], [0.0], f32[1, 1].variable()],
            {},
        ),
        ("REDUCE_PROD", [CODES[200_000], [0]], {"output": CODES}),
        ("LSH_PROJECTION", [f32[4096, 11], f32[4096, 5]], {}),
    ],
)
def test_max_work_follows_max_bytes(op, operands, options, target):
    model = SingleOpModel(op, *operands, **options)
    interpreter = Interpreter(model_content=model.to_bytes(), target=target, max_bytes=64 << 20)
    with pytest.raises(Error, match=rf"op 0 \({op}\).*above max_work of 2,147,483,648"):
        interpreter.run(*(np.zeros(x["shape"], x["dtype"]) for x in interpreter.get_input_details()))


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        ("NON_MAX_SUPPRESSION_V4", [np.zeros((50, 4), np.float32), f32[50], 50, 0.5, 0.5], {}),
        (
            "TFLite_Detection_PostProcess",
            [np.zeros((1, 50, 4), np.float32), f32[1, 50, 1], np.zeros((50, 4), np.float32)],
            {"num_classes": 1, "max_detections": 50, "nms_score_threshold": 0.5},
        ),
    ],
)
def test_max_work_counts_the_boxes_that_each_run_keeps(op, operands, options):
    model = SingleOpModel(op, *operands, **options)
    interpreter = Interpreter(model_content=model.to_bytes(), max_work=1_000_000)
    for _ in range(2):
        assert interpreter.run(*model.encode([1] * 20 + [0] * 30))[-1] == 20
        with pytest.raises(InvokeError, match="above max_work of 1,000,000"):
            interpreter.run(*model.encode([1] * 50))


def test_max_rank():
    with pytest.raises(PrepareError, match="'x' has rank 3, above max_rank of 2"):
        Interpreter(chain(1).build(), max_rank=2).run([[[1]]])


def test_max_depth():
    assert Interpreter(nested(3), max_depth=3).run([1])[0] == -1
    with pytest.raises(PrepareError, match="max_depth of 2"):
        Interpreter(nested(3), max_depth=2).allocate_tensors()


@pytest.mark.parametrize("callee", [0, 1])
def test_recursion_is_refused(callee):
    model = nested(2)
    model.subgraphs[1].operators[0].options.decomposition_subgraph_index = callee
    with pytest.raises(PrepareError, match=f"of subgraph 1: subgraph {callee} calls itself"):
        Interpreter(model).allocate_tensors()


def test_max_iterations_is_counted_afresh_at_each_invoke(open_graph):
    interpreter = open_graph(countdown(), max_iterations=50)
    for _ in range(2):
        assert interpreter.run([50], [1])[0] == 0
        with pytest.raises(InvokeError, match=r"op 0 \(WHILE\).*max_iterations of 50"):
            interpreter.run([1], [0])


@pytest.mark.parametrize("is_constant", [True, False])
def test_max_work_counts_what_each_turn_of_a_loop_touches(open_graph, is_constant):
    def body(graph, turns, size):
        ones = graph.op("FILL", size, 1, output=i32[-1])
        total = graph.op("TILE", turns, [10_000]) if is_constant else ones
        return graph.op("SUB", turns, graph.op("SIGN", graph.op("SUM", total, [0], keep_dims=True))), size

    def loop(graph, turns, size):
        condition = graph_of(lambda g, turns, size: g.op("GREATER", turns, 0), **inputs)
        options = {"cond_subgraph_index": condition, "body_subgraph_index": graph_of(body, **inputs)}
        return graph.op("WHILE", turns, size, **options)

    inputs, size = {"turns": i32[1], "size": i32[1]}, [1 if is_constant else 10_000]
    interpreter = open_graph(graph_of(loop, **inputs), max_work=1_000_000)
    for _ in range(2):
        assert interpreter.run([8], size)[0] == 0
        with pytest.raises(InvokeError, match=r"op 0 \(WHILE\): running subgraphs.*max_work of 1,000,000"):
            interpreter.run([16], size)


def test_calls_that_multiply_count_as_iterations():
    with pytest.raises(InvokeError, match="max_iterations of 1,000"):
        Interpreter(nested(30, calls=2), target="reference", max_iterations=1000).run([1])
