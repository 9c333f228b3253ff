import numpy as np

from oneop import GraphBuilder, Op, SingleOpModel, f32, i8, near
from oneop.testing import all_named, has_constant, has_names, has_ops, has_shape
from oneop.testing.values.matchers import explain


def network():
    graph = GraphBuilder()
    graph.constant("weights", f32[1, 2].constant([1, 2]))
    graph.constant("codes", i8.quantized(0.5)[2].constant([1, -2]))
    total = graph.op("ADD", f32[1, 2], "weights", name="sum")
    graph.output(graph.op("MUL", total, total, name="square"))
    return graph


def test_shapes():
    y = SingleOpModel("RESHAPE", f32[6], [2, 3])(range(6))
    for shaped in (y, np.zeros((2, 3)), f32[2, 3]):
        assert shaped == has_shape(2, 3)
        assert shaped != has_shape(3, 2)
        assert shaped != has_shape(2, 3, 1)
    assert network()["sum"] == has_shape(1, 2)
    assert explain(y, has_shape(6)) == ["shape [2, 3], expected [6]"]


def test_operators_and_their_names():
    graph = network()
    for form in (graph, graph.build(), graph.to_bytes()):
        assert form == has_ops("ADD", Op.MUL)
        assert form == has_names("sum", "square")
        assert form == all_named()
    assert graph != has_ops("MUL", "ADD")
    assert graph != has_names("sum")
    model = graph.build()
    model.subgraphs[0].tensors[graph["square"].index].name = ""
    assert explain(model, all_named()) == ["op 1 has no name"]


def test_constants():
    graph = network()
    assert graph == has_constant("weights", [1, 2], [1, 2])
    assert graph == has_constant("weights", [1, 2], near([1, 2.1], 0.2))
    assert graph == has_constant("codes", [2], [1, -2])
    assert graph == has_constant("codes", [2], np.array([2, -4], np.int8))
    assert graph != has_constant("weights", [2], [1, 2])
    assert graph != has_constant("weights", [1, 2], [1, 3])
    assert "no constant is named 'sum'" in explain(graph, has_constant("sum", [1, 2], [0, 0]))[0]
