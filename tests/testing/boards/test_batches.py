import re
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from bench import network, recurrent
from boards import kernel, log_of, manuals_kernel, needs_gcc, needs_m55

from oneop import SingleOpModel, UsageError, bf16, boolean, c64, f16, f32, f64, i4, i8, i64, string
from oneop.testing import Case, export, extract, generate_cases, replay
from oneop.testing.generate.claims import contract_of

pytestmark = needs_gcc


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    pin = {"weights": "INT8", "output": "INT8"}
    generate_cases("FULLY_CONNECTED", i8, folder, cases=24, rounding="tflm", pin=pin, max_bytes=2000)
    return folder


@pytest.fixture
def outcomes(tmp_path):
    """Of one case on a kernel with this body."""

    def run(case, body, flags=(), **how):
        case.save(tmp_path / "cases/a")
        export(tmp_path / "cases", tmp_path / "board", **how)
        (outcome,) = replay(tmp_path / "cases", log=log_of(tmp_path / "board", kernel(body), flags=flags))
        return outcome.status, "\n".join(outcome.lines)

    return run


def copying(t, values):
    return Case.record(SingleOpModel("RESHAPE", t[len(values)], [1, -1]), values)


def statuses(cases, log):
    return [outcome.status for outcome in replay(cases, log=log)]


@pytest.mark.parametrize("m55", [False, pytest.param(True, marks=needs_m55)], ids=["host", "m55"])
def test_a_right_kernel_passes_and_a_wrong_one_is_found(layers, m55, tmp_path):
    export(layers, tmp_path)
    assert statuses(layers, log_of(tmp_path, manuals_kernel(), m55=m55)) == ["equal"] * 24
    wrong = log_of(tmp_path, manuals_kernel("if (depth % 2) output[0] ^= 1;"), m55=m55)
    assert set(statuses(layers, wrong)) == {"equal", "differs"}


@needs_m55
def test_the_m55_goes_on_after_hard_faults(layers, tmp_path):
    export(layers, tmp_path)
    faulty = manuals_kernel("if (oneop_current == 2 || oneop_current == 5) __builtin_trap();")
    outcomes = replay(layers, log=log_of(tmp_path, faulty, m55=True))
    assert [k for k, outcome in enumerate(outcomes) if outcome.status != "equal"] == [2, 5]
    assert "hung or faulted" in outcomes[2].lines[0]


def test_the_kernel_to_fill_in_builds_and_a_later_export_keeps_it(layers, tmp_path):
    export(layers, tmp_path, budget=8000, split=True)
    export(layers, tmp_path)
    assert set(statuses(layers, log_of(tmp_path))) == {"skipped"}
    assert [path.name for path in tmp_path.glob("batch*")] == ["batch0.c"]
    (tmp_path / "kernel.c").write_text("mine")
    export(layers, tmp_path)
    assert (tmp_path / "kernel.c").read_text() == "mine"
    (tmp_path / "batch0.c").write_text("mine")
    with pytest.raises(UsageError, match="would overwrite"):
        export(layers, tmp_path)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("size"), reason="it needs binutils and ELF")
def test_split_batches_keep_their_budget_and_cover_every_case(layers, tmp_path):
    batches, left_out = export(layers, tmp_path, budget=20_000, split=True)
    assert (len(batches) > 1, left_out) == (True, [])
    for batch in batches:
        subprocess.run(["gcc", "-fno-pic", "-c", batch.file, "-o", tmp_path / "table.o"], check=True)
        sections = subprocess.check_output(["size", "-A", tmp_path / "table.o"], text=True).splitlines()
        sizes = {line.split()[0]: int(line.split()[1]) for line in sections if line.startswith(".")}
        assert 0.9 * batch.flash < sizes[".rodata"] <= batch.flash <= 20_000
        assert (sizes[".data"], sizes[".bss"]) == (0, batch.ram)
    logs = [log_of(tmp_path, manuals_kernel(), batch=k) for k in range(len(batches))]
    assert statuses(layers, logs) == statuses(layers, b"".join(logs)) == ["equal"] * 24
    assert statuses(layers, logs[1:]).count("failed") == len(batches[0].cases)


def test_what_does_not_fit_is_named(tmp_path):
    for name, size in (("a", 900), ("b", 9000), ("c", 950), ("d", 10)):
        Case.record(SingleOpModel("RESHAPE", i8[size], [1, -1])).save(tmp_path / "cases" / name)
    with pytest.warns(UserWarning, match="2 cases did not fit"):
        (batch,), left_out = export(tmp_path / "cases", tmp_path / "board", budget=2400)
    assert [case.name for case in batch.cases] == ["a", "d"]
    assert [(x.case.name, x.fits_alone) for x in left_out] == [("b", False), ("c", True)]
    with pytest.warns(UserWarning, match="1 case"):
        assert (
            "9,128 bytes of RAM"
            in export(tmp_path / "cases", tmp_path / "board", ram=2000).left_out[0].reason
        )
    with pytest.raises(UsageError, match="no case fits"):
        export(tmp_path / "cases", tmp_path / "board", budget=100)


@pytest.mark.parametrize(
    ("fault", "status", "text"),
    [
        ("", "equal", ""),
        ("out[2] += 3;", "differs", "at [0, 2]: 6, expected 3"),
        ("out[3] = 0;", "differs", "outside output: at offset 3 of 3 bytes"),
        ("out[-64] = 0;", "differs", "at offset -64"),
        ("((char *)oneop_scratch(5))[5] = 0;", "differs", "outside scratch: at offset 5 of 5"),
        ("memset(oneop_scratch(5), 0, 5); memset(oneop_scratch(9), 0, 9);", "equal", ""),
        ("if (!oneop_scratch(32768)) return -7;", "failed", "returned -7"),
        ('return oneop_decline("<odd>\\n 100%s");', "skipped", "?odd?? 100%s"),
        ('out[3] = 0; return oneop_decline("late");', "differs", "outside output"),
    ],
)
def test_what_the_runner_reports(outcomes, fault, status, text):
    found = outcomes(
        copying(i8, [1, 2, 3]), f"int8_t *out = c->output; memcpy(out, c->input, 3); {fault} return 0;"
    )
    assert (found[0], text in found[1]) == (status, True)


@pytest.mark.parametrize("t", [i8, f32])
def test_an_output_that_is_never_written_differs(outcomes, t):
    status, text = outcomes(copying(t, [0] * 2000), "(void)c; return 0;")
    assert (status, "the board counted 2,000 wrong values" in text) == ("differs", True)


@pytest.mark.parametrize(
    ("t", "c_type", "change", "status"),
    [
        (f32, "float", "v[0] += 1e-5f", "equal"),
        (f32, "float", "v[0] += 1e-3f", "differs"),
        (f32, "uint32_t", "v[0] = 0x7fc00000", "differs"),
        (f32, "uint32_t", "v[1] = 0xffc00001", "equal"),
        (f32, "float", "v[1] = 0", "differs"),
        (f32, "float", "v[2] = 3e38f", "differs"),
        (f32, "uint32_t", "v[2] ^= 1u << 31", "differs"),
        (f64, "double", "v[0] += 1e-3", "differs"),
        (f16, "uint16_t", "v[0] += 1; v[3] = 0x8001", "equal"),
        (f16, "uint16_t", "v[0] += 9", "differs"),
        (bf16, "uint16_t", "v[0] += 1", "equal"),
        (bf16, "uint16_t", "v[0] += 9", "differs"),
        (c64, "float", "v[1] += 1e-3f", "differs"),
    ],
)
def test_floats_have_the_hosts_tolerance_even_with_fast_math(outcomes, t, c_type, change, status):
    body = f"{c_type} *v = c->output; memcpy(v, c->input, c->input_size * sizeof *v); {change}; return 0;"
    assert outcomes(copying(t, [1.5, np.nan, np.inf, 0]), body, ["-O1", "-ffast-math"])[0] == status


@pytest.mark.parametrize(
    ("t", "values", "width"),
    [(i64, [-(2**63), 5], 8), (boolean, [1, 0], 1), (string, ["a", ""], 1), (i8, [], 1)],
)
def test_other_types_are_exact(outcomes, t, values, width):
    body = f"memcpy(c->output, c->input, c->input_size * {width}); return 0;"
    assert outcomes(copying(t, values), body) == ("equal", "")


def test_a_packed_output_ignores_its_spare_bits(outcomes):
    case = Case.record(SingleOpModel("QUANTIZE", f32[3], output=i4.quantized(1)), [1, -2, 3])
    assert outcomes(case, 'memcpy(c->output, "\\xe1\\x73", 2); return 0;')[0] == "equal"
    assert outcomes(case, 'memcpy(c->output, "\\xd1\\x03", 2); return 0;')[0] == "differs"


def test_state_is_the_kernels_own_between_runs(outcomes):
    case = Case.record(recurrent(), runs=[[[1]], [[2]]])
    add = "float *state = c->hidden_state, *out = c->output; *out = *state + *(const float *)c->input;"
    assert outcomes(case, f"{add} *state = *out; return 0;")[0] == "equal"
    assert outcomes(case, f"{add} return 0;")[1].startswith("run 1, output 0")


def test_models_are_given_whole(outcomes):
    case = copying(i8, [4, 5])
    body = """if (memcmp((const char *)c->model + 4, "TFL3", 4) || (uintptr_t)c->model % 16) return 1;
    if (c->inputs_size != 1 || c->output_bytes[0] != 2) return 2;
    memcpy(c->outputs[0], c->inputs[0], c->input_bytes[0]); return 0;"""
    assert outcomes(case, body, models=True)[0] == "equal"
    assert outcomes(Case.record(network()), "return c->outputs_size;", models=True) == (
        "failed",
        "the kernel returned 1",
    )
    with pytest.raises(UsageError, match="4 operators: export it with --models"):
        outcomes(Case.record(network()), "")


def test_operators_share_a_table_and_names_stay_text(tmp_path):
    extract(network(), folder=tmp_path / "cases")
    Case.record(SingleOpModel("EXPAND_DIMS", f32[2, 2], [1])).save(tmp_path / "cases/*/ ??/ %s <é>\\")
    Case.record(SingleOpModel("CONCATENATION", f32[1, 2], f32[1, 2], axis=1)).save(tmp_path / "cases/join")
    export(tmp_path / "cases", tmp_path / "board")
    body = "return 100 + c->concatenation_axis + 2 * c->expand_dims_axis_size;"
    found = replay(tmp_path / "cases", log=log_of(tmp_path / "board", kernel(body)))
    assert [outcome.lines[0][-3:] for outcome in found] == ["102", "100", "100", "100", "100", "101"]


def test_goldens_that_are_not_oneops_are_refused(tmp_path):
    copying(i8, [1]).save(tmp_path / "cases/a")
    (tmp_path / "cases/a/run0_output0.bin").write_bytes(b"\7")
    with pytest.raises(UsageError, match=r"cannot export .*a: the case's outputs are not"):
        export(tmp_path / "cases", tmp_path / "board")


@pytest.mark.parametrize("t", [f16, bf16, f32, f64])
def test_the_runner_counts_the_same_wrong_values_as_the_judge(t, tmp_path):
    rng, top = np.random.default_rng(0), float(ml_dtypes.finfo(t.dtype).max)
    special = np.array([0, 1e-40, 1, top, -top, np.inf, -np.inf, np.nan])
    spread = rng.normal(size=136) * 10.0 ** rng.integers(-6, 4, 136)
    nudged = spread * (1 + rng.normal(size=136) * 10.0 ** rng.integers(-7, 0, 136))
    case = copying(t, np.concatenate([np.repeat(special, 8), spread]).astype(t.dtype))
    got = np.concatenate([np.tile(special, 8), nudged]).astype(t.dtype)
    (comparison,) = case.judge()(case.runs[0], [got[None]]).comparisons
    assert 40 < comparison.count < 180

    case.save(tmp_path / "cases/a")
    export(tmp_path / "cases", tmp_path / "board")
    data = ", ".join(map(str, got.tobytes()))
    body = f"static const unsigned char v[] = {{{data}}}; memcpy(c->output, v, sizeof v); return 0;"
    log = log_of(tmp_path / "board", kernel(body))
    log = log if isinstance(log, bytes) else log.read_bytes()
    assert int(re.search(rb"<oneop differs \w+ 0 (\d+)", log)[1]) == comparison.count


@pytest.mark.parametrize(("t", "values"), [(i8, [-1, 127]), (i64, [-1, 2**62])])
def test_a_contracts_steps_are_allowed(outcomes, t, values):
    case = copying(t, values).under(contract_of({"RESHAPE": {"steps": 2}}))
    body = f"{t.dtype}_t *v = c->output; memcpy(v, c->input, 2 * sizeof *v); v[0] += STEPS; return 0;"
    assert [outcomes(case, body, [f"-DSTEPS={n}"])[0] for n in (2, -3)] == ["equal", "differs"]


def test_one_saved_case_is_a_table_too(tmp_path):
    copying(i8, [1, 2]).save(tmp_path / "found")
    export(tmp_path / "found", tmp_path / "board")
    assert statuses(tmp_path / "found", log_of(tmp_path / "board", kernel("(void)c; return 0;"))) == [
        "differs"
    ]
