import numpy as np
import pytest
from bench import needs, network

import oneop
from oneop import GraphBuilder, UsageError, f16, f32
from oneop.testing import Case, extract, has_constant, has_ops, iota


def test_each_operator_gets_what_it_saw_in_the_model(tmp_path):
    x = iota((1, 4, 4, 2), oneop.i8)
    cases = extract(network(), x, folder=tmp_path)
    assert sorted(p.name for p in tmp_path.iterdir()) == [
        "000_conv_2d",
        "001_add",
        "002_reshape",
        "003_fully_connected",
    ]
    for index in range(4):
        ((seen,), (golden,)) = cases[index].runs[0]
        np.testing.assert_array_equal(seen, x, strict=True)
        x = golden
    whole = oneop.Interpreter(model_content=network().to_bytes()).run(cases[0].runs[0].inputs[0])
    np.testing.assert_array_equal(x, whole[0], strict=True)
    assert Case.load(tmp_path / "001_add") == has_ops("ADD")
    assert len(oneop.load(cases[1].content).buffers) == 1


@pytest.mark.parametrize("runtime", [pytest.param(name, marks=needs(name)) for name in ("litert", "tflm")])
def test_other_runtimes_run_the_pieces(runtime):
    assert [case.replay(runtime) for case in extract(network(), rounding=runtime, runs=3).values()] == [
        []
    ] * 4


def test_weights_that_the_model_expands_become_constants():
    graph = GraphBuilder()
    weights = graph.op("DEQUANTIZE", f16.constant([[1, 2]]), name="weights")
    graph.output(graph.op("FULLY_CONNECTED", f32[None, 2], weights))
    case = extract(graph, [1, 1, 2, 2], op=1)[1]
    assert case == has_constant("weights", [1, 2], [1, 2])
    assert (case.runs[0].outputs[0].tolist(), case.replay()) == ([[3], [6]], [])
    with pytest.raises(UsageError, match="input 0"):
        extract(graph, runs=[[[1, 1]], [[1, 1, 2, 2]]])


def test_an_operator_with_state_keeps_it_over_the_runs():
    graph = GraphBuilder()
    doubled = graph.op("MUL", f32[1, 1], 2.0)
    graph.output(graph.op("RNN", doubled, [[1.0]], [[1.0]], [0.0], f32[1, 1].variable(), activation="NONE"))
    case = extract(graph, op=1, runs=[[[1]], [[2]]])[1]
    assert ([run.outputs[0].item() for run in case.runs], case.replay()) == ([2, 6], [])


def test_control_flow_takes_its_subgraphs_along():
    branches = GraphBuilder(), GraphBuilder()
    for branch, op in zip(branches, ("ADD", "MUL"), strict=True):
        branch.output(branch.op(op, f32[1], 3.0))
    graph = GraphBuilder()
    x = graph.input("x", f32[1])
    choice = graph.op("LESS", x, 0.0)
    graph.output(graph.op("IF", choice, x, then_subgraph_index=branches[0], else_subgraph_index=branches[1]))
    case = extract(graph, op=1, runs=[[[-1]], [[2]]])[1]
    assert ([run.outputs[0].item() for run in case.runs], case.replay()) == ([2, 6], [])


def test_operators_on_resources_cannot_stand_alone():
    graph = GraphBuilder()
    handle = graph.op("VAR_HANDLE", shared_name="v")
    graph.op("ASSIGN_VARIABLE", handle, f32[1])
    graph.output(graph.op("MUL", graph.op("READ_VARIABLE", handle, output=f32[1]), 2.0))
    assert list(extract(graph)) == [3]
    with pytest.raises(UsageError, match=r"op 2 \(READ_VARIABLE\) cannot stand alone"):
        extract(graph, op=2)
    with pytest.raises(UsageError, match="no operator 4"):
        extract(graph, op=4)


def test_an_operators_name_cannot_leave_the_folder(tmp_path):
    with oneop.temporary_kernels():
        oneop.custom_op("../up")(np.negative)
        extract(oneop.SingleOpModel("../up", f32[1]), folder=tmp_path / "cases")
    assert [path.name for path in (tmp_path / "cases").iterdir()] == ["000____up"]


def basic_lstm(state_of):
    """Its kernel writes the new state over the old, even where that is no variable."""
    graph = GraphBuilder()
    x, hidden, cell = (graph.input(name, f32[1, 1]) for name in ("x", "hidden", "cell"))
    weights = [[1.0, 0.5]] * 4, [0.0] * 4
    graph.output(*graph.op("LSTM", x, hidden, *weights, state_of(graph, cell), kernel_type="BASIC"))
    return graph


def test_inputs_that_an_operator_overwrites_are_saved_as_they_were():
    (case,) = extract(basic_lstm(lambda graph, cell: cell), [1], [2], [3]).values()
    assert [x.item() for x in case.runs[0].inputs] == [1, 2, 3]
    assert case.replay() == []


@pytest.mark.parametrize("op", [0, 1])
def test_an_overwritten_intermediate_makes_no_case(op):
    with pytest.raises(UsageError, match="keeps its state in a tensor that it shares"):
        extract(basic_lstm(lambda graph, cell: graph.op("NEG", cell)), op=op)


def test_random_numbers_make_a_case_only_with_a_seed():
    assert not extract(oneop.SingleOpModel("RANDOM_UNIFORM", [3]))
    assert extract(oneop.SingleOpModel("RANDOM_UNIFORM", [3], seed=1))[0].replay() == []


@pytest.mark.parametrize(("ops", "inputs", "outputs"), [(range(1, 4), 1, 1), ([3, 0, 0], 2, 2)])
def test_any_set_of_operators_makes_one_case(ops, inputs, outputs):
    alone = extract(network())
    (case,) = extract(network(), op=ops).values()
    (run,) = case.runs
    assert (len(run.inputs), len(run.outputs), case.replay()) == (inputs, outputs, [])
    np.testing.assert_array_equal(run.inputs[0], alone[min(ops)].runs[0].inputs[0])
    np.testing.assert_array_equal(run.outputs[-1], alone[3].runs[0].outputs[0])


@pytest.mark.parametrize("ops", [[0], [0, 1], [0, 1, 2]])
@needs("litert")
def test_weights_are_fed_where_no_operator_of_the_case_reads_them(ops):
    graph = GraphBuilder()
    weights, more = (graph.op("DEQUANTIZE", f16.constant([[1, k]])) for k in (2, 3))
    graph.output(graph.op("ADD", graph.op("FULLY_CONNECTED", f32[1, 2], weights), more))
    case = extract(graph, op=ops)[0]
    assert [x.dtype.name for x in case.runs[0].inputs].count("float16") == (2 if ops == [0, 1] else 1)
    assert case.replay("litert") == []


def test_every_operator_of_another_model_replaces_the_earlier_ones(tmp_path):
    extract(network(), folder=tmp_path)
    extract(network(), op=1, folder=tmp_path / "007_mine")
    (tmp_path / "001_add/notes.txt").write_text("mine")
    extract(oneop.SingleOpModel("NEG", f32[1]), folder=tmp_path)
    assert sorted(x.parent.name for x in tmp_path.glob("*/case.json")) == ["000_neg", "007_mine"]
    assert (tmp_path / "001_add/notes.txt").read_text() == "mine"
