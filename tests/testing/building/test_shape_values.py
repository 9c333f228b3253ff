import pickle

import numpy as np
import pytest

from oneop import GraphBuilder, Interpreter, boolean, f32, i32


def stored(graph, wire):
    """The shape and the signature in the file."""
    tensor = graph.build().subgraphs[0].tensors[wire.index]
    return list(tensor.shape), list(tensor.shape_signature or tensor.shape)


def size(graph, x, axis):
    return graph.op("STRIDED_SLICE", graph.op("SHAPE", x), [axis], [axis + 1], [1], shrink_axis_mask=1)


@pytest.mark.parametrize(("batch", "signature"), [(None, [-1, 3, 4]), (1, [1, 3, 4])])
def test_a_reshape_to_a_computed_batch(batch, signature):
    graph = GraphBuilder()
    x = graph.input("x", f32[batch, 12])
    y = graph.op("RESHAPE", x, graph.op("PACK", size(graph, x, 0), 3, 4))
    z = graph.op("MEAN", y, [1])
    assert stored(graph, y) == ([1, 3, 4], signature)
    assert stored(graph, z) == ([1, 4], [signature[0], 4])
    graph.output(z)
    assert Interpreter(model_content=graph.to_bytes(), target="reference").run(np.ones((1, 12), "f"))[
        0
    ].shape == (1, 4)


def test_a_product_of_free_dimensions():
    graph = GraphBuilder()
    x = graph.input("x", f32[None, None, 32])
    rows = graph.op("MUL", size(graph, x, 0), size(graph, x, 1))
    assert stored(graph, graph.op("RESHAPE", x, graph.op("PACK", rows, 4, 8))) == ([1, 4, 8], [-1, 4, 8])


def test_sizes_computed_in_floats():
    graph = GraphBuilder()
    x = graph.input("x", f32[1, None, 6, 3])
    sizes = graph.op("CAST", graph.op("SLICE", graph.op("SHAPE", x), [1], [2]), output=f32)
    y = graph.op("RESIZE_BILINEAR", x, graph.op("CAST", graph.op("MUL", sizes, 2.5), output=i32))
    assert stored(graph, y) == ([1, 2, 15, 3], [1, -1, 15, 3])


def test_a_copy_of_the_graph_still_follows_shapes():
    graph = GraphBuilder()
    graph.op("SHAPE", f32[None, 2], name="sizes")
    copy = pickle.loads(pickle.dumps(graph))
    assert stored(copy, copy.op("FILL", "sizes", 0.0)) == ([1, 2], [-1, 2])


def test_sizes_computed_from_constants():
    graph = GraphBuilder()
    assert stored(graph, graph.op("FILL", graph.op("CONCATENATION", [2], [5]), f32[()])) == ([2, 5], [2, 5])


@pytest.mark.parametrize(
    ("arguments", "rank"),
    [(("RESHAPE", f32[6], i32[2]), 2), (("TRANSPOSE", f32[1, 2, 3], i32[3]), 3), (("WHERE", boolean[4]), 2)],
)
def test_the_rank_is_kept_when_only_running_tells_the_sizes(arguments, rank):
    graph = GraphBuilder()
    assert stored(graph, graph.op(*arguments)) == ([1] * rank, [-1] * rank)


def test_a_rank_that_depends_on_values_stays_unknown():
    graph = GraphBuilder()
    y = graph.op("SUM", f32[2, 3, 4], i32[2])  # the axes may repeat
    assert not graph.build().subgraphs[0].tensors[y.index].has_rank
