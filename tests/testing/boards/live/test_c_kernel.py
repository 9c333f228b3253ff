import json
import shutil

import numpy as np
import pytest
from bench import recurrent
from boards import manuals_kernel, needs_gcc, needs_m55
from c_kernels import relu

from oneop import Error, GraphBuilder, SingleOpModel, UsageError, f32, i8
from oneop.cli.main import main
from oneop.testing import Case, CKernel, check, diff, export, generate_cases, replay
from oneop.testing.backends.backend import BackendError, DeclinedError
from oneop.testing.backends.choosing import backend_for
from oneop.testing.boards.live.building import _has_sanitizers

pytestmark = needs_gcc
# One build has every fault, and the input's length chooses among them.
FAULTS = {
    2: ("y[n] = 0;", "overrun", "wrote outside output: at offset 8 of 8 bytes"),
    3: ("y[-1] = 0;", "overrun", "wrote outside output: at offset -"),
    4: ("((float *)x)[1] = 7;", "clobber", "changed input: at offset 6 of 16 bytes"),
    5: ("((char *)oneop_scratch(5))[5] = 0;", "overrun", "scratch"),
    6: ("*(volatile int *)16 = 1;", "crash", "crash|hard fault"),
    7: ('for (;;) puts("~ still here }");', "hang", "gave no answer"),
    8: ("return -3;", "error", "returned -3"),
    9: ("exit(0);", "crash", "exited with status 0"),
    10: ("for (int i = 0; i <= n; i++) y[i] = x[i];", "over", "outside"),
    14: ("oneop_scratch((size_t)(int16_t)(3000 * n));", "error", "negative size: -23,536 bytes"),
    15: ("*(volatile char *)oneop_scratch((size_t)-1) = 1;", "error", "negative size: -1 bytes"),
}
ON_THE_HOST = {11: ("y[0] += 0 * ((volatile float *)x)[n];", "overread", "read outside input: at offset 44")}
LOCKUP = '*(volatile uint32_t *)0xe000ed08 = 0x3ff00000; __asm__ volatile("dsb\\n udf 0");'
ON_A_CORE = {
    11: ("__builtin_trap();", "crash", "hard fault: an undefined instruction"),
    12: (LOCKUP, "crash", "locked the processor up"),
    13: ("volatile char big[n << 18]; for (int i = n << 18; i--;) big[i] = 1;", "crash", "hard fault"),
}


def answer(backend, size):
    case = Case.record(SingleOpModel("RELU", f32[size]), -np.ones(size))
    return backend.open(case.content)(*case.runs[0])[0].tolist()


@pytest.mark.parametrize(
    "core", [None, *(pytest.param(x, marks=needs_m55) for x in ("cortex-m55", "cortex-m4"))]
)
def test_each_fault_is_named_and_the_next_case_runs(core, tmp_path):
    faults = FAULTS | (ON_A_CORE if core else ON_THE_HOST if _has_sanitizers(("cc",)) else {})
    source = relu(
        tmp_path, "".join(f"if (n == {size}) {{ {code} }}\n" for size, (code, *_) in faults.items())
    )
    with backend_for(CKernel(source, core=core)) as backend:
        for size, (_, kind, text) in faults.items():
            assert answer(backend, 1) == [0]
            backend.timeout = 0.2 if kind == "hang" else 60
            with pytest.raises(BackendError, match=text) as caught:
                answer(backend, size)
            backend.timeout = 60
            assert caught.value.kind.startswith(kind)
            assert size != 11 or ("pc=0x" if core else "in oneop_kernel") in " ".join(caught.value.details)
        built = {"cortex-m55": "Helium, FPU", "cortex-m4": "v7, DSP, FPU", None: "was built for"}[core]
        assert built in backend.remarks()[0]


@needs_m55
def test_a_build_without_helium_says_so(tmp_path):
    verdict = check(
        "RELU", f32, CKernel(relu(tmp_path), core="cortex-m55", cflags="-mcpu=cortex-m55+nomve"), cases=3
    )
    assert verdict
    assert "no Helium" in str(verdict)


def test_a_wrong_value_is_shrunk_and_replays(tmp_path, capsys):
    source = relu(tmp_path, "if (n > 4) y[4] += 1;")
    arguments = [
        "check",
        "RELU",
        "--type",
        "float32",
        "--against",
        str(source),
        "-o",
        str(tmp_path / "found"),
    ]
    assert main([*arguments, "--json"]) == 1
    assert "was built for" in json.dumps(json.loads(capsys.readouterr().out))
    assert Case.load(tmp_path / "found").runs[0].inputs[0].shape == (5,)
    assert [x.status for x in replay(tmp_path / "found", on=source)] == ["differs"]
    assert main(["replay", str(tmp_path / "found"), "--against", str(source)]) == 1
    assert main(["diff", str(tmp_path / "found/model.tflite"), "--against", str(source), "-DX=1"]) == 1


def test_the_manuals_kernel_passes_beside_an_old_export_and_with_a_main(tmp_path):
    generate_cases("ADD", i8, tmp_path / "cases", cases=1, max_bytes=500)
    export(tmp_path / "cases", tmp_path)  # its headers are for another operator
    ready = "static int is_ready;\n" + manuals_kernel("if (!is_ready) return 1;")
    (tmp_path / "kernel.c").write_text(ready + "int main(void) { is_ready = 1; return oneop_run(0, 0); }\n")
    verdict = check("FULLY_CONNECTED", i8, tmp_path / "kernel.c", rounding="tflm", cases=30, max_bytes=4000)
    assert (bool(verdict), verdict.compared) == (True, 30)
    assert "4,000 bytes" in str(verdict)


def test_more_sources_includes_and_defines(tmp_path):
    library = tmp_path / "my library"
    library.mkdir()
    (library / "bias.h").write_text("float bias(void);\n")
    (library / "bias.c").write_text("float bias(void) { return BIAS; }\nint main(void) { return 1; }\n")
    source = relu(tmp_path, "y[0] += bias();")
    source.write_text(f'#include "bias.h"\n{source.read_text()}int main(void) {{ return 3; }}\n')
    with backend_for(CKernel(source, sources=library, include=[library], defines={"BIAS": 2})) as backend:
        assert answer(backend, 2) == [2, 0]


def test_ones_own_commands(tmp_path):
    kernel = CKernel(
        relu(tmp_path), build="gcc -std=c99 -pedantic -Wall -Wextra -Werror {flags} {sources} -o {program}"
    )
    with backend_for(kernel) as backend:
        assert answer(backend, 1) == [0]
    with pytest.raises(Error, match="ended with status 1 before its runner answered"):
        check("RELU", f32, CKernel(relu(tmp_path), run="false {program}"))


def test_a_compilers_error_is_shown_as_it_is(tmp_path, capsys):
    assert main(["check", "RELU", "--against", str(relu(tmp_path, "y[0] = c->no_such_field;"))]) == 2
    lines = capsys.readouterr().err.splitlines()
    assert any(line.startswith(f"{tmp_path / 'kernel.c'}:11:") and "no_such_field" in line for line in lines)


def test_what_is_missing_is_named(tmp_path, monkeypatch, capsys):
    assert main(["check", "RELU", "--against", "reference", "--core", "cortex-m4"]) == 2
    assert "--core is for a kernel in a .c file" in capsys.readouterr().err
    with pytest.raises(UsageError, match="there is no file"):
        backend_for(tmp_path / "absent.c")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(UsageError, match=r"gcc-arm-none-eabi.*qemu-system-arm.*libnewlib-arm-none-eabi"):
        backend_for(CKernel(relu(tmp_path), core="cortex-m55"))


def test_a_model_runs_the_operators_that_the_kernel_takes(tmp_path):
    graph = GraphBuilder()
    graph.output(graph.op("NEG", graph.op("RELU", graph.op("ABS", graph.input("x", f32[4])))))
    model = graph.build()
    with backend_for(relu(tmp_path, "y[0] = 100;")) as backend:
        session = backend.open(Case.record(model).content)
        assert session([np.float32([1, 2, 3, 4])])[0].tolist() == [-100, -2, -3, -4]
        assert session.fallback == {0, 2}
        assert "RELU" in str(diff(model, against=backend))
        with pytest.raises(DeclinedError, match="only RELU"):
            backend.open(SingleOpModel("NEG", f32[1]).to_bytes())([np.float32([1])])


def test_a_contract_allows_reading_further_and_asks_for_running_in_place(tmp_path):
    fault = "y[0] += 0 * ((volatile char *)x)[4 * n + 2]; if (x == y) y[0] = -1;"
    with backend_for(relu(tmp_path, fault)) as backend:
        assert check("RELU", f32, backend, cases=5, contract={"RELU": {"overread_bytes": 3}})
        contract = {"RELU": {"overread_bytes": 3, "in_place": True}}
        assert check("RELU", f32, backend, cases=5, contract=contract).failures[0].kind == "in_place"


def test_state_is_the_kernels_own_between_runs(tmp_path):
    (tmp_path / "rnn.c").write_text(
        '#include "oneop_runner.h"\nint oneop_kernel(const oneop_case *c) { float *h = c->hidden_state;\n'
        "*(float *)c->output = *h += 10 * *(const float *)c->input; return 0; }\n"
    )
    with backend_for(tmp_path / "rnn.c") as backend:
        session = backend.open(recurrent().to_bytes())
        assert [session([np.float32([[x]])])[0].item() for x in (1, 2)] == [10, 30]
