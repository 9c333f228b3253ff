import numpy as np
import pytest
from small_graphs import graph_of

from oneop import (
    GraphBuilder,
    Interpreter,
    PrepareError,
    SingleOpModel,
    UsageError,
    boolean,
    custom_op,
    f32,
    i32,
    temporary_kernels,
)

IMAGE, VALID = f32[1, None, None, 1], {"padding": "VALID"}


def ones(*shape):
    return np.ones(shape, np.float32)


def pool(graph, x, stride=16):
    return graph.op("MAX_POOL_2D", x, filter=1, stride=stride, padding="SAME")


@pytest.mark.parametrize(
    ("op", "operands", "options", "signature"),
    [
        ("MAX_POOL_2D", [IMAGE], {"filter": 2, "stride": (100_000, 13)}, (1, -1, -1, 1)),
        ("CONV_2D", [f32[None, None, None, None], ones(2, 7, 9, 3)], VALID, (-1, -1, -1, 2)),
        ("CONV_2D", [f32[1, None, 9, 1], ones(1, 5, 5, 1)], {"dilation": (3000, 1), **VALID}, (1, -1, 5, 1)),
        (
            "CONV_3D_TRANSPOSE",
            [[2, 9, 14, 22, 1], ones(1, 1, 1, 1, 3), f32[[None] * 5]],
            {"stride": 2},
            (2, 9, 14, 22, 1),
        ),
        ("STABLEHLO_PAD", [f32[None, None], f32[None]], {"edge_padding_low": [-3, -1]}, (-1, -1)),
        ("SPACE_TO_DEPTH", [f32[1, None, None, 2]], {"block_size": 17}, (1, -1, -1, 578)),
        ("DEPTH_TO_SPACE", [f32[1, 2, None, None]], {"block_size": 11}, (1, 22, -1, -1)),
        ("SPACE_TO_BATCH_ND", [IMAGE, [17, 19], [[1, 2], [3, 4]]], {}, (323, -1, -1, 1)),
        ("BATCH_TO_SPACE_ND", [f32[None, None, 2, 1], [5, 7], [[30, 9], [0, 0]]], {}, (-1, -1, 14, 1)),
        ("RESHAPE", [f32[None, 2], [-1, 11, 13, 17]], {}, (-1, 11, 13, 17)),
        ("RESHAPE", [f32[None, None, 3], [37, 33]], {}, (37, 33)),
        ("STRIDED_SLICE", [f32[None], [10**6], [2**31 - 1], [1]], {}, (-1,)),
        ("STRIDED_SLICE", [f32[None], [500], [-500], [1]], {}, (-1,)),
        ("STRIDED_SLICE", [f32[None, None], [99, 0], [100, 4], [1, 1]], {"shrink_axis_mask": 1}, (-1,)),
        ("SLICE", [f32[None, None], [70, 90], [50, -1]], {}, (50, -1)),
        ("ADD", [f32[None, None], f32[29]], {}, (-1, 29)),
        ("CONCATENATION", [f32[None, None, None], f32[5, 2, 31]], {"axis": 1}, (5, -1, 31)),
        ("CONCATENATION", [f32[None, 2], f32[None, 3]], {"axis": 1}, (-1, 5)),
        ("BATCH_MATMUL", [f32[None, 2, None], ones(23, 3)], {}, (-1, 2, 3)),
        ("MEAN", [f32[None, None, 3], [1]], {}, (-1, 3)),
        ("SQUEEZE", [f32[None, None]], {"squeeze_dims": [0]}, (-1,)),
        ("SQUEEZE", [f32[None, 2]], {}, None),
    ],
)
def test_a_dimension_is_free_if_it_depends_on_one(op, operands, options, signature):
    assert GraphBuilder().op(op, *operands, **options).spec.signature == signature


def test_litert_runs_an_operator_that_refuses_the_stored_size():
    pytest.importorskip("ai_edge_litert", reason="LiteRT is not installed")
    conv = SingleOpModel("CONV_2D", IMAGE, ones(1, 3, 3, 1), **VALID, target="litert")
    assert conv(ones(1, 4, 3, 1)) == [9, 9]
    assert conv(ones(1, 3, 3, 1)) == [9]


def test_a_long_chain_stays_free():
    graph = GraphBuilder()
    x = graph.input("x", f32[1, None, 1, 1])
    for _ in range(12):
        x = graph.op("CONV_2D", pool(graph, x), ones(1, 3, 1, 1), **VALID)
    assert x.spec.signature == (1, -1, 1, 1)


def test_a_slice_that_always_fits_is_fixed():
    graph = GraphBuilder()
    padded = graph.op("PAD", f32[None], [[5, 5]])
    assert [graph.op("STRIDED_SLICE", padded, [0], [n], [1]).spec.signature for n in (4, 40)] == [(4,), (-1,)]


def test_a_split_of_an_unknown_shape_has_all_its_outputs():
    graph = GraphBuilder()
    unknown = graph.op("RESHAPE", f32[35], i32[1])
    assert len(graph.op("UNPACK", unknown, num=35)) == 35


def test_an_operator_that_no_size_suits_is_refused():
    with pytest.raises(PrepareError, match="do not broadcast"):
        GraphBuilder().op("ADD", f32[None, 2], f32[None, 3])


def test_a_declared_shape_is_held_to_the_fixed_dimensions_only():
    graph = GraphBuilder()
    assert graph.op("NEG", f32[None, 2], output=f32[7, 2]).spec.signature == (-1, 2)
    with pytest.raises(UsageError, match=r"gives shape \[-1, 2\]"):
        graph.op("NEG", f32[None, 2], output=f32[7, 3])


def test_free_dimensions_pass_through_subgraphs():
    def shrink(g, x):
        return g.op("CONV_2D", pool(g, pool(g, pool(g, x))), ones(2, 3, 3, 1), **VALID)

    body, graph = graph_of(shrink, x=IMAGE), GraphBuilder()
    called = graph.op("STABLEHLO_COMPOSITE", IMAGE, decomposition_subgraph_index=body)
    chosen = graph.op("IF", boolean[1], IMAGE, then_subgraph_index=body, else_subgraph_index=body)
    assert called.spec.signature == chosen.spec.signature == (1, -1, -1, 2)


def test_a_loop_frees_only_the_dimensions_that_change():
    ends = {"n": i32[1], "rows": f32[None, 2], "all": f32[1, 2]}
    condition = graph_of(lambda g, n, *_: g.op("GREATER", n, [0]), **ends)
    body = graph_of(lambda g, n, x, y: (g.op("SUB", n, [1]), x, g.op("CONCATENATION", y, x)), **ends)
    loop = {"cond_subgraph_index": condition, "body_subgraph_index": body}
    graph = graph_of(lambda g, *x: g.op("WHILE", *x, **loop), **ends)
    interpreter = Interpreter(graph.build())
    signatures = [detail["shape_signature"].tolist() for detail in interpreter.get_output_details()]
    assert signatures == [[1], [-1, 2], [-1, 2]]
    assert interpreter.run(np.int32([2]), ones(3, 2), ones(1, 2))[2].shape == (7, 2)


def test_a_custom_function_may_refuse_some_sizes():
    with temporary_kernels():
        custom_op("Frames")(lambda x, length: x.reshape(-1, length))
        frames = SingleOpModel("Frames", f32[None], length=23)
        assert GraphBuilder().op("Frames", f32[None], length=23).spec.signature == (-1, 23)
        assert "FLOAT32[-1, 23]" in repr(frames)
