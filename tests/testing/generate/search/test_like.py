import struct

import pytest

from oneop import SingleOpModel, f32, i8, u8
from oneop.testing.generate.search import cases

POOL_OPTIONS = struct.pack("<8i", 2, 3, 3, 3, 3, 0, -1, -1)
PRUNED = [u8.constant([0x80]), u8.constant([2, 1, 0, 0, 1] + [0] * 11 + [5])]


@pytest.mark.parametrize(
    ("op", "type", "operands", "options"),
    [
        ("MaxPoolingWithArgmax2D", f32, [f32[1, 6, 6, 2]], {"custom_options": POOL_OPTIONS}),
        ("CIRCULAR_BUFFER", i8, [i8[1, 1, 1, 4]], {"output": i8[1, 7, 1, 4].variable(), "cycles_max": 1}),
        ("TFLM_DECODE", u8, PRUNED, {"output": i8[2, 3]}),
    ],
)
def test_a_custom_layer_keeps_what_only_its_file_tells(op, type, operands, options):
    def shapes(model):
        return [detail["shape"].tolist() for detail in model.interpreter.get_output_details()]

    source = SingleOpModel(op, *operands, **options)
    layer = next(iter(cases(op, type, count=1, like=source)))
    assert shapes(layer.model()) == shapes(source)
