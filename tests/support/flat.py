"""Model files as LiteRT's own generated reader sees them."""

import numpy as np
import pytest


def generated_schema():
    return pytest.importorskip("ai_edge_litert.schema_py_generated", reason="LiteRT is not installed")


def as_litert_reads(content):
    """Every field of a file, as nested dicts and lists."""
    return _plain(generated_schema().ModelT.InitFromPackedBuf(bytes(content)))


def _plain(value):
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.tobytes()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if hasattr(value, "__dict__"):
        return {"table": type(value).__name__} | {name: _plain(item) for name, item in vars(value).items()}
    return value
