"""The definitions of operators and their kernels, and how their modules are found."""

from oneop.kernels.node.signature import MANY, Many

from .op_definition import Key
from .registration import F, formula, kernel, prepare
from .tables import (
    Kernel,
    definition,
    definitions,
    describe_missing,
    find,
    for_reference_kernels,
    kernels_of,
    key_of,
    plan_for,
    registrations,
    target_names,
    temporary_kernels,
)

__all__ = [
    "MANY",
    "F",
    "Kernel",
    "Key",
    "Many",
    "definition",
    "definitions",
    "describe_missing",
    "find",
    "for_reference_kernels",
    "formula",
    "kernel",
    "kernels_of",
    "key_of",
    "plan_for",
    "prepare",
    "registrations",
    "target_names",
    "temporary_kernels",
]
