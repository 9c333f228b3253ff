import numpy as np
import pytest

from oneop import Error, Interpreter, SingleOpModel, i8, i16, u8


def decoder(model, bits, method, parameters, table, output):
    header = bytes([method, 1, 0, 0, 1, *parameters]).ljust(16, b"\0")
    operands = (u8.constant(np.frombuffer(bytes(data), np.uint8)) for data in (bits, header + bytes(table)))
    return model("TFLM_DECODE", *operands, output=output)


# 0 is 5. 1 leads to a second table, where 10 is 6 and 11 is 7.
TREE = np.uint16([0x8805, 0x0001, 0x8806, 0x8807]).tobytes()


def test_each_channel_has_its_own_part_of_a_lut(model):
    output = i8.quantized([1.0, 1.0], axis=1)[2, 2]
    assert decoder(model, [0b0110_0000], 0, [1, 2], [10, 20, 30, 40], output)() == [10, 40, 20, 30]


def test_pruned_values_are_the_zero_point(model):
    assert decoder(model, [0b1001_0000], 2, [], [4, 5], i8.quantized(1.0, 3)[4])() == [1, 0, 0, 2]


def test_a_huffman_code_may_end_with_its_last_bit(model):
    assert decoder(model, [0b0_10_11_0_10], 1, [0], TREE, i8[5])() == [5, 6, 7, 5, 6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], 127, [], [], i8[1]), "names the method 127"),
        (([0], 0, [4, 16], [0] * 16, i8[3]), "needs 4 bits for each value"),
        (([0xF0], 0, [4, 16], [0] * 4, i8[2]), "looks up entry 15 of a table of 4"),
        (([0xFF], 2, [], [1, 2], i8[8]), "keeps 8 values of a table of 2"),
        (([0xFF], 1, [0], TREE, i8[5]), "after 4 of 5 values"),
        (([0], 1, [0], bytes(4), i8[1]), "after 0 of 1 values"),
        (([0], 1, [0], TREE, i16[1]), "must be INT8"),
        (([0], 2, [], [], None), "must be declared"),
    ],
)
def test_refusals(model, arguments, message):
    with pytest.raises(Error, match=message):
        decoder(model, *arguments)()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("axis", [0, None], ids=["a table for each channel", "one table"])
def test_weights_with_a_scale_for_each_channel_from_the_compressor(target, axis):
    tool = pytest.importorskip("tflite_micro.tensorflow.lite.micro.compression", reason="no tflite-micro")
    weights = i8.quantized([1.0, 2.0], axis=0).constant(np.int8([[1, 1, 2, 2], [3, 4, 3, 4]]))
    dense = SingleOpModel("FULLY_CONNECTED", i8.quantized(1.0)[1, 4], weights, output=i8.quantized(1.0))
    mode = tool.spec.PerTensor() if axis is None else tool.spec.PerChannel(axis)
    method = tool.spec.LookUpTableCompression(3, mode)
    content = bytes(tool.compress(dense.to_bytes(), [tool.spec.Tensor(0, 1, [method])]))
    assert Interpreter(model_content=content, target=target).run(np.ones((1, 4), np.int8))[0].tolist() == [
        [6, 28]
    ]
