"""An operator's options table from keywords: the schema's names, and a few shorthands."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import fields
from enum import IntEnum
from functools import cache
from typing import Annotated, Any, get_args, get_origin

import numpy as np

from oneop.kernels.node.attributes import write_attributes
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.options.base import Options
from oneop.schema.options.unions import option_names, options_table
from oneop.schema.spec import as_spec

# A shorthand takes one value for all its fields, or one each, outermost axis first.
_SHORTHANDS = {
    "activation": ("fused_activation_function",),
    "stride": ("stride_d", "stride_h", "stride_w"),
    "filter": ("filter_height", "filter_width"),
    "dilation": ("dilation_d_factor", "dilation_h_factor", "dilation_w_factor"),
}


def has_option(op: Op | str, name: str) -> bool:
    return isinstance(op, Op) and name in option_names(op)


@cache
def shorthands_of(op: Op) -> Mapping[str, Sequence[str]]:
    """The options of this operator that each shorthand stands for."""
    return {short: [name for name in names if has_option(op, name)] for short, names in _SHORTHANDS.items()}


def build_options(
    op: Op, given: Mapping[str, Any], defaults: Mapping[str, Any], operands: Sequence[str] = ()
) -> Options | None:
    """`operands` are the names of the operator's inputs, which a misspelt keyword may have meant."""
    table = options_table(op)
    kinds = {field.name: field.type for field in fields(table)} if table else {}
    shorthands = shorthands_of(op)
    values = dict.fromkeys(shorthands["stride"], 1)
    if {"activation", "fused_activation_function"} <= given.keys() and "activation" not in kinds:
        raise UsageError(f"{op} got both activation and fused_activation_function, which are one option")
    # An option's own name wins over a shorthand, whichever comes first.
    for name, value in (*defaults.items(), *sorted(given.items(), key=lambda item: item[0] in kinds)):
        if name in kinds:
            values[name] = _converted(value, kinds[name], f"{op}'s {name}")
        elif names := shorthands.get(name):
            each = list(value) if np.ndim(value) else [value] * len(names)
            if len(each) != len(names):
                raise UsageError(
                    f"{op}'s {name} is one value, or one each for {', '.join(names)}; got {value}"
                )
            values |= {n: _converted(v, kinds[n], f"{op}'s {name}") for n, v in zip(names, each, strict=True)}
        else:
            known = [*kinds, *(short for short, names in shorthands.items() if names and short not in kinds)]
            also = f". Its operands are {', '.join(operands)}" if operands else ""
            raise UsageError(f"{op} has no option {name!r}; it has {', '.join(known) or 'none'}{also}")
    return table(**values) if table else None


def tensor_type(value: Any, name: str) -> TensorType:
    return TensorType(_converted(value, TensorType, name))


def _converted(value: Any, kind: Any, name: str) -> Any:
    kind, code = get_args(kind) if get_origin(kind) is Annotated else (kind, "i")
    if get_origin(kind) is list:
        if not isinstance(value, tuple | list | np.ndarray):
            raise UsageError(f"{name} is a list; got {value!r:.80}")
        return [_converted(item, get_args(kind)[0], name) for item in value]
    if isinstance(kind, type) and issubclass(kind, IntEnum):
        if kind is TensorType and not isinstance(value, str | numbers.Integral):
            return as_spec(value, name).type
        member = kind.__members__.get(value.upper()) if isinstance(value, str) else value
        if member not in list(kind):
            raise UsageError(f"{name} is one of {', '.join(kind.__members__)}; got {value!r:.80}")
        return kind(member)
    if isinstance(value, Mapping) and bytes in get_args(kind):  # such as a composite's attributes
        return write_attributes(value)
    if kind is bool and value in (True, False):
        return bool(value)
    if kind is int and isinstance(value, numbers.Integral):
        if not np.iinfo(code).min <= int(value) <= np.iinfo(code).max:
            raise UsageError(f"{name} is stored as {np.dtype(code)}; got {value}")
        return int(value)
    if kind is float and isinstance(value, numbers.Real):
        return float(np.float32(float(value)))  # as the file will hold it
    if kind in (bool, int, float):
        raise UsageError(f"{name} is {'an' if kind is int else 'a'} {kind.__name__}; got {value!r:.80}")
    return value
