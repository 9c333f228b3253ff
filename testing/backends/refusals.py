"""Tells a runtime that lacks a type from one that is at fault.

Many kernels look at their operands' types only when they run, so both show as a failed invoke.
"""

import re

from oneop.kernels.numerics.profiles import PROFILES
from oneop.schema.enums import Op, TensorType
from oneop.schema.tables import Model

_TYPE = r"(u?int\d+|b?float\d*|bool|string|complex\d+)"
# The ways in which LiteRT's and tflite-micro's kernels say that they lack a type.
_WORDINGS = (
    r"\bonly (currently )?supports\b",
    rf"\bonly\b[^/]*\b{_TYPE}.*\bsupported",
    r"\bonly support (\w+ )?type",
    rf"\b(types?|{_TYPE})\b.* (not (currently )?supported|is unsupported)",
    r"\bunsupported .*type",
    r"(not|n't) (currently )?support (\w+ )?type",
    rf"\btype\b.* requires {_TYPE}",
    rf"type != .*\({_TYPE} != {_TYPE}\)",
)
_LACKS_TYPE = re.compile("|".join(_WORDINGS), re.IGNORECASE)
_LACKS_FORM = re.compile("support|implemented|refuse", re.IGNORECASE)
_NEVER_PREPARED = re.compile(
    "Didn't find op|Failed to get registration|unresolved custom op|left every operator|Python wrapper"
    "|has no STRING tensors|crashes without"
)
# These kernels of tflite-micro fail without a word unless their first input has one of these types.
_SILENT_TFLM_KERNELS = {
    "MIRROR_PAD": (TensorType.FLOAT32, TensorType.INT8),
    "TFLite_Detection_PostProcess": (TensorType.FLOAT32,),
}


def missing_type(runtime: str, model: Model, message: str) -> str | None:
    """If the runtime failed with this message because it lacks a type, the reason to give the user."""
    if _LACKS_TYPE.search(message):
        return message
    if runtime != "tflm":
        return None
    for graph in model.subgraphs:
        for operator in graph.operators:
            op = str(model.op(operator))
            if op in _SILENT_TFLM_KERNELS and f"Node {op} " in message and operator.inputs:
                type = graph.tensors[operator.inputs[0]].type
                if type not in _SILENT_TFLM_KERNELS[op]:
                    return f"it has no {op} for {type}"
    return None


def delegate_broke_its_claim(model: Model, message: str) -> bool:
    """LiteRT adds a node for what a delegate takes. If that one fails, no fallback runs the model."""
    nodes = re.findall(r"Node number (\d+) \([^)]*\) failed to prepare", message)
    return bool(nodes) and int(nodes[0]) >= max(len(graph.operators) for graph in model.subgraphs)


def is_about_the_model(reason: str) -> bool:
    """Whether a runtime declined a model for what it holds, and not before any kernel saw its operands."""
    return not _NEVER_PREPARED.search(reason)


def is_honest_refusal(reason: str) -> bool:
    """Whether a runtime that could not load a model said that it lacks something, and did not just fail."""
    return bool(_LACKS_TYPE.search(reason) or _NEVER_PREPARED.search(reason) or _LACKS_FORM.search(reason))


def known_crash(runtime: str, model: Model) -> str | None:
    """If the model is valid but known to crash the runtime, the reason not to try it."""
    if runtime == "tflm" and any(x.type == TensorType.STRING for g in model.subgraphs for x in g.tensors):
        return "it has no STRING tensors"
    max_ranks = PROFILES[runtime].max_ranks if runtime in PROFILES else {}
    for graph in model.subgraphs:
        for operator in (x for x in graph.operators if x.inputs):
            op, x = model.op(operator), graph.tensors[operator.inputs[0]]
            if len(x.shape) > max_ranks.get(op, len(x.shape)):
                return f"its {op} does not support a rank above {max_ranks[op]}"
            lacks_bias = op == Op.DEPTHWISE_CONV_2D and len(operator.inputs) == 2
            is_8_bit = x.type in (TensorType.INT8, TensorType.UINT8)
            if lacks_bias and is_8_bit and runtime in ("litert-optimized", "xnnpack"):
                return "its 8-bit DEPTHWISE_CONV_2D crashes without a bias"
    return None


def with_advice(runtime: str, reason: str) -> str:
    """The reason for a refusal, or where another runtime would take the model, that runtime's name."""
    if runtime == "litert" and "blockwise" in reason:
        return "its reference kernels refuse blockwise weights, which litert-optimized can check"
    return reason
