import os
import stat

import pytest

from oneop import SingleOpModel, f32
from oneop.kernels.jit.codegen import cache, compiler, llvm


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEOP_CACHE", str(tmp_path))
    return tmp_path / "code"


@pytest.fixture
def compilations(monkeypatch):
    """Runs a model as a new process would, and gives how many kernels that compiled."""
    translated, translate = [], llvm.translate
    monkeypatch.setattr(llvm, "translate", lambda *args: translated.append(args) or translate(*args))

    def count():
        translated.clear()
        compiler._loaded.clear()
        assert SingleOpModel("NEG", f32[3], target="jit")([1, 2, 3]) == [-1, -2, -3]
        return len(translated)

    return count


def test_a_second_process_compiles_nothing(folder, compilations):
    assert compilations() > 0
    assert compilations() == 0


@pytest.mark.parametrize(
    "damage", [lambda code: b"", lambda code: code[:-9], lambda code: code[:99] + code[:98:-1]]
)
def test_a_damaged_entry_is_rebuilt(folder, compilations, damage):
    cold = compilations()
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert compilations() == cold
    assert compilations() == 0


def test_an_entry_under_another_key_is_ignored(folder):
    cache.write("aa", b"code")
    (folder / "aa.o").rename(folder / "bb.o")
    assert cache.read("bb") is None


def test_a_folder_that_cannot_be_made_only_costs_time(folder, compilations):
    folder.write_text("in the way")
    assert compilations() == compilations() > 0


def test_a_full_disk_leaves_nothing_behind(folder, compilations, monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", refuse)
    assert compilations() > 0
    assert not list(folder.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_it_is_private_and_not_trusted_otherwise(folder):
    cache.write("aa", b"code")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "aa.o")] == [0o700, 0o600]
    assert cache.read("aa") == b"code"
    folder.chmod(0o777)
    assert cache.read("aa") is None


def test_the_least_recently_used_entries_go(folder, monkeypatch):
    for age, key in enumerate(["cc", "bb", "aa"]):
        cache.write(key, bytes(5000))
        os.utime(folder / f"{key}.o", (1000 - age, 1000 - age))
    cache.read("aa")
    monkeypatch.setattr(cache, "MAX_BYTES", 16_000)
    cache.write("00", bytes(5000))
    assert sorted(path.stem for path in folder.iterdir()) == ["00", "aa", "cc"]


@pytest.mark.skipif(os.name != "posix", reason="Windows always has a folder for it")
@pytest.mark.parametrize("home", [None, "absent"])
def test_no_home_means_no_cache(home, tmp_path, monkeypatch):
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    if home:
        monkeypatch.setenv("HOME", str(tmp_path / home))
    assert cache._location.__wrapped__(None) is None
