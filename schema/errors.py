"""Every refusal is an `Error`, and also the built-in exception that LiteRT raises for that mistake."""


class Error(Exception):
    """Anything that oneop refuses."""


class ModelError(Error, ValueError):
    """A file is not a well-formed model, or cannot be read or written."""


class UsageError(Error, ValueError):
    """An argument is wrong: a shape, a type, a name, an index."""


class PrepareError(Error, RuntimeError):
    """A graph cannot be made ready to run: an operator rejects its operands, or has no kernel."""


class InvokeError(Error, RuntimeError):
    """Running failed: an operator rejects its values, or the interpreter is not ready."""


class ToolError(Error, RuntimeError):
    """A compiler, an emulator or a board failed. `output` has further lines, such as what it printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message, output)
        self.message, self.output = message, output

    def __str__(self) -> str:
        return f"{self.message}\n{self.output}".strip()
