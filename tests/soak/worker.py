"""One client of the soak. It checks every answer, and raises at the first that is wrong."""

import contextlib
import itertools
import queue
import time

import grpc
import numpy as np

import gradwire
from gradwire.v1 import transfer_pb2
from tests.harness import PATIENCE_SECONDS, SERVICE, assert_tensors, refused

# Long enough for a client that shares two cores with 31 others to renew it.
LEASE_SECONDS = 6
TENANT_MEMORY_MIB = 512
ENDLESS = "loss = sum(sin(w * arange(2**40)))"


def shared_objects(client):
    """Each contribution to the total has a gradient of 1, so the sum must equal the weight."""
    params = client.parameters({"w": np.zeros(300)}, name="model", exist_ok=True)
    total = client.accumulator(params, name="total", exist_ok=True)
    return params, total, params.optimizer("sgd", lr=1, name="sgd", exist_ok=True)


class Worker:
    def __init__(self, address, token, seed):
        self.address, self.token = address, token
        self.random = np.random.default_rng(seed)
        self.client = self.connect(timeout_seconds=PATIENCE_SECONDS)
        self.shared, self.total, self.optimizer = shared_objects(self.client)

    def connect(self, **options):
        return gradwire.connect(
            self.address,
            token=self.token,
            lease_seconds=LEASE_SECONDS,
            connect_timeout_seconds=PATIENCE_SECONDS,
            **options,
        )

    def train(self):
        w = self.random.normal(size=(24, 5), scale=0.2)
        params = self.client.parameters({"w": w})
        optimizer = params.optimizer("sgd", lr=0.1)
        graph = self.client.graph("loss = sum(tanh(x @ w))")
        with self.random.choice([contextlib.nullcontext, self.client.batch, self.client.stream])():
            for rows in self.random.choice([1, 7, 64, 1000, *range(100, 130)], 3):
                x = self.random.normal(size=(rows, 24))
                optimizer.step(graph.gradient(params, {"x": x}).grads)
                w = w - 0.1 * x.T @ (1 - np.tanh(x @ w) ** 2)
        assert_tensors(params.fetch(), {"w": w}, rtol=1e-6, atol=1e-6)

    def contribute(self):
        graph = self.client.graph("loss = sum(w)")
        graph.gradient(self.shared, into=self.total, weight=int(self.random.integers(1, 9)))
        spread = self.client.measure("max(abs(g - weight(g)))", g=self.total, per_parameter=True)
        assert spread["w"] == 0

    def step_together(self):
        """Each step takes 1 from every element, so the version says what a reader must see."""
        graph = self.client.graph("loss = sum(w); low = min(w); high = max(w)")
        result = graph.gradient(self.shared, outputs=["low", "high"])
        assert result.outputs["low"] == result.outputs["high"] == -result.versions[0]
        self.optimizer.step(result.grads)

    def gather(self):
        ids = self.random.integers(0, 50, self.random.integers(1, 40))
        grads = (
            self.client.graph("loss = sum(t[ids])")
            .gradient({"t": np.ones((50, 2))}, {"ids": ids})
            .grads
        )
        counts = np.bincount(ids, minlength=50)[:, None].repeat(2, axis=1)
        assert_tensors((grads + grads).fetch(), {"t": 2 * counts})

    def transfer(self):
        values = {
            "w": self.random.integers(0, 256, self.random.integers(5 << 20, 7 << 20), "uint8")
        }
        assert np.array_equal(self.client.parameters(values).fetch()["w"], values["w"])

    def save(self):
        self.shared.save()

    def misuse(self):
        def evaluate(text):
            return self.client.graph(text).evaluate(self.shared, {"i": 300}, keep=["y"])

        with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "line 1"):
            evaluate("y = (w +")
        with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", "300"):
            evaluate("y = w[i]")
        with refused("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY", "tenant's memory limit"):
            evaluate(f"y = w[0] + arange({TENANT_MEMORY_MIB << 20})")
        copy = self.shared.clone()
        copy.release()
        copy.release()

    def give_up(self):
        graph = self.client.graph(ENDLESS)
        call = self.client.submit(graph.evaluate, None, {"w": 0.5})
        time.sleep(self.random.uniform(0, 0.1))
        assert call.cancel(), call.exception()

    def break_off_an_upload(self):
        header = {"tensors": [{"name": "w", "dtype": "DTYPE_UINT8", "shape": [4 << 20]}]}
        parts = queue.Queue()
        for fields in ({"header": header}, {"chunk": bytes(1 << 20)}):
            parts.put(transfer_pb2.UploadRequest(**fields).SerializeToString())
        parts.put(self.random.bytes(64))
        with grpc.insecure_channel(self.address) as channel:
            call = channel.stream_unary(f"/{SERVICE.full_name}/Upload").future(
                iter(parts.get, None), metadata=[("authorization", f"Bearer {self.token}")]
            )
            time.sleep(0.05)
            assert call.cancel() or call.exception()
            parts.put(None)

    def reconnect(self):
        self.client.close()
        self.client = self.connect(timeout_seconds=PATIENCE_SECONDS)
        self.shared, self.total, self.optimizer = shared_objects(self.client)


SHARES = {
    Worker.train: 10,
    Worker.contribute: 10,
    Worker.step_together: 10,
    Worker.gather: 5,
    Worker.misuse: 3,
    Worker.save: 1,
    Worker.transfer: 1,
    Worker.give_up: 1,
    Worker.break_off_an_upload: 1,
    Worker.reconnect: 1,
}


def work(address, token, seed, is_over, done):
    """Counts its actions in `done`, in the order of SHARES. Neither shared value has a lock."""
    worker = Worker(address, token, seed)
    actions = list(SHARES)
    deck = [i for i, share in enumerate(SHARES.values()) for _ in range(share)]
    for i in itertools.cycle(worker.random.permutation(deck)):
        if is_over.value:
            break
        actions[i](worker)
        done[i] += 1
    worker.client.close()
