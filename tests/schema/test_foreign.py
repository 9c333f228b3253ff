import gzip
import io
import pickle
import zipfile

import pytest
from graphs import identity

import oneop
from oneop import ModelError, f32

CONTENT = identity(f32[200]).to_bytes()


def listed(spell="0x{:02x}".format, content=CONTENT):
    return ",\n".join("  " + ", ".join(map(spell, content[i : i + 12])) for i in range(0, len(content), 12))


XXD = f"unsigned char model[] = {{\n{listed()}\n}};\nunsigned int model_len = {len(CONTENT)};\n"


@pytest.mark.parametrize(
    "source",
    [
        XXD.encode(),
        XXD.replace("\n", "\r\n").encode("utf-8-sig"),
        XXD.encode("utf-16"),
        listed().encode(),
        f"const char m[] = {{{listed(lambda b: str(b - 256 * (b > 127)))},}};".encode(),
        f"const uint8_t m[] = {{{listed('0X{:X}U'.format)}}};".encode(),
        f"const uint8_t m[] = {{{listed('0{:o}'.format)}}};".encode(),
        f"""/* {{ 1, 2 }} \xa9 */ #include "m.h"
        namespace models {{
        const int shape[2] = {{1, 200}};
        alignas(16) const unsigned char m[{len(CONTENT)}] __attribute__((aligned(4))) = {{ // 0x01,
        {listed()} /* 0x02 */ }};
        }}""".encode("latin-1"),
    ],
    ids=["xxd", "windows", "utf-16", "piped", "signed", "suffixed", "octal", "c++"],
)
def test_a_c_array_is_a_model(source):
    assert oneop.load(source).to_bytes() == CONTENT


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.tflite", CONTENT)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:\xff\x01", "an ONNX model"),
        (b"\x08\x0a:\x45\n\x0e\n\x01x", "an ONNX model"),
        (zipped(), "a zip archive"),
        (gzip.compress(CONTENT), "a gzip archive"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "a Git LFS pointer"),
        (b"\n\n<!DOCTYPE html>\n<html><style>a{b:c}</style>", "an HTML page"),
        (b"\x89HDF\r\n\x1a\n\0\0", "Keras"),
        (pickle.dumps([1, 2, 3]), "a Python pickle"),
        (b"extern const unsigned char model[];", "C source with no model"),
        (b"int table[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};", "C source with no model"),
        (b"just some words", "bytes 4 to 8 are b' som'"),
        (XXD[:400].encode(), "no closing brace"),
        ((XXD + XXD).encode(), "holds 2 models"),
        (XXD.replace("\n};", ", 0x100};").encode(), f"item {len(CONTENT)} of the C array, '0x100'"),
        (XXD.replace("\n};", ", 1 2};").encode(), "'1 2', is not a byte"),
        (b"/*" * 200_000 + b"{" * 200_000, "not a TFLite model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_named(content, message):
    with pytest.raises(ModelError, match=message):
        oneop.load(content)
