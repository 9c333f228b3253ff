"""tflite-micro's operators that cut, join or delay a stream, of which each invoke gets the next part."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import scratch, temporaries
from oneop.kernels.node import Context, Node
from oneop.kernels.node.attributes import integer_attribute
from oneop.kernels.node.state import InvokeEnded, State
from oneop.kernels.operand import KernelError, require
from oneop.kernels.steps import Steps
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .type_attribute import check_type, default_type

DELAY, FRAMER, OVERLAP_ADD, STACKER = "SignalDelay", "SignalFramer", "SignalOverlapAdd", "SignalStacker"
CIRCULAR_BUFFER = "CIRCULAR_BUFFER"
_UNSTRIDED_LENGTHS = (5, 13, 25)  # without cycles_max, a buffer of any other length has a period of 2


@dataclass(frozen=True)
class Delay:
    past: State


@dataclass(frozen=True)
class Framing:
    past: State
    step: int
    incomplete: int  # how many frames come before the first whole one


@dataclass(frozen=True)
class Overlap:
    pending: State  # the sums that later frames will add to
    step: int


@dataclass(frozen=True)
class Stacking:
    stacks: State  # the latest frames, and the last stack that was valid
    right_context: int
    step: int


@dataclass(frozen=True)
class Buffering:
    slots: State
    period: int


def _continued(past: Array, x: Array) -> Array:
    """Each row of `past` and then of `x`. `past` moves on to the end of that."""
    stream = np.concatenate([past, x.reshape(len(past), x.shape[-1])], axis=1)
    past[...] = stream[:, x.shape[-1] :]
    return stream


def _rows(node: Node, axes: int = 1) -> int:
    """How many streams run side by side, in an input whose last `axes` hold one."""
    (x,) = node.inputs
    x.require_least_rank(axes)
    require(x.size, f"{x} is empty")
    return int(np.prod(x.shape[:-axes]))


@prepare(
    DELAY,
    inputs=("input",),
    has_state=True,
    attributes={"delay_length": int},
    example="i16[8], delay_length=3",
)
def delay(node: Node) -> Delay:
    (x,), rows = node.inputs, _rows(node)
    node.output(x.shape, x)
    return Delay(State.of(node, (rows, integer_attribute(node.attributes, "delay_length")), x.type))


@kernel(DELAY, [Type.INT16], plan=Delay, takes_context=True)
def delayed(plan: Delay, x: Array, out: Array, context: Context) -> Steps:
    rows = out.reshape(-1, x.shape[-1])
    temporaries(x.nbytes + len(rows) * plan.past.shape[1] * x.itemsize)
    return [lambda: np.copyto(rows, _continued(plan.past.advance(context).values, x)[:, : x.shape[-1]])]


@prepare(
    FRAMER,
    inputs=("input",),
    outputs=("output", "valid"),
    has_state=True,
    attributes={"frame_size": int, "frame_step": int, "prefill": bool},
    defaults={"prefill": False},
    example="i16[8], frame_size=6, frame_step=4",
    unwritten=lambda _, frames, valid: ~valid & ~frames.any(-1, keepdims=True),
)
def framer(node: Node) -> Framing:
    (x,), rows, attributes = node.inputs, _rows(node), node.attributes
    size = integer_attribute(attributes, "frame_size", least=1)
    step = integer_attribute(attributes, "frame_step", least=1, most=size)
    require(x.shape[-1] % step == 0, f"{x} must end in a multiple of frame_step, which is {step}")
    node.output((*x.shape[:-1], x.shape[-1] // step, size), x)
    node.output((), Type.BOOL)
    if integer_attribute(attributes, "prefill"):
        return Framing(State.of(node, (rows, size - step), x.type), step, incomplete=0)
    incomplete = ceil_div(size, step) - 1
    return Framing(State.of(node, (rows, incomplete * step), x.type), step, incomplete)


@kernel(FRAMER, [Type.INT16], plan=Framing, takes_context=True)
def frames(plan: Framing, x: Array, out: Array, valid: Array, context: Context) -> Steps:
    count, size = out.shape[-2:]
    rows = out.reshape(-1, count, size)
    temporaries(x.nbytes + out.nbytes)

    def run() -> None:
        history = plan.past.advance(context)
        rows[...] = sliding_window_view(_continued(history.values, x), size, axis=1)[:, :: plan.step]
        incomplete = max(plan.incomplete - (history.invokes - 1) * count, 0)
        rows[:, :incomplete] = 0
        valid[...] = not incomplete

    return [run]


@prepare(
    OVERLAP_ADD,
    inputs=("input",),
    has_state=True,
    attributes={"frame_step": int, "T": int},
    defaults=default_type,
    example="i16[2, 6], frame_step=4",
)
def overlap_add(node: Node) -> Overlap:
    (x,), rows = node.inputs, _rows(node, axes=2)
    check_type(node)
    count, size = x.shape[-2:]
    step = integer_attribute(node.attributes, "frame_step", least=1, most=size)
    node.output((*x.shape[:-2], count * step), x)
    node.work_budget(f"overlapping {x} in steps of {step}").charge(turns=ceil_div(size, step))
    return Overlap(State.of(node, (rows, ceil_div(size, step) - 1, step), x.type), step)


@kernel(OVERLAP_ADD, [Type.INT16, Type.FLOAT32], plan=Overlap, takes_context=True)
def overlapped(plan: Overlap, x: Array, out: Array, context: Context) -> Steps:
    (rows, overlaps, step), (count, size) = plan.pending.shape, x.shape[-2:]
    saturates = x.dtype == np.int16
    sums = scratch((rows, count + overlaps, step), np.int32 if saturates else x.dtype)
    x, out = x.reshape(rows, count, size), out.reshape(rows, count, step)

    def run() -> None:
        pending = plan.pending.advance(context).values
        sums[:, :overlaps], sums[:, overlaps:] = pending, 0
        # Each sum takes the oldest frame first, and that frame reaches it with its last part.
        for part in range(overlaps, -1, -1):
            terms = x[..., part * step : (part + 1) * step]
            reached = sums[:, part : part + count, : terms.shape[-1]]
            reached += terms
            if saturates:
                np.clip(reached, -(2**15), 2**15 - 1, out=reached)
        out[...], pending[...] = sums[:, :count], sums[:, count:]

    return [run]


@prepare(
    STACKER,
    inputs=("input",),
    outputs=("output", "valid"),
    has_state=True,
    attributes=dict.fromkeys(
        ("num_channels", "stacker_left_context", "stacker_right_context", "stacker_step"), int
    ),
    example="i16[4], num_channels=4, stacker_left_context=1, stacker_right_context=0, stacker_step=1",
    unwritten=lambda _, stack, valid: ~valid,
)
def stacker(node: Node) -> Stacking:
    (x,), attributes = node.inputs, node.attributes
    x.require_shape(integer_attribute(attributes, "num_channels", least=1))
    left, right = (integer_attribute(attributes, f"stacker_{side}_context") for side in ("left", "right"))
    depth = left + 1 + right
    step = integer_attribute(attributes, "stacker_step", least=1, most=depth)
    node.output((depth * x.size,), x)
    node.output((), Type.BOOL)
    return Stacking(State.of(node, (2, depth, x.size), x.type), right, step)


@kernel(STACKER, [Type.INT16], plan=Stacking, takes_context=True)
def stacked(plan: Stacking, x: Array, out: Array, valid: Array, context: Context) -> Steps:
    def run() -> None:
        history = plan.stacks.advance(context)
        latest, last_valid = history.values
        # The first frame also stands for those before it.
        latest[:-1] = x if history.invokes == 1 else latest[1:]
        latest[-1] = x
        centre = history.invokes - 1 - plan.right_context
        valid[...] = centre >= 0 and centre % plan.step == 0
        if valid:
            last_valid[...] = latest
        out[...] = last_valid.ravel()

    return [run]


@prepare(
    CIRCULAR_BUFFER,
    inputs=("input",),
    has_state=True,
    attributes={"cycles_max": int},
    example="i8[1, 1, 1, 4], output=i8[1, 3, 1, 4].variable(), cycles_max=1",
)
def circular_buffer(node: Node) -> Buffering:
    (x,), declared = node.inputs, node.declared_output()
    x.require_rank(4)
    x.require_shape(1, 1, *x.shape[2:])
    if declared is None or declared.rank != 4 or not declared.shape[1]:
        raise KernelError(f"its output must be declared as [1, slots, width, channels]; got {declared}")
    out = node.output((1, declared.shape[1], *x.shape[2:]), x)
    period = integer_attribute(node.attributes, "cycles_max", least=-(2**31), default=0)
    if period <= 0:
        period = 1 if out.shape[1] in _UNSTRIDED_LENGTHS else 2
        require(
            period == 1 or out.shape[2:] != (2, 96),
            f"{out} needs cycles_max: tflite-micro guesses it from how many buffers the process has prepared",
        )
    return Buffering(State.of(node, out.shape, x.type, out.zero_point), period)


@kernel(CIRCULAR_BUFFER, [Type.INT8], plan=Buffering, takes_context=True)
def buffered(plan: Buffering, x: Array, out: Array, context: Context) -> Steps:
    def run() -> None:
        history = plan.slots.advance(context)
        out[:, :-1], out[:, -1:] = history.values[:, 1:], x
        history.values[...] = out
        if history.invokes % plan.period:
            raise InvokeEnded(plan.slots.key)

    return [run]
