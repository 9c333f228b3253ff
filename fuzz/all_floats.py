"""Holds the jit target's exact functions to the reference target on all 2**32 float32 inputs.

python fuzz/all_floats.py [NAME ...] [--every N]
"""

import argparse
import sys

import numpy as np

from oneop import Interpreter, SingleOpModel, f32

FUNCTIONS = {
    "EXP": ("EXP", {}),
    "LOGISTIC": ("LOGISTIC", {}),
    "TANH": ("TANH", {}),
    "ELU": ("ELU", {}),
    "GELU": ("GELU", {"approximate": False}),
    "GELU_TANH": ("GELU", {"approximate": True}),
}
BLOCK = 1 << 16


def mismatches(name, every=1):
    """The inputs on which the two targets differ, among every so many bit patterns. All NaNs are equal."""
    op, options = FUNCTIONS[name]
    content = SingleOpModel(op, f32[BLOCK], **options).to_bytes()
    jit, reference = (Interpreter(model_content=content, target=target) for target in ("jit", "reference"))
    offsets, found = np.arange(BLOCK, dtype=np.uint32) * np.uint32(every), []
    for start in range(0, 2**32, BLOCK * every):
        x = (offsets + np.uint32(start)).view(np.float32)
        (got,), (expected,) = jit.run(x), reference.run(x)
        differs = got.view(np.uint32) != expected.view(np.uint32)
        if differs.any():
            found += x[differs & ~(np.isnan(got) & np.isnan(expected))][:10].tolist()
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=FUNCTIONS)
    parser.add_argument("--every", type=int, default=1)
    args, status = parser.parse_args(), 0
    for name in args.names:
        found = mismatches(name, args.every)
        print(name, f"differs at {[x.hex() for x in found[:10]]}" if found else "agrees", flush=True)
        status |= bool(found)
    sys.exit(status)
