"""The short form of a user's operator: a plain NumPy function."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from inspect import Parameter
from itertools import chain, takewhile
from typing import Any

from oneop.schema.enums import Op, OpenEnum, TensorType
from oneop.schema.options.unions import option_names
from oneop.schema.records import dataclass
from oneop.schema.values import blank, frozen, type_of

from .node import Node
from .node.signature import MANY
from .operand import KernelError
from .registry import F, Key, definition, find, kernel, key_of, prepare
from .registry.registration import TypeChoice
from .registry.tables import similar_names
from .registry.user_kernels import Function, FunctionKernel, as_results
from .types import ANY


def custom_op(op: Key, types: TypeChoice = ANY, *, target: str = "reference") -> Callable[[F], F]:
    """Registers a function from input arrays to an output array, or a tuple of them.

    Its keywords get the operator's options of the same names. For a new operator, the function is first
    called on zeros to learn the outputs' shapes and types. For a builtin, it replaces the kernel, and the
    builtin's checks, shapes and fused activation still apply.
    """
    key = key_of(op)

    def register(function: F) -> F:
        kernel(key, types, target=target)(FunctionKernel(_WithOptions(function)))
        known = definition(key)
        # A user's own rule stays. That of a custom operator which oneop ships may be for another operator.
        if not known or (known.is_builtin and not isinstance(key, Op)):
            prepare(key, inputs=MANY, pure=False)(_probe)
        return function

    return register


@dataclass(frozen=True)
class _WithOptions:
    """Gives a user's function the options of one operator."""

    function: Function

    def __call__(self, node: Node, plan: object = None) -> Function:
        count = max((k + 1 for k, x in enumerate(node.operands) if x), default=0)
        try:
            signature = inspect.signature(self.function)
        except ValueError:  # a function written in C
            signature = inspect.Signature([Parameter("inputs", Parameter.VAR_POSITIONAL)])
        # The omitted operands at the end are left out, unless the function has no default for them.
        rest = list(signature.parameters.values())[count : len(node.signature.positions)]
        count += len(list(takewhile(partial(_is_required_operand, node), rest)))
        function = partial(self.function, **self._keywords(node, signature, count))
        return lambda *arrays: function(*arrays[:count])

    def _keywords(self, node: Node, signature: inspect.Signature, count: int) -> dict[str, Any]:
        parameters = list(signature.parameters.values())
        names = [
            p.name
            for k, p in enumerate(parameters)
            if p.kind == p.KEYWORD_ONLY or (k >= count and p.kind == p.POSITIONAL_OR_KEYWORD)
        ]
        takes_all = any(p.kind == p.VAR_KEYWORD for p in parameters)
        options = _options(node, are_read=bool(names) or takes_all)
        keywords = {name: value for name, value in options.items() if takes_all or name in names}
        _check_unused(node, names, {name: value for name, value in options.items() if name not in keywords})
        try:
            signature.bind(*[None] * count, **keywords)
        except TypeError as error:
            listed = ", ".join(options) or "none"
            raise KernelError(
                f"its function cannot take {count} inputs and its options ({listed}): {error}"
            ) from None
        return keywords


def _is_required_operand(node: Node, parameter: Parameter) -> bool:
    is_positional = parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    is_required = is_positional and parameter.default is Parameter.empty
    return is_required and parameter.name not in _options(node, are_read=False)


def _options(node: Node, are_read: bool) -> dict[str, Any]:
    """By name. A choice such as the padding is a string, as builders take it."""
    if isinstance(node.op, Op):
        values = {name: getattr(node.options, name) for name in option_names(node.op)}
        return {
            name: str(x) if isinstance(x, OpenEnum) and not isinstance(x, TensorType) else x
            for name, x in values.items()
        }
    try:
        return node.attributes
    except KernelError:
        if are_read:
            raise
        return {}  # options that nobody reads need not be a flexbuffer


def _check_unused(node: Node, names: list[str], unused: Mapping[str, Any]) -> None:
    """Refuses what looks like a misspelling, in the function's keywords or in a builder's."""
    if isinstance(node.op, Op):
        for name in set(names) - {*option_names(node.op), *node.signature.positions}:
            if meant := similar_names(name, [option for option, value in unused.items() if value]):
                raise KernelError(
                    f"its function's keyword {name!r} is no option; write {' and '.join(meant)}"
                )
    elif unused and node.key is None:  # a builder's; converters write options that no kernel reads
        takes = ", ".join(names) or "none"
        raise KernelError(f"its function has no keyword {next(iter(unused))!r}; it has {takes}")


def _probe(node: Node) -> None:
    first = node.inputs[0]
    # An operator may have a function for each type.
    kernels = chain.from_iterable(find(node.op, target=t, dtype=first.type) for t in ("reference", None))
    functions = (k.bind.function_for for k in kernels if isinstance(k.bind, FunctionKernel))
    function_for = next((f for f in functions if isinstance(f, _WithOptions)), None)
    if function_for is None:
        raise KernelError(f"none of its functions takes {first}")
    blanks = [frozen(blank(x.shape, x.dtype)) if x.constant is None else x.constant for x in node.inputs]
    function = function_for(node)
    try:
        returned = function(*blanks)
    except Exception as error:
        error.add_note(
            f"oneop called the function of {node.op} on zeros, to learn the outputs' shapes. "
            "A rule from @oneop.prepare can state them instead"
        )
        raise
    for result in as_results(returned, len(node.declared)):
        natural = type_of(result.dtype)
        if natural is None:
            raise KernelError(f"its function returned {result.dtype}, which is not a tensor type")
        type = node.declared_type(natural)
        node.output(result.shape, first if type == first.type else type)
