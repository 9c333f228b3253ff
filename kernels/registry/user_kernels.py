"""The checks around a user's kernel. oneop's own kernels never pass through here."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.node import DynamicOutput, Node
from oneop.kernels.numerics.activation import REAL_BOUNDS, activation_bounds, clamp
from oneop.kernels.numerics.profiles import PROFILES
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.steps import Steps
from oneop.schema.enums import Op
from oneop.schema.errors import UsageError
from oneop.schema.records import dataclass
from oneop.schema.values import Array, as_strings, frozen, is_integer

from .tables import Kernel, definition

Function = Callable[..., Any]
# The bytes that fill an output before a kernel runs: first the usual one, then one to confirm a finding.
_FLOAT_POISON = 0xFF, 0x7F  # the first is NaN in every float type
_INTEGER_POISON = 0xA5, 0x5A


def check_registration(entry: Kernel) -> None:
    """Refuses a kernel that no operator could ever get."""
    if not entry.types:
        raise UsageError(f"a kernel for {entry.op} needs at least one type")
    if not isinstance(entry.target, str) or entry.target in ("auto", *PROFILES):
        raise UsageError(
            f"target={entry.target!r} never runs a registered kernel; "
            "write 'reference', 'jit', or a new name of your own"
        )
    if isinstance(entry.op, str):
        plain = entry.op.upper().replace("_", "")
        # Only a warning, as files do hold custom operators with such names, "Sin" for one.
        for builtin in (op for op in Op if op.name.replace("_", "") == plain):
            advice = (
                f"{entry.op!r} is registered as a custom operator; to replace the builtin, write '{builtin}'"
            )
            warnings.warn(advice, stacklevel=3)


def checked(entry: Kernel, node: Node) -> Kernel:
    """A user's kernel for this operator, with the checks in its steps."""
    if isinstance(entry.bind, FunctionKernel):
        return replace(entry, bind=partial(entry.bind, node))
    return replace(entry, bind=partial(_bind_poisoned, entry.bind, node))


@dataclass(frozen=True)
class FunctionKernel:
    """A kernel made of a function that takes the input arrays and returns the outputs."""

    function_for: Callable[[Node, Any], Function]  # from the node and its plan

    def __call__(self, node: Node, plan: Any, *arrays: Any) -> Steps:
        count = len(arrays) - len(node.outputs)
        # Other operators may read these inputs later, so the function must not be able to change them.
        views = [frozen(x.view()) if isinstance(x, np.ndarray) else x for x in arrays[:count]]
        for k in _state_positions(node):
            views[k] = arrays[k]
        function, outputs = self.function_for(node, plan), arrays[count:]
        return [
            lambda: _store(as_results(function(*views), len(outputs)), outputs, node),
            *_activation(node, outputs),
        ]


def as_results(returned: Any, count: int) -> list[Array]:
    """What a function returned, as arrays. A list is one array, unless several outputs are due."""
    several = isinstance(returned, tuple) or (count > 1 and isinstance(returned, list))
    results = returned if several else [returned]
    if any(result is None for result in results):
        raise KernelError("its function returned None; it must return its outputs")
    return list(map(_as_array, results))


def _as_array(result: Any) -> Array:
    array = np.asarray(result)
    if array.dtype.hasobject and not all(isinstance(item, str | bytes) for item in array.flat):
        raise KernelError(
            f"its function returned {result!r:.60}; it must return an array, or a tuple of them"
        )
    return as_strings(array) if array.dtype.kind in "OSUT" else array


def _store(results: Sequence[Array], outputs: Sequence[Any], node: Node) -> None:
    if len(results) != len(outputs):
        raise KernelError(f"its function returned {len(results)} arrays for {len(outputs)} outputs")
    for k, (result, out) in enumerate(zip(results, outputs, strict=True)):
        if k in node.dynamic:
            out.store(_copied(result, np.empty(result.shape, node.outputs[k].dtype)))
        else:
            _copied(result, out)


def _copied(result: Array, out: Array) -> Array:
    """Floats may be rounded to the output's type. Nothing else may change."""
    is_whole = out.dtype.kind in "biu"
    fits = result.dtype.kind in "biu" if is_whole else result.dtype.hasobject == out.dtype.hasobject
    if result.shape != out.shape or not fits or (result.dtype.kind == "c" and out.dtype.kind != "c"):
        got, wanted = (f"{a.dtype}{list(a.shape)}" for a in (result, out))
        raise KernelError(f"its function returned {got} for an output of {wanted}")
    np.copyto(out, result, "unsafe")
    if is_whole and result.dtype != out.dtype and (out != result).any():
        raise KernelError(f"its function returned {result[out != result].flat[0]}, outside {out.dtype}")
    return out


def _activation(node: Node, outputs: Sequence[Any]) -> Steps:
    """The fused activation. A recurrent operator's is part of its cell, and does not clamp its output."""
    if _state_positions(node) or getattr(node.options, "fused_activation_function", None) not in REAL_BOUNDS:
        return []
    out, to_even = node.outputs[0], node.profile.bounds_round_to_even
    return clamp(outputs[0], activation_bounds(node.options, out, out.is_quantized, to_even=to_even))


def _bind_poisoned(bind: Function, node: Node, plan: Any, *arrays: Any, **context: Any) -> Steps:
    """The kernel's steps, between one that fills its outputs with poison and one that looks for it."""
    count = len(arrays) - len(node.outputs)
    outputs = [_Stored(x, node.outputs[k]) if k in node.dynamic else x for k, x in enumerate(arrays[count:])]
    returned = bind(plan, *arrays[:count], *outputs, **context)
    steps: list[Any] = list(returned) if isinstance(returned, Iterable) else [None]
    if not all(map(callable, steps)):
        raise KernelError(
            f"its kernel returned {returned!r:.60}; it must return a list of steps, which are functions "
            "of no arguments. A function that returns its result is registered with @oneop.formula"
        )
    inputs = [x for x in arrays[:count] if isinstance(x, np.ndarray)]
    watched = [
        (operand, out)
        for operand, out in zip(node.outputs, outputs, strict=True)
        if isinstance(out, np.ndarray) and not any(np.may_share_memory(out, x) for x in inputs)
    ]
    entry = definition(node.op, node.options)
    is_pure = bool(entry and entry.pure) and not _state_positions(node)
    watch = _WriteCheck(watched, steps, may_rerun=is_pure and len(watched) == len(node.outputs))
    return [watch.poison, *steps, watch.check, *(out.check for out in outputs if isinstance(out, _Stored))]


def _state_positions(node: Node) -> list[int]:
    """The inputs that the operator may write to."""
    entry = definition(node.op, node.options)
    rewrites = entry.rewrites if entry else ()
    return [k for k, x in enumerate(node.operands) if x and (x.is_variable or x.role in rewrites)]


@dataclass
class _Stored:
    """A dynamic output that knows whether the kernel stored it in this run."""

    out: DynamicOutput
    operand: Operand
    is_stored: bool = False

    def store(self, array: Array) -> None:
        self.out.store(array)
        self.is_stored = True

    def check(self) -> None:
        was_stored, self.is_stored = self.is_stored, False
        require(was_stored, f"its kernel never called store() for {self.operand}")


@dataclass
class _WriteCheck:
    """Finds values that a kernel left unwritten.

    A right result may equal the poison, so only a second run over another poison proves a fault. After one
    false alarm, or if the kernel cannot run twice, any poison is left to show in the result.
    """

    outputs: list[tuple[Operand, Array]]
    steps: Steps
    may_rerun: bool

    def poison(self, which: int = 0) -> None:
        for operand, out in self.outputs:
            if out.dtype.hasobject:
                out.fill(None)
            else:
                _bytes(out).fill(_poison(operand)[which])

    def check(self) -> None:
        if not self.may_rerun:
            return
        suspects = self._poisoned(0)
        if not any(suspect.any() for suspect in suspects):
            return
        self.poison(1)
        for step in self.steps:
            step()
        for (operand, out), first, second in zip(self.outputs, suspects, self._poisoned(1), strict=True):
            if (places := np.argwhere((first & second).reshape(out.shape))).shape[0]:
                raise KernelError(
                    f"its kernel never wrote {len(places)} of the {out.size} values of {operand}, "
                    f"the first at {places[0].tolist()}. A step writes into the output, as with out="
                )
        self.may_rerun = False

    def _poisoned(self, which: int) -> list[Array]:
        return [
            np.equal(out.ravel(), np.array(None))
            if out.dtype.hasobject
            else np.asarray((_bytes(out) == _poison(operand)[which]).all(axis=1))
            for operand, out in self.outputs
        ]


def _bytes(array: Array) -> Array:
    """A view with a row for each value."""
    return array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize)


def _poison(operand: Operand) -> tuple[int, int]:
    return _INTEGER_POISON if is_integer(operand.type) else _FLOAT_POISON
