"""A job with an object of each kind, which can resume from any call."""

import hashlib

import numpy as np

from gradwire import Rule

TEXT = "loss = sum((tanh(table[ids] @ w) * scale + half - 0.3) ** 2)"
RULES = {
    "adamw": ("adamw", {"lr": 0.01, "groups": [{"names": "half", "lr": 1e-4}]}),
    "sgd": ("sgd", {"lr": 0.01}),  # It changes the table's rows in place.
    "custom": (Rule("m = 0.9 * m + g\np = p - lr * m / step", state="m"), {"lr": 0.01}),
}
BATCHES_PER_STEP = 3


class Job:
    def __init__(self, client, rule="adamw", rows=100):
        values = {
            "table": np.sin(np.arange(rows * 4, dtype="float32")).reshape(rows, 4),
            "w": np.cos(np.arange(8, dtype="float32")).reshape(4, 2),
            "half": np.array([0.5, -0.25], "float16"),
            "scale": np.array(2, "float32"),
        }
        shared = {"exist_ok": True}
        self.rows = rows
        self.params = client.parameters(values, frozen="scale", name=rule, **shared)
        kind, settings = RULES[rule]
        self.optimizer = self.params.optimizer(kind, name=f"{rule}/rule", **shared, **settings)
        self.total = client.accumulator(self.params, max_staleness=0, name=f"{rule}/sum", **shared)
        self.graph = client.graph(TEXT, name=f"{rule}/graph", **shared)
        self.position = self.params.version * (BATCHES_PER_STEP + 1) + self.total.count

    def advance(self, calls=1):
        """Each call adds a batch, or steps."""
        for _ in range(calls):
            batch = self.position % (BATCHES_PER_STEP + 1)
            if batch == BATCHES_PER_STEP:
                self.optimizer.step(self.total, average=True, clear=True)
            else:
                # Few rows after many make a sparse sum of several parts.
                ids = (np.arange((20, 2, 2)[batch]) ** 2 + 7 * self.position) % self.rows
                self.graph.gradient(self.params, {"ids": ids}, into=self.total, weight=0.1 + batch)
            self.position += 1

    def digest(self):
        """Of every bit of the state."""
        digest = hashlib.sha256(repr((self.total.weight, self.total.versions)).encode())
        for tensors in (self.params.fetch(), self.optimizer.state().fetch(), self.total.fetch()):
            for name, value in tensors.items():
                digest.update(name.encode() + (b"absent" if value is None else value.tobytes()))
        return digest.hexdigest()
