import subprocess
import sys

import pytest
from small_graphs import graph_of

from oneop import Interpreter, UsageError, f32, i32
from oneop.kernels.machine.host import JitUnavailableError, has_jit

SCRIPT = """
import platform, sys, types, warnings, importlib.machinery, oneop, pytest
model = oneop.SingleOpModel("NEG", oneop.f32[1]).to_bytes()
llvmlite = sys.modules["llvmlite"] = types.ModuleType("llvmlite")
llvmlite.__spec__, llvmlite.__version__ = importlib.machinery.ModuleSpec("llvmlite", None), "0.45.0"
{change}
oneop.kernels.machine.host.has_jit.cache_clear()
with warnings.catch_warnings(record=True, action="always") as said:
    for _ in range(2):
        assert oneop.Interpreter(model_content=model).run([2.0])[0] == -2
assert [{reason!r} in str(warning.message) for warning in said] == [True] * {warnings}, said
with pytest.raises(oneop.Error, match={reason!r}):
    oneop.Interpreter(model_content=model, target="jit")
"""


@pytest.mark.parametrize(
    ("change", "reason", "warnings"),
    [
        ("llvmlite.__version__ = '0.44.0rc2'", "llvmlite 0.45 or newer, not 0.44.0rc2", 1),
        ("sys.maxsize = 2**31 - 1", "64-bit Python", 1),
        ("platform.machine = lambda: 's390x'", "s390x", 1),
        ("pass", "cannot make machine code", 1),  # this llvmlite has no LLVM in it
        ("sys.modules['llvmlite'] = None", "needs llvmlite: pip install", 0),
    ],
)
def test_auto_falls_back_and_says_why_once_while_jit_refuses(change, reason, warnings):
    script = SCRIPT.format(change=change, reason=reason, warnings=warnings)
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif(not has_jit(), reason="llvmlite is not installed")
@pytest.mark.parametrize("is_deferred", [False, True])
def test_auto_falls_back_at_the_first_kernel_that_cannot_be_compiled(is_deferred, monkeypatch):
    def refuse(*_):
        raise JitUnavailableError("LLVM is broken")

    content = graph_of(
        lambda g, x, shape: g.op("NEG", g.op("RESHAPE", x, shape) if is_deferred else x),
        x=f32[2],
        shape=i32[1],
    ).to_bytes()
    auto, jit = (Interpreter(model_content=content, target=name) for name in ("auto", "jit"))
    monkeypatch.setattr("oneop.kernels.target._fallback_reasons", [])
    monkeypatch.setattr("oneop.kernels.jit.runtime.program.codes_for", refuse)
    with pytest.warns(UserWarning, match="LLVM is broken") as said:
        assert auto.run([1, 2], [2])[0].tolist() == [-1, -2]
    assert len(said) == 1
    with pytest.raises(UsageError, match="LLVM is broken"):
        jit.run([1, 2], [2])
