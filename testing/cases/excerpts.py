"""Takes from a Python file what some of its names need, and leaves the rest of the file out."""

import ast
import textwrap
from collections.abc import Callable, Iterable, Iterator

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def excerpt(source: str, names: Iterable[str], runs_all: bool = False) -> str:
    """The top-level statements that define these names, or any name that those use. "" if one is missing.

    A statement that defines nothing, such as a call, is kept if it changes one of those names or the process.
    With `runs_all` it is always kept, as importing the file would run it.
    """
    statements = [x for x in ast.parse(source).body if not (_is_main_guard(x) or _is_docstring(x))]
    needed, kept = {*names}, set[ast.stmt]()
    if not needed <= {name for x in statements for name in _defined(x)}:
        return ""

    def is_needed(statement: ast.stmt) -> bool:
        if defined := set(_defined(statement)):
            is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
            is_block = runs_all and isinstance(statement, ast.For | ast.While | ast.With | ast.If | ast.Try)
            return is_future or is_block or "*" in defined or not needed.isdisjoint(defined)
        return runs_all or _changes(statement, needed.difference(names).__contains__)

    while new := [x for x in statements if x not in kept and is_needed(x)]:
        kept.update(new)
        needed.update(node.id for x in new for node in ast.walk(x) if isinstance(node, ast.Name))
    return _joined(source.split("\n"), [x for x in statements if x in kept])


def with_class_at_top(source: str, qualified_name: str) -> str:
    """The source, followed by a copy of the class if that is defined inside a function or another class."""
    node: ast.AST | None = ast.parse(source)
    for name in (path := [part for part in qualified_name.split(".") if part != "<locals>"]):
        node = node and next((x for x in ast.walk(node) if isinstance(x, _SCOPES) and x.name == name), None)
    if len(path) == 1 or not isinstance(node, ast.ClassDef):
        return source
    return f"{source}\n{textwrap.dedent(_joined(source.split(chr(10)), [node]))}"


def _joined(lines: list[str], statements: list[ast.stmt]) -> str:
    """Each with the blank lines before it."""
    numbers: dict[int, None] = {}
    for statement in statements:
        start = min(x.lineno for x in [statement, *getattr(statement, "decorator_list", [])]) - 1
        while start and not lines[start - 1].strip():
            start -= 1
        numbers |= dict.fromkeys(range(start, statement.end_lineno or 0))
    return "\n".join(lines[number] for number in numbers).strip("\n") + "\n"


def _defined(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _SCOPES):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _defined(child)


def _changes(statement: ast.stmt, is_needed: Callable[[str], bool]) -> bool:
    """As `library.run.argtypes = ...`, `os.environ[...] = ...` and `sys.path.append(...)` do."""
    node = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "value", None)
    text = ast.unparse(node) if isinstance(statement, ast.Assign | ast.Expr) and node else ""
    root, dot, _ = text.replace("[", ".").partition(".")
    return text.startswith(("os.environ", "sys.path")) or (bool(dot) and is_needed(root))


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
