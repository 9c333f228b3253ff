"""A failure's key, which names it without its sizes or values, so that another seed gives the same one.

It is the row, the symptom, and what the shrunk case still needs: `CONV_2D/int8/values/dilation`.
"""

import zlib
from collections.abc import Collection, Hashable

from oneop.kernels.registry import Key
from oneop.schema.enums import Op
from oneop.testing.backends.backend import without_numbers
from oneop.testing.models.forms import Form
from oneop.testing.reducing.faults import Fault
from oneop.testing.reducing.trials import Draft

_ONE_STEP, _VALUES = "one-step", "values"


def row_name(form: Form) -> str:
    return f"{form[0]}/{form[1].name.lower()}"


def key_for(form: Form, fault: Fault[Draft], needs: Collection[Hashable], backend_name: str) -> str:
    """`needs` are the family's. A rounding fault needs a tie, and so keeps options that are not its cause."""
    symptom = symptom_of(fault, backend_name)
    kinds = Key if symptom == _VALUES else Op if fault.kind == "values" else ()
    names = sorted(str(need) for need in needs if isinstance(need, kinds))
    return f"{row_name(form)}/{symptom}/{'+'.join(names)}".rstrip("/")


def symptom_of(fault: Fault[Draft], backend_name: str) -> str:
    if fault.kind == "values":
        return "shape" if fault.cause else _ONE_STEP if fault.is_off_by_one else _VALUES
    if fault.kind not in ("error", "exception") and not (fault.kind == "crash" and fault.cause):
        return fault.kind
    # A command's path, or a line of its source, may change from one night to the next.
    cause = without_numbers(fault.cause.replace(without_numbers(backend_name), ""))
    return f"{fault.kind}-{zlib.crc32(cause.encode(errors='replace')):08x}"


def covers(known: str, key: str) -> bool:
    """Whether a known failure explains another. A large error is sometimes off by only one step."""
    (*row, symptom, needs), (*other_row, other, has) = _parts(known), _parts(key)
    if (symptom, other) == (_VALUES, _ONE_STEP):
        symptom, needs = other, {need for need in needs if need in Op.__members__}
    return row == other_row and symptom == other and needs <= has


def with_symptom(key: str, symptom: str) -> str:
    """The key of a known failure's case, now that it fails in this way."""
    op, type, old, _ = _parts(key)
    return key if symptom == old or (old, symptom) == (_VALUES, _ONE_STEP) else f"{op}/{type}/{symptom}"


def _parts(key: str) -> tuple[str, str, str, set[str]]:
    op, type, symptom, needs, *_ = [*key.split("/"), "", "", ""]
    return op, type, symptom, set(filter(None, needs.split("+")))
