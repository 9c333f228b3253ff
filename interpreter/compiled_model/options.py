"""LiteRT's options for a compiled model. Here only the number of threads has an effect."""

import enum
import os
from dataclasses import replace
from typing import Self

from oneop.schema.errors import UsageError
from oneop.schema.records import dataclass

from .accelerator_options import GpuOptions, IntelOpenVinoOptions, QualcommOptions


class HardwareAccelerator(enum.IntFlag):
    CPU = 1
    GPU = 2
    NPU = 4


class CpuKernelMode(enum.IntEnum):
    """Whichever is asked for, the answers are those of REFERENCE, unless `rounding=` chooses others."""

    DELEGATE = XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2


@dataclass
class CpuOptions:
    num_threads: int = 0  # which means one
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""


@dataclass
class Options:
    hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU
    cpu_options: CpuOptions | None = None
    gpu_options: GpuOptions | None = None
    qualcomm_options: QualcommOptions | None = None
    intel_openvino_options: IntelOpenVinoOptions | None = None

    def __post_init__(self) -> None:
        self.cpu_options = self.cpu_options or CpuOptions()
        self.gpu_options = self.gpu_options or GpuOptions()
        self.qualcomm_options = self.qualcomm_options or QualcommOptions()
        self.intel_openvino_options = self.intel_openvino_options or IntelOpenVinoOptions()

    @classmethod
    def create(cls) -> Self:
        return cls()


@dataclass(frozen=True)
class EnvironmentOptions:
    runtime_path: str | None = None
    compiler_plugin_path: str = ""
    dispatch_library_path: str = ""
    compiler_cache_dir: str = ""


class Environment:
    """It holds LiteRT's libraries for accelerators, of which oneop loads none. Make one with `create`."""

    def __init__(self, options: EnvironmentOptions) -> None:
        self.options, self._is_open = options, True

    @classmethod
    def create(
        cls,
        options: EnvironmentOptions | str | None = None,
        *,
        runtime_path: str | None = None,
        compiler_plugin_path: str = "",
        dispatch_library_path: str = "",
        compiler_cache_dir: str = "",
    ) -> Self:
        """`options` may also be the runtime's path."""
        paths = EnvironmentOptions(
            runtime_path, compiler_plugin_path, dispatch_library_path, compiler_cache_dir
        )
        if isinstance(options, str) and runtime_path is None:
            options = replace(paths, runtime_path=options)
        elif isinstance(options, str) or (options and paths != EnvironmentOptions()):
            raise UsageError("give an environment's paths either in options or as keywords, not both")
        options = options or paths
        return cls(replace(options, runtime_path=options.runtime_path or os.path.dirname(__file__)))

    @property
    def capsule(self) -> EnvironmentOptions:
        """LiteRT's handle for its C++ side, which only an open environment has."""
        if not self._is_open:
            raise UsageError("the environment has been closed")
        return self.options

    def close(self) -> None:
        self._is_open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
