"""Accumulates unequal micro-batches into the full batch's gradient, and trains with it.

Each micro-batch is weighted by its size. A whole training step is one round trip.
"""

import numpy as np

import gradwire

x = np.linspace(-1, 1, 13)
y = 3 * x + 1
micro_batches = [{"x": x[rows], "y": y[rows]} for rows in np.split(np.arange(13), [1, 4])]

with gradwire.connect() as client:
    params = client.parameters({"slope": 0.0, "offset": 0.0})
    graph = client.graph("loss = mean((slope * x + offset - y) ** 2)")
    total = client.accumulator(params)

    def accumulate() -> None:
        for batch in micro_batches:
            graph.gradient(params, batch, into=total, weight=len(batch["x"]))

    accumulate()
    full = graph.gradient(params, {"x": x, "y": y}).grads
    print(f"{total.count} micro-batches of weight {total.weight:g}")
    print(f"distance from the full batch's gradient: {(total.mean() - full).norm():.9f}")
    total.clear()

    optimizer = params.optimizer("sgd", lr=0.5)
    for _ in range(40):
        with client.batch():
            accumulate()
            optimizer.step(total, average=True, clip_norm=1, clear=True)
    print(*(f"{name} {value:.4f}" for name, value in params.fetch().items()))
