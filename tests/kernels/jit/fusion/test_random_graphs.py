"""Fused graphs must give the reference target's bits."""

from itertools import islice

import pytest
from layout_graphs import LayoutGraph

from oneop import Interpreter, f32, i8
from oneop.testing.generate.graphs import GraphSearch


def fused_share(content, inputs):
    """The share of the operators that were fused, after checking the results."""
    expected = Interpreter(model_content=content, target="reference").run(*inputs)
    compiled = Interpreter(model_content=content, target="jit")
    for _ in range(2):
        for ours, theirs in zip(compiled.run(*inputs), expected, strict=True):
            assert ours.tobytes() == theirs.tobytes()
    return sum(node.fused_into is not None for node in compiled.nodes) / len(compiled.nodes)


def test_graphs_of_layouts():
    shares = []
    for made in map(LayoutGraph, range(10)):
        inputs = [x.spec.encode(made.rng.normal(size=x.spec.shape)) for x in made.graph.inputs]
        shares.append(fused_share(made.graph.to_bytes(), inputs))
    assert sum(shares) > len(shares) / 3


@pytest.mark.parametrize("type", [f32, i8], ids=["float", "int8"])
def test_searched_graphs(type):
    assert any([fused_share(x.content, x.inputs) for x in islice(GraphSearch(type, seed=0), 3)])  # noqa: C419


def test_searched_products_and_transposes():
    """With few operators, a short search meets many epilogues that are read in another order."""
    search = GraphSearch(f32, ops=["CONV_2D", "FULLY_CONNECTED", "TRANSPOSE", "RELU", "ADD"])
    assert sum(fused_share(x.content, x.inputs) for x in islice(search, 30)) > 30 / 5
