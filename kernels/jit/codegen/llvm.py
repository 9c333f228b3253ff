"""From LLVM's text to object code. Only a cache miss loads LLVM."""

import ctypes
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from threading import Thread
from typing import Any

from oneop.kernels.machine.host import JitUnavailableError
from oneop.schema.process.forks import delays_forks
from oneop.schema.process.subnormals import keeps_subnormals

from .isa import Isa, host_features
from .sections import as_one_section
from .source import Source

_idle_machines: dict[Isa, list[Any]] = {}  # a target machine serves one thread at a time


def compile_all(sources: Sequence[Source], threads: int) -> list[bytes]:
    """The object code of each kernel. One thread writes a kernel's text while LLVM works on the others.

    Those with the most arguments tend to be the longest, and go first so that the threads finish together.
    """
    wanted = dict(sorted(enumerate(sources), key=lambda item: -len(item[1].description)))
    codes: dict[int, bytes] = {}

    def compile_one(index: int) -> None:
        codes[index] = _compile(wanted[index])

    def run_pool() -> None:
        with suppress(RuntimeError), ThreadPoolExecutor(threads, "oneop compiler") as pool:
            pool.map(compile_one, list(wanted))

    binding()
    try:
        if min(threads, len(sources)) > 1:
            # Ctrl-C could leave one of the pool's locks held, but it reaches only the main thread.
            with suppress(RuntimeError):  # no thread can start, as at exit
                (driver := Thread(target=run_pool)).start()
                driver.join()
    finally:
        wanted.clear()  # after Ctrl-C, the jobs that are left fail at once
    # What failed in the pool fails again here, where the caller sees it.
    return [codes.get(index) or _compile(source) for index, source in enumerate(sources)]


def translate(ir: str, machine: Any) -> str:
    """Assembly text. The kernels are written as they should run, so few passes are needed."""
    llvm = binding()
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        with llvm.create_new_module_pass_manager() as passes:
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder:
                passes.run(module, builder)
        return as_one_section(_emit(machine, module, as_object=False).decode(), machine.triple)


def assemble(assembly: str, machine: Any) -> bytes:
    """Object code, for this CPU's architecture only."""
    llvm = binding()
    escaped = assembly.replace("\\", r"\5C").replace('"', r"\22")
    with llvm.create_context() as context, llvm.parse_assembly(f'module asm "{escaped}"', context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        return _emit(machine, module, as_object=True)


def machine_for(target: Isa, triple: str | None = None) -> Any:
    """For this CPU, or with a `triple` for any that has the instruction set."""
    llvm = binding()
    wanted = dict.fromkeys(target.features, True)
    features = wanted if triple else host_features() | wanted
    if not triple and "avx512f" not in wanted and target.features:
        features = {name: on and not name.startswith(("avx512", "avx10")) for name, on in features.items()}
    return llvm.Target.from_triple(triple or llvm.get_process_triple()).create_target_machine(
        cpu="" if triple else llvm.get_host_cpu_name(),
        features=",".join(f"{'+' if on else '-'}{name}" for name, on in sorted(features.items())),
        reloc="pic",
        codemodel="small",
        jit=True,
    )


@cache
@delays_forks
def binding() -> Any:
    try:
        from llvmlite import binding
    except Exception as error:
        raise JitUnavailableError(f"the jit target cannot load LLVM: {error}") from error

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()
    return binding


@delays_forks
@keeps_subnormals
def _compile(source: Source) -> bytes:
    ir, target = source.ir(), source.isa
    idle = _idle_machines.setdefault(target, [])
    try:
        machine = idle.pop()
    except IndexError:
        machine = machine_for(target)
    code = assemble(translate(ir, machine), machine)
    idle.append(machine)
    return code


def _emit(machine: Any, module: Any, as_object: bool) -> bytes:
    """`emit_object` or `emit_assembly`, without llvmlite's global lock.

    This is four fifths of a compilation. LLVM allows it on many threads if each has its own context and
    its own machine. Where llvmlite's internals differ from these, the lock stays.
    """
    ffi = binding().ffi
    unlocked = getattr(ffi.lib.LLVMPY_TargetMachineEmitToMemory, "_cfn", None)
    if unlocked is None or len(unlocked.argtypes) != 4:
        return bytes(machine.emit_object(module) if as_object else machine.emit_assembly(module).encode())
    with ffi.OutputString() as error:
        buffer = unlocked(machine, module, int(as_object), error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
