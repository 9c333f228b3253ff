"""The same programs on LiteRT's Interpreter and on ours."""

import platform

import numpy as np
import pytest
from oracle import run
from small_graphs import chain, floats, graph_of, running_total

import oneop
from oneop import boolean, f16, f32, i4, i8, i32, string
from oneop import interpreter as ours

theirs = pytest.importorskip("ai_edge_litert.interpreter", reason="LiteRT is not installed")


def two_signatures():
    q = i8.range(-1, 3)
    weights = i8.symmetric(np.arange(12.0).reshape(3, 4) - 5, axis=0)
    main = graph_of(
        lambda g, z, a: (
            g.op("FULLY_CONNECTED", z, weights, output=q, name="y"),
            g.op("ADD", a, a, name="b"),
        ),
        z=q[-1, 4],
        a=f32[()],
    )
    main.signature("main")
    main.signature("square", graph_of(lambda g, x: g.op("MUL", x, x, name="y"), x=f32[2]))
    return main.to_bytes()


def opened(module, content, allocate=True):
    interpreter = module.Interpreter(None, content, None, 1, module.OpResolverType.BUILTIN_REF)
    if allocate:
        interpreter.allocate_tensors()
    return interpreter


def described(value):
    """Comparable with ==, types included."""
    if isinstance(value, dict):
        return [(key, described(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    return (
        (value.dtype, value.shape, value.tolist()) if isinstance(value, np.ndarray) else (type(value), value)
    )


def assert_alike(program, content):
    assert described(program(opened(ours, content))) == described(program(opened(theirs, content)))


def test_resolver_types_and_delegates_are_accepted():
    assert {t.name: t.value for t in ours.OpResolverType} == {t.name: t.value for t in theirs.OpResolverType}
    with pytest.warns(UserWarning, match="libnpu.so is not used"):
        delegate = ours.load_delegate("libnpu.so", {"device": "usb"})
    interpreter = ours.Interpreter(None, chain(1).to_bytes(), [delegate], 2, theirs.OpResolverType.BUILTIN)
    assert interpreter.run([[0, 1, 2, 3]])[0].tolist() == [[1, 2, 3, 4]]


def test_details():
    def program(it):
        runner = it.get_signature_runner("square")
        return [
            (it.get_input_details(), it.get_output_details(), it.num_subgraphs(), it._get_ops_details()),
            (it.get_tensor_details()[:5], it.get_tensor_details(1), it.get_signature_list()),
            (runner.get_input_details(), runner.get_output_details()),
        ]

    assert_alike(program, two_signatures())


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        (string[2], np.array(["a", "é"])),
        (string[1], np.array([b"a\0b"], object)),
        (boolean[()], np.True_),
        (f16[1], np.ones(1, np.float16)),
        (i32[1, 2], np.asfortranarray([[1, 2]], np.int32)),
    ],
)
def test_values_go_in_and_come_out_alike(spec, value):
    def program(it):
        it.set_tensor(0, value)
        it.invoke()
        return it.get_input_details(), it.get_tensor(0)

    assert_alike(program, graph_of(lambda g, x: x, x=spec).to_bytes())


def test_sub_byte_details():
    assert_alike(lambda it: it.get_input_details(), graph_of(lambda g, x: x, x=i4[3]).to_bytes())


def test_resizing_and_views():
    def program(it):
        (x,), (y,) = it.get_input_details(), it.get_output_details()
        it.resize_tensor_input(x["index"], np.array([3, 4]), strict=True)
        it.resize_tensor_input(y["index"], [3, 4])
        it.allocate_tensors()
        it.tensor(x["index"])()[...] = np.arange(12).reshape(3, 4)
        it.invoke()
        return it.tensor(y["index"])().copy(), it.get_output_details()

    assert_alike(program, chain(3).to_bytes())


@pytest.mark.skipif(platform.machine() == "aarch64", reason="LiteRT's Arm wheel crashes on these inputs")
def test_signature_runners():
    def program(it):
        codes = np.arange(8, dtype=np.int8).reshape(2, 4)
        main, square = it.get_signature_runner("main"), it.get_signature_runner("square")
        return main(a=np.float32(2), z=codes), square(x=floats(1, 2, 3)), square.get_output_details()

    assert_alike(program, two_signatures())


def test_resource_variables_survive_reset_all_variables():
    def program(it):
        for _ in range(2):
            it.reset_all_variables()
            it.set_tensor(0, floats(1, 2))
            it.invoke()
        return it.get_tensor(it.get_output_details()[0]["index"])

    assert_alike(program, running_total().to_bytes())


def invoke_with_a_view(it):
    view = it.tensor(0)()[0]
    it.invoke()
    return view


MISTAKES = {
    "tensor index": lambda it: it.get_tensor(99),
    "negative index": lambda it: it.set_tensor(-1, floats(1)),
    "subgraph index": lambda it: it.get_tensor_details(2),
    "type": lambda it: it.set_tensor(0, np.zeros((1, 4), np.float32)),
    "list": lambda it: it.set_tensor(1, 1.0),
    "shape": lambda it: it.set_tensor(0, np.zeros((2, 4), np.int8)),
    "rank": lambda it: it.set_tensor(0, np.zeros(4, np.int8)),
    "strict resize": lambda it: it.resize_tensor_input(0, [1, 5], strict=True),
    "invoke after resize": lambda it: (it.resize_tensor_input(0, [2, 4]), it.invoke()),
    "held view": invoke_with_a_view,
    "ambiguous signature": lambda it: it.get_signature_runner(),
    "signature key": lambda it: it.get_signature_runner("cube"),
    "signature input": lambda it: it.get_signature_runner("square")(y=floats(1)),
    "missing input": lambda it: it.get_signature_runner("square")(),
}
TOO_EARLY = {
    "invoke": lambda it: it.invoke(),
    "set": lambda it: it.set_tensor(1, np.float32(1)),
    "get": lambda it: it.get_tensor(0),
}
BAD_ARGUMENTS = {
    "no model": {},
    "two models": {"model_path": "m.tflite", "model_content": b"model"},
    "no file": {"model_path": "missing.tflite"},
    "not a model": {"model_content": b"this is not a model"},
    "threads": {"model_content": two_signatures(), "num_threads": 0},
    "resolver": {"model_content": two_signatures(), "experimental_op_resolver_type": "fast"},
}


def assert_fails_alike(program):
    with pytest.raises((ValueError, RuntimeError)) as expected:
        program(theirs)
    with pytest.raises(expected.type) as got:
        program(ours)
    assert isinstance(got.value, oneop.Error)


@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes_raise_the_same_type(name):
    assert_fails_alike(lambda module: MISTAKES[name](opened(module, two_signatures())))


@pytest.mark.parametrize("name", TOO_EARLY)
def test_calls_before_allocation_raise_the_same_type(name):
    assert_fails_alike(lambda module: TOO_EARLY[name](opened(module, two_signatures(), allocate=False)))


@pytest.mark.parametrize("name", BAD_ARGUMENTS)
def test_bad_arguments_raise_the_same_type(name):
    assert_fails_alike(lambda module: module.Interpreter(**BAD_ARGUMENTS[name]))


def test_kernel_failures_raise_the_same_type():
    content = graph_of(
        lambda g, x, i: g.op("GATHER", g.op("RESHAPE", x, [2]), i), x=f32[2], i=i32[1]
    ).to_bytes()

    def blocked_resize(module):
        interpreter = opened(module, content)
        interpreter.resize_tensor_input(0, [3])
        interpreter.allocate_tensors()

    assert_fails_alike(blocked_resize)
    assert_fails_alike(lambda module: run(opened(module, content), [floats(1, 2), np.int32([2])]))


def test_the_private_methods_that_litert_tools_call():
    def program(it):
        runner = it.get_signature_runner("square")
        return (
            it._get_full_signature_list(),
            it._get_op_details(1),
            it._get_tensor_details(1, 1),
            runner._subgraph_index,
        )

    assert_alike(program, two_signatures())
