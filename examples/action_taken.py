"""Differentiates one element of a model's output, and the probability of the action taken.

Indexing is differentiable, and the integer observations promote to the weights' type.
"""

import numpy as np

import gradwire

POLICY = """
logits = observations @ w
first = logits[0, 0]
taken = log_softmax(logits)[arange(len(actions)), actions]
loss = -sum(taken * rewards)
"""

with gradwire.connect() as client:
    params = client.parameters({"w": np.zeros((3, 2))})
    graph = client.graph(POLICY)
    episode = {
        "observations": np.array([[1, 0, 2], [0, 4, 0]]),
        "actions": np.array([1, 0]),
        "rewards": np.array([1.0, 3.0]),
    }

    for output in ("first", "loss"):
        gradient = graph.gradient(params, episode, output=output).grads.fetch()["w"]
        print(f"gradient of {output}:\n{gradient}")
