import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from bench import convolution, network, recurrent, weights
from boards import needs_gcc

import oneop
from oneop import SingleOpModel, UsageError, bf16, boolean, c64, f32, i4, i8, i32, i64, string, u64
from oneop.testing import Case, export, extract

GCC = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def built(source, folder):
    subprocess.run([*GCC, "-I", folder, source, "-o", folder / "program"], check=True)
    return subprocess.run([folder / "program"], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def vectors(tmp_path):
    def exported(model, *inputs, **how):
        export(model, tmp_path / "v.npz", *inputs, **how)
        with np.load(tmp_path / "v.npz") as file:
            return {name: array.tolist() for name, array in file.items()}

    return exported


@needs_gcc
def test_a_c_convolution_reproduces_the_goldens(tmp_path):
    convolution().export(tmp_path / "conv.h")
    assert built(Path(__file__).with_name("convolve.c"), tmp_path) == "45 of 45, TFL3\n"


@needs_gcc
@pytest.mark.parametrize(
    ("t", "values", "condition"),
    [
        (f32, [0.1, -np.inf, np.nan], "v[0] == 0.1f && v[1] == -INFINITY && isnan(v[2])"),
        (i32, [-(2**31)], "v[0] == INT32_MIN"),
        (i64, [-(2**63), 2**40], "v[0] == INT64_MIN && v[1] >> 40 == 1"),
        (u64, [2**64 - 1], "v[0] == UINT64_MAX"),
        (bf16, [1], "v[0] == 0x3F80"),
        (c64, [1 + 2j], "v[1] == 2"),
        (boolean, [0, 1], "v[1] == 1"),
        (string, ["a"], "v[0] == 1 && v[12] == 'a'"),
        (i8, [], "X_OUTPUT_SIZE == 0"),
    ],
)
def test_every_type_is_exact_in_c(t, values, condition, tmp_path):
    SingleOpModel("RESHAPE", t[len(values)], [-1]).export(tmp_path / "x.h", values)
    (tmp_path / "main.c").write_text(
        f'#include "x.h"\n#define v x_output\nint main(void) {{ return !({condition}); }}'
    )
    assert built(tmp_path / "main.c", tmp_path) == ""


@needs_gcc
def test_names_stay_text_and_headers_can_be_combined(tmp_path):
    name = '*/ #error ??/\n"\\'
    with oneop.temporary_kernels():
        oneop.custom_op(name)(np.negative)
        export(extract(SingleOpModel(name, f32[1]))[0], tmp_path / "1 odd.h")
    export(network(name), tmp_path / "net.h", name="Net")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "1 odd.h"\n#include "net.h"\n'
        'int main(void) { printf("%s %d", MODEL_1_ODD_OP, Net_op3_weights_shape[0]); }'
    )
    assert built(tmp_path / "main.c", tmp_path) == f"{name} 8"


def test_the_derived_numbers_of_a_fully_connected_layer(vectors):
    matrix, out = i8.quantized([0.25, 1.5]).constant([[1, 2], [3, 0]]), i8.quantized(1, -100)
    model = SingleOpModel(
        "FULLY_CONNECTED",
        i8.quantized(0.5, 3)[1, 2],
        matrix,
        i32.constant([1, 3]),
        output=out,
        activation="RELU6",
    )
    expected = {
        "model": list(model.to_bytes()),
        "op": "FULLY_CONNECTED",
        "fused_activation_function": "RELU6",
        "input": [[5, 5]],
        "input_offset": -3,
        "weights": [[4, 8], [2, 0]],
        "bias": [8, 4],
        "accumulators": [[32, 8]],
        "multiplier": [1 << 30, 3 << 29],
        "shift": [-2, 0],
        "rounding": "double",
        "output_offset": -100,
        "activation_min": -100,
        "activation_max": -94,
        "output": [[-96, -94]],
    }
    found = vectors(model, [1, 1], rounding="tflm")
    assert {name: found[name] for name in expected} == expected


def test_the_derived_numbers_of_a_sum_and_a_pool(vectors):
    add = vectors(SingleOpModel("ADD", i8.quantized(1, 2)[1], i8.quantized(0.5)[1], output=i8.quantized(1)))
    names = ["left_shift", "input0_offset", "input0_multiplier", "input0_shift", "input1_shift", "shift"]
    assert [add[name] for name in names] == [20, -2, 1 << 30, 0, -1, -18]
    pool = vectors(SingleOpModel("MAX_POOL_2D", f32[1, 4, 5, 1], filter=3, stride=2))
    assert [pool[f"pad_{side}"] for side in ("top", "bottom", "left", "right")] == [0, 1, 1, 1]


def test_a_whole_model_has_every_operator(vectors):
    found = vectors(network())
    assert (found["input0"], found["output0"]) == (found["op0_input"], found["op3_output"])
    assert found["op3_weights"] == weights(8, 4).values.tolist()


def test_a_case_gives_its_last_run_with_the_state_before_it(vectors, tmp_path):
    Case.record(recurrent(), runs=[[[1]], [[2]]]).save(tmp_path / "case")
    found = vectors(tmp_path / "case")
    assert (found["input0"], found["input4"], found["output"]) == ([[2]], [[1]], [[3]])
    (tmp_path / "case/run1_output0.bin").write_bytes(bytes(4))
    with pytest.raises(UsageError, match="not the ones that oneop computes"):
        vectors(tmp_path / "case")


def test_an_npz_needs_no_pickle(vectors):
    assert vectors(SingleOpModel("RESHAPE", string[1], [1]), ["a"])["output"] == [b"a"]
    assert vectors(SingleOpModel("RESHAPE", bf16[1], [1]), [1.5])["output"] == [1.5]


def test_a_wrong_format_or_name_is_refused(tmp_path):
    with pytest.raises(UsageError, match="c, npz or py"):
        convolution().export(tmp_path / "conv.txt")
    with pytest.raises(UsageError, match="C identifier"):
        convolution().export(tmp_path / "conv.h", name="a-b")


@pytest.mark.skipif(not shutil.which("vela"), reason="ethos-u-vela is not on the PATH")
@pytest.mark.parametrize("index", [0, 1, 3])
def test_vela_places_int8_operators_on_the_npu(index, tmp_path):
    extract(network(), op=index, folder=tmp_path)
    report = subprocess.check_output(["vela", "model.tflite"], cwd=tmp_path, text=True)
    assert "CPU operators = 0 " in report


def test_the_derived_numbers_of_a_softmax(vectors):
    found = vectors(SingleOpModel("SOFTMAX", i8.quantized(0.375)[1, 4], beta=2.0))
    # 0.75 * 2**26 is the multiplier, and 31 is the largest difference that Q5.26 is sure to hold.
    assert [found[name] for name in ("input_multiplier", "input_left_shift", "diff_min")] == [
        3 << 29,
        26,
        -31,
    ]
    assert found["exponentials"][32] == 0 < found["exponentials"][1]
    wide = vectors(SingleOpModel("SOFTMAX", oneop.i16.quantized(2**-12)[1, 4]))
    assert len(wide["exp_lut"]) == len(wide["reciprocal_lut"]) == 513


def test_sub_byte_weights_are_labelled_and_packed(vectors, tmp_path):
    matrix = i4.quantized(1).constant([[1, -2, 3], [-7, 0, 5]])
    model = SingleOpModel("FULLY_CONNECTED", i8.quantized(1)[1, 3], matrix, output=i8.quantized(1))
    found = vectors(model)
    assert [found[f"{name}_type"] for name in ("input", "weights", "output")] == ["INT8", "INT4", "INT8"]
    assert found["weights"] == [[1, -2, 3], [-7, 0, 5]]
    assert np.int8(found["weights_packed"]).tobytes() == b"\xe1\x93\x50"
    model.export(tmp_path / "fc.h")
    assert "FC_WEIGHTS_SIZE 6 /* int4 [2, 3], one to a byte */" in (tmp_path / "fc.h").read_text()
    assert vectors(SingleOpModel("QUANTIZE", f32[2], output=i4.quantized(1)), [1, 2])["output_packed"] == [
        0x21
    ]


@needs_gcc
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-std=c11", "_Alignas(16)"),
        ("-std=c99 -D_MSC_VER", "__declspec(align(16))"),
        ("-std=c99 -D__IAR_SYSTEMS_ICC__", "#pragma data_alignment=16"),
        ("-std=c99 -D__CC_ARM", "aligned(16)"),
    ],
)
def test_other_compilers_are_asked_to_align_the_model(flags, words, tmp_path):
    convolution().export(tmp_path / "conv.h")
    for name in ("math.h", "stdint.h"):
        (tmp_path / name).touch()
    command = ["gcc", "-E", "-P", "-undef", "-I", tmp_path, *flags.split(), tmp_path / "conv.h"]
    assert words in subprocess.check_output(command, text=True).split("conv_model")[0].rpartition(";")[2]
