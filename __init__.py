"""A TFLite interpreter and operator test bench that gives LiteRT's reference integers."""

import importlib

from ._lazy import load_name

__version__ = "0.1.0"

TYPE_CHECKING = False  # as typing's, whose import would delay the command's handling of Ctrl-C
if TYPE_CHECKING:
    from oneop.interpreter.compat import OpResolverType, load_delegate
    from oneop.interpreter.interpreter import Interpreter
    from oneop.interpreter.passes import optimize
    from oneop.kernels.custom import custom_op
    from oneop.kernels.operand import KernelError
    from oneop.kernels.registry import find, formula, kernel, prepare, temporary_kernels
    from oneop.schema.enums import Op, TensorType
    from oneop.schema.errors import Error, InvokeError, ModelError, PrepareError, UsageError
    from oneop.schema.reader import load
    from oneop.schema.spec import (
        bf16,
        boolean,
        c64,
        c128,
        f8_e4m3fn,
        f8_e5m2,
        f16,
        f32,
        f64,
        i2,
        i4,
        i8,
        i16,
        i32,
        i64,
        resource,
        string,
        u4,
        u8,
        u16,
        u32,
        u64,
    )
    from oneop.schema.tables import Model
    from oneop.testing.editing.model_editor import ModelEditor
    from oneop.testing.single_op.graph import GraphBuilder
    from oneop.testing.single_op.model import SingleOpModel
    from oneop.testing.values.matchers import near
    from oneop.testing.values.results import Result

__all__ = [
    "Error",
    "GraphBuilder",
    "Interpreter",
    "InvokeError",
    "KernelError",
    "Model",
    "ModelEditor",
    "ModelError",
    "Op",
    "OpResolverType",
    "PrepareError",
    "Result",
    "SingleOpModel",
    "TensorType",
    "UsageError",
    "bf16",
    "boolean",
    "c64",
    "c128",
    "custom_op",
    "f8_e4m3fn",
    "f8_e5m2",
    "f16",
    "f32",
    "f64",
    "find",
    "formula",
    "i2",
    "i4",
    "i8",
    "i16",
    "i32",
    "i64",
    "kernel",
    "load",
    "load_delegate",
    "near",
    "optimize",
    "prepare",
    "resource",
    "string",
    "temporary_kernels",
    "u4",
    "u8",
    "u16",
    "u32",
    "u64",
]
_HOMES = {
    "interpreter.interpreter": ["Interpreter"],
    "interpreter.passes": ["optimize"],
    "interpreter.compat": ["OpResolverType", "load_delegate"],
    "kernels.custom": ["custom_op"],
    "kernels.operand": ["KernelError"],
    "kernels.registry": ["find", "formula", "kernel", "prepare", "temporary_kernels"],
    "schema.enums": ["Op", "TensorType"],
    "schema.errors": ["Error", "InvokeError", "ModelError", "PrepareError", "UsageError"],
    "schema.reader": ["load"],
    "schema.tables": ["Model"],
    "testing.single_op.graph": ["GraphBuilder"],
    "testing.editing.model_editor": ["ModelEditor"],
    "testing.values.matchers": ["near"],
    "testing.values.results": ["Result"],
    "testing.single_op.model": ["SingleOpModel"],
}
_HOMES["schema.spec"] = sorted(set(__all__).difference(*_HOMES.values()))  # the tensor types, such as `f32`

if not TYPE_CHECKING:  # so that a misspelt name is still a type error

    def __getattr__(name: str) -> object:
        if name in ("interpreter", "kernels", "schema", "testing"):
            return importlib.import_module(f"oneop.{name}")
        return load_name(__name__, _HOMES, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
