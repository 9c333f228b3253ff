"""Writes a case as a script that needs only NumPy and the backend. Users' text enters it only as literals."""

import ast
import base64
import os
import re
import textwrap
import tokenize
import warnings
import zlib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from oneop.schema.atomic import protect_inputs, write_atomically
from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.values import PACKED_BITS, Array
from oneop.testing.backends.backend import TIMEOUT
from oneop.testing.backends.native import RESOLVERS
from oneop.testing.backends.origins import versions_for
from oneop.testing.models.sources import Source
from oneop.testing.values.comparing import allowed_gaps

from .case import Case, is_case, tensor_types
from .evidence import Evidence
from .excerpts import excerpt, with_class_at_top

_MOST_SPELLED = 256  # values; a larger tensor is packed
_WIDTH = 100
# Python looks for an encoding in the first two lines, so no user's text is there.
_START = "#!/usr/bin/env python3\n# Written by oneop, which also computed the expected values.\n"
_USAGE = """This script needs only NumPy and the backend, and asks LiteRT too if that is installed.
Its status is 0 if the backend is right, 2 if it could not be asked, and any other if it fails.
`--save model.tflite` writes the model."""


def export_repro(
    model: Source,
    path: str | os.PathLike[str],
    *inputs: Any,
    signature: str | None,
    seed: int,
    **options: Any,
) -> None:
    """The arguments are those of `oneop.testing.export`."""
    case = Case.load(model) if isinstance(model, str | os.PathLike) and is_case(model) else model
    if not isinstance(case, Case):
        case = Case.record(model, *inputs, signature=signature, seed=seed, **options)
    elif inputs or signature is not None or options.get("rounding", case.rounding) != case.rounding:
        raise UsageError("a script holds a case as it is, so it takes no inputs, signature or other rounding")
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if (start := file.read(len(_START))) and start != _START.encode():
                raise UsageError(
                    f"{os.fspath(path)} is not a script that oneop wrote, and would be overwritten"
                )
    with protect_inputs(model):
        write_atomically(path, [_script(case).encode()])


@keeps_subnormals
def _script(case: Case) -> str:
    evidence = case.evidence or Evidence("the backend", "", {}, versions_for({}), TIMEOUT)
    maker, adapter = _backend(case, evidence)
    data = [
        f"VERSIONS = {_literal(evidence.versions)}",
        f"TIMEOUT = {evidence.timeout!r}  # seconds",
        *[f"ADAPTER = {_text(adapter)}"] * bool(adapter),
        "\n".join(["RUNS = [", *_runs(case, evidence), "]"]),
        f"MODEL = unpacked({_packed(case.content)})",
        f"BACKEND = {f'lambda: {maker}' if maker else None}",
        'if __name__ == "__main__":\n'
        f"    sys.exit(main({_literal(evidence.backend)}, BACKEND, MODEL, RUNS, TIMEOUT, VERSIONS))",
    ]
    runner = files(__package__).joinpath("repro_runner.py").read_text("utf-8")
    used = {node.id for node in ast.walk(ast.parse("\n".join(data))) if isinstance(node, ast.Name)}
    code = excerpt(runner, {name for name in used if not name.isupper() and name != "__name__"})
    if any(x.dtype.isbuiltin == 2 for run in case.runs for side in run for x in side):
        code += "\n\nimport ml_dtypes  # it gives NumPy bfloat16 and float8\n"
    about = _text("\n\n".join(filter(None, [case.about, _USAGE])) + "\n")
    return f"{_START}{about}\n\n{code}\n\n" + "\n\n".join(data) + "\n"


def _backend(case: Case, evidence: Evidence) -> tuple[str, str]:
    """An expression that makes it, and the source that the expression needs."""
    match evidence.origin:
        case {"runtime": "tflm"}:
            return f"Micro({len(case.runs[0].outputs)})", ""
        case {"runtime": str(name)}:
            return f"LiteRt({RESOLVERS.get(name, 'BUILTIN_REF')!r})", ""
        case {"delegate": str(library), "options": dict(options)}:
            return f"LiteRt(delegate={library!r}, options={_literal(options)})", ""
        case {"target": str(target), "floats": str(floats)}:
            rounding = case.rounding if isinstance(case.rounding, str) else _as_text(case.rounding)
            return f"Target(target={target!r}, rounding={rounding!r}, floats={floats!r})", ""
        case {"command": list(words)}:
            sides = tensor_types(case.content).items()
            types = {f"{side[:-1]}{k}": type for side, each in sides for k, type in enumerate(each)}
            bits = {name: PACKED_BITS[type] for name, type in types.items() if type in PACKED_BITS}
            return f"Command({_literal(words)}, RUNS, {bits}, TIMEOUT)", ""
        case {"module": str(module), "class": str(name)}:
            return _configured(f"getattr(importlib.import_module({module!r}), {name!r})", evidence), ""
        case {"module": str(module)}:
            return f"importlib.import_module({module!r})", ""
        case {"file": str(file), "name": str(name)} | {"file": str(file), "class": str(name)}:
            return _from_file(Path(file), name, evidence)
    warnings.warn("the script holds no backend, so give it one as FILE.py:NAME when you run it", stacklevel=2)
    return "", ""


def _from_file(file: Path, qualified_name: str, evidence: Evidence) -> tuple[str, str]:
    name = qualified_name.rpartition(".")[2]
    try:
        with tokenize.open(file) as opened:
            source = with_class_at_top(opened.read(), qualified_name)
        adapter = excerpt(source, [name], runs_all="name" in evidence.origin)
    except (OSError, SyntaxError, ValueError):
        adapter = ""
    if not adapter:
        message = (
            f"{file} no longer has {name}, so give the script its backend as FILE.py:NAME when you run it"
        )
        warnings.warn(message, stacklevel=2)
        return "", ""
    modules = re.findall(r"^\s*(?:from|import) (\w+)", adapter, re.MULTILINE)
    beside = [
        x for x in modules if any(Path(file.parent, x + end).exists() for end in (".py", "/__init__.py"))
    ]
    home = f", {str(file)!r}" if beside or "__file__" in adapter else ""
    return _configured(f"defined_in(ADAPTER, {name!r}{home})", evidence), adapter


def _configured(code: str, evidence: Evidence) -> str:
    settings = [evidence.origin.get(key, {}) for key in ("arguments", "attributes")]
    return f"configured({code}, {', '.join(map(_literal, settings))})" if any(settings) else code


def _runs(case: Case, evidence: Evidence) -> Iterator[str]:
    judge = case.judge()
    for number, run in enumerate(case.runs):
        allowed = map(allowed_gaps, run.outputs, judge.bounds(run))
        yield "    Run("
        yield from _field("inputs", map(_tensor, run.inputs))
        yield from _field("expected", map(_tensor, run.outputs))
        yield from _field("wrong", map(_tensor, evidence.outputs if number == evidence.run else ()))
        yield from _field("allowed", (_tensor(x, spelled=False) if x.any() else "0" for x in allowed))
        yield "    ),"


def _field(name: str, items: Iterable[str]) -> list[str]:
    lines = [f"            {item}," for item in items]
    return [f"        {name}=[", *lines, "        ],"] if lines else [f"        {name}=[],"]


def _tensor(array: Array, spelled: bool = True) -> str:
    """Small ones are readable, if their digits give back every bit."""
    start = f"tensor({array.dtype.name!r}, {list(array.shape)}, "
    if array.dtype.hasobject:
        return f"{start}{array.ravel().tolist()!r})"
    if spelled and array.size <= _MOST_SPELLED and array.dtype.kind in "biuf" and np.isfinite(array).all():
        values = array.ravel().tolist()
        if array.dtype.kind == "f":
            values = [float(np.format_float_scientific(x)) for x in array.ravel()]
        if np.array(values, array.dtype).tobytes() == array.tobytes():
            lines = textwrap.wrap(repr(values), _WIDTH, break_on_hyphens=False)
            indent = "\n" + " " * 16
            return f"{start}{lines[0]})" if len(lines) == 1 else f"{indent.join([start.strip(), *lines])})"
    return f"{start}{_packed(array.tobytes())})"


def _packed(data: bytes) -> str:
    text = base64.b64encode(zlib.compress(data)).decode()
    lines = [text[start : start + _WIDTH] for start in range(0, len(text), _WIDTH)]
    return f'"{text}"' if len(lines) == 1 else '"""\n' + "\n".join(lines) + '"""'


def _text(text: str) -> str:
    """A string literal that keeps the text's lines."""
    escaped = "".join(c if c == "\n" or (c.isprintable() and c != "\\") else ascii(c)[1:-1] for c in text)
    return '"""\\\n' + re.sub(r'"(?="|$)', r'\\"', escaped) + '"""'


def _literal(value: Any) -> str:
    try:
        ast.literal_eval(text := repr(value))
    except (ValueError, SyntaxError, RecursionError):
        raise UsageError(f"the case's evidence holds {value!r:.80}, which is no plain value") from None
    return text


def _as_text(rounding: Any) -> dict[str, str]:
    return {str(op): str(rule) for op, rule in rounding.items()}
