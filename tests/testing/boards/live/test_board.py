import subprocess
import sys

import numpy as np
import pytest
from boards import STRICT, needs_gcc, needs_m55
from c_kernels import mock_board, relu

from oneop import Error, SingleOpModel, UsageError, f32
from oneop.cli.main import main
from oneop.testing import Board, Case, CKernel, check
from oneop.testing.backends.backend import BackendError
from oneop.testing.backends.choosing import backend_for
from oneop.testing.boards.fields import Struct
from oneop.testing.boards.live.building import Builder

pytest.importorskip("serial")
pytestmark = [needs_gcc, pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")]
FIRMWARE = """
long read(int, void *, size_t), write(int, const void *, size_t);
static size_t get(uint8_t *data, size_t size) { return (size_t)read(0, data, size); }
static void put(const uint8_t *data, size_t size) { if (write(1, data, size) < 0) exit(0); }
static uint32_t cycles(void) { static uint32_t now; return now += 70; }
int main(void) {
    static uint8_t ram[6001];
    setvbuf(stdout, NULL, _IONBF, 0);
    oneop_cycles = cycles;
    oneop_serve(get, put, ram + 1, sizeof ram - 1);
}
"""
FAST = 10_000_000  # baud, which only shortens the waits on a pseudo-terminal


def firmware(folder, fault=""):
    relu(folder, fault, FIRMWARE)
    assert main(["export", "RELU", "--live", "-o", str(folder)]) == 0
    subprocess.run(["gcc", *STRICT, *folder.glob("*.c"), "-o", folder / "firmware"], check=True)
    return [folder / "firmware"]


def test_noise_prints_and_resets_are_no_verdict(tmp_path):
    with mock_board(firmware(tmp_path, 'printf("n = %d ~}\\n", n);'), loss=0.001) as board:
        calls = iter(range(99))

        def reset_now_and_then():
            board.must_reset = next(calls) % 7 == 3

        verdict = check("RELU", f32, Board(board.port, baud=FAST), cases=20, progress=reset_now_and_then)
    assert (bool(verdict), verdict.compared, board.dropped > 0, board.boots > 2) == (True, 20, True, True)
    assert "70 to 70 cycles" in str(verdict)
    assert "frames were sent again" in str(verdict)


def test_cases_fit_the_ram_with_their_scratch(tmp_path):
    with mock_board(firmware(tmp_path, "*(volatile char *)oneop_scratch(400 * (size_t)n) = 1;")) as board:
        verdict = check("RELU", f32, Board(board.port, baud=FAST), cases=10)
        assert (bool(verdict), verdict.compared) == (True, 10)
        assert "bytes of RAM" in verdict.reason
        assert verdict.coverage.max_bytes < 6000
        assert check("RELU", f32, Board(board.port, baud=9600), cases=1).coverage.max_bytes == 1024
        with pytest.raises(UsageError, match="the board's runner is for RELU"):
            check("NEG", f32, f"serial:{board.port}", cases=1)


def test_a_kernel_that_resets_the_board_is_shrunk(tmp_path):
    with mock_board(firmware(tmp_path, "if (n > 2) abort();")) as board:
        verdict = check("RELU", f32, Board(board.port, baud=FAST), shrink_calls=15)
    assert (verdict.failures[0].kind, verdict.case.runs[0].inputs[0].size < 9) == ("crash", True)


def test_a_board_that_stays_silent_is_an_error_and_the_findings_are_saved(tmp_path, capsys):
    with mock_board(firmware(tmp_path, "y[0] += 1; while (oneop_current == 3) {}")) as board:
        arguments = f"check RELU --type float32 --against serial:{board.port} --keep-going --timeout 1 -o"
        assert main([*arguments.split(), str(tmp_path / "found"), "--shrink-calls", "0"]) == 2
    assert "gave no answer in 1 s" in capsys.readouterr().err
    saved = " ".join(Case.load(folder).about for folder in (tmp_path / "found").iterdir())
    assert ("disagrees" in saved, "never answered again" in saved) == (True, True)


def test_a_command_resets_a_board_that_hangs(tmp_path):
    script = ["sh", "-c", 'echo $$ > "$0.pid"; exec "$0"', *firmware(tmp_path, "while (n > 1) {}")]
    reset = ["sh", "-c", 'kill $(cat "$0.pid")', script[-1]]
    with mock_board(script) as board, backend_for(Board(board.port, baud=FAST, reset=reset)) as backend:
        backend.timeout = 0.3
        with pytest.raises(BackendError, match="gave no answer"):
            backend.open(SingleOpModel("RELU", f32[2]).to_bytes())([np.float32([1, 2])])
        backend.timeout = 60
        assert backend.open(SingleOpModel("RELU", f32[1]).to_bytes())([np.float32([-1])])[0] == 0
        assert board.boots == 3


def test_a_port_that_is_not_there(tmp_path):
    with pytest.raises(Error, match="cannot open the serial port"):
        check("RELU", f32, f"serial:{tmp_path / 'absent'}")


@needs_m55
def test_an_emulated_board_through_a_line_that_drops_bytes(tmp_path):
    source = relu(tmp_path, "if (n > 4) y[4] += 1;")
    builder = Builder(CKernel(source, core="cortex-m55", defines="ONEOP_MEMORY_BYTES=8000"))
    with mock_board(builder.build(Struct.of([], ["RELU"])), loss=0.0005) as board:
        verdict = check("RELU", f32, Board(board.port, baud=FAST))
    assert (verdict.case.runs[0].inputs[0].size in range(5, 9), board.dropped > 0) == (True, True)
    assert "Helium" in str(verdict)
