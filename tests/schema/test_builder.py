from dataclasses import replace

import numpy as np
import pytest

import oneop
from oneop import Op, UsageError, f32, i4, i8
from oneop.schema.builder import Assembler
from oneop.schema.quantization import Quantization


def test_tensors_are_wired_and_found_by_name():
    graph = Assembler()
    graph.input("x", f32[-1, 2])
    weights = graph.constant("w", np.int8([1, 2]))
    graph.output("x", weights)
    model = graph.build()
    x, w = model.subgraphs[0].tensors
    assert graph["w"] is weights
    assert (x.shape, x.shape_signature, model.data(x), model.data(w)) == ([1, 2], [-1, 2], None, b"\1\2")
    assert (model.subgraphs[0].inputs, model.subgraphs[0].outputs) == ([0], [0, 1])


def test_both_operator_codes_are_written():
    graph = oneop.GraphBuilder()
    graph.op("GELU", f32[1])
    (code,) = graph.build().operator_codes
    assert (code.builtin_code, code.deprecated_builtin_code, code.op) == (Op.GELU, 127, Op.GELU)


def test_a_second_signature_brings_its_graph_and_constants():
    main, other = Assembler(), Assembler("other")
    main.output(main.constant("a", np.int8([1])))
    other.output(other.constant("b", np.int8([2])))
    main.signature("second", other)
    model = oneop.load(main.to_bytes())
    assert (model.signature_defs[0].subgraph_index, model.signature_defs[0].outputs[0].name) == (1, "b")
    assert [model.data(graph.tensors[0]) for graph in model.subgraphs] == [b"\1", b"\2"]


def test_blockwise_scales_and_zero_points_become_tensors():
    blocks = Quantization(np.float32([[0.5, 2]]), np.int64([[1, -1]]), block_size=2)
    graph = Assembler()
    graph.constant("w", replace(i4[1, 4], quantization=blocks).constant(np.int8([[1, 2, 3, 4]])))
    slots = oneop.Interpreter(model_content=graph.to_bytes())._main.slots
    assert slots[-1].operand.quantization == blocks


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda g: g["y"], "no tensor 'y'; it has x"),
        (lambda g: g.input("x", f32[1]), "already has a tensor named 'x'"),
        (lambda g: g.input("y", f32), "needs a shape"),
        (lambda g: g.constant("y", f32[1]), "has no values"),
        (lambda g: g.output(Assembler().input("x", f32[1])), "belongs to another graph"),
        (lambda g: g.input("y", i8.quantized([1, 2], axis=1)[2, 3]), "2 scales along axis 1"),
    ],
)
def test_refusals(act, message):
    graph = Assembler()
    graph.input("x", f32[1])
    with pytest.raises(UsageError, match=message):
        act(graph)
