"""The decorators that register an operator's definition, and its kernels on every target."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np

from oneop.kernels.index_maps import IndexMap
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Node
from oneop.kernels.node.signature import Names, Signature
from oneop.kernels.steps import Steps
from oneop.kernels.types import ANY
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.options.unions import option_names
from oneop.schema.spec import Spec
from oneop.schema.values import Array

from .loading import registering_module
from .op_definition import (
    Calls,
    Defaults,
    Definition,
    FloatError,
    Key,
    OperandTypes,
    ResultRange,
    Specs,
    Versions,
)
from .tables import Kernel, add, key_of, tensor_type
from .user_kernels import FunctionKernel, check_registration

F = TypeVar("F", bound=Callable[..., Any])
TypeChoice = Spec | TensorType | type | Collection[Spec | TensorType | type]
_FORMULA_BYTES = 16  # that a formula is taken to need for each value of its first input or of an output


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
    index_map: Callable[[Any, Node], IndexMap | None] | None = None,
    defaults: Defaults | None = None,
    attributes: Mapping[str, type] | None = None,
    complete: Callable[[Specs], Specs] | None = None,
    type_options: Mapping[str, str] | None = None,
    result_range: Callable[[Node], ResultRange | None] | None = None,
    versions: Versions | None = None,
    example: str | None = None,
    macs: Callable[[Any, Node], int] | None = None,
    is_sum: bool = False,
    float_error: FloatError = "relative",
    accumulators: Callable[..., Array | None] | None = None,
    is_unseeded: Callable[[Any], object] | None = None,
    unwritten: Callable[..., Array] | None = None,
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
    index_map: `index_map(plan, node)` tells fusion where a layout operator puts each element, or gives None.

    defaults: options for builders to fill in, or a function from the operands and given options to them.
    attributes: the names and types of a custom operator's options.
    complete: gives the specs of all operands, by name, from those that a builder was given.
    type_options: for each output whose type is also an option, that option's name.
    result_range: `result_range(node)` bounds a quantized result, for a builder that was given no range.
    versions: for each operator version above 1, the type of data or the test of the node that calls for it.
    example: the arguments of a `SingleOpModel` after the operator's name, as source code.

    macs: `macs(plan, node)` counts its multiply-accumulates.
    is_sum: it only adds and multiplies, so its float error grows with the magnitudes of its terms.
    float_error: what a right kernel's error is small beside: the result if it is "rounded once", the operands
        too if "relative", and also 1 if "absolute", as for a TANH. "none" is for floats that hold indices,
        and "interpolated" for an image whose nearby pixels count.
    accumulators: `accumulators(plan, *inputs)` gives its integer sums before requantizing, or None.
    is_unseeded: `is_unseeded(options)` tells whether it gives other results in each process.
    unwritten: `unwritten(plan, *outputs)` marks the values of its first output that a kernel need not write.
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
                index_map=index_map,
                defaults=defaults,
                attributes=attributes or {},
                complete=complete,
                type_options=type_options or {},
                result_range=result_range,
                versions=versions or {},
                example=example,
                macs=macs,
                is_sum=is_sum,
                float_error=float_error,
                accumulators=accumulators,
                is_unseeded=is_unseeded,
                unwritten=unwritten,
                exports_positions=exports_positions,
                is_builtin=builtin,
            )
            add(entry, registering_module("reference") if builtin else "")
        return rule

    return register


def kernel(
    ops: Key | Collection[Key],
    types: TypeChoice = ANY,
    *,
    target: str = "reference",
    in_place: Sequence[int] = (),
    view: bool = False,
    packed: Sequence[int] = (),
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
    plan: the class of the plans that it serves, for an operator that has several.
    when: `when(plan, node)` tells whether this kernel serves an operator of a type that it takes.
    copies: it moves values by `Copy` steps within one type, which the jit target then compiles.
        `copies(plan)` may tell whether it does.
    takes_context: it also gets `context=`, through which it reaches subgraphs and lasting state.
    """

    def register(bind: F) -> F:
        listed = types if isinstance(types, Iterable) and not isinstance(types, str) else [types]
        accepted = frozenset(map(tensor_type, listed))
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
                plan=plan,
                when=when,
                copies=copies,
                takes_context=takes_context,
                is_builtin=builtin,
                module=module,
            )
            if not builtin:
                check_registration(entry)
            add(entry, module)
        return bind

    return register


def formula(
    ops: Key | Collection[Key], types: TypeChoice = ANY, *, outputs: int = 1, **how: Any
) -> Callable[[F], F]:
    """Registers a kernel written as `function(plan, *inputs)`, which returns an array for each output.

    It runs at every invoke. `how` is as for `kernel`. A user's results are checked as `custom_op`'s are;
    oneop's own are reshaped and cast to their `outputs`.
    """

    def register(function: F) -> F:
        if how.get("builtin"):
            kernel(ops, types, **how)(_unchecked_formula(function, outputs))
        else:
            kernel(ops, types, **how)(FunctionKernel(lambda node, plan: partial(function, plan)))
        return function

    return register


def _unchecked_formula(function: Callable[..., Any], outputs: int) -> Callable[..., Steps]:
    @wraps(function)
    def bind(plan: Any, *arrays: Array) -> Steps:
        operands, targets = arrays[:-outputs], arrays[-outputs:]
        sizes = (array.size for array in (arrays[0], *targets) if array is not None)
        temporaries(_FORMULA_BYTES * max(sizes))

        def run() -> None:
            results = function(plan, *operands)
            for out, result in zip(targets, [results] if outputs == 1 else results, strict=True):
                array = np.asarray(result, object if out.dtype.hasobject else None)
                np.copyto(out, array.reshape(out.shape), "unsafe")

        return [run]

    return bind
