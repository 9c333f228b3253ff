import struct

import numpy as np
import pytest

from oneop import ModelError
from oneop import TensorType as Type
from oneop.schema.values import DTYPES, as_strings, decode, encode, integer_range, type_of


@pytest.mark.parametrize(
    ("type", "values", "stored"),
    [
        (Type.INT4, [1, -2, -8], b"\xe1\x08"),
        (Type.UINT4, [15, 0, 9], b"\x0f\x09"),
        (Type.INT2, [0, 1, -2, -1, 1], b"\xe4\x01"),
        (Type.INT16, [1, -2], b"\x01\x00\xfe\xff"),
        (Type.BFLOAT16, [1, -2], b"\x80\x3f\x00\xc0"),
        (Type.BOOL, [True, False], b"\x01\x00"),
        (Type.STRING, [b"a\0", b"", b"bc"], struct.pack("<5i", 3, 20, 22, 22, 24) + b"a\0bc"),
        (Type.INT4, [], b""),
    ],
)
def test_stored_forms(type, values, stored):
    assert encode(np.array(values, DTYPES[type]), type) == stored
    decoded = decode(stored, type, (len(values),))
    assert (decoded.tolist(), decoded.dtype, decoded.flags.writeable) == (values, DTYPES[type], False)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (struct.pack("<i", 3), "stores 3 strings"),
        (struct.pack("<2i", 2, 16), "too few"),
        (struct.pack("<4i", 2, 16, 16, 17), "leave its 16 bytes"),
        (struct.pack("<4i", 2, 16, 8, 16), "go backwards"),
    ],
)
def test_damaged_strings(stored, message):
    with pytest.raises(ModelError, match=message):
        decode(stored, Type.STRING, (2,))


def test_types_and_ranges():
    assert [type_of(np.dtype(code)) for code in ("i1", ">f4", "U3", "M8[s]")] == [
        *(Type.INT8, Type.FLOAT32, Type.STRING, None)
    ]
    assert [integer_range(type) for type in (Type.INT2, Type.UINT4, Type.INT16)] == [
        *((-2, 1), (0, 15), (-32768, 32767))
    ]
    assert as_strings(np.full((1,) * 64, "a")).shape == (1,) * 64
    assert as_strings([["é"], [b"\0"]]).tolist() == [[b"\xc3\xa9"], [b"\0"]]


def test_strings_past_their_32_bit_offsets_are_refused():
    with pytest.raises(ModelError, match="too many for their 32-bit offsets"):
        encode(np.array([bytes(1 << 20)] * 2048, object), Type.STRING)
