import os
import re
import subprocess
import sys
from pathlib import Path

from bench import needs

import oneop
from oneop.testing import Case, plugin, replay
from oneop.testing.plugin_hooks import TargetHooks
from oneop.testing.plugin_saving import SavingHooks

ENVIRONMENT = os.environ | {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONPATH": os.pathsep.join([str(Path(oneop.__file__).parents[1]), *map(os.path.abspath, sys.path)]),
}
USERS_TESTS = """
import pytest
from oneop import SingleOpModel, f32, i8, near
from oneop.testing import has_shape

q = i8.quantized(0.5)
ADD = SingleOpModel("ADD", q[2], q[2], output=q)

@pytest.mark.parametrize("x", [1, 2], ids=["a/b", "a_b"])
def test_add(x):
    assert ADD([x, 2], [1, 1]) == [x + 1, 3]

def test_tile():
    assert SingleOpModel("TILE", f32[1], [2])([1]) == [1, 1]

def test_state():
    rnn = SingleOpModel("RNN", f32[1, 1], [[1.0]], [[1.0]], [0.0], f32[1, 1].variable(), activation="NONE")
    assert [rnn([1]), rnn([1])] == [[1], [2]]

def test_unrelated():
    assert [1] == [1]

def test_wrong():
    assert ADD([1, 2], [1, 1]) == near([2, 4])

def test_wrong_reversed():
    assert [4, 9] == ADD([1, 2], [1, 1]).raw

def test_wrong_second_output():
    assert SingleOpModel("SPLIT", 0, f32[2], num_splits=2)([1, 2]) == ([1], [3])

def test_wrong_habit():
    assert (ADD([1, 2], [1, 1]) == [2, 3]).all()

def test_wrong_shape():
    assert has_shape(3) == ADD([1, 2], [1, 1])
"""


def run_pytest(folder, *arguments, source=USERS_TESTS):
    (folder / "test_user.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-p", "oneop.testing.plugin", "-v", *arguments]
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_it_loads_nothing_heavy(tmp_path):
    source = (
        "import sys\ndef test_light(): assert not {'numpy', 'flatbuffers', 'hypothesis'} & set(sys.modules)"
    )
    assert "1 passed" in run_pytest(tmp_path, source=source)


def test_a_failure_shows_indices_real_values_codes_and_steps(tmp_path):
    report = run_pytest(tmp_path, "-k", "wrong")
    assert "at [1]: 3.0 (code 6), expected 4.0 (code 8), steps -2" in report
    assert "at [1]: 3.0 (code 6), expected 4.5 (code 9), steps -3" in report
    assert "shape [2], expected [3]" in report
    assert "output 1: at [0]: 2.0, expected 3.0" in report
    assert "is already one bool" in report


@needs("litert")
@needs("tflm")
def test_tests_are_rerun_on_each_target(tmp_path):
    report = run_pytest(tmp_path, "--oneop-target=reference,litert,tflm", "-k", "not wrong")
    outcomes = [
        "add[tflm-a/b] PASSED",
        "tile[litert] PASSED",
        "tile[tflm] SKIPPED",
        "unrelated[litert] SKIPPED",
    ]
    assert [outcome for outcome in outcomes if outcome not in report] == []
    assert "11 passed, 4 skipped" in report


def test_every_invoke_is_saved_with_the_runs_that_made_its_state(tmp_path):
    run_pytest(tmp_path, "--oneop-save", "cases", "-k", "not wrong")
    outcomes = replay(tmp_path / "cases")
    assert [outcome.status for outcome in outcomes] == ["equal"] * 5
    assert [len(Case.load(outcome.folder).runs) for outcome in outcomes] == [1, 1, 1, 2, 1]


def test_an_unknown_target_is_refused(tmp_path):
    assert "--oneop-target: target is one of" in run_pytest(tmp_path, "--oneop-target=gpu")


def test_it_loads_no_other_module_of_ours(tmp_path):
    ours = "{name for name in sys.modules if name.startswith('oneop.')}"
    light = {"oneop._lazy", "oneop.testing", "oneop.testing.plugin"}
    source = f"import sys\ndef test_light(): assert {ours} == {light}"
    assert "1 passed" in run_pytest(tmp_path, source=source)


def test_no_hook_has_a_form_that_pluggy_1_0_lacks():
    hooks = [*vars(plugin).values(), *vars(TargetHooks).values(), *vars(SavingHooks).values()]
    options = [hook.pytest_impl for hook in hooks if hasattr(hook, "pytest_impl")]
    assert options
    assert not any(option.get("wrapper") for option in options)


DECLINED_EVERYWHERE = """
import unittest, pytest, oneop

def tile():
    return oneop.SingleOpModel("TILE", oneop.f32[1], [2])([1.0])

@pytest.fixture(scope="module")
def wide(): return tile()
def test_wide_fixture(wide): pass

@pytest.fixture
def narrow(): return tile()
def test_fixture(narrow): pass

def test_missing_type():
    oneop.SingleOpModel("MIRROR_PAD", oneop.i32[2], [[1, 1]])([1, 2])

class Method(unittest.TestCase):
    def test_method(self): tile()
    def test_real_failure(self): self.fail()

class SetUp(unittest.TestCase):
    def setUp(self): tile()
    def test_method(self): pass

class SetUpClass(unittest.TestCase):
    @classmethod
    def setUpClass(cls): tile()
    def test_method(self): pass
"""


@needs("tflm")
def test_a_declined_model_is_a_skip_wherever_it_runs(tmp_path):
    assert "1 failed, 6 skipped" in run_pytest(tmp_path, "--oneop-target=tflm", source=DECLINED_EVERYWHERE)


# Each test's name ends in its outcomes on reference, mine, tflm and Npu: passed, skipped or failed.
CREDIT = """
import os, unittest, numpy as np, pytest, oneop
from hypothesis import given, settings, strategies
from oneop import GraphBuilder, InvokeError, PrepareError, SingleOpModel, f32

oneop.custom_op("NEG", [f32], target="mine")(np.negative)
NEG = SingleOpModel("NEG", f32[1])

def top(): return SingleOpModel("TOPK_V2", f32[2], 1)

def test_call_pppp(): assert NEG([1]) == -1
def test_wrong_ffff(): assert NEG([1]) == 1
def test_fallback_pspp(): assert SingleOpModel("ABS", f32[1])([-1]) == 1
def test_interpreter_ppss(): assert NEG.interpreter.run([1])[0] == -1
def test_in_place_psss(): assert SingleOpModel("ADD", f32[1], f32[1], in_place=0)([1], [2]) == 3
def test_named_target_psps(): assert SingleOpModel("NEG", f32[1], target="tflm")([1]) == -1
def test_named_target_declines_ffff(): SingleOpModel("TOPK_V2", f32[2], 1, target="tflm")([1, 2])
def test_own_interpreter_psss(): oneop.Interpreter(model_content=NEG.to_bytes()).run([1])
def test_unrelated_psss(): pass

def test_builder_refuses_psss():
    with pytest.raises(PrepareError): SingleOpModel("ADD", f32[2], f32[3])

def test_raises_ffsf():
    with pytest.raises(InvokeError): top()([1, 2])

def test_refusal_of_a_missing_operator_ffsf():
    with pytest.raises(PrepareError): top().prepare()

def test_swallowed_pssp():
    try: top()([1, 2])
    except BaseException: pass

def test_graph_pspp():
    graph = GraphBuilder()
    graph.output(graph.op("NEG", graph.op("ABS", f32[1])))
    assert graph([1]) == -1

@pytest.fixture(scope="module")
def y(): return NEG([1])
def test_wide_fixture_psss(y): assert y == -1
def test_wide_fixture_again_psss(y): assert NEG(y) == 1

class TestHypothesis:
    @settings(max_examples=2, database=None)
    @given(strategies.integers(0, 9))
    def test_method_pppp(self, k): assert NEG([k]) == -k

class Base(unittest.TestCase):
    @classmethod
    def setUpClass(cls): cls.y = NEG([1])
    def test_class_set_up_pppp(self): self.assertEqual(self.y, [-1])

class Derived(Base):
    def test_unittest_raises_ffsf(self): self.assertRaises(InvokeError, top(), [1, 2])
"""
NPU = """
import oneop
class Npu:
    def compile(self, model): return oneop.Interpreter(model_content=model, target="reference").run
"""


@needs("tflm")
def test_a_test_passes_only_on_a_target_that_ran_its_models(tmp_path):
    (tmp_path / "npu.py").write_text(NPU)
    (tmp_path / "taken").write_text("a file, so no case can be saved")
    targets = "--oneop-target=reference,mine,tflm,npu.py:Npu"
    report = run_pytest(tmp_path, targets, "--oneop-save=taken", "--tb=no", source=CREDIT)
    outcomes = {}
    for name, outcome in re.findall(r"^test_user.py::(\S+?)\[\S+ (\w)", report, re.MULTILINE):
        outcomes[name] = outcomes.get(name, "") + outcome.lower()
    assert len(outcomes) == CREDIT.count("def test_") + 1  # one is inherited
    assert outcomes == {name: name[-4:] for name in outcomes}
    assert "--oneop-save lost a case" in report


def test_a_crash_is_not_the_error_that_a_test_expects(tmp_path):
    (tmp_path / "npu.py").write_text("import os\nclass Npu:\n    def compile(self, model): os.abort()")
    source = (
        "import pytest, oneop\ndef test_it():\n"
        "    with pytest.raises(oneop.InvokeError): oneop.SingleOpModel('NEG', oneop.f32[1])([1])"
    )
    assert "1 failed" in run_pytest(tmp_path, "--oneop-target=npu.py:Npu", source=source)
