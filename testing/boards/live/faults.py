"""Says what a kernel did, from the last words of a sanitizer, a fault handler or an emulator."""

import re

from oneop.testing.backends.backend import BackendError, Kind, failure

from .image import Image

_SHOWN_LINES = 8
_BAD_ACCESS = re.compile(r"AddressSanitizer: ([\w-]+) on address (0x\w+).*\n(READ|WRITE) of size (\d+)")
_FRAME = re.compile(r"^ *#\d+ 0x\w+ +(in .*)", re.MULTILINE)
_CFSR_BITS = {
    0: "a jump to where there is no code",
    1: "an access to memory that is not the kernel's",
    4: "a stack overflow",
    8: "a bus error on an instruction",
    9: "a bus error",
    10: "a bus error",
    16: "an undefined instruction",
    17: "an invalid state",
    19: "no such coprocessor",
    24: "an unaligned access",
    25: "a division by zero",
}


def outside(name: str, verb: str, operand: str, offset: int, size: int) -> str:
    return f"{name} {verb} outside {operand}: at offset {offset:,} of {size:,} bytes"


def error_at_exit(name: str, status: int, log: bytes, image: Image, address: int) -> BackendError:
    """`address` is that of the runner's memory."""
    text = log.decode(errors="replace")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if access := _BAD_ACCESS.search(text):
        verb, kind = _verb_and_kind(access[3])
        offset = int(access[2], 16) - address
        if region := image.nearest(offset):
            message = outside(name, verb, region.name, offset - region.offset, len(region.data))
        elif access[1] == "use-after-poison":
            message = f"{name} {verb} outside its scratch, or far from any operand"
        else:
            message = f"{name} {verb} out of bounds: {access[1]}"
        return BackendError(message, kind=kind, cause="", details=_stack(text))
    if found := re.search(r"AddressSanitizer: ([\w-]+)|(\S+ runtime error: .*)", text):
        message, details = f"{name} crashed: {found[1] or found[2]}", _stack(text)
    elif found := re.search(r"hard fault: CFSR=(0x\w+)", text):
        causes = dict.fromkeys(words for bit, words in _CFSR_BITS.items() if int(found[1], 16) >> bit & 1)
        message = f"{name} had a hard fault: {', '.join(causes) or 'of no known cause'}"
        details = text[found.start() :].removeprefix("hard fault: ").strip().splitlines()
    elif "Lockup" in text:
        first = next(k for k, line in enumerate(lines) if "Lockup" in line)
        message, details = f"{name} locked the processor up, which ended the emulator", lines[first:]
    else:  # a kernel that calls exit() has crashed too
        message, details = str(failure(name, status, log)), []
    return BackendError(message, kind="crash", cause="", details=details[:_SHOWN_LINES])


def _verb_and_kind(access: str) -> tuple[str, Kind]:
    return ("read", "overread") if access == "READ" else ("wrote", "overrun")


def _stack(report: str) -> list[str]:
    """The frames from the fault up to the kernel."""
    frames = _FRAME.findall(report)[:_SHOWN_LINES]
    last = next((k for k, frame in enumerate(frames) if frame.startswith("in oneop_kernel")), 0)
    return [frame for frame in frames[: last + 1] if "libsanitizer" not in frame]
