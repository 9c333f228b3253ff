"""Arithmetic on sizes, which is folded again at each resize."""

import numpy as np
import pytest
from small_graphs import graph_of

from oneop import Interpreter, InvokeError, f32
from oneop.interpreter.engine.task import Task


def length_of(graph, x):
    return graph.op("GATHER", graph.op("SHAPE", x), np.int32(0))


def opened(function, target, **limits):
    return Interpreter(graph_of(function, x=f32[-1, 2]).build(), target=target, **limits)


def rows(count):
    return np.arange(2 * count, dtype=np.float32).reshape(count, 2)


def flattened(graph, x):
    size = graph.op("MUL", length_of(graph, x), np.int32(2))
    return graph.op("RESHAPE", x, graph.op("PACK", size)), size


def test_new_and_recent_lengths_get_their_own_sizes(target):
    interpreter = opened(flattened, target)
    for count in (3, 5, 4, 3, 0, 9, 5, 1):
        flat, size = interpreter.run(rows(count))
        assert flat.tolist() == list(range(2 * count))
        assert size == 2 * count
        assert [node.is_folded for node in interpreter.nodes] == [True] * 4 + [False]


def test_only_the_operators_that_see_a_new_shape_are_prepared_again(target, monkeypatch):
    interpreter, prepared, prepare = opened(flattened, target), [], Task.prepare
    for count in (2, 3):
        interpreter.run(rows(count))
    monkeypatch.setattr(Task, "prepare", lambda task, *rest: prepared.append(task.op) or prepare(task, *rest))
    interpreter.run(rows(4))
    assert list(map(str, prepared)) == ["SHAPE", "RESHAPE"]


def test_a_result_may_outgrow_a_list_of_sizes_and_shrink_again(target):
    def doubled_indices(graph, x):
        indices = graph.op("RANGE", np.int32(0), length_of(graph, x), np.int32(1))
        return graph.op("ADD", indices, indices)

    interpreter = opened(doubled_indices, target, max_bytes=1 << 20)
    for count in (2, 3, 64, 65, 4, 5, 10_000, 6, 7, 10_001, 8, 9, 10_002):
        assert interpreter.run(rows(count))[0].tolist() == list(range(0, 2 * count, 2))


def test_a_size_that_is_a_bad_index_is_reported_by_invoke(target):
    interpreter = opened(lambda g, x: g.op("GATHER", [10, 11, 12, 13], length_of(g, x)), target)
    for count in (1, 2, 4, 3, 7, 0):
        if count < 4:
            assert interpreter.run(rows(count))[0] == 10 + count
        else:
            with pytest.raises(InvokeError, match=rf"op 2 \(GATHER\): index {count} is outside 0..3"):
                interpreter.run(rows(count))
