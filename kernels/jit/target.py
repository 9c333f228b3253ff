"""The jit target as the engine sees it."""

from collections.abc import Collection, Sequence

from oneop.kernels.steps import OwnedStep, Step
from oneop.kernels.target import REFERENCE, Fused, KernelCall, Slot, Target, add_target

from .codegen.compiler import code_for
from .codegen.source import Source
from .fusion.lower import lower
from .fusion.partition import partition
from .runtime import scheduler
from .runtime.program import Native, RowBlock, join, rows_of


class JitTarget(Target):
    fuses = True

    @property
    def one_off(self) -> Target:
        return REFERENCE  # such work is not worth compiling

    def fuse(
        self, calls: Sequence[KernelCall], kept: Collection[Slot], changing: Collection[Slot]
    ) -> list[Fused]:
        if len(calls) < 2:
            return super().fuse(calls, kept, changing)
        groups = partition(calls, kept, changing)
        return [Fused(lower(group, changing), group.members, group.reason) for group in groups]

    def can_join(self, step: Step) -> bool:
        return isinstance(step, Native | RowBlock)

    def join(self, steps: Sequence[OwnedStep], threads: int) -> Step:
        return join(rows_of(steps), threads)


def load_scheduler() -> None:
    """Every program needs it, and loading it shows that this process may run generated code."""
    code_for(Source(scheduler.lead))


add_target(JitTarget("jit"))
