"""The valid models that mutation starts from."""

import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from random import Random

from starting_graphs import graphs

from oneop.testing.generate.search import cases, registry

Collection = list[Callable[[], bytes]]  # each reads one model


def starting_model(random: Random, collections: list[Collection]) -> bytes:
    if collections and random.random() < 0.5:
        return random.choice(random.choice(collections))()
    if random.random() < 0.15:
        return random.choice(graphs())
    return generated(random.choice(list(types_by_operator())), random)


def generated(op: object, random: Random) -> bytes:
    type = random.choice(types_by_operator()[op])
    (recipe,) = cases(op, type, count=1, seed=random.getrandbits(32))
    return recipe.model().to_bytes()


@cache
def types_by_operator() -> dict[object, list[object]]:
    types = defaultdict(list)
    for op, type in registry.generated_forms():
        types[op].append(type)
    return dict(types)


def find_collections(paths: Iterable[Path]) -> list[Collection]:
    """The models of each zip, and each loose model, in these files and folders."""
    found = []
    for file in (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])):
        if file.suffix == ".tflite":
            found.append([file.read_bytes])
        elif file.suffix == ".zip":
            with zipfile.ZipFile(file) as archive:
                names = [name for name in archive.namelist() if name.endswith(".tflite")]
            found.append([partial(_member, file, name) for name in names])
    return [collection for collection in found if collection]


def _member(file: Path, name: str) -> bytes:
    with zipfile.ZipFile(file) as archive:
        return archive.read(name)
