"""Tells whether the code that is running is still that of the source files.

A notebook may stay open across an upgrade. It then runs a mix of versions, since modules load when needed.
"""

import os
import sys
from contextlib import suppress

Stamp = tuple[int, int, int, int]  # size, mtime, ctime and inode

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_FOLDERS = ("kernels", "schema")  # all that compiled kernels are made from
_PREFIXES = tuple(f"oneop.{folder}." for folder in _FOLDERS)


class Sources:
    def __init__(self) -> None:
        self.stamps: dict[str, Stamp | None] = {}  # by path, as they are now
        for folder in _FOLDERS:
            for parent, children, names in os.walk(os.path.join(_PACKAGE, folder)):
                children[:] = sorted(child for child in children if child != "__pycache__")
                paths = (parent + os.sep + name for name in sorted(names) if name.endswith(".py"))
                self.stamps.update((path, _stamp(path)) for path in paths)
        self._checked: dict[str, object] = {}  # each module's spec, which a reload replaces

    def are_on_disk(self) -> bool:
        """Whether no file has changed since."""
        return all(_stamp(path) == stamp for path, stamp in self.stamps.items())

    def are_loaded(self) -> bool:
        """Whether every module was loaded from one of these files, as it was then."""
        for name, module in sys.modules.copy().items():
            spec = name.startswith(_PREFIXES) and getattr(module, "__spec__", None)
            if spec and spec is not self._checked.get(name):
                path = os.path.abspath(spec.origin or "")
                if path not in self.stamps or self.stamps[path] != _stamp(path):
                    return False
                self._checked[name] = spec
        return True


def _stamp(path: str) -> Stamp | None:
    """An edit can keep a file's size and restore its mtime, but not its ctime, except on Windows."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return None


AT_START = Sources()
