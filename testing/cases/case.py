"""A model with inputs and golden outputs, and the folder that it is saved as."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from oneop.kernels.numerics.rounding import Rounding, RoundingChoice
from oneop.schema.enums import TensorType
from oneop.schema.errors import ModelError, UsageError
from oneop.schema.reader import load
from oneop.schema.tables import Model
from oneop.schema.values import Array, encode, type_of
from oneop.testing.backends.backend import DeclinedError, Session
from oneop.testing.backends.choosing import Implementation, backend_for
from oneop.testing.judging.contract_file import tables_in
from oneop.testing.judging.contracts import TOLERANCE, Contract
from oneop.testing.judging.judge import Judge, Open
from oneop.testing.models.endpoints import endpoints
from oneop.testing.models.forms import forms_in
from oneop.testing.models.sources import Source, content_of
from oneop.testing.tracing.cutting import UNSEEDED, draws_unseeded
from oneop.testing.tracing.runs import Run, Runs, Trace
from oneop.testing.values.raw import from_raw

from .evidence import Evidence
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
    contract: Contract = field(default_factory=Contract, repr=False)  # its `tolerance` is not used
    failure: str = ""  # the key of the failure that `check` saved it for
    evidence: Evidence | None = field(default=None, repr=False)  # if a backend has failed on it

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
        with backend_for(on, self.rounding, floats=floats, contract=self.contract) as backend:
            return self.differences(backend.open(self.content), backend.open)

    def under(self, contract: Contract | None) -> Self:
        """With that contract's allowances, and if it asks for other rounding, with new golden outputs."""
        if contract is None or not contract.tables:
            return self
        case, rounding = replace(self, contract=contract), contract.rounding_of(self.content, self.rounding)
        if rounding == self.rounding:
            return case
        trace = Trace(self.content, rounding=rounding)
        return replace(case, runs=tuple(Run(x, trace.run(x)) for x, _ in self.runs), rounding=rounding)

    def require_repeatable(self, model: Model | None = None) -> None:
        """A backend may still crash on such a case, so run it first. `model` spares reading the file."""
        model = model or load(self.content)
        if draws_unseeded(model, model.subgraphs[0].operators):
            raise DeclinedError(f"the case's outputs cannot be repeated: {UNSEEDED}")

    def judge(self, open: Open | None = None) -> Judge:
        """`open` is that of the backend, if the judge may ask it for the model's intermediates."""
        contract = replace(self.contract, tolerance=self.tolerance)
        return Judge(self.content, contract, open, rounding=self.rounding)

    def differences(self, session: Session, open: Open | None = None) -> list[str]:
        judge = self.judge(open)
        lines = [line for k, run in enumerate(self.runs) for line in judge(run, session(*run)).lines(k)]
        self.require_repeatable()
        return lines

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
        """Names the case in a board's log. It covers all that decides a result, not `about` or `evidence`."""
        whole = hashlib.sha256()
        for data in replace(self, about="", failure="", evidence=None).files().values():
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
        contents: dict[str, Any] = {
            "format": FORMAT,
            "version": VERSION,
            "about": self.about,
            "rounding": rounding,
            "tolerance": self.tolerance,
            "runs": runs,
        }
        terms = self.contract.for_a_case(forms_in(load(self.content))) if self.contract.tables else {}
        contents |= {key: value for key, value in (("contract", terms), ("failure", self.failure)) if value}
        if evidence := self.evidence:
            contents["evidence"] = vars(evidence) | {"outputs": []}
            for position, (array, type) in enumerate(_typed(evidence.outputs)):
                contents["evidence"]["outputs"].append({"type": type.name, "shape": list(array.shape)})
                files[tensor_file(evidence.run, "wrong", position)] = encode(array, type)
        return files | {INDEX: json.dumps(contents, indent=1).encode() + b"\n", MODEL: self.content}

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        def read(name: str) -> bytes:
            return content_of(Path(folder, name)) if name == MODEL else Path(folder, name).read_bytes()

        try:
            return cls.from_files(read)
        except OSError as error:
            raise ModelError(f"cannot read the case's {error.filename}: {error.strerror}") from error
        except (ModelError, UsageError) as error:
            raise ModelError(f"{os.fspath(folder)}: {error}") from None

    @classmethod
    def from_files(cls, read: Callable[[str], bytes]) -> Self:
        """The inverse of `files`."""
        index = _parse_index(read(INDEX))
        runs = tuple(
            Run(*(_read_side(read, number, side, entry[side]) for side in ("inputs", "outputs")))
            for number, entry in enumerate(index["runs"])
        )
        case = cls(read(MODEL), runs, index["rounding"], index["about"], index["tolerance"])
        if terms := index.get("contract"):
            ops = [op for op, _ in forms_in(load(case.content))]
            case = replace(case, contract=Contract(tables=tables_in(terms, INDEX, ops)))
        if "evidence" in index:
            case = replace(case, evidence=_read_evidence(read, index["evidence"]))
        types = [[type.name for type in side] for side in tensor_types(case.content).values()]
        for entry in index["runs"]:
            if (listed := [[t["type"] for t in entry[side]] for side in ("inputs", "outputs")]) != types:
                raise ModelError(f"its inputs and outputs are {listed}; the model's are {types}")
        return replace(case, failure=index.get("failure", ""))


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
            and isinstance(index.get("contract", {}), dict)
            and isinstance(index.get("failure", ""), str)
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


def _typed(outputs: Sequence[Array]) -> list[tuple[Array, TensorType]]:
    """A backend's outputs may have any type. None are saved unless all can be."""
    usable = (x for x in outputs if not x.dtype.hasobject or all(isinstance(y, bytes) for y in x.flat))
    typed = [(array, type) for array in usable if (type := type_of(array.dtype)) is not None]
    return typed if len(typed) == len(outputs) else []


def _read_evidence(read: Callable[[str], bytes], entry: Any) -> Evidence:
    match entry:
        case {
            "backend": str(backend),
            "kind": str(kind),
            "origin": dict(origin),
            "versions": dict(versions),
            "timeout": int(timeout) | float(timeout),
            "run": int(run),
            "outputs": list(outputs),
        } if all(map(_is_tensor, outputs)) and 0 < timeout < float("inf"):
            return Evidence(
                backend, kind, origin, versions, timeout, run, _read_side(read, run, "wrong", outputs)
            )
    raise ModelError(f"the evidence in {INDEX} is damaged; delete that field to use the case without it")


def _read_side(
    read: Callable[[str], bytes], run: int, side: str, tensors: Sequence[Any]
) -> tuple[Array, ...]:
    names = [tensor_file(run, side, position) for position in range(len(tensors))]
    return tuple(
        from_raw(read(name), TensorType[tensor["type"]], tuple(tensor["shape"]), name)
        for name, tensor in zip(names, tensors, strict=True)
    )
