import ctypes
import os
import shutil
import subprocess
import threading
import time

import numpy as np
import pytest

from oneop import SingleOpModel, UsageError, f32
from oneop.testing import Case, check, guarded, isolated
from oneop.testing.backends.backend import BackendError
from oneop.testing.reducing import faults

SIGN = 1
LIBRARY = """
struct job { int count; float sign; float *out; struct job *next; int spare[2]; };
long long scale(struct job *job, const float *in, int step) {
    for (int i = 0; i < job->count; i += step)
        for (int j = i; j < i + step; j++) job->out[j] = j < job->count ? job->sign * in[j] : 0;
    return 1LL << 40;
}
"""


@pytest.fixture
def negation():
    return Case.record(SingleOpModel("NEG", f32[3]), [1, 2, 3])


@pytest.fixture
def worker():
    pytest.importorskip("cloudpickle")


@pytest.fixture
def c_negate(tmp_path):
    """Makes the glue for a C kernel that writes whole vectors of `step` values."""
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    compiler = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "kernel.so"]
    subprocess.run(compiler, input=LIBRARY, text=True, check=True)

    class Job(ctypes.Structure):
        pass

    floats = ctypes.POINTER(ctypes.c_float)
    Job._fields_ = [
        ("count", ctypes.c_int),
        ("sign", ctypes.c_float),
        ("out", floats),
        ("next", ctypes.POINTER(Job)),
        ("spare", ctypes.c_int * 2),
    ]
    library = ctypes.CDLL(str(tmp_path / "kernel.so"))
    scale = library.scale
    scale.argtypes = [ctypes.POINTER(Job), np.ctypeslib.ndpointer(np.float32, flags="C"), ctypes.c_int]
    scale.restype = ctypes.c_longlong

    def glue(step):
        def negate(p, x):
            y = guarded(p.output_shape, np.float32)
            assert library.scale is scale
            assert scale(Job(x.size, -1, y.ctypes.data_as(floats)), x, step) == 1 << 40
            return y

        return negate

    return glue


@pytest.mark.usefixtures("worker")
def test_a_closure_takes_its_ctypes_library_to_the_worker(c_negate):
    assert check("NEG", f32, isolated(c_negate(1)), cases=10)


def test_a_write_past_the_output_is_found_and_shrunk(c_negate):
    verdict = check("NEG", f32, c_negate(4))
    assert verdict.failures[0].kind == "overrun"
    assert verdict.case.runs[0].inputs[0].size == 1
    assert "wrote past the end of a guarded buffer" in str(verdict)
    assert "by 12 bytes" in str(verdict)


def test_a_write_before_a_buffer_and_an_unwritten_one_both_show(negation):
    def early(p, x):
        ctypes.memset(guarded(8, np.int8).ctypes.data - 3, 0, 1)
        return -x

    with pytest.raises(BackendError, match=r"before the start of a guarded buffer, int8\[8\], by 3 bytes"):
        negation.replay(early)
    assert Case.record(SingleOpModel("NEG", f32[1]), [0]).replay(lambda p, x: guarded(1, np.float32))


def test_guards_that_nothing_would_read_are_refused():
    with pytest.raises(UsageError, match="inside the function"):
        guarded([2, 3], np.int8)
    with pytest.raises(UsageError, match="whole sizes"):
        guarded([-1], np.int8)


@pytest.mark.usefixtures("worker")
def test_the_worker_sees_globals_as_they_are_now(negation, monkeypatch):
    monkeypatch.setitem(globals(), "SIGN", -1)
    assert negation.replay(isolated(signed)) == []


def signed(p, x):
    print("what it prints is no reply")
    return SIGN * x


@pytest.mark.usefixtures("worker")
def test_a_crash_is_shrunk_and_saved(tmp_path):
    @isolated
    def fragile(p, x):
        return -x if x.size < 3 else ctypes.string_at(0)

    verdict = check("NEG", f32, fragile, pin={"rank": 1, "channels": range(1, 7)}, save=tmp_path)
    assert (verdict.failures[0].kind, Case.load(tmp_path).runs[0].inputs[0].size) == ("crash", 3)
    assert "fragile crashes on NEG" in str(verdict)
    with pytest.raises(BackendError, match=r"SIGSEGV|access violation"):
        Case.load(tmp_path).replay(fragile)


@pytest.mark.usefixtures("worker")
def test_a_crash_that_an_earlier_case_caused_says_so():
    calls = []

    def delayed(p, x):
        calls.append(1)
        return -x if len(calls) < 3 else os.abort()

    assert "an earlier case may have" in str(check("NEG", f32, isolated(delayed)))
    assert not calls


@pytest.mark.usefixtures("worker")
def test_a_hang_is_shrunk(monkeypatch):
    def stuck(p, x):
        return -x if x.size < 2 else time.sleep(60)

    monkeypatch.setattr(faults, "_MIN_HANG_TIMEOUT", 0.2)
    verdict = check("NEG", f32, isolated(stuck), pin={"rank": 1, "channels": range(1, 4)}, timeout=0.5)
    assert (verdict.failures[0].kind, verdict.case.runs[0].inputs[0].size) == ("hang", 2)


@pytest.mark.usefixtures("worker")
def test_what_cannot_be_sent_is_named(negation):
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"cannot send .*lock"):
        negation.replay(isolated(lambda p, x: lock and -x))


@pytest.mark.parametrize("is_isolated", [False, True])
def test_a_slip_in_the_glue_reads_as_one(is_isolated):
    def glue(p, x):
        return np.reshape(-x, p.ouput_shape)

    if is_isolated:
        pytest.importorskip("cloudpickle")
    verdict = check("NEG", f32, isolated(glue) if is_isolated else glue)
    assert verdict.failures[0].kind == "exception"
    assert "glue raised AttributeError at test_functions.py:" in str(verdict)
    assert "Did you mean p.output_shape?" in str(verdict)
    assert "disagrees" not in str(verdict)


def test_a_wrong_signature_is_told_the_operands():
    assert "called with p and 2 operands" in str(check("ADD", f32, lambda p, x: x))
