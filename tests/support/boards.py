"""Builds and runs an exported table, on the host or on an emulated Cortex-M55."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
M55 = ["-mcpu=cortex-m55", "-mfloat-abi=hard", "-O2", "--specs=rdimon.specs"]
M55 += ["-Wl,--section-start=.vectors=0,-Ttext-segment=0x60000000", ROOT / "examples/board/an547.c"]
QEMU = [
    "qemu-system-arm",
    "-M",
    "mps3-an547",
    "-display",
    "none",
    "-monitor",
    "none",
    "-serial",
    "none",
    "-semihosting",
    "-kernel",
]

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
needs_m55 = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-gcc") and shutil.which(QEMU[0])),
    reason="gcc-arm-none-eabi and qemu-system-arm are not installed",
)


def manuals_kernel(after=""):
    """The FULLY_CONNECTED in docs/boards.md. `after` is C that runs once it has filled `output`."""
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/boards.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    return source.replace("    return 0;\n}", f"    {after}\n    return 0;\n}}")


def kernel(body):
    includes = '#include <stdio.h>\n#include <string.h>\n#include "oneop_runner.h"\n'
    main = "int main(void) { return oneop_run(printf, 0); }\n"
    return f"{includes}int oneop_kernel(const oneop_case *c) {{\n{body}\n}}\n{main}"


def log_of(board, source=None, batch=0, flags=(), m55=False):
    """What the runner prints with this kernel.c."""
    if source:
        (board / "kernel.c").write_text(source)
    program, sources = (
        board / "program",
        [board / x for x in ("oneop_runner.c", "oneop_main.c", "kernel.c", f"batch{batch}.c")],
    )
    compiler = ["arm-none-eabi-gcc", *M55] if m55 else ["gcc"]
    subprocess.run([*compiler, *STRICT, *flags, "-I", board, *sources, "-o", program], check=True)
    command = [*QEMU, program] if m55 else [program]
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=120).stdout
