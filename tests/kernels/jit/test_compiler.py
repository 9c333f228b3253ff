import gc
import weakref
from collections import OrderedDict

from oneop import SingleOpModel, f32
from oneop.kernels.jit import compiler


def test_code_outlives_the_session_that_loaded_it(monkeypatch):
    sessions, create = [], compiler._llvm().create_lljit_compiler

    def watched():
        sessions.append(weakref.ref(session := create()))
        return session

    monkeypatch.setattr(compiler._llvm(), "create_lljit_compiler", watched)
    monkeypatch.setattr(compiler, "_LIBRARIES_IN_A_SESSION", 2)
    monkeypatch.setattr(compiler, "_KEPT_IN_MEMORY", 1)
    monkeypatch.setattr(compiler, "_loaded", OrderedDict())
    models = [SingleOpModel("NEG", f32[size], target="jit") for size in range(1, 6)]
    for _ in range(2):
        for size, negate in enumerate(models, 1):
            assert negate([1] * size) == [-1] * size
        gc.collect()
    assert len(sessions) > 2
    assert all(session() is None for session in sessions[:-1])
