"""A model with inputs and golden outputs, and the folder that it is saved as."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from oneop.kernels.numerics.rounding import Rounding, RoundingChoice
from oneop.schema.enums import TensorType
from oneop.schema.errors import ModelError, UsageError
from oneop.schema.reader import load
from oneop.schema.values import Array, encode
from oneop.testing.backends.backend import Session
from oneop.testing.backends.choosing import Implementation, backend_for
from oneop.testing.judging.contracts import TOLERANCE, Contract
from oneop.testing.judging.judge import Judge, Open
from oneop.testing.models.endpoints import endpoints
from oneop.testing.models.sources import Source, content_of
from oneop.testing.tracing.runs import Run as Run
from oneop.testing.tracing.runs import Runs, Trace
from oneop.testing.values.raw import from_raw

from .folder import FORMAT, INDEX, MODEL, tensor_file, write_cases

VERSION = 1


@dataclass(frozen=True, eq=False)
class Case:
    """The runs follow each other on one interpreter, so a model's state carries over."""

    content: bytes = field(repr=False)  # the model's file
    runs: tuple[Run, ...]
    rounding: RoundingChoice = "litert"
    about: str = ""
    tolerance: float = TOLERANCE  # for float outputs

    @classmethod
    def record(
        cls,
        model: Source,
        *inputs: Any,
        signature: str | None = None,
        runs: Runs = 1,
        seed: int = 0,
        **options: Any,
    ) -> Self:
        """Runs the model or a signature on `inputs`, or on random ones. `options` are the interpreter's."""
        trace = Trace(model, signature=signature, **options)
        recorded = tuple(Run(arrays, trace.run(arrays)) for arrays in trace.input_runs(inputs, runs, seed))
        return cls(trace.content, recorded, trace.rounding)

    def to_bytes(self) -> bytes:
        return self.content

    def replay(self, on: Implementation = "reference", *, floats: str = "exact") -> list[str]:
        """Runs the case on a target, a runtime or an implementation. Gives what differs, if anything."""
        with backend_for(on, self.rounding, floats=floats) as backend:
            return self.differences(backend.open(self.content), backend.open)

    def judge(self, open: Open | None = None) -> Judge:
        """`open` is that of the backend, if the judge may ask it for the model's intermediates."""
        return Judge(self.content, Contract(self.tolerance), open, rounding=self.rounding)

    def differences(self, session: Session, open: Open | None = None) -> list[str]:
        judge = self.judge(open)
        return [line for k, run in enumerate(self.runs) for line in judge(run, session(*run)).lines(k)]

    def traced_runs(self, trace: Trace) -> Iterator[Run]:
        """Runs each on `trace`. oneop's parameters describe a case only if oneop gives its outputs."""
        judge = self.judge()
        for run in self.runs:
            outputs = trace.run(run.inputs)
            if trace.rounding == self.rounding and not judge(run, outputs).is_right:
                raise UsageError(
                    "the case's outputs are not the ones that oneop computes; replay it to see where"
                )
            yield Run(run.inputs, outputs)

    def digest(self) -> str:
        """Names the case in a board's log. It covers all that decides a result, and not `about`."""
        whole = hashlib.sha256()
        for data in replace(self, about="").files().values():
            whole.update(data)
        return whole.hexdigest()[:12]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes into a new or empty folder, or over an earlier case. Other files are left alone."""
        write_cases(Path(folder), {Path(folder): self.files()})

    def files(self) -> dict[str, bytes]:
        """What the case's folder holds, by name."""
        files = {}
        types, runs = tensor_types(self.content), []
        for number, run in enumerate(self.runs):
            entry: dict[str, list[Any]] = {"inputs": [], "outputs": []}
            for side, arrays in zip(entry, run, strict=True):
                for position, (array, type) in enumerate(zip(arrays, types[side], strict=True)):
                    entry[side].append({"type": type.name, "shape": list(array.shape)})
                    files[tensor_file(number, side, position)] = encode(np.asarray(array), type)
            runs.append(entry)
        rounding = self.rounding
        if isinstance(rounding, Mapping):
            rounding = {str(op): rule for op, rule in rounding.items()}
        contents = {
            "format": FORMAT,
            "version": VERSION,
            "about": self.about,
            "rounding": rounding,
            "tolerance": self.tolerance,
            "runs": runs,
        }
        return files | {INDEX: json.dumps(contents, indent=1).encode() + b"\n", MODEL: self.content}

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        folder = Path(folder)
        try:
            index = _parse_index((folder / INDEX).read_bytes())
            runs = tuple(
                Run(*(_read_side(folder, number, side, entry[side]) for side in ("inputs", "outputs")))
                for number, entry in enumerate(index["runs"])
            )
        except OSError as error:
            raise ModelError(f"cannot read the case's {error.filename}: {error.strerror}") from error
        except (ModelError, UsageError) as error:
            raise ModelError(f"{folder}: {error}") from None
        case = cls(content_of(folder / MODEL), runs, index["rounding"], index["about"], index["tolerance"])
        types = [[type.name for type in side] for side in tensor_types(case.content).values()]
        for entry in index["runs"]:
            if (listed := [[t["type"] for t in entry[side]] for side in ("inputs", "outputs")]) != types:
                raise ModelError(f"{folder}: its inputs and outputs are {listed}; the model's are {types}")
        return case


def is_case(folder: str | os.PathLike[str]) -> bool:
    return Path(folder, INDEX).is_file()


def cases_in(top: str | os.PathLike[str]) -> list[Path]:
    """The folders of the cases in or below `top`, through links too.

    A broken link, part of a case or a folder that cannot be listed counts too, so that loading it says so.
    """
    found, seen = set[Path](), set[str]()
    for name, folders, files in os.walk(top, onerror=lambda x: found.add(Path(x.filename)), followlinks=True):
        if (real := os.path.realpath(name)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        if {INDEX, tensor_file(0, "inputs", 0), tensor_file(0, "outputs", 0)}.intersection(files):
            found.add(Path(name))
        else:
            found.update(path for file in files if not os.path.exists(path := Path(name, file)))
    if not (found and os.path.isdir(top)):
        raise UsageError(f"there is no saved case in {os.fspath(top)!r}")
    return sorted(found)


def tensor_types(content: bytes) -> dict[str, list[TensorType]]:
    inputs, outputs = ([spec.type for _, spec in side] for side in endpoints(load(content)))
    return {"inputs": inputs, "outputs": outputs}


def _parse_index(text: bytes) -> Any:
    try:
        index = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{INDEX} is not JSON: {error}") from None
    match index:
        case {"format": str(format), "version": int(version)} if format == FORMAT and version > VERSION:
            raise ModelError(
                f"the case has version {version}; this oneop reads up to {VERSION}, so upgrade it"
            )
        case {"version": 1, "about": str(), "tolerance": int() | float(), "rounding": _, "runs": [_, *_]} if (
            index.get("format") == FORMAT
            and 0 <= index["tolerance"] < float("inf")
            and all(map(_is_run, index["runs"]))
        ):
            Rounding.of(index["rounding"])
            return index
    raise ModelError(f"{INDEX} does not describe a oneop case with at least one run")


def _is_run(entry: Any) -> bool:
    match entry:
        case {"inputs": list(inputs), "outputs": list(outputs)}:
            return all(map(_is_tensor, inputs + outputs))
    return False


def _is_tensor(entry: Any) -> bool:
    match entry:
        case {"type": str(type), "shape": list(shape)}:
            return type in TensorType.__members__ and all(n.__class__ is int and n >= 0 for n in shape)
    return False


def _read_side(folder: Path, run: int, side: str, tensors: Sequence[Any]) -> tuple[Array, ...]:
    names = [tensor_file(run, side, position) for position in range(len(tensors))]
    return tuple(
        from_raw((folder / name).read_bytes(), TensorType[tensor["type"]], tuple(tensor["shape"]), name)
        for name, tensor in zip(names, tensors, strict=True)
    )
