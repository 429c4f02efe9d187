"""Trains an actor and a critic from one backward pass, with a target network that follows slowly.

The world has two states. Action 0 stays and action 1 moves to the other state, and each step that
ends in state 1 earns 1. With a discount of 0.5, both states are worth 2 under the best policy.
"""

import numpy as np

import gradwire

MODEL = """
next_states = (states + actions) % 2
returns = next_states + 0.5 * target.values[next_states]
advantage = returns - values[states]

log_chances = log_softmax(logits)[states, actions]
chances = stop_gradient(exp(log_chances))
actor_loss = -sum(chances * log_chances * stop_gradient(advantage))
critic_loss = 0.5 * sum(chances * advantage ** 2)
loss = actor_loss + critic_loss
"""
# Every move once. The losses weigh each by the chance that the actor makes it.
MOVES = {"states": [0, 0, 1, 1], "actions": [0, 1, 0, 1]}

with gradwire.connect() as client:
    actor = client.parameters({"logits": np.zeros((2, 2))})
    critic = client.parameters({"values": np.zeros(2)})
    target = critic.clone()
    graph = client.graph(MODEL)
    actor_optimizer = actor.optimizer("adam", lr=0.3, betas=(0.9, 0.9))
    critic_optimizer = critic.optimizer("sgd", lr=0.5)

    with client.stream():
        for _ in range(100):
            result = graph.gradient([actor, critic], [gradwire.Binding(target, "target"), MOVES])
            actor_grads, critic_grads = result.grad_sets
            actor_optimizer.step(actor_grads)
            critic_optimizer.step(critic_grads)
            client.combine(
                "0.8 * target + 0.2 * online",
                target=target,
                online=critic,
                match="name",
                into=target,
            )

    print(f"best actions: {actor.fetch()['logits'].argmax(axis=1)}")
    print(f"critic's values: {critic.fetch()['values'].round(3)}")
    print(f"target's values: {target.fetch()['values'].round(3)}")
