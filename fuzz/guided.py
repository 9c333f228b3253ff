"""Coverage-guided fuzzing of the reader, the prepare rules and the reference kernels, with atheris.

The arguments are libFuzzer's. The first is a folder for the corpus, which is filled if it is empty.
"""

import sys
from pathlib import Path
from random import Random

import atheris
from atheris.import_hook import HookManager

# Branches only: atheris's tracing of comparisons leaks their results, which here are often whole arrays.
with HookManager({"oneop"}, set(), enable_loader_override=True, trace_dataflow=False):
    from mutator import mutate
    from starting_models import generated, graphs, types_by_operator
    from trial import try_model

    import oneop

    oneop.find(target="reference")  # imports the kernels


def mutated(content: bytes, max_size: int, seed: int) -> bytes:
    random = Random(seed)
    changed = atheris.Mutate(content, max_size) if random.random() < 0.2 else mutate(content, random)
    return changed[:max_size]


def try_one(content: bytes) -> None:
    try_model(content, "reference", max_iterations=1000)  # instrumented loops are many times slower


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    if not any(corpus.iterdir()):
        models = [generated(op, Random(seed)) for op in types_by_operator() for seed in range(4)]
        for number, content in enumerate([*graphs(), *models]):
            (corpus / f"{number}.tflite").write_bytes(content)
    defaults = ["-max_len=65536", "-timeout=60", "-rss_limit_mb=4096"]
    atheris.Setup(
        [sys.argv[0], *defaults, *sys.argv[1:]],
        try_one,
        custom_mutator=mutated,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
