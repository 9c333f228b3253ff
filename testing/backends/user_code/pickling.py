"""Pickles a user's function for a new process: closures, and the ctypes libraries that they call."""

import contextlib
import ctypes
import io
import marshal
import operator
import os
import sys
import threading
from _ctypes import CFuncPtr
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from oneop.schema.errors import UsageError

try:
    import cloudpickle  # type: ignore[import-not-found, import-untyped, unused-ignore]
except ImportError as error:
    raise UsageError("isolated() needs: pip install 'oneop[check]'") from error

_LAYOUT = ("_pack_", "_align_", "_layout_", "_anonymous_", "_fields_")  # ctypes needs `_fields_` last
_registry_lock = threading.Lock()


def pickled(function: object, name: str, module: str) -> bytes:
    """The function's own module goes by value, as its globals may have changed since it was imported.

    If those cannot be pickled, as with cffi, the worker imports the module instead.
    """
    with contextlib.suppress(Exception), _by_value(module):
        return _dumps(function)
    try:
        return _dumps(function)
    except Exception as error:  # each object refuses in its own way
        raise UsageError(
            f"cannot send {name} to a worker process: {error}. Create that object where it is used"
        ) from error


@contextlib.contextmanager
def _by_value(name: str) -> Iterator[None]:
    with _registry_lock, contextlib.ExitStack() as stack:
        if name in sys.modules and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield


def _dumps(function: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(function)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):  # cloudpickle would drop the file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(thing),)
        return _reduced_library(thing) or _reduced_c_type(thing) or super().reducer_override(thing)


def _reduced_library(thing: Any) -> tuple[Any, ...] | None:
    """A library is loaded again, and its functions get their prototypes back."""
    if isinstance(thing, ctypes.CDLL):
        path = thing._name
        path = os.path.abspath(path) if path and os.path.exists(path) else path
        functions = {name: x for name, x in vars(thing).items() if isinstance(x, CFuncPtr)}
        return _with_attributes(type(thing), (path,), functions)
    if isinstance(thing, CFuncPtr):
        function: Any = thing
        library = (function._objects or {}).get("0")  # ctypes keeps a function's library alive here
        if isinstance(library, ctypes.CDLL):
            prototype = {"argtypes": function.argtypes, "errcheck": function.errcheck}
            attributes = {key: x for key, x in prototype.items() if x} | {"restype": function.restype}
            return _with_attributes(operator.getitem, (library, function.__name__), attributes)
    return None


def _reduced_c_type(thing: Any) -> tuple[Any, ...] | None:
    """ctypes makes these classes at run time, so they have no name to be imported by."""
    if not isinstance(thing, type) or getattr(ctypes, thing.__name__, None) is thing:
        return None
    c_type: Any = thing
    if issubclass(thing, ctypes._Pointer):
        return ctypes.POINTER, (c_type._type_,)
    if issubclass(thing, ctypes.Array):
        return operator.mul, (c_type._type_, c_type._length_)
    if thing.__name__.startswith("ndpointer_"):
        return np.ctypeslib.ndpointer, (c_type._dtype_, c_type._ndim_, c_type._shape_, c_type._flags_)
    if issubclass(thing, ctypes.Structure | ctypes.Union):
        members = vars(thing)
        methods = {
            key: x
            for key, x in members.items()
            if callable(x) or isinstance(x, property | classmethod | staticmethod)
        }
        layout = {key: members[key] for key in _LAYOUT if key in members}
        return _with_attributes(_c_class, (thing.__name__, thing.__bases__), layout | methods)
    return None


def _with_attributes(make: Any, arguments: tuple[Any, ...], attributes: dict[str, Any]) -> tuple[Any, ...]:
    """The attributes are set afterwards, so they may refer to the object."""
    return make, arguments, attributes, None, None, _set_attributes


def _set_attributes(thing: object, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(thing, name, value)


def _c_class(name: str, bases: tuple[type, ...]) -> Any:
    metaclass: Any = type(bases[0])
    return metaclass(name, bases, {})
