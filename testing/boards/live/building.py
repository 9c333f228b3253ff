"""Builds a user's kernel with the live runner, for the host or for an emulated core."""

import glob
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from oneop.schema.errors import UsageError
from oneop.testing.backends.backend import BuildError
from oneop.testing.backends.command import split_command
from oneop.testing.boards.fields import Struct
from oneop.testing.boards.sources import c_source, is_ours, runner_sources

Command = str | Sequence[str]
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# Kernels wrap sums, shift negative numbers and load words from any address on purpose.
_SANITIZERS = (
    "-fsanitize=address,undefined",
    "-fno-sanitize=signed-integer-overflow,shift-base,alignment,nonnull-attribute",
    "-fno-sanitize-recover=all",
    # Older sanitizers cannot always start in a program at a random address.
    *(["-no-pie"] if sys.platform == "linux" else []),
)
_LINKED = (".o", ".obj", ".a", ".lib", ".so", ".dylib")
_ARM_GCC, _QEMU = "arm-none-eabi-gcc", "qemu-system-arm"
# A UART is ten times slower than semihosting, and -nographic takes over a terminal.
_QEMU_OPTIONS = "-display none -monitor none -serial none -nic none -semihosting -kernel {program}"


class Core(NamedTuple):
    machine: str  # QEMU's
    memory: Mapping[str, int]  # for cortex_m.ld


def _memory(code: int, code_bytes: int, ram: int, ram_bytes: int) -> dict[str, int]:
    return {
        "oneop_code": code,
        "oneop_code_bytes": code_bytes,
        "oneop_ram": ram,
        "oneop_ram_bytes": ram_bytes,
    }


CORES = {
    "cortex-m55": Core("mps3-an547", _memory(0x6000_0000, 16 << 20, 0x6200_0000, 256 << 20)),
    "cortex-m4": Core("mps2-an386", _memory(0x2000_0000, 4 << 20, 0x2100_0000, 16 << 20)),
}


@dataclass(frozen=True)
class Project:
    """A kernel's files, and how they are built and run."""

    source: str | os.PathLike[str]
    _: KW_ONLY
    sources: Paths = ()
    include: Paths = ()
    defines: str | Sequence[str] | Mapping[str, object] = ()
    cc: Command = ()
    cflags: Command = ()
    core: str | None = None
    build: Command = ()
    run: Command = ()


def words(command: Command) -> list[str]:
    try:
        return split_command(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    except ValueError as error:
        raise UsageError(f"cannot read {command!r}: {error}") from None


class Builder:
    """It refuses at once what can never be built, and builds when asked."""

    def __init__(self, project: Project) -> None:
        if project.core is not None and project.core not in CORES:
            raise UsageError(f"the core is {' or '.join(CORES)}; got {project.core!r}")
        if not os.path.isfile(project.source):
            raise UsageError(f"there is no file {os.fspath(project.source)!r}")
        self._core, self._core_name = CORES.get(project.core or ""), project.core
        self._kernel = Path(project.source).resolve()
        more = dict.fromkeys(
            path.resolve() for each in _listed(project.sources) for path in _sources_at(each)
        )
        self._more = [path for path in more if path != self._kernel and not is_ours(path)]
        defines = project.defines
        defines = (
            [f"{k}={v}" for k, v in defines.items()] if isinstance(defines, Mapping) else _listed(defines)
        )
        self._flags = [f"-I{os.path.abspath(folder)}" for folder in _listed(project.include)]
        self._flags += [*(f"-D{each}" for each in defines), *words(project.cflags)]
        self._build, self._run = words(project.build), words(project.run)
        self._cc = words(project.cc) or ([_ARM_GCC] if self._core else words(os.environ.get("CC") or "cc"))
        if self._build and project.cc:
            raise UsageError("a build command names its own compiler, so give only one of the two")
        if self._build and not all(x in " ".join(self._build) for x in ("{flags}", "{sources}", "{program}")):
            raise UsageError(
                "a build command needs each of the places in `cc {flags} {sources} -o {program}`"
            )
        self.has_own_command = bool(self._run)
        self._require_tools()
        self._folder = tempfile.mkdtemp(prefix="oneop-")
        weakref.finalize(self, _remove, self._folder, os.getpid())

    def texts(self) -> Iterator[str]:
        """Of the sources that use the runner."""
        return (_text(path) for path in [self._kernel, *self._more] if _uses_runner(path))

    def build(self, struct: Struct) -> list[str]:
        """The command that runs the program."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        files = runner_sources(struct, is_live=True) | {"stdio_port.c": c_source("stdio_port.c")}
        if self._core:
            files |= {name: c_source(name) for name in ("cortex_m.c", "cortex_m.ld")}
        objects = {} if self._build else self._objects
        linked = [str(objects.get(x, x)) for x in self._more if x in objects or x.suffix in _LINKED]
        for number, path in enumerate([self._kernel, *self._more]):
            if path not in objects and path.suffix not in _LINKED:
                files[f"user{number}{path.suffix}"] = _wrapper(path, number)
        files["oneop_runner.c"] = b"#define ONEOP_BUFFER_BYTES 16384\n" + files["oneop_runner.c"]
        for name, content in files.items():
            (folder / name).write_bytes(content)
        sources = [str(folder / name) for name in files if not name.endswith((".h", ".ld"))] + linked
        program = str(folder / ("program.exe" if sys.platform == "win32" else "program"))
        command = self._build or [
            *self._compiler,
            "{sources}",
            "{flags}",
            *self._linking(folder),
            "-o",
            "{program}",
        ]
        status, output = _execute(_filled(command, program, sources, [f"-I{folder}", *self._flags]))
        if status or not os.path.exists(program):
            output = re.sub(rf"(?m)^(In file included| +) from {re.escape(str(folder))}.*\n", "", output)
            how = f"exited with status {status}" if status else "did not write {program}"
            raise BuildError(f"cannot build {self._kernel.name}: {command[0]} {how}", output)
        qemu = [_QEMU, "-M", self._core.machine, *_QEMU_OPTIONS.split()] if self._core else []
        return _filled(self._run or qemu or ["{program}"], program)

    @cached_property
    def _compiler(self) -> list[str]:
        command = [*self._cc, "-O2", "-g", "-ffunction-sections", "-fdata-sections"]
        if self._core:  # without the hard ABI, Helium is silently off
            return [*command, f"-mcpu={self._core_name}", "-mthumb", "-mfloat-abi=hard"]
        is_sanitized = not self._run and _has_sanitizers(tuple(self._cc))
        return [*command, *_SANITIZERS] if is_sanitized else command

    def _linking(self, folder: Path) -> list[str]:
        """Unused functions go, so that a library's other sources need not be listed."""
        flags = [
            "-Wl,-dead_strip" if sys.platform == "darwin" and not self._core else "-Wl,--gc-sections",
            "-lm",
        ]
        if self._core:
            flags += [f"-Wl,--defsym={name}={value:#x}" for name, value in self._core.memory.items()]
            flags += ["--specs=rdimon.specs", "-nostartfiles", f"-T{folder / 'cortex_m.ld'}"]
        return flags

    @cached_property
    def _objects(self) -> dict[Path, Path]:
        """Sources that compile without the runner's headers do so once, for all operators."""
        hidden = ["-DONEOP_RUNNER_H", "-DONEOP_CASE_H"]
        command = [*self._compiler, *hidden, *self._flags, "-c"]
        paths = [path for path in self._more if path.suffix not in _LINKED and not _uses_runner(path)]
        objects = {path: Path(self._folder, f"{number}.o") for number, path in enumerate(paths)}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = pool.map(
                _execute,
                (
                    [*command, f"-Dmain=oneop_main_of_{y.stem}", str(x), "-o", str(y)]
                    for x, y in objects.items()
                ),
            )
            return {
                path: objects[path] for path, (status, _) in zip(paths, results, strict=True) if not status
            }

    def _require_tools(self) -> None:
        compiler, runner = (self._build or self._cc)[0], self._run[0] if self._run else self._core and _QEMU
        packages = {_ARM_GCC: "gcc-arm-none-eabi", _QEMU: "qemu-system-arm"}
        needed = [x for x in (compiler, runner) if x and "{program}" not in x and not shutil.which(x)]
        missing = [f"{x} (Debian's {packages[x]})" if x in packages else x for x in needed]
        if compiler == _ARM_GCC and self._core and (compiler in needed or not _has_newlib()):
            missing.append("newlib (Debian's libnewlib-arm-none-eabi)")
        if missing:
            raise UsageError(
                f"checking {self._kernel.name} needs what is not installed: {', '.join(missing)}"
            )


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)


def _listed(items: Paths) -> list[str]:
    return [os.fspath(x) for x in ([items] if isinstance(items, str | os.PathLike) else items)]


def _sources_at(name: str) -> list[Path]:
    """A file, a pattern, or a folder with all the C files below it."""
    if os.path.isfile(name):
        return [Path(name)]
    found = Path(name).rglob("*.c") if os.path.isdir(name) else map(Path, glob.glob(name, recursive=True))
    if not (paths := sorted(path for path in found if path.is_file())):
        raise UsageError(f"there is no source file at {name!r}")
    return paths


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _uses_runner(path: Path) -> bool:
    return path.suffix not in _LINKED and "oneop_" in _text(path)


def _wrapper(path: Path, number: int) -> bytes:
    """Our headers come first, since those of an old export may lie beside the source."""
    lines = ['#include "oneop_runner.h"'] if path.suffix.lower() != ".s" else []
    if not re.search(r"\boneop_run\b", _text(path)):
        lines.append(f"#define main oneop_main_{number}")  # it would never serve a case
    name = path.as_posix()
    return os.fsencode("\n".join([*lines, f"#include <{name}>" if '"' in name else f'#include "{name}"', ""]))


def _filled(
    command: Sequence[str], program: str, sources: Sequence[str] = (), flags: Sequence[str] = ()
) -> list[str]:
    """Inside a word, as in `SOURCES={sources}`, a list is quoted for a shell."""
    lists = {"{sources}": sources, "{flags}": flags}
    texts = {key: shlex.join(each) for key, each in lists.items()} | {"{program}": program}
    placeholder = re.compile("|".join(map(re.escape, texts)))
    return [x for word in command for x in lists.get(word, [placeholder.sub(lambda m: texts[m[0]], word)])]


def _execute(command: Sequence[str]) -> tuple[int, str]:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        return 127, f"{shlex.join(command[:1])}: {error.strerror}"
    return done.returncode, done.stdout.decode(errors="replace")


@cache
def _has_sanitizers(cc: tuple[str, ...]) -> bool:
    """They must also run, which a limit on the address space or a preloaded library can prevent."""
    with tempfile.TemporaryDirectory(prefix="oneop-") as folder:
        source, program = Path(folder, "probe.c"), os.path.join(folder, "probe.exe")
        source.write_text(
            "#include <stdlib.h>\n#include <sanitizer/asan_interface.h>\nint main(void) { _Exit(0); }\n"
        )
        return not _execute([*cc, *_SANITIZERS, str(source), "-o", program])[0] and not _execute([program])[0]


def _has_newlib() -> bool:
    return os.path.isabs(_execute([_ARM_GCC, "-print-file-name=librdimon.a"])[1].strip())
