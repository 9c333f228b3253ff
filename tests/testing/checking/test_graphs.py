import numpy as np
import pytest

import oneop
from oneop import UsageError, f32, i8
from oneop.schema.enums import Activation, Op
from oneop.testing import Case, check_graphs, generate_graphs
from oneop.testing.tracing.runs import Trace

OPS = ["ADD", "MUL", "RELU", "TANH"]


class Compiler:
    """Rewrites a model, and then runs it rightly."""

    def __init__(self, *rewrites):
        self.rewrites, self.models = rewrites, []

    def compile(self, content):
        self.models.append(content)
        model = oneop.load(content)
        graph = model.subgraphs[0]
        writers = {y: op for op in graph.operators for y in op.outputs if y not in graph.outputs}
        for rewrite in self.rewrites:
            for op in graph.operators:
                rewrite(model, writers.get(op.inputs[0]), op)
        return oneop.Interpreter(model, target="reference").run


def skips_tanh_before_mul(model, before, op):
    if before and (model.op(before), model.op(op)) == (Op.TANH, Op.MUL):
        op.inputs[0] = before.inputs[0]


def clamps_add_before_tanh(model, before, op):
    if before and (model.op(before), model.op(op)) == (Op.ADD, Op.TANH):
        before.options.fused_activation_function = Activation.RELU


def loses_relu6_of_add(model, before, op):
    if model.op(op) == Op.ADD and op.options.fused_activation_function == Activation.RELU6:
        op.options.fused_activation_function = Activation.NONE


def operators(case):
    model = oneop.load(case.content)
    return [str(model.op(op)) for op in model.subgraphs[0].operators]


@pytest.mark.parametrize("type", [f32, i8], ids=str)
def test_a_right_backend_passes_with_its_coverage(type):
    verdict = check_graphs(type, Compiler(), cases=8)
    assert (bool(verdict), verdict.compared) == (True, 8)
    assert verdict.coverage.tried["pair"]
    assert verdict.coverage.never_reached["operator"]


def test_last_bits_in_every_operator_are_no_fault():
    class Noisy:
        def compile(self, content):
            return lambda *inputs: Trace(content, after=self.disturb).run(inputs)

        def disturb(self, task):
            for slot in task.outputs:
                if slot.array.dtype == np.float32 and task.definition.is_sum:
                    slot.array[...] *= 1 + np.random.default_rng(0).uniform(-3e-7, 3e-7, slot.array.shape)

    assert check_graphs(f32, Noisy(), cases=20, seed=2)


def test_a_wrong_rewrite_is_found_and_shrunk(tmp_path):
    verdict = check_graphs(f32, Compiler(skips_tanh_before_mul), ops=OPS, save=tmp_path, shrink_calls=40)
    assert operators(verdict.case) == ["TANH", "MUL"]
    assert Case.load(tmp_path).replay(Compiler(skips_tanh_before_mul))
    assert not Case.load(tmp_path).replay(Compiler())


def test_keeping_going_tells_faults_apart():
    compiler = Compiler(skips_tanh_before_mul, clamps_add_before_tanh)
    verdict = check_graphs(f32, compiler, ops=OPS, cases=40, keep_going=True, shrink_calls=15)
    assert sorted(operators(x.case) for x in verdict.failures) == [["ADD", "TANH"], ["TANH", "MUL"]]
    assert sum(x.count for x in verdict.failures) == verdict.failed


def test_an_operator_that_is_wrong_alone_fails_but_does_not_end_the_search():
    verdict = check_graphs(f32, Compiler(loses_relu6_of_add), ops=["ADD", "MUL"], cases=20, shrink_calls=5)
    assert (verdict.compared, operators(verdict.case)) == (20, ["ADD"])
    assert "Operators that fail even alone, and in how many graphs: ADD (" in str(verdict)


def test_a_backend_that_is_always_wrong_ends_the_search():
    class Zeros(Compiler):
        def compile(self, content):
            run = super().compile(content)
            return lambda *inputs: [np.zeros_like(y) for y in run(*inputs)]

    verdict = check_graphs(f32, Zeros(), ops=["ADD", "MUL"], pin={"graph_size": 2}, shrink_calls=0)
    assert (bool(verdict), verdict.compared < 50) == (False, True)


def test_where_sees_every_operator():
    verdict = check_graphs(f32, Compiler(), ops=OPS, cases=3, where=lambda p: p.op != "RELU")
    assert "RELU" not in verdict.coverage.tried["operator"]
    assert verdict.declined


def test_a_function_of_one_operator_is_refused():
    with pytest.raises(UsageError, match="cannot run a graph"):
        check_graphs(f32, lambda p, x: x)


def test_generated_cases_are_those_of_the_check(tmp_path):
    check_graphs(i8, compiler := Compiler(), cases=3, seed=4)
    cases = generate_graphs(i8, tmp_path, cases=3, seed=4)
    assert [case.content for case in cases] == compiler.models
    assert not Case.load(tmp_path / "graph_int8_0002").replay()
    for case in generate_graphs(f32, cases=2, max_bytes=2000):
        assert sum(x.nbytes for x in (*case.runs[0].inputs, *case.runs[0].outputs)) <= 2000


def test_an_operator_that_no_graph_holds_is_named():
    verdict = check_graphs(f32, Compiler(), ops=["ADD", "WHILE", "LOGICAL_AND"], cases=3)
    assert "in no graph that was compared: WHILE, LOGICAL_AND." in str(verdict)
    assert "in no graph" not in str(check_graphs(f32, Compiler(), ops=["ADD"], cases=3))


def test_a_pinned_axis_is_in_every_first_input():
    for case in generate_graphs(f32, ops=["TANH"], cases=25, pin={"height": 7}):
        assert case.runs[0].inputs[0].shape[-3:-2] == (7,)
    with pytest.raises(UsageError, match="found no graphs"):
        generate_graphs(f32, ops=["TANH"], cases=1, pin={"height": 7, "rank": 2})


@pytest.mark.parametrize("op", ["WHILE", "IF"])
def test_pieces_come_from_called_subgraphs(op):
    body, condition, main = (oneop.GraphBuilder() for _ in range(3))
    i, x = body.input("i", oneop.i32[()]), body.input("x", f32[2, 4])
    body.output(body.op("ADD", i, 1))
    body.output(body.op("MUL", body.op("TANH", x), 3.0))
    i, x = condition.input("i", oneop.i32[()]), condition.input("x", f32[2, 4])
    condition.output(condition.op("LESS", i, 2))
    operands = main.constant("i", np.int32(0)), main.input("x", f32[2, 4])
    if op == "WHILE":
        results = main.op(op, *operands, cond_subgraph_index=condition, body_subgraph_index=body)
    else:
        flag = main.constant("flag", np.array([True]))
        results = main.op(op, flag, *operands, then_subgraph_index=body, else_subgraph_index=body)
    main.output(results[1])
    verdict = check_graphs(f32, Compiler(skips_tanh_before_mul), like=main.build(), cases=5, shrink_calls=5)
    assert verdict.case == oneop.testing.has_ops("TANH", "MUL")


@pytest.mark.parametrize("period", [1, 3])
def test_a_fault_that_comes_and_goes_is_called_so(period):
    def now_and_then(model, before, op):
        if len(compiler.models) % period == 0:
            skips_tanh_before_mul(model, before, op)

    compiler = Compiler(now_and_then)
    verdict = check_graphs(f32, compiler, ops=["TANH", "MUL"], cases=100, shrink_calls=1)
    assert not verdict
    assert ("comes and goes" in str(verdict)) == (period > 1)
