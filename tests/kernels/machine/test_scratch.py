import mmap

import numpy as np

from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import Workspace, as_constant, cached, is_constant, private


def doubled(x):
    return private(x.shape, x.dtype, 2 * x)


def test_a_cached_value_lasts_as_long_as_its_constant():
    budget, constant, other = Budget(Limits()), np.arange(100), np.ones(1, np.int64)
    workspace = Workspace(budget)
    with workspace.binding(0):
        first = cached(doubled, constant[:50])
        assert is_constant(first)
    with workspace.binding(1):
        assert cached(doubled, constant[:50]) is first
        assert cached(doubled, constant[::2])[1] == 4
        assert budget.total == 800
        del constant
        cached(doubled, other)
        assert budget.total == 8


def test_what_a_kernel_rebuilds_stays_its_own():
    budget = Budget(Limits())
    workspace = Workspace(budget)
    for _ in range(3):
        with workspace.binding(0):
            cached(doubled, as_constant(np.arange(100)))
        assert budget.total == 800


def test_a_writable_mapping_keeps_its_changes(tmp_path):
    (tmp_path / "weights").write_bytes(bytes(3 * mmap.PAGESIZE))
    with open(tmp_path / "weights", "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    mapping[mmap.PAGESIZE] = 1
    constant = np.frombuffer(memoryview(mapping).toreadonly(), np.uint8)
    with Workspace(Budget(Limits())).binding(0):
        cached(doubled, constant)
    assert constant.sum() == 1
