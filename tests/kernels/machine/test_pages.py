from oneop.kernels.machine.pages import ALIGNMENT, Slabs


def test_pieces_of_slabs_are_aligned_zeroed_and_apart():
    slabs, counts = Slabs(), [1, 600_001, 0, 63, 5_000_000, *[3_000_001] * 7, 65]
    pieces = [slabs.take(count) for count in counts]
    assert [len(piece) for piece in pieces] == counts
    for mark, piece in enumerate(pieces, 1):
        assert not piece.any()
        piece[:] = mark
    assert all(piece.ctypes.data % ALIGNMENT == 0 for piece in pieces if len(piece))
    assert all((piece == mark).all() for mark, piece in enumerate(pieces, 1))
