import copy
import dataclasses
import io
import os
import pickle
import stat
import struct
import threading
import zipfile

import numpy as np
import pytest
from flat import as_litert_reads, generated_schema
from graphs import classifier
from oracle import litert, run

import oneop
from oneop import ModelError
from oneop.schema import codec, writer
from oneop.schema.options.builtin import LeakyReluOptions
from oneop.schema.packer import Packer
from oneop.schema.tables import Buffer, Metadata, Model

IMAGE = np.random.default_rng(0).integers(-128, 128, (1, 4, 4, 3), np.int8)


@pytest.fixture
def network():
    return oneop.load(classifier().to_bytes())


def outputs(content):
    return oneop.Interpreter(model_content=content).run(IMAGE)[0]


def with_labels(content, compression):
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a", compression) as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("more.txt", "bird\n")
    return file.getvalue()


def test_litert_runs_what_we_write(network):
    content = network.to_bytes()
    np.testing.assert_array_equal(run(litert(content), [IMAGE])[0], outputs(content))


def test_tflite_micro_runs_what_we_write(network):
    runtime = pytest.importorskip(
        "tflite_micro.python.tflite_micro.runtime", reason="tflite-micro is not installed"
    )
    micro = runtime.Interpreter.from_bytes(network.to_bytes())
    micro.set_input(IMAGE, 0)
    micro.invoke()
    ours = oneop.Interpreter(model_content=network.to_bytes(), rounding="tflm").run(IMAGE)[0]
    np.testing.assert_array_equal(micro.get_output(0), ours)


def test_a_file_by_another_writer_keeps_every_field(network):
    import flatbuffers

    theirs = generated_schema().ModelT.InitFromPackedBuf(network.to_bytes())
    theirs.metadataBuffer, theirs.metadata, theirs.description = [1], [], b"\xff not UTF-8"
    theirs.subgraphs[0].operators[0].customOptions = [1, 2, 3]
    theirs.subgraphs[0].tensors[0].quantization.min = [-1.0]
    theirs.buffers[0].data = []
    builder = flatbuffers.Builder()
    builder.Finish(theirs.Pack(builder), b"TFL3")
    assert as_litert_reads(oneop.load(builder.Output()).to_bytes()) == as_litert_reads(builder.Output())


def test_negative_zero_is_not_taken_for_the_default(network):
    network.subgraphs[0].operators[0].builtin_options = LeakyReluOptions(-0.0)
    assert np.signbit(oneop.load(network.to_bytes()).subgraphs[0].operators[0].options.alpha)


@pytest.mark.parametrize("inline_limit", [1 << 30, 0], ids=["inline", "appended"])
def test_buffers_are_aligned(network, inline_limit, monkeypatch):
    expected = outputs(network.to_bytes())
    monkeypatch.setattr(writer, "_INLINE_LIMIT", inline_limit)
    network.buffers += [Buffer(bytes(size)) for size in range(1, 20)]
    content = network.to_bytes()
    start = np.frombuffer(content, np.uint8).ctypes.data
    buffers = oneop.load(content).buffers[1:]
    offsets = [np.frombuffer(buffer.data, np.uint8).ctypes.data - start for buffer in buffers]
    assert all(0 < offset < len(content) and offset % 16 == 0 for offset in offsets)
    assert [buffer.offset for buffer in buffers] == ([0] * len(buffers) if inline_limit else offsets)
    np.testing.assert_array_equal(outputs(content), expected)
    np.testing.assert_array_equal(run(litert(content), [IMAGE])[0], expected)


def test_appended_data_stays_appended_and_shared(network):
    shared = bytes(range(200))
    network.buffers += [Buffer(shared, offset=2), Buffer(shared, offset=2)]
    operator = network.subgraphs[0].operators[0]
    operator.custom_options, operator.large_custom_options_offset = b"options", 2
    content = network.to_bytes()
    loaded = oneop.load(content)
    assert loaded.to_bytes() == content
    assert content.count(shared) == 1
    assert loaded.buffers[-1].data == shared
    assert loaded.subgraphs[0].operators[0].custom_options == b"options"
    with pytest.raises(ModelError, match="cut short"):
        oneop.load(content[:-1])


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_appended_zip_moves_with_the_model(network, compression):
    model = oneop.load(with_labels(network.to_bytes(), compression))
    model.buffers.append(Buffer(bytes(1000)))
    model.metadata.append(Metadata("more", len(model.buffers) - 1))
    content = model.to_bytes()
    assert zipfile.ZipFile(io.BytesIO(content)).read("labels.txt") == b"cat\ndog\n"
    # Python's zipfile forgives wrong offsets; other readers do not.
    (directory,) = struct.unpack_from("<I", content, len(content) - 6)
    (first_member,) = struct.unpack_from("<I", content, directory + 42)
    assert content.startswith(b"PK\1\2", directory)
    assert content.startswith(b"PK\3\4", first_member)


@pytest.mark.parametrize("trailer", [b"a signature", b"PK\5\6" + b"\xff" * 18, b"xPK\5\6"])
def test_any_other_trailer_is_kept_as_it_is(network, trailer):
    assert oneop.load(network.to_bytes() + trailer).to_bytes().endswith(trailer)


def test_a_field_of_a_newer_schema_is_not_dropped_silently(network):
    @dataclasses.dataclass
    class Newer(Model):
        novelty: int = 0

    packer = Packer(1024)
    packer.Finish(codec.write_table(packer, Newer(**vars(network), novelty=1)), b"TFL3")
    model = oneop.load(packer.Output())
    with pytest.raises(ModelError, match=r"would lose .*Model field 10"):
        model.to_bytes()
    model.unknown_fields.clear()
    assert oneop.load(model.to_bytes()) == network


@pytest.mark.parametrize(
    ("field", "value"), [("shape", [2**31]), ("shape", 3), ("name", 5), ("buffer", -1), ("quantization", 0.5)]
)
def test_a_value_that_a_field_cannot_hold_is_named(network, field, value):
    setattr(network.subgraphs[0].tensors[0], field, value)
    with pytest.raises(ModelError, match=f"Tensor.{field} cannot hold"):
        network.to_bytes()


def test_a_buffer_takes_an_array_but_not_a_number(network):
    network.buffers.append(Buffer(np.arange(6, dtype="<i2").reshape(2, 3).T))
    assert oneop.load(network.to_bytes()).buffers[-1].data == struct.pack("<6h", 0, 3, 1, 4, 2, 5)
    network.buffers[-1].data = 5
    with pytest.raises(ModelError, match="holds bytes, not 5"):
        network.to_bytes()


def test_a_loaded_model_copies_and_pickles(network):
    network.subgraphs[0].operators[0].custom_options = b"options"
    content = with_labels(network.to_bytes(), zipfile.ZIP_STORED)
    model = oneop.load(content)
    for clone in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert clone.to_bytes() == content
        clone.buffers[1].data = b""
    assert model.to_bytes() == content


@pytest.mark.skipif(os.name != "posix", reason="Windows has no modes, and its links need a privilege")
def test_saving_over_the_loaded_file_keeps_its_mode_and_links(network, tmp_path):
    path, link = tmp_path / "model.tflite", tmp_path / "link.tflite"
    network.save(path)
    path.chmod(0o640)
    link.symlink_to(path)
    model = oneop.load(link)
    model.description = "edited"
    model.save(link)
    assert oneop.load(path) == model
    assert (stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == (0o640, True)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    def chunks():
        yield b"half"
        raise failure

    path = tmp_path / "model.tflite"
    path.write_bytes(b"old")
    with pytest.raises(ModelError if isinstance(failure, OSError) else KeyboardInterrupt):
        writer.write_atomically(path, chunks())
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_saving_where_no_file_can_be_is_refused(network, tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "model.tflite"):
        with pytest.raises(ModelError, match="cannot write"):
            network.save(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="the platform has no named pipes")
def test_a_pipe_is_written_to_and_not_replaced(network, tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    listener = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    listener.start()
    network.save(pipe)
    listener.join(10)
    assert received == [network.to_bytes()]
    assert pipe.is_fifo()


def test_a_buffer_must_be_a_table():
    with pytest.raises(ModelError, match=r"Model\.buffers cannot hold 7"):
        Model(buffers=[7]).to_bytes()


@pytest.mark.parametrize("field", ["subgraphs", "operators", "tensors"])
def test_a_list_of_tables_takes_nothing_else(field):
    model = classifier().build()
    getattr(model if field == "subgraphs" else model.subgraphs[0], field).append(7)
    with pytest.raises(ModelError, match=f"{field} cannot hold"):
        model.to_bytes()


@pytest.mark.parametrize("length", range(1, 18))
@pytest.mark.parametrize("offset", [0, 2], ids=["inline", "appended"])
def test_a_second_save_changes_nothing(length, offset):
    graph = oneop.GraphBuilder()
    graph.output(graph.op("x" * length, oneop.f32[2], np.float32([1]), output=oneop.f32[2]))
    model = graph.build()
    model.buffers[1].offset = offset
    first = oneop.load(with_labels(model.to_bytes(), zipfile.ZIP_STORED)).to_bytes()
    assert oneop.load(first).to_bytes() == first
    assert zipfile.ZipFile(io.BytesIO(first)).read("labels.txt") == b"cat\ndog\n"
    model.trailer = b"\0\0signed"
    assert oneop.load(model.to_bytes()).trailer == model.trailer


def test_a_table_has_only_its_fields(network):
    model = oneop.load(network.to_bytes())
    graph = model.subgraphs[0]
    for table in (model, graph, graph.tensors[0], graph.operators[0].options, model.buffers[0]):
        with pytest.raises(AttributeError, match="has no field 'stride'"):
            table.stride = 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m, x: m.subgraphs[0].outputs.append(999), "refers to tensor 999"),
        (lambda m, x: setattr(m, "version", 2), "schema version 2"),
        (lambda m, x: setattr(m.buffers[x.buffer], "data", bytes(4)), "its buffer has 4"),
        (lambda m, x: setattr(m.buffers[x.buffer], "data", np.ones(2)), "its buffer has 16 bytes"),
        (lambda m, x: setattr(m.buffers[x.buffer], "data", np.int32([1, 2])), "its buffer has int32"),
        (lambda m, x: setattr(x, "shape", [1]), "its buffer has 8 bytes"),
    ],
)
def test_saving_checks_first(tmp_path, edit, message):
    oneop.SingleOpModel("NEG", np.float32([1, 2])).save(path := tmp_path / "model.tflite")
    model, before = oneop.load(path), path.read_bytes()
    edit(model, model.subgraphs[0].tensors[0])
    with pytest.raises(ModelError, match=message):
        model.save(path)
    assert path.read_bytes() == before


def test_an_empty_shape_signature_is_left_out(network):
    model = oneop.load(content := network.to_bytes())
    for tensor in model.subgraphs[0].tensors:
        tensor.shape_signature = list(tensor.shape_signature)
    assert model.to_bytes() == content
