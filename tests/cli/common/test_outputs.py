"""What no command may do to the user's files, and what reaches the files that it saves."""

import shlex
from pathlib import Path

import numpy as np
import pytest

from oneop import SingleOpModel, f32, i8


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def files(oneop):
    model = SingleOpModel("NEG", f32[2])
    model.save("model.tflite")
    Path("model.h").write_text(f"char m[] = {{{', '.join(map(hex, model.to_bytes()))}}};")
    Path("case.json").write_text('{"ticket": 17}')
    Path("kernel.py").write_text("")
    Path("my kernel.py").write_text("")
    np.savez("x.npz", np.float32([1, 2]))
    oneop("extract", "model.tflite", "--op", 0, "-o", "case")
    Path("case/run1_input0.bin").write_text("mine")
    return everything()


@pytest.mark.parametrize(
    "line",
    [
        "run model.tflite x.npz -o x.npz",
        "run model.tflite 0=x.npz -o case/../x.npz",
        "export model.tflite --format c -o model.tflite",
        "export model.tflite --format c -o case/model.tflite",
        "export model.h -o model.h",
        "export model.tflite -o model.h",
        "export model.tflite x.npz -o x.npz",
        "export case --format c -o case/case.json",
        "optimize model.h -o model.h",
        "optimize model.tflite x.npz -o x.npz",
        "diff model.tflite --against 'python kernel.py' --html kernel.py",
        "diff model.tflite --against kernel.py:negate --html kernel.py",
        "diff model.tflite --against 'python \"my kernel.py\"' --html 'my kernel.py'",
        "extract model.tflite --op 0 -o .",
        "extract model.tflite --op 0 --runs 2 -o case",
        "extract case/model.tflite --op 0 -o case",
    ],
)
def test_nothing_is_lost(oneop, files, line):
    outcome = oneop(*shlex.split(line))
    assert (outcome.status, "overwrit" in outcome.err) == (2, True)
    assert everything() == files


@pytest.mark.parametrize(
    "line", ["export case -o case/golden.h", "extract model.tflite --op 0 -o case", "run model.h -o y.npy"]
)
def test_an_earlier_output_is_replaced(oneop, files, line):
    assert oneop(*line.split()).status == oneop(*line.split()).status == 0
    assert files.items() <= everything().items()


def test_print_options_change_no_saved_file(oneop):
    SingleOpModel("DEQUANTIZE", i8.quantized(0.123456789)[40]).save("модель.tflite")
    lines = ["run модель.tflite -o y.json", "extract модель.tflite --all -o cases", "export cases -o board"]
    saved = []
    for options in {}, {"legacy": "1.13", "precision": 2, "threshold": 3}:
        with np.printoptions(**options):
            for line in (*lines, "export cases/000_dequantize -o golden.h"):
                assert oneop(*line.split()).status == 0
        saved.append(everything())
    assert saved[0] == saved[1]
    assert "модель.tflite" in Path("golden.h").read_text("utf-8")
