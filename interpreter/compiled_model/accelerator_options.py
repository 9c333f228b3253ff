"""LiteRT's options for GPUs and NPUs. Scripts that fall back to the CPU set them; none has an effect."""

from collections.abc import Sequence
from dataclasses import field
from enum import IntEnum

from oneop.schema.records import dataclass

_POWER_MODES = (
    "DEFAULT SUSTAINED_HIGH_PERFORMANCE BURST HIGH_PERFORMANCE POWER_SAVER LOW_POWER_SAVER HIGH_POWER_SAVER "
    "LOW_BALANCED BALANCED"
)


def _enum(name: str, members: str) -> type[IntEnum]:
    return IntEnum(name, members, module=__name__, start=0)  # type: ignore[return-value]


IntelOpenVinoGraphBackend = _enum("IntelOpenVinoGraphBackend", "CPU GPU NPU")
IntelOpenVinoPerformanceMode = _enum(
    "IntelOpenVinoPerformanceMode", "LATENCY THROUGHPUT CUMULATIVE_THROUGHPUT"
)
QualcommBackend = _enum("QualcommBackend", "UNDEFINED GPU HTP DSP IR")
QualcommDspPerformanceMode = _enum("QualcommDspPerformanceMode", _POWER_MODES)
QualcommGraphIOTensorMemType = _enum("QualcommGraphIOTensorMemType", "RAW MEM_HANDLE")
QualcommGraphPriority = _enum("QualcommGraphPriority", "DEFAULT LOW NORMAL NORMAL_HIGH HIGH")
QualcommHtpPerformanceMode = _enum("QualcommHtpPerformanceMode", f"{_POWER_MODES} EXTREME_POWER_SAVER")
QualcommLogLevel = _enum("QualcommLogLevel", "OFF ERROR WARN INFO VERBOSE DEBUG")
QualcommOptimizationLevel = _enum(
    "QualcommOptimizationLevel", "OPTIMIZE_FOR_INFERENCE OPTIMIZE_FOR_PREPARE OPTIMIZE_FOR_INFERENCE_O3"
)
QualcommProfiling = _enum("QualcommProfiling", "OFF BASIC DETAILED LINTING OPTRACE")


@dataclass
class GpuOptions:
    enforce_f32: bool = False
    constant_tensor_sharing: bool = False
    infinite_float_capping: bool = False
    benchmark_mode: bool = False
    allow_src_quantized_fc_conv_ops: bool = False
    hint_waiting_for_completion: bool = False


@dataclass
class IntelOpenVinoOptions:
    GRAPH_BACKEND, PERFORMANCE_MODE = IntelOpenVinoGraphBackend, IntelOpenVinoPerformanceMode

    graph_backend: int | None = None
    performance_mode: int | None = None
    configs_map: dict[str, str] = field(default_factory=dict)
    enable_weight_sharing: bool | None = None


@dataclass
class QualcommOptions:
    BACKEND, LOG_LEVEL, PROFILING = QualcommBackend, QualcommLogLevel, QualcommProfiling
    DSP_PERFORMANCE_MODE, HTP_PERFORMANCE_MODE = QualcommDspPerformanceMode, QualcommHtpPerformanceMode
    GRAPH_IO_TENSOR_MEM_TYPE, GRAPH_PRIORITY = QualcommGraphIOTensorMemType, QualcommGraphPriority
    OPTIMIZATION_LEVEL = QualcommOptimizationLevel

    log_level: int | None = None
    htp_performance_mode: int | None = None
    dsp_performance_mode: int | None = None
    use_int64_bias_as_int32: bool | None = None
    enable_weight_sharing: bool | None = None
    use_conv_hmx: bool | None = None
    use_fold_relu: bool | None = None
    profiling: int | None = None
    dump_tensor_ids: Sequence[int] | None = None
    ir_json_dir: str = ""
    dlc_dir: str = ""
    vtcm_size: int | None = None
    num_hvx_threads: int | None = None
    optimization_level: int | None = None
    graph_priority: int | None = None
    backend: int | None = None
    saver_output_dir: str = ""
    graph_io_tensor_mem_type: int | None = None
    enable_just_in_time: bool | None = None
    qnn_lib_dir: str = ""
    dsp_skel_dir: str = ""
