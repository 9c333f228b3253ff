"""The tables of a model, as plain dataclasses with their fields in slot order."""

import os
from dataclasses import field, replace
from typing import Annotated, Self

from .codec import NOT_A_SLOT, Bytes, Int64, OneOf, Table, UInt8, UInt16, UInt32, UInt64, vector
from .enums import CustomOptionsFormat, DimensionType, Op, TensorType
from .options.base import Options
from .options.unions import BUILTIN_OPTIONS, BUILTIN_OPTIONS_2
from .process.forks import delays_forks
from .records import dataclass

IDENTIFIER = b"TFL3"
VERSION = 3
OMITTED = -1  # in place of an optional input's tensor index


@dataclass
class CustomQuantization(Table):
    custom: Bytes | None = None


@dataclass
class BlockwiseQuantization(Table):
    scales: int = 0  # a tensor index, as is zero_points
    zero_points: int = 0
    block_size: int = 0
    block_shape: list[int] = vector()


@dataclass
class MultiAxisQuantization(Table):
    scales: int = 0
    zero_points: int = 0
    block_size: int = 0
    quantized_dimensions: list[int] = vector()


@dataclass
class QuantizationParameters(Table):
    min: list[float] = vector()
    max: list[float] = vector()
    scale: list[float] = vector()
    zero_point: list[Int64] = vector()
    details: Annotated[
        CustomQuantization | BlockwiseQuantization | MultiAxisQuantization | None,
        OneOf(CustomQuantization, BlockwiseQuantization, MultiAxisQuantization),
    ] = None
    quantized_dimension: int = 0


@dataclass
class Int32Vector(Table):
    values: list[int] = vector()


@dataclass
class Uint16Vector(Table):
    values: list[UInt16] = vector()


@dataclass
class Uint8Vector(Table):
    values: list[UInt8] = vector()


SparseIndexVector = Annotated[
    Int32Vector | Uint16Vector | Uint8Vector | None, OneOf(Int32Vector, Uint16Vector, Uint8Vector)
]


@dataclass
class DimensionMetadata(Table):
    format: DimensionType = DimensionType.DENSE
    dense_size: int = 0
    array_segments: SparseIndexVector = None
    array_indices: SparseIndexVector = None


@dataclass
class SparsityParameters(Table):
    traversal_order: list[int] = vector()
    block_map: list[int] = vector()
    dim_metadata: list[DimensionMetadata] = vector()


@dataclass
class VariantSubType(Table):
    shape: list[int] = vector()
    type: TensorType = TensorType.FLOAT32
    has_rank: bool = False


@dataclass
class Tensor(Table):
    shape: list[int] = vector()
    type: TensorType = TensorType.FLOAT32
    buffer: UInt32 = 0
    name: str | None = None
    quantization: QuantizationParameters | None = None
    is_variable: bool = False
    sparsity: SparsityParameters | None = None
    shape_signature: list[int] = vector(omit_empty=True)  # OpenVINO reads an empty one as a scalar's
    has_rank: bool = False
    variant_tensors: list[VariantSubType] = vector()
    external_buffer: UInt32 = 0


@dataclass
class OperatorCode(Table):
    deprecated_builtin_code: Annotated[int, "b"] = 0
    custom_code: str | None = None
    version: int = 1
    builtin_code: Annotated[Op, "i"] = Op.ADD

    @property
    def op(self) -> Op | str:
        """The builtin operator, or a custom operator's name."""
        code = Op(max(self.builtin_code, self.deprecated_builtin_code))
        return self.custom_code or "" if code == Op.CUSTOM else code


@dataclass
class Operator(Table):
    opcode_index: UInt32 = 0
    inputs: list[int] = vector()
    outputs: list[int] = vector()
    builtin_options: Annotated[Options | None, OneOf(*BUILTIN_OPTIONS)] = None
    custom_options: Bytes | None = None
    custom_options_format: CustomOptionsFormat = CustomOptionsFormat.FLEXBUFFERS
    mutating_variable_inputs: list[bool] = vector()
    intermediates: list[int] = vector()
    large_custom_options_offset: UInt64 = 0  # above 1, custom_options is stored past the flatbuffer
    large_custom_options_size: UInt64 = 0
    builtin_options_2: Annotated[Options | None, OneOf(*BUILTIN_OPTIONS_2)] = None
    debug_metadata_index: int = -1

    @property
    def options(self) -> Options | None:
        return self.builtin_options or self.builtin_options_2


@dataclass
class SubGraph(Table):
    tensors: list[Tensor] = vector()
    inputs: list[int] = vector()
    outputs: list[int] = vector()
    operators: list[Operator] = vector()
    name: str | None = None
    debug_metadata_index: int = -1


@dataclass
class Buffer(Table):
    data: Bytes | None = None
    offset: UInt64 = 0  # above 1, data is stored past the flatbuffer
    size: UInt64 = 0
    # Its size, if its file gave it more bytes than a tensor needs. Any other excess is a mistake.
    padded_size: int = field(default=0, metadata=NOT_A_SLOT, compare=False, repr=False)

    def __deepcopy__(self, memo: object) -> Self:
        return replace(self)  # data is replaced, never changed, so copies can share it


@dataclass
class ExternalBufferGroup(Table):
    name: str | None = None


@dataclass
class ExternalBuffer(Table):
    id: UInt32 = 0
    group: UInt32 = 0
    offset: UInt64 = 0
    length: UInt64 = 0
    packing: str | None = None


@dataclass
class Metadata(Table):
    name: str | None = None
    buffer: UInt32 = 0


@dataclass
class TensorMap(Table):
    name: str | None = None
    tensor_index: UInt32 = 0


@dataclass
class SignatureDef(Table):
    inputs: list[TensorMap] = vector()
    outputs: list[TensorMap] = vector()
    signature_key: str | None = None
    deprecated_tag: str | None = None
    subgraph_index: UInt32 = 0


@dataclass
class Model(Table):
    version: UInt32 = 0
    operator_codes: list[OperatorCode] = vector()
    subgraphs: list[SubGraph] = vector()
    description: str | None = None
    buffers: list[Buffer] = vector()
    metadata_buffer: list[int] = vector()
    metadata: list[Metadata] = vector()
    signature_defs: list[SignatureDef] = vector()
    external_buffer_groups: list[ExternalBufferGroup] = vector()
    external_buffers: list[ExternalBuffer] = vector()
    # What follows the model in its file: usually a zip of labels.
    trailer: Bytes = field(default=b"", metadata=NOT_A_SLOT, compare=False, repr=False)
    # Fields of a newer schema that the file had. Writing refuses to lose them until this is cleared.
    unknown_fields: list[str] = field(default_factory=list, metadata=NOT_A_SLOT, compare=False)

    def __repr__(self) -> str:
        operators = sum(len(graph.operators) for graph in self.subgraphs)
        tensors = sum(len(graph.tensors) for graph in self.subgraphs)
        return f"<Model: subgraphs {len(self.subgraphs)}, operators {operators}, tensors {tensors}>"

    def op(self, operator: Operator) -> Op | str:
        return self.operator_codes[operator.opcode_index].op

    def data(self, tensor: Tensor) -> Bytes | None:
        """A constant's stored bytes; None for any other tensor."""
        return self.buffers[tensor.buffer].data if tensor.buffer else None

    @delays_forks
    def to_bytes(self) -> bytes:
        from .writer import to_bytes

        return to_bytes(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Checks the model as `load` would, and writes it. A failure leaves whatever was at `path` whole."""
        from .writer import save

        save(self, path)
