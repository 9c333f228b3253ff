"""The operators and types that a sweep covers."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from oneop.kernels.registry import Key
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.testing.checking.graphs import GRAPHS
from oneop.testing.generate.search.registry import form_of, generated_forms
from oneop.testing.models.forms import Form, forms_in
from oneop.testing.models.sources import Source, model_of


def chosen_forms(ops: Collection[Key], types: Collection[TensorType], like: Sequence[Source]) -> list[Form]:
    """Those of the models, or else all that have a generator. Empty `ops` or `types` stand for any."""
    known = list(dict.fromkeys(chain(*map(_forms_in, like)))) if like else generated_forms()
    forms = [(op, type) for op, type in known if (op in ops or not ops) and (type in types or not types)]
    on_types = f" on {' or '.join(map(str, types))}" if types else ""
    for op in ops:
        if all(op != form[0] for form in forms):
            for type in () if like else types:
                form_of(op, type)  # its refusal lists the operator's types
            raise UsageError(
                f"{'the models have no' if like else 'there is no generator for'} {op}{on_types}"
            )
    if not forms:
        raise UsageError(f"there is no operator to check{on_types}")
    return forms


def chosen_graph_forms(types: Collection[TensorType], like: Sequence[Source]) -> list[Form]:
    """By default the types that the models compute in, or else the two that most compilers take."""
    usual = [TensorType.FLOAT32, TensorType.INT8]
    if like and not types:
        found = {type for source in like for _, type in _forms_in(source)}
        types = [type for type in (*usual, TensorType.UINT8, TensorType.INT16) if type in found]
    return [(GRAPHS, type) for type in dict.fromkeys(types or usual)]


def _forms_in(source: Source) -> Iterator[Form]:
    model = model_of(source)
    for index in dict.fromkeys([0, *(signature.subgraph_index for signature in model.signature_defs)]):
        yield from forms_in(model, model.subgraphs[index])
