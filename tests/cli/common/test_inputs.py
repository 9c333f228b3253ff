import io
from pathlib import Path

import numpy as np
import pytest
from graphs import identity

from oneop import i32


@pytest.fixture
def run(oneop):
    identity(i32[1], i32[1]).save("m.tflite")
    for name, text in {
        "1.txt": "1",
        "2.txt": "2",
        "a=b.txt": "2",
        "named.json": '{"y": [2], "x": [1]}',
    }.items():
        Path(name).write_text(text)
    np.savez("named.npz", y=np.int32([2]), x=np.int32([1]))
    np.savez("ordered.npz", np.int32([1]), np.int32([2]))
    np.savez("other.npz", z=np.int32([2]))
    return lambda arguments: oneop("run", "m.tflite", "--json", *arguments.split())


@pytest.mark.parametrize(
    "arguments",
    [
        *("1.txt 2.txt", "y=2.txt x=1.txt", "2.txt x=1.txt", "1=2.txt 0=1.txt", "1.txt a=b.txt"),
        *("named.npz", "ordered.npz", "named.json", "1.txt y=other.npz", "1.txt y=named.npz"),
    ],
)
def test_files_find_their_inputs(run, arguments):
    assert [output["values"] for output in run(arguments).json["outputs"]] == [[1], [2]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("1.txt", "no file gives 'y' (INT32[1])"),
        ("1.txt 1.txt 2.txt", "2.txt: no input is left"),
        ("x=1.txt named.npz", "'x' is given twice"),
        ("z=1.txt", "no input 'z'; it has 'x' (INT32[1]), 'y'"),
        ("other.npz", "other.npz: the model has no input 'z'"),
        ("absent.npy", "absent.npy: No such file"),
    ],
)
def test_files_that_do_not(run, arguments, message):
    assert message in run(arguments).refusal


def saved(save, array):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", saved(np.save, np.array([{}])), "pickled objects"),
        ("x.npz", saved(np.savez, np.array([{}])), "pickled objects"),
        ("x.npy", saved(np.save, np.zeros(9))[:-1], "damaged"),
        ("x.npz", saved(np.savez, np.zeros(9))[:-30], "damaged"),
        ("x.npy", b"\x80\x04K\x01.", "not a NumPy file"),
        ("x.npy", "version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("x.dat", b"\1\2\3\4\5\0\0\0", "Name raw values .bin"),
        ("x.json", "[1,", "not valid JSON"),
        ("x.json", "[" * 100_000, "not valid JSON"),
        ("x.json", "[" * 100 + "]" * 100, "lists are not all of one length"),
        ("x.json", '{"x": 1, "x": 2}', "given twice"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_files_that_cannot_be_read(feed, name, content, message):
    assert message in feed(i32[1], name, content).refusal
