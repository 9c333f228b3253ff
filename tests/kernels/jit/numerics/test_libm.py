import numpy as np
import pytest
from all_floats import FUNCTIONS, mismatches

from oneop.kernels.jit.codegen.language import Memory, spans
from oneop.kernels.jit.numerics.libm import call_c
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.numerics.libm import c_function, prototype


def _call_on_all(work, name, width, operands, out):
    for start, lanes in spans(out.shape[0], width):
        (out + start).store(call_c(name, *((x + start).load(lanes) for x in operands)))
    (out + 0).store(call_c(name, *((x + 0).load() for x in operands)))


@pytest.mark.parametrize(("name", "width"), [("expf", 16), ("tanhf", 3), ("powf", 8), ("log", 4)])
def test_generated_code_calls_the_same_library_as_numpy(name, width):
    dtype, count = prototype(name)
    operands = np.random.default_rng(0).uniform(0, 5, (count, 1001)).astype(dtype)
    out = np.zeros(1001, dtype)
    Native(_call_on_all, name, width, [Memory(x) for x in operands], Memory(out), items=1, cost=1)()
    np.testing.assert_array_equal(out, c_function(name)(*operands))


@pytest.mark.parametrize("width", [2, 13, 80])
@pytest.mark.parametrize("name", ["expf", "tanhf"])
def test_vectors_have_the_bits_of_the_library(name, width):
    x = np.random.default_rng(0).uniform(-10.5, 9.5, 200_001).astype(np.float32)
    x *= abs(x)
    x[1:10] = [0, -0.0, np.inf, -np.inf, np.nan, 3e38, -3e38, 32.564632, -63.09946]
    out = np.zeros_like(x)
    Native(_call_on_all, name, width, [Memory(x)], Memory(out), items=1, cost=1)()
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(out, c_function(name)(x))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_sample_of_all_floats_agrees_with_the_reference_target(name):
    assert mismatches(name, every=8191) == []
