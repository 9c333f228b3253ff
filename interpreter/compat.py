"""What LiteRT's programs expect: its error types, and its choices of kernels, which have no effect here."""

import enum
import os
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from oneop.schema.errors import ModelError, UsageError
from oneop.schema.records import dataclass

P = ParamSpec("P")
T = TypeVar("T")


class RefusedCallError(UsageError, RuntimeError):
    """A wrong argument that LiteRT reports from C++, and so as a RuntimeError."""


class RefusedModelError(ModelError, RuntimeError):
    """Likewise, a model that cannot be loaded."""


def raises_runtime_errors(function: Callable[P, T]) -> Callable[P, T]:
    """Makes the function's refusals RuntimeErrors too, for scripts that catch LiteRT's."""

    @wraps(function)
    def translating(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except UsageError as error:
            raise RefusedCallError(*error.args) from None
        except ModelError as error:
            raise RefusedModelError(*error.args) from None

    return translating


class OpResolverType(enum.Enum):
    """Whichever is asked for, the answers are those of BUILTIN_REF."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


@dataclass(frozen=True)
class Delegate:
    library: str | os.PathLike[str]
    options: Mapping[str, Any] | None = None


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, Any] | None = None) -> Delegate:
    """Loads nothing, and warns of that."""
    warnings.warn(f"oneop runs every operator itself; the delegate {library} is not used", stacklevel=2)
    return Delegate(library, options)
