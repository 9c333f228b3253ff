"""The definitions of operators, and their kernels on every target."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from oneop.kernels.machine.host import has_jit
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Node
from oneop.kernels.node.signature import Names, Signature
from oneop.kernels.operand import KernelError, Operand, OperandTypeError
from oneop.kernels.steps import Steps
from oneop.kernels.types import ANY, Types
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.options.unions import option_names
from oneop.schema.records import dataclass
from oneop.schema.spec import Spec
from oneop.schema.values import Array, type_of

from .loading import PACKAGES, load, registering_module
from .op_definition import Calls, Defaults, Definition, Key, OperandTypes, ResultRange, Specs, Versions

F = TypeVar("F", bound=Callable[..., Any])
_FORMULA_BYTES = 16  # that a formula is taken to need for each value of its first input or of an output


@dataclass(frozen=True, kw_only=True)
class Kernel:
    op: Key
    target: str
    types: Types
    bind: Callable[..., Steps]
    in_place: tuple[int, ...]
    view: bool
    packed: tuple[int, ...]
    strided: tuple[int, ...]
    plan: type | tuple[type, ...] | None
    when: Callable[[Any, Node], object] | None
    copies: bool | Callable[[Any], object]
    takes_context: bool
    is_builtin: bool
    module: str = ""  # that registered it, if it is a builtin

    def serves(self, plan: Any, node: Node) -> bool:
        is_own_plan = self.plan is None or isinstance(plan, self.plan)
        return is_own_plan and (self.when is None or bool(self.when(plan, node)))


# For each operator: a user's before oneop's own, and otherwise the latest first. Among oneop's own, whose
# modules are imported in any order, the module whose name sorts last counts as the latest.
_definitions: dict[Key, tuple[Definition, ...]] = {}
_kernels: dict[Key, tuple[Kernel, ...]] = {}
_registered: dict[str, set[str]] = {}  # the operators of each of oneop's own modules
_derivations: list[Callable[[Kernel], None]] = []


def prepare(
    *ops: Key,
    inputs: Names | int | None = None,
    optional: Sequence[str] | int = 0,
    outputs: Names = ("output",),
    counts: Sequence[int] = (),
    data: str | int = 0,
    operand_types: OperandTypes | None = None,
    form: Mapping[str, Any] | None = None,
    pure: bool = True,
    has_state: bool = False,
    shape_only: bool = False,
    rewrites: Sequence[str] = (),
    calls: Calls | None = None,
    needs_exact_inputs: bool = False,
    defaults: Defaults | None = None,
    attributes: Mapping[str, type] | None = None,
    complete: Callable[[Specs], Specs] | None = None,
    type_options: Mapping[str, str] | None = None,
    result_range: Callable[[Node], ResultRange] | None = None,
    versions: Versions | None = None,
    example: str | None = None,
    macs: Callable[[Any, Node], int] | None = None,
    is_sum: bool = False,
    accumulators: Callable[..., Array | None] | None = None,
    is_unseeded: Callable[[Any], object] | None = None,
    exports_positions: bool = True,
    builtin: bool = False,
) -> Callable[[F], F]:
    """Defines operators by the rule that checks their operands, adds their outputs and returns a plan.

    inputs: the operands' names in the file's order, of which the last may be `Many`. Or how many are
        required, or MANY; None leaves the count to the rule.
    optional: the names of those that may be omitted, which follow `inputs` unless they are among them
        or among `outputs`. Or how many more may follow. Kernels get None for those that are absent.
    outputs: the results' names, of which the last may be `Many`.
    counts: the only numbers of inputs that a file may list, where not all in between will do.
    data: the operand whose type picks the kernel; the first output if there is no such operand.
    operand_types: for other operands, the types that each may have, or the operand whose type it shares.
    form: the values of options under which this definition replaces the operator's general one.
    pure: the outputs depend on the inputs alone, so constants can be folded.
    has_state: an invoke depends on earlier ones through `context.state`, so it is not pure.
    shape_only: the outputs depend on the inputs' shapes alone.
    rewrites: the inputs that it writes to, whether or not they are variables.
    calls: its outputs are those of a subgraph, which gets its `Many` inputs "once" or "in a loop".
        "inline" is once, and always the same subgraph, whose operators may then take its place.
    needs_exact_inputs: it rounds floats to codes, so the float work before it is never `fast`.

    defaults: options for builders to fill in, or a function from the operands and given options to them.
    attributes: the names and types of a custom operator's options.
    complete: gives the specs of all operands, by name, from those that a builder was given.
    type_options: for each output whose type is also an option, that option's name.
    result_range: `result_range(node)` bounds a quantized result, for a builder that was given no range.
    versions: for each operator version above 1, the type of data or the test of the node that calls for it.
    example: the arguments of a `SingleOpModel` after the operator's name, as source code.

    macs: `macs(plan, node)` counts its multiply-accumulates.
    is_sum: it only adds and multiplies, so its float error grows with the magnitudes of its terms.
    accumulators: `accumulators(plan, *inputs)` gives its integer sums before requantizing, or None.
    is_unseeded: `is_unseeded(options)` tells whether it gives other results in each process.
    exports_positions: exports give its operands as `input0`, `input1` and so on, besides by name.
    """
    signature = Signature.of(inputs, optional, outputs, counts)
    for name in (*rewrites, data, *(operand_types or ())):
        if isinstance(name, str) and name not in signature.positions:
            raise UsageError(f"{name!r} is not one of the inputs {signature}")

    def register(rule: F) -> F:
        for op in map(key_of, ops):
            options = option_names(op) if isinstance(op, Op) else attributes or ()
            if clashes := [name for name in signature.positions if name in options]:
                raise UsageError(f"{op} cannot have both an operand and an option named {clashes[0]!r}")
            entry = Definition(
                op=op,
                rule=rule,
                signature=signature,
                data=signature.positions[data] if isinstance(data, str) else data,
                operand_types=operand_types or {},
                form=form or {},
                pure=pure and not has_state,
                has_state=has_state,
                shape_only=shape_only,
                rewrites=tuple(rewrites),
                calls=calls,
                needs_exact_inputs=needs_exact_inputs,
                defaults=defaults,
                attributes=attributes or {},
                complete=complete,
                type_options=type_options or {},
                result_range=result_range,
                versions=versions or {},
                example=example,
                macs=macs,
                is_sum=is_sum,
                accumulators=accumulators,
                is_unseeded=is_unseeded,
                exports_positions=exports_positions,
                is_builtin=builtin,
            )
            _add(_definitions, entry, registering_module("reference") if builtin else "")
        return rule

    return register


def kernel(
    ops: Key | Collection[Key],
    types: Collection[TensorType | Spec] = ANY,
    *,
    target: str = "reference",
    in_place: Sequence[int] = (),
    view: bool = False,
    packed: Sequence[int] = (),
    strided: Sequence[int] = (),
    plan: type | tuple[type, ...] | None = None,
    when: Callable[[Any, Node], object] | None = None,
    copies: bool | Callable[[Any], object] = False,
    takes_context: bool = False,
    builtin: bool = False,
) -> Callable[[F], F]:
    """Registers `bind(plan, *inputs, *outputs)`, which returns the steps that compute the outputs.

    in_place: the inputs that the first output may overwrite, if it has as many elements of the same size.
    view: the output is the first input's bytes unchanged, so the two may share memory.
    packed: the inputs for which it gets a `Packed` in place of an array, if they are 4- or 2-bit constants.
    strided: the inputs that it reads through any strides, so that they may be views of other tensors.
    plan: the class of the plans that it serves, for an operator that has several.
    when: `when(plan, node)` tells whether this kernel serves an operator of a type that it takes.
    copies: it moves values by `Copy` steps within one type, which the jit target then compiles.
        `copies(plan)` may tell whether it does.
    takes_context: it also gets `context=`, through which it reaches subgraphs and lasting state.
    """

    def register(bind: F) -> F:
        accepted = frozenset(t.type if isinstance(t, Spec) else t for t in types)
        module = registering_module(target) if builtin else ""
        for op in map(key_of, [ops] if isinstance(ops, Op | str) else ops):
            entry = Kernel(
                op=op,
                target=target,
                types=accepted,
                bind=bind,
                in_place=tuple(in_place),
                view=view,
                packed=tuple(packed),
                strided=tuple(strided),
                plan=plan,
                when=when,
                copies=copies,
                takes_context=takes_context,
                is_builtin=builtin,
                module=module,
            )
            _add(_kernels, entry, module)
            for derive in _derivations if builtin and target == "reference" else ():
                derive(entry)
        return bind

    return register


def formula(
    ops: Key | Collection[Key], types: Collection[TensorType | Spec] = ANY, *, outputs: int = 1, **how: Any
) -> Callable[[F], F]:
    """Registers a kernel written as `function(plan, *inputs)`, which returns an array for each output.

    It runs at every invoke, and its results are cast to the outputs' types. `how` is as for `kernel`.
    """

    def register(function: F) -> F:
        @wraps(function)
        def bind(plan: Any, *arrays: Array) -> Steps:
            operands, targets = arrays[:-outputs], arrays[-outputs:]
            sizes = (array.size for array in (arrays[0], *targets) if array is not None)
            temporaries(_FORMULA_BYTES * max(sizes))

            def run() -> None:
                results = function(plan, *operands)
                for out, result in zip(targets, [results] if outputs == 1 else results, strict=True):
                    np.copyto(
                        out,
                        np.asarray(result, object if out.dtype.hasobject else None).reshape(out.shape),
                        "unsafe",
                    )

            return [run]

        kernel(ops, types, **how)(bind)
        return function

    return register


def key_of(op: Key) -> Key:
    """A builtin's name stands for the builtin; any other name for a custom operator."""
    if not isinstance(op, Op | str):
        raise UsageError(f"an operator is a name such as 'ADD', or an Op; got {op!r:.80}")
    return Op.__members__.get(op, op) if isinstance(op, str) else op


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
    if isinstance(dtype, Spec):
        dtype = dtype.type
    elif dtype is not None and not isinstance(dtype, TensorType):
        dtype = type_of(np.dtype(dtype)) if type_of(np.dtype(dtype)) is not None else np.dtype(dtype)
    entries = [k for group in _kernels.values() for k in group] if key is None else _kernels.get(key, ())
    matching = (k for k in entries if target in (None, k.target) and (dtype is None or dtype in k.types))
    return sorted(matching, key=lambda k: (k.is_builtin, k.target == "reference"))


def plan_for(node: Node) -> Any:
    """Runs the node's prepare rule, with the checks that every operator needs around it."""
    entry = definition(node.op, node.options)
    if entry is None:
        raise KernelError(describe_missing([node.op]))
    entry.signature.check(node.operands)
    node.name_operands(entry.signature)
    if data := node.optional(entry.data):
        _check_type(node.op, data)
    entry.check_operand_types(node)
    with np.errstate(all="ignore"):
        plan = entry.rule(node)
    if not data and node.outputs:
        _check_type(node.op, node.outputs[0])
    return plan


def describe_missing(ops: Collection[Key]) -> str:
    """Why a model with these operators cannot run, and what to do about it."""
    import difflib

    load("reference")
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


def _add(table: dict[Key, Any], entry: Definition | Kernel, module: str) -> None:
    if module:
        _registered.setdefault(module, set()).add(str(entry.op))
    entries = [entry, *table.get(entry.op, ())]
    if isinstance(entry, Kernel):
        entries.sort(key=attrgetter("module"), reverse=True)
    table[entry.op] = tuple(sorted(entries, key=_precedence))


def _precedence(entry: Definition | Kernel) -> tuple[bool, bool]:
    is_general = isinstance(entry, Definition) and not entry.form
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
    if not any(data.type in entry.types for entry in _kernels[op]):
        taken = {type for entry in _kernels[op] for type in entry.types}
        listed = ", ".join(sorted(map(str, taken)))
        raise OperandTypeError(f"it does not take {data}; its types are {listed}", {data.role: taken})
