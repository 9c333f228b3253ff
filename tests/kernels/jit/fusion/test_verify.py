from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from layout_graphs import LayoutGraph

from oneop import GraphBuilder, Interpreter, f32
from oneop.kernels.jit.expressions.tree import Load, Select, nodes
from oneop.kernels.jit.fusion.partition import partition
from oneop.kernels.jit.fusion.verify import verify
from oneop.kernels.jit.target import JitTarget
from oneop.kernels.views import View


class PreparedError(Exception):
    """Ends an allocation before anything is bound or compiled."""


@pytest.fixture
def prepared(monkeypatch):
    """Gives the arguments with which the engine would ask for fusion."""

    def stop(target, *arguments):
        raise PreparedError(*arguments)

    def prepare(graph):
        with pytest.raises(PreparedError) as stopped:
            Interpreter(model_content=graph.to_bytes(), target="jit").allocate_tensors()
        return stopped.value.args

    monkeypatch.setattr(JitTarget, "fuse", stop)
    return prepare


def kinds_of_fusion(calls, groups):
    results = {x for call in calls for x in call.outputs}
    for group in groups:
        if not results.issuperset(group.outputs):
            yield "temporary"
        for store in group.stores:
            if store.head:
                yield "epilogue" if store.place.is_run else "store map"
                yield from ("prologue" for x in store.head.feeds if not isinstance(x.expression, Load))
            yield from ("mask" for leaf in nodes(store.expression)[0] if isinstance(leaf, Select))


def test_thousands_of_partitions(prepared):
    """Each graph is partitioned again with other tensors that must be stored, or that are overwritten."""
    seen = Counter()
    for seed in range(350):
        made = LayoutGraph(seed, sizes=(1, 2, 3, 4, 6))
        calls, outputs, changing = prepared(made.graph)
        tensors = [x for call in calls for x in call.outputs]
        for share in (0, 0.05, 0.1, 0.15, 0.2, 0.3):
            kept = {*outputs, *changing, *(x for x in tensors if made.rng.random() < share)}
            groups = partition(calls, kept, changing)
            verify(calls, kept, changing, groups)
            seen.update(kinds_of_fusion(calls, groups))
            changing = {x for x in tensors if made.rng.random() < share / 2}
    assert all(seen[kind] > 30 for kind in ("epilogue", "prologue", "store map", "mask", "temporary")), seen


def swap_arguments(groups, store):
    store.expression = replace(store.expression, arguments=store.expression.arguments[::-1])


def forget_store_map(groups, store):
    store.place = View.whole(24)


def store_half(groups, store):
    store.place = View.of((2, 3, 4), (0, 4, 1))


def run_too_early(groups, store):
    groups.reverse()


def lose_a_group(groups, store):
    groups.pop()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (swap_arguments, "gets other values"),
        (forget_store_map, "gets other values"),
        (store_half, "do not cover"),
        (run_too_early, "is read, but is not stored"),
        (lose_a_group, "is not stored"),
    ],
)
def test_a_wrong_partition_is_found(prepared, fault, message):
    graph = GraphBuilder()
    y = graph.op("FULLY_CONNECTED", f32[2, 3, 5], np.ones((4, 5), np.float32), keep_num_dims=True)
    graph.output(graph.op("SUB", graph.op("TRANSPOSE", y, [1, 0, 2]), graph.op("SOFTMAX", f32[3, 2, 4])))
    arguments = prepared(graph)
    groups = partition(*arguments)
    verify(*arguments, groups)
    fault(groups, groups[-1].stores[0])
    with pytest.raises(AssertionError, match=message):
        verify(*arguments, groups)
