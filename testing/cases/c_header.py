"""Named numbers, strings and arrays as a C99 header."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.values import PACKED_BITS, Array, encode

ALIGNMENT = 16
# C99 has no way to align an array, so each compiler is asked in its own words.
PREAMBLE = f"""\
#include <math.h>
#include <stdint.h>

#ifndef ONEOP_ALIGNED
#if defined(__GNUC__) || defined(__clang__) || defined(__CC_ARM) || defined(__TI_COMPILER_VERSION__)
#define ONEOP_ALIGNED __attribute__((aligned({ALIGNMENT}), unused))
#elif defined(__IAR_SYSTEMS_ICC__)
#define ONEOP_ALIGNED _Pragma("data_alignment={ALIGNMENT}")
#elif defined(_MSC_VER)
#define ONEOP_ALIGNED __declspec(align({ALIGNMENT}))
#elif defined(__cplusplus) && __cplusplus >= 201103L
#define ONEOP_ALIGNED alignas({ALIGNMENT})
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
#define ONEOP_ALIGNED _Alignas({ALIGNMENT})
#else
#define ONEOP_ALIGNED /* define this as your compiler's way to align to {ALIGNMENT} bytes */
#endif
#endif

#ifndef ONEOP_DATA
#define ONEOP_DATA ONEOP_ALIGNED static const
#endif
"""
_PACKED = {type.name for type in PACKED_BITS}


class Alias(NamedTuple):
    """An entry that is a second name for an array."""

    name: str


def identifier(text: str) -> str:
    name = re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def c_header(prefix: str, entries: Mapping[str, Any], about: str) -> str:
    """Arrays are `prefix_name[PREFIX_NAME_SIZE]`; anything else is the macro `PREFIX_NAME`."""
    guard = f"ONEOP_{prefix.upper()}_H"
    comment = "".join(c if c.isprintable() and c not in "*/\\?" else "_" for c in about)
    lines = [f"/* {comment} */", f"#ifndef {guard}", f"#define {guard}", "", PREAMBLE]
    arrays = {name: value for name, value in entries.items() if isinstance(value, np.ndarray)}
    aliases = {name: value.name for name, value in entries.items() if isinstance(value, Alias)}
    for name, value in entries.items():
        if name not in arrays and name not in aliases:
            lines.append(f"#define {prefix.upper()}_{name.upper()} {c_constant(value)}")
    for name, array in sorted(arrays.items(), key=lambda item: item[0] == "model"):
        flat, remark = c_values(array), _remark(array, entries.get(f"{name}_type"))
        lines += ["", f"#define {prefix.upper()}_{name.upper()}_SIZE {flat.size} /* {remark} */"]
        lines += _array(f"{prefix}_{name}", flat)
    for alias, name in aliases.items():
        second, first = f"{prefix}_{alias}", f"{prefix}_{name}"
        lines += ["", f"#define {second} {first}", f"#define {second.upper()}_SIZE {first.upper()}_SIZE"]
    return "\n".join([*lines, "", "#endif", ""])


def c_constant(value: Any) -> str:
    """A string or a number."""
    if isinstance(value, str):
        data = value.encode(errors="surrogateescape")
        return '"' + re.sub(rb"[^\w .]", lambda odd: b"\\%03o" % ord(odd[0]), data).decode() + '"'
    literal = _literal(value)
    return f"({literal})" if literal.startswith("-") else literal


def c_values(array: Array) -> Array:
    """A flat array of a type that C has."""
    flat = np.ascontiguousarray(array).ravel()
    if flat.dtype.hasobject:
        return np.frombuffer(encode(flat, TensorType.STRING), np.uint8)
    if flat.dtype.kind == "c":
        return flat.view(flat.real.dtype)
    if flat.dtype.kind not in "iu" and flat.itemsize <= 2:
        return flat.view(f"u{flat.itemsize}")
    return flat


def c_type(dtype: np.dtype[Any]) -> str:
    return {4: "float", 8: "double"}[dtype.itemsize] if dtype.kind == "f" else f"{dtype}_t"


def _array(name: str, flat: Array) -> Iterator[str]:
    """The lines that define an array from `c_values`."""
    yield f"ONEOP_DATA {c_type(flat.dtype)} {name}[{max(flat.size, 1)}] = {{"  # C has no empty arrays
    literals = list(map(str, flat.tolist()) if flat.itemsize <= 2 else map(_literal, flat)) or ["0"]
    width = 16 if flat.itemsize == 1 else 6 if flat.dtype.kind == "f" else 8
    for start in range(0, len(literals), width):
        yield "    " + ", ".join(literals[start : start + width]) + ","
    yield "};"


def _literal(value: Any) -> str:
    if isinstance(value, float | np.floating):
        if not math.isfinite(value):
            return "NAN" if math.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"
        # Not str(), which drops digits under NumPy's legacy print options.
        if value == 0 or 1e-4 <= math.fabs(value) < 1e16:
            digits = np.format_float_positional(value, trim="0")
        else:
            digits = np.format_float_scientific(value, trim="-")
        return f"{digits}f" if isinstance(value, np.float32) else digits
    number = int(value)
    if number in (-(2**31), -(2**63)):  # C has no negative literals, and these have no positive twin
        return f"{number + 1} - 1"
    return f"{number}u" if number >= 2**63 else str(number)


def _remark(array: Array, type: object) -> str:
    shape = list(array.shape)
    if isinstance(type, str) and type in _PACKED:
        return f"{type.lower()} {shape}, one to a byte"
    if array.dtype.hasobject:
        return f"strings {shape}, in TFLite's layout"
    if array.dtype.kind == "c":
        return f"{array.dtype} {shape}, as pairs"
    if array.dtype.kind not in "iu" and array.itemsize <= 2:
        return f"{array.dtype} {shape}, as bits"
    return f"{array.dtype} {shape}"
