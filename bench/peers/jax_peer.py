from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.workloads import Tensors


def gaussian(w: Array, b: Array, s: Array, z: Array) -> Array:
    return jnp.sum(z @ w + b + jnp.repeat((s * s + 1e-8)[None, :], len(z), axis=0))


def flat(p: Array, x: Array) -> Array:
    h = jnp.tanh(x @ p[0:10].reshape(1, 10) + p[10:20])
    h = jnp.tanh(h @ p[20:120].reshape(10, 10) + p[120:130])
    return jnp.sum(jnp.tanh(h @ p[130:290].reshape(10, 16) + p[290:306]))


def broadcast(m: Array, s: Array, x: Array) -> Array:
    variance = jnp.repeat((jax.nn.softplus(s) + 1e-3)[None, :], len(x), axis=0)
    return jnp.mean((x - jnp.tanh(m)) ** 2 / variance + jnp.log(variance))


def policy(logits: Array, action: Array, advantage: Array) -> Array:
    return -jnp.mean(jax.nn.log_softmax(logits)[jnp.arange(len(action)), action] * advantage)


def mlp(x: Array, y: Array, **params: Array) -> Array:
    h = jax.nn.relu(x @ params["w1"] + params["b1"])
    h = jax.nn.relu(h @ params["w2"] + params["b2"])
    log_probabilities = jax.nn.log_softmax(h @ params["w3"] + params["b3"])
    return -jnp.mean(jnp.take_along_axis(log_probabilities, y[:, None], axis=1))


LOSSES: dict[str, Callable[..., Array]] = {
    loss.__name__: loss for loss in (gaussian, flat, broadcast, policy, mlp)
}


class JaxPeer:
    def __init__(self, device: str) -> None:
        # Naming the platform also keeps JAX from falling back to the CPU.
        jax.config.update("jax_platforms", device)
        jax.config.update("jax_default_matmul_precision", "highest")
        self.version = f"JAX {jax.__version__}"

    def prepare(self, name: str, params: Tensors, inputs: Tensors) -> Callable[[], Any]:
        step = jax.jit(jax.value_and_grad(lambda params, inputs: LOSSES[name](**params, **inputs)))
        on_device = jax.block_until_ready(jax.device_put((params, inputs)))
        return lambda: jax.block_until_ready(step(*on_device))

    def fetch(self, result: Any, params: Tensors) -> Tensors:
        loss, gradients = result
        return {"loss": np.asarray(loss)} | {key: np.asarray(gradients[key]) for key in params}
