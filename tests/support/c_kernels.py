"""Small kernels in C, and a board made of a process and a pseudo-terminal."""

import os
import random
import select
import subprocess
import threading
from contextlib import contextmanager, suppress

RELU = """\
#include <stdio.h>
#include <stdlib.h>
#include "oneop_runner.h"

int oneop_kernel(const oneop_case *c) {
    if (!oneop_is(c->op, "RELU") || !oneop_is(c->input_type, "FLOAT32")) return oneop_decline("only RELU");
    const float *x = c->input;
    float *y = c->output;
    int n = c->output_size;
    for (int i = 0; i < n; i++) y[i] = x[i] < 0 ? 0 : x[i];
    FAULT
    return 0;
}
"""


def relu(folder, fault="", after=""):
    """A float32 RELU that runs `fault` once it has written its `n` values from `x` to `y`."""
    (path := folder / "kernel.c").write_text(RELU.replace("FAULT", fault) + after)
    return path


class MockBoard:
    """Relays between a terminal and firmware, which starts again whenever it ends."""

    def __init__(self, command, loss):
        self.command, self.loss, self.random = command, loss, random.Random(0)
        self.terminal, self.other_end = os.openpty()
        self.port = os.ttyname(self.other_end)
        self.dropped = self.boots = 0
        self.must_reset = self.is_done = False

    def relay(self):
        while not self.is_done:
            with subprocess.Popen(
                self.command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ) as firmware:
                self.boots, self.must_reset = self.boots + 1, False
                if self.boots > 1:
                    os.write(self.terminal, b"\0\xffboot ~ rom }v1\r\n")
                with suppress(OSError):
                    self._carry(firmware.stdout.fileno(), firmware.stdin.fileno())
                firmware.kill()

    def _carry(self, from_firmware, to_firmware):
        ends = {self.terminal: to_firmware, from_firmware: self.terminal}
        while not (self.is_done or self.must_reset):
            for source in select.select(list(ends), [], [], 0.01)[0]:
                if not (data := os.read(source, 4096)):
                    return
                kept = bytes(byte for byte in data if self.random.random() >= self.loss)
                self.dropped += len(data) - len(kept)
                os.write(ends[source], kept)


@contextmanager
def mock_board(command, loss=0.0):
    import tty

    board = MockBoard(command, loss)
    tty.setraw(board.other_end)
    thread = threading.Thread(target=board.relay)
    thread.start()
    try:
        yield board
    finally:
        board.is_done = True
        thread.join()
        os.close(board.terminal)
        os.close(board.other_end)
