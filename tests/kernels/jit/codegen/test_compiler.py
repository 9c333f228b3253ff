import gc
import platform
import subprocess
import sys
import weakref
from types import SimpleNamespace

import pytest

from oneop import SingleOpModel, f32
from oneop.kernels.jit.codegen import compiler, llvm, loader
from oneop.kernels.jit.codegen.isa import isa


def test_code_outlives_the_session_that_loaded_it(monkeypatch):
    sessions, create = [], llvm.binding().create_lljit_compiler

    def watched():
        sessions.append(weakref.ref(session := create()))
        return session

    monkeypatch.setattr(llvm.binding(), "create_lljit_compiler", watched)
    monkeypatch.setattr(compiler, "load", loader._link)
    monkeypatch.setattr(loader, "_LIBRARIES_IN_A_SESSION", 2)
    monkeypatch.setattr(compiler, "_KEPT_IN_MEMORY", 1)
    monkeypatch.setattr(compiler, "_loaded", {})
    models = [SingleOpModel("NEG", f32[size], target="jit") for size in range(1, 6)]
    for _ in range(2):
        for size, negate in enumerate(models, 1):
            assert negate([1] * size) == [-1] * size
        gc.collect()
    assert len(sessions) > 2
    assert all(session() is None for session in sessions[:-1])


def written(text):
    return SimpleNamespace(ir=lambda: text, isa=isa(), description=text)


def constant_function(number):
    return written(f"define i32 @kernel() nounwind {{\nret i32 {number}\n}}")


def test_threads_compile_the_same_code_as_one():
    jobs = [constant_function(7**k) for k in range(10)]
    codes = llvm.compile_all(jobs, threads=4)
    assert codes == llvm.compile_all(jobs, threads=1)
    assert len(set(codes)) == len(jobs)


def test_a_failure_on_any_thread_reaches_the_caller():
    with pytest.raises(RuntimeError, match="parsing error"):
        llvm.compile_all([constant_function(10**9), written("nonsense")], threads=2)


WARM = """
import sys, oneop
assert oneop.SingleOpModel("EXP", oneop.f32[1], target="jit")([0]) == [1]
print("llvmlite.binding" in sys.modules)
"""


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="LLVM loads the code")
def test_a_warm_start_does_not_load_llvm(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEOP_CACHE", str(tmp_path))
    runs = [subprocess.check_output([sys.executable, "-c", WARM], text=True) for _ in range(2)]
    assert runs == ["True\n", "False\n"]
