import numpy as np

from oneop import GraphBuilder, Interpreter, f32, load
from oneop.testing import Case
from oneop.testing.backends.backend import DeclinedError
from oneop.testing.backends.choosing import backend_for
from oneop.testing.checking.checker import verdict_on
from oneop.testing.checking.coverage import Coverage
from oneop.testing.checking.settings import Settings
from oneop.testing.reducing.shrinker import Pass, chunks
from oneop.testing.reducing.trials import Family, Trial
from oneop.testing.tracing.runs import Run, Trace


class Chains(Family):
    """A draft is a chain of operators, each with its first place in it."""

    def record(self, draft):
        if not draft:
            raise DeclinedError("it is empty")
        graph = GraphBuilder()
        x = graph.input("x", f32[2])
        for _, op in draft:
            x = graph.op(op, x)
        graph.output(x)
        trace, inputs = Trace(graph), (np.float32([1, -2]),)
        runs = (Run(inputs, trace.run(inputs)),)
        return Trial(draft, trace, runs, lambda: Case(trace.content, runs))

    def passes(self, first):
        return [Pass("drop operators", chunks, lambda draft, part: [x for x in draft if x not in part])]

    def order(self, draft):
        return len(draft)

    def title(self, draft):
        return " -> ".join(op for _, op in draft)


class Fusing:
    """It goes wrong where a SIN's result stays inside the model and feeds a COS."""

    calls = 0

    def compile(self, content):
        self.calls += 1
        model = load(content)
        graph, run = model.subgraphs[0], Interpreter(model, target="reference").run
        names = " ".join(str(model.op(op)) for op in graph.operators)
        return lambda x: [y + ("SIN COS" in names and len(graph.outputs) == 1) for y in run(x)]


def search(**settings):
    chains = [[(0, "SIN")], list(enumerate(["NEG"] * 9 + ["SIN", "COS"] + ["ABS"] * 6))]
    backend = backend_for(fusing := Fusing())
    return verdict_on(
        ("chains", f32.type),
        chains,
        Chains(),
        Coverage({}),
        backend,
        Settings(9, **settings),
        None,
        lambda: None,
    ), fusing


def test_another_family_brings_only_its_cases_and_passes():
    verdict, _ = search()
    assert (verdict.compared, str(verdict).splitlines()[0]) == (2, "Fusing disagrees on SIN -> COS")


def test_the_calls_that_measure_drift_count_towards_the_budget():
    verdict, fusing = search(shrink_calls=5)
    assert verdict.failures[0].stopped_early
    assert fusing.calls <= 3 + 5 + 1  # the search, the budget, and the judge's call for the last case
