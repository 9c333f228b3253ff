"""An operator as its prepare rule sees it: its operands, their names, its options and its state."""

from .node import BoundGraph, Context, Deferred, DynamicOutput, Like, Node, Subgraph

__all__ = ["BoundGraph", "Context", "Deferred", "DynamicOutput", "Like", "Node", "Subgraph"]
