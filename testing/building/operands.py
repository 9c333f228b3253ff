"""Puts a builder's arguments in the order of the operator's signature."""

from collections.abc import Mapping, Sequence
from typing import Any

from oneop.kernels import registry
from oneop.kernels.registry.op_definition import Definition, Key
from oneop.schema.builder import Wire
from oneop.schema.enums import Op
from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec, as_spec

from .options import build_options, tensor_type

Given = Wire | Spec | None


def definition_for(op: Key, keywords: Mapping[str, Any]) -> Definition | None:
    """The one for the form that these options select."""
    selecting = {name for entry in registry.definitions(op) for name in entry.form} & keywords.keys()
    if not selecting or not isinstance(op, Op):
        return registry.definition(op)
    return registry.definition(op, build_options(op, {name: keywords[name] for name in selecting}, {}))


def in_order(
    op: Key, operands: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """All the operands by position, and the keywords that are options."""
    definition = definition_for(op, keywords) if keywords else None
    if definition is None or not definition.signature.is_named:
        return list(operands), dict(keywords)
    signature = definition.signature
    named = {signature.positions[name]: x for name, x in keywords.items() if name in signature.positions}
    options = {name: value for name, value in keywords.items() if name not in signature.positions}
    if not named:
        return list(operands), options
    if min(named) < len(operands):
        raise UsageError(f"{op} got {signature.inputs.fixed[min(named)]} both by position and by keyword")
    needed = max(max(named) + 1, min(signature.least, len(signature.positions)))
    count = min((count for count in signature.counts if count >= needed), default=needed)
    return [*operands, *map(named.get, range(len(operands), count))], options


def completed(definition: Definition | None, operands: list[Given]) -> list[Given]:
    """With the operands that the definition derives. A wire is in the graph already, and stays as it is."""
    if definition is None or definition.complete is None:
        return operands
    names = definition.signature.inputs.fixed
    if len(operands) > len(names):
        return operands
    given = dict(zip(names, operands, strict=False))
    specs = definition.complete({name: x.spec if isinstance(x, Wire) else x for name, x in given.items()})
    return [given[name] if isinstance(given.get(name), Wire) else spec for name, spec in specs.items()]


def declared_outputs(output: Any) -> list[Spec | None]:
    listed = output if isinstance(output, list | tuple) else [] if output is None else [output]
    return [None if each is None else as_spec(each, "output=") for each in listed]


def with_type_options(
    definition: Definition | None, options: Mapping[str, Any], declared: Sequence[Spec | None]
) -> Mapping[str, Any]:
    """With the options that repeat the types of the declared outputs."""
    if definition is None:
        return options
    named = dict(zip(definition.signature.outputs.fixed, declared, strict=False))
    implied = {option: spec for name, option in definition.type_options.items() if (spec := named.get(name))}
    for option in implied.keys() & options.keys():
        given, wanted = tensor_type(options[option], option), implied[option].type
        if given != wanted:
            raise UsageError(f"{definition.op} has {option}={given}, but output= says {wanted}")
    return {**options, **implied}
