import ast
import json
import os
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from miscompilers import chain

from oneop import ModelError, SingleOpModel, UsageError, f32
from oneop.testing import Case, check, export, reduce
from oneop.testing.backends.choosing import backend_for
from oneop.testing.backends.origins import origin_of
from oneop.testing.cases import repro_runner
from oneop.testing.cases.evidence import Evidence
from oneop.testing.cases.excerpts import excerpt

ADAPTERS = '''\
import os

import numpy as np
import oneop

SECRET = "hunter2"
QUOTES = """ \\\\ """


class Other:
    def compile(self, model):
        return oneop.Interpreter(model_content=model).run


class Negating:
    def compile(self, model):
        return lambda x: [np.negative(x) + ("FIXED" not in os.environ) * len(QUOTES)]
'''
COMMAND = "import sys, numpy; (1 - numpy.fromfile(sys.argv[2], 'f4')).tofile(sys.argv[3])"


class Offset:
    def __init__(self, by):
        self.by = by

    def compile(self, model):
        return lambda x: [self.by - x]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_script(*arguments, hidden=("oneop", "ai_edge_litert"), **environment):
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({hidden})); del sys.argv[0]; "
    code += "runpy.run_path(sys.argv[0], run_name='__main__')"
    words = [sys.executable, "-c", code, "repro.py", *arguments]
    return subprocess.run(words, capture_output=True, text=True, env=os.environ | environment, check=False)


def failed_on(origin, **fields):
    case = Case.record(chain("NEG"))
    return replace(case, evidence=Evidence("it", "values", origin, {}, 60), **fields)


def test_a_files_backend_goes_into_the_script_and_the_rest_does_not():
    Path("backends.py").write_text(ADAPTERS)
    assert not reduce(chain("NEG"), "backends.py:Negating", save="case")
    export("case", "repro.py")
    Path("backends.py").unlink()
    assert "hunter2" not in Path("repro.py").read_text("utf-8") + Path("case/case.json").read_text()
    result = run_script()
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.count("3.0, expected -0.0") == 2  # as it was found, and as it is now
    assert f"numpy {np.__version__}" in result.stdout
    assert run_script(FIXED="1").returncode == 0
    assert run_script("--save", "model.tflite").returncode == 0
    assert Path("model.tflite").read_bytes() == Case.load("case").content


def test_an_object_is_made_again_with_its_arguments():
    export(check("NEG", f32, Offset(5), cases=1).case, "repro.py")
    result = run_script()
    assert (result.returncode, result.stderr, result.stdout.count("5.0, expected")) == (1, "", 2)


def test_a_command():
    export(failed_on(origin_of(backend_for([sys.executable, "-c", COMMAND]))), "repro.py")
    result = run_script()
    assert (result.returncode, result.stderr, "12 of 12 values differ" in result.stdout) == (1, "", True)


@pytest.mark.parametrize(
    ("values", "bits"),
    [(np.int8([-8, 7, -1]), 4), (np.uint8([15, 0]), 4), (np.array([b"a", b""], object), 0)],
)
def test_a_command_gets_the_bytes_of_a_file(values, bits):
    command, path = repro_runner.Command([sys.executable], [], {"x": bits}, 1), Path("x.bin")
    command.write(path, values)
    assert path.read_bytes() in (b"\x78\x0f", b"\x0f", np.int32([2, 16, 17, 17]).tobytes() + b"a")
    assert command.read(path, values).tolist() == values.tolist()


@pytest.mark.parametrize(("runtime", "package"), [("xnnpack", "ai_edge_litert"), ("tflm", "tflite_micro")])
def test_a_runtime_and_litert_are_asked(runtime, package):
    pytest.importorskip("ai_edge_litert")
    pytest.importorskip(package)
    export(failed_on(origin_of(backend_for(runtime))), "repro.py")
    result = run_script(hidden=["oneop"])
    assert (result.returncode, result.stdout.count("gives the expected values")) == (0, 2)


def test_a_script_without_a_backend_is_no_pass():
    with pytest.warns(UserWarning, match="no backend"):
        export(chain("NEG"), "repro.py")
    assert run_script().returncode == 2
    Path("backends.py").write_text(ADAPTERS.replace("import oneop", ""))
    assert run_script("backends.py:Negating").returncode == 1


@pytest.mark.parametrize(
    "text", ['""" + exit() + """', 'ends in \\"', "coding: utf-7\r\0\x1b\ud800 é", "{x}'"]
)
def test_text_stays_text(text):
    export(failed_on({"delegate": text, "options": {text: text}}, about=text), "repro.py")
    tree = ast.parse(Path("repro.py").read_bytes())
    assert tree.body[0].value.value.startswith(text)
    assert [x.value for x in ast.walk(tree) if isinstance(x, ast.Constant)].count(text) == 3


def test_every_bit_of_a_value_is_kept():
    x = np.float32([[0.1, -0.0, 1e-45, 3.4e38], [np.nan, -np.inf, 1, 2]])
    for values in x[0], x[1], np.tile(x[0], 100):
        case = Case.record(SingleOpModel("NEG", f32[values.shape]), values)
        export(replace(case, evidence=failed_on({"runtime": "litert"}).evidence), "repro.py")
        assert runpy.run_path("repro.py")["RUNS"][0].inputs[0].tobytes() == values.tobytes()


def test_a_users_script_is_not_replaced():
    Path("repro.py").write_text("print(1)")
    with pytest.raises(UsageError, match="overwritten"):
        export(failed_on({"runtime": "litert"}), "repro.py")


def test_evidence_is_saved_but_names_no_other_case():
    case = reduce(chain("NEG"), Offset(1), save="case").case
    loaded = Case.load("case")
    assert loaded.evidence.outputs[0].tolist() == [[1]]
    assert loaded.digest() == replace(case, evidence=None).digest()
    index = json.loads(Path("case/case.json").read_text())
    Path("case/case.json").write_text(json.dumps(index | {"evidence": index["evidence"] | {"origin": 1}}))
    with pytest.raises(ModelError, match="evidence"):
        Case.load("case")
    replace(case, evidence=None).save("case")
    assert not list(Path("case").glob("*wrong*"))


def test_an_excerpt_keeps_what_sets_up_its_names():
    source = (
        "import ctypes, os\nlib = ctypes.CDLL('x')\nlib.f.restype = None\nprint(1)\ndef f(): lib.f()\nf()\n"
    )
    assert excerpt(source, ["f"]) == source.replace("print(1)\n", "").removesuffix("f()\n")
    assert excerpt(source, ["f"], runs_all=True) == source
    assert not excerpt(source, ["g"])
