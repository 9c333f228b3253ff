"""What each runtime is known to get wrong. Reports name these, and docs/oddities.md lists them.

After a change, run `python -m oneop.testing.comparing.known_faults docs/oddities.md`.
"""

import math
import re
import sys
import textwrap
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oneop.interpreter.engine.task import Task
from oneop.kernels.operand import KernelError
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.testing.tracing.runs import Trace

from .symptoms import Symptoms


class KnownFault(NamedTuple):
    ops: Collection[Op | str]
    text: str
    applies: Callable[[Symptoms], object] = lambda _: True  # as narrowly as is known, or it hides new faults


_CONVOLUTIONS = Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV
_PRODUCTS = *_CONVOLUTIONS, Op.FULLY_CONNECTED, Op.BATCH_MATMUL
_LSTMS = Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM, Op.BIDIRECTIONAL_SEQUENCE_LSTM
_RNNS = Op.RNN, Op.UNIDIRECTIONAL_SEQUENCE_RNN, Op.BIDIRECTIONAL_SEQUENCE_RNN
_COMPARISONS = Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL

_WRAPS = KnownFault(
    _PRODUCTS,
    "A sum of products that passes 32 bits when its multiplier shifts it left wraps. oneop saturates.",
    Symptoms.overflows_when_shifted,
)
_ABORTS_ON_SCALE = KnownFault(
    _COMPARISONS,
    "An 8-bit comparison with no scale, or a scale of 1 or more, aborts. oneop compares the exact values.",
    lambda s: s.is_8_bit and not all(x.quantization and x.scale < 1 for x in (s.x(0), s.x(1))),
)
_ABORTS_ON_SUM = KnownFault(
    [Op.SOFTMAX],
    "An 8-bit SOFTMAX whose exponentials add up to 512 or more aborts. oneop gives the right shares.",
    lambda s: (
        s.is_8_bit
        and np.exp(s.option("beta") * (s.real(0) - s.real(0).max(-1, keepdims=True))).sum(-1).max() >= 511
    ),
)

_LITERT = (
    _WRAPS,
    KnownFault(
        [Op.BATCH_MATMUL],
        "An integer BATCH_MATMUL with a scale for each channel gives zeros. oneop applies the scales.",
        lambda s: s.x(0).quantization and s.x(1).scales.size > 1,
    ),
    KnownFault(
        [Op.BATCH_MATMUL],
        "A dynamic-range BATCH_MATMUL with several batch axes can use the wrong rows' scales.",
        lambda s: s.is_dynamic_range and s.output.rank > 3,
    ),
    KnownFault(
        [Op.CONV_2D, *_LSTMS],
        "On x86, a weight of -128 in a symmetric dynamic-range CONV_2D or LSTM gets the wrong sign against "
        "negative inputs.",
        lambda s: s.is_dynamic_range and any(x.dtype == np.int8 and (x == -128).any() for x in s.arrays),
    ),
    KnownFault(
        (*_PRODUCTS, *_LSTMS, *_RNNS, Op.SVDF),
        "A dynamic-range row that is not finite, or whose range is below about 1e-36, overflows the gain "
        "and gives values of either sign. oneop gives NaN for the first, and quantizes the second with the "
        "finest step that float32 can invert.",
        lambda s: s.is_dynamic_range and (not s.is_finite or 0 < s.least_row_reach() < 1e-35),
    ),
    KnownFault(
        [Op.DIV],
        "A quantized DIV shifts by 32 bits or more for a quotient under half a step, and on x86 gives 1 "
        "for 0/x or a saturated code (5/71 = 127 with all scales 1). oneop gives 0.",
        lambda s: s.output.quantization and (abs(s.real(0)) < abs(s.real(1)) * s.output.scale / 2).any(),
    ),
    KnownFault(
        [Op.QUANTIZE],
        "QUANTIZE of NaN, an infinity or a value past int32 is an undefined cast: on x86 it gives the "
        "highest code if the zero point is negative, else the lowest. oneop saturates by sign, and gives "
        "the lowest code for NaN.",
        lambda s: not (abs(s.real(0)) / s.output.scales.min() < 2**31).all(),
    ),
    _ABORTS_ON_SUM,
    _ABORTS_ON_SCALE,
    KnownFault(
        [Op.HARD_SWISH],
        "An 8-bit HARD_SWISH whose output scale is some hundreds of times the input's or more overflows "
        "its 16-bit rounding, and gives 1 or -1 for 0.",
        lambda s: s.is_8_bit and s.output.scale > 100 * s.x(0).scale and s.gap <= 1,
    ),
    KnownFault(
        [Op.STABLEHLO_SHIFT_LEFT],
        "STABLEHLO_SHIFT_LEFT by the type's width or more is undefined. oneop gives 0.",
        lambda s: (s.values(1) >= max(32, 8 * s.output.dtype.itemsize)).any(),
    ),
    KnownFault(
        [Op.FLOOR_DIV],
        "FLOOR_DIV of the least int8 or int16 by -1 gives either extreme, by its position. oneop wraps.",
        lambda s: (
            s.output.dtype.kind == "i"
            and ((s.values(0) == np.iinfo(s.output.dtype).min) & (s.values(1) == -1)).any()
        ),
    ),
    KnownFault(
        [Op.REDUCE_PROD],
        "A quantized REDUCE_PROD over an empty axis leaves its output unwritten. oneop gives the real "
        "value 1.",
        lambda s: s.output.quantization and not s.x(0).size,
    ),
    KnownFault(
        [Op.RESIZE_BILINEAR],
        "An int8 or int16 RESIZE_BILINEAR that enlarges very far reads past the last pixel. oneop stops "
        "there.",
        Symptoms.steps_past_the_image,
    ),
    KnownFault(
        [Op.ARG_MAX, Op.ARG_MIN],
        "Along the last axis, a float ARG_MAX or ARG_MIN can pick a wrong index if one of its four vector "
        "lanes meets only NaN. oneop always passes over NaN.",
        lambda s: s.has_nan,
    ),
    KnownFault(
        [Op.NON_MAX_SUPPRESSION_V5],
        "NON_MAX_SUPPRESSION_V5 can select other boxes where its inputs are not finite or overflow.",
        lambda s: not all((abs(s.values(k)) < 1e18).all() for k in (0, 1)) or not s.is_finite,
    ),
    KnownFault(
        [Op.UNIQUE],
        "UNIQUE merges a NaN with another value. oneop counts each NaN as a value of its own.",
        lambda s: s.has_nan,
    ),
    KnownFault(
        [Op.REDUCE_WINDOW, Op.STABLEHLO_REDUCE_WINDOW],
        "The REDUCE_WINDOW operators' maximum and minimum depend on where a NaN is. oneop gives NaN for "
        "any window that holds one.",
        lambda s: s.has_nan,
    ),
    KnownFault(
        [Op.GATHER],
        "GATHER on int4 reads from the wrong half-byte if a row has an odd number of values.",
        lambda s: s.x(0).type == Type.INT4 and math.prod(s.x(0).shape[s.option("axis") :][1:]) % 2,
    ),
    KnownFault(
        [Op.EMBEDDING_LOOKUP],
        "EMBEDDING_LOOKUP misreads 4- and 2-bit rows that do not start on a byte.",
        lambda s: math.prod(s.x(1).shape[1:]) % {Type.INT4: 2, Type.INT2: 4}.get(s.x(1).type, 1),
    ),
    KnownFault(
        [Op.BIDIRECTIONAL_SEQUENCE_LSTM],
        "A merged, batch-major BIDIRECTIONAL_SEQUENCE_LSTM reads past its state if the batch is above 1.",
        lambda s: s.option("merge_outputs") and not s.option("time_major") and s.x(0).shape[0] > 1,
    ),
    KnownFault(
        [Op.BIDIRECTIONAL_SEQUENCE_RNN],
        "A merged, time-major BIDIRECTIONAL_SEQUENCE_RNN with symmetric 8-bit inputs crashes if the batch "
        "is above 1.",
        lambda s: (
            s.is_dynamic_range
            and (s.option("merge_outputs") and s.option("time_major") and s.x(0).shape[1] > 1)
            and not s.option("asymmetric_quantize_inputs")
        ),
    ),
    KnownFault(
        [Op.RANDOM_STANDARD_NORMAL],
        "RANDOM_STANDARD_NORMAL is wrong for an odd number of values.",
        lambda s: s.output.size % 2,
    ),
    KnownFault(
        ["aeq.hadamard_rotation"],
        "`aeq.hadamard_rotation` is right only at ranks 2 and 3. oneop rotates every block at any rank.",
        lambda s: s.output.rank not in (2, 3),
    ),
)
_REFERENCE_ONLY = (
    KnownFault(
        [Op.LOCAL_RESPONSE_NORMALIZATION],
        "LOCAL_RESPONSE_NORMALIZATION drops the last channel of its window. oneop sums channels "
        "c-radius..c+radius, as LiteRT's optimized kernel and its tests do.",
        lambda s: s.option("radius") < s.output.shape[-1],
    ),
)
_XNNPACK = (
    KnownFault(
        _PRODUCTS,
        "In a dynamic-range layer, XNNPACK quantizes the float inputs to 8 bits in a way of its own, which "
        "no profile follows. Each input may land on another code, so the results differ by far more than a "
        "float tolerance, though neither side is at fault.",
        lambda s: s.is_dynamic_range and s.gap <= s.input_step_error(),
    ),
    KnownFault(
        [Op.FULLY_CONNECTED],
        "A FULLY_CONNECTED whose input has a rank above 6 is claimed, and then fails.",
        lambda s: s.x(0).rank > 6,
    ),
    KnownFault(
        _PRODUCTS,
        "A quantized layer whose multiplier is 256 or more is claimed, and then fails.",
        lambda s: np.max(s.parameters["real_multiplier"]) >= 256,
    ),
    KnownFault([Op.EXP], "EXP gives 0 for NaN.", lambda s: s.has_nan),
    KnownFault(
        ["odml.scaled_dot_product_attention"],
        "`odml.scaled_dot_product_attention` agrees with neither LiteRT nor the textbook unless its mask "
        "is zero.",
        lambda s: s.values(3).any(),
    ),
)
_TFLM = (
    _WRAPS,
    _ABORTS_ON_SUM,
    KnownFault(
        [Op.DEQUANTIZE],
        "DEQUANTIZE with a scale for each channel applies the first channel's scale and zero point to all.",
        lambda s: s.x(0).scales.size > 1,
    ),
    KnownFault(
        [Op.EMBEDDING_LOOKUP],
        "EMBEDDING_LOOKUP to float is wrong if its table has a scale for each row.",
        lambda s: s.x(1).scales.size > 1,
    ),
    KnownFault(
        [Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV],
        "An int16 DEPTHWISE_CONV_2D or TRANSPOSE_CONV gives garbage with an int32 bias.",
        lambda s: s.output.type == Type.INT16 and s.x(-1).type == Type.INT32,
    ),
    KnownFault(
        [Op.ADD],
        "An int32 ADD ignores its fused activation.",
        lambda s: s.output.type == Type.INT32 and s.option("fused_activation_function"),
    ),
    KnownFault(
        [Op.MUL],
        "An int16 MUL gives garbage if it has no scales, or an 8-bit output.",
        lambda s: s.x(0).type == Type.INT16 and not (s.x(0).quantization and s.output.type == Type.INT16),
    ),
    KnownFault(
        [Op.GREATER],
        "An int16 GREATER gives garbage, as its parameters are never set.",
        lambda s: s.x(0).type == Type.INT16,
    ),
    KnownFault(
        [Op.PAD],
        "An int16 PAD pads with the code 0, whatever the zero point is.",
        lambda s: s.output.type == Type.INT16 and s.output.quantization and s.output.zero_point,
    ),
    KnownFault(
        [Op.UNIDIRECTIONAL_SEQUENCE_LSTM],
        "A float UNIDIRECTIONAL_SEQUENCE_LSTM has no activation but TANH.",
        lambda s: s.output.type == Type.FLOAT32 and s.option("fused_activation_function").name != "TANH",
    ),
    KnownFault(
        [Op.SPACE_TO_BATCH_ND],
        "SPACE_TO_BATCH_ND never sets its pad value, so it pads with whatever the arena held.",
        lambda s: s.values(2).any(),
    ),
    KnownFault([Op.SVDF], "SVDF crashes without a bias.", lambda s: s.task.inputs[3] is None),
)
# By the heading that they have in the manual: the backends, and their faults.
KNOWN_FAULTS = {
    "LiteRT": (("litert", "litert-optimized"), _LITERT),
    "LiteRT's reference kernels": (("litert",), _REFERENCE_ONLY),
    "XNNPACK": (("xnnpack",), _XNNPACK),
    "tflite-micro": (("tflm",), _TFLM),
}


def known_faults(backend_name: str, trace: Trace, task: Task, gap: float = math.inf) -> Iterator[str]:
    """Those that fit an operator as it last ran. `gap` is the largest difference in its results."""
    for runtime, (names, faults) in KNOWN_FAULTS.items():
        for fault in faults if backend_name in names else ():
            # A model may lack an operand or a scale that the usual form has.
            with suppress(LookupError, ValueError, KernelError), np.errstate(all="ignore"):
                if task.op in fault.ops and fault.applies(Symptoms(trace, task, gap)):
                    yield f"This is known of {runtime}: {fault.text}"


def with_listing(page: str) -> str:
    """The manual's page, with its list brought up to date."""
    sections = []
    for runtime, (_, faults) in KNOWN_FAULTS.items():
        items = (textwrap.fill(x.text, 118, initial_indent="- ", subsequent_indent="  ") for x in faults)
        sections.append("\n".join([f"### Faults of {runtime}\n", *items]))
    return re.sub(r"(?s)### Faults of .*?(?=\n## |\Z)", lambda _: "\n\n".join(sections) + "\n", page, count=1)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_listing(path.read_text(encoding="utf-8")), encoding="utf-8")
