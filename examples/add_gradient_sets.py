"""Adds two gradient sets on the device.

Sets are matched by the identity of their parameters. No value is read to do that, so the sum takes
as many launches at any size, and parameters with equal values stay distinct.
"""

import numpy as np

import gradwire

with gradwire.connect() as client:
    graph = client.graph("loss = sum(a * x) + sum(b * x * x)")

    for size in (10, 100_000):
        twins = {"a": np.ones(size, np.float32), "b": np.ones(size, np.float32)}
        params = client.parameters(twins)
        total = graph.gradient(params, {"x": np.float32(2)}).grads
        total += graph.gradient(params, {"x": np.float32(3)}).grads

        grads = total.fetch()
        assert total.stats and grads["a"] is not None and grads["b"] is not None
        print(f"{size} elements: a {grads['a'][0]}, b {grads['b'][0]}", end=", ")
        print(f"launches {total.stats.launches}")
