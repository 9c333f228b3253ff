"""Short descriptions of tensors: `f32[2, 3]`, `i8.range(-1, 1)[4]`, `i32.constant([1, 2])`."""

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .enums import TensorType
from .errors import UsageError
from .process.subnormals import keeps_subnormals
from .quantization import Quantization
from .records import dataclass
from .sparse import SparseLayout
from .values import (
    DTYPES,
    PACKED_BITS,
    Array,
    Shape,
    as_strings,
    has_dtype,
    integer_range,
    is_integer,
    type_of,
)

FREE = -1  # a dimension that may be resized


def fits(shape: Sequence[int], signature: Sequence[int]) -> bool:
    return shape == signature or (
        len(shape) == len(signature) and all(s in (FREE, n) for s, n in zip(signature, shape, strict=True))
    )


@dataclass(frozen=True, eq=False, repr=False)
class Spec:
    """A tensor's type, and optionally its shape, quantization and constant values."""

    type: TensorType
    signature: Shape | None = None
    quantization: Quantization | None = None
    values: Any = None
    is_variable: bool = False
    sparsity: SparseLayout | None = None
    __iter__ = None  # indexing gives a shape, so it must not imply iteration

    @classmethod
    @keeps_subnormals
    def of(cls, value: Any) -> Self:
        """An array as a constant. Python's own numbers become int32 and float32, if they fit."""
        if isinstance(value, type | np.dtype):
            raise UsageError(f"{value!r} is a type, and no tensor; give it a shape, as in f32[2, 3]")
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise UsageError(f"{value!r:.80} is not a spec or a rectangular array") from error
        found = type_of(array.dtype) if isinstance(value, np.ndarray | np.generic) else _narrowed(array)
        if found is None:
            raise UsageError(f"TFLite has no tensor type for {array.dtype}")
        return cls(found, array.shape, values=value)

    def __getitem__(self, shape: Any) -> Self:
        """Gives the shape: `[()]` is a scalar, and -1 or None is a free dimension."""
        sizes = shape if isinstance(shape, tuple | list | np.ndarray) else (shape,)
        try:
            signature = tuple(FREE if size is None else operator.index(size) for size in sizes)
        except TypeError:
            raise UsageError(f"a shape is made of whole numbers; got {shape!r}") from None
        if min(signature, default=0) < FREE:
            raise UsageError(f"a dimension is a size, or -1 if it is free; got {list(signature)}")
        return type(self)(
            self.type, signature, self.quantization, self.values, self.is_variable, self.sparsity
        )

    def __repr__(self) -> str:
        shape = "" if self.signature is None else list(self.signature)
        return f"{self.type}{shape}" + (f" ({self.quantization})" if self.quantization else "")

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type]

    @property
    def shape(self) -> Shape:
        """The shape before any resizing: free dimensions start at 1."""
        return tuple(map(abs, self.signature or ()))  # as FREE is -1

    @keeps_subnormals
    def range(self, low: float, high: float) -> Self:
        """Quantized so that the type's codes span `low..high`. A symmetric int16 range has zero point 0."""
        self._require_integer()
        return replace(self, quantization=Quantization.from_range(low, high, self.type))

    @keeps_subnormals
    def quantized(self, scale: Any, zero_point: Any = 0, axis: int = 0) -> Self:
        """Quantized with one exact scale, or with one for each index of `axis`."""
        self._require_integer()
        first, last = integer_range(self.type)
        offsets = np.asarray(zero_point)
        if offsets.dtype.kind not in "iu" or offsets.min() < first or offsets.max() > last:
            raise UsageError(
                f"a zero point of {self.type} is a whole number in {first}..{last}; got {zero_point}"
            )
        if np.ndim(scale) > 1 or offsets.size not in (1, np.size(scale)):
            raise UsageError(f"{np.size(scale)} scales do not go with {offsets.size} zero points")
        quantization = Quantization.of(scale, zero_point, axis)
        if not (
            quantization.scales.size and (np.isfinite(quantization.scales) & (quantization.scales > 0)).all()
        ):
            raise UsageError(f"scales must be positive and finite; got {scale}")
        return replace(self, quantization=quantization)

    @keeps_subnormals
    def constant(self, values: Any) -> Self:
        """A constant holding these real values, or these codes if given an array of its own type."""
        signature = Spec.of(values).signature if self.signature is None else self.signature
        return replace(self, signature=signature, values=values)

    @keeps_subnormals
    def symmetric(self, values: Any, axis: int | None = None) -> Self:
        """Constant weights whose scale fits their largest magnitude: per channel if `axis` is given."""
        shaped = Spec(TensorType.FLOAT32, self.signature).constant(values)
        real = shaped.encode(values)
        if axis is not None and not -real.ndim <= axis < real.ndim:
            raise UsageError(f"axis {axis} is outside shape {list(real.shape)}")
        channels = real.reshape(1, -1) if axis is None else np.moveaxis(real, axis, 0)
        largest = np.abs(channels).max(axis=tuple(range(1, channels.ndim)), initial=0)
        scales = np.where(largest > 0, largest / np.float32(integer_range(self.type)[1]), 1)
        return self[real.shape].quantized(scales, 0, (axis or 0) % max(real.ndim, 1)).constant(real)

    @keeps_subnormals
    def sparse(
        self,
        block: Sequence[int] | None = None,
        *,
        compressed: Sequence[int] = (-1,),
        order: Sequence[int] | None = None,
    ) -> Self:
        """This constant, stored without its zeros. The default is CSR.

        block: a size for each axis. Blocks are stored whole, unless they are all zero.
        compressed: the axes that list their indices; the others are dense.
        order: the axes in the order of their traversal, outermost first.
        """
        if self.values is None or self.dtype.hasobject or not self.shape:
            raise UsageError(f"sparse() is for an array of numbers, as in f32.constant(values); got {self!r}")
        return replace(
            self, sparsity=SparseLayout.of(self.encode(self.values).shape, block, compressed, order)
        )

    def variable(self) -> Self:
        """State that an operator keeps between invokes, such as an LSTM's cell."""
        return replace(self, is_variable=True)

    @keeps_subnormals
    def encode(self, values: Any, name: str = "the tensor") -> Array:
        """`values` as this tensor stores them. A flat list fills the shape."""
        try:
            array = as_strings(values) if self.dtype.hasobject else np.asarray(values)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{name} is {self!r} and cannot hold {values!r:.80}") from error
        array = self._shaped(array, name)
        is_codes = isinstance(values, np.ndarray | np.generic) and has_dtype(array, self.dtype)
        if self.dtype.hasobject:
            return array
        if is_codes and self.type not in PACKED_BITS:
            return array.astype(self.dtype)
        if array.dtype.kind in "OSUT" or (array.dtype.kind == "c" and self.dtype.kind != "c"):
            raise UsageError(f"{name} is {self!r} and cannot hold {values!r:.80}")
        if self.quantization and not is_codes:
            if np.isnan(array).any():
                raise UsageError(f"{name} is {self!r} and cannot hold NaN")
            return self.quantization.quantize(array, self.type)
        if is_integer(self.type) or self.type == TensorType.BOOL:
            first, last = (0, 1) if self.type == TensorType.BOOL else integer_range(self.type)
            if array.dtype.kind in "biu":
                unfit = (array < first) | (array > last) if array.dtype != bool else np.False_
            else:
                real = array.astype(np.float64)  # in which the largest int64 is one too large
                unfit = (real < first) | (real >= float(last + 1)) | (real != np.trunc(real))
            if unfit.any():
                raise UsageError(f"{name} is {self!r} and cannot hold {array[unfit].flat[0]}")
        with np.errstate(over="ignore"):
            return array.astype(self.dtype)

    @keeps_subnormals
    def encode_constant(self, name: str) -> Array:
        """Its own values as it stores them. Unlike an input's, none may be clipped."""
        stored = self.encode(self.values, name)
        if self.dtype.hasobject or (hasattr(self.values, "dtype") and has_dtype(self.values, self.dtype)):
            return stored
        given = np.asarray(self.values).reshape(stored.shape)
        if self.quantization:
            clipped = self.quantization.clips(given, self.type)
        else:
            clipped = np.isfinite(given) & ~np.isfinite(stored)
        if clipped.any():
            held = self.quantization.dequantize(stored) if self.quantization else stored
            raise UsageError(
                f"{name} is {self!r} and cannot hold {given[clipped].flat[0]}, "
                f"which would become {held[clipped].flat[0]!s}"
            )
        return stored

    def _shaped(self, array: Array, name: str) -> Array:
        signature = self.signature or ()
        if fits(array.shape, signature):
            return array
        fixed = math.prod(size for size in signature if size != FREE)
        fills = fixed and array.size % fixed == 0 if signature.count(FREE) == 1 else array.size == fixed
        if array.ndim > 1 or not fills:
            raise UsageError(f"{name} is {self!r}; got {array.size} values of shape {list(array.shape)}")
        return array.reshape(signature if signature.count(FREE) == 1 else self.shape)

    def _require_integer(self) -> None:
        if not is_integer(self.type):
            raise UsageError(f"only integer types are quantized, not {self.type}")


def as_spec(kind: Any, name: str) -> Spec:
    """A spec as it is, and the bare spec of a TensorType or of a NumPy type."""
    if isinstance(kind, Spec):
        return kind
    if isinstance(kind, TensorType):
        return Spec(kind)
    is_numpy = isinstance(kind, np.dtype) or (isinstance(kind, type) and issubclass(kind, np.generic))
    with suppress(TypeError):  # an abstract one, such as np.integer
        if is_numpy and (found := type_of(np.dtype(kind))) is not None:
            return Spec(found)
    raise UsageError(f"{name} is a type, such as i32 or np.int32; got {kind!r:.80}")


def _narrowed(array: Array) -> TensorType | None:
    """The type for Python's own numbers."""
    if not array.size:
        return TensorType.INT32
    if array.dtype.kind == "i" and array.min() >= -(2**31) and array.max() < 2**31:
        return TensorType.INT32
    narrow = {"f": TensorType.FLOAT32, "c": TensorType.COMPLEX64}.get(array.dtype.kind)
    with np.errstate(over="ignore"):
        if narrow is not None and (np.isfinite(array.astype(DTYPES[narrow])) == np.isfinite(array)).all():
            return narrow
    return type_of(array.dtype)


f64 = Spec(TensorType.FLOAT64)
f32 = Spec(TensorType.FLOAT32)
f16 = Spec(TensorType.FLOAT16)
bf16 = Spec(TensorType.BFLOAT16)
f8_e4m3fn = Spec(TensorType.FLOAT8_E4M3FN)
f8_e5m2 = Spec(TensorType.FLOAT8_E5M2)
c64 = Spec(TensorType.COMPLEX64)
c128 = Spec(TensorType.COMPLEX128)
i64 = Spec(TensorType.INT64)
i32 = Spec(TensorType.INT32)
i16 = Spec(TensorType.INT16)
i8 = Spec(TensorType.INT8)
i4 = Spec(TensorType.INT4)
i2 = Spec(TensorType.INT2)
u64 = Spec(TensorType.UINT64)
u32 = Spec(TensorType.UINT32)
u16 = Spec(TensorType.UINT16)
u8 = Spec(TensorType.UINT8)
u4 = Spec(TensorType.UINT4)
boolean = Spec(TensorType.BOOL)
string = Spec(TensorType.STRING)
resource = Spec(TensorType.RESOURCE)  # a handle to a variable or a hash table
