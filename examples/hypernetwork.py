"""Trains a network whose output is the weights of another network.

A task is a curve a * x**2 + b * x. From (a, b), the hypernetwork makes a small network that draws
that curve. The generated weights are ordinary variables, so the gradient passes through them.
"""

import argparse

import numpy as np

import gradwire

START = """
w1, b1 = normal((2, 16)) / 2, zeros(16)
w2, b2 = normal((16, 25)) / 50, normal(25) / 2
"""
MODEL = """
generated = tanh(tasks @ w1 + b1) @ w2 + b2
slopes, offsets, mix, bias = split(generated, [8, 16, 24], axis=1)

x = linspace(-1, 1, 16)
hidden = tanh(einsum("p,th->tph", x, slopes) + offsets[:, None])
drawn = einsum("tph,th->tp", hidden, mix) + bias
curves = tasks @ stack([x ** 2, x])
loss = mean((drawn - curves) ** 2) / var(curves)
"""
TASKS_PER_STEP = 16

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=400)
steps = parser.parse_args().steps

with gradwire.connect() as client:
    params = client.parameters(START, outputs=["w1", "b1", "w2", "b2"], seed=0)
    graph = client.graph(MODEL)
    optimizer = params.optimizer("adam")
    random = np.random.default_rng(0)
    test, *batches = random.uniform(-1, 1, (1 + steps, TASKS_PER_STEP, 2)).astype(np.float32)

    before = graph.evaluate(params, {"tasks": test}).outputs["loss"]
    for step, tasks in enumerate(batches):
        gradients = graph.gradient(params, {"tasks": tasks}).grads
        optimizer.step(gradients, lr=0.02 * (1 - step / steps))
    after = graph.evaluate(params, {"tasks": test}).outputs["loss"]
    print(f"unexplained variance on new tasks, from {before:.4f} to {after:.4f}")
