"""Generators for the operators that turn text into features."""

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32, i8, i32, i64, string, u8
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


@generator(Op.SKIP_GRAM, string)
def skip_gram(d: Draw, op: Op, t: Spec) -> Recipe:
    size, gaps = d.size("ngram_size", 4, 4), (" ", " ", "  ", "\t", "\n ")
    # Enough words for one gram, since LiteRT's wrapper cannot hand back an empty result.
    words = "".join(f"w{k}{d.choice(*gaps)}" for k in range(size + d.integer(0, 5)))
    text = np.array([(d.choice("", " ") + words + "end" + d.choice("", " ")).encode()], object)
    options = {
        "ngram_size": size,
        "max_skip_size": d.number("max_skip_size", 0, 1, 2, 3),
        "include_all_ngrams": d.flag("include_all_ngrams"),
    }
    return d.recipe(op, t[1], inputs=[text], tolerance=0, **options)


@generator(Op.LSH_PROJECTION, f32)
def lsh_projection(d: Draw, op: Op, t: Spec) -> Recipe:
    count = d.size("count", 6, 33)
    items = d.choice(i32[count], u8[count, d.integer(1, 200)], f32[count, d.integer(1, 9)], string[count])
    weights = [f32[count]] if d.boolean() else []
    return d.recipe(
        op, t[d.integer(1, 4), d.integer(1, 32)], items, *weights, type=d.pick("type", "DENSE", "SPARSE")
    )


@generator(Op.HASHTABLE_LOOKUP, f32, i8, u8, i32, i64, string)
def hashtable_lookup(d: Draw, op: Op, t: Spec) -> Recipe:
    wanted, keys = i32[d.size("count", 12, 300)], d.values(i32[d.size("rows", 12, 300)], -8, 8)
    keys = d.choice(np.sort(keys), keys)
    values = d.quantized(t)[(len(keys), *(() if t.type == string.type else d.small_shape(0, 2)))]
    return d.recipe(op, wanted, keys, values, inputs=[d.values(wanted, -9, 9), d.values(values)])
