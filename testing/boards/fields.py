"""`oneop_case`, the struct that a kernel in C reads.

Its fields depend on the operators alone, never on the cases at hand. Which fields a plan gives shows only
when a model is prepared, so `.ci/fields` surveys the generated cases and writes them to fields.json.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any, Self

import numpy as np

from oneop.schema.values import Array
from oneop.testing.cases.c_header import PREAMBLE, c_constant, c_type, c_values, identifier

from .entries import BUFFER, GUARD_BYTES, TENSOR, TEXT, Buffer, Entry, Tensor

MARK = "/* Written by oneop."  # starts each file that a later export may replace
NUMBERS = {"int32_t": "i", "int64_t": "q", "float": "f", "double": "d"}  # as `struct` packs them
NARROW = ("int32_t", "float")
_RESERVED = {"bool", "case", "class", "default", "delete", "float", "new", "operator", "signed", "template"}
_MATH = "#include <math.h>\n"
Types = dict[str, str]  # the C type of each field


class Struct:
    """Has every field of each operator, so one kernel file serves them all."""

    def __init__(self, by_op: Mapping[str, Types]) -> None:
        self.by_op = dict(sorted(by_op.items()))
        self.names: dict[tuple[str, str], str] = {}  # in C, by operator and key
        found: dict[str, set[str]] = defaultdict(set)
        for key in sorted({key for types in by_op.values() for key in types}):
            users = {op: types[key] for op, types in by_op.items() if key in types}
            # One operator's `axis` is a number, and another's is a tensor.
            is_shared = (
                len({(type.endswith("*"), type == TEXT, type == BUFFER) for type in users.values()}) == 1
            )
            for op, type in users.items():
                self.names[op, key] = name = c_names(op, key)[is_shared]
                found[name].add(type)
        # Wide fields come first, which leaves no padding between them.
        declared = sorted(
            ((name, joined(each)) for name, each in found.items()), key=lambda x: x[1] in NARROW
        )
        self.types = dict(declared)
        pointers = [name for name, type in declared if type.endswith("*") and type != TEXT]
        self.sized = [name for name in pointers if f"{name}_size" not in self.types]
        self.types |= {f"{name}_size": "int32_t" for name in self.sized}

    @classmethod
    def of(cls, entries: Sequence[Entry], more_ops: Iterable[str] = (), output_type: str = "") -> Self:
        """A model can have what the survey never met, such as a hundred inputs or a user's operator."""
        output_types = {output_type, *(entry.output_type for entry in entries)}
        ops = {*more_ops, *(entry.op for entry in entries)}
        by_op = {op: _surveyed_types(op, output_types) for op in ops}
        for entry in entries:
            # A few tables have a type that follows the rounding, and so none in the survey.
            for key, value in entry.fields.items():
                if isinstance(value, np.ndarray) and by_op[entry.op].get(key) == TENSOR:
                    del by_op[entry.op][key]
        for entry in entries:
            types = by_op[entry.op] = entry.absent | by_op[entry.op]
            for key, value in entry.fields.items():
                types[key] = joined({type := _type_of(value), types.get(key, type)})
        return cls(by_op)

    def header(self, has_floats: bool = False, is_live: bool = False) -> str:
        """oneop_case.h. A live runner also tells the host its operators, and where each field lies."""
        lines = [
            f"{MARK} A case's operands and parameters; what a case lacks is NULL or 0. */",
            "#ifndef ONEOP_CASE_H",
            "#define ONEOP_CASE_H",
            "",
            PREAMBLE.replace(
                _MATH, f"#if __STDC_HOSTED__ /* for the kernel; the runner needs none */\n{_MATH}#endif\n"
            ),
            f"#define ONEOP_GUARD_BYTES {GUARD_BYTES}",
            f"#define ONEOP_HAS_FLOATS {has_floats:d}",
            "",
            "typedef struct {",
            *(f"    {type}{'' if '*' in type else ' '}{name};" for name, type in self.types.items()),
            "} oneop_case;",
        ]
        if is_live:
            fields = (f'X({name}, "{NUMBERS.get(type, "*")}")' for name, type in self.types.items())
            lines += ["", f"#define ONEOP_OPERATORS {c_constant(json.dumps(list(self.by_op)))}"]
            lines.append(" \\\n    ".join(["#define ONEOP_FIELDS(X)", *fields]))
        return "\n".join([*lines, "", "#endif", ""])


@cache
def c_names(op: str, key: str) -> tuple[str, str]:
    """A field's name if it is this operator's alone, and its usual one."""
    return f"{identifier(op)}_{key}", f"{key}_" if key in _RESERVED else key


@cache
def surveyed() -> dict[str, dict[str, str | Types]]:
    """Each operator's fields. Where a field's type follows the output's, it is given for each of those."""
    return dict(json.loads(resources.files(__package__).joinpath("fields.json").read_bytes()))


def _surveyed_types(op: str, output_types: Collection[str]) -> Types:
    types = {}
    for key, known in surveyed().get(op, {}).items():
        if isinstance(known, str):
            types[key] = known
        else:
            types[key] = joined({known[x] for x in output_types if x in known} or set(known.values()))
    return types


def types_in(entry: Entry) -> Types:
    return entry.absent | {key: _type_of(value) for key, value in entry.fields.items()}


def joined(types: Collection[str]) -> str:
    """The C type that holds them all. Tensors have none, since theirs varies from case to case."""
    if len(types) == 1:
        return next(iter(types))
    if BUFFER in types:
        return BUFFER
    if any(type.endswith("*") for type in types):
        arrays = {type if type.endswith("*") else f"const {type} *" for type in types}
        return arrays.pop() if len(arrays) == 1 else TENSOR
    return "double" if {"float", "double"} & {*types} else "int64_t"


def as_array(value: Any) -> Array:
    """A lone number joins a field that other cases give for each channel."""
    if isinstance(value, Tensor):
        return value.array
    is_narrow = isinstance(value, int) and -(2**31) <= value < 2**31
    return np.asarray(value, np.int32 if is_narrow else None)


def _type_of(value: Any) -> str:
    match value:
        case Buffer():
            return BUFFER
        case Tensor() | None:
            return TENSOR
        case tuple():
            return "void *const *" if any(isinstance(x, Buffer) for x in value) else "const void *const *"
        case str():
            return TEXT
        case np.ndarray():
            return f"const {c_type(c_values(value).dtype)} *"
        case float() | np.floating():
            return "float" if isinstance(value, np.float32) else "double"
    return "int32_t" if -(2**31) <= int(value) < 2**31 else "int64_t"
