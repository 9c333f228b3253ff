"""The definitions and kernels that are registered, and how to look them up."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import numpy as np

from oneop.kernels.machine.host import has_jit
from oneop.kernels.node import Node
from oneop.kernels.operand import KernelError, Operand, OperandTypeError
from oneop.kernels.steps import Steps
from oneop.kernels.types import Types
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.records import dataclass
from oneop.schema.spec import Spec
from oneop.schema.values import type_of

from .loading import PACKAGES, load
from .op_definition import Definition, Key


@dataclass(frozen=True, kw_only=True)
class Kernel:
    op: Key
    target: str
    types: Types
    bind: Callable[..., Steps]
    in_place: tuple[int, ...]
    view: bool
    packed: tuple[int, ...]
    plan: type | tuple[type, ...] | None
    when: Callable[[Any, Node], object] | None
    copies: bool | Callable[[Any], object]
    takes_context: bool
    is_builtin: bool
    module: str = ""  # that registered it, if it is a builtin

    def serves(self, plan: Any, node: Node) -> bool:
        is_own_plan = self.plan is None or isinstance(plan, self.plan)
        return is_own_plan and (self.when is None or bool(self.when(plan, node)))


# For each operator: a user's before oneop's own, a special form or target before the general one, and
# otherwise the latest first. Among oneop's own, whose modules are imported in any order, the module whose
# name sorts last counts as the latest.
_definitions: dict[Key, tuple[Definition, ...]] = {}
_kernels: dict[Key, tuple[Kernel, ...]] = {}
_registered: dict[str, set[str]] = {}  # the operators of each of oneop's own modules
_derivations: list[Callable[[Kernel], None]] = []


def key_of(op: Key) -> Key:
    """A builtin's name stands for the builtin; any other name for a custom operator."""
    if not isinstance(op, Op | str):
        raise UsageError(f"an operator is a name such as 'ADD', or an Op; got {op!r:.80}")
    return Op.__members__.get(op, op) if isinstance(op, str) else op


def tensor_type(dtype: Any) -> TensorType:
    """From a spec, a TensorType or a NumPy type."""
    if isinstance(dtype, Spec | TensorType):
        return dtype.type if isinstance(dtype, Spec) else dtype
    try:
        type = type_of(np.dtype(dtype))
    except TypeError:
        type = None
    if type is None:
        raise UsageError(f"a type is a spec such as f32, or a NumPy type that TFLite has; got {dtype!r:.80}")
    return type


def definitions(op: Key | None = None) -> list[Definition]:
    """Those in force for one operator or for all: the general one, and then any for special forms."""
    if op is None:
        load("reference")
        return [entry for key in _definitions for entry in definitions(key)]
    general = definition(op)
    if general is None:
        return []
    return [general, *(d for d in _definitions[op] if d.form and d.is_builtin == general.is_builtin)]


def definition(op: Key, options: object = None) -> Definition | None:
    """The one for an operator with these options; None unless the operator has a kernel too."""
    load("reference", op)
    if op not in _kernels:
        return None
    for entry in _definitions.get(op, ()):
        if not entry.form or entry.serves(options):
            return entry
    return None


def kernels_of(op: Key, target: str = "reference") -> tuple[Kernel, ...]:
    """Those of this target, of the reference target, and of any other that is loaded."""
    load("reference", op)
    load(target, op)
    return _kernels.get(op, ())


def for_reference_kernels(derive: Callable[[Kernel], None]) -> None:
    """Calls `derive` with each of oneop's own, now or when it is loaded, for a target that builds on them."""
    for entry in [entry for group in _kernels.values() for entry in reversed(group)]:
        if entry.is_builtin and entry.target == "reference":
            derive(entry)
    _derivations.append(derive)


def registrations() -> dict[str, list[str]]:
    """What the catalog should hold."""
    for target in PACKAGES:
        load(target)
    return {module: sorted(_registered[module]) for module in sorted(_registered)}


def target_names() -> set[str]:
    return {*PACKAGES, *(entry.target for group in _kernels.values() for entry in group)}


def find(op: Key | None = None, *, target: str | None = None, dtype: Any = None) -> list[Kernel]:
    """The kernels that match, the preferred one first. `dtype` is a spec, a TensorType or a NumPy type."""
    key = None if op is None else key_of(op)
    load("reference", key)
    if target in (None, "jit") and has_jit():
        load("jit", key)
    dtype = None if dtype is None else tensor_type(dtype)
    entries = [k for group in _kernels.values() for k in group] if key is None else _kernels.get(key, ())
    matching = (k for k in entries if target in (None, k.target) and (dtype is None or dtype in k.types))
    return sorted(matching, key=_precedence)


def plan_for(node: Node) -> Any:
    """Runs the node's prepare rule, with the checks that every operator needs around it.

    The caller turns NumPy's warnings off, once for all its operators.
    """
    entry = definition(node.op, node.options)
    if entry is None:
        raise KernelError(describe_missing([node.op]))
    entry.signature.check(node.operands)
    node.name_operands(entry.signature)
    if entry.attributes and node.key is None:  # a builder's; converters write options that no kernel reads
        _check_spelling(node, entry)
    if data := node.optional(entry.data):
        _check_type(node.op, data)
    entry.check_operand_types(node)
    plan = entry.rule(node)
    if not data and node.outputs:
        _check_type(node.op, node.outputs[0])
    return plan


def describe_missing(ops: Collection[Key]) -> str:
    """Why a model with these operators cannot run, and what to do about it."""
    import difflib

    load("reference")
    if undefined := [op for op in ops if op in _kernels and op not in _definitions]:
        return f"{undefined[0]} has a kernel, but no prepare rule. Add one with @oneop.prepare(name)"
    names = [f"custom op {op!r}" if isinstance(op, str) else f"builtin op {op}" for op in ops]
    message = "; ".join(f"no kernel for {name}" for name in names)
    custom = [op for op in ops if isinstance(op, str)]
    if any(op.startswith("Flex") for op in custom):
        message += ". Flex operators are TensorFlow's own: convert the model without SELECT_TF_OPS"
    if any(word in op.lower() for op in custom for word in ("ethos", "edgetpu", "neutron", "dispatch_op")):
        message += ". This model was compiled for an accelerator: use the file that it was compiled from"
    if close := [
        m for op in custom for m in difflib.get_close_matches(op[:64].upper(), map(str, _kernels), 1, 0.8)
    ]:
        message += f". The nearest known name is {close[0]}"
    return message + ". To supply a kernel, decorate a NumPy function with @oneop.custom_op(name)"


@contextmanager
def temporary_kernels() -> Iterator[None]:
    """Forgets, on leaving, whatever was registered inside."""
    definitions, kernels = dict(_definitions), dict(_kernels)
    try:
        yield
    finally:
        _restore(_definitions, definitions)
        _restore(_kernels, kernels)


def add(entry: Definition | Kernel, module: str) -> None:
    """`module` is the one of oneop's own that registers it, and empty for a user's."""
    table: dict[Key, Any] = _kernels if isinstance(entry, Kernel) else _definitions
    if module:
        _registered.setdefault(module, set()).add(str(entry.op))
    entries = [entry, *table.get(entry.op, ())]
    if isinstance(entry, Kernel):
        entries.sort(key=attrgetter("module"), reverse=True)
    table[entry.op] = tuple(sorted(entries, key=_precedence))
    if isinstance(entry, Kernel) and entry.is_builtin and entry.target == "reference":
        for derive in _derivations:
            derive(entry)


def _precedence(entry: Definition | Kernel) -> tuple[bool, bool]:
    is_general = not entry.form if isinstance(entry, Definition) else entry.target == "reference"
    return entry.is_builtin, is_general


def _restore(table: dict[Key, Any], saved: dict[Key, Any]) -> None:
    """oneop's own entries stay, as their modules are imported only once."""
    for op, entries in list(table.items()):
        if entries is not saved.get(op):
            users = [entry for entry in saved.get(op, ()) if not entry.is_builtin]
            table[op] = (*users, *(entry for entry in entries if entry.is_builtin))
            if not table[op]:
                del table[op]


def _check_type(op: Key, data: Operand) -> None:
    for entry in _kernels[op]:
        if data.type in entry.types:
            return
    taken = {type for entry in _kernels[op] for type in entry.types}
    listed = ", ".join(sorted(map(str, taken)))
    raise OperandTypeError(f"it does not take {data}; its types are {listed}", {data.role: taken})


def _check_spelling(node: Node, entry: Definition) -> None:
    given = node.attributes
    absent = [name for name in entry.attributes if name not in given]
    for name in given:
        # oneop's own operators declare only what they read, which is less than other runtimes may need.
        if name not in entry.attributes and (not entry.is_builtin or similar_names(name, absent)):
            raise KernelError(f"it has no option {name!r}; it has {', '.join(entry.attributes)}")


def similar_names(name: str, known: Collection[str]) -> list[str]:
    """Those that `name` may be a misspelling or a short form of."""
    import difflib

    close = difflib.get_close_matches(name, list(known), cutoff=0.75)
    return [each for each in known if each in close or (len(name) > 2 and name in each.split("_"))]
