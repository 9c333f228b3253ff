"""Runs a jit kernel so that every buffer ends at a page that cannot be touched, and follows guard bytes."""

import ctypes
import mmap
import os
from unittest.mock import patch

import numpy as np
from oracle import assert_same, run

from oneop.kernels.jit.runtime import program
from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import Workspace

GUARD = 0xA5


class Fences(Workspace):
    def __init__(self):
        super().__init__(Budget(Limits()))
        self.guards = []

    def share(self, count):
        usable = count + 256 + -(count + 256) % mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
        pages[:] = GUARD
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + usable), mmap.PAGESIZE, 0) == 0
        self.guards.append(pages[: usable - count])
        return pages[usable - count : usable]

    def keep(self, count):
        memory = self.share(count)
        memory[:] = 0
        return memory

    def around(self, array):
        fenced = self.share(array.nbytes).view(array.dtype).reshape(array.shape)
        fenced[...] = array
        return fenced


def assert_jit_like_reference(build, inputs, tolerance=1e-5):
    """`build(target=...)` gives a SingleOpModel. Gives the target of the kernel that ran."""
    interpreter, fences = build(target="jit").interpreter, Fences()
    reference = build(target="reference").interpreter
    assert_same(run(interpreter, inputs), run(reference, inputs), tolerance)
    task = interpreter._main.tasks[-1]
    if task.body:  # an inlined composite has no kernel, and its operators are fenced in their own tests
        return None
    is_compiled = task.kernel.target == "jit" and not task.is_folded
    if os.name == "posix" and is_compiled and not any(slot.is_dynamic for slot in task.outputs):
        for slot in task.outputs:
            slot.array.reshape(-1).view(np.uint8)[...] = GUARD
        for slot in {*task.sources, *task.outputs}:
            slot.array = fences.around(slot.array)
        with patch.object(program, "aligned_bytes", fences.share):
            for step in task.bind(fences):
                step()
        assert_same([slot.array for slot in task.outputs], run(reference, inputs), tolerance)
        assert all((guard == GUARD).all() for guard in fences.guards)
    return task.kernel.target
