import copy

import numpy as np
import pytest
from small_graphs import floats, graph_of

from oneop import Interpreter, UsageError, f32, load, optimize
from oneop.interpreter.passes import PASSES, remove_noop_reshapes
from oneop.schema.tables import Buffer, Metadata

PLAN, X = "OfflineMemoryAllocation", floats(1, -2, 3, -4)


def network():
    def layers(g, x):
        g.op("ABS", x, name="dead")
        same = g.op("RESHAPE", g.op("NEG", x, name="a"), [4], name="b")
        doubled = g.op("ADD", same, same, name="c")
        return g.op("MUL", g.op("ADD", doubled, same, name="d"), g.op("NEG", floats(2), name="k"), name="y")

    return graph_of(layers, x=f32[4]).build()


def attach(model, name, data):
    model.buffers.append(Buffer(data))
    model.metadata.append(Metadata(name, len(model.buffers) - 1))
    return model


def planned(**offsets):
    model = network()
    each = [offsets.get(tensor.name, -1) for tensor in model.subgraphs[0].tensors]
    return attach(model, PLAN, np.int32([1, 0, len(each), *each]).tobytes())


def offsets_of(model):
    (entry,) = model.metadata
    _, _, count, *offsets = np.frombuffer(model.buffers[entry.buffer].data, "<i4").tolist()
    assert count == len(offsets)
    return {t.name: at for t, at in zip(model.subgraphs[0].tensors, offsets, strict=True) if at >= 0}


def notes(changes):
    return [change.description for change in changes if change.name == "metadata"]


APART = {"x": 0, "dead": 16, "a": 32, "b": 48, "c": 64, "d": 80, "k": 96, "y": 112}
# `c` takes the place of `a`, which is free only while the RESHAPE copies it.
TIGHT = APART | {"c": 32}


def test_a_plan_keeps_the_offsets_of_the_tensors_that_are_left():
    smaller, changes = optimize(planned(**APART), static=True)
    assert offsets_of(smaller) == {"x": 0, "a": 32, "c": 64, "d": 80, "y": 112}
    assert not notes(changes)


def test_a_tensor_that_now_lives_into_anothers_place_loses_its_offset():
    smaller, changes = optimize(planned(**TIGHT), static=True)
    assert offsets_of(smaller) == {"x": 0, "c": 32, "d": 80, "y": 112}
    assert notes(changes) == [f"took 'a' out of {PLAN}, as it would now overlap another"]


@pytest.mark.parametrize("offsets", [APART, TIGHT])
@pytest.mark.parametrize("passes", [PASSES, *([each] for each in PASSES)])
def test_tflite_micro_runs_the_new_plan(offsets, passes):
    runtime = pytest.importorskip(
        "tflite_micro.python.tflite_micro.runtime", reason="tflite-micro is not installed"
    )
    micro = runtime.Interpreter.from_bytes(optimize(planned(**offsets), passes, static=True)[0].to_bytes())
    micro.set_input(X, 0)
    micro.invoke()
    assert micro.get_output(0).tolist() == Interpreter(network()).run(X)[0].tolist()


@pytest.mark.parametrize(("name", "data"), [(PLAN, b"\1\0"), ("model_control_dependencies", b"\1\1\1\2\6")])
def test_what_cannot_be_kept_true_is_dropped_and_reported(name, data):
    smaller, changes = optimize(attach(network(), name, data), static=True)
    assert not load(smaller.to_bytes()).metadata
    assert notes(changes)[0].startswith(f"dropped the metadata {name!r}")
    with pytest.warns(UserWarning, match="dropped"):
        remove_noop_reshapes(attach(network(), name, data), static=True)


@pytest.mark.parametrize(("name", "doubts"), [("TFLITE_METADATA", 0), ("debug_metadata", 0), ("ours", 1)])
def test_other_metadata_is_kept_with_a_note_if_unknown(name, doubts):
    model = attach(network(), name, b"data")
    model.buffers.append(Buffer(b"that it points to"))
    smaller, changes = optimize(model, static=True)
    kept = smaller.metadata[0].buffer
    assert [buffer.data for buffer in smaller.buffers[kept : kept + 2]] == [b"data", b"that it points to"]
    assert len(notes(changes)) == doubts


def test_compressed_constants_are_left_alone():
    model = attach(network(), "COMPRESSION_METADATA", b"tables")
    same, changes = optimize(model)
    assert same == model
    assert ["compressed" in change.description for change in changes] == [True]

    def insert(model):
        model.subgraphs[0].tensors.reverse()
        return model

    with pytest.raises(UsageError, match="COMPRESSION_METADATA"):
        optimize(model, [insert])


def test_a_users_pass_gets_the_same_care():
    def expose(model):
        graph = model.subgraphs[0]
        graph.outputs += [i for i, tensor in enumerate(graph.tensors) if tensor.name == "a"]
        return model

    edited, changes = optimize(attach(planned(**TIGHT), "TFLITE_METADATA", b"M001"), [expose])
    assert "a" not in offsets_of(edited)
    assert len(notes(changes)) == 2
    assert not optimize(planned(**TIGHT), [lambda model: expose(copy.deepcopy(model))])[0].metadata
