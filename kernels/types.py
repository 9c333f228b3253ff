"""The sets of tensor types that kernels declare."""

from oneop.schema.enums import TensorType as Type

Types = frozenset[Type]

FLOAT32 = frozenset({Type.FLOAT32})
FLOATS = FLOAT32 | {Type.FLOAT16, Type.BFLOAT16, Type.FLOAT64}
FLOAT8 = frozenset({Type.FLOAT8_E4M3FN, Type.FLOAT8_E5M2})
COMPLEX = frozenset({Type.COMPLEX64, Type.COMPLEX128})
EIGHT_BIT = frozenset({Type.INT8, Type.UINT8})
QUANTIZED = EIGHT_BIT | {Type.INT16}
INT32 = frozenset({Type.INT32})
INDICES = frozenset({Type.INT32, Type.INT64})
INTEGERS = QUANTIZED | INDICES | {Type.UINT16, Type.UINT32, Type.UINT64}
SUB_BYTE = frozenset({Type.INT4, Type.UINT4, Type.INT2})
BOOL = frozenset({Type.BOOL})
STRING = frozenset({Type.STRING})
NUMBERS = FLOATS | INTEGERS
ANY = NUMBERS | FLOAT8 | COMPLEX | SUB_BYTE | BOOL | STRING
