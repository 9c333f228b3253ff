"""A folder of tensors that a device wrote during one run."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oneop.kernels.operand import Operand
from oneop.schema.errors import ModelError, UsageError
from oneop.schema.values import Array
from oneop.testing.values.raw import from_raw


class Dump:
    """A file is named for its tensor's index (`7.bin`, `tensor_7.npy`) or for the tensor's name."""

    def __init__(self, folder: Path, tensors: Sequence[Operand]) -> None:
        names = [_simplified(tensor.name) for tensor in tensors]
        counts = Counter(names)
        by_name = {name: index for index, name in enumerate(names) if counts[name] == 1}
        self.name = str(folder)
        self.files: dict[int, Path] = {}
        for path in sorted(p for p in folder.iterdir() if p.suffix.lower() in (".bin", ".npy")):
            number = re.fullmatch(r"(?:tensor_?)?([0-9]+)", path.stem)
            index = int(number[1]) if number else by_name.get(_simplified(path.stem))
            if index is None or index >= len(tensors):
                raise UsageError(f"{path} is named for no single tensor: use its index, as in 7{path.suffix}")
            if self.files.setdefault(index, path) != path:
                raise UsageError(f"{self.files[index]} and {path} are both tensor {index}")
        if not self.files:
            raise UsageError(f"{folder} holds no .bin or .npy files")

    def read(self, index: int, tensor: Operand) -> Array:
        path = self.files[index]
        if path.suffix.lower() == ".bin":
            return from_raw(path.read_bytes(), tensor.type, tensor.shape, str(path))
        try:
            array = np.lib.format.open_memmap(path, "r")
        except (ValueError, EOFError, OverflowError) as error:
            raise ModelError(f"{path} is not an array of plain numbers: {error}") from None
        if array.dtype != tensor.dtype or array.shape not in (tensor.shape, (tensor.size,), tensor.shape[1:]):
            raise UsageError(f"{path} holds {array.dtype}{list(array.shape)}; tensor {index} is {tensor}")
        if array.size != tensor.size:
            raise UsageError(f"{path} holds one of the {tensor.shape[0]} items of tensor {index}, {tensor}")
        return np.array(array).reshape(tensor.shape)


def _simplified(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)
