"""One operator of a graph, as its prepare rule sees it."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import field
from typing import Any, Protocol, TypeVar

from oneop.kernels.machine.limits import Budget, Limits, Meter, WorkBudget
from oneop.kernels.numerics.fixed_point import Rescale, Rule
from oneop.kernels.numerics.profiles import Profile
from oneop.kernels.numerics.rounding import Rounding
from oneop.kernels.operand import KernelError, Operand, OperandTypeError
from oneop.kernels.plan import Shared
from oneop.kernels.steps import OwnedStep
from oneop.schema.enums import Op, TensorType
from oneop.schema.quantization import Quantization
from oneop.schema.records import dataclass
from oneop.schema.values import DTYPES, Array, Shape

from .attributes import read_attributes
from .signature import Signature

T = TypeVar("T")
Like = Operand | TensorType
_INTEGER_BYTES = 40  # of one in a Python list
_UNNAMED = Signature.of(inputs=None, optional=0, outputs=("output",), counts=())


@dataclass(frozen=True)
class BoundGraph:
    """A subgraph with fixed shapes, for a caller that runs its steps itself."""

    inputs: list[Array]
    is_read: list[bool]  # for each input
    outputs: list[Array]
    steps: list[OwnedStep]
    restart: list[OwnedStep]  # do what `Subgraph.restart` does; none if it has nothing to reset
    work: int  # of one run, in the units of `max_work`


class Subgraph(Protocol):
    """Another graph of the model, for control flow."""

    @property
    def inputs(self) -> Sequence[Operand]: ...
    @property
    def outputs(self) -> Sequence[Operand]: ...
    @property
    def ops(self) -> Sequence[Op | str]: ...

    def infer(self, operands: Sequence[Operand], in_a_loop: bool = False) -> list[Shape | None]:
        """The outputs' shapes for these inputs; None for one that only running tells.

        In a loop the inputs are the first turn's, and each output is the next turn's input.
        """

    def bound(self) -> BoundGraph | None:
        """Its steps for the inputs that `infer` was given, if they are fixed and serve no other caller."""

    def inherit_quantization(self, inputs: Sequence[Operand], outputs: Sequence[Operand | None]) -> None:
        """Gives its inputs and outputs the scales that its caller's have."""

    def restart(self) -> None:
        """Resets its variables and random streams. LiteRT does so whenever the calling operator runs."""

    def call(self, arrays: Sequence[Array]) -> list[Array]:
        """Runs it, resized to the arrays. The results are overwritten by the next call."""


class Context(Protocol):
    """What all the operators of a model share."""

    rounding: Rounding
    budget: Budget
    meter: Meter

    def is_exact(self, key: Hashable) -> bool:
        """Whether the operator with this key must give the float32 bits of LiteRT's reference kernel."""

    def subgraph(self, index: int) -> Subgraph: ...

    def state(self, key: Hashable, create: Callable[[], T]) -> T:
        """An object that lasts until the interpreter's state is reset. Fetch it at every run."""

    def count_iteration(self) -> None:
        """Refuses once this invoke has gone round `max_iterations` loops."""


class DynamicOutput(Protocol):
    """What a kernel gets in place of an array for a `dynamic_output`."""

    def store(self, array: Array) -> None: ...


class Deferred(Exception):  # noqa: N818 - a signal, not a fault
    """Prepare needs the values of an operand that is not a constant, and runs again at invoke."""


@dataclass(eq=False, kw_only=True)
class Node(Shared):
    op: Op | str
    operands: Sequence[Operand | None]  # None where omitted
    options: Any  # the operator's own options table; the defaults if the file has none
    context: Context
    # The outputs as the file declares them. In a graph under construction, None where left to inference.
    declared: Sequence[Operand | None]
    custom_options: bytes = b""
    intermediates: Sequence[Operand] = ()
    has_options: bool = True
    key: Hashable = None  # tells this operator's state from that of others
    current: Mapping[Operand, Array] = field(default_factory=dict)  # the operands' values, at invoke
    # The outputs that only other operators read. As in LiteRT, a stale type on one is corrected.
    retypable: Collection[int] = ()

    signature: Signature = _UNNAMED
    inputs: Sequence[Operand] = ()  # the required operands
    outputs: list[Operand] = field(default_factory=list)
    dynamic: set[int] = field(default_factory=set)  # positions in `outputs`
    watched: dict[Operand, Array] = field(default_factory=dict)  # the values that the plan depends on
    work_budgets: list[WorkBudget] = field(default_factory=list)
    is_delegated: bool = False
    repeats_operand: bool = False  # one tensor is given for two of the operands

    @property
    def limits(self) -> Limits:
        return self.context.budget.limits

    @property
    def attributes(self) -> dict[str, Any]:
        """A custom operator's options, which must be a flexbuffer map."""
        return read_attributes(self.custom_options)

    @property
    def profile(self) -> Profile:
        """Whose arithmetic the user chose for this operator."""
        profile = self.context.rounding.profile(self.op)
        return profile.delegate if self.is_delegated and profile.delegate else profile

    def offer(self, is_taken: Callable[["Node"], bool]) -> None:
        """Call it after adding the output. If the profile's delegate takes it, `profile` changes to that."""
        self.is_delegated = self.profile.delegate is not None and is_taken(self)

    @property
    def exact(self) -> bool:
        """Whether its floats must have `BUILTIN_REF`'s bits. Otherwise any order of summing will do."""
        return self.context.is_exact(self.key)

    def unprepared(self, operands: Sequence[Operand | None]) -> "Node":
        """A copy to prepare anew, with these operands."""
        fresh: dict[str, Any] = {"operands": operands, "outputs": [], "dynamic": set(), "work_budgets": []}
        return Node(**vars(self) | fresh)

    def name_operands(self, signature: Signature) -> None:
        """Gives each operand its name in the signature, so that any message about it tells which it is."""
        tensors, names = self.operands, signature.inputs.names(len(self.operands))
        self.signature = signature
        self.repeats_operand = len(set(filter(None, tensors))) < len(tensors) - tensors.count(None)
        operands, inputs = [], []
        for position, x in enumerate(tensors):
            operands.append(named := x and x.in_role(names[position]))
            if named and named.role not in signature.optional:
                inputs.append(named)
        self.operands, self.inputs = operands, inputs
        if self.current:
            pairs = zip(self.operands, tensors, strict=True)
            self.current = {
                x: self.current[tensor] for x, tensor in pairs if x and tensor and tensor in self.current
            }

    def optional(self, operand: str | int) -> Operand | None:
        """An operand by name or position; None if it is omitted."""
        position = self.signature.positions[operand] if isinstance(operand, str) else operand
        return self.operands[position] if position < len(self.operands) else None

    def operand(self, name: str) -> Operand:
        """An operand by name. One that the signature leaves optional is refused here if it is omitted."""
        if (operand := self.optional(name)) is None:
            raise KernelError(f"{name} (input {self.signature.positions[name]}) may not be omitted")
        return operand

    def declared_output(self) -> Operand | None:
        """The next output as declared. Its shape is only a hint."""
        position = len(self.outputs)
        return self.declared[position] if position < len(self.declared) else None

    def declared_type(self, default: TensorType) -> TensorType:
        """The next output's type, for an operator that leaves it to the file."""
        declared = self.declared_output()
        return declared.type if declared else default

    def output(self, shape: Sequence[int], like: Like, quantization: Quantization | None = None) -> Operand:
        """Adds the next output. A builder that was given no quantization uses this one, or `like`'s."""
        type = like.type if isinstance(like, Operand) else like
        declared = self.declared_output()
        position = len(self.outputs)
        name = declared.name if declared else f"output {position}"
        role = self.signature.outputs.name(position, max(position + 1, len(self.declared)))
        if declared and declared.type != type and position not in self.retypable:
            wanted = {like.role: [declared.type]} if isinstance(like, Operand) else {}
            raise OperandTypeError(f"{declared.in_role(role)} must be {type}", wanted)
        if declared and (declared.quantization or self.key is not None):
            quantization = declared.quantization
        elif quantization is None and isinstance(like, Operand):
            quantization = like.quantization if like.quantization and like.quantization.per_tensor else None
        sizes = tuple(map(int, shape))
        self.limits.check_shape(sizes, DTYPES[type].itemsize, name)
        unsupported = declared.unsupported_quantization if declared else ""
        self.outputs.append(
            Operand(name, type, sizes, quantization, unsupported_quantization=unsupported, role=role)
        )
        return self.outputs[-1]

    def dynamic_output(self, like: Like) -> Operand:
        """Adds an output whose shape only running tells. The kernel gets a `DynamicOutput` for it."""
        self.dynamic.add(len(self.outputs))
        return self.output(like.shape if isinstance(like, Operand) else (), like)

    def values(self, operand: Operand, outputs: Sequence[Like] | None = None) -> Array:
        """The values of an operand that the plan depends on; one that is not constant defers prepare.

        `outputs` tells a builder the types of a deferred operator's outputs. The default is one, like
        the data operand.
        """
        if operand.constant is not None:
            return operand.constant
        if operand not in self.current:
            raise Deferred(outputs)
        return self.watched.setdefault(operand, self.current[operand].copy())

    def integers(self, operand: Operand, outputs: Sequence[Like] | None = None) -> list[int]:
        """`values` for a short list of sizes or axes, flattened, as Python integers that cannot overflow."""
        if operand.dtype.kind not in "iu":
            raise KernelError(f"{operand} must hold integers")
        self.limits.check_bytes(_INTEGER_BYTES * operand.size, f"a list of the values of {operand.name!r}")
        return list(self.values(operand, outputs).ravel().tolist())

    def work_budget(self, what: str) -> WorkBudget:
        """Counts work against `max_work`, for an operator whose time can outgrow its memory."""
        self.work_budgets.append(WorkBudget(self.limits, what))
        return self.work_budgets[-1]

    def rescale(self, *factors: Any, over: Any = 1.0, usual: Rule = Rule.DOUBLE, form: str = "") -> Rescale:
        """Multiplication by the product of `factors` divided by `over`.

        It is rounded by the `usual` rule, unless the profile has another for this `form` of the operator.
        """
        return Rescale.of(self.profile.rule(self.op, form, usual), *factors, over=over)
