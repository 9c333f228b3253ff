import math

import numpy as np

from oneop.kernels.views import View, common_shape, strides_of, suffix_products


def random_view(rng, size):
    """A slice of a transposed and broadcast tensor, and the elements that it lists."""
    shape, whole = [], np.arange(size)
    while (rest := size // math.prod(shape)) > 1:
        shape.append(rng.choice([k for k in range(2, rest + 1) if rest % k == 0]))
    array = np.broadcast_to(whole.reshape(shape), (rng.integers(1, 3), *shape))
    array = array.transpose(rng.permutation(array.ndim))
    cuts = (
        slice(rng.integers(n), None, rng.integers(1, 3)) if rng.random() < 0.3 else slice(n)
        for n in array.shape
    )
    array = array[tuple(cuts)]
    return View.of(array.shape, strides_of(array), int(array.flat[0])), array.ravel()


def test_a_view_of_a_view_lists_the_same_elements_or_is_refused():
    rng, composed = np.random.default_rng(0), 0
    for _ in range(2000):
        size = int(rng.choice([1, 12, 48, 60, 64]))
        layout, first = random_view(rng, size)
        view, second = random_view(rng, first.size)
        if both := view.through(layout):
            assert both.array(np.arange(size), both.shape).ravel().tolist() == first[second].tolist()
            composed += 1
    assert 1000 < composed < 2000


def test_shapes_share_their_axes_only_where_sizes_divide():
    assert common_shape(suffix_products((4, 6)) | suffix_products((2, 12)) | suffix_products((12, 2))) == (
        2,
        2,
        3,
        2,
    )
    assert common_shape(suffix_products((4, 6)) | suffix_products((6, 4))) is None
