"""Runs models. Import from here what a program imported from `ai_edge_litert.interpreter`."""

from .interpreter import Interpreter
from .signatures import SignatureRunner
from .stand_ins import Delegate, OpResolverType, load_delegate

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]
