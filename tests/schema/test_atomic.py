import os
from pathlib import Path

import pytest

from oneop import ModelError, SingleOpModel, UsageError, f32
from oneop.schema.atomic import write_atomically, write_folder
from oneop.testing import export


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("is_done", [False, True], ids=["before", "after"])
def test_ctrl_c_leaves_the_old_files_or_the_new(tmp_path, monkeypatch, step, is_done):
    old = {tmp_path / name: [b"old"] for name in ("a", "b", "stale/c")}
    write_folder(tmp_path, old)
    real, interrupts = getattr(os, step), [KeyboardInterrupt(), KeyboardInterrupt()]

    def interrupted(*arguments):
        if is_done or not interrupts:
            real(*arguments)
        if interrupts:
            raise interrupts.pop()

    monkeypatch.setattr(os, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path, {tmp_path / name: [b"new"] for name in ("a", "b", "fresh/d")}, list(old))
    folder, text = ("stale/c", "old") if step == "fsync" else ("fresh/d", "new")
    assert contents(tmp_path) == dict.fromkeys(["a", "b", folder], text)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_function_spares_its_input_under_any_name(tmp_path):
    content = SingleOpModel("NEG", f32[2]).to_bytes()
    source = f"char m[] = {{{', '.join(map(hex, content))}}};"
    (tmp_path / "m.h").write_text(source)
    os.link(tmp_path / "m.h", tmp_path / "same.h")
    with pytest.raises(UsageError, match="is an input"):
        export(tmp_path / "m.h", tmp_path / "same.h")
    assert set(contents(tmp_path).values()) == {source}


def test_a_read_only_file_stays(tmp_path, monkeypatch):
    write_atomically(path := Path(tmp_path, "kept"), [b"old"])
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to any file
    with pytest.raises(ModelError, match="read-only"):
        write_atomically(path, [b"new"])
    assert contents(tmp_path) == {"kept": "old"}
