"""The operator version that a file must declare for the types and options it uses.

These are the versions that LiteRT's converter writes, short of any that its runtime does not load.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .enums import Op
from .enums import TensorType as T
from .options.base import Options
from .tables import Tensor


@dataclass(frozen=True)
class _Use:
    """An operator's tensors and options. Nothing has checked them, so any may be missing."""

    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: Options | None

    def tensor(self, position: int) -> Tensor | None:
        """Negative positions are outputs: -1 is the first."""
        tensors, index = (self.inputs, position) if position >= 0 else (self.outputs, -1 - position)
        return tensors[index] if index < len(tensors) else None

    def shape(self, position: int) -> list[int]:
        return tensor.shape if (tensor := self.tensor(position)) else []

    def scales(self, position: int) -> list[float]:
        tensor = self.tensor(position)
        return tensor.quantization.scale if tensor and tensor.quantization else []


_Test = Callable[[_Use], object]
_OUT, _SECOND_OUT = -1, -2


def _at(position: int, *types: T) -> _Test:
    return lambda use: (tensor := use.tensor(position)) and tensor.type in types


def _x(*types: T) -> _Test:
    return _at(0, *types)


def _either_end(*types: T) -> _Test:
    return _any(_x(*types), _at(_OUT, *types))


def _weighted(data: T, weights: T, position: int = 1) -> _Test:
    return _all(_x(data), _at(position, weights), _at(_OUT, data))


def _option(*names: str, unless: object = 0) -> _Test:
    """One of these options has another value than `unless`."""
    return lambda use: any(getattr(use.options, name, unless) != unless for name in names)


def _rank_above(rank: int) -> _Test:
    return lambda use: len(use.shape(0)) > rank


def _per_channel(position: int) -> _Test:
    return lambda use: len(use.scales(position)) > 1


def _scale_for_each(axis: int) -> _Test:
    """The weights have a scale for each index of the axis, even if that is just one."""
    return lambda use: use.shape(1)[axis : axis + 1] == [len(use.scales(1))]


def _all(*tests: _Test) -> _Test:
    return lambda use: all(test(use) for test in tests)


def _any(*tests: _Test) -> _Test:
    return lambda use: any(test(use) for test in tests)


def _plain_int16(use: _Use) -> object:
    return _I16(use) and not use.scales(0)


def _broadcasts_in_5d(use: _Use) -> bool:
    return use.shape(0) != use.shape(1) and max(len(use.shape(0)), len(use.shape(1))) > 4


def _is_grouped(use: _Use) -> bool:
    return bool(use.shape(0)) and use.shape(0)[3:] != use.shape(1)[3:]


def _product_grows(use: _Use) -> bool:
    a, b, out = (use.scales(position) for position in (0, 1, _OUT))
    return bool(a and b and out) and a[0] * b[0] >= out[0]


_FLOAT8_TYPES = (T.FLOAT8_E4M3FN, T.FLOAT8_E5M2)
_I4, _I8, _I16, _I32, _I64, _U32 = map(_x, (T.INT4, T.INT8, T.INT16, T.INT32, T.INT64, T.UINT32))
_F16, _BF16, _F32, _BOOL, _STRING = map(_x, (T.FLOAT16, T.BFLOAT16, T.FLOAT32, T.BOOL, T.STRING))
_F8, _BYTES = _x(*_FLOAT8_TYPES), _x(T.INT8, T.UINT8)
_8X4, _16X8, _16X16 = _weighted(T.INT8, T.INT4), _weighted(T.INT16, T.INT8), _weighted(T.INT16, T.INT16)
_INT8_WEIGHTS = _any(_weighted(T.INT8, T.INT8), _16X8)
_16X8_TYPED_BIAS = _all(_16X8, _option("quantized_bias_type"))
_HYBRID, _HYBRID_LSTM = _weighted(T.FLOAT32, T.INT8), _weighted(T.FLOAT32, T.INT8, position=2)
_ASYMMETRIC = _option("asymmetric_quantize_inputs")
_GENERAL_INT16 = _all(_I16, _option("pot_scale_int16", unless=True))

# For each operator, its versions and what calls for them. The first that applies wins; otherwise it is 1.
_TABLE: dict[str, dict[int, _Test]] = {
    "CONV_2D": {
        8: _16X8_TYPED_BIAS,
        6: _is_grouped,
        4: _16X16,
        3: _INT8_WEIGHTS,
        7: _8X4,
        5: _all(_HYBRID, _scale_for_each(0)),
        2: _HYBRID,
    },
    "DEPTHWISE_CONV_2D": {
        5: _16X16,
        6: _all(_HYBRID, _scale_for_each(3)),
        4: _HYBRID,
        3: _INT8_WEIGHTS,
        7: _8X4,
        2: _option("dilation_w_factor", "dilation_h_factor", unless=1),
    },
    "TRANSPOSE_CONV": {
        5: _all(_at(2, T.INT16), _at(1, T.INT8), _option("quantized_bias_type")),
        4: _option("fused_activation_function"),
        3: lambda use: use.tensor(3),
        2: _at(1, T.INT8),
    },
    "FULLY_CONNECTED": {
        14: _at(1, T.INT2),
        13: _weighted(T.INT16, T.INT4),
        12: _all(_HYBRID, _scale_for_each(0)),
        11: _16X8_TYPED_BIAS,
        8: lambda use: (weights := use.tensor(1)) and weights.sparsity,
        7: _16X16,
        6: lambda use: len(use.inputs) == 2,
        5: _option("keep_num_dims"),
        4: _INT8_WEIGHTS,
        10: _8X4,
        9: _all(_HYBRID, _ASYMMETRIC),
        3: _HYBRID,
        2: _option("weights_format"),
    },
    "BATCH_MATMUL": {3: _I16, 2: _I8, 4: _all(_HYBRID, _ASYMMETRIC)},
    "EMBEDDING_LOOKUP": {
        4: _any(_at(1, T.INT4), _all(_per_channel(1), _scale_for_each(0))),
        5: _at(1, T.INT2),
    },
    "SVDF": {3: _I8, 4: _all(_HYBRID, _ASYMMETRIC), 2: _HYBRID},
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM": {
        3: _all(_HYBRID, _ASYMMETRIC),
        2: _HYBRID,
    },
    "LSTM": {2: _option("kernel_type"), 4: _all(_HYBRID_LSTM, _ASYMMETRIC), 3: _HYBRID_LSTM},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {
        4: _option("diagonal_recurrent_tensors"),
        3: _all(_HYBRID_LSTM, _ASYMMETRIC),
        2: _HYBRID_LSTM,
    },
    "ADD": {6: _F16, 5: _plain_int16, 4: _I64, 3: _GENERAL_INT16, 2: _I8},
    "SUB": {5: _GENERAL_INT16, 4: _I64, 3: _broadcasts_in_5d, 2: _I8},
    "MUL": {
        8: _F16,
        7: _any(_plain_int16, _U32),
        6: _x(T.COMPLEX64),
        5: _I64,
        4: _I16,
        3: _product_grows,
        2: _I8,
    },
    "DIV": {2: _broadcasts_in_5d},
    "FLOOR_DIV": {3: _any(_I8, _I16), 2: _F32},
    "FLOOR_MOD EXP LOG SQRT REDUCE_PROD": {2: _any(_I8, _I16)},
    "MAXIMUM MINIMUM": {4: _I16, 3: _broadcasts_in_5d, 2: _I8},
    "EQUAL": {5: _I16, 3: _STRING, 2: _I8},
    "NOT_EQUAL": {4: _I16, 3: _STRING, 2: _I8},
    "LESS GREATER_EQUAL MEAN REDUCE_MAX REDUCE_MIN MAX_POOL_2D AVERAGE_POOL_2D": {3: _I16, 2: _I8},
    "TANH LOGISTIC RELU6 RSQRT MIRROR_PAD": {3: _I16, 2: _I8},
    "GREATER LESS_EQUAL SQUARED_DIFFERENCE SUM LOG_SOFTMAX L2_NORMALIZATION": {2: _I8},
    "SPACE_TO_DEPTH DEPTH_TO_SPACE": {2: _I8},
    "ABS": {5: _I32, 4: _plain_int16, 3: _I16, 2: _BYTES},
    "SIGN": {2: _I32},
    "SIN COS": {2: _F16},
    "RELU": {3: _I16, 2: _BYTES},
    "LEAKY_RELU": {2: _I16},
    "GELU": {3: _F16, 2: _BYTES},
    "SOFTMAX": {4: _F16, 3: _I16, 2: _I8},
    "ARG_MAX ARG_MIN": {3: _BOOL, 2: _I8},
    "TOPK_V2": {3: _any(_I16, _at(1, T.INT16), _at(_SECOND_OUT, T.INT16)), 2: _I8},
    "RESIZE_BILINEAR": {4: _I16, 3: _option("half_pixel_centers"), 2: _I8},
    "RESIZE_NEAREST_NEIGHBOR": {4: _I16, 3: _option("half_pixel_centers", "align_corners"), 2: _I8},
    "FAKE_QUANT": {2: _option("narrow_range")},
    "QUANTIZE": {
        5: _either_end(T.UINT4),
        4: _either_end(T.INT4),
        3: _per_channel(_OUT),
        2: _at(_OUT, T.INT16),
    },
    "DEQUANTIZE": {
        9: _F8,
        8: _x(T.UINT4),
        7: _x(T.INT2),
        6: _I4,
        3: _any(_I16, _F16),
        5: _all(_I8, _per_channel(0)),
        2: _I8,
    },
    "CAST": {
        9: _either_end(*_FLOAT8_TYPES),
        8: _either_end(T.INT2, T.UINT4),
        7: _either_end(T.BFLOAT16),
        6: _all(_I4, _at(_OUT, T.FLOAT32)),
        5: _either_end(T.FLOAT64, T.FLOAT16),
        4: _either_end(T.UINT16),
        3: _either_end(T.INT8),
        2: _either_end(T.UINT32),
    },
    "PAD PADV2": {6: _F8, 5: _BOOL, 4: _rank_above(4), 3: _I16, 2: _I8},
    "CONCATENATION": {7: _F8, 6: _F16, 5: _I4, 4: _U32, 3: _I16, 2: _I8},
    "PACK": {5: _F8, 4: _U32, 3: _I16, 2: _I8},
    "UNPACK": {6: _F8, 5: _any(_F16, _BF16), 4: _I16, 3: _BOOL, 2: _BYTES},
    "SPLIT": {5: _at(1, *_FLOAT8_TYPES), 4: _at(1, T.INT16), 3: _at(1, T.INT32), 2: _at(1, T.INT8)},
    "SPLIT_V": {3: _F8, 2: _I8},
    "SLICE": {8: _F16, 7: _I4, 6: _U32, 5: _rank_above(4), 4: _I16, 3: _STRING, 2: _I8},
    "STRIDED_SLICE": {
        8: _option("offset"),
        7: _U32,
        6: _option("ellipsis_mask", "new_axis_mask"),
        5: _STRING,
        4: _rank_above(4),
        3: _BOOL,
        2: _any(_I8, _I16),
    },
    "DYNAMIC_UPDATE_SLICE": {6: _BF16, 5: _I4, 4: _I16, 3: _F16, 2: _at(2, T.INT64)},
    "TRANSPOSE": {
        9: _F16,
        8: _any(_rank_above(6), _BF16),
        7: _I4,
        6: _rank_above(5),
        5: _I16,
        4: _rank_above(4),
        3: _BOOL,
        2: _I8,
    },
    "REVERSE_V2": {4: _F8, 3: _I8, 2: _BOOL},
    "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": {4: _I16, 3: lambda use: len(use.shape(0)) != 4, 2: _I8},
    "TILE": {3: _I8, 2: _STRING},
    "BROADCAST_TO": {4: _F8, 3: _any(_I8, _I16), 2: lambda _: True},
    "SQUEEZE": {2: _STRING},
    "GATHER": {8: _F8, 7: _I4, 6: _at(1, T.INT16), 5: _option("batch_dims"), 4: _I16, 3: _BOOL, 2: _I8},
    "GATHER_ND": {6: _F8, 5: _BOOL, 4: _at(1, T.INT16), 3: _I16, 2: _STRING},
    "SPARSE_TO_DENSE": {3: _at(2, T.INT8, T.UINT8), 2: _at(2, T.INT64)},
    "SELECT": {3: lambda use: 5 in [len(use.shape(position)) for position in range(3)]},
    "WHERE": {2: lambda use: not _BOOL(use)},
    "FILL": {
        5: _at(1, *_FLOAT8_TYPES),
        4: _at(1, T.FLOAT16),
        3: _at(1, T.INT8, T.INT16),
        2: _at(1, T.BOOL, T.STRING),
    },
    "RANGE": {2: _I64},
}
VERSIONS = {Op.__members__[name]: tests for names, tests in _TABLE.items() for name in names.split()}


def operator_version(
    op: Op, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor], options: Options | None
) -> int:
    use = _Use(inputs, outputs, options)
    return next((version for version, applies in VERSIONS.get(op, {}).items() if applies(use)), 1)
