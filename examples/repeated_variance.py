"""Differentiates through `repeat`: a Gaussian's variance, repeated over a batch.

The derivative is a sum on the device, so a larger batch takes no more trips to the host.
"""

import numpy as np

import gradwire

GAUSSIAN = """
variance = repeat((s * s)[None, :], len(x), axis=0)
loss = mean(sum((x - mu) ** 2 / variance + log(variance), axis=1))
"""

with gradwire.connect() as client:
    params = client.parameters({"mu": [0.0, 0.0], "s": [1.0, 2.0]})
    graph = client.graph(GAUSSIAN)

    for batch_size in (10, 10_000):
        result = graph.gradient(params, {"x": np.full((batch_size, 2), 3.0)})
        print(f"batch of {batch_size}: gradient by s {result.grads.fetch()['s']}")
        print(f"  launches {result.stats.launches}, host waits {result.stats.host_waits}")
