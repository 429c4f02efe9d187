from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.peers.peer import Call, Prepared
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


def embedding(table: Array, w: Array, ids: Array, y: Array) -> Array:
    return jnp.mean((table[ids].mean(axis=1) @ w - y) ** 2)


def transformer(x: Array, **params: Array) -> Array:
    def norm(h: Array, layer: int) -> Array:
        return jax.nn.standardize(h, epsilon=1e-5) * params[f"g{layer}"] + params[f"c{layer}"]

    t = (norm(x, 1) @ params["wqkv"]).reshape(len(x), 128, 3, 4, 64)
    a = jax.nn.dot_product_attention(t[:, :, 0], t[:, :, 1], t[:, :, 2], is_causal=True)
    h = x + a.reshape(x.shape) @ params["wo"]
    wide = jax.nn.gelu(norm(h, 2) @ params["w1"], approximate=False)
    return jnp.mean((h + wide @ params["w2"]) ** 2)


def unet(x: Array, y: Array, **params: Array) -> Array:
    def conv(images: Array, name: str) -> Array:
        return jax.lax.conv(images, params[name], (1, 1), "SAME")

    skip = jax.nn.relu(conv(x, "k1"))
    window = (1, 1, 2, 2)
    pooled = jax.lax.reduce_window(skip, -jnp.inf, jax.lax.max, window, window, "VALID")
    up = jax.nn.relu(conv(pooled, "k2")).repeat(2, axis=2).repeat(2, axis=3)
    return jnp.mean((conv(jax.nn.relu(conv(jnp.concat([skip, up], axis=1), "k3")), "k4") - y) ** 2)


def mix_and_clip(a: dict[str, Array], b: dict[str, Array]) -> list[Array]:
    mixed = [0.75 * a[key] + 0.25 * b[key] for key in a]
    scale = jnp.minimum(1, jax.lax.rsqrt(sum(jnp.sum(x * x) for x in mixed)))
    return [x * scale for x in mixed]


def brusselator(u: Array) -> Array:
    d = sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (1, 2)) - 4 * u
    r = u[0] ** 2 * u[1]
    return 10 * d + jnp.stack([1 + r - 4.4 * u[0], 3.4 * u[0] - r])


LOSSES: dict[str, Callable[..., Array]] = {
    loss.__name__: loss
    for loss in (gaussian, flat, broadcast, policy, embedding, mlp, transformer, unet)
}


def compiled(function: Callable[..., list[Array]], *arguments: Any) -> Call:
    step, on_device = jax.jit(function), jax.block_until_ready(jax.device_put(arguments))
    return lambda: jax.block_until_ready(step(*on_device))


class JaxPeer:
    def __init__(self, device: str) -> None:
        # Naming the platform also keeps JAX from falling back to the CPU.
        jax.config.update("jax_platforms", device)
        jax.config.update("jax_default_matmul_precision", "highest")
        self.version = f"JAX {jax.__version__}"

    def prepare(self, name: str, params: Tensors, inputs: Tensors) -> Prepared:
        def differentiate(params: dict[str, Array], inputs: dict[str, Array]) -> list[Array]:
            loss, gradients = jax.value_and_grad(lambda it: LOSSES[name](**it, **inputs))(params)
            return [loss, *gradients.values()]

        def dense_jacobian(u: Array) -> list[Array]:
            return [jax.jacfwd(brusselator)(u).reshape(u.size, u.size)]

        # JAX sorts a dict's keys.
        if name == "algebra":
            return compiled(mix_and_clip, params, inputs), sorted(params)
        if name == "jacobian":
            return compiled(dense_jacobian, params["u"]), ["jacobian"]
        if name == "colored":
            import asdex  # Only this needs it.

            shape, u = params["u"].shape, params["u"].ravel()
            sparse = asdex.jacobian(lambda it: brusselator(it.reshape(shape)).ravel(), u)
            return compiled(lambda it: [sparse(it)], u), ["jacobian"]
        return compiled(differentiate, params, inputs), ["loss", *sorted(params)]

    def to_numpy(self, tensor: Any) -> Any:
        return np.asarray(tensor.todense() if hasattr(tensor, "todense") else tensor)

    def gpu_memory(self) -> tuple[int, int]:
        stats = jax.local_devices()[0].memory_stats() or {}
        return stats.get("bytes_in_use", 0), stats.get("peak_bytes_in_use", 0)

    def prepare_limits(self, size: int, count: int) -> tuple[Call, Call]:
        return (
            compiled(lambda square: [square @ square], np.ones((size, size), np.float32)),
            compiled(lambda source: [-source], np.ones(count, np.float32)),
        )
