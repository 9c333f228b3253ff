"""Tries mutated models in worker processes, and prints each distinct fault once, with a file that has it.

A fault is an exception other than `oneop.Error`, a warning, a crash, or more than 10 s of processor
time, with `max_bytes` at 64 MiB and 4 GiB of address space. The status is 1 if there is one.
"""

import argparse
import faulthandler
import multiprocessing
import re
import resource
import signal
import sys
import tempfile
import traceback
from collections import Counter
from multiprocessing.connection import Connection, wait
from pathlib import Path
from random import Random

from mutator import mutate
from starting_models import Collection, find_collections, starting_model
from trial import try_model

SECONDS, ADDRESS_SPACE = 10, 4 << 30


def work(
    numbers: range, args: argparse.Namespace, models: list[Collection], log: int, pipe: Connection
) -> None:
    """Sends each model before trying it, so that the parent has it if this process dies."""
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(log, all_threads=False)
    for timeout in (signal.SIGPROF, signal.SIGALRM):
        faulthandler.register(timeout, log, all_threads=False, chain=True)
    for number in numbers:
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        signal.alarm(12 * SECONDS)  # a deadlock uses no processor time
        random = Random(f"{args.seed} {number}")
        try:
            content = mutate(starting_model(random, models), random)
            pipe.send(content)
            pipe.send(("ran" if try_model(content, args.target) else "refused", ""))
        except Exception as error:
            frames = [
                f for f in traceback.extract_tb(error.__traceback__) if "site-packages" not in f.filename
            ]
            pipe.send((f"{type(error).__name__} at {frames[-1].filename}:{frames[-1].lineno}", str(error)))


class Worker:
    def __init__(self, numbers: range, args: argparse.Namespace, models: list[Collection]) -> None:
        self.numbers, self.content = numbers, b""  # those that remain, and the model being tried
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the worker
        self.pipe, theirs = multiprocessing.Pipe(duplex=False)
        self.process = multiprocessing.get_context("fork").Process(
            target=work, args=(numbers, args, models, self.log.fileno(), theirs), daemon=True
        )
        self.process.start()
        theirs.close()

    def cause_of_death(self) -> tuple[str, str]:
        self.process.join()
        self.log.seek(0)
        frames = re.findall(r'File "(.*)", line (\d+)', self.log.read().decode(errors="replace"))
        places = [f"{file}:{line}" for file, line in frames if "site-packages" not in file] or ["?"]
        code = self.process.exitcode
        kind = "timeout" if -code in (signal.SIGPROF, signal.SIGALRM) else f"crash ({code})"
        return f"{kind} at {places[0]}", " < ".join(place.rpartition("/")[2] for place in places[1:6])


def fuzz(args: argparse.Namespace) -> Counter[str]:
    models, outcomes = find_collections(args.models), Counter()
    workers = [Worker(range(k, args.count, args.jobs), args, models) for k in range(args.jobs)]
    while workers := [worker for worker in workers if worker.numbers]:
        ready = wait([worker.pipe for worker in workers])
        worker = next(worker for worker in workers if worker.pipe in ready)
        try:
            message = worker.pipe.recv()
        except EOFError:
            message = worker.cause_of_death()
            workers.remove(worker)
            workers.append(Worker(worker.numbers[1:], args, models))
        if isinstance(message, bytes):
            worker.content = message
            continue
        outcome, detail = message
        if outcome not in (*outcomes, "ran", "refused"):
            path = args.output / f"{args.target}-{args.seed}-{worker.numbers[0]}.tflite"
            args.output.mkdir(parents=True, exist_ok=True)
            path.write_bytes(worker.content)
            print(f"{outcome}: {detail!a:.200}\n    {path}", flush=True)
        outcomes[outcome] += 1
        worker.numbers, worker.content = worker.numbers[1:], b""
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", type=Path, help="more models to start from: folders, zips or files"
    )
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--target", default="reference")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--output", type=Path, default=Path("fuzz-faults"), help="the folder for faulty models"
    )
    parser.add_argument(
        "--replay", action="store_true", help="try the given files as they are, in this process"
    )
    args = parser.parse_args()
    if args.replay:
        faulthandler.enable()
        for path in args.models:
            print(path, "ran" if try_model(path.read_bytes(), args.target) else "was refused", flush=True)
        return 0
    outcomes = fuzz(args)
    ran, refused = outcomes.pop("ran", 0), outcomes.pop("refused", 0)
    print(f"{args.count:,} models: {ran:,} ran, {refused:,} were refused, {outcomes.total():,} had a fault")
    return 1 if outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
