"""Turns unsafe use of one interpreter into errors: calls from two threads, and views that are held."""

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from oneop.interpreter.engine.tensors import Slot
from oneop.schema.errors import InvokeError
from oneop.schema.values import Array

IN_USE = "this interpreter is in use by another thread; give each thread its own"


class Access:
    def __init__(self) -> None:
        # Only its owner can release an RLock, so it is safe to try after Ctrl-C at any point.
        self.lock = threading.RLock()
        self.views: list[tuple[weakref.ref[Array], Slot]] = []  # lent, and perhaps dropped since
        self.displaced: dict[int, set[Slot]] = {}  # by thread: inputs that it set and another replaced
        self._setters: dict[Slot, int] = {}  # the thread that set an input and has read nothing since

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        try:
            if not self.lock.acquire(False):
                raise InvokeError(IN_USE)
            yield
        finally:
            try:  # noqa: SIM105 - Ctrl-C could strike inside `suppress`, before the release
                self.lock.release()
            except RuntimeError:
                pass

    def record_write(self, slot: Slot) -> None:
        thread = threading.get_ident()
        if (earlier := self._setters.get(slot, thread)) != thread:
            self.displaced.setdefault(earlier, set()).add(slot)
        self._setters[slot] = thread
        if lost := self.displaced.pop(thread, set()) - {slot}:
            self.displaced[thread] = lost

    def record_read(self) -> None:
        self.require_own_inputs()
        thread = threading.get_ident()
        self._setters = {slot: setter for slot, setter in self._setters.items() if setter != thread}

    def record_run(self, inputs: Iterable[Slot]) -> None:
        """One call that sets these inputs and reads the results. It matters only after `set_tensor`."""
        if self._setters or self.displaced:
            for slot in inputs:
                self.record_write(slot)
            self.record_read()

    def require_own_inputs(self) -> None:
        """Calls that never overlap still mix two threads' values if their sequences interleave."""
        if lost := self.displaced.pop(threading.get_ident(), None):
            raise InvokeError(f"{IN_USE}: {lost.pop().operand} was set again after this thread set it")

    def lend(self, slot: Slot, array: Array) -> Array:
        """A view that counts as held for as long as it, or any slice of it, lives."""
        if array.dtype.hasobject:
            view = anchor = array.view()
        else:
            # NumPy makes every slice refer to the last array before a foreign buffer.
            anchor = np.frombuffer(array.reshape(-1).view(np.uint8).data, array.dtype)
            view = anchor.reshape(array.shape)
        self.held_views().append((weakref.ref(anchor), slot))
        return view

    def held_views(self) -> list[tuple[weakref.ref[Array], Slot]]:
        """Ctrl-C could cancel a finalizer, so the dropped ones are found only here."""
        self.views = [view for view in self.views if view[0]() is not None]
        return self.views

    def require_no_views(self) -> None:
        for _, slot in self.held_views():
            raise InvokeError(
                f"a view of {slot.operand} from tensor() is still held; "
                "keep the function, and call it at each use"
            )
