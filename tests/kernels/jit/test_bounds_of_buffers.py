"""Generated cases in which every buffer ends at a page that cannot be touched, and follows guard bytes."""

import ctypes
import mmap
import os

import numpy as np
import pytest
from hypothesis import given
from oracle import assert_same, run

from oneop import find
from oneop.kernels.jit import program
from oneop.kernels.limits import Budget, Limits
from oneop.kernels.scratch import Workspace
from oneop.testing.generate.registry import generated_forms, recipes

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
GUARD = 0xA5
FORMS = [(op, type) for op, type in generated_forms() if find(op, target="jit", dtype=type)]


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
        fenced.flags.writeable = array.flags.writeable
        return fenced


@pytest.mark.parametrize(("op", "type"), FORMS, ids=[f"{op}-{type}" for op, type in FORMS])
def test_jit_equals_reference_inside_its_buffers(op, type, monkeypatch):
    @given(recipes(op, type))
    def check(recipe):
        interpreter, fences = recipe.model(target="jit").interpreter, Fences()
        reference = recipe.model().interpreter
        assert_same(run(interpreter, recipe.inputs), run(reference, recipe.inputs), recipe.tolerance)
        task = interpreter._main.tasks[-1]
        if task.kernel.target != "jit" or task.is_folded or any(slot.is_dynamic for slot in task.outputs):
            return
        for slot in task.outputs:
            slot.array.reshape(-1).view(np.uint8)[...] = GUARD
        for slot in {*task.sources, *task.outputs}:
            slot.array = fences.around(slot.array)
        with monkeypatch.context() as patch:
            patch.setattr(program, "aligned_bytes", fences.share)
            for step in task.bind(fences):
                step()
        assert_same([slot.array for slot in task.outputs], run(reference, recipe.inputs), recipe.tolerance)
        assert all((guard == GUARD).all() for guard in fences.guards)

    check()
