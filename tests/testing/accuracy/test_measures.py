from oneop import u64
from oneop.testing.accuracy.measures import code_range


def test_the_range_of_codes_that_outgrow_int64():
    span = code_range(u64.quantized(0.5, 2))
    assert (span.low, span.high) == (-1, 2.0**63)
