"""Each instruction set: run if this CPU has it, otherwise emulated and compiled."""

import re

import numpy as np
import pytest
from hypothesis import given
from oracle import assert_same, run

from oneop import SingleOpModel, UsageError, f32, i8, i16, u8
from oneop.kernels.jit.codegen.isa import INSTRUCTION_SETS, executable, isa, using
from oneop.kernels.jit.codegen.llvm import machine_for, translate
from oneop.testing.generate.search.registry import recipes

SETS = {each.name: each for each in INSTRUCTION_SETS}
X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(
    ("op", "type"),
    [("CONV_2D", f32), ("CONV_2D", i8), ("CONV_2D", u8), ("FULLY_CONNECTED", f32), ("DEPTHWISE_CONV_2D", i8)],
    ids=str,
)
def test_gives_the_reference_results(name, op, type):
    @given(recipes(op, type))
    def check(recipe):
        expected = run(recipe.model().interpreter, recipe.inputs)
        tolerances = {"exact": 0, "fast": recipe.tolerance} if type is f32 else {"exact": 0}
        for floats, tolerance in tolerances.items():
            with using(SETS[name] if SETS[name] in executable() else SETS[name].emulated()):
                outputs = run(recipe.model(target="jit", floats=floats).interpreter, recipe.inputs)
            assert_same(outputs, expected, tolerance)

    check()


@pytest.mark.parametrize(
    ("name", "triple", "type", "instruction"),
    [
        ("avx512-vnni", X86, i8, r"vpdpbusd.*zmm"),
        ("avx512-vnni", X86, i16, r"vpdpwssd.*zmm|vpmaddwd.*zmm"),
        ("avx512", X86, i8, r"vpmaddwd.*zmm"),
        ("avx512", X86, f32, r"vfmadd.*zmm"),
        ("avx-vnni", X86, i8, r"\{vex\}\s+vpdpbusd.*ymm"),
        ("avx2", X86, i8, r"vpmaddwd.*ymm"),
        ("neon-dot", ARM, i8, r"sdot\s+v"),
        ("neon-dot", ARM, f32, r"fmla\s+v"),
        ("portable", ARM, i8, r"smull|smlal"),
        ("portable", X86, f32, r"mulps"),
    ],
    ids=str,
)
def test_compiles_to_its_own_instructions(name, triple, type, instruction):
    weights = np.random.default_rng(0).normal(size=(40, 3, 3, 7))
    x, w = (type, f32.constant(weights)) if type is f32 else (type.quantized(0.1), i8.symmetric(weights, 0))
    with using(SETS[name].emulated()):
        (task,) = SingleOpModel(
            "CONV_2D", x[1, 6, 6, 7], w, target="jit", floats="fast"
        ).interpreter._main.tasks
    (step,) = task.steps
    step.source.isa = SETS[name]
    assert re.search(instruction, translate(step.source.ir(), machine_for(SETS[name], triple)))


def test_the_environment_can_choose(monkeypatch):
    monkeypatch.setenv("ONEOP_ISA", "portable")
    assert isa().name == "portable"
    monkeypatch.setenv("ONEOP_ISA", "mmx")
    with pytest.raises(UsageError, match=r"'mmx'.*portable"):
        isa()
