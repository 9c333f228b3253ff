import itertools
import os
import time

import numpy as np
import pytest
from miscompilers import Miscompiler, chain, fused, ops_of

from oneop import GraphBuilder, Interpreter, UsageError, f32, i8, load
from oneop.testing import Case, isolated, reduce
from oneop.testing.backends.backend import Backend, LoadError

RNG = np.random.default_rng(0)
SHORT = chain("NEG", "ABS", "SIN", "COS", "NEG").to_bytes()


def reference(content):
    return Interpreter(model_content=content, target="reference").run


def test_hundreds_of_operators_take_at_most_150_calls(tmp_path):
    backend, seen = Miscompiler(), []
    model = chain(*["NEG"] * 130, "SIN", "COS", *["NEG"] * 77, shape=(2,))
    verdict = reduce(model, backend, save=tmp_path, progress=seen.append)
    assert (bool(verdict), ops_of(verdict.case), verdict.operators) == (False, ["SIN", "COS"], (130, 131))
    assert verdict.calls == backend.calls <= 150
    assert verdict.case.runs[0].inputs[0].size == 1
    assert (seen[0].operators, seen[-1].operators) == (209, 2)
    assert "2 of the 209 operators of the model (130..131)" in str(verdict)
    assert Case.load(tmp_path).replay(backend)
    assert not Case.load(tmp_path).replay()


def test_the_limit_on_calls_holds_when_little_can_go():
    backend = Miscompiler(lambda content: len(load(content).subgraphs[0].operators) > 45)
    verdict = reduce(chain(*["NEG"] * 50), backend, max_calls=40)
    assert backend.calls <= 40
    assert "stopped early" in str(verdict)


def test_a_piece_is_fed_what_it_saw():
    class WrongOnNine:
        def compile(self, content):
            return lambda x: [y + (fused(content) and bool({-3, 9} & {*x})) for y in reference(content)(x)]

    verdict = reduce(chain("SQUARE", "SIN", "COS", shape=(4,)), WrongOnNine(), [1, 2, -3, 4])
    assert (ops_of(verdict.case), verdict.case.runs[0].inputs[0].tolist()) == (["SIN", "COS"], [9])


def test_the_middle_goes_between_operators_that_are_far_apart():
    def has_both(content):
        return {"SIN", "COS"} <= set(ops_of(Case(content, ())))

    verdict = reduce(chain("NEG", "SIN", *["NEG"] * 30, "COS", "NEG"), Miscompiler(has_both))
    assert verdict.operators == (1, 32)


def test_an_operator_is_bypassed_if_its_neighbours_must_stay_joined():
    def is_one_chain(content):
        ops = ops_of(Case(content, ()))
        return {"SIN", "COS"} <= set(ops) and len(load(content).subgraphs[0].outputs) == 1

    assert reduce(chain("SIN", "NEG", "ABS", "COS"), Miscompiler(is_one_chain)).operators == (0, 3)


def test_a_branch_becomes_a_constant_for_a_backend_with_one_input():
    class OneInput(Miscompiler):
        def compile(self, content):
            if len(load(content).subgraphs[0].inputs) > 1:
                raise NotImplementedError
            return super().compile(content)

    graph = GraphBuilder()
    x = graph.input("x", f32[4])
    graph.output(graph.op("MUL", graph.op("SIN", x), graph.op("EXP", graph.op("NEG", x))))
    verdict = reduce(graph, OneInput(lambda content: fused(content, "SIN", "MUL")))
    assert (ops_of(verdict.case), len(verdict.case.runs[0].inputs)) == (["SIN", "MUL"], 1)


def test_shapes_shrink_through_channel_scales_and_a_reshape():
    graph, q = GraphBuilder(), i8.range(-4, 4)
    weights = i8.quantized(np.linspace(0.01, 0.02, 6), axis=0)[6, 1, 1, 5].constant(
        RNG.uniform(-1, 1, (6, 1, 1, 5))
    )
    y = graph.op(
        "CONV_2D", graph.input("x", q[1, 7, 7, 5]), weights, np.zeros(6, np.int32), output=i8.range(-99, 99)
    )
    graph.output(graph.op("RESHAPE", y, [1, 49, 6]))
    verdict = reduce(graph, Miscompiler(lambda content: fused(content, "CONV_2D", "RESHAPE")))
    assert [x.shape for side in verdict.case.runs[0] for x in side] == [(1, 1, 1, 1), (1, 1, 1)]


def test_no_edit_divides_by_zero():
    graph = GraphBuilder()
    graph.output(graph.op("COS", graph.op("DIV", graph.input("x", f32[2]), np.float32([2, 4]))))
    case = reduce(graph, Miscompiler(lambda content: fused(content, "DIV", "COS"))).case
    assert Interpreter(model_content=case.content).run(np.float32([8]))[0] in np.cos(np.float32([4, 2]))


def test_a_large_error_is_not_traded_for_a_rough_kernel():
    def error(content):
        return fused(content) + 2e-4 * ("EXP" in ops_of(Case(content, ())))

    assert ops_of(reduce(chain("EXP", "NEG", "SIN", "COS"), Miscompiler(error)).case) == ["SIN", "COS"]


def test_an_exception_does_not_slip_to_another():
    def raises(content):
        if fused(content):
            raise RuntimeError("internal compiler error")
        raise KeyError

    verdict = reduce(SHORT, Miscompiler(raises))
    assert (ops_of(verdict.case), verdict.failures[0].kind) == (["SIN", "COS"], "exception")


def test_a_model_that_a_runtime_cannot_load_reduces():
    class Runtime(Backend):
        name = "runtime"

        def compile(self, content):
            if fused(content):
                raise LoadError(f"node {len(content)} failed to prepare")
            return lambda inputs, like: (like, frozenset())

    assert ops_of(reduce(SHORT, Runtime()).case) == ["SIN", "COS"]


@pytest.mark.parametrize("kind", ["crash", "hang"])
def test_crashes_and_hangs_reduce(kind):
    class Dying:
        def compile(self, content):
            if b"x\0" in content and b"cos_0" in content:
                os.abort() if kind == "crash" else time.sleep(60)
            raise NotImplementedError

    verdict = reduce(
        chain("COS", "NEG", shape=(1,)), isolated(Dying()), [0], timeout=0.5 + 60 * (kind == "crash")
    )
    assert (ops_of(verdict.case), verdict.failures[0].kind) == (["COS"], kind)


def test_a_model_that_does_not_fail(tmp_path):
    verdict = reduce(SHORT, "reference", save=tmp_path / "case")
    assert (bool(verdict), verdict.case, list(tmp_path.iterdir())) == (True, None, [])
    assert "does not fail on the model" in str(verdict)


@pytest.mark.parametrize("pattern", [(1, 1, 0), (0, 0, 0, 1)])
def test_a_model_that_fails_now_and_then(pattern):
    errors = itertools.cycle(pattern)
    verdict = reduce(SHORT, Miscompiler(lambda content: next(errors)))
    assert (bool(verdict), verdict.is_intermittent, verdict.case.content) == (False, True, SHORT)
    assert "only now and then" in str(verdict)


def test_a_piece_that_failed_by_luck_is_not_the_result():
    seen = set()

    def is_hit(content):
        is_new, _ = content not in seen, seen.add(content)
        return fused(content) and (is_new or load(content).subgraphs[0].tensors[0].shape == [3, 4])

    verdict = reduce(SHORT, backend := Miscompiler(is_hit))
    assert ops_of(verdict.case) == ["SIN", "COS"]
    assert verdict.case.replay(backend)


def test_ctrl_c_leaves_the_best_case_which_reduces_further(tmp_path):
    def interrupt(progress):
        if progress.operators < 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reduce(SHORT, Miscompiler(), save=tmp_path / "a", progress=interrupt)
    assert len(ops_of(Case.load(tmp_path / "a"))) == 4
    assert ops_of(reduce(tmp_path / "a", Miscompiler()).case) == ["SIN", "COS"]


def test_state_keeps_the_runs_that_it_needs():
    class Forgetful:
        def compile(self, content):
            return lambda *inputs: reference(content)(*inputs)

    graph = GraphBuilder()
    weights = RNG.normal(size=(3, 3)).astype(np.float32)
    x = graph.op("NEG", graph.input("x", f32[1, 3]))
    y = graph.op("RNN", x, weights, weights, weights[0], f32[1, 3].variable(), activation="TANH")
    graph.output(graph.op("NEG", y))
    assert reduce(graph, Forgetful())
    case = reduce(graph, Forgetful(), runs=5).case
    assert (ops_of(case), len(case.runs)) == (["RNN"], 2)
    assert not case.replay()


def test_random_numbers_without_a_seed_are_no_fault():
    graph = GraphBuilder()
    graph.output(graph.op("ADD", graph.input("x", f32[4]), graph.op("RANDOM_UNIFORM", [4])))
    assert reduce(graph, Miscompiler())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"max_calls": 3}, "at least 40"), ({"timeout": 0}, "positive"), ({}, "too large")],
)
def test_refusals(options, message):
    class Declines:
        def compile(self, content):
            raise NotImplementedError("too large")

    with pytest.raises(UsageError, match=message):
        reduce(SHORT, Declines(), **options)


def test_steps_that_add_up_reduce_to_the_operator_that_rounds_otherwise():
    class OtherRounding:
        def compile(self, content):
            return Interpreter(model_content=content, target="reference", rounding="xnnpack").run

    graph, q = GraphBuilder(), i8.range(-4, 4)
    x = graph.input("x", q[4096])
    y = graph.op("MUL", x, graph.input("y", q[4096]), output=i8.range(-3.1, 3.1))
    graph.output(graph.op("QUANTIZE", graph.op("DEQUANTIZE", y), output=i8.range(-1, 1)))
    verdict = reduce(graph, OtherRounding())
    assert "by up to 1\\n" in repr(verdict.case.about)
    assert ops_of(verdict.case) == ["MUL"]


def test_constants_keep_sharing_their_buffer():
    def shares(content):
        buffers = [x.buffer for x in load(content).subgraphs[0].tensors if x.buffer]
        return len(set(buffers)) < len(buffers)

    graph = GraphBuilder()
    x = graph.op("ADD", graph.op("NEG", graph.input("x", f32[1])), np.float32([2]))
    graph.output(graph.op("MUL", x, np.float32([3])))
    model = load(graph.to_bytes())
    first, second = (x for x in model.subgraphs[0].tensors if x.buffer)
    second.buffer = first.buffer
    assert ops_of(reduce(model, Miscompiler(shares)).case) == ["ADD", "MUL"]
