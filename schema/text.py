"""The one place where the bytes of a user's file become text."""

import io
import json


def as_text(data: bytes) -> str:
    """Reads UTF-8 or UTF-16, with any line ending as `\\n`. Bytes that are neither become U+FFFD."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()
