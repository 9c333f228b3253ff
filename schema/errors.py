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
