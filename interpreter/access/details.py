"""Describes tensors and operators to the user: LiteRT's dictionaries, and `nodes`."""

from typing import Any

import numpy as np

from oneop.interpreter.engine.graph import Graph
from oneop.interpreter.engine.task import Task, inlined
from oneop.schema.enums import DimensionType, TensorType
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.records import dataclass
from oneop.schema.tables import OMITTED, DimensionMetadata, SparsityParameters, Tensor
from oneop.schema.values import DTYPES

Details = dict[str, Any]
_LITERT_TYPES: dict[TensorType, type] = {TensorType.STRING: np.bytes_, TensorType.RESOURCE: np.object_}


@dataclass(frozen=True)
class NodeInfo:
    """An operator of the main graph, and how it runs."""

    index: int
    op: str
    target: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    is_folded: bool = False  # it was computed once, from constants
    fused_into: int | None = None  # the operator whose kernel also does this one's work


def node_info(task: Task, deferred_target: str) -> NodeInfo:
    """A composite that is inlined counts as compiled only if all of its operators are."""
    parts = inlined([task])
    running = [part.fused_into or part for part in parts if not part.is_folded] or parts
    targets = {part.kernel.target if part.kernel else deferred_target for part in running}
    return NodeInfo(
        task.index,
        str(task.op),
        targets.pop() if len(targets) == 1 else deferred_target,
        tuple(task.operator.inputs),
        tuple(task.operator.outputs),
        all(part.is_folded for part in parts),
        task.fused_into.path[1] if task.fused_into else None,
    )


def operator_details(graph: Graph, index: int) -> Details:
    operator, tensors = graph.table.operators[index], graph.table.tensors
    return {
        "index": index,
        "op_name": str(graph.ops[index]),
        "inputs": np.array(operator.inputs, np.int32),
        "outputs": np.array(operator.outputs, np.int32),
        "operand_types": [_scalar_type(tensors[i].type) for i in operator.inputs if i != OMITTED],
        "result_types": [_scalar_type(tensors[i].type) for i in operator.outputs],
    }


@keeps_subnormals
def tensor_details(graph: Graph, index: int) -> Details:
    tensor, operand = graph.table.tensors[index], graph.slots[index].operand
    parameters = _quantization_parameters(
        tensor, operand.quantization.block_size if operand.quantization else 0
    )
    scales, zero_points = parameters["scales"], parameters["zero_points"]
    return {
        "name": tensor.name or "",
        "index": index,
        "shape": np.array(operand.shape, np.int32),
        "shape_signature": np.array(tensor.shape_signature or operand.shape, np.int32),
        "dtype": _scalar_type(operand.type),
        "quantization": (float(scales[0]), int(zero_points[0])) if len(scales) == 1 else (0.0, 0),
        "quantization_parameters": parameters,
        "sparsity_parameters": _sparsity_parameters(tensor.sparsity) if tensor.sparsity else {},
    }


def _scalar_type(tensor_type: TensorType) -> type:
    return _LITERT_TYPES.get(tensor_type) or DTYPES[tensor_type].type


def _quantization_parameters(tensor: Tensor, block_size: int) -> Details:
    table = tensor.quantization if tensor.quantization and tensor.quantization.scale else None
    return {
        "scales": np.array(table.scale if table else [], np.float32),
        "zero_points": np.array(table.zero_point if table else [], np.int64).astype(np.int32),
        "quantized_dimension": table.quantized_dimension if table else 0,
        "block_size": block_size,
    }


def _sparsity_parameters(sparsity: SparsityParameters) -> Details:
    blocks = {"block_map": np.array(sparsity.block_map, np.int32)} if sparsity.block_map else {}
    return {
        "traversal_order": np.array(sparsity.traversal_order, np.int32),
        **blocks,
        "dim_metadata": [_dimension(dimension) for dimension in sparsity.dim_metadata],
    }


def _dimension(dimension: DimensionMetadata) -> Details:
    if dimension.format == DimensionType.DENSE:
        return {"format": 0, "dense_size": dimension.dense_size}
    vectors = {"array_segments": dimension.array_segments, "array_indices": dimension.array_indices}
    return {"format": 1} | {key: np.array(v.values if v else [], np.int32) for key, v in vectors.items()}
