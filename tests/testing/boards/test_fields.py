import pytest

from oneop import f32, i8
from oneop.testing import export, generate_cases
from oneop.testing.boards.entries import entries_of
from oneop.testing.boards.fields import Struct, surveyed
from oneop.testing.generate.search.registry import generated_forms


def test_every_builtin_with_a_generator_is_surveyed():
    missing = {str(op) for op, _ in generated_forms()} - {op for op, fields in surveyed().items() if fields}
    assert missing <= {"ASSIGN_VARIABLE", "READ_VARIABLE"}, f"run .ci/fields {' '.join(missing)}"


@pytest.mark.parametrize(
    "op",
    ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "MUL", "AVERAGE_POOL_2D", "MEAN", "RESHAPE"],
)
def test_no_case_changes_the_struct(op):
    for case in generate_cases(op, i8, cases=6, seed=1, rounding="tflm", max_bytes=2000):
        entry = next(entries_of(case, "", as_model=False))
        expected = Struct.of([], [op], entry.output_type).types
        assert Struct.of([entry]).types == expected, f"run .ci/fields {op}"


def test_the_fields_are_the_same_for_any_type_and_bias(tmp_path):
    names = []
    for number, (type, bias) in enumerate([(i8, "int32"), (i8, "none"), (f32, "none")]):
        generate_cases(
            "FULLY_CONNECTED", type, tmp_path / str(number), cases=1, max_bytes=999, pin={"bias": bias}
        )
        export(tmp_path / str(number), tmp_path / "board")
        lines = (tmp_path / "board/oneop_case.h").read_text().splitlines()
        names.append({line.split()[-1].lstrip("*") for line in lines if line.endswith(";")})
    assert names[0] == names[1] == names[2] > {"bias_scale;", "multiplier;"}
