"""Files whose stored shapes and types are only placeholders."""

import numpy as np
import pytest
from small_graphs import floats, graph_of

from oneop import Interpreter, InvokeError, PrepareError, TensorType, f32, u8


def third_column(**options):
    """Its input has a free width that is stored as 1, and it reads column 2 behind another operator."""
    model = graph_of(
        lambda g, x: g.op("STRIDED_SLICE", g.op("NEG", x), [0, 2], [1, 3], [1, 1], shrink_axis_mask=2),
        x=f32[1, 3],
    ).build()
    x = model.subgraphs[0].tensors[0]
    x.shape, x.shape_signature = [1, 1], [1, -1]
    interpreter = Interpreter(model, **options)
    interpreter.allocate_tensors()
    return interpreter


def test_a_script_may_allocate_before_it_resizes(target):
    interpreter = third_column(target=target)
    interpreter.resize_tensor_input(0, [1, 4], strict=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, floats(1, 2, 3, 4)[None])
    interpreter.invoke()
    assert interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist() == [-3]
    assert [node.target for node in interpreter.nodes][1] == target


def test_invoke_raises_if_no_resize_came(target):
    interpreter = third_column(target=target)
    interpreter.set_tensor(0, floats(1)[None])
    with pytest.raises(
        InvokeError, match=r"STRIDED_SLICE.*free dimensions of \[1, -1\], and was not resized"
    ):
        interpreter.invoke()
    assert interpreter.run(floats(1, 2, 3)[None])[0].tolist() == [-3]


def test_nothing_else_hides_the_failure():
    with pytest.raises(PrepareError, match="was not resized"):
        third_column().nodes  # noqa: B018
    with pytest.raises(PrepareError, match="STRIDED_SLICE"):
        third_column().run(floats(1)[None])


@pytest.mark.parametrize("width", [1, 2])
def test_a_size_that_the_user_chose_is_refused_at_once(width):
    interpreter = third_column()
    interpreter.resize_tensor_input(0, [1, width])
    with pytest.raises(PrepareError, match="STRIDED_SLICE"):
        interpreter.allocate_tensors()


def test_a_fault_that_no_resize_could_mend_is_refused_at_once():
    model = graph_of(lambda g, x, y: (g.op("NEG", x), g.op("RESHAPE", y, [4])), x=f32[None], y=f32[4]).build()
    model.subgraphs[0].tensors[1].shape = [3]
    with pytest.raises(PrepareError, match="RESHAPE"):
        Interpreter(model).allocate_tensors()


def tripled(stale):
    q = u8.quantized(0.5)
    model = graph_of(
        lambda g, x: g.op("ADD", g.op("ADD", x, x, output=q, name="twice"), x, output=q, name="y"), x=q[2]
    ).build()
    next(tensor for tensor in model.subgraphs[0].tensors if tensor.name == stale).type = TensorType.FLOAT32
    return model


def test_an_intermediate_takes_the_type_that_its_operator_gives(target):
    interpreter = Interpreter(tripled("twice"), target=target)
    assert interpreter.run(np.uint8([3, 100]))[0].tolist() == [9, 255]
    assert {detail["dtype"] for detail in interpreter.get_tensor_details()} == {np.uint8}


def test_an_output_keeps_its_declared_type():
    with pytest.raises(PrepareError, match="must be UINT8"):
        Interpreter(tripled("y")).allocate_tensors()
