"""The manual's page of operators."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from . import oddities, wording
from .entries import Entry, OptionEntry

_INTRODUCTION = """\
# Operators

oneop runs {builtins} builtin operators and {custom} custom ones. `oneop ops NAME` shows one of them, and
`oneop ops --markdown > docs/operators.md` writes this page from their definitions.

Operands are in the file's order, with the optional ones in brackets. Builders take them by position or by
keyword, and errors and exports use the same names. Each option shows the default that builders give it.
An entry links to each part of [Oddities](oddities.md) that speaks of the operator.

The types are those of the operand that picks the kernel. An integer type includes its quantized form where
the operator has one. On the jit target, a type or a form with no jit kernel runs on the reference kernel;
`oneop inspect` and `Interpreter.nodes` show which kernel each operator got.

| Word | Types |
| --- | --- |
| floats | float64, float32, float16, bfloat16 |
| integers | Signed and unsigned, of 8 to 64 bits |
| sub-byte integers | int4, uint4, int2 |
| any real type | All of those, float8 and bool |
| any fixed-width type | Those and complex numbers |
| any | Those and strings |

These choices serve many operators:

| Option | Shorthand | Choices |
| --- | --- | --- |
| `fused_activation_function` | `activation` | NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT |
| `padding` | | SAME, VALID |
| `stride_h` and its kin | `stride` | One number, or one for each axis |
| `filter_height`, `filter_width` | `filter` | Likewise |
| `dilation_h_factor` and its kin | `dilation` | Likewise |"""
_EXPLAINED_ABOVE = ("fused_activation_function", "padding")
_ODDITIES = Path(__file__).parents[2] / "docs" / "oddities.md"


def page(entries: Sequence[Entry]) -> str:
    custom = sum(entry.custom for entry in entries)
    introduction = _INTRODUCTION.format(builtins=len(entries) - custom, custom=custom)
    # An installed package has no manual to link to.
    known = _ODDITIES.read_text(encoding="utf-8") if _ODDITIES.exists() else ""
    links = oddities.links(known, [str(entry.op) for entry in entries])
    return "\n\n".join([introduction, *("\n".join(_section(x, links[str(x.op)])) for x in entries)])


def _section(entry: Entry, links: Sequence[str]) -> Iterator[str]:
    yield f"## {wording.title(entry)}\n"
    yield f"- Operands: `{wording.operand_list(entry.inputs)}` to `{wording.operand_list(entry.outputs)}`"
    for form in entry.other_forms:
        inputs, outputs = wording.operand_list(form.inputs), wording.operand_list(form.outputs)
        yield f"- With `{wording.condition(form.when)}`: `{inputs}` to `{outputs}`"
    if entry.options:
        yield f"- Options: {', '.join(map(_option, entry.options))}"
    for target, types in entry.targets.items() if entry.data else ():
        label = f"Types of `{entry.data}`" if target == "reference" else f"On {target}"
        yield f"- {label}: {wording.type_list(types)}"
    if typed := [f"`{x.name}` {wording.operand_types(x)}" for x in entry.inputs if x.types]:
        yield f"- Other types: {'; '.join(typed)}"
    if entry.example:
        yield f"- Example: `{entry.example}`"
    if links:
        yield f"- Oddities: {', '.join(links)}"


def _option(option: OptionEntry) -> str:
    default = wording.default(option)
    if option.derived or not default:
        return f"`{option.name}` ({default or option.type})"
    has_choices = option.choices and option.name not in _EXPLAINED_ABOVE
    return f"`{option.name}={default}`" + (f" ({wording.choices(option)})" if has_choices else "")
