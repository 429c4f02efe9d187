"""Trains two tasks that share a trunk, and resolves their conflicts with PCGrad.

Where the tasks' gradients oppose each other, PCGrad takes from each its projection on the other.
A task doesn't reach the other's head, so that entry of its gradient is absent.
"""

import gradwire

TASKS = """
left_loss = 0.5 * (sum(trunk * array([1, 0])) + left - 2) ** 2
right_loss = 0.5 * (sum(trunk * array([-1, 1])) + right - 1) ** 2
"""
LOSSES = ["left_loss", "right_loss"]

with gradwire.connect() as client:
    params = client.parameters({"trunk": [0.0, 0.0], "left": 0.0, "right": 0.0})
    graph = client.graph(TASKS)

    def task_gradients() -> list[gradwire.GradientSet]:
        return [graph.gradient(params, output=loss).grads for loss in LOSSES]

    left, right = task_gradients()
    print(f"cosine between the tasks: {left.cosine(right):.4f}")
    print(f"plain sum: {(left + right).flatten().round(4)}")
    print(f"PCGrad:    {client.pcgrad(left, right).flatten().round(4)}")

    optimizer = params.optimizer("sgd", lr=0.3)
    for _ in range(40):
        optimizer.step(client.pcgrad(task_gradients()))
    losses = graph.evaluate(params, outputs=LOSSES).outputs
    print(*(f"{name} {loss:.6f}" for name, loss in losses.items()))
