"""All that oneop knows about an operator. `@prepare` makes one, and every other module reads it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from oneop.kernels.index_maps import IndexMap
from oneop.kernels.node import Node
from oneop.kernels.node.signature import Signature
from oneop.kernels.operand import Operand, same_type
from oneop.schema.enums import Op, TensorType
from oneop.schema.records import dataclass
from oneop.schema.spec import Spec
from oneop.schema.values import Array

Key = Op | str  # a builtin, or the name of a custom operator
Defaults = Mapping[str, Any] | Callable[[Sequence[Operand | None], Mapping[str, Any]], Mapping[str, Any]]
# What calls for a version: the type of the data operand, one of several, or a test of the node.
Condition = TensorType | Collection[TensorType] | Callable[[Node], object]
Versions = Mapping[int, Condition]
Calls = Literal["once", "inline", "in a loop"]
FloatError = Literal["none", "rounded once", "relative", "absolute", "interpolated"]
Specs = dict[str, Spec | None]  # by operand name
OperandTypes = Mapping[str, Collection[TensorType] | str]  # a string names the operand whose type it shares


class ResultRange(NamedTuple):
    """The least and the greatest real result that an operator's operands allow."""

    low: float
    high: float
    terms: float = 1  # how many values must all be extreme at once to reach them


@dataclass(frozen=True, kw_only=True)
class Definition:
    """The fields are the arguments of `prepare`, whose docstring explains them."""

    op: Key
    rule: Callable[[Node], Any]
    signature: Signature
    data: int
    operand_types: OperandTypes
    pure: bool
    has_state: bool
    shape_only: bool
    rewrites: tuple[str, ...]
    calls: Calls | None
    needs_exact_inputs: bool
    index_map: Callable[[Any, Node], IndexMap | None] | None
    form: Mapping[str, Any]
    is_builtin: bool

    # For builders
    defaults: Defaults | None
    attributes: Mapping[str, type]
    complete: Callable[[Specs], Specs] | None
    type_options: Mapping[str, str]
    result_range: Callable[[Node], ResultRange | None] | None
    versions: Versions
    example: str | None

    # For the test bench
    macs: Callable[[Any, Node], int] | None
    is_sum: bool
    float_error: FloatError
    accumulators: Callable[..., Array | None] | None
    is_unseeded: Callable[[Any], object] | None
    unwritten: Callable[..., Array] | None
    exports_positions: bool

    def serves(self, options: object) -> bool:
        """Whether an operator with these options has this definition's form."""
        return all(getattr(options, name, None) == value for name, value in self.form.items())

    def check_operand_types(self, node: Node) -> None:
        for name, types in self.operand_types.items():
            if operand := node.optional(name):
                if not isinstance(types, str):
                    operand.require_type(*types)
                elif other := node.optional(types):
                    same_type(other, operand)

    def default_options(
        self, operands: Sequence[Operand | None], given: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        if not callable(self.defaults):
            return self.defaults or {}
        names = self.signature.inputs.names(len(operands))
        omitted = {name for name, operand in zip(names, operands, strict=True) if operand is None}
        # If operands are missing, prepare will say so.
        is_whole = len(operands) >= max(self.signature.least, 1) and omitted <= self.signature.optional
        return self.defaults(operands, given) if is_whole or self._starts_unchecked(operands) else {}

    def version(self, node: Node) -> int:
        """The operator version that a file must declare. The first condition that holds decides."""
        data = node.optional(self.data)
        for version, condition in self.versions.items():
            if callable(condition):
                holds = condition(node)
            else:
                holds = data and data.type in (
                    [condition] if isinstance(condition, TensorType) else condition
                )
            if holds:
                return version
        return 1

    def _starts_unchecked(self, operands: Sequence[Operand | None]) -> bool:
        """A rule that counts its own inputs is only sure of the first."""
        return not self.signature.is_checked and bool(operands) and operands[0] is not None
