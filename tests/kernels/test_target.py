import subprocess
import sys

import pytest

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
        ("sys.modules['llvmlite'] = None", "needs llvmlite: pip install", 0),
    ],
)
def test_auto_falls_back_and_says_why_once_while_jit_refuses(change, reason, warnings):
    script = SCRIPT.format(change=change, reason=reason, warnings=warnings)
    subprocess.run([sys.executable, "-c", script], check=True)
