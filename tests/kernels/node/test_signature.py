import pytest

import oneop
from oneop import UsageError
from oneop.kernels.node.signature import MANY, Many, Signature


def signature(inputs, optional=0, outputs=("output",), counts=()):
    return Signature.of(inputs, optional, outputs, counts)


@pytest.mark.parametrize(
    ("given", "count", "names"),
    [
        (signature(1), 1, ["input"]),
        (signature(1, optional=1), 2, ["input0", "input1"]),
        (signature(MANY), 2, ["input0", "input1"]),
        (signature(("condition", Many("argument"))), 3, ["condition", "argument0", "argument1"]),
        (signature(("a", "b", "c"), optional=("b", "d")), 4, ["a", "b", "c", "d"]),
    ],
)
def test_names(given, count, names):
    assert list(given.inputs.names(count)) == names


def test_an_optional_operand_may_stand_among_required_ones():
    given = signature(("a", "b", "c"), optional=("b", "d", "e"), counts=(3, 5))
    given.check([1, None, 1])
    with pytest.raises(oneop.KernelError, match=r"3 or 5 inputs \(a, \[b\], c, \[d\], \[e\]\); got 4"):
        given.check([1] * 4)
    with pytest.raises(oneop.KernelError, match=r"c \(input 2\) may not be omitted"):
        given.check([1, 1, None])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": "input"}, "a tuple of names"),
        ({"inputs": ("a", "a")}, "used twice"),
        ({"inputs": ("a b",)}, "identifier"),
        ({"inputs": ("a",), "optional": 1}, "both counts or both names"),
        ({"inputs": ("a",), "data": "b"}, "'b' is not one of the inputs"),
        ({"inputs": ("a", "permutation")}, "both an operand and an option named 'permutation'"),
    ],
)
def test_a_bad_declaration_is_refused(arguments, message):
    with oneop.temporary_kernels(), pytest.raises(UsageError, match=message):
        oneop.prepare("STABLEHLO_TRANSPOSE", **arguments)(print)
