import numpy as np
import pytest
from oracle import litert

import oneop
from oneop import SingleOpModel, f16, f32, i8, i16, i32
from oneop.schema.enums import Op, TensorType
from oneop.schema.options.builtin import AddOptions, DepthwiseConv2DOptions, FullyConnectedOptions
from oneop.schema.tables import OperatorCode, QuantizationParameters, Tensor
from oneop.schema.versions import VERSIONS, operator_version


def tensor(type, shape=(1, 4, 4, 4), scales=()):
    quantization = QuantizationParameters(scale=list(scales)) if scales else None
    return Tensor(list(shape), TensorType[type], quantization=quantization)


FLOAT, INT8, INT16 = tensor("FLOAT32"), tensor("INT8", scales=[0.5]), tensor("INT16", scales=[0.5])
FILTERS, BIAS = tensor("INT8", (2, 3, 3, 4), [0.1, 0.2]), tensor("INT32", (2,))


@pytest.mark.parametrize(
    ("op", "inputs", "options", "version"),
    [
        ("CONV_2D", [FLOAT, FLOAT, FLOAT], None, 1),
        ("CONV_2D", [FLOAT, INT8, FLOAT], None, 5),  # its one filter has its own scale
        ("CONV_2D", [FLOAT, tensor("INT8", (2, 3, 3, 4), [0.1]), FLOAT], None, 2),
        ("CONV_2D", [INT8, FILTERS, BIAS], None, 3),
        ("CONV_2D", [INT8, tensor("INT8", (2, 3, 3, 2)), BIAS], None, 6),
        ("DEPTHWISE_CONV_2D", [FLOAT, FLOAT], DepthwiseConv2DOptions(dilation_h_factor=2), 2),
        ("FULLY_CONNECTED", [INT8, INT8, BIAS], FullyConnectedOptions(), 4),
        ("FULLY_CONNECTED", [INT8, INT8, BIAS], FullyConnectedOptions(keep_num_dims=True), 5),
        ("FULLY_CONNECTED", [INT8, INT8], FullyConnectedOptions(), 6),
        ("ADD", [INT16, INT16], AddOptions(pot_scale_int16=True), 1),
        ("ADD", [INT16, INT16], AddOptions(pot_scale_int16=False), 3),
        ("ADD", [tensor("INT16"), tensor("INT16")], AddOptions(), 5),
        ("MUL", [INT8, INT8], None, 2),
        ("MUL", [INT8, tensor("INT8", scales=[1.0])], None, 3),
        ("DIV", [tensor("FLOAT32", [1] * 5), FLOAT], None, 2),
        ("RESHAPE", [INT8], None, 1),
    ],
)
def test_follows_types_shapes_and_options(op, inputs, options, version):
    assert operator_version(Op[op], inputs, inputs[:1], options) == version


@pytest.mark.parametrize(("t", "version"), [(f32, 1), (i8, 2), (i16, 5), (f16, 9)])
def test_is_written_to_the_file(t, version):
    model = oneop.load(SingleOpModel("TRANSPOSE", t[2, 3], [1, 0]).to_bytes())
    assert [code.version for code in model.operator_codes] == [version]


def test_operands_and_options_may_be_missing():
    for op in VERSIONS:
        assert operator_version(op, [None], [], None) in {1, *VERSIONS[op]}
    assert operator_version(Op.BROADCAST_TO, [], [], None) == 2


def test_litert_loads_every_version():
    model = oneop.load(SingleOpModel("RANK", i32[1]).to_bytes())
    for op, tests in VERSIONS.items():  # an unused code is looked up too
        model.operator_codes += [OperatorCode(min(op, 127), None, version, op) for version in tests]
    assert litert(model.to_bytes()).get_output_details()[0]["dtype"] == np.int32
