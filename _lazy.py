"""Public names that are imported when first used: pytest loads our plugin in every run, used or not."""

import importlib
import sys


def load_name(package: str, homes: dict[str, list[str]], name: str) -> object:
    """For a package's `__getattr__`. `homes` lists the names that each of its modules defines."""
    from oneop.schema.process.forks import delays_forks

    for module, names in homes.items():
        if name in names:
            value = getattr(delays_forks(importlib.import_module)(f"{package}.{module}"), name)
            setattr(sys.modules[package], name, value)
            return value
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
