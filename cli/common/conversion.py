"""Gives a file's values an input's shape and type, and says what that changed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.quantization import Quantization, round_away
from oneop.schema.spec import FREE, Spec, fits
from oneop.schema.values import PACKED_BITS, Array, decode, integer_range, is_integer, stored_size

from .files import Picture, Raw, Sound, Written, require_unicode
from .images import read_pixels
from .numbers import Numbers, parse_number
from .sound import read_samples
from .text import parse_text


@dataclass
class Conversion:
    name: str
    spec: Spec
    values: str | None = None  # "real" or "codes", if the user said
    pixel_range: Sequence[float] | None = None
    keeps_real: bool = False  # real values for a quantized input stay float32
    remarks: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"input {self.name!r} ({replace(self.spec, quantization=None)!r})"

    @np.errstate(all="ignore")  # what a cast would lose is checked by value
    def of(self, content: object) -> Array:
        if isinstance(content, Picture):
            return self._from_image(content.data)
        if isinstance(content, Sound):
            return self._from_sound(content.data)
        if isinstance(content, Written) and not self.spec.dtype.hasobject:
            numbers = parse_text(content.text)
            self.remarks += numbers.remarks
            content = Raw(np.array(numbers.values, np.uint8).tobytes()) if self._is_dump(numbers) else numbers
        if isinstance(content, Raw):
            array = self._from_raw(content.data)
        elif isinstance(content, Written):
            array = self._from_lines(content.text)
        elif isinstance(content, Numbers):
            array = self._from_numbers(content)
        elif isinstance(content, np.ndarray):
            array = self._from_numpy(content)
        else:
            array = self._from_json(content)
        is_typed = isinstance(content, Raw | np.ndarray)
        if isinstance(content, Numbers):
            has_own_type = content.type_name == self.spec.dtype.name
        else:
            has_own_type = is_typed and array.dtype == self.spec.dtype
        is_codes = self.values == "codes" or (not self.values and has_own_type)
        if self.spec.quantization and not is_codes:
            return self._quantized(array, self.spec.quantization)
        if is_typed and array.dtype != self.spec.dtype and not self.spec.dtype.hasobject:
            self.remarks.append(f"converted {array.dtype} to {self.spec.type} for {self.name!r}")
        return self._stored(array)

    def _from_numpy(self, array: Array) -> Array:
        if array.dtype.kind == "V" and not array.dtype.names and array.itemsize == self.spec.dtype.itemsize:
            # An .npy file does not name bfloat16 and float8.
            array = array.view(self.spec.dtype) if self.spec.dtype.kind == "V" else array
        if array.dtype.kind not in "biufcSU" and array.dtype != self.spec.dtype:
            raise UsageError(f"{self} cannot hold {array.dtype} values")
        return self._shaped(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder()))

    def _from_json(self, content: Any) -> Array:
        items = np.array(content, object)
        leaves = items.ravel().tolist()
        if any(isinstance(leaf, list) for leaf in leaves):
            raise UsageError("its lists are not all of one length")
        if self.spec.dtype.hasobject:
            return self._shaped(items)
        numbers = [parse_number(leaf) if isinstance(leaf, str) else leaf for leaf in leaves]
        for position, number in enumerate(numbers):
            if not isinstance(number, int | float | complex):
                shown = "null" if leaves[position] is None else f"{leaves[position]!r:.40}"
                raise UsageError(f"value {position}, {shown}, is not a number")
        return self._shaped(self._numbers(numbers).reshape(items.shape))

    def _from_lines(self, text: str) -> Array:
        require_unicode(text)
        lines = text.removesuffix("\n").split("\n") if text else []  # splitlines also cuts at other controls
        return self._filled(np.array(lines, object), "lines")

    def _from_numbers(self, numbers: Numbers) -> Array:
        array = self._numbers(numbers.values).reshape(numbers.shape)
        is_free = FREE in (self.spec.signature or ())
        if is_free and numbers.doubt:
            raise UsageError(numbers.doubt)
        if array.ndim > 2:
            return self._shaped(array)
        if array.ndim == 2 and array.shape[1] > 1:
            shaped = self._from_table(array) if is_free else self._from_rows(array)
        else:
            shaped = self._filled(array.ravel(), "values")
        if is_free and shaped.shape != self.spec.shape:
            self.remarks.append(f"read {array.size:,} values as {list(shaped.shape)}")
        return shaped

    def _from_rows(self, table: Array) -> Array:
        """A fixed shape checks the count, so lines may be of any length, unless they are its transpose."""
        height, width = table.shape
        if width != height and [size for size in self.spec.shape if size != 1] == [width, height]:
            raise UsageError(f"it has {height} rows of {width}, but {self} takes {width} rows of {height}")
        return self._filled(table.ravel(), f"values in rows of {width}")

    def _from_table(self, table: Array) -> Array:
        """A free dimension would hide a column too many, so the columns must be the last dimension."""
        signature, (height, width) = self.spec.signature or (), table.shape
        axes = [axis for axis, size in enumerate(signature) if size != 1]
        last = axes[-1] if len(axes) > 1 else len(signature) - 1  # not counting a lone channel
        if signature[last] not in (width, FREE):
            raise UsageError(f"it has {width} columns, but {self} takes {signature[last]}")
        shape = [*signature[:last], width, *signature[last + 1 :]]
        free = [axis for axis, size in enumerate(shape) if size == FREE]
        for axis in free:
            shape[axis] = 1
        rows = math.prod(shape) // width
        if free and rows:
            shape[free[-1]] = height // rows
        if math.prod(shape) != table.size:
            wanted = f"a multiple of {rows:,}" if free else f"{rows:,}"
            raise UsageError(f"it has {height:,} rows of {width} columns, but {self} takes {wanted}")
        return table.reshape(shape)

    def _is_dump(self, numbers: Numbers) -> bool:
        """Whether hex bytes are a raw file's, and not one value each."""
        signature, size = self.spec.signature or (), len(numbers.values)
        count = math.prod(length for length in signature if length != FREE)
        stored = stored_size(self.spec.type, count)
        if not numbers.is_bytes or not stored:
            return False
        if self.spec.dtype.itemsize == 1 and self.spec.type not in PACKED_BITS and self.values != "real":
            return len(numbers.shape) == 1 or FREE not in signature
        if FREE not in signature:
            return size != count
        if size % stored == 0 and self.values != "real":
            raise UsageError(
                f"its bytes fit {self} both as raw data and as one value each. "
                "Give the raw file as .bin, or write the values in decimal"
            )
        return False

    def _from_raw(self, data: bytes) -> Array:
        """Little-endian values of the input's type, or float32 ones for a quantized input."""
        type, count = self.spec.type, math.prod(self.spec.shape)
        if self.spec.dtype.hasobject:
            return self._filled(np.array([data], object), "string")
        is_fixed = FREE not in (self.spec.signature or ())
        fits_floats = len(data) == 4 * count != stored_size(type, count)
        if self.spec.quantization and fits_floats and not (is_fixed or self.values):
            raise UsageError(f"it fits {self} as float32 and as codes. Add --values real or --values codes")
        if self.spec.quantization and (self.values == "real" or (fits_floats and not self.values)):
            type = TensorType.FLOAT32
        elif type == TensorType.BOOL and max(data, default=0) > 1:
            type = TensorType.UINT8  # to be refused by value
        if not is_fixed:
            count = 8 * len(data) // PACKED_BITS.get(type, 8 * stored_size(type, 1))
        if len(data) != stored_size(type, count):
            raise UsageError(f"it has {len(data):,} bytes, but {self} takes {stored_size(type, count):,}")
        return self._filled(decode(data, type, (count,)), f"{type} values")

    def _from_image(self, data: bytes) -> Array:
        pixels, changes = read_pixels(data, self.spec.signature or ())
        self.remarks += changes
        if is_integer(self.spec.type) and not self.pixel_range:
            if self.spec.type == TensorType.INT8:
                self.remarks.append(
                    "took pixels 0..255 as the codes -128..127; --pixel-range gives real values"
                )
                return self._stored(pixels.astype(np.int16) - 128)
            if self.spec.type == TensorType.UINT8 or not self.spec.quantization:
                return self._stored(pixels)
        black, white = self.pixel_range or (0, 1)
        self.remarks.append(f"took pixels 0..255 as {black:g}..{white:g}; --pixel-range changes that")
        real = black + pixels * (white - black) / 255
        return self._quantized(real, self.spec.quantization) if self.spec.quantization else self._stored(real)

    def _from_sound(self, data: bytes) -> Array:
        samples, described = read_samples(data, self.spec.signature or ())
        if is_integer(self.spec.type) and (self.values == "codes" or not self.spec.quantization):
            first, last = integer_range(self.spec.type)
            self.remarks.append(f"took {described} as {first}..{last}")
            signed = samples >> (64 - (last - first).bit_length())
            return self._stored(signed if first else signed.astype(np.uint64) + np.uint64(last // 2 + 1))
        self.remarks.append(f"took {described} as -1..1")
        real = samples / 2.0**63
        return self._quantized(real, self.spec.quantization) if self.spec.quantization else self._stored(real)

    def _numbers(self, numbers: list[Any]) -> Array:
        """NumPy would pass 64-bit integers through float64 if one float or sign stood among them."""
        if is_integer(self.spec.type) and not self.spec.quantization:
            first, last = integer_range(self.spec.type)
            for number in numbers:
                if isinstance(number, complex) or not first <= number <= last or number != int(number):
                    raise UsageError(f"{self} cannot hold {number!s:.40}")
            return np.array([int(number) for number in numbers], self.spec.dtype)
        try:
            return np.array(numbers, complex if any(isinstance(n, complex) for n in numbers) else float)
        except OverflowError:
            raise UsageError(f"a value is too large for {self}") from None

    def _filled(self, flat: Array, what: str) -> Array:
        """Values that came with no shape, in row-major order."""
        signature = self.spec.signature or ()
        fixed = math.prod(size for size in signature if size != FREE)
        if flat.size == fixed:
            return flat.reshape(self.spec.shape)
        if signature.count(FREE) == 1 and fixed and flat.size and flat.size % fixed == 0:
            return flat.reshape(signature)
        wanted = f"a multiple of {fixed:,}" if signature.count(FREE) == 1 else f"{fixed:,}"
        raise UsageError(f"it has {flat.size:,} {what}, but {self} takes {wanted}")

    def _shaped(self, array: Array) -> Array:
        """A shape may gain or lose dimensions of size 1, and a flat list may fill one."""
        signature = self.spec.signature or ()
        for shape in (array.shape, (1, *array.shape), (*array.shape, 1), (1, *array.shape, 1)):
            if fits(shape, signature):
                break
        else:
            sizes = [size for size in array.shape if size != 1]
            if len(sizes) > 1 and sizes != [size for size in self.spec.shape if size != 1]:
                raise UsageError(f"it has shape {list(array.shape)}, which does not fit {self}")
            shape = self._filled(array.ravel(), "values").shape
        if shape != array.shape:
            self.remarks.append(f"reshaped {list(array.shape)} to {list(shape)} for {self.name!r}")
        return array.reshape(shape)

    def _stored(self, array: Array) -> Array:
        stored = Spec(self.spec.type, array.shape).encode(array, f"input {self.name!r}")
        if not stored.dtype.hasobject and (lost := np.isfinite(array) & ~np.isfinite(stored)).any():
            raise UsageError(f"{self} cannot hold {array[lost].flat[0]}")
        return stored

    def _quantized(self, real: Array, quantization: Quantization) -> Array:
        """Rounds as the QUANTIZE operator does."""
        if real.dtype.kind not in "biuf" or np.isnan(real).any():
            raise UsageError(f"{self} cannot hold {'NaN' if real.dtype.kind == 'f' else real.dtype}")
        scales, zero_points = quantization.over(real.shape)
        if not (np.isfinite(scales) & (scales > 0)).all():
            raise UsageError(f"{self} has {quantization}, so it takes only stored codes: add --values codes")
        real = real.astype(np.float64)
        codes = round_away(real.astype(np.float32) / scales).astype(np.float64) + zero_points
        first, last = integer_range(self.spec.type)
        # One step over is the usual fate of a range's upper end.
        is_far, clamped = ((codes < first - 1) | (codes > last + 1)).any(), (codes < first) | (codes > last)
        may_be_codes = not self.values and ((real == np.trunc(real)) & (real >= first) & (real <= last)).all()
        if is_far and may_be_codes:
            raise UsageError(
                f"its whole numbers look like stored codes: as real values they overflow {self}, "
                f"with {quantization}. Add --values codes or --values real"
            )
        hint = "; if they are stored codes, add --values codes" if may_be_codes else ""
        if self.keeps_real:
            self.remarks += [f"took whole numbers as real values for {self.name!r}{hint}"] if hint else []
            return np.asarray(real, np.float32)
        self.remarks.append(f"quantized real values for {self.name!r} with {quantization}{hint}")
        if clamped.any():
            self.remarks.append(
                f"clamped {clamped.sum():,} of {real.size:,} values to the codes {first}..{last}"
            )
        return np.asarray(np.clip(codes, first, min(last, 2**63 - 1024)), self.spec.dtype)
