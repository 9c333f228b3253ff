"""From kernels and their arguments to machine code, through the caches in memory and on disk."""

import hashlib
from collections.abc import Callable, Sequence

from oneop.schema.process.forks import delays_forks

from . import cache as disk
from . import toolchain
from .loader import Code, load
from .source import Source

_KEPT_IN_MEMORY = 512

# The most recently used last. It has no lock: at worst, two threads both load a kernel.
_loaded: dict[str, Code] = {}


def codes_for(sources: Sequence[Source], threads: int = 1) -> list[Code]:
    """Those that no cache has are compiled together, on up to this many threads."""
    wanted = {source.description: source for source in sources}
    codes = {name: code for name in wanted if (code := _loaded.pop(name, None))}
    if absent := {name: source for name, source in wanted.items() if name not in codes}:
        codes.update(zip(absent, map(load, _object_codes([*absent.values()], threads)), strict=True))
    _loaded.update(codes)
    if len(_loaded) > _KEPT_IN_MEMORY:
        for name in list(_loaded)[:-_KEPT_IN_MEMORY]:
            _loaded.pop(name, None)
    return [codes[source.description] for source in sources]


def code_for(source: Source) -> Code:
    return codes_for([source])[0]


def _object_codes(sources: Sequence[Source], threads: int) -> list[bytes]:
    digest = toolchain.digest()
    keys = [digest and hashlib.sha256(digest + x.description.encode()).hexdigest() for x in sources]
    codes = [(key and disk.read(key)) or b"" for key in keys]
    if misses := [index for index, code in enumerate(codes) if not code]:
        compiled = _compiler()([sources[index] for index in misses], threads)
        is_storable = toolchain.digest() == digest  # writing the text may have loaded a module
        for index, code in zip(misses, compiled, strict=True):
            codes[index] = code
            if is_storable and (key := keys[index]):
                disk.write(key, code)
    return codes


@delays_forks
def _compiler() -> Callable[[Sequence[Source], int], list[bytes]]:
    from .llvm import compile_all

    return compile_all
