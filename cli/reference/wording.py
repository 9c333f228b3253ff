"""The parts of an entry as short phrases."""

from collections.abc import Collection, Sequence

from oneop.kernels.types import ANY, COMPLEX, FLOAT8, FLOATS, INTEGERS, STRING, SUB_BYTE
from oneop.schema.enums import TensorType
from oneop.schema.values import TYPES

from .entries import Entry, OperandEntry, OptionEntry

# The larger groups first.
TYPE_GROUPS = {
    "any": ANY,
    "any fixed-width type": ANY - STRING,
    "any real type": ANY - STRING - COMPLEX,
    "floats": FLOATS,
    "integers": INTEGERS,
    "complex": COMPLEX,
    "float8": FLOAT8,
    "sub-byte integers": SUB_BYTE,
}


def title(entry: Entry) -> str:
    return f"{entry.op} (custom)" if entry.custom else str(entry.op)


def type_list(types: Collection[TensorType]) -> str:
    rest, words = set(types), []
    for name, group in TYPE_GROUPS.items():
        if group <= rest:
            words.append(name)
            rest -= group
    return ", ".join([*words, *(str(type).lower() for type in TYPES if type in rest)])


def operand_name(operand: OperandEntry) -> str:
    return f"{operand.name}0, {operand.name}1, ..." if operand.repeated else operand.name


def operand_types(operand: OperandEntry) -> str:
    return f"as {operand.types}" if isinstance(operand.types, str) else type_list(operand.types or ())


def operand_list(operands: Sequence[OperandEntry]) -> str:
    """With the optional ones in brackets."""
    names = (f"[{operand_name(x)}]" if x.optional and not x.repeated else operand_name(x) for x in operands)
    return ", ".join(names) or "none"


def default(option: OptionEntry) -> str:
    if option.derived:
        return "from the operands"
    if isinstance(option.default, float):
        return f"{option.default:.7g}"
    return "" if option.default is None else str(option.default)


def choices(option: OptionEntry) -> str:
    if option.choices == list(TensorType.__members__):
        return "a tensor type"
    return ", ".join(option.choices) or option.type


def condition(when: dict[str, str]) -> str:
    return " and ".join(f"{name}={value}" for name, value in when.items())
