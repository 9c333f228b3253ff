"""The short form of a user's operator: a plain NumPy function."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from oneop.schema.enums import Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.spec import Spec
from oneop.schema.values import Array, as_strings, blank, frozen, type_of

from .node import Node
from .node.signature import MANY
from .operand import KernelError
from .registry import F, Key, definition, find, kernel, key_of, prepare
from .registry.op_definition import Definition
from .steps import Steps
from .types import ANY

Function = Callable[..., Any]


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
        if isinstance(key, Op) and (builtin := definition(key)):
            kernel(key, types, target=target)(partial(_bind_builtin, function, builtin))
        else:
            prepare(key, inputs=MANY, pure=False)(_probe)
            kernel(key, types, target=target)(_Custom(function))
        return function

    return register


@dataclass(frozen=True)
class _Custom:
    """A new operator's kernel. Its plan is the node."""

    function: Function

    def __call__(self, node: Node, *arrays: Array) -> Steps:
        return _steps(self.configured(node), arrays[: len(node.inputs)], arrays[len(node.inputs) :])

    def configured(self, node: Node) -> Function:
        try:
            parameters = list(inspect.signature(self.function).parameters.values())
        except ValueError:  # a ufunc, or another function written in C
            return self.function
        if any(p.kind == p.VAR_KEYWORD for p in parameters):
            return partial(self.function, **node.attributes)
        unfilled = [p for k, p in enumerate(parameters) if k >= len(node.inputs) or p.kind == p.KEYWORD_ONLY]
        names = {p.name for p in unfilled if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}
        attributes = node.attributes if names else {}  # unread options need not be a flexbuffer
        return partial(self.function, **{name: attributes[name] for name in names & attributes.keys()})


def _probe(node: Node) -> Node:
    first = node.inputs[0]
    # An operator may have a function for each type.
    kernels = chain.from_iterable(find(node.op, target=t, dtype=first.type) for t in ("reference", None))
    custom = next((k.bind for k in kernels if isinstance(k.bind, _Custom)), None)
    if custom is None:
        raise KernelError(f"none of its functions takes {first}")
    blanks = [frozen(blank(x.shape, x.dtype)) if x.constant is None else x.constant for x in node.inputs]
    function = custom.configured(node)
    try:
        inspect.signature(function).bind(*blanks)
    except TypeError as error:
        raise KernelError(f"its function cannot take {len(blanks)} inputs and its options: {error}") from None
    except ValueError:
        pass  # it has no signature to check
    for result in _results(function(*blanks)):
        natural = type_of(result.dtype)
        if natural is None:
            raise KernelError(f"its function returned {result.dtype}, which is not a tensor type")
        type = node.declared_type(natural)
        node.output(result.shape, first if type == first.type else type)
    return node


def _bind_builtin(function: Function, builtin: Definition, plan: Any, *arrays: Array) -> Steps:
    inputs = builtin.signature.inputs
    count = len(arrays) - 1 if inputs.repeated else len(inputs.fixed)
    operands: list[Array | None] = list(arrays[:count])
    while operands and operands[-1] is None:
        operands.pop()
    return _steps(function, operands, arrays[count:])


def _steps(function: Function, inputs: Sequence[Array | None], outputs: Sequence[Array]) -> Steps:
    # Other operators may read these inputs later, so the function must not be able to change them.
    views = [x if x is None else frozen(x.view()) for x in inputs]
    return [lambda: _store(_results(function(*views)), outputs)]


def _results(returned: Any) -> list[Array]:
    if returned is None:
        raise KernelError("its function returned None; it must return its outputs")
    arrays = map(np.asarray, returned if isinstance(returned, tuple) else (returned,))
    return [as_strings(array) if array.dtype.kind in "SUT" else array for array in arrays]


def _store(results: Sequence[Array], outputs: Sequence[Array]) -> None:
    if len(results) != len(outputs):
        raise KernelError(f"its function returned {len(results)} arrays for {len(outputs)} outputs")
    for result, out in zip(results, outputs, strict=True):
        is_whole = out.dtype.kind in "biu"
        fits = result.dtype.kind in "biu" if is_whole else result.dtype.hasobject == out.dtype.hasobject
        if result.shape != out.shape or not fits:
            got, wanted = (f"{a.dtype}{list(a.shape)}" for a in (result, out))
            raise KernelError(f"its function returned {got} for an output of {wanted}")
        np.copyto(out, result, "unsafe")
        if is_whole and result.dtype != out.dtype and (out != result).any():
            raise KernelError(f"its function returned {result[out != result].flat[0]}, outside {out.dtype}")
