import mmap
import os
import struct
import tempfile

import numpy as np
import pytest
from graphs import classifier, identity

import oneop
from oneop import ModelError, UsageError
from oneop.schema import codec, reader
from oneop.schema.flatbuffer import CHILD
from oneop.schema.packer import Packer
from oneop.schema.tables import Buffer, Metadata, Operator, Tensor


@pytest.fixture(scope="module")
def content():
    return classifier().to_bytes()


def test_paths_and_all_kinds_of_bytes_give_one_model(content, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(content)
    for source in (path, str(path), content, bytearray(content), memoryview(content)):
        assert oneop.load(source) == classifier().build()


def test_constants_are_views_of_the_bytes(content):
    whole = np.frombuffer(content, np.uint8)
    constants = oneop.Interpreter(model_content=content)._main.slots
    constants = [slot.operand.constant for slot in constants if slot.operand.constant is not None]
    assert len(constants) == 4
    assert all(np.shares_memory(whole, constant) for constant in constants)


def test_a_bytearray_may_change_after_loading(content):
    changing = bytearray(content)
    model = oneop.load(changing)
    changing[:] = bytes(len(changing))
    assert model.to_bytes() == content


@pytest.mark.parametrize("has_room", [True, False])
def test_a_large_model_does_not_depend_on_its_file(content, tmp_path, monkeypatch, has_room):
    monkeypatch.setattr(reader, "_MAP_ABOVE", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path if has_room else tmp_path / "absent"))
    (path := tmp_path / "model.tflite").write_bytes(content)
    model = oneop.load(path)
    assert isinstance(model.buffers[1].data.obj, mmap.mmap) == (has_room and os.name == "posix")
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(bytes(len(content)))
    assert model.to_bytes() == content


def test_a_read_only_view_of_changing_memory_is_copied(content):
    model = oneop.load(memoryview(changing := bytearray(content)).toreadonly())
    changing[:] = bytes(len(changing))
    assert model.to_bytes() == content


def test_a_file_cut_anywhere_is_refused(content):
    padding = len(content) - len(content.rstrip(b"\0"))
    for size in range(0, len(content) - padding, 3):
        with pytest.raises(ModelError, match=r"cut short|empty"):
            oneop.load(content[:size])


def test_refusals_name_the_file(tmp_path, content):
    with pytest.raises(ModelError, match=r"cannot read .*absent\.tflite.*No such file"):
        oneop.load(tmp_path / "absent.tflite")
    with pytest.raises(ModelError, match="cannot read"):
        oneop.load(tmp_path)
    (tmp_path / "cut.tflite").write_bytes(content[:100])
    with pytest.raises(ModelError, match=r"cut\.tflite: the model is cut short"):
        oneop.load(tmp_path / "cut.tflite")
    with pytest.raises(UsageError, match="a path or bytes, not int"):
        oneop.load(3)


def test_many_offsets_to_one_large_table_are_refused():
    packer = Packer(1024)
    tensor = codec.write_table(packer, Tensor(shape=[1] * 5000))
    graph = packer.table({(0, CHILD): packer.children([tensor] * 5000)})
    packer.Finish(packer.table({(0, "I"): 3, (2, CHILD): packer.children([graph] * 5000)}), b"TFL3")
    with pytest.raises(ModelError, match="the same data endlessly"):
        oneop.load(packer.Output())


def test_a_vector_longer_than_the_file_is_refused(content):
    damaged = content.replace(struct.pack("<5i", 4, 1, 4, 4, 3), struct.pack("<5i", 2**31 - 1, 1, 4, 4, 3))
    with pytest.raises(ModelError, match="cut short or damaged"):
        oneop.load(damaged)


def graph(model):
    return model.subgraphs[0]


def weights(model):
    return graph(model).tensors[1]


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        (lambda m: m, "version", 4, "schema version 4"),
        (lambda m: m, "subgraphs", [], "no subgraph"),
        (lambda m: m, "metadata", [Metadata("x", 99)], "metadata refers to buffer 99"),
        (lambda m: m.signature_defs[0], "subgraph_index", 1, "refers to subgraph 1, but there are 1"),
        (lambda m: m.signature_defs[0].inputs[0], "tensor_index", 99, "refers to tensor 99"),
        (graph, "outputs", [-1], "refers to tensor -1"),
        (lambda m: graph(m).operators[1], "inputs", [-2], "op 1 refers to tensor -2"),
        (lambda m: graph(m).operators[1], "opcode_index", 9, "op 1 refers to operator code 9"),
        (weights, "type", 99, "unknown type 99"),
        (weights, "buffer", 99, "refers to buffer 99"),
        (weights, "shape", [4, -3], "negative dimension"),
        (weights, "shape", [1] * 65, "rank 65"),
        (weights, "shape", [4, 2**31 - 1, 2**31 - 1], "its buffer has 108"),
        (weights, "is_variable", True, "may not have data"),
        (lambda m: weights(m).quantization, "zero_point", [0, 0], "4 scales but 2 zero points"),
        (lambda m: weights(m).quantization, "quantized_dimension", 4, "4 scales along axis 4"),
        (lambda m: weights(m).quantization, "quantized_dimension", -4, "4 scales along axis -4"),
    ],
)
def test_an_inconsistent_model_is_refused(content, part, field, value, message):
    model = oneop.load(content)
    setattr(part(model), field, value)
    with pytest.raises(ModelError, match=message):
        oneop.load(model.to_bytes())


def test_harmless_irregularities_are_accepted(content, tmp_path):
    model = oneop.load(content)
    graph(model).tensors[2].quantization.quantized_dimension = 3  # on a bias
    model.buffers[0] = Buffer(b"never read")
    model.buffers[1].data = bytes(model.buffers[1].data) + b"spare"
    model.buffers[1].padded_size = len(model.buffers[1].data)
    for code in model.operator_codes:
        code.builtin_code = 0  # as in files from before the field
    image = np.arange(48, dtype=np.int8).reshape(1, 4, 4, 3)
    irregular, regular = (oneop.Interpreter(model_content=c) for c in (model.to_bytes() + bytes(7), content))
    np.testing.assert_array_equal(irregular.run(image), regular.run(image))
    oneop.load(model.to_bytes()).save(tmp_path / "padded.tflite")


def test_many_ranges_of_appended_data_are_refused():
    model = identity().build()
    model.description = "x" * 100_000
    model.buffers += [Buffer(None, 2, 100_000 - k) for k in range(100)]
    packer = Packer(1024)
    with pytest.raises(ModelError, match="the same data endlessly"):
        oneop.load(bytes(packer.finish(codec.write_table(packer, model), b"TFL3")))


def test_many_operators_with_the_same_appended_options_are_refused():
    model = identity().build()
    operator = Operator(custom_options=bytes(100_000), large_custom_options_offset=2)
    model.subgraphs[0].operators = [operator] * 100
    with pytest.raises(ModelError, match="the same data endlessly"):
        oneop.load(model.to_bytes())
