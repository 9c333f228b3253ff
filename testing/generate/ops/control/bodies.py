"""Small subgraphs. They use only common operators, so that a fault lies in the call and not in them."""

from collections.abc import Sequence

from oneop.schema.builder import Wire
from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32, i8, i16, i32
from oneop.testing.building.graph_builder import GraphBuilder
from oneop.testing.generate.search.draw import Draw

TYPES = (f32, i8, i16, i32)
# Runtimes hand tensors over without copying, which goes wrong when a result is not a new tensor.
RESULTS = ("computed", "computed", "passed_through", "rotated", "constant")


def graph_on(specs: Sequence[Spec]) -> tuple[GraphBuilder, list[Wire]]:
    graph = GraphBuilder()
    return graph, [graph.input(f"argument_{k}", spec) for k, spec in enumerate(specs)]


def add(graph: GraphBuilder, x: Wire, y: Wire | Spec) -> Wire:
    total: Wire = graph.op(Op.ADD, x, y, output=x.spec, pot_scale_int16=False)
    return total


def results(d: Draw, graph: GraphBuilder, values: Sequence[Wire], kind: str) -> list[Wire]:
    """One for each of `values`, which all have the same spec."""
    spec = values[0].spec
    first = add(graph, values[0], d.constant(spec[1], -9, 9))
    if kind == "passed_through":
        return [*([first] if len(values) > 1 else values[:1]), *values[1:]]
    if kind == "rotated":
        return [*values[1:], first]
    if kind == "repeated":
        return [first] * len(values)
    if kind == "constant":
        return [graph.constant("result", d.constant(spec)), *(add(graph, x, first) for x in values[1:])]
    return [first, *(add(graph, x, first) for x in values[1:])]


def counted_loop(specs: Sequence[Spec], steps: int) -> tuple[GraphBuilder, GraphBuilder, Wire, list[Wire]]:
    """The condition, the unfinished body, the body's next count, and its other arguments."""
    condition, (count, *_) = graph_on([i32[1], *specs])
    condition.output(condition.op(Op.LESS, count, [steps]))
    body, (count, *values) = graph_on([i32[1], *specs])
    return condition, body, body.op(Op.ADD, count, [1]), values
