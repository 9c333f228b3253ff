from pathlib import Path

import numpy as np
import pytest
from bench import needs
from oracle import IS_FOLLOWED_BUILD

import oneop
from oneop import SingleOpModel, f32, i8, i16, i32
from oneop.testing import diff
from oneop.testing.comparing.known_faults import KNOWN_FAULTS, known_faults, with_listing
from oneop.testing.generate.search import cases
from oneop.testing.generate.search.registry import generated_forms
from oneop.testing.reducing.recipes import Recipes

WEIGHTS = np.random.default_rng(0).normal(size=(2, 8, 5))
CODES = i8.quantized(1, 0)


def test_the_manual_lists_them():
    page = (Path(oneop.__file__).parent / "docs" / "oddities.md").read_text(encoding="utf-8")
    assert "### Faults of tflite-micro" in page
    assert page == with_listing(page), "run: python -m oneop.testing.comparing.known_faults docs/oddities.md"


def live(runtime, words, op, *operands, inputs=(), **options):
    return pytest.param(
        runtime, words, op, operands, options, inputs, marks=needs(runtime), id=f"{runtime}-{op}"
    )


@pytest.mark.skipif(not IS_FOLLOWED_BUILD, reason="other builds have other faults")
@pytest.mark.parametrize(
    ("runtime", "words", "op", "operands", "options", "inputs"),
    [
        live(
            "litert", "each channel", "BATCH_MATMUL", CODES[2, 3, 8], i8.symmetric(WEIGHTS, 2), output=CODES
        ),
        live("litert", "under half a step", "DIV", CODES[1], CODES[1], output=CODES, inputs=([5], [71])),
        live("litert", "undefined cast", "QUANTIZE", f32[1], output=CODES, inputs=([np.inf],)),
        live("litert", "last channel", "LOCAL_RESPONSE_NORMALIZATION", f32[1, 1, 1, 8], radius=1, alpha=1),
        live("litert", "aborts", "LESS", CODES[2], CODES[2]),
        live("xnnpack", "dynamic-range", "FULLY_CONNECTED", f32[1, 5], i8.symmetric(WEIGHTS[0])),
        live("xnnpack", "rank above 6", "FULLY_CONNECTED", f32[(1,) * 7], f32[1, 1].constant([[1]])),
        live("xnnpack", "0 for NaN", "EXP", f32[1], inputs=([np.nan],)),
        live("tflm", "first channel's", "DEQUANTIZE", i8.quantized([1, 2], [0, 3], 0)[2]),
        live("tflm", "fused activation", "ADD", i32[1], i32[1], activation="RELU", inputs=([-1], [-1])),
        live("tflm", "the code 0", "PAD", i16.quantized(1, 9)[2], [[1, 1]]),
    ],
)
def test_diff_names_a_fault_that_the_runtime_still_has(runtime, words, op, operands, options, inputs):
    report = diff(SingleOpModel(op, *operands, **options), runtime, *inputs)
    assert report.status != "equal"
    assert any("This is known of" in line and words in line for line in report.summary())


def test_a_large_error_is_not_put_down_to_dynamic_range():
    recipe = next(cases("FULLY_CONNECTED", f32, count=1, pin={"weights": i8}))
    trace = Recipes().record(recipe).trace
    assert list(known_faults("xnnpack", trace, trace.graph.tasks[0], gap=1e-3))
    assert not list(known_faults("xnnpack", trace, trace.graph.tasks[0], gap=10))
    assert not list(known_faults("mine", trace, trace.graph.tasks[0], gap=1e-3))


def test_none_fits_a_case_that_litert_gets_right():
    """The search avoids LiteRT's faults, so an entry that fits one of its cases is too wide."""
    ops = {op for _, faults in KNOWN_FAULTS.values() for fault in faults for op in fault.ops}
    for form in (form for form in generated_forms() if form[0] in ops):
        for recipe in cases(*form, count=1):
            trace = Recipes().record(recipe).trace
            assert not list(known_faults("litert", trace, trace.graph.tasks[0], gap=1)), form
            for other in ("xnnpack", "tflm"):  # their tests must at least not raise
                list(known_faults(other, trace, trace.graph.tasks[0]))
