"""Runtimes whose vector loop and the scalar loop after it give different codes."""

from dataclasses import replace
from typing import Any

from oneop.kernels.machine.scratch import scratch
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Copy, Steps
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .tables import Kernel


@dataclass(frozen=True, eq=False)
class ScalarTail(Plan):
    """The last `count` outputs of every `run` follow the `scalar` plan, and the others the `vector` plan."""

    vector: Plan
    scalar: Plan
    run: int
    count: int

    def parameters(self) -> Parameters:
        return self.vector.parameters() | {"scalar_tail": self.count, "scalar_tail_period": self.run}


def with_scalar_tail(vector: Plan, scalar: Plan, *, run: int, lanes: int) -> Plan:
    """The plan of a loop that takes each `run` of outputs in vectors of `lanes`, and the rest one by one."""
    if run < lanes:
        return scalar
    return ScalarTail(vector, scalar, run, run % lanes) if run % lanes else vector


def tail_kernel(vector: Kernel, scalar: Kernel) -> Kernel:
    """Runs both kernels in full, so that neither needs to know of the other. Few real layers have a tail."""

    def bind(plan: ScalarTail, *arrays: Any, **context: Any) -> Steps:
        *inputs, out = arrays
        other = scratch(out.shape, out.dtype)

        def tails(array: Array) -> Array:
            return array.reshape(-1, plan.run)[:, -plan.count :]

        return [
            *scalar.bind(plan.scalar, *inputs, other, **(context if scalar.takes_context else {})),
            *vector.bind(plan.vector, *inputs, out, **(context if vector.takes_context else {})),
            Copy(tails(other), tails(out)),
        ]

    return replace(vector, bind=bind, in_place=(), takes_context=True)
