"""Hash tables between strings and integers, which are filled once and reached by a handle."""

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Context, Node
from oneop.kernels.operand import KernelError, require
from oneop.kernels.steps import Steps
from oneop.kernels.types import INDICES, STRING
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import DTYPES, Array

from .resources import Resources, Table

_ENTRIES = INDICES | STRING
_HANDLE = frozenset({Type.RESOURCE})
_ENTRY_BYTES = 128  # of one in a dict, with its two objects


@dataclass(frozen=True)
class NewTable:
    handle: int
    key_type: Type
    value_type: Type


@prepare(
    Op.HASHTABLE,
    inputs=(),
    outputs=("handle",),
    pure=False,
    defaults={"key_dtype": "STRING", "value_dtype": "INT64"},
    example="table_id=1",
)
def hashtable(node: Node) -> NewTable:
    key, value = node.options.key_dtype, node.options.value_dtype
    require({key, value} <= _ENTRIES, f"its keys and values are strings or integers; got {key} and {value}")
    node.output((1,), Type.RESOURCE)
    return NewTable(node.options.table_id, key, value)


@kernel(Op.HASHTABLE, _HANDLE, takes_context=True)
def create(plan: NewTable, out: Array, context: Context) -> Steps:
    tables = Resources.of(context).tables

    def run() -> None:
        tables.setdefault(plan.handle, Table((DTYPES[plan.key_type], DTYPES[plan.value_type])))
        out[...] = plan.handle

    return [run]


@prepare(
    Op.HASHTABLE_IMPORT,
    inputs=("handle", "keys", "values"),
    outputs=(),
    data="keys",
    pure=False,
    example="resource[1], keys=string[2], values=i64[2]",
)
def hashtable_import(node: Node) -> None:
    _, keys, values = node.inputs
    values.require_type(*_ENTRIES)
    values.require_shape(*keys.shape)
    node.context.budget.hold((Table, node.key), _ENTRY_BYTES * keys.size, "a hash table")
    _check_handle(node)


@kernel(Op.HASHTABLE_IMPORT, _ENTRIES, takes_context=True)
def fill(plan: None, handle: Array, keys: Array, values: Array, context: Context) -> Steps:
    def run() -> None:
        table = _table(context, handle, keys, values)
        if table.entries is None:
            # Backwards, so that the first of two equal keys wins.
            table.entries = dict(zip(keys.ravel()[::-1].tolist(), values.ravel()[::-1].tolist(), strict=True))

    return [run]


@prepare(
    Op.HASHTABLE_FIND,
    inputs=("handle", "keys", "default_value"),
    data="keys",
    pure=False,
    example="resource[1], keys=string[2], default_value=i64[1]",
)
def hashtable_find(node: Node) -> None:
    _, keys, default = node.inputs
    require(default.size, f"{default} must hold the value for missing keys")
    node.output(keys.shape, default)
    _check_handle(node)


@kernel(Op.HASHTABLE_FIND, _ENTRIES, takes_context=True)
def find(plan: None, handle: Array, keys: Array, default: Array, out: Array, context: Context) -> Steps:
    temporaries(16 * out.size)

    def run() -> None:
        entries, fallback = _table(context, handle, keys, default).entries, default.item(0)
        if entries is None:
            raise KernelError(f"table {handle.item()} is searched before it is filled")
        found = [entries.get(key, fallback) for key in keys.ravel().tolist()]
        out[...] = np.array(found, out.dtype).reshape(out.shape)

    return [run]


@prepare(Op.HASHTABLE_SIZE, inputs=("handle",), pure=False, example="resource[1]")
def hashtable_size(node: Node) -> None:
    node.output((1,), Type.INT64)
    _check_handle(node)


@kernel(Op.HASHTABLE_SIZE, _HANDLE, takes_context=True)
def size(plan: None, handle: Array, out: Array, context: Context) -> Steps:
    return [lambda: out.fill(len(_table(context, handle).entries or ()))]


def _check_handle(node: Node) -> None:
    handle = node.operand("handle")
    require(handle.type in _HANDLE and handle.size == 1, f"{handle} must be one resource handle")


def _table(context: Context, handle: Array, *keys_and_values: Array) -> Table:
    table = Resources.of(context).tables.get(handle.item())
    if table is None:
        raise KernelError(f"there is no table {handle.item()}")
    if keys_and_values and (types := tuple(x.dtype for x in keys_and_values)) != table.types:
        held, given = (" to ".join(map(_type_name, pair)) for pair in (table.types, types))
        raise KernelError(f"table {handle.item()} maps {held}; got {given}")
    return table


def _type_name(dtype: np.dtype[np.generic]) -> str:
    return "string" if dtype.hasobject else str(dtype)
