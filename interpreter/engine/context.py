"""What the subgraphs of one interpreter share: settings, limits and state."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import field
from typing import Any, Self, TypeVar, cast

from oneop.kernels import registry
from oneop.kernels.machine.host import JitUnavailableError
from oneop.kernels.machine.limits import Budget, Limits, Meter
from oneop.kernels.machine.scratch import ConstantCache
from oneop.kernels.node import Subgraph
from oneop.kernels.numerics.rounding import Rounding
from oneop.kernels.operand import KernelError
from oneop.kernels.steps import Step
from oneop.kernels.target import REFERENCE, Target, fall_back
from oneop.schema.options.base import called_subgraphs
from oneop.schema.process.forks import cached_property
from oneop.schema.records import dataclass
from oneop.schema.tables import Model

from .caches import Caches
from .exactness import Place, exact_operators

T = TypeVar("T")


@dataclass(eq=False)
class ModelContext(ABC):
    model: Model
    target: Target = REFERENCE
    may_fall_back: bool = False  # the user left the choice of target to us
    rounding: Rounding = field(default_factory=Rounding)
    budget: Budget = field(default_factory=lambda: Budget(Limits()))
    threads: int = 1
    exact_floats: bool = True  # throughout, and not just on the way to a QUANTIZE
    preserve: bool = False  # every tensor keeps its values
    native_call: Step | None = None  # the main graph's next invoke, if that is one native call
    _state: dict[Hashable, Any] = field(default_factory=dict)
    callers: list[int] = field(default_factory=list)  # the subgraphs that are being prepared or run
    _is_invoking: bool = False

    def __post_init__(self) -> None:
        self.meter, self.caches = Meter(self.budget.limits), Caches(self.budget)
        self.constants = ConstantCache(self.budget)

    @abstractmethod
    def subgraph(self, index: int) -> Subgraph: ...

    @property
    def current_target(self) -> Target:
        """A subgraph that is allocated during an invoke has shapes that may keep changing."""
        return self.target.one_off if self._is_invoking else self.target

    @property
    def may_rewrite(self) -> bool:
        """Whether operators may be fused, inlined or replaced, so that their tensors are never stored."""
        return self.current_target.fuses and not self.preserve

    def give_up_jit(self, error: JitUnavailableError) -> None:
        """Cached kernels need no LLVM, so a broken one may show only at the first that must be compiled."""
        if not self.may_fall_back:
            raise error
        self.target = fall_back(error)

    def is_exact(self, key: Hashable) -> bool:
        return self.exact_floats or key in self._exact_operators

    @cached_property
    def _exact_operators(self) -> set[Place]:
        return exact_operators(self.model)

    def missing_ops(self) -> list[registry.Key]:
        ops = (self.model.op(operator) for graph in self.model.subgraphs for operator in graph.operators)
        return [op for op in dict.fromkeys(ops) if not registry.definition(op)]

    def state(self, key: Hashable, create: Callable[[], T]) -> T:
        if key not in self._state:
            self._state[key] = create()
        return cast(T, self._state[key])

    def forget(self, key: Hashable) -> None:
        self._state.pop(key, None)

    def count_iteration(self, count: int = 1) -> None:
        self.meter.charge(turns=count)

    def has_one_caller(self, index: int) -> bool:
        """Whether just one operator runs the subgraph, which can then be fitted to that operator alone."""
        return self._caller_counts[index] == 1

    @cached_property
    def _caller_counts(self) -> Counter[int]:
        operators = (operator for graph in self.model.subgraphs for operator in graph.operators)
        called = (index for operator in operators for index in called_subgraphs(operator.options))
        return Counter([0, *(entry.subgraph_index for entry in self.model.signature_defs), *called])

    def require_callable(self, index: int) -> None:
        if index in self.callers:
            raise KernelError(f"subgraph {index} calls itself")
        if len(self.callers) > self.budget.limits.max_depth:
            raise KernelError(f"subgraphs nest deeper than max_depth of {self.budget.limits.max_depth}")

    def entering(self, index: int) -> Self:
        """A context in which the subgraph is one of the callers."""
        self.callers.append(index)
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.callers.pop()

    def _begin(self, is_invoking: bool) -> None:
        """Starts afresh, whatever an earlier failure or Ctrl-C left behind."""
        self.callers, self._is_invoking, self.native_call = [], is_invoking, None
        self.meter.reset()
