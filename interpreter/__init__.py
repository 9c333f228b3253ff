"""Runs models. Import from here what a program imported from `ai_edge_litert`."""

from typing import TYPE_CHECKING

from oneop._lazy import load_name

from .compat import Delegate, OpResolverType, load_delegate
from .interpreter import Interpreter, InterpreterWithCustomOps
from .signature_runner import SignatureRunner

if TYPE_CHECKING:
    from .compiled_model import (
        CompiledModel,
        CpuKernelMode,
        CpuOptions,
        Environment,
        EnvironmentOptions,
        GpuOptions,
        HardwareAccelerator,
        IntelOpenVinoGraphBackend,
        IntelOpenVinoOptions,
        IntelOpenVinoPerformanceMode,
        Options,
        QualcommBackend,
        QualcommDspPerformanceMode,
        QualcommGraphIOTensorMemType,
        QualcommGraphPriority,
        QualcommHtpPerformanceMode,
        QualcommLogLevel,
        QualcommOptimizationLevel,
        QualcommOptions,
        QualcommProfiling,
        TensorBuffer,
    )

__all__ = [
    "CompiledModel",
    "CpuKernelMode",
    "CpuOptions",
    "Delegate",
    "Environment",
    "EnvironmentOptions",
    "GpuOptions",
    "HardwareAccelerator",
    "IntelOpenVinoGraphBackend",
    "IntelOpenVinoOptions",
    "IntelOpenVinoPerformanceMode",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "Options",
    "QualcommBackend",
    "QualcommDspPerformanceMode",
    "QualcommGraphIOTensorMemType",
    "QualcommGraphPriority",
    "QualcommHtpPerformanceMode",
    "QualcommLogLevel",
    "QualcommOptimizationLevel",
    "QualcommOptions",
    "QualcommProfiling",
    "SignatureRunner",
    "TensorBuffer",
    "load_delegate",
]


def __getattr__(name: str) -> object:
    return load_name(__name__, {"compiled_model": __all__}, name)
