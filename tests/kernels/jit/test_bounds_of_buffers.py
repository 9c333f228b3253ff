from functools import partial

from fences import assert_jit_like_reference
from searching import over, searched

from oneop import Op, find
from oneop.schema.enums import TensorType
from oneop.testing.generate.search.registry import generated_forms

# Their subgraphs are compiled, whichever kernel makes the call.
CALLING = {Op.IF, Op.WHILE, Op.STABLEHLO_CASE, Op.STABLEHLO_COMPOSITE, Op.READ_VARIABLE}


@over([(op, type) for op, type in generated_forms() if op in CALLING or find(op, target="jit", dtype=type)])
def test_jit_equals_reference_inside_its_buffers(op, type):
    for recipe in searched(op, type, 3):
        assert_jit_like_reference(recipe.model, recipe.inputs, tolerance=0)
        if type == TensorType.FLOAT32:
            assert_jit_like_reference(partial(recipe.model, floats="fast"), recipe.inputs, recipe.tolerance)
