import numpy as np
import pytest

from oneop import boolean, c64, f32, i64, string, u8, u64

VALUES = [[1.5, -2, 0.25], [4, 50, 6.5]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,0.25\n4,50,6.5\n",
        "1.5 -2 0.25 4 50 6.5",
        "1.5\t-2 0.25\n4 50\t6.5",
        "1.5\n-2\n0.25\n\n4\n50\n6.5",
        "\ufeff1.5;-2;0.25\r\n4;50;6.5\r\n",
        "1.5\t-2\t0.25\r4\t50\t6.5\r".encode("utf-16"),
        "1,5;-2;0,25\n4;50;6,5",
        "1,5 -2 0,25\n4 50 6,5",
        '"1,5","-2","0,25"\n"4","50","6,5"',
        "| 1.5 | -2 | 0.25 |\n| 4 | 50 | 6.5 |",
        "Capture of 3 May\n\n\xb5V,b,c\n1.5,-2,0.25\n,,\n4,50,6.5\n".encode("cp1252"),
        "sep=;\n;1.5;-2;0.25;;\n;4;50;6.5;;",
        "# from the board\n 1.5e0,  \N{MINUS SIGN}2, .25  # first\n+4, 0x32, 6.5\n",
        "[[ 1.5  -2.    0.25]\n [ 4.   50.    6.5 ]]",
        "[\n  [1.5, -2, 0.25],\n  [4, 50, 6.5]\n]",
        "```c\nfloat x[6] = {1.5, -2, 0.25, 4, 50, 6.5};\n```",
        "const float x[6] = {\n  1.5f, -2.f, 0.25f, 4.f,\n  50.f, 6.5f\n};",
    ],
)
def test_every_spelling_gives_the_same_values(fed, text):
    assert fed(f32[2, 3], "x.csv", text) == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it holds no numbers"),
        ("1,2,3\n4,,6", "line 2: a value is missing"),
        ("1,2,3\n4,5,", "line 2: a value is missing"),
        ("1,2,3\n4,#N/A,6", "line 2: '#N/A' is not a number"),
        ("1,2,3\n4,5,6\ntotal,7,9", "line 3: 'total' is not a number"),
        ("1,2,3\n4,5,6_0", "'6_0' is not a number"),
        ("1,234;2;3\n4;5;6", "line 1: the comma in '1,234' could mark decimals or thousands"),
        ("1,2,3\n4,5", "it has 5 values, but input 'x' (FLOAT32[2, 3]) takes 6"),
        ("n/a,2,3\n4,5,6", "line 1: 'n/a' is not a number"),
        ("a,b,c\n4,5,6", "3 values in rows of 3"),
        ("1,5\n2\n3,25\n4\n5\n6", "it has 8 values"),
        ("1,4\n2,5\n3,6", "it has 3 rows of 2"),
        ("1,2,3,4,5,1e39", "cannot hold 1e+39"),
    ],
)
def test_anything_doubtful_names_its_cause(feed, text, message):
    assert message in feed(f32[2, 3], "x.csv", text).refusal


def test_rows_fill_a_free_dimension_and_that_is_said(feed):
    outcome = feed(f32[-1, 3], "x.csv", "a,b,c\n1.5,-2,0.25\n4,50,6.5")
    assert outcome.json["outputs"][0]["values"] == VALUES
    assert "skipped the header 'a,b,c'" in outcome.err
    assert "as [2, 3]" in outcome.err


@pytest.mark.parametrize(
    "first", ["#N/A", "#DIV/0!", "NA", "null", "None", "?", "-", '""', "1.5V", "$3", "x 1"]
)
def test_a_line_with_data_is_never_a_header(feed, first):
    assert "line 1: " in feed(f32[-1, 1], "x.csv", f"{first}\n1\n2\n").refusal
    assert "line 2: " in feed(f32[-1, 1], "x.csv", f"name\n{first}\n1\n").refusal


@pytest.mark.parametrize(
    ("spec", "text", "message"),
    [
        (f32[-1, 3], "1,2,3,0\n" * 6, "it has 4 columns, but input 'x' (FLOAT32[-1, 3]) takes 3"),
        (f32[-1, 3], "1,2,3,0,\n" * 6, "it has 4 columns"),
        (f32[-1, 1], "x,label\n0.5,1", "it has 2 columns"),
        (f32[-1, 1], "1,5\n2,5", "it has 2 columns"),
        (f32[1, -1], "1,2\n3,4", "it has 2 rows of 2 columns"),
        (f32[-1], "[[1 2]\n [3 4]]", "it has 2 rows of 2 columns"),
        (f32[-1, 2, 3], "1,2,3\n" * 3, "a multiple of 2"),
        (f32[-1, 3], "1,2,3\n4,5\n6,7,8,9", "line 1 has 3 values and line 2 has 2"),
        (f32[-1, 3], "1,2,\n4,5,6", "line 1: a value is missing"),
        (f32[-1, 2], "a,b,c\n1,,3\n4,,6", "line 2: a value is missing"),
    ],
)
def test_a_free_dimension_hides_no_fault(feed, spec, text, message):
    assert message.replace("-1", "None") in feed(spec, "x.csv", text).refusal.replace("-1", "None")


@pytest.mark.parametrize(
    ("signature", "text", "shape"),
    [
        ((-1, -1), "x [m],y [m],Sensor 3\n1,2,3\n4,5,6", [2, 3]),
        ((1, -1, 3, 1), "| a | b | c |\n|---|---|---|\n| 1 | 2 | 3 |\n| 4 | 5 | 6 |", [1, 2, 3, 1]),
        ((-1, 2, 3), "1 2 3\n4 5 6", [1, 2, 3]),
        ((-1, 3), "1 2 3 4 5 6", [2, 3]),
        ((1, -1), "x\n1\n2\n3\n4\n5\n6", [1, 6]),
        ((-1, 3), "1, 2, 3, 4,\n5, 6", [2, 3]),
    ],
)
def test_tables_and_lists_fill_free_dimensions(fed, signature, text, shape):
    assert fed(f32[signature], "x.csv", text) == np.arange(1, 7).reshape(shape).tolist()


def test_other_types(fed):
    assert fed(i64[2], "x.txt", f"{2**63 - 1} 2.0") == [2**63 - 1, 2]
    assert fed(u64[2], "x.txt", f"{2**64 - 1} 0") == [2**64 - 1, 0]
    assert fed(boolean[3], "x.txt", "TRUE false 1") == [True, False, True]
    assert fed(c64[1], "x.txt", "(1+2j)") == ["(1+2j)"]
    assert fed(f32[2], "x.txt", "nan -inf") == ["nan", "-inf"]
    assert fed(string[2], "x.txt", "\ufeffone, two\r\n3\r\n") == ["one, two", "3"]


@pytest.mark.parametrize("value", ["256", "-1", "0.5", "nan", "inf"])
def test_an_integer_never_wraps_or_is_truncated(feed, value):
    assert f"cannot hold {value}" in feed(u8[1], "x.txt", value).refusal


def test_pandas_header_is_not_taken_for_a_row(feed, fed):
    assert "header that pandas writes" in feed(f32[-1, 3], "x.csv", "0,1,2\n0.5,1.0,7.0\n").refusal
    assert "header that pandas writes" in feed(f32[-1], "x.csv", "0\n0.5\n7.0\n").refusal
    assert fed(f32[-1, 2], "x.csv", "0,1\n2,3\n") == [[0, 1], [2, 3]]
    assert fed(f32[-1, 2], "x.csv", "a,b\n0,1\n7,8\n") == fed(f32[2, 2], "x.csv", "0,1\n7,8\n")
