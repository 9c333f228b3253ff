import numpy as np
import pytest

from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.ops.sliding import coverage, slide
from oneop.kernels.ops.window import Axis


def steps_for(combine, neutral, x, axis, out):
    with Workspace(Budget(Limits())).binding(0):
        return slide(combine, neutral, x, {0: axis}, out)


def test_coverage_leaves_out_the_padding():
    first, count = coverage(Axis(input=5, output=5, size=3, stride=1, dilation=2, before=2))
    assert first.tolist() == [0, 1, 0, 1, 2]
    assert count.tolist() == [2, 2, 3, 2, 2]


@pytest.mark.parametrize("output", [1, 9])
@pytest.mark.parametrize("size", [1, 3, 17, 31, 200])
@pytest.mark.parametrize(("stride", "dilation", "before"), [(1, 1, 0), (3, 2, 7), (20, 3, 40)])
def test_every_method_sums_the_same_taps(output, size, stride, dilation, before):
    x, out = np.random.default_rng(0).integers(-99, 99, (70, 2)), np.full((output, 2), 77)
    for step in steps_for(np.add, 0, x, Axis(len(x), output, size, stride, dilation, before), out):
        step()
    for o in range(output):
        taps = o * stride - before + np.arange(size) * dilation
        assert out[o].tolist() == x[taps[(taps >= 0) & (taps < len(x))]].sum(0).tolist()


def test_steps_do_not_grow_with_the_window():
    x = np.zeros(5000)
    assert len(steps_for(np.add, 0, x, Axis(5000, 5000, 4001, 1, 1, 2000), x.copy())) == 2
