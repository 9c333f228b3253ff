"""An expression as the last stage of the kernel that computes its first operand."""

from collections.abc import Sequence
from typing import NamedTuple

from oneop.kernels.jit.codegen.language import Memory, unravel
from oneop.kernels.jit.codegen.sizes import varying
from oneop.kernels.jit.codegen.values import Value, unify
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import is_constant
from oneop.kernels.views import merged, strides_of
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .bound import BoundExpression, Term, evaluate, load, start_of
from .pointwise import dense_copy
from .stages import Site, Stage


class _Operand(NamedTuple):
    start: Memory
    sizes: Sequence[int]  # of the axes that make up the rows, but for the first
    strides: Sequence[int]
    step: int  # from one channel to the next: 0 or 1
    is_dense: bool = False

    def fetch(self, site: Site) -> Value:
        if self.is_dense:
            return (self.start + site.row * site.shape[-1] + site.channel).load(site.lanes)
        pointer = self.start + site.channel * self.step
        if self.strides:
            indices = unravel(unify(site.row)[0], (0, *self.sizes))
            for index, stride in zip(indices, self.strides, strict=True):
                pointer += index * stride
        return load(pointer, self.step, site.lanes)


@dataclass(frozen=True)
class _Epilogue:
    terms: Sequence[Term]
    operands: Sequence[_Operand]

    def __call__(self, value: Value, site: Site) -> Value:
        return evaluate(self.terms, [value, *(operand.fetch(site) for operand in self.operands)])


def as_stages(
    expression: BoundExpression | None, channels: int, by_rows: bool = True
) -> tuple[list[Native], list[Stage]]:
    """The steps that must run first, and the stages, for a kernel that writes rows of `channels`.

    The kernel's own result is operand 0 of the terms, and the expression lists the others.
    """
    if expression is None or not expression.terms:
        return [], []
    steps, operands = [], []
    for x in expression.operands:
        if (operand := _by_rows(x, channels)) is None:
            step, x = dense_copy(x)
            steps.append(step)
            operand = _by_rows(x, channels)
        assert operand
        operands.append(
            operand if by_rows else operand._replace(strides=(), is_dense=operand.step == 1 or x.size == 1)
        )
    return steps, [_Epilogue(expression.terms, operands)]


def _by_rows(x: Array, channels: int) -> _Operand | None:
    """None unless each row is a contiguous run, or one value."""
    *outer, (length, step) = merged(x.shape, strides_of(x))
    if channels > 1 and (length % channels or step not in (0, 1)):
        return None
    if not outer and (not step or length == channels) and is_constant(x):
        return _Operand(start_of(x), (), (), step if channels > 1 else 0)
    # A single row has a stride too, so that a larger batch can have the same code.
    rows = outer if outer and length == channels else [*outer, (length // channels, step * channels)]
    sizes, strides = [varying(size) for size, _ in rows[1:]], [varying(stride) for _, stride in rows]
    return _Operand(start_of(x), sizes, strides, step if channels > 1 else 0)
