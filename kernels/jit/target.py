"""The jit target as the engine sees it."""

from collections.abc import Collection, Sequence
from typing import Any

from oneop.kernels.steps import OwnedStep, Step
from oneop.kernels.target import REFERENCE, Call, Fused, Target, add_target

from .codegen.compiler import code_for
from .codegen.source import Source
from .fusion.grouping import fuse
from .runtime import scheduler
from .runtime.program import Block, Native, join, rows_of


class JitTarget(Target):
    fuses = True

    @property
    def one_off(self) -> Target:
        return REFERENCE  # such work is not worth compiling

    def fuse(self, calls: Sequence[Call], kept: Collection[Any], changing: Collection[Any]) -> Fused[Call]:
        return fuse(calls, kept, changing)

    def can_join(self, step: Step) -> bool:
        return isinstance(step, Native | Block)

    def join(self, steps: Sequence[OwnedStep], threads: int) -> Step:
        return join(rows_of(steps), threads)


def load_scheduler() -> None:
    """Every program needs it, and loading it shows that this process may run generated code."""
    code_for(Source(scheduler.lead))


add_target(JitTarget("jit"))
