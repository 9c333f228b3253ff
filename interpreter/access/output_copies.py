"""Copies of a graph's outputs for the user, in memory that earlier copies have given back."""

import weakref

import numpy as np

from oneop.interpreter.engine.tensors import Slot
from oneop.schema.values import Array

_LARGE = 128 << 10  # malloc returns such a block to the system, and new pages cost more than the copy


class OutputCopies:
    """Each tensor keeps at most one spare block, so a decoder's calls take turns with two."""

    def __init__(self) -> None:
        self._spare: dict[Slot, Array] = {}

    def of(self, slot: Slot, array: Array) -> Array:
        if array.nbytes < _LARGE or array.dtype.hasobject:
            return array.copy()
        block = self._spare.pop(slot, None)
        if block is None or block.nbytes != array.nbytes:
            block = np.empty(array.nbytes, np.uint8)
        # NumPy makes every slice refer to the last array before a foreign buffer.
        anchor = np.frombuffer(block.data, array.dtype)
        weakref.finalize(anchor, _give_back, weakref.ref(self), weakref.ref(slot), block).atexit = False
        copy = anchor.reshape(array.shape)
        copy[...] = array
        return copy


def _give_back(copies: weakref.ref[OutputCopies], slot: weakref.ref[Slot], block: Array) -> None:
    """A copy may outlive its interpreter, and must not keep it alive."""
    if (owner := copies()) and (tensor := slot()):
        owner._spare[tensor] = block
