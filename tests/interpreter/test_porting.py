"""Holds every public name, argument and error type to LiteRT's own Python."""

import enum
import importlib
import inspect

import numpy as np
import pytest
from small_graphs import floats, graph_of

import oneop
from oneop import f32, i4, string
from oneop import interpreter as ours

pytest.importorskip("ai_edge_litert.compiled_model", reason="LiteRT is not installed")
PUBLIC = {
    name: value
    for module in ("interpreter", "compiled_model", "options", "environment", "tensor_buffer")
    for name, value in vars(importlib.import_module(f"ai_edge_litert.{module}")).items()
    if not name.startswith("_") and getattr(value, "__module__", "").startswith("ai_edge_litert")
}
theirs = type("LiteRT", (), PUBLIC)
# Their constructors take handles to C++ objects, so scripts use class methods.
MADE_BY_LITERT = ("CompiledModel", "Environment", "TensorBuffer")


def assert_takes_the_same_arguments(mine, other):
    def described(function):
        return [
            (p.name, p.kind, getattr(p.default, "name", p.default))
            for p in inspect.signature(function).parameters.values()
            if p.name != "self" and p.kind != p.VAR_KEYWORD
        ]

    expected = described(other)
    got, extra = described(mine)[: len(expected)], described(mine)[len(expected) :]
    assert [each[:2] for each in got] == [each[:2] for each in expected]
    assert all(kind == inspect.Parameter.KEYWORD_ONLY for _, kind, _ in extra)
    for (name, _, default), (_, _, wanted) in zip(got, expected, strict=True):
        assert default == wanted or "factory" in repr(wanted), name


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_is_there_with_its_arguments(name):
    mine, other = getattr(ours, name), PUBLIC[name]
    if isinstance(other, enum.EnumMeta):
        values = [{key: member.value for key, member in each.__members__.items()} for each in (mine, other)]
        assert values[0] == values[1]
        return
    if name not in MADE_BY_LITERT:
        assert_takes_the_same_arguments(mine, other)
    instances = {
        "CompiledModel": lambda: compiled(ours),
        "Environment": ours.Environment.create,
        "Interpreter": lambda: ours.Interpreter(model_content=NEGATION),
        "InterpreterWithCustomOps": lambda: ours.InterpreterWithCustomOps(model_content=NEGATION),
    }
    holder = instances[name]() if name in instances else mine
    for attribute in (each for each in dir(other) if not each.startswith("_")):
        assert hasattr(holder, attribute), attribute
        if inspect.isroutine(getattr(other, attribute)):
            assert_takes_the_same_arguments(getattr(holder, attribute), getattr(other, attribute))


def model(op, spec, **options):
    graph = graph_of(lambda g, x: g.op(op, x, name="y", **options), x=spec)
    graph.signature("s")
    return graph.to_bytes()


NEGATION = model("NEG", f32[1, 2])


def compiled(api, content=NEGATION):
    return api.CompiledModel.from_buffer(content)


def run_on_host_memory(api, x, y, content=NEGATION):
    buffers = [api.TensorBuffer.create_from_host_memory(array) for array in (x, y)]
    compiled(api, content).run_by_index(0, buffers[:1], buffers[1:])
    return buffers[1].read(y.size, y.dtype).tolist()


def run_on_own_buffers(api, content, x, *read):
    it = compiled(api, content)
    inputs, outputs = it.create_input_buffers(0), it.create_output_buffers(0)
    inputs[0].write(x)
    it.run_by_name("", {"x": inputs[0], "other": inputs[0]}, {"y": outputs[0], "other": inputs[0]})
    details = (
        it.get_input_tensor_details(""),
        it.get_output_buffer_requirements(0),
        outputs[0].get_tensor_details(),
    )
    return outputs[0].read(*read).tolist(), details


def run_with_a_view(api):
    it = api.Interpreter(model_path="", model_content=NEGATION)
    it.resize_tensor_input(0, [np.ceil(0.5), 4 / 2])
    it.allocate_tensors()
    view = it.tensor(np.array(0))()
    view[...] = 3
    return it.get_signature_runner()(x=view)["y"].tolist()


def closed(environment):
    environment.close()
    return environment


SCRIPTS = {
    "free dimension": lambda api: run_on_host_memory(
        api, floats(1, 2, 3), floats(0, 0, 0, 9), model("NEG", f32[None])
    ),
    "packed input": lambda api: run_on_own_buffers(
        api, model("DEQUANTIZE", i4.quantized(1.0)[5]), np.uint8([0x21, 0x43, 0x0F]), 5, np.float32
    ),
    "packed output": lambda api: run_on_own_buffers(
        api, model("QUANTIZE", f32[4], output=i4.quantized(1.0)), floats(1, 2, -3, 4), 2, np.uint8
    ),
    "shaped read": lambda api: run_on_own_buffers(api, NEGATION, floats(1, 2), (1, 2), np.float32),
    "empty key": lambda api: compiled(api).get_signature_index(""),
    "runtime path": lambda api: api.Environment.create("there").options.runtime_path,
    "default options": lambda api: api.Options(cpu_options=None).gpu_options.enforce_f32,
    "held view": run_with_a_view,
}
# Each takes the API, a compiled model, and its input and output buffers.
MISTAKES = {
    "gpu": lambda api, *_: api.CompiledModel.from_buffer(NEGATION, api.HardwareAccelerator(0)),
    "options twice": lambda api, *_: api.CompiledModel.from_buffer(NEGATION, 1, options=api.Options()),
    "no file": lambda api, *_: api.CompiledModel.from_file("absent.tflite"),
    "not a model": lambda api, *_: compiled(api, b"x" * 64),
    "path twice": lambda api, *_: api.Environment.create("a", runtime_path="b"),
    "paths and options": lambda api, *_: api.Environment.create(api.EnvironmentOptions(), runtime_path="b"),
    "closed": lambda api, *_: api.CompiledModel.from_buffer(NEGATION, None, closed(api.Environment.create())),
    "key": lambda api, it, *_: it.get_output_tensor_details("absent"),
    "name": lambda api, it, *_: it.create_output_buffer_by_name("s", "absent"),
    "signature index": lambda api, it, *_: it.create_input_buffers(3),
    "input index": lambda api, it, *_: it.get_input_buffer_requirements(3),
    "strings": lambda api, *_: compiled(api, model("SHAPE", string[2])).create_input_buffers(0),
    "strict resize": lambda api, it, *_: it.resize_input_tensor(0, [2, 2]),
    "negative size": lambda api, it, *_: it.resize_input_tensor(0, [-2, 2], strict=False),
    "resized name": lambda api, it, *_: it.resize_input_tensor_by_name("s", "absent", [2, 2]),
    "too few buffers": lambda api, it, x, y: it.run_by_index(0, [], [y]),
    "no output": lambda api, it, x, y: it.run_by_name("s", {"x": x}, {}),
    "destroyed": lambda api, it, x, y: (x.destroy(), it.run_by_index(0, [x], [y])),
    "read destroyed": lambda api, it, x, y: (x.destroy(), x.read(1, np.float32)),
    "write a list": lambda api, it, x, y: x.write([1, 2]),
    "write float64": lambda api, it, x, y: x.write(np.ones(1)),
    "write too much": lambda api, it, x, y: x.write(floats(1, 2, 3)),
    "read too much": lambda api, it, x, y: y.read(3, np.float32),
    "read no type": lambda api, it, x, y: y.read(1, "nonsense"),
    "long memory": lambda api, *_: run_on_host_memory(api, floats(1, 2, 3), floats(0, 0, 0)),
    "short memory": lambda api, *_: run_on_host_memory(api, floats(1, 2), floats(0)),
    "input type": lambda api, *_: run_on_host_memory(api, np.int32([1, 2]), floats(0, 0)),
    "output type": lambda api, *_: run_on_host_memory(api, floats(1, 2), np.int32([0, 0])),
    "resized index": lambda api, *_: api.Interpreter(model_content=NEGATION).resize_tensor_input(9, [1]),
    "resized to -1": lambda api, *_: api.Interpreter(model_content=NEGATION).resize_tensor_input(0, [-1, 2]),
    "resized to a number": lambda api, *_: api.Interpreter(model_content=NEGATION).resize_tensor_input(0, 3),
    "no interpreter": lambda api, *_: api.SignatureRunner(),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_gives_the_same(name):
    assert SCRIPTS[name](ours) == SCRIPTS[name](theirs)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_raises_the_same_type(name):
    def attempt(api):
        it = compiled(api)
        MISTAKES[name](api, it, *it.create_input_buffers(0), *it.create_output_buffers(0))

    with pytest.raises((ValueError, RuntimeError)) as expected:
        attempt(theirs)
    with pytest.raises(expected.type) as got:
        attempt(ours)
    assert isinstance(got.value, oneop.Error)


def test_a_path_may_be_bytes(tmp_path):
    (tmp_path / "m.tflite").write_bytes(NEGATION)
    assert ours.Interpreter(bytes(tmp_path / "m.tflite")).run([[1, 2]])[0].tolist() == [[-1, -2]]
