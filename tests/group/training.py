"""The demo's model and loop, for a client or a group."""

from pathlib import Path

import numpy as np

from examples.fashion_mnist import MODEL, initial_values, load_split
from tests.harness import assert_tensors

IMAGES = 1000


class Training:
    def __init__(self, client, **names):
        self.data = client.parameters(
            load_split(Path("/usr/share/datasets/fashion-mnist"), "t10k", IMAGES)
        )
        self.params = client.parameters(
            initial_values(np.random.default_rng(0)), name=names.get("model")
        )
        self.graph = client.graph(MODEL)
        self.total = client.accumulator(self.params)
        self.optimizer = self.params.optimizer(
            "sgd", lr=0.05, momentum=0.9, name=names.get("optimizer")
        )

    def step(self, number):
        """One micro-batch has fewer examples than a group has ranks."""
        batch = np.random.default_rng(number).choice(IMAGES, 103)
        for rows in np.split(batch, [1, 40]):
            result = self.graph.gradient(
                self.params, [self.data, {"rows": rows}], into=self.total, weight=len(rows)
            )
        self.optimizer.step(self.total, average=True, clear=True)
        return float(result.outputs["loss"])

    def assert_alike_and_near(self, alone):
        first, *others = (copy.fetch() for copy in self.params.ranks)
        for other in others:
            assert_tensors(other, first, rtol=0)
        assert_tensors(first, alone.params.fetch(), rtol=1e-4, atol=1e-5)
        assert {copy.version for copy in self.params.ranks} == {alone.params.version}
