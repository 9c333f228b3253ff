"""`dataclass`, at a tenth of the cost to import.

The standard decorator compiles up to six methods for each class, which would be a third of a short program's
time. This one makes the same dataclass with shared methods, and compiles `__init__` when it is first used.
"""

import dataclasses
from dataclasses import MISSING, FrozenInstanceError, fields
from functools import partial
from operator import attrgetter
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass"]


def _dataclass(cls: Any = None, /, **options: bool) -> Any:
    if cls is None:
        return partial(_dataclass, **options)
    frozen, eq = options.pop("frozen", False), options.pop("eq", True)
    has_base: bool = dataclasses.is_dataclass(cls)
    if frozen and has_base:  # the standard checks that its base is frozen too
        return dataclasses.dataclass(cls, frozen=True, eq=eq, **options)
    methods: dict[str, Any] = {"__init__": _LazyInit(cls)}
    if options.pop("repr", True):
        methods["__repr__"] = _repr
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is written from its signature
    dataclasses.dataclass(cls, init=False, repr=False, eq=False, **options)
    cls.__dataclass_params__.frozen = frozen
    if frozen:
        methods |= {"__setattr__": _refuse_change, "__delattr__": _refuse_change}
    if eq:
        key = attrgetter("__class__", *(field.name for field in fields(cls) if field.compare))
        methods["__eq__"] = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
        methods["__hash__"] = (lambda self: hash(key(self))) if frozen else None
    for name in methods.keys() - vars(cls).keys():
        setattr(cls, name, methods[name])
    return cls


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _dataclass


class _Factory:
    def __repr__(self) -> str:
        return "<factory>"


class _LazyInit:
    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        self._cls.__init__ = function = _compile_init(self._cls)
        return function.__get__(instance, owner)


def _compile_init(cls: Any) -> Any:
    scope: dict[str, Any] = {"_factory": _Factory(), "__name__": cls.__module__}
    is_guarded = cls.__setattr__ is not object.__setattr__  # frozen, or a table
    positional, named, body = ["self"], ["*"], ["_fields = self.__dict__" if is_guarded else "pass"]
    for field in fields(cls):
        assert field.init, "every field is an argument"
        name = parameter = value = field.name
        if field.default_factory is not MISSING:
            scope[f"_new_{name}"] = field.default_factory
            parameter, value = f"{name}=_factory", f"_new_{name}() if {name} is _factory else {name}"
        elif field.default is not MISSING:
            scope[f"_default_{name}"], parameter = field.default, f"{name}=_default_{name}"
        (named if field.kw_only else positional).append(parameter)
        body.append(f"_fields[{name!r}] = {value}" if is_guarded else f"self.{name} = {value}")
    if hasattr(cls, "__post_init__"):
        body.append("self.__post_init__()")
    parameters = positional + named if len(named) > 1 else positional
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body)}", scope)
    function = scope["__init__"]
    function.__qualname__ = f"{cls.__qualname__}.__init__"
    function.__annotations__ = {field.name: field.type for field in fields(cls)} | {"return": None}
    return function


@recursive_repr()
def _repr(self: Any) -> str:
    shown = (f"{field.name}={getattr(self, field.name)!r}" for field in fields(self) if field.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse_change(self: Any, name: str, *value: object) -> None:
    raise FrozenInstanceError(f"cannot {'assign to' if value else 'delete'} field {name!r}")
