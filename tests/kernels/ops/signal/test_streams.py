import numpy as np
import pytest
from bench import needs

import oneop
from oneop import GraphBuilder, Interpreter, SingleOpModel, i8, i16

STACKS = {"num_channels": 2, "stacker_left_context": 1}


@needs("tflm")
@pytest.mark.parametrize(
    ("op", "x", "options"),
    [
        ("SignalFramer", i16[2, 3], {"frame_size": 8, "frame_step": 3}),
        ("SignalFramer", i16[4], {"frame_size": 8, "frame_step": 2}),
        ("SignalStacker", i16[2], {**STACKS, "stacker_right_context": 2, "stacker_step": 1}),
        ("SignalStacker", i16[2], {**STACKS, "stacker_right_context": 1, "stacker_step": 3}),
    ],
)
def test_frames_become_valid_as_in_tflite_micro(model, op, x, options):
    ours, theirs = model(op, x, **options), SingleOpModel(op, x, **options, target="tflm")
    has_started = False
    for samples in np.random.default_rng(0).integers(-99, 99, (9, *x.shape)):
        (frames, valid), (expected, is_valid) = ours(samples), theirs(samples)
        has_started |= bool(np.asarray(is_valid))
        assert valid == is_valid.raw
        assert not has_started or frames == expected.raw
    assert has_started


def test_a_frame_that_is_not_whole_yet_is_zeros(model):
    frames, valid = model("SignalFramer", i16[4], frame_size=3, frame_step=2)([1, 2, 3, 4])
    assert (frames, valid) == ([[0, 0, 0], [1, 2, 3]], False)


def delay_line(target, **limits):
    content = SingleOpModel("SignalDelay", i16[-1, 2], delay_length=limits.pop("length", 3)).to_bytes()
    return Interpreter(model_content=content, target=target, **limits)


@pytest.mark.parametrize("reset", [Interpreter.reset_all_variables, Interpreter.reset_state])
def test_a_reset_forgets_the_stream(target, reset):
    interpreter = delay_line(target)
    for _ in range(2):
        outputs = [interpreter.run(np.int16([x]))[0].tolist() for x in ([1, 2], [3, 4], [5, 6])]
        assert outputs == [[[0, 0]], [[0, 1]], [[2, 3]]]
        reset(interpreter)


def test_a_resize_starts_the_stream_again(target):
    interpreter = delay_line(target, length=1)
    interpreter.run(np.int16([[1, 2]]))
    assert interpreter.run(np.int16([[3, 4], [5, 6]]))[0].tolist() == [[0, 3], [0, 5]]


def test_the_state_counts_against_max_bytes(target):
    with pytest.raises(oneop.Error, match=r"its state.*max_bytes"):
        delay_line(target, length=2**20, max_bytes=2**20).run(np.int16([[1, 2]]))


def test_a_constant_input_is_not_folded(model):
    delay = model("SignalDelay", i16.constant([7]), delay_length=1)
    assert [delay(), delay()] == [[0], [7]]


def test_a_strided_buffer_runs_the_rest_of_the_graph_only_in_its_turn(target):
    graph, codes = GraphBuilder(), i8.quantized(1.0)
    x = graph.input("x", codes[1, 1, 1, 1])
    early = graph.op("ADD", x, x, output=codes)
    slots = graph.op(
        "CIRCULAR_BUFFER", graph.op("ADD", early, x, output=codes), output=codes[1, 3, 1, 1].variable()
    )
    graph.output(early, graph.op("ADD", slots, slots, output=codes))
    interpreter = Interpreter(model_content=graph.to_bytes(), target=target)
    for _ in range(2):
        runs = [interpreter.run(np.full((1, 1, 1, 1), k, np.int8)) for k in (1, 2, 3, 4)]
        assert [first.item() for first, _ in runs] == [2, 4, 6, 8]
        assert [last.ravel().tolist() for _, last in runs] == [
            [0, 0, 0],
            [0, 6, 12],
            [0, 6, 12],
            [12, 18, 24],
        ]
        interpreter.reset_all_variables()


def test_a_registration_of_the_same_name_wins(model):
    with oneop.temporary_kernels():
        oneop.custom_op("SignalDelay")(np.negative)
        assert model("SignalDelay", i16[2])([1, 2]) == [-1, -2]
    assert model("SignalDelay", i16[2], delay_length=1)([1, 2]) == [0, 1]
