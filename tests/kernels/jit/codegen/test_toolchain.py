import importlib
import os
import platform
import sys

import pytest

from oneop.kernels.jit.codegen import toolchain
from oneop.schema.process import sources


@pytest.fixture
def source(monkeypatch, tmp_path):
    """The one module of a package that stands in for oneop."""
    monkeypatch.setenv("ONEOP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sources, "_PACKAGE", str(tmp_path))
    monkeypatch.setattr(sources, "_PREFIXES", ("resize_plan",))
    monkeypatch.setattr(sources, "AT_START", sources.AT_START)
    (tmp_path / "kernels").mkdir()
    (source := tmp_path / "kernels" / "resize_plan.py").write_text("WEIGHT_BITS = 10")
    monkeypatch.syspath_prepend(source.parent)
    yield source
    sys.modules.pop("resize_plan", None)


def digest_of_a_new_process():
    sources.AT_START = sources.Sources()
    return toolchain.digest()


def test_stored_code_is_keyed_by_the_contents_of_the_sources(source, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(toolchain, "_SETTLING_NS", -1)
        before, status = digest_of_a_new_process(), source.stat()
        if os.name == "posix":  # Windows has no time of last change that can be trusted
            patch.setattr(toolchain, "_hash_files", None)
        assert digest_of_a_new_process() == before

    source.write_text("WEIGHT_BITS = 11")
    assert digest_of_a_new_process() != before
    source.write_text("WEIGHT_BITS = 10")
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert digest_of_a_new_process() == before  # so a fresh install of the same version finds its code


@pytest.mark.parametrize(
    "events", ["import edit", "edit", "compile edit import", "import compile edit reload"]
)
def test_sources_that_change_under_a_process_leave_it_no_key(source, events):
    sources.AT_START = sources.Sources()
    actions = {
        "import": lambda: importlib.import_module("resize_plan"),
        "reload": lambda: importlib.reload(sys.modules["resize_plan"]),
        "edit": lambda: source.write_text("WEIGHT_BITS = 100"),
        "compile": toolchain.digest,
    }
    assert all(actions[event]() for event in events.split())
    assert toolchain.digest() is None


def test_another_c_library_has_another_key(source, monkeypatch):
    before = digest_of_a_new_process()
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "9.0"))
    monkeypatch.setattr(platform, "version", lambda: "9.0")
    assert digest_of_a_new_process() != before


def test_another_cpu_is_asked_about_again(monkeypatch, tmp_path):
    monkeypatch.setenv("ONEOP_CACHE", str(tmp_path))
    answers = iter([b"first", b"second"])
    monkeypatch.setattr(toolchain, "_ask_llvm", lambda: next(answers))
    found = []
    for signs in ("one CPU", "another", "one CPU"):
        monkeypatch.setattr(toolchain, "_host_fingerprint", lambda signs=signs: signs)
        found.append(toolchain._host.__wrapped__())
    assert found == [b"first", b"second", b"first"]
