import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest
from bench import needs
from numpy.lib.stride_tricks import sliding_window_view

import oneop
from oneop import UsageError, f32, i8
from oneop.testing import Case, check


def conv(p, x, weights, bias, fault=None):
    """A user's int8 convolution."""
    if p.groups > 1:
        raise NotImplementedError("groups")
    pads = [(0, 0), (p.pad_top, p.pad_bottom), (p.pad_left, p.pad_right), (0, 0)]
    x = np.pad(x.astype(np.int64), pads, constant_values=0 if fault == "padding" else p.input_zero_point)
    reach = (p.filter_height - 1) * p.dilation_h_factor + 1, (p.filter_width - 1) * p.dilation_w_factor + 1
    windows = sliding_window_view(x + p.input_offset, reach, (1, 2))[:, :: p.stride_h, :: p.stride_w]
    windows = windows[..., :: p.dilation_h_factor, :: p.dilation_w_factor]
    sums = np.einsum("nyxcij,oijc->nyxo", windows, weights) + bias
    left, right = np.maximum(p.shift, 0).astype(np.int64), np.maximum(-p.shift, 0).astype(np.int64)
    high = ((sums << left) * p.multiplier + (1 << 30)) >> 31
    is_away = (high < 0) & (right > 0) & (fault != "ties")
    codes = ((high + (1 << right >> 1) - is_away) >> right) + p.output_offset
    return codes.astype(np.int8) if fault == "clamp" else np.clip(codes, p.activation_min, p.activation_max)


def test_a_right_kernel_passes():
    verdict = check("CONV_2D", i8, conv, cases=60)
    assert verdict, verdict
    assert (verdict.case, verdict.compared) == (None, 60)


@pytest.mark.parametrize("fault", ["ties", "padding", "clamp"])
def test_a_planted_fault_is_found_and_shrunk(fault, tmp_path):
    faulty = partial(conv, fault=fault)
    verdict = check("CONV_2D", i8, faulty, save=tmp_path)
    assert not verdict
    assert "disagrees on CONV_2D" in repr(verdict)
    case = Case.load(tmp_path)
    assert (bool(case.replay(faulty)), case.replay(conv)) == (True, [])
    tensors = oneop.load(case.content).subgraphs[0].tensors
    assert max(np.prod(tensor.shape) for tensor in tensors) <= (3 if fault == "padding" else 1)


def test_an_exception_is_a_finding():
    def fragile(p, a, b):
        assert a.size < 3, "too long"
        return np.clip(a + b, p.activation_min, p.activation_max)

    verdict = check("ADD", f32, fragile)
    assert "too long" in repr(verdict)
    assert verdict.case.runs[0].inputs[0].size <= 4


def test_a_registered_kernel_is_checked_under_its_own_target():
    with oneop.temporary_kernels():
        oneop.custom_op("RESHAPE", [f32], target="mine")(lambda x, *_: x)
        oneop.custom_op("EXPAND_DIMS", [f32], target="mine")(np.expand_dims)
        assert check("EXPAND_DIMS", f32, "mine", cases=10)
        assert not check("RESHAPE", f32, "mine")
        with pytest.raises(UsageError, match="no kernel of the target mine"):
            check("RESHAPE", i8, "mine", cases=2)
        oneop.custom_op("RESHAPE", [f32])(lambda x, *_: x.reshape(-1))
        with pytest.raises(oneop.Error, match="its own target"):
            check("RESHAPE", f32, "mine")


@needs("tflm")
def test_a_runtime_is_checked_against_the_chosen_rounding():
    def is_plain(p):
        return p.weights_scale.size == 1

    assert not check("FULLY_CONNECTED", i8, "tflm", where=is_plain, rounding="float32")
    assert check("FULLY_CONNECTED", i8, "tflm", where=is_plain, rounding="tflm", cases=30)


@needs("tflm")
def test_a_shape_that_depends_on_values_is_written_into_the_file():
    assert check("SLICE", i8, "tflm", cases=20)


def test_a_search_that_compares_nothing_does_not_pass():
    with pytest.raises(UsageError, match="no model of ADD was compared"):
        check("ADD", f32, "reference", where=lambda p: False, cases=2)
    with pytest.raises(UsageError, match="no generator"):
        check("CONV_2D", oneop.string, conv)


def test_a_sweep_runs_in_other_processes():
    sweep = partial(check, "ADD", i8, "reference", cases=3)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(sweep, seed=1).result().compared == 3
    failed = check("CONV_2D", i8, partial(conv, fault="clamp"))
    assert repr(pickle.loads(pickle.dumps(failed))) == repr(failed)
