"""A target: a set of kernels, with its way of fusing them and of joining their steps."""

import importlib
import warnings
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

from oneop.schema.errors import UsageError
from oneop.schema.process.forks import delays_forks
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.records import dataclass

from . import registry
from .machine import host
from .machine.host import JitUnavailableError
from .node import Node
from .operand import KernelError, Operand
from .registry import Kernel
from .registry.tails import ScalarTail, tail_kernel
from .registry.user_kernels import checked
from .steps import OwnedStep, Step


class Slot(Protocol):
    """A tensor of the engine's graph. It is known by its identity."""

    operand: Operand


@dataclass(eq=False, kw_only=True)
class KernelCall:
    """A kernel with its plan and its slots."""

    inputs: list[Any]  # None where omitted
    outputs: list[Any]
    node: Node | None = None
    plan: Any = None
    kernel: Kernel | None = None  # None while the operator is deferred

    @property
    def arguments(self) -> list[Any]:
        """The inputs as the kernel takes them, with None for each optional one that the file leaves off."""
        assert self.node
        return [*self.inputs, *[None] * (len(self.node.signature.positions) - len(self.inputs))]


class Fused(NamedTuple):
    """A call to run, with the operators that it computes."""

    call: KernelCall  # one of the members, or a copy of one with another kernel and other tensors
    members: Sequence[KernelCall]
    reason: str = ""  # why its output is stored, and not computed by the kernels that read it


class Target:
    """Runs kernels one by one, as the reference target and users' own targets do."""

    fuses = False

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def one_off(self) -> "Target":
        """The target for work that runs once, or whose shapes keep changing."""
        return self

    def choose(self, node: Node, plan: Any, data: int) -> Kernel:
        """A user's kernel before a builtin one, and this target's before the reference."""
        if isinstance(plan, ScalarTail):
            return tail_kernel(self.choose(node, plan.vector, data), self.choose(node, plan.scalar, data))
        operand = node.optional(data) or next(iter(node.outputs), None)
        for entry in registry.kernels_of(node.op, self.name):
            takes_type = operand is None or operand.type in entry.types
            if takes_type and entry.target in (self.name, "reference") and entry.serves(plan, node):
                return entry if entry.is_builtin else checked(entry, node)
        raise KernelError(f"it does not take {', '.join(map(str, node.inputs))} on the {self.name} target")

    def fuse(
        self, calls: Sequence[KernelCall], kept: Collection[Slot], changing: Collection[Slot]
    ) -> list[Fused]:
        """Joins calls so that the tensors between them need no memory, save those that are `kept`.

        The `changing` tensors are overwritten during a run, so a call that reads one keeps its place.
        """
        return [Fused(call, [call]) for call in calls]

    def can_join(self, step: Step) -> bool:
        """Whether the step runs faster in one call with its neighbours."""
        return False

    def join(self, steps: Sequence[OwnedStep], threads: int) -> Step:
        """One step for them all. Its errors already name their operator."""
        raise NotImplementedError


REFERENCE = Target("reference")
_targets = {"reference": REFERENCE}
_fallback_reasons: list[str] = []


def add_target(target: Target) -> None:
    _targets[target.name] = target


def resolve_target(name: str | Target) -> Target:
    """The target that a user names, or one that the bench has made for a single interpreter."""
    if isinstance(name, Target):
        return name
    if name == "auto":
        try:
            return REFERENCE if _fallback_reasons else resolve_target("jit")
        except JitUnavailableError as error:
            return fall_back(error)
    if name == "jit":
        _start_jit()
    if isinstance(name, str) and name in _targets:
        return _targets[name]
    known = sorted({"auto", *registry.target_names()})
    if name not in known:
        raise UsageError(f"target is one of {', '.join(known)}; got {name!r}")
    return Target(name)


def fall_back(error: JitUnavailableError) -> Target:
    """Makes "auto" the reference target from now on."""
    _fallback_reasons.append(str(error))
    if len(_fallback_reasons) == 1 and host.is_installed():  # so its user expects the jit target's speed
        warnings.warn(f"using the slower reference target, as {error}", stacklevel=4)
    return REFERENCE


@cache
@delays_forks
@keeps_subnormals
def _start_jit() -> None:
    if not host.has_jit():
        raise JitUnavailableError(host.jit_unavailable_reason())
    try:
        importlib.import_module("oneop.kernels.jit.target").load_scheduler()
    except UsageError as error:
        raise JitUnavailableError(str(error)) from None
    except Exception as error:  # a broken LLVM fails in many ways
        raise JitUnavailableError(f"the jit target cannot make machine code: {error}") from error
