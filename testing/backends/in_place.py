"""Where an operator may write its output over an input, and whether a kernel that does stays right."""

from collections.abc import Sequence

from oneop.interpreter.engine.task import Task
from oneop.kernels.registry import find
from oneop.schema.values import Array
from oneop.testing.judging.contracts import TOLERANCE
from oneop.testing.tracing.runs import Trace
from oneop.testing.values.comparing import Comparison, ErrorBounds, is_float

from .backend import BackendError


def overwritable(trace: Trace, task: Task) -> list[int]:
    """The positions of the operands that the operator's first output may share a buffer with."""
    kernels = find(task.op, target="reference")
    positions = {k for kernel in kernels for k in ((0,) if kernel.view else kernel.in_place)}
    fitting = []
    for position, (index, slot) in enumerate(zip(task.operator.inputs, task.inputs, strict=True)):
        if position in positions and slot and index in trace.inputs and not slot.operand.dtype.hasobject:
            x, output = slot.operand, task.outputs[0].operand
            if (x.size, x.dtype.itemsize) == (output.size, output.dtype.itemsize):
                fitting.append(position)
    return fitting


def require_same(name: str, operand: str, in_place: Sequence[Array], apart: Sequence[Array]) -> None:
    """Floats may differ in their last bits, as compilers write a second loop for arrays that overlap."""
    got, expected = in_place[0], apart[0]
    if got.shape != expected.shape:
        details = [f"Its shape is {list(got.shape)}, and {list(expected.shape)} otherwise."]
    elif (found := Comparison(got, expected, ErrorBounds(rtol=TOLERANCE * is_float(expected)))).count:
        details = found.lines()
    else:
        return
    message = f"{name} gives another result when its output is the buffer of {operand}"
    raise BackendError(message, kind="in_place", cause="", details=details)
