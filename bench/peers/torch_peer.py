from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.peer import Call, Prepared
from bench.workloads import Tensors


def gaussian(w: Tensor, b: Tensor, s: Tensor, z: Tensor) -> Tensor:
    return (torch.addmm(b, z, w) + (s * s + 1e-8).expand(len(z), -1)).sum()


def flat(p: Tensor, x: Tensor) -> Tensor:
    w1, b1, w2, b2, w3, b3 = p.split([10, 10, 100, 10, 160, 16])
    h = torch.addmm(b1, x, w1.view(1, 10)).tanh()
    h = torch.addmm(b2, h, w2.view(10, 10)).tanh()
    return torch.addmm(b3, h, w3.view(10, 16)).tanh().sum()


def broadcast(m: Tensor, s: Tensor, x: Tensor) -> Tensor:
    variance = (functional.softplus(s) + 1e-3).expand(len(x), -1)
    return ((x - m.tanh()) ** 2 / variance + variance.log()).mean()


def policy(logits: Tensor, action: Tensor, advantage: Tensor) -> Tensor:
    return (functional.cross_entropy(logits, action, reduction="none") * advantage).mean()


def mlp(x: Tensor, y: Tensor, **params: Tensor) -> Tensor:
    h = torch.addmm(params["b1"], x, params["w1"]).relu()
    h = torch.addmm(params["b2"], h, params["w2"]).relu()
    return functional.cross_entropy(torch.addmm(params["b3"], h, params["w3"]), y)


def embedding(table: Tensor, w: Tensor, ids: Tensor, y: Tensor) -> Tensor:
    rows = functional.embedding(ids, table, sparse=not torch.compiler.is_compiling())
    return functional.mse_loss(rows.mean(1) @ w, y)


def transformer(x: Tensor, **params: Tensor) -> Tensor:
    t = functional.layer_norm(x, (256,), params["g1"], params["c1"]) @ params["wqkv"]
    q, k, v = t.view(len(x), 128, 3, 4, 64).permute(2, 0, 3, 1, 4)
    a = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    h = x + a.transpose(1, 2).reshape(x.shape) @ params["wo"]
    wide = functional.layer_norm(h, (256,), params["g2"], params["c2"]) @ params["w1"]
    return ((h + functional.gelu(wide) @ params["w2"]) ** 2).mean()


def unet(x: Tensor, y: Tensor, **params: Tensor) -> Tensor:
    skip = functional.conv2d(x, params["k1"], padding=1).relu()
    low = functional.conv2d(functional.max_pool2d(skip, 2), params["k2"], padding=1).relu()
    both = torch.cat([skip, functional.interpolate(low, scale_factor=2)], 1)
    h = functional.conv2d(both, params["k3"], padding=1).relu()
    return functional.mse_loss(functional.conv2d(h, params["k4"]), y)


def mix_and_clip(a: list[Tensor], b: list[Tensor]) -> list[Tensor]:
    mixed = torch._foreach_lerp(a, b, 0.25)
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(mixed)))
    torch._foreach_mul_(mixed, (1 / norm).clamp(max=1))
    return list(mixed)


def brusselator(u: Tensor) -> Tensor:
    d = u.roll(1, 1) + u.roll(-1, 1) + u.roll(1, 2) + u.roll(-1, 2) - 4 * u
    r = u[0] ** 2 * u[1]
    return 10 * d + torch.stack([1 + r - 4.4 * u[0], 3.4 * u[0] - r])


LOSSES: dict[str, Callable[..., Tensor]] = {
    loss.__name__: loss
    for loss in (gaussian, flat, broadcast, policy, embedding, mlp, transformer, unet)
}


class TorchPeer:
    def __init__(self, device: str, *, compiled: bool) -> None:
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.allow_tf32 = False
        self.version = f"PyTorch {torch.__version__}"
        self._device = device
        self._wrap = torch.compile if compiled else lambda function: function

    def prepare(self, name: str, params: Tensors, inputs: Tensors) -> Prepared:
        # Copied on the CPU too, since NumPy's memory is less well aligned than PyTorch's own.
        first, second = (
            {key: torch.tensor(value, device=self._device) for key, value in group.items()}
            for group in (params, inputs)
        )
        if name == "algebra":
            mix, a, b = self._wrap(mix_and_clip), list(first.values()), list(second.values())
            return self._synchronized(lambda: mix(a, b)), list(params)
        if name == "jacobian":
            dense, size = self._wrap(torch.func.jacfwd(brusselator)), first["u"].numel()
            return self._synchronized(lambda: [dense(first["u"]).reshape(size, size)]), ["jacobian"]
        if name in LOSSES:
            loss_of = self._wrap(LOSSES[name])
            tensors = first | second
            return self._differentiated(lambda: loss_of(**tensors), first)

        from bench.models import MODELS  # Only these need timm and transformers.

        model = MODELS[name]
        module = model.module().to(self._device)
        loss_of = self._wrap(lambda: model.loss(module(**model.arguments(**second)), **second))
        return self._differentiated(loss_of, dict(module.named_parameters()))

    def to_numpy(self, tensor: Any) -> Any:
        return tensor.detach().to_dense().cpu().numpy()

    def gpu_memory(self) -> tuple[int, int]:
        peak_bytes = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return torch.cuda.memory_allocated(), peak_bytes

    def prepare_limits(self, size: int, count: int) -> tuple[Call, Call]:
        square, source, target = (
            torch.ones(shape, device=self._device) for shape in ((size, size), count, count)
        )
        return (
            self._synchronized(lambda: [square @ square]),
            self._synchronized(lambda: [target.copy_(source)]),
        )

    def _differentiated(self, loss_of: Callable[[], Tensor], params: dict[str, Tensor]) -> Prepared:
        leaves = [tensor.requires_grad_() for tensor in params.values()]

        def call() -> list[Tensor]:
            loss = loss_of()
            return [loss, *torch.autograd.grad(loss, leaves)]

        return self._synchronized(call), ["loss", *params]

    def _synchronized(self, call: Call) -> Call:
        def call_and_wait() -> list[Any]:
            results = call()
            torch.cuda.synchronize()
            return results

        return call_and_wait if self._device == "cuda" else call
