"""Upload and Download, through a channel with gRPC's default limits."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.harness import Server, assert_tensors, refused, wait_until
from tests.server.stubs import (
    Outbox,
    arrays_of,
    chunk,
    download,
    holdings,
    send_upload,
    start_download,
    stub,
    typed_errors,
    unique,
    upload,
    upload_header,
)

MIB = 2**20


def mixed_arrays(large_size):
    random = np.random.default_rng(1)
    return {
        "empty": np.zeros((0, 3), np.float32),
        "mask": random.random(5) < 0.5,
        "large": random.standard_normal((large_size, 3)).astype(np.float32),
        "scalar": np.array(-7, np.int64),
        "half": random.standard_normal((3, 3)).astype(np.float16),
        "last": np.zeros(0, np.uint8),
    }


@pytest.fixture
def owned(lease):
    return {"lifetime": {"lease": lease}}


@pytest.mark.parametrize(("large_size", "chunk_bytes"), [(4, 1), (4, 7), (900_001, 3_000_001)])
def test_tensors_come_back_whole_wherever_the_chunks_end(server, owned, large_size, chunk_bytes):
    arrays = mixed_arrays(large_size)
    uploaded = upload(server, arrays, chunk_bytes, frozen=["half"], **owned)
    trainable = [each["name"] for each in uploaded["info"]["tensors"] if each.get("trainable")]
    assert trainable == ["empty", "large"]

    messages = download(server, set=uploaded["parameters"])
    assert messages[0].header.WhichOneof("state") == "version"
    assert messages[-1].stats.device == server.device
    assert_tensors(arrays_of(messages), arrays, rtol=0)


def test_a_gradient_of_uploaded_tensors_is_downloaded_with_its_absent_entries(server, owned):
    arrays = {"unused": np.ones(3), "w": np.arange(1000, dtype=np.float16), "b": np.ones(2)}
    parameters = upload(server, arrays, **owned)["parameters"]
    computation = {"text": "loss = sum(w * w) + sum(b)", "parameters": [{"parameters": parameters}]}
    targets = [{"parameters": parameters, "weight": 3}]
    reply = server.call("ComputeGradient", computation=computation, targets=targets, **owned)
    gradients = reply["results"][0]["gradients"]

    messages = download(server, set=gradients, names=["w", "unused"], release=[gradients])
    assert messages[0].header.contributions.weight == 3
    assert_tensors(arrays_of(messages), {"w": 6 * np.arange(1000), "unused": None})
    assert arrays_of(messages)["w"].dtype == np.float32
    with refused("NOT_FOUND", "HANDLE_NOT_FOUND", ""):
        download(server, set=gradients)


def sparse_gradient(server, parameters, numbers, width, owned):
    """Of `table`, with ones in these rows."""
    ones = {"shape": [len(numbers), width], "floats": [1] * (len(numbers) * width)}
    entry = {"name": "table", "tensor": ones, "rows": {"shape": [len(numbers)], "ints": numbers}}
    return server.call("AddGradients", parameters=parameters, tensors=[entry], **owned)["gradients"]


def test_a_sparse_gradient_comes_as_rows_or_whole(server, owned):
    arrays = {"table": np.zeros((1000, 2), np.float32), "b": np.zeros(1)}
    parameters = upload(server, arrays, **owned)["parameters"]
    gradients = sparse_gradient(server, parameters, [700, 3, 700], 2, owned)

    numbers, rows = arrays_of(download(server, set=gradients, sparse=True))["table"]
    assert (numbers.tolist(), rows.tolist()) == ([3, 700], [[1, 1], [2, 2]])
    whole = np.zeros((1000, 2))
    whole[numbers] = rows
    assert_tensors(arrays_of(download(server, set=gradients)), {"table": whole, "b": None})


def test_a_step_in_place_does_not_reach_a_running_download(server, owned):
    table = np.zeros((MIB, 8), np.float32)
    parameters = upload(server, {"table": table}, **owned)["parameters"]
    gradients = sparse_gradient(server, parameters, [MIB - 1], 8, owned)
    sgd = server.call("CreateOptimizer", parameters=parameters, rule={"name": "sgd"}, **owned)
    messages = start_download(server, set=parameters)
    first = next(messages)
    server.call("StepOptimizer", optimizer=sgd["optimizer"], gradients=gradients)
    assert not arrays_of([first, *messages])["table"].any()
    assert arrays_of(download(server, set=parameters))["table"][-1].all()


def test_many_small_tensors_share_one_wait_and_a_long_list_is_split(server, owned):
    arrays = {f"{i:01000}": np.array(i, np.int32) for i in range(2500)}
    uploaded = upload(server, arrays, **owned)
    messages = download(server, set=uploaded["parameters"])
    assert [message.WhichOneof("part") for message in messages] == ["header"] * 3 + [
        "chunk",
        "stats",
    ]
    assert_tensors(arrays_of(messages), arrays)
    waits = 0 if server.device == "cpu" else 1
    assert int(uploaded["stats"].get("host_waits", 0)) == messages[-1].stats.host_waits == waits


def test_a_download_is_of_one_version_though_the_set_changes_and_ends(server, owned):
    parameters = upload(server, {"x": np.ones(8 * MIB, np.float32)}, frozen=["x"], **owned)[
        "parameters"
    ]
    messages = start_download(server, set=parameters)
    first = next(messages)
    server.call(
        "Evaluate",
        computation={"text": "y = 2 * x; loss = y[0]", "parameters": [{"parameters": parameters}]},
        updates=[{"parameters": parameters, "name": "x", "output": "y"}],
        release=[parameters],
    )
    assert (arrays_of([first, *messages])["x"] == 1).all()


def test_a_reply_that_would_be_too_large_names_download(server, owned):
    parameters = upload(server, {"x": np.ones(MIB, np.float64)}, **owned)["parameters"]
    with refused("RESOURCE_EXHAUSTED", "REPLY_TOO_LARGE", "Download"):
        server.call("ReadParameters", parameters=parameters)


def test_downloading_what_is_no_set_is_refused(server, owned):
    graph = server.call("CreateGraph", text="y = 1", **owned)["graph"]
    with refused("INVALID_ARGUMENT", "WRONG_HANDLE_KIND", "parameters or of gradients"):
        download(server, set=graph)


def test_an_interrupted_upload_leaves_nothing_and_does_not_block_its_retry(server):
    arrays = {"x": np.ones(MIB, np.float32)}
    fields = {"lifetime": {"name": unique()}, "request_id": {"id": unique()}}
    before = holdings(server)
    with Outbox() as outbox:
        outbox.send(upload_header(arrays, **fields))
        outbox.send(chunk(bytes(MIB)))
        stalled = stub(server, "Upload").future(outbox)
        wait_until(lambda: holdings(server) != before)
        server.call("Release", handles=[upload(server, arrays, **fields)["parameters"]])
        stalled.cancel()
        wait_until(lambda: holdings(server) == before)


def test_an_abandoned_download_frees_what_it_held_and_releases_nothing(server):
    before = holdings(server)
    parameters = upload(server, {"x": np.ones(64 * MIB, np.uint8)})["parameters"]
    cancelled = 'gradwire_calls_total{code="CANCELLED",method="Download"}'
    count = server.metrics().get(cancelled, 0)
    messages = start_download(server, set=parameters, release=[parameters])
    next(messages)
    messages.cancel()
    wait_until(lambda: server.metrics().get(cancelled, 0) > count)
    server.call("Describe", handle=parameters)
    server.call("Release", handles=[parameters])
    assert holdings(server) == before


FLAGS = {"flags": np.zeros(4, bool)}


def header_of(**tensor):
    return upload_header({}, tensors=[{"name": "x"} | tensor])


@pytest.mark.parametrize(
    ("requests", "reason", "words"),
    [
        ([], "INVALID_REQUEST", "starts with a header"),
        ([chunk(b"1")], "INVALID_REQUEST", "starts with a header"),
        ([upload_header(FLAGS)] * 2, "INVALID_REQUEST", "each message is a chunk"),
        ([upload_header(FLAGS), chunk(bytes(3))], "INVALID_TENSOR", "after 3 of the 4 bytes"),
        ([upload_header(FLAGS), chunk(bytes(5))], "INVALID_TENSOR", "more bytes"),
        ([upload_header(FLAGS), chunk(b"\0\1"), chunk(b"\1\2")], "INVALID_TENSOR", "byte 3 is 2"),
        ([upload_header(FLAGS, frozen=["other"])], "INVALID_REQUEST", "no tensor named 'other'"),
        ([header_of()], "INVALID_TENSOR", "'x': it has no dtype"),
        ([header_of(dtype="DTYPE_BOOL", shape=[-1])], "INVALID_TENSOR", "negative"),
        ([header_of(dtype="DTYPE_BOOL", absent=True)], "INVALID_REQUEST", "downloads only"),
    ],
)
def test_a_bad_upload_is_named_and_leaves_nothing(server, requests, reason, words):
    before = holdings(server)
    with refused("INVALID_ARGUMENT", reason, words):
        send_upload(server, requests)
    assert holdings(server) == before


def test_the_header_alone_is_enough_to_refuse_a_taken_name_or_too_much(server):
    name = unique()
    graph = server.call("CreateGraph", text="y = 1", lifetime={"name": name})["graph"]
    for header, code, reason in [
        (upload_header(FLAGS, lifetime={"name": name}), "ALREADY_EXISTS", "NAME_TAKEN"),
        (header_of(dtype="DTYPE_FLOAT64", shape=[2**40]), "RESOURCE_EXHAUSTED", "OUT_OF_MEMORY"),
    ]:
        with Outbox() as outbox, refused(code, reason, ""), typed_errors(server):
            outbox.send(header)
            stub(server, "Upload")(outbox)
    server.call("Release", handles=[graph])


def test_repeating_or_opening_an_upload_needs_no_memory(device):
    ones, twos = ({"x": np.full(6 * MIB, value, np.uint8)} for value in (1, 2))
    fields = {"lifetime": {"name": "model"}, "request_id": {"id": "first"}}
    with Server.on(device, "--memory-limit=10MiB") as server:
        first = upload(server, ones, **fields)
        assert upload(server, ones, chunk_bytes=99_999, **fields) == first
        with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED", ""):
            upload(server, twos, **fields)

        opened = upload(server, twos, lifetime={"name": "model", "open_existing": True})
        assert (opened["parameters"], opened["opened"]) == (first["parameters"], True)
        assert (arrays_of(download(server, set=first["parameters"]))["x"] == 1).all()


def test_the_server_makes_no_second_copy():
    size, data = 256 * MIB, bytes(range(256)) * 4096
    with Server.on("cpu") as server:

        def peak_bytes():
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

        before = peak_bytes()
        header = header_of(dtype="DTYPE_UINT8", shape=[size])
        uploaded = send_upload(server, [header] + [chunk(data)] * (size // len(data)))
        messages = start_download(server, set=uploaded["parameters"])
        assert sum(len(message.chunk) for message in messages) == size
        assert size <= peak_bytes() - before < 1.5 * size


def test_a_stalled_upload_does_not_keep_the_server_from_stopping():
    with Server.on("cpu") as server, Outbox() as outbox:
        outbox.send(upload_header(FLAGS))
        stalled = stub(server, "Upload").future(outbox)
        wait_until(lambda: holdings(server) != (0, 0))
        server.process.terminate()
        assert server.process.wait() == 0
        assert stalled.exception() is not None
