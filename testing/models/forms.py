"""An operator's form: the operator, and the type of its main operand."""

from oneop.kernels.registry import Key, definition
from oneop.schema.enums import TensorType
from oneop.schema.tables import OMITTED, Model, Operator, SubGraph

Form = tuple[Key, TensorType]


def main_operand(model: Model, operator: Operator) -> int | None:
    """The tensor that it works on, or if it has no such input, its first output."""
    entry = definition(model.op(operator), operator.options)
    operands = [*operator.inputs[entry.data if entry else 0 :], *operator.outputs]
    return next((index for index in operands if index != OMITTED), None)


def forms_in(model: Model, *graphs: SubGraph) -> list[Form]:
    """The distinct ones in these subgraphs, or in all."""
    forms = (
        (model.op(operator), graph.tensors[index].type)
        for graph in graphs or model.subgraphs
        for operator in graph.operators
        if (index := main_operand(model, operator)) is not None
    )
    return list(dict.fromkeys(forms))
