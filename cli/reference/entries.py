"""What a user needs to know about an operator, as data."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Annotated, Any, get_args, get_origin

from oneop.kernels import registry
from oneop.kernels.node.signature import Side
from oneop.kernels.operand import Operand
from oneop.kernels.registry.op_definition import Definition, Key
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import Error
from oneop.schema.options.base import subgraph_fields
from oneop.schema.spec import Spec
from oneop.schema.values import TYPES
from oneop.testing.building.options import build_options, shorthands_of
from oneop.testing.single_op.model import SingleOpModel

_PLAIN_SPECS = {TensorType.FLOAT32: "f32", TensorType.INT32: "i32", TensorType.BOOL: "boolean"}
_KINDS = {bool: "bool", int: "int", float: "float", str: "str", bytes: "bytes"}


@dataclass(frozen=True)
class OperandEntry:
    name: str
    optional: bool
    repeated: bool  # there may be any number, which count up from 0
    types: list[TensorType] | str | None  # if they are declared; a string names the operand that sets it


@dataclass(frozen=True)
class OptionEntry:
    name: str
    type: str
    default: Any  # None if it has none
    derived: bool  # builders work it out from the operands
    choices: list[str]
    shorthand: str | None


@dataclass(frozen=True)
class Form:
    """An operator's operands, when its options have certain values."""

    when: dict[str, str]
    inputs: list[OperandEntry]
    outputs: list[OperandEntry]
    example: str | None


@dataclass(frozen=True)
class Entry:
    op: Key
    custom: bool
    targets: dict[str, list[TensorType]]
    data: str | None  # the operand whose type picks the kernel
    inputs: list[OperandEntry]
    outputs: list[OperandEntry]
    options: list[OptionEntry]
    example: str | None
    other_forms: list[Form]


def all_operators() -> list[Key]:
    """The builtin ones first."""
    ops = {definition.op for definition in registry.definitions()}
    return sorted(ops, key=lambda op: (isinstance(op, str), str(op)))


def entry_for(op: Key) -> Entry:
    definition, *special = registry.definitions(op)
    general = _form(definition)
    types: dict[str, set[TensorType]] = defaultdict(set, reference=set())
    for kernel in registry.find(op):
        types[kernel.target] |= kernel.types
    operands = general.inputs[definition.data :] or general.outputs
    return Entry(
        op=op,
        custom=isinstance(op, str),
        targets={target: [t for t in TYPES if t in taken] for target, taken in types.items() if taken},
        data=operands[0].name if operands else None,
        inputs=general.inputs,
        outputs=general.outputs,
        options=_options(definition),
        example=general.example,
        other_forms=list(map(_form, special)),
    )


def _form(definition: Definition) -> Form:
    signature = definition.signature

    def types(name: str) -> list[TensorType] | str | None:
        declared = definition.operand_types.get(name)
        return (
            declared if declared is None or isinstance(declared, str) else [t for t in TYPES if t in declared]
        )

    def operands(side: Side) -> list[OperandEntry]:
        listed = [OperandEntry(name, name in signature.optional, False, types(name)) for name in side.fixed]
        if side.repeated:
            listed.append(OperandEntry(side.repeated.name, side.repeated.least == 0, True, None))
        return listed

    arguments = _plain_example(definition) if definition.example is None else definition.example
    return Form(
        when={name: str(value) for name, value in definition.form.items()},
        inputs=operands(signature.inputs),
        outputs=operands(signature.outputs),
        example=None if arguments is None else f'SingleOpModel("{definition.op}", {arguments})',
    )


def _plain_example(definition: Definition) -> str | None:
    """For a definition that gives none: the same matrix for every required operand, if it takes that."""
    count = definition.signature.least
    for type, name in _PLAIN_SPECS.items():
        try:
            SingleOpModel(definition.op, *[Spec(type)[2, 2]] * count)
        except Error:
            continue
        return ", ".join([f"{name}[2, 2]"] * count)
    return None


def _options(definition: Definition) -> list[OptionEntry]:
    op = definition.op
    defaults, derived = _defaults(definition)
    if not isinstance(op, Op):
        kinds = {name: type(value) for name, value in defaults.items()} | dict(definition.attributes)
        return [
            OptionEntry(name, _kind(kind), defaults.get(name), name in derived, choices=[], shorthand=None)
            for name, kind in kinds.items()
        ]
    table = build_options(op, {}, defaults)
    shorthands = {
        name: short for short, names in shorthands_of(op).items() for name in names if name != short
    }
    entries = []
    for field in fields(table) if table else ():
        value, names_graph = getattr(table, field.name), field.name in subgraph_fields(table)
        kind = _kind(field.type).replace("int", "subgraph") if names_graph else _kind(field.type)
        default = str(value) if isinstance(value, IntEnum) else value
        entries.append(
            OptionEntry(
                name=field.name,
                type=kind,
                default=None if names_graph or field.name in derived else default,
                derived=field.name in derived,
                choices=list(type(value).__members__) if isinstance(value, IntEnum) else [],
                shorthand=shorthands.get(field.name),
            )
        )
    return entries


def _defaults(definition: Definition) -> tuple[Mapping[str, Any], set[str]]:
    """The defaults that are fixed, and the names of those that change with the operands."""
    least = max(definition.signature.least, 1)
    single = [Operand("", TensorType.FLOAT32, (1, 1, 1, 1))] * least
    more = least + 1 if definition.signature.inputs.repeated else least
    larger = [Operand("", TensorType.FLOAT16, (4 << k,) * 3) for k in range(more)]
    first, second = definition.default_options(single, {}), definition.default_options(larger, {})
    derived = {name for name in first if first[name] != second.get(name)}
    return {name: value for name, value in first.items() if name not in derived}, derived


def _kind(annotation: Any) -> str:
    if get_origin(annotation) is list:
        return f"list of {_kind(get_args(annotation)[0])}"
    if get_origin(annotation) is Annotated or get_args(annotation):  # with a width, or `| None`
        return _kind(get_args(annotation)[0])
    return "enum" if issubclass(annotation, IntEnum) else _KINDS.get(annotation, annotation.__name__)
