"""Solves u'' = -pi**2 sin(pi x), with u(0) = u(1) = 0, by training a network on the equation alone.

The loss takes the network's second derivative by its input with `grad`, and is then differentiated
by the weights like any other. The exact solution is sin(pi x).
"""

import numpy as np

import gradwire

START = "w1, b1, w2 = 2 * normal(12), normal(12), zeros(12)"
MODEL = """
u = x * (1 - x) * (tanh(x[:, None] * w1 + b1) @ w2)
# Each u depends on its own x alone, so the gradient of their sum has each one's slope.
slope = grad(sum(u), x)
curvature = grad(sum(slope), x)
loss = mean((curvature + pi ** 2 * sin(pi * x)) ** 2)
"""
STEPS = 300

with gradwire.connect() as client:
    params = client.parameters(START, outputs=["w1", "b1", "w2"], seed=0)
    graph = client.graph(MODEL)
    optimizer = params.optimizer("adam")

    points = {"x": np.linspace(0, 1, 24, dtype=np.float32)}
    for step in range(STEPS):
        optimizer.step(graph.gradient(params, points).grads, lr=0.1 * (1 - step / STEPS))

    solution = graph.evaluate(params, {"x": np.linspace(0, 1, 5)}, outputs="u").outputs["u"]
    print("u at the ends and the quarters:", *(f"{value:.3f}" for value in solution))
