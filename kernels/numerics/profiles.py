"""Profiles: the integer arithmetic of each runtime that oneop can follow."""

from collections.abc import Mapping
from dataclasses import field, replace

from oneop.schema.enums import Op
from oneop.schema.records import dataclass

from .fixed_point import Rule


@dataclass(frozen=True, eq=False, kw_only=True)
class Profile:
    """A runtime's integer arithmetic. Each flag names one way in which it departs from LiteRT's reference."""

    name: str
    # By operator and form, the rules that replace an operator's usual one.
    rules: Mapping[tuple[Op | str, str], Rule] = field(default_factory=dict)
    only_rule: Rule | None = None  # for every operator
    delegate: "Profile | None" = None  # the arithmetic of the forms that a delegate takes over
    bounds_round_to_even: bool = False  # a fused activation's, after the zero point is added
    # The rule for whole vectors, in kernels that leave the remainder to a scalar loop with the usual rule.
    vector_rule: Rule | None = None
    max_ranks: Mapping[Op | str, int] = field(default_factory=dict)  # above which its kernels abort

    # Elementwise operators
    int16_sum_always_rescales: bool = False  # `pot_scale_int16` selects no shift-only path
    squared_difference_shifts_left: bool = False  # it takes an output multiplier of 1 or more
    int16_rsqrt_in_fixed_point: bool = False  # rather than from an interpolated table
    add_rounds_once: bool = False  # ADD and SUB weigh their inputs with 21-bit multipliers
    vectorizes_add_and_mul: bool = False  # whole vectors truncate ADD's inputs, and wrap at 16 bits
    mul_squares_in_float32: bool = False  # a tensor times itself
    slopes_in_256ths: bool = False  # LEAKY_RELU's, and QUANTIZE's from codes
    quantize_lanes: int | None = None  # QUANTIZE multiplies whole vectors of floats by 1 / scale
    quantizes_by_channel: bool = True  # QUANTIZE and DEQUANTIZE take a scale for each channel
    dequantize_scales_first: bool = False  # whole vectors scale the code and the zero point apart

    # Activations
    relu6_only_clamps: bool = False  # it ignores the output's scale
    hard_swish_scales_in_float64: bool = False
    # Exact float HARD_SWISH follows the profile too, as converters leave it in int16 models.
    hard_swish_multiplies_by_sixth: bool = False
    hard_swish_fuses_gate: bool = False
    int8_sigmoids_in_fixed_point: bool = False  # LOGISTIC and TANH, rather than from float tables
    softmax_tables_in_float32: bool = False  # those for int16
    tables_round_to_even: bool = False  # 8-bit LOGISTIC, TANH and ELU, after the zero point is added
    int16_sigmoids_in_fixed_point: bool = False  # LOGISTIC and TANH, for inputs with 3 or 4 integer bits
    softmax_in_float32: bool = False  # SOFTMAX and LOG_SOFTMAX of 8-bit codes

    # Reductions and resizing
    totals_in_float32: bool = False  # MEAN and SUM, with both zero points in one offset; ties to even
    sum_in_float32: bool = False  # SUM alone, with ties away from zero
    image_mean_rounds_offset: bool = False  # MEAN over height and width rescales the zero point by itself
    product_of_one_copies: bool = False  # REDUCE_PROD of single values ignores the scales
    bilinear_has_11_bit_weights: bool = False  # for both 8-bit types; ties upward
    bilinear_multiplies_weights_first: bool = False  # for uint8

    # Convolutions and FULLY_CONNECTED
    takes_int16_zero_points: bool = False  # FULLY_CONNECTED uses them, and the convolutions ignore them
    takes_conv_without_bias: bool = False
    crops_transpose_conv: bool = False  # it takes any output size, and drops what falls outside

    # Recurrent operators
    lstm_uses_interpolated_tables: bool = False  # the plain int8 sequence LSTM has the 16-bit one's cell
    svdf_takes_any_activation: bool = False
    svdf_takes_int8_state: bool = False
    svdf_uses_int16_state_zero_point: bool = False

    # Movement
    copies_codes_across_scales: bool = False  # inputs and outputs need not be quantized alike
    pads_batches_with_code_zero: bool = False  # SPACE_TO_BATCH_ND never reads the zero point

    def rule(self, op: Op | str, form: str, usual: Rule) -> Rule:
        return self.only_rule or self.rules.get((op, form), usual)


LITERT = Profile(
    name="litert",
    rules={
        (Op.FULLY_CONNECTED, "gemm"): Rule.FLOAT64,
        (Op.FULLY_CONNECTED, "loops"): Rule.FLOAT64,
        (Op.LSTM, "basic"): Rule.UPWARD,
    },
)
LITERT_OPTIMIZED = Profile(
    name="litert-optimized",
    rules={**LITERT.rules, (Op.FULLY_CONNECTED, "gemm"): Rule.UPWARD, (Op.CONV_2D, "gemm"): Rule.UPWARD},
    vector_rule=Rule.UPWARD,
    vectorizes_add_and_mul=True,
    quantize_lanes=8,
    dequantize_scales_first=True,
    int16_sigmoids_in_fixed_point=True,
    softmax_in_float32=True,
    hard_swish_multiplies_by_sixth=True,
    sum_in_float32=True,
    image_mean_rounds_offset=True,
    product_of_one_copies=True,
    bilinear_multiplies_weights_first=True,
)
XNNPACK = replace(
    LITERT_OPTIMIZED,
    name="xnnpack",
    delegate=Profile(
        name="xnnpack",
        only_rule=Rule.FLOAT32,
        bounds_round_to_even=True,
        add_rounds_once=True,
        mul_squares_in_float32=True,
        slopes_in_256ths=True,
        quantize_lanes=1,
        tables_round_to_even=True,
        hard_swish_fuses_gate=True,
        totals_in_float32=True,
        bilinear_has_11_bit_weights=True,
    ),
)
TFLM = Profile(
    name="tflm",
    max_ranks={Op.PRELU: 4, Op.SLICE: 5},
    int16_sum_always_rescales=True,
    squared_difference_shifts_left=True,
    int16_rsqrt_in_fixed_point=True,
    quantizes_by_channel=False,
    relu6_only_clamps=True,
    hard_swish_scales_in_float64=True,
    int8_sigmoids_in_fixed_point=True,
    softmax_tables_in_float32=True,
    takes_int16_zero_points=True,
    takes_conv_without_bias=True,
    crops_transpose_conv=True,
    lstm_uses_interpolated_tables=True,
    svdf_takes_any_activation=True,
    svdf_takes_int8_state=True,
    svdf_uses_int16_state_zero_point=True,
    copies_codes_across_scales=True,
    pads_batches_with_code_zero=True,
)
PROFILES = {profile.name: profile for profile in (LITERT, TFLM, XNNPACK, LITERT_OPTIMIZED)}
# A rule's name stands for LiteRT's arithmetic with that rule throughout.
BY_NAME = PROFILES | {str(rule): replace(LITERT, name=str(rule), only_rule=rule) for rule in Rule}
