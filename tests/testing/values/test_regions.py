import numpy as np
import pytest
from numpy import s_

from oneop.testing.values.regions import region_of

IMAGES = (3, 8, 8, 130)


@pytest.mark.parametrize(
    ("shape", "places", "region"),
    [
        (IMAGES, [s_[:, -1]], "the last row"),
        (IMAGES, [s_[..., 124:]], "channels from 124 on"),
        (IMAGES, [s_[..., 124:126], s_[..., 127:]], "channels from 124 on"),
        (IMAGES, [s_[1]], "the second image"),
        ((2, 8, 8, 4), [s_[1]], "the second image"),
        (IMAGES, [s_[:, :, :2, 5]], "the first 2 columns, channel 5"),
        (IMAGES, [s_[..., 3::4]], "channels 3, 7, 11 and so on"),
        (IMAGES, [s_[:, 0], s_[:, -1]], "the first and last rows"),
        (IMAGES, [s_[:, -1], s_[:, :, -1]], "the last row and the last column"),
        (IMAGES, [s_[:, 0], s_[:, -1], s_[:, :, 0], s_[:, :, -1]], "the border"),
        ((9, 2), [s_[8], s_[7, 1]], "the last 3 values"),
        ((20,), [s_[16:]], "values from 16 on"),
        ((2,) * 6, [s_[:, 0]], "the first axis-1 slice"),
        (IMAGES, [s_[:]], ""),
        ((), [s_[...]], ""),
        ((0, 3), [], ""),
    ],
)
def test_a_region_is_named(shape, places, region):
    wrong = np.zeros(shape, bool)
    for place in places:
        wrong[place] = True
    assert region_of(wrong) == region


def test_scattered_values_have_no_region():
    assert region_of(np.random.default_rng(0).random(IMAGES) < 0.002) == ""


@pytest.mark.parametrize("shape", [(1, 8, 8, 64), (2, 3, 3, 4), (40,), (6, 7)])
@pytest.mark.parametrize("count", [1, 2, 4, 9])
def test_chance_rarely_gets_a_name(shape, count):
    rng, size = np.random.default_rng(0), np.prod(shape)
    assert sum(bool(region_of(rng.permutation(size).reshape(shape) < count)) for _ in range(100)) <= 4
