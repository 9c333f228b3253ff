import importlib.util
import os
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from bench import command, needs, recurrent

from oneop import (
    GraphBuilder,
    SingleOpModel,
    UsageError,
    boolean,
    custom_op,
    f16,
    f32,
    i2,
    i8,
    i32,
    string,
    temporary_kernels,
)
from oneop.testing import Case, Delegate, diff
from oneop.testing.backends.backend import BackendError, DeclinedError, LoadError
from oneop.testing.backends.choosing import backend_for
from oneop.testing.backends.native import NativeBackend

ABORTED = "crashed with status 0xC0000409" if os.name == "nt" else r"signal 6 \(SIGABRT\)"
ONE = [np.ones((1, 1), np.float32)]
# An external delegate whose Prepare does what DO says.
DELEGATE = """
#include <stdlib.h>
#include <unistd.h>
static int prepare(void *context, void *delegate) { DO; return 0; }
static struct { void *data; int (*prepare)(void *, void *); void *rest[8]; } delegate = {0, prepare, {0}};
void *tflite_plugin_create_delegate(char **keys, char **values, size_t n, void *log) { return &delegate; }
void tflite_plugin_destroy_delegate(void *delegate) {}
"""


@pytest.fixture
def copy():
    return SingleOpModel("RESHAPE", i8[4], [2, 2])


def test_a_command_gets_files_and_writes_the_outputs(copy, tmp_path):
    words = command(tmp_path, "assert open(model, 'rb').read()[4:8] == b'TFL3'\nx.tofile(out)")
    assert Case.record(copy).replay(words) == []
    assert Case.record(copy).replay(shlex.join(words)) == []


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("print('last words', flush=True); os.abort()", BackendError, rf"{ABORTED}: last words"),
        ("sys.exit(3)", BackendError, "exited with status 3"),
        ("sys.exit(77)", DeclinedError, "does not take it"),
        ("pass", BackendError, "no usable output"),
        ("x[:3].tofile(out)", BackendError, "has 3 bytes"),
    ],
)
def test_a_command_that_fails_is_named(copy, tmp_path, body, error, message):
    with pytest.raises(error, match=message):
        Case.record(copy).replay(command(tmp_path, body))


def test_a_command_that_hangs_is_stopped(copy, tmp_path):
    report = diff(copy, command(tmp_path, "import time; time.sleep(60)"), timeout=0.1)
    assert (report.status, report.operators[0].note[-18:]) == ("incomplete", "no answer in 0.1 s")


@pytest.mark.parametrize("name", ["tflite", "", "'unclosed"])
def test_an_unknown_name_is_refused(copy, name):
    with pytest.raises(UsageError, match=r"it is none of litert, |quotation"):
        diff(copy, name)


def test_a_missing_runtime_says_what_to_install(copy, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="pip install tflite-micro"):
        diff(copy, "tflm")


@needs("litert")
def test_a_session_keeps_its_state_when_the_process_dies():
    with NativeBackend("litert") as backend:
        session = backend.open(recurrent().to_bytes())
        assert session(ONE, ())[0].item() == 1
        backend.worker.process().popen.kill()
        with pytest.raises(
            BackendError, match="exited with status 1" if os.name == "nt" else "killed by signal 9"
        ):
            session(ONE, ())
        assert session(ONE, ())[0].item() == 2


@needs("tflm")
def test_a_runtime_declines_an_operator_that_it_lacks():
    with pytest.raises(LoadError, match="tflm does not take it"):
        SingleOpModel("TILE", f32[1], [2], target="tflm")([1])
    with pytest.raises(DeclinedError, match="depends on values"):
        SingleOpModel("SLICE", f32[2], i32[1], i32[1], target="tflm")([1, 2], [0], [2])


@needs("litert")
@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
@pytest.mark.parametrize(
    ("action", "timeout", "status", "note"),
    [
        ("", 60, "skipped", "left every operator to LiteRT"),
        ("abort()", 60, "failed", "0xC0000409" if os.name == "nt" else "killed by signal 6"),
        ("sleep(60)", 0.3, "failed", "no answer in 0.3 s"),
    ],
)
def test_a_delegate_that_takes_nothing_aborts_or_hangs(copy, tmp_path, action, timeout, status, note):
    library = tmp_path / "delegate.so"
    compiler = ["gcc", "-shared", "-fPIC", f"-DDO={action}", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=DELEGATE, text=True, check=True)
    report = diff(copy, library, timeout=timeout)
    assert (report.status, report.operators[0].status) == ("incomplete", status)
    assert note in report.operators[0].note


@needs("litert")
def test_a_delegate_that_does_not_load_is_an_error(copy, tmp_path):
    with pytest.raises(UsageError, match=r"cannot load none\.so"):
        diff(copy, Delegate(tmp_path / "none.so"))


@needs("tflm")
def test_a_type_that_is_refused_at_invoke_is_declined_with_only_its_own_log():
    messages = []
    for _ in range(2):
        with pytest.raises(DeclinedError, match="only supports") as refusal:
            SingleOpModel("DIV", f16[1], f16[1], target="tflm")([1], [2])
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"C:\tools\run.exe --fast", [r"C:\tools\run.exe", "--fast"]),
        (r'"C:\My Tools\run.exe" out\new', [r"C:\My Tools\run.exe", r"out\new"]),
        (r"python .\board\run.py #1", ["python", r".\board\run.py", "#1"]),
        (r'"\\server\share\run.exe"', [r"\\server\share\run.exe"]),
    ],
)
def test_a_windows_path_keeps_its_backslashes(text, words, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    assert backend_for(text, "litert").name == shlex.join(words)


def with_an_operator_that_only_reference_kernels_have():
    graph = GraphBuilder()
    graph.output(graph.op("NEG", graph.op("REVERSE_SEQUENCE", graph.op("ABS", f32[1, 2]), [2], seq_dim=1)))
    return graph.to_bytes()


@pytest.mark.parametrize("name", [pytest.param("xnnpack", marks=needs("xnnpack")), "mine"])
def test_what_a_fallback_ran_is_listed_or_declined(name):
    x = [np.float32([[1, -2]])]
    with temporary_kernels():
        custom_op("ABS", [f32], target="mine")(lambda x: abs(x))
        custom_op("NEG", [f32], target="mine")(lambda x: -x)
        with backend_for(name) as backend:
            session = backend.open(with_an_operator_that_only_reference_kernels_have())
            assert (session(x)[0].tolist(), session.fallback) == ([[-2, -1]], {1})
            with pytest.raises(DeclinedError):
                backend.open(SingleOpModel("REVERSE_SEQUENCE", f32[1, 2], [2], seq_dim=1).to_bytes())(x)


@needs("litert")
def test_the_limits_of_a_python_wrapper_are_no_failures():
    with backend_for("litert") as backend:
        assert backend.open(SingleOpModel("WHERE", boolean[2]).to_bytes())([np.zeros(2, bool)])[0].shape == (
            0,
            1,
        )
        text = SingleOpModel("RESHAPE", string[()], [1])
        assert backend.open(text.to_bytes())(text.encode("one"))[0].tolist() == [b"one"]
        with pytest.raises(DeclinedError, match="Python wrapper"):
            backend.open(SingleOpModel("RESHAPE", i2[4], [4]).to_bytes())([np.zeros(4, np.int8)])
        tall = SingleOpModel(
            "CONV_2D", f32[1, None, 1, 1], np.ones((1, 3, 1, 1), np.float32), [0.0], padding="VALID"
        )
        assert backend.open(tall.to_bytes())([np.ones((1, 3, 1, 1), np.float32)])[0].item() == 3


@needs("litert")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_its_own_worker_and_the_state_so_far():
    with NativeBackend("litert") as backend:
        session = backend.open(recurrent().to_bytes())
        session(ONE)
        if not (child := os.fork()):
            try:
                os._exit(int(session(ONE)[0].item()))
            finally:
                os._exit(0)
        assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), session(ONE)[0].item()) == (2, 2)


def test_a_command_learns_the_shapes_of_its_inputs(tmp_path):
    words = command(tmp_path, "print(os.environ['ONEOP_INPUT_SHAPES']); sys.exit(77)")
    with pytest.raises(DeclinedError, match=r"\[\[2, 3\]\]"):
        backend_for(words).open(SingleOpModel("NEG", f32[None, None]).to_bytes())(
            [np.ones((2, 3), np.float32)]
        )
