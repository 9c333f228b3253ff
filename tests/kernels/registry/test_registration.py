import numpy as np
import pytest
from oracle import litert
from small_graphs import graph_of

import oneop
from oneop import Op, PrepareError, SingleOpModel, TensorType, f32, find, i32, string, temporary_kernels
from oneop.schema.tables import OperatorCode


def litert_registers(op):
    """LiteRT refuses to load a file that so much as names an operator that it lacks."""
    model = graph_of(lambda g, x: x, x=f32[1]).build()
    version = 2 if op == Op.BROADCAST_TO else 1
    model.operator_codes.append(OperatorCode(min(op, Op.PLACEHOLDER_FOR_GREATER_OP_CODES), None, version, op))
    try:
        litert(model.to_bytes())
    except ValueError:
        return False
    return True


def test_every_builtin_that_litert_registers_has_a_kernel():
    registered = [op for op in Op if op != Op.CUSTOM and litert_registers(op)]
    assert len(registered) == 172
    assert [op for op in registered if not find(op, target="reference")] == []


@pytest.mark.parametrize("dtype", [f32, TensorType.FLOAT32, np.float32, "float32"])
def test_a_kernel_is_found_by_operator_target_and_type(target, dtype):
    kernels = find("FULLY_CONNECTED", target=target, dtype=dtype)
    assert kernels
    for kernel in kernels:
        assert (kernel.op, kernel.target) == (Op.FULLY_CONNECTED, target)
        assert TensorType.FLOAT32 in kernel.types


def test_a_query_that_matches_nothing_finds_nothing():
    assert find("FULLY_CONNECTED", dtype=string) == find("FULLY_CONNECTED", target="gpu") == find("FC") == []


def test_the_kernel_that_is_found_runs(model, target):
    weights = np.arange(12, dtype=np.float32).reshape(3, 4).T
    dense = model("FULLY_CONNECTED", f32[2, 3], weights, np.arange(4, dtype=np.float32))
    y = dense([0, 1, 2, 3, 4, 5])
    assert y == [20, 24, 28, 32, 56, 69, 82, 95]
    assert y.shape == (2, 4)
    assert [(node.op, node.target) for node in dense.interpreter.nodes] == [("FULLY_CONNECTED", target)]


def fill_with(value, **how):
    return oneop.kernel("NEG", **how)(lambda plan, x, out: [lambda: out.fill(value)])


def test_a_users_kernel_comes_first_where_its_condition_holds(model):
    with temporary_kernels():
        fill_with(7, types=[f32], when=lambda plan, node: node.inputs[0].size == 2)
        assert not find("NEG", dtype=f32)[0].is_builtin
        assert model("NEG", f32[2])([1, 2]) == [7, 7]
        assert model("NEG", f32[1])([1]) == [-1]
    assert model("NEG", f32[2])([1, 2]) == [-1, -2]


def test_a_users_target_falls_back_to_the_reference():
    with temporary_kernels():
        fill_with(7, types=[f32], target="npu")
        assert SingleOpModel("NEG", f32[1], target="npu")([1]) == [7]
        assert SingleOpModel("NEG", f32[1])([1]) == [-1]
        fallen_back = SingleOpModel("NEG", i32[1], target="npu")
        assert fallen_back([1]) == [-1]
        assert fallen_back.interpreter.nodes[0].target == "reference"


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ((f32[1],), r"takes 2 inputs \(input0, input1\); got 1"),
        ((f32[1], None), "input1 \\(input 1\\) may not be omitted"),
        ((string[1],) * 2, "its types are"),
    ],
)
def test_operands_are_checked_before_the_rule_runs(operands, message):
    with pytest.raises(PrepareError, match=message):
        SingleOpModel("ADD", *operands)


def test_a_misspelt_operator_gets_a_suggestion():
    with pytest.raises(PrepareError, match=r"no kernel for custom op 'conv2d'.*CONV_2D.*custom_op"):
        SingleOpModel("conv2d", f32[1])
