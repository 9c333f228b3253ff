from dataclasses import replace

import numpy as np
import pytest
from bench import needs

from oneop import SingleOpModel, UsageError, f32, i4, i8, i16, i32, load, string, u8, u16
from oneop.schema.quantization import Quantization
from oneop.testing import check, diff
from oneop.testing.backends.refusals import missing_type


@needs("tflm")
@pytest.mark.parametrize(
    ("op", "type"),
    [
        ("LOG", i8),
        ("REDUCE_MAX", i16),
        ("MIRROR_PAD", i16),
        ("ARG_MAX", i32),
        ("EXPAND_DIMS", i32),
        ("TANH", u8),
        ("RESIZE_BILINEAR", i16),
        ("SELECT_V2", i32),
        ("CAST", u16),
    ],
)
def test_a_type_that_tflm_lacks_is_no_disagreement(op, type):
    with pytest.raises(UsageError, match=r"no model of \w+ was compared: tflm does not take it"):
        check(op, type, "tflm", rounding="tflm", cases=1)


@needs("tflm")
def test_tflm_has_no_strings():
    (finding,) = diff(SingleOpModel("SLICE", string[2], [0], [1]), "tflm").operators
    assert (finding.status, "no STRING" in finding.note) == ("skipped", True)


@pytest.mark.parametrize(
    "message",
    [
        "Node MIRROR_PAD (number 0) failed to invoke with status 1",
        "gather index out of bounds",
        "POW does not support negative value for int32.",
        "tflm was killed by signal 11",
    ],
)
def test_any_other_failure_stays_one(message):
    model = load(SingleOpModel("MIRROR_PAD", f32[2], [[1, 1]]).to_bytes())
    assert missing_type("tflm", model, message) is None


@needs("litert")
def test_the_runtime_that_takes_blockwise_weights_is_named():
    blocks = Quantization(np.full((4, 2), 0.5, np.float32), np.zeros((4, 2), np.int64), block_size=32)
    weights = replace(i4, quantization=blocks).constant(
        np.random.default_rng(0).integers(-7, 8, (4, 64), np.int8)
    )
    model = SingleOpModel("FULLY_CONNECTED", f32[1, 64], weights)
    assert "litert-optimized can check" in str(diff(model, "litert"))
    assert diff(model, "litert-optimized").status == "equal"
