"""SKIP_GRAM: the n-grams of a sentence, which may skip words."""

import re
from collections.abc import Iterator

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.limits import Limits
from oneop.kernels.node import DynamicOutput, Node
from oneop.kernels.operand import require
from oneop.kernels.steps import Steps
from oneop.kernels.types import STRING
from oneop.schema.enums import Op
from oneop.schema.records import dataclass
from oneop.schema.values import Array

_STRING_OVERHEAD = 64  # bytes that Python takes for one, besides its text


@dataclass(frozen=True)
class SkipGram:
    size: int
    max_skip: int  # words left out between two neighbours in a gram
    with_shorter: bool
    limits: Limits


@prepare(Op.SKIP_GRAM, inputs=("input",), defaults={"ngram_size": 1}, example="string[1], ngram_size=2")
def skip_gram(node: Node) -> SkipGram:
    (text,), options = node.inputs, node.options
    require(text.size, f"{text} holds no sentence")
    node.dynamic_output(text)
    return SkipGram(
        size=options.ngram_size,
        max_skip=max(options.max_skip_size, -1),
        with_shorter=options.include_all_ngrams,
        limits=node.limits,
    )


@kernel(Op.SKIP_GRAM, STRING)
def grams_of_first_string(plan: SkipGram, text: Array, out: DynamicOutput) -> Steps:
    return [lambda: out.store(np.array(list(_grams(plan, _words(text.ravel()[0]))), object))]


def _words(text: bytes) -> list[bytes]:
    """LiteRT never splits at the first byte: a space there drops the first word, or joins the only one."""
    pieces = re.split(rb"\s", text[1:])
    pieces[0] = text[:1] + pieces[0]
    return [word for word in pieces[:-1] if word[:1].strip()] + [word for word in pieces[-1:] if word]


def _grams(plan: SkipGram, words: list[bytes]) -> Iterator[bytes]:
    """Depth first, with each gram after those that it begins."""
    if not 0 < plan.size <= len(words):
        return
    _check_room(plan, words)

    def candidates(chosen: int, first: int, stop: int) -> Iterator[int]:
        still_needed = 0 if plan.with_shorter else plan.size - chosen - 1
        return iter(range(first, min(stop, len(words) - still_needed) if chosen < plan.size else 0))

    gram: list[bytes] = []
    pending = [candidates(0, 0, len(words))]
    while pending:
        if (position := next(pending[-1], None)) is not None:
            gram.append(words[position])
            pending.append(candidates(len(gram), position + 1, position + 2 + plan.max_skip))
            continue
        if gram and (plan.with_shorter or len(gram) == plan.size):
            yield b" ".join(gram)
        del pending[-1], gram[-1:]


def _check_room(plan: SkipGram, words: list[bytes]) -> None:
    """Counts the grams before making them, since their number can grow exponentially."""
    word_bytes, needed = max(map(len, words)) + 1, 0
    # The grams of each length in turn, by the number of words that are before their end but not in them.
    counts = np.ones(len(words) if plan.with_shorter else len(words) - plan.size + 1)
    for length in range(1, plan.size + 1):
        each = _STRING_OVERHEAD + word_bytes * (length if plan.with_shorter else plan.size)
        needed = int(counts.sum()) * each + (needed if plan.with_shorter else 0)
        plan.limits.check_bytes(needed, f"a list of the {plan.size}-grams of {len(words)} words")
        totals = np.cumsum(counts[:-1] if plan.with_shorter else counts)
        reach = min(plan.max_skip + 1, len(totals))
        counts = totals - np.append(np.zeros(reach), totals[: len(totals) - reach])
