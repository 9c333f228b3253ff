import numpy as np
import pytest
from small_graphs import graph_of

import oneop.interpreter as ours
from oneop import GraphBuilder, UsageError, f32, i8
from oneop.interpreter import CompiledModel, HardwareAccelerator, TensorBuffer


def content(key):
    graph = GraphBuilder()
    total = graph.op("ADD", graph.input("b", f32[-1, 2]), graph.input("a", f32[-1, 2]), name="z")
    graph.output(total, graph.op("QUANTIZE", total, output=i8.quantized(0.5, 3), name="q"))
    if key:
        graph.signature(key)
    return graph.to_bytes()


def host(*shape):
    return TensorBuffer.create_from_host_memory(np.ones(shape, np.float32))


def script(api, model_bytes):
    """Gives all that it sees."""
    options = api.Options(api.HardwareAccelerator.CPU, api.CpuOptions(num_threads=2))
    with api.Environment.create() as environment:
        model = api.CompiledModel.from_buffer(model_bytes, environment=environment, options=options)
        (key,) = model.get_signature_list()
        yield model.get_signature_list(), model.get_signature_by_index(0), model.get_num_signatures()
        yield model.get_signature_index(key), model.get_signature_index("absent")
        yield model.get_input_buffer_requirements(1), model.get_output_buffer_requirements(1)
        small = model.create_input_buffers(0)
        small[0].write(np.float32([1, 2]))
        small[1].write(np.float32([3, 4]))
        small[1].write(np.float32([5]))
        for name in "ab":
            model.resize_input_tensor_by_name(key, name, [3, 2])
        yield model.get_input_tensor_details(key), model.get_output_tensor_details(key)
        inputs = {name: model.create_input_buffer_by_name(key, name) for name in "ab"}
        outputs = {name: model.create_output_buffer_by_name(key, name) for name in "zq"}
        for buffer in inputs.values():
            buffer.write(np.arange(6, dtype=np.float32))
        model.run_by_name(key, inputs, outputs)
        yield outputs["z"].read(6, np.float32).tolist(), outputs["q"].read(5, "int8").tolist()
        yield outputs["q"].get_tensor_details(), outputs["z"].read(2, np.int32).tolist()
        model.run_by_index(0, small, [outputs["z"], outputs["q"]])
        yield outputs["z"].read(2, np.float32).tolist()
        model.close()


@pytest.mark.parametrize("key", [None, "go"])
def test_a_script_sees_what_it_sees_in_litert(key):
    theirs = pytest.importorskip("ai_edge_litert.compiled_model")
    assert list(script(ours, content(key))) == list(script(theirs, content(key)))


def test_a_buffer_may_be_the_user_s_own_array():
    model = CompiledModel.from_buffer(graph_of(lambda g, x: g.op("NEG", x), x=f32[2, 2]).to_bytes())
    x, y = np.ones((2, 2), np.float32), np.zeros(4, np.float32)
    buffers = [[TensorBuffer.create_from_host_memory(array)] for array in (x, y)]
    x[1] = 5
    model.run_by_index(0, *buffers)
    assert y.tolist() == [-1, -1, -5, -5]


@pytest.mark.parametrize(
    ("signature", "given", "taken"),
    [([-1], [3], [3]), ([-1, 2], [6], [3, 2]), ([-1, -1], [2, 3], [2, 3]), ([2, 3], [6], [2, 3])],
)
def test_host_memory_sizes_free_dimensions(signature, given, taken):
    model = CompiledModel.from_buffer(
        graph_of(lambda g, x: g.op("SHAPE", x), x=f32[tuple(signature)]).to_bytes()
    )
    (shape,) = model.create_output_buffers(0)
    model.run_by_index(0, [host(*given)], [shape])
    assert shape.read(len(taken), np.int32).tolist() == taken


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m, i, o: i[0].write([1, 2]), "takes a NumPy array"),
        (lambda m, i, o: i[0].write(np.ones(1)), "no 1 values of float64"),
        (lambda m, i, o: i[0].write(np.ones(3, np.float32)), r"float32\[1, 2\] has no 3 values"),
        (lambda m, i, o: o[0].read(-1, np.float32), "has no -1 values"),
        (lambda m, i, o: m.run_by_index(0, i[:1], o), r"inputs \['b', 'a'\]"),
        (lambda m, i, o: m.run_by_index(0, i, o[::-1]), "needs a buffer of its own type"),
        (lambda m, i, o: m.run_by_index(0, i, [host(1), o[1]]), "needs a writable buffer of 8 bytes"),
        (lambda m, i, o: m.run_by_index(0, [host(3)] * 2, o), r"needs a buffer of shape \[-1, 2\]"),
        (lambda m, i, o: m.run_by_index(0, [np.ones(2)] * 2, o), "takes a TensorBuffer"),
        (lambda m, i, o: m.run_by_index(1, i, o), "signature index"),
        (lambda m, i, o: m.create_input_buffer_by_name("go", "c"), "no input 'c'"),
        (lambda m, i, o: (i[0].destroy(), m.run_by_index(0, i, o)), "destroyed"),
        (lambda m, i, o: (m.close(), m.run_by_index(0, i, o)), "closed"),
        (lambda m, i, o: CompiledModel.from_buffer(content("go"), HardwareAccelerator.GPU), "CPU only"),
    ],
)
def test_misuse_is_explained(misuse, message):
    model = CompiledModel.from_buffer(content("go"))
    with pytest.raises(UsageError, match=message):
        misuse(model, model.create_input_buffers(0), model.create_output_buffers(0))
