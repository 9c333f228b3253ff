"""Says where a backend came from, as plain data, so that a script can make it again without oneop."""

import ast
import importlib.metadata
import inspect
import json
import os
import platform
import shlex
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from .backend import Backend
from .command import CommandBackend
from .native import RUNTIMES, Delegate, NativeBackend
from .target import TargetBackend
from .user_code.functions import FunctionBackend
from .user_code.objects import unwrapped

Origin = dict[str, Any]  # as JSON has it, and empty if the backend cannot be made again
_LONGEST_SETTING = 1000  # characters


def origin_of(backend: Backend) -> Origin:
    choice = backend.choice
    if choice is None or isinstance(backend, FunctionBackend):  # a kernel needs oneop for its parameters
        return {}
    if isinstance(backend, TargetBackend):
        return {"target": backend.name, "floats": backend.floats}
    if isinstance(backend, CommandBackend):
        return {"command": shlex.split(backend.name)}
    if isinstance(backend, NativeBackend):
        if choice in RUNTIMES:
            return {"runtime": choice}
        delegate = choice if isinstance(choice, Delegate) else Delegate(choice)
        library = os.path.abspath(delegate.library) if os.path.exists(delegate.library) else delegate.library
        return {"delegate": os.fspath(library), "options": {k: str(v) for k, v in delegate.options.items()}}
    if isinstance(choice, str | os.PathLike):
        file, _, name = os.fspath(choice).rpartition(":")
        return {"file": os.path.abspath(file), "name": name} if file.endswith(".py") else {}
    return _origin_of_object(unwrapped(choice)) if hasattr(choice, "compile") else {}


def versions_for(origin: Origin) -> dict[str, str]:
    """Those of oneop, of what it runs on, and of the packages that the backend imports."""
    modules = ["numpy", "ai_edge_litert", *["tflite_micro"] * (origin.get("runtime") == "tflm")]
    modules += [origin["module"]] if "module" in origin else _imports(origin.get("file"))
    tops = dict.fromkeys(module.partition(".")[0] for module in modules)
    found = {name: version for name in tops if (version := _version(name))}
    system = f"{platform.system()} {platform.machine()}"
    own = sys.modules["oneop"].__version__  # an import would make this layer depend on all the others
    return {"oneop": own, "python": platform.python_version(), "system": system, **found}


def _origin_of_object(code: object) -> Origin:
    home = code if isinstance(code, ModuleType | type) else type(code)
    module = inspect.getmodule(home)
    file = getattr(module, "__file__", None) or ""
    if isinstance(home, ModuleType) or not module or not file.endswith(".py"):
        return {"module": home.__name__} if isinstance(home, ModuleType) else {}
    methods = (x for x in vars(home).values() if inspect.isfunction(x))
    if any(set(method.__code__.co_freevars) - {"__class__"} for method in methods):
        return {}
    settings = {} if code is home else _settings(code)
    if settings is None:
        return {}
    is_installed = "site-packages" in Path(file).parts and home.__qualname__.isidentifier()
    place = {"module": module.__name__} if is_installed else {"file": os.path.abspath(file)}
    return {**place, "class": home.__qualname__, **settings}


def _settings(instance: object) -> Origin | None:
    """What makes another like it, if it keeps its arguments as plain attributes."""
    attributes, arguments, is_complete = getattr(instance, "__dict__", {}), {}, True
    try:
        parameters = inspect.signature(type(instance)).parameters
    except ValueError:  # it is not written in Python
        return None
    for name, parameter in parameters.items():
        value = attributes.get(name, attributes.get(f"_{name}", parameter.empty))
        if value is parameter.empty and parameter.default is not parameter.empty:
            is_complete = False
        elif _is_plain(value) and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            arguments[name] = value
        elif value is parameter.empty or value is not parameter.default:
            return None
    plain = {} if is_complete else {name: value for name, value in attributes.items() if _is_plain(value)}
    return {"arguments": arguments, "attributes": plain}


def _is_plain(value: object) -> bool:
    with suppress(TypeError, ValueError, RecursionError):
        return (
            len(text := json.dumps(value, allow_nan=False)) <= _LONGEST_SETTING and json.loads(text) == value
        )
    return False


def _imports(file: str | None) -> list[str]:
    modules = []
    with suppress(OSError, SyntaxError):
        for node in ast.walk(ast.parse(Path(file).read_bytes())) if file else ():
            if isinstance(node, ast.Import):
                modules += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules.append(node.module)
    return modules


@cache
def _version(module: str) -> str | None:
    if module in sys.stdlib_module_names:
        return None
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(module)
    version = getattr(sys.modules.get(module), "__version__", None)
    return version if isinstance(version, str) else None
