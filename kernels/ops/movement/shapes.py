"""Operators that tell a shape, or make a tensor from one."""

import math
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.operand import broadcast, require, same_type
from oneop.kernels.ops.copying import integer_list, require_kept_quantization
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import FLOAT8, FLOAT32, INDICES
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.values import Array, blank, frozen


@prepare(
    Op.SHAPE,
    inputs=("input",),
    shape_only=True,
    defaults={"out_type": Type.INT32},
    type_options={"output": "out_type"},
    example="f32[2, 3]",
)
def shape(node: Node) -> Array:
    (x,), type = node.inputs, node.options.out_type if node.has_options else Type.INT32
    require(type in INDICES, f"out_type is INT32 or INT64; got {type}")
    return frozen(np.array(x.shape, node.output([x.rank], type).dtype))


@prepare(Op.RANK, inputs=("input",), shape_only=True, example="f32[2, 3]")
def rank(node: Node) -> Array:
    return frozen(np.array(node.inputs[0].rank, node.output([], Type.INT32).dtype))


@prepare(Op.ZEROS_LIKE, inputs=("input",), example="f32[2, 3]")
def zeros_like(node: Node) -> Array:
    (x,) = node.inputs
    out = node.output(x.shape, x)
    return frozen(blank((), out.dtype))  # the code 0, as in tflite-micro


@kernel((Op.SHAPE, Op.RANK, Op.ZEROS_LIKE))
def known_values(values: Array, x: Array, out: Array) -> Steps:
    return [Copy(values, out)]


@prepare(Op.BROADCAST_ARGS, inputs=("input0", "input1"), example="i32[2], i32[1]")
def broadcast_args(node: Node) -> None:
    for sizes in node.inputs:
        sizes.require_rank(1)
        require(sizes.size <= node.limits.max_rank, f"{sizes} lists more axes than max_rank allows")
    node.output([max(sizes.size for sizes in node.inputs)], same_type(*node.inputs))


@formula(Op.BROADCAST_ARGS, INDICES)
def broadcast_shape(plan: None, a: Array, b: Array) -> Any:
    return broadcast(tuple(a.tolist()), tuple(b.tolist()))


@prepare(
    Op.FILL,
    inputs=("shape", "value"),
    data="value",
    versions={5: FLOAT8, 4: Type.FLOAT16, 3: (Type.INT8, Type.INT16), 2: (Type.BOOL, Type.STRING)},
    operand_types={"shape": INDICES},
    example="shape=[2, 3], value=f32[()]",
)
def fill(node: Node) -> None:
    sizes, value = node.inputs
    value.require_single()
    require_kept_quantization(node, value, node.output(integer_list(node, sizes), value))


@kernel(Op.FILL)
def fill_with_value(plan: None, sizes: Array, value: Array, out: Array) -> Steps:
    return [Copy(value.reshape(()), out)]


@prepare(
    Op.RANGE,
    inputs=("start", "limit", "delta"),
    versions={2: Type.INT64},
    example="start=0, limit=i32[()], delta=1",
)
def range_(node: Node) -> None:
    like = same_type(*node.inputs)
    for bound in node.inputs:
        bound.require_single()
    start, limit, delta = (node.values(bound).ravel()[0] for bound in node.inputs)
    arrives = (delta > 0 and start <= limit) or (delta < 0 and start >= limit)
    require(arrives, f"steps of {delta} do not lead from {start} to {limit}")
    if like.type in INDICES:
        count = -((int(start) - int(limit)) // int(delta))
    else:
        steps = (limit - start) / delta  # in the tensor's own precision
        require(np.isfinite(steps), f"steps of {delta} from {start} to {limit} do not end")
        count = math.ceil(steps)
    node.output([count], like)


@kernel(Op.RANGE, INDICES | FLOAT32)
def running_sum(plan: None, start: Array, limit: Array, delta: Array, out: Array) -> Steps:
    """Adds `delta` again and again as LiteRT does, which for floats is not `start + i * delta`."""
    return [
        Copy(delta.reshape(()), out),
        Copy(start.reshape(1), out[:1]),
        partial(np.add.accumulate, out, 0, out.dtype, out),
    ]
