"""The native loop that calls a table of kernels, alone or with helper threads.

A large kernel's items are cut into chunks. One word, the ticket, holds the range of chunks that
nobody has taken. Each thread takes a share of what is left, so that all finish together: the leader
from the front and helpers from the back, which keeps each on the same part of every tensor. The
leader waits only for chunks that were taken, so a helper that comes late, or never, costs nothing.

A kernel that the leader runs alone may choose the next row, or hand control back to Python.
"""

from dataclasses import replace
from enum import IntEnum

from oneop.kernels.jit.codegen.assembly import current, instruction, statement
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Pointer, Variable, Work, repeat_while, when
from oneop.kernels.jit.codegen.values import BOOL, I64, Index, Value, select, unify

IDLE, FINISHED = 0, -1  # tickets with no chunks
_BITS = 12  # of each end of a ticket's range. The bits above count the kernels that have been shared.
MAX_CHUNKS = 2**_BITS - 1
# The table starts with the shared words. The two that all threads write have cache lines of their own.
TICKET, COMPLETED, ROW, SERIAL, THREADS, RESUME, ROW_COUNT, LOCAL, HEADER = 0, 16, 32, 33, 34, 35, 36, 37, 48
_FAR = 2**40  # a jump past the end of any table


class Column(IntEnum):
    CODE = 0
    ARGUMENTS = 1
    ITEMS = 2
    CHUNKS = 3


_TABLE = Pointer("%arguments", I64)


def jump(work: Work, rows: Index) -> None:
    """Once this kernel returns, the leader goes on so many rows further. The usual distance is 1."""
    _distance(work).store(unify(rows)[0])


def hand_back(work: Work) -> None:
    """Once this kernel returns, Python runs its step's fallback. Unless that raises, the next row follows."""
    jump(work, _FAR)


def lead(work: Work) -> None:
    """Runs the rows from RESUME on. It leaves RESUME at 0, or after the row that handed back.

    It is given only the table, as each further argument costs ctypes as much as a small kernel takes.
    """
    local = replace(work.local, name=instruction(f"load ptr, ptr {(_TABLE + LOCAL).name}"))
    work = work._replace(last=(_TABLE + ROW_COUNT).load(), local=local)
    latest, coming = Variable(-1), Variable(_load_acquire(RESUME))
    _store_release(RESUME, 0)
    going = Variable(coming.get() < work.last)
    with when(going.get()):
        for _ in repeat_while(going):
            row = coming.get()
            jump(work, 1)
            _run_row(work, row, latest)
            distance = _distance(work).load()
            (_TABLE + RESUME).store(select(distance.equals(_FAR), row + 1, 0))
            coming.set(row + distance)
            going.set(coming.get() < work.last)
    _store_release(TICKET, FINISHED)


def _distance(work: Work) -> Pointer:
    return work.note + -1


def _run_row(work: Work, row: Value, latest: Variable) -> None:
    chunks = _cell(row, Column.CHUNKS)
    with when(chunks <= 1):
        work.forget()
        _call(row, 0, _cell(row, Column.ITEMS), work)
    with when(chunks > 1):
        serial = _load_acquire(SERIAL) + 1 & 2**32 - 1
        for word, value in ((SERIAL, serial), (ROW, row), (COMPLETED, 0)):
            _store_release(word, value)
        _store_release(TICKET, serial << 2 * _BITS | chunks)
        going = Variable(chunks > 1)
        for _ in repeat_while(going):
            _take_share(work, latest, from_front=True)
            going.set(_load_acquire(COMPLETED) < chunks)


def assist(work: Work) -> None:
    latest, going = Variable(-1), Variable(work.first <= work.last)
    for _ in repeat_while(going):
        going.set(_take_share(work, latest, from_front=False).differs(FINISHED))


def _take_share(work: Work, latest: Variable, from_front: bool) -> Value:
    """`latest` is the serial number of the kernel that this thread last worked on."""
    ticket = _load_acquire(TICKET)
    serial, low, high = ticket >> 2 * _BITS, ticket >> _BITS & MAX_CHUNKS, ticket & MAX_CHUNKS
    with when(low >= high):
        if "fma" in isa().features:  # an x86
            current().declarations["declare void @llvm.x86.sse2.pause()"] = None
            statement("call void @llvm.x86.sse2.pause()")
    with when(low < high):
        count = (high - low - 1) // (_load_acquire(THREADS) + 1) + 1
        first, rest = (low, ticket + (count << _BITS)) if from_front else (high - count, ticket - count)
        swap = instruction(f"cmpxchg ptr {(_TABLE + TICKET).name}, {ticket}, {rest} acq_rel acquire")
        with when(Value(instruction(f"extractvalue {{i64, i1}} {swap}, 1"), BOOL)):
            with when(serial.differs(latest.get())):
                latest.set(serial)
                work.forget()
            row = _load_acquire(ROW)
            items, chunks = _cell(row, Column.ITEMS), _cell(row, Column.CHUNKS)
            _call(row, first * items // chunks, (first + count) * items // chunks, work)
            instruction(f"atomicrmw add ptr {(_TABLE + COMPLETED).name}, {count} acq_rel")
    return ticket


def _cell(row: Index, column: Column) -> Value:
    return (_TABLE + (row * len(Column) + (HEADER + column))).load()


def _call(row: Index, first: Index, last: Index, work: Work) -> None:
    code, arguments = (
        instruction(f"inttoptr {_cell(row, c)} to ptr") for c in (Column.CODE, Column.ARGUMENTS)
    )
    start, stop = unify(first, last)
    statement(f"call void {code}(ptr {arguments}, {start}, {stop}, ptr {work.local.name})")


def _load_acquire(word: int) -> Value:
    return Value(instruction(f"load atomic i64, ptr {(_TABLE + word).name} acquire, align 8"), I64)


def _store_release(word: int, value: Index) -> None:
    statement(f"store atomic {unify(value)[0]}, ptr {(_TABLE + word).name} release, align 8")
