"""The short form of a user's operator: a plain NumPy function."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from ..schema.enums import Op, TensorType
from ..schema.spec import Spec
from ..schema.values import Array, type_of
from .node import Node
from .operand import KernelError
from .registry import MANY, F, Key, kernel, key_of, preparation, prepare
from .steps import Steps
from .types import ANY


def custom_op(
    op: Key, types: Collection[TensorType | Spec] = ANY, *, target: str = "reference"
) -> Callable[[F], F]:
    """Registers a function from input arrays to an output array, or a tuple of them.

    For a new operator, the function is first called on zeros to learn the outputs' shapes and types,
    and gets those entries of the operator's flexbuffer options that it has keywords for. For a
    builtin, it replaces the kernel and keeps the builtin's checks and shapes.
    """

    def register(function: F) -> F:
        key = key_of(op)
        if isinstance(key, Op) and preparation(key):
            kernel(key, types, target=target)(lambda _, *arrays: _bind_builtin(function, arrays))
        else:
            prepare(key, inputs=MANY, pure=False)(partial(_probe, function))
            kernel(key, types, target=target)(_bind)
        return function

    return register


def _as_tuple(results: Any) -> tuple[Array, ...]:
    return tuple(map(np.asarray, results if isinstance(results, tuple) else (results,)))


def _keywords(function: Callable[..., Any], node: Node) -> dict[str, Any]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a ufunc, or another function written in C
        return {}
    if any(p.kind == p.VAR_KEYWORD for p in parameters):
        return node.attributes
    names = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY or p.kind == p.POSITIONAL_OR_KEYWORD]
    wanted = names[sum(p.kind == p.POSITIONAL_OR_KEYWORD for p in list(parameters)[: len(node.inputs)]) :]
    return {name: value for name, value in node.attributes.items() if name in wanted} if wanted else {}


def _probe(function: Callable[..., Any], node: Node) -> tuple[Callable[..., Any], int]:
    configured = partial(function, **_keywords(function, node))
    blanks = [
        np.full(x.shape, b"" if x.dtype.hasobject else 0, x.dtype) if x.constant is None else x.constant
        for x in node.inputs
    ]
    first = node.inputs[0]
    for result in _as_tuple(configured(*blanks)):
        natural = type_of(result.dtype)
        if natural is None:
            raise KernelError(f"its function returned {result.dtype}, which is not a tensor type")
        type = node.declared_type(natural)
        node.output(result.shape, first if type == first.type else type)
    return configured, len(node.inputs)


def _bind(plan: tuple[Callable[..., Any], int], *arrays: Array) -> Steps:
    function, count = plan
    return [lambda: _store(_as_tuple(function(*arrays[:count])), arrays[count:])]


def _bind_builtin(function: Callable[..., Any], arrays: tuple[Array | None, ...]) -> Steps:
    *operands, out = arrays
    while operands and operands[-1] is None:
        operands.pop()
    assert out is not None
    return [lambda: _store(_as_tuple(function(*operands)), (out,))]


def _store(results: tuple[Array, ...], outputs: tuple[Array, ...]) -> None:
    if len(results) != len(outputs):
        raise KernelError(f"its function returned {len(results)} arrays for {len(outputs)} outputs")
    for result, out in zip(results, outputs, strict=True):
        fits = out.dtype.kind not in "biu" or result.dtype.kind in "biu"
        if result.shape != out.shape or not fits:
            got, wanted = (f"{a.dtype}{list(a.shape)}" for a in (result, out))
            raise KernelError(f"its function returned {got} for an output of {wanted}")
        np.copyto(out, result, "unsafe")
        if out.dtype.kind in "biu" and result.dtype != out.dtype and (out != result).any():
            raise KernelError(f"its function returned {result[out != result].flat[0]}, outside {out.dtype}")
