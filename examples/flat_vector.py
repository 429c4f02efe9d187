"""Sums gradients, some absent, of layers that are sliced from one flat vector.

Each task reaches only its own head, so the other heads' gradients are absent rather than zero. The
activation is the user's own function, and broadcasts and fuses like a built-in one.
"""

import numpy as np

import gradwire

MODEL = """
def bent(x):
    return where(x > 0, x, 0.5 * x)

def layer(h, start):
    return bent(h @ reshape(flat[start:start + 4], (2, 2)) + flat[start + 4:start + 6])

features = layer(layer(x, 0), 6)
left_loss = sum(features * left)
right_loss = sum(features * right)
"""

with gradwire.connect() as client:
    flat = np.tile([1.0, 0.0, 0.0, 1.0, 0.0, 0.0], 2)
    params = client.parameters({"flat": flat, "left": 1.0, "right": 2.0, "spare": 3.0})
    graph = client.graph(MODEL)

    left, right = (
        graph.gradient(params, {"x": [[4.0, -8.0]]}, output=task).grads
        for task in ("left_loss", "right_loss")
    )
    print(left)
    print(right)
    for name, gradient in (left + right).fetch().items():
        print(f"{name}: {gradient}")
