"""Learns to balance a pole on a cart with REINFORCE.

The client simulates a batch of carts. The server samples their actions, and afterwards turns the
rewards into returns and the returns into a gradient.
"""

import argparse

import numpy as np
from numpy.typing import NDArray

import gradwire

POLICY = """
logits = states @ w
sampled = argmax(logits - log(-log(uniform(logits.shape))), axis=-1)
"""
# Tensors are (time, cart, ...). The reward is 1 for each step at which the pole is still up.
LOSS = """
returns = flip(cumsum(flip(alive, 0), axis=0), 0)
baseline = sum(returns, axis=1, keepdims=True) / maximum(sum(alive, axis=1, keepdims=True), 1)
surprise = cross_entropy(states @ w, actions, reduction="none")
loss = mean(alive * (returns - baseline) * surprise)
"""
CARTS = 32
HORIZON = 100
STEP_SECONDS = 0.02
MAX_POSITION, MAX_ANGLE = 2.4, 0.21

States = NDArray[np.float64]


def advance(states: States, actions: NDArray[np.generic]) -> States:
    """The cart and pole of Barto, Sutton and Anderson, 1983."""
    _, velocity, angle, spin = states.T
    push = (np.where(actions, 10, -10) + 0.05 * spin**2 * np.sin(angle)) / 1.1
    turn = (9.8 * np.sin(angle) - push * np.cos(angle)) / (2 / 3 - np.cos(angle) ** 2 / 22)
    rates = np.stack([velocity, push - turn * np.cos(angle) / 22, spin, turn], axis=1)
    return np.asarray(states + STEP_SECONDS * rates)


def play(
    policy: gradwire.Graph, params: gradwire.Parameters, random: np.random.Generator
) -> dict[str, NDArray[np.generic]]:
    seen = np.zeros((HORIZON, CARTS, 4))
    taken = np.zeros((HORIZON, CARTS), np.int64)
    alive = np.zeros((HORIZON, CARTS), bool)
    states, up = random.uniform(-0.05, 0.05, (CARTS, 4)), np.ones(CARTS, bool)
    for time in range(HORIZON):
        seed = int(random.integers(2**62))
        actions = policy.evaluate(params, {"states": states}, seed=seed).outputs["sampled"]
        seen[time], taken[time], alive[time] = states, actions, up
        states = advance(states, actions)
        up &= (abs(states[:, 0]) < MAX_POSITION) & (abs(states[:, 2]) < MAX_ANGLE)
        if not up.any():
            break
    return {"states": seen, "actions": taken, "alive": alive}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20)
steps = parser.parse_args().steps

with gradwire.connect() as client:
    params = client.parameters({"w": np.zeros((4, 2))})
    policy, loss = client.graph(POLICY), client.graph(LOSS)
    optimizer = params.optimizer("adam", lr=0.3)
    random = np.random.default_rng(0)

    lengths = []
    for _ in range(steps):
        episodes = play(policy, params, random)
        optimizer.step(loss.gradient(params, episodes).grads)
        lengths.append(np.count_nonzero(episodes["alive"]) / CARTS)
    print(f"steps that the pole stays up, from {lengths[0]:.1f} to {lengths[-1]:.1f} of {HORIZON}")
