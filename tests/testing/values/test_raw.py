import numpy as np

from oneop.testing.values.raw import for_npy


def test_strings_of_any_rank_become_plain_bytes():
    stored = for_npy(np.full((1,) * 64, b"op", object))
    assert (stored.dtype, stored.ndim, stored.item()) == ("S2", 64, b"op")
