"""Both ends of the line read frames. Each is fuzzed here, from fixed seeds."""

import random
import struct
import zlib

import pytest
from boards import needs_gcc
from c_kernels import relu

from oneop.testing import CKernel
from oneop.testing.boards.fields import Struct
from oneop.testing.boards.live.building import Builder
from oneop.testing.boards.live.lines import ProcessLine
from oneop.testing.boards.live.link import READ, Link

SPECIAL = b"~}^]\n\r\x11\x13\x00\xff"


def tricky_bytes(rng, most):
    return bytes(rng.choice([rng.choice(SPECIAL), rng.randrange(256)]) for _ in range(rng.randint(1, most)))


def damaged(rng, data):
    at = rng.randrange(len(data))
    head, tail = data[:at], data[at + 1 :]
    flipped = bytes([data[at] ^ 1 << rng.randrange(8)])
    return rng.choice([head, tail, head + tail, head + flipped + tail, head + tricky_bytes(rng, 40) + tail])


def framed(body):
    body += struct.pack("<I", zlib.crc32(body))
    return b"~" + b"".join(bytes([0x7D, x ^ 0x20] if x in b"~}\n\r\x11\x13" else [x]) for x in body) + b"~"


@pytest.mark.parametrize("seed", range(5))
def test_the_host_finds_every_whole_frame_and_invents_none(seed):
    rng, link = random.Random(seed), Link(ProcessLine([], has_children=False), patience=1)
    sent, whole, stream = [], set(), b""
    for serial in range(200):
        sent.append((READ, serial, data := tricky_bytes(rng, 60)))
        frame = framed(struct.pack("<I", READ | serial << 8) + data)
        if rng.random() < 0.5:
            whole.add(sent[-1])
        stream += (frame if sent[-1] in whole else damaged(rng, frame)) + tricky_bytes(rng, 30) * (serial % 2)
    at = 0
    while at < len(stream):
        link._receive(stream[at : (at := at + rng.choice([1, 2, 7, 300]))])
    assert whole <= set(link._frames)
    assert list(link._frames) == [frame for frame in sent if frame in link._frames]


class NoisyLine(ProcessLine):
    chunk_bytes, random = 256, random.Random(0)

    def write(self, data):
        super().write(self._noisy(data))

    def read(self, timeout):
        return self._noisy(super().read(timeout))

    def reply_seconds(self, size):
        return 0.001

    def _noisy(self, data):
        return damaged(self.random, data) if data and self.random.random() < 0.2 else data


@needs_gcc
def test_the_runners_memory_gets_what_was_sent_and_nothing_else(tmp_path):
    rng, builder = random.Random(0), Builder(CKernel(relu(tmp_path)))
    link = Link(line := NoisyLine(builder.build(Struct.of([], {"RELU"}, "FLOAT32")), False), patience=60)
    try:
        link.greet()
        link.write(0, bytes(memory := bytearray(2000)))
        for _ in range(60):
            offset, data = rng.randrange(1500), tricky_bytes(rng, 500)
            link.write(offset, data)
            memory[offset : offset + len(data)] = data
            line.write(tricky_bytes(rng, 200))
            # These have good checksums, and lie outside the memory.
            for verb, start, size in (b"r", 2**32 - 1, 2), (b"r", 8, 2**32 - 4), (b"w", 2**32 - 2, 4):
                line.write(framed(verb + struct.pack("<3x2I", start, size))[:-1] + framed(b"abcd")[1:])
        assert (link.read(0, len(memory)), link.retries > 0) == (memory, True)
    finally:
        line.close()
