"""The native loop that calls a table of kernels, alone or with helper threads.

A large kernel's items are cut into chunks. One word, the ticket, holds the kernel's row and the
range of chunks that nobody has taken. The leader takes from the front and helpers from the back, so
each tends to get the same part of every tensor. The leader waits only for chunks that were taken:
a helper that comes late, or never, costs nothing.
"""

from enum import IntEnum

from .assembly import current, instruction, statement
from .isa import isa
from .language import Pointer, Variable, Work, loop, repeat_while, when
from .values import BOOL, I64, Index, Value, unify

IDLE, FINISHED = 0, -1  # tickets with no chunks
MAX_CHUNKS = 255
# The table starts with two shared words, each in a cache line of its own.
TICKET, COMPLETED, HEADER = 0, 16, 32


class Column(IntEnum):
    CODE = 0
    ARGUMENTS = 1
    ITEMS = 2
    CHUNKS = 3


_TABLE = Pointer("%arguments", I64)


def lead(work: Work) -> None:
    """Runs the rows from `first` to `last`."""
    for row in loop(work.last, start=work.first):
        chunks = _cell(row, Column.CHUNKS)
        with when(chunks <= 1):
            _call(row, 0, _cell(row, Column.ITEMS), work)
        with when(chunks > 1):
            _publish(COMPLETED, 0)
            _publish(TICKET, chunks | row * 0x10000)
            going = Variable(chunks > 1)
            for _ in repeat_while(going):
                _take_chunk(work, from_front=True)
                going.set(_observe(COMPLETED) < chunks)
    _publish(TICKET, FINISHED)


def assist(work: Work) -> None:
    going = Variable(work.first <= work.last)
    for _ in repeat_while(going):
        going.set(_take_chunk(work, from_front=False).differs(FINISHED))


def _take_chunk(work: Work, from_front: bool) -> Value:
    ticket = _observe(TICKET)
    row, low, high = ticket >> 16, ticket >> 8 & 0xFF, ticket & 0xFF
    with when(low >= high):
        if "fma" in isa().features:  # an x86
            current().declarations["declare void @llvm.x86.sse2.pause()"] = None
            statement("call void @llvm.x86.sse2.pause()")
    with when(low < high):
        rest = ticket + 0x100 if from_front else ticket - 1
        swap = instruction(f"cmpxchg ptr {(_TABLE + TICKET).name}, {ticket}, {rest} acq_rel acquire")
        with when(Value(instruction(f"extractvalue {{i64, i1}} {swap}, 1"), BOOL)):
            chunk = low if from_front else high - 1
            items, chunks = _cell(row, Column.ITEMS), _cell(row, Column.CHUNKS)
            _call(row, chunk * items // chunks, (chunk + 1) * items // chunks, work)
            instruction(f"atomicrmw add ptr {(_TABLE + COMPLETED).name}, i64 1 acq_rel")
    return ticket


def _cell(row: Index, column: Column) -> Value:
    return (_TABLE + (row * len(Column) + (HEADER + column))).load()


def _call(row: Index, first: Index, last: Index, work: Work) -> None:
    code, arguments = (
        instruction(f"inttoptr {_cell(row, c)} to ptr") for c in (Column.CODE, Column.ARGUMENTS)
    )
    start, stop = unify(first, last)
    statement(f"call void {code}(ptr {arguments}, {start}, {stop}, ptr {work.local.name})")


def _observe(word: int) -> Value:
    return Value(instruction(f"load atomic i64, ptr {(_TABLE + word).name} acquire, align 8"), I64)


def _publish(word: int, value: Index) -> None:
    statement(f"store atomic {unify(value)[0]}, ptr {(_TABLE + word).name} release, align 8")
