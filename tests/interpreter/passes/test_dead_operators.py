import numpy as np
from rewriting import ops, rewritten
from small_graphs import graph_of, running_total

from oneop import f32, i4, i32
from oneop.interpreter.passes import drop_dead_operators
from oneop.schema.quantization import Quantization
from oneop.schema.spec import Spec


def test_a_branch_that_leads_nowhere_goes_and_its_input_stays(target):
    def function(graph, x, unused):
        graph.op("ABS", graph.op("ADD", x, unused))
        return graph.op("NEG", x)

    model = rewritten(drop_dead_operators, graph_of(function, x=f32[2], unused=f32[2]), target)
    assert ops(model) == [str(code.op) for code in model.operator_codes] == ["NEG"]
    assert [tensor.name for tensor in model.subgraphs[0].tensors] == ["x", "unused", "neg_2"]


def test_operators_with_state_and_unknown_ones_stay():
    graph = running_total()
    graph.op("LOG_TO_DISK", "sum", output=f32[1])
    assert drop_dead_operators(graph.build()) == graph.build()


def test_the_scales_of_blockwise_weights_stay(target):
    scales = Quantization(np.float32([[1, 2], [3, 4], [5, 6]]), np.zeros((3, 2), np.int64), block_size=2)
    table = Spec(i4.type, (3, 4), scales, np.ones((3, 4), np.int8))

    def function(graph, rows):
        graph.op("NEG", rows)
        return graph.op("EMBEDDING_LOOKUP", rows, table, output=f32)

    assert ops(rewritten(drop_dead_operators, graph_of(function, rows=i32[4]), target)) == [
        "EMBEDDING_LOOKUP"
    ]
