"""Reads a contract's tables, and names the key of any mistake in them."""

import difflib
import os
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from oneop.kernels.numerics.profiles import BY_NAME
from oneop.kernels.registry import Key, definition, key_of
from oneop.schema import spec
from oneop.schema.enums import Op, TensorType
from oneop.schema.errors import UsageError
from oneop.schema.text import as_text

Scope = tuple[Key | None, TensorType | None]  # None stands for any
Table = Mapping[str, Any]
FLOAT_ERRORS = ("tolerance", "relative", "absolute", "ulps")
_MAX_BYTES = 1 << 20
_TYPES = {type.name.lower(): type for type in TensorType}
_SHORT_TYPES = {name: x.type for name, x in vars(spec).items() if isinstance(x, spec.Spec)}


def _is_size(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**63


def _is_messages(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(x, str) and x.strip() for x in value)


_FLAG = "true or false", lambda x: isinstance(x, bool)
_COUNT = "a whole number of 0 or more", lambda x: _is_size(x) and isinstance(x, int)
_FEATURES = "a table of features, as in { rank = [1, 2] }", lambda x: isinstance(x, Mapping)
_KEYS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "claimed": _FLAG,
    "pin": _FEATURES,
    "exclude": _FEATURES,
    "declined": ('a list of messages, as in ["is not supported"]', _is_messages),
    "rounding": (f"one of {', '.join(BY_NAME)}", lambda x: isinstance(x, str) and x in BY_NAME),
    "steps": _COUNT,
    **dict.fromkeys(FLOAT_ERRORS, ("a number of 0 or more", _is_size)),
    "every_bit": _FLAG,
    "overread_bytes": _COUNT,
    "in_place": _FLAG,
}


def read_tables(path: str | os.PathLike[str]) -> dict[Scope, Table]:
    name = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UsageError(f"{name} is too large for a contract: the limit is {_MAX_BYTES:,} bytes")
        return tables_in(tomllib.loads(as_text(data)), name)
    except OSError as error:
        raise UsageError(f"cannot read the contract {name}: {error.strerror}") from error
    except UsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not TOML: {error}") from None


def tables_in(document: Mapping[Any, Any], name: str, ops: Collection[Key] = ()) -> dict[Scope, Table]:
    """`ops` are operators that it may name even if no definition of them is loaded."""
    tables: dict[Scope, Table] = {}

    def read(scope: Scope, entries: Mapping[Any, Any]) -> None:
        if scope in tables:
            raise UsageError(f"{name} has two tables for {name_of(scope)}")
        table = tables[scope] = {}
        for key, value in entries.items():
            place = f"{name}: {name_of(scope)} {key}".replace(":  ", ": ")
            if key in _KEYS:
                expected, is_valid = _KEYS[key]
                table[key] = [value] if key == "declined" and isinstance(value, str) else value
                if not is_valid(table[key]):
                    raise UsageError(f"{place} is {expected}; got {value!r:.80}")
            elif (inner := _narrowed(scope, key, ops)) is None:
                raise UsageError(f"{place} is unknown{_choices(scope, str(key))}")
            elif isinstance(value, Mapping):
                read(inner, value)
            else:
                raise UsageError(f"{place} is a table, with any of {', '.join(_KEYS)}; got {value!r:.80}")
        if table.get("every_bit") and (errors := [x for x in ("steps", *FLOAT_ERRORS) if table.get(x)]):
            raise UsageError(f"{name}: {name_of(scope) or 'it'} has every_bit and {errors[0]}; keep one")

    read((None, None), document)
    return {scope: table for scope, table in tables.items() if table}


def nested(tables: Mapping[Scope, Table]) -> dict[str, Any]:
    """The inverse of `tables_in`."""
    document: dict[str, Any] = {}
    for scope, table in tables.items():
        home = document
        for word in _words(scope) if table else ():
            home = home.setdefault(word, {})
        home.update(table)
    return document


def name_of(scope: Scope) -> str:
    return f"[{'.'.join(words)}]" if (words := _words(scope)) else ""


def _words(scope: Scope) -> list[str]:
    op, type = scope
    return [*([] if op is None else [str(op)]), *([] if type is None else [type.name.lower()])]


def _narrowed(scope: Scope, key: Any, ops: Collection[Key]) -> Scope | None:
    if scope[1] is not None:
        return None
    word = str(key.type if isinstance(key, spec.Spec) else key)
    if (type := (_TYPES | _SHORT_TYPES).get(word.lower())) is not None:
        return scope[0], type
    known = (
        op for op in map(key_of, (word, word.upper())) if isinstance(op, Op) or op in ops or definition(op)
    )
    op = next(known, None) if scope[0] is None else None
    return None if op is None else (op, None)


def _choices(scope: Scope, key: str) -> str:
    op, type = scope
    words = [*_KEYS, *(_TYPES if type is None else ()), *(Op.__members__ if scope == (None, None) else ())]
    by_lowercase = {word.lower(): word for word in words}
    close = difflib.get_close_matches(key.lower(), by_lowercase, 1)
    hint = f"; did you mean {by_lowercase[close[0]]}?" if close else "."
    if type is not None:
        tables = "" if op is not None else ". An operator comes before its type, as in [CONV_2D.int8]"
    else:
        tables = f"; a table is for {'an operator, or for ' * (op is None)}one of {', '.join(_TYPES)}"
    return f"{hint} The keys are {', '.join(_KEYS)}{tables}"
