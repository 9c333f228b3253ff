from functools import partial

import numpy as np
import pytest
from fences import assert_jit_like_reference

from oneop import SingleOpModel, f32

COUNT = 20_003
NOISE = np.random.default_rng(0).normal(size=COUNT).astype(np.float32)


def _with(value, at=COUNT // 2):
    x = NOISE + 1
    x[at] = value
    return x


TERMS = {
    "a drifting total": NOISE + 0.2,
    "a negative total": NOISE - 3,
    "a total that keeps crossing zero": NOISE,
    "ties": np.append(2**23, np.round(2 * NOISE[1:]) / 2),
    "terms too small to count": np.append(2**30, NOISE[1:]),
    "a total that falls just below a power of two": np.append(2**20 + 40, -abs(NOISE[1:]) / 9),
    "every exponent": NOISE * np.exp2(np.arange(COUNT) % 200 - 100),
    "subnormals": NOISE * 1e-42,
    "negative zeros": np.full(COUNT, -0.0),
    "an overflow": abs(NOISE) * 1e35,
    "an infinity": _with(-np.inf),
    "a NaN": _with(np.nan),
}


@pytest.mark.parametrize("name", TERMS)
def test_one_long_sum_has_the_bits_of_adding_in_order(name):
    x = TERMS[name].astype(np.float32)
    assert assert_jit_like_reference(partial(SingleOpModel, "SUM", f32[COUNT], [0]), [x], 0) == "jit"


def test_one_piece_of_code_takes_every_tail():
    model = SingleOpModel("SUM", f32[1, -1], [1], target="jit")
    for count in range(512, 545):
        x = NOISE[:count] + 1
        assert model(x[None]).raw[0] == np.add.accumulate(x)[-1]
