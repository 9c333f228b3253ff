import numpy as np
import pytest

from oneop import GraphBuilder, Interpreter, i8, u8
from oneop.kernels.jit.codegen.isa import executable, using
from oneop.kernels.jit.expressions import tables


def swish(graph, x, q):
    return graph.op("MUL", x, graph.op("LOGISTIC", x), output=q)


def through_floats(graph, x, q):
    return graph.op("QUANTIZE", graph.op("LEAKY_RELU", graph.op("DEQUANTIZE", x), alpha=0.1), output=q)


def with_scalars(graph, x, q):
    y = graph.op("SUB", q.constant(0.5), graph.op("MUL", x, q.constant(-1.5), output=q), output=q)
    return graph.op("TANH", y)


def after_a_second_operand(graph, x, q):
    return swish(graph, graph.op("ADD", x, graph.op("REVERSE_V2", x, [0]), output=q), q)


def with_a_vector(graph, x, q):
    return graph.op("RELU", graph.op("MUL", x, q.constant(np.linspace(-2, 2, 256)), output=q), output=q)


@pytest.mark.parametrize("q", [i8.range(-3, 5), u8.range(-4, 2)], ids=["int8", "uint8"])
@pytest.mark.parametrize(
    ("chain", "count"),
    [(swish, 1), (through_floats, 1), (with_scalars, 1), (after_a_second_operand, 1), (with_a_vector, 0)],
)
def test_a_function_of_one_byte_is_one_lookup(monkeypatch, q, chain, count):
    made, lookup = [], tables._lookup
    monkeypatch.setattr(tables, "_lookup", lambda *x: made.append(x) or lookup(*x))
    graph = GraphBuilder()
    graph.output(chain(graph, graph.input("x", q[256]), q))
    codes = np.random.default_rng(0).permutation(256).astype(q.dtype)
    (expected,) = Interpreter(model_content=graph.to_bytes(), target="reference").run(codes)
    with using(executable()[-(q.dtype == np.uint8)]):  # the best way to look up, and the plainest
        (got,) = Interpreter(model_content=graph.to_bytes(), target="jit").run(codes)
    assert (got.tolist(), len(made)) == (expected.tolist(), count)
