"""Federated averaging: each site trains its own replica, and the model becomes their weighted mean.

A replica's parameters are other ones than the model's, so the two are matched by name.
"""

import numpy as np

import gradwire

ROUNDS = 8
LOCAL_STEPS = 3
SITES = [np.array([1.0]), np.array([2.0, 4.0]), np.array([5.0, 6.0, 7.0, 8.0, 9.0])]

with gradwire.connect() as client:
    model = client.parameters({"centre": 0.0})
    graph = client.graph("loss = 0.5 * mean((x - centre) ** 2)")

    def train_at(site: np.ndarray) -> gradwire.Parameters:
        replica = model.clone()
        optimizer = replica.optimizer("sgd", lr=0.25)
        for _ in range(LOCAL_STEPS):
            optimizer.step(graph.gradient(replica, {"x": site}).grads)
        return replica

    for number in range(1, ROUNDS + 1):
        with client.batch():
            replicas = [train_at(site) for site in SITES]
            client.weighted_mean(replicas, weights=map(len, SITES), match="name", into=model)
            print(f"round {number}: centre {model.fetch()['centre']:.6f}")
