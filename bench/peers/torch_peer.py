import statistics
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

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


LOSSES: dict[str, Callable[..., Tensor]] = {
    loss.__name__: loss for loss in (gaussian, flat, broadcast, policy, mlp)
}


class TorchPeer:
    def __init__(self, device: str, *, compiled: bool) -> None:
        torch.set_float32_matmul_precision("highest")
        self.version = f"PyTorch {torch.__version__}"
        self._device = device
        self._compiled = compiled

    def prepare(self, name: str, params: Tensors, inputs: Tensors) -> Callable[[], Any]:
        loss_of = torch.compile(LOSSES[name]) if self._compiled else LOSSES[name]
        # Copied on the CPU too, since NumPy's memory is less well aligned than PyTorch's own.
        tensors = {
            key: torch.tensor(value, device=self._device, requires_grad=key in params)
            for key, value in (params | inputs).items()
        }
        leaves = [tensors[key] for key in params]
        on_gpu = self._device == "cuda"

        def call() -> Any:
            loss = loss_of(**tensors)
            gradients = torch.autograd.grad(loss, leaves)
            if on_gpu:
                torch.cuda.synchronize()
            return loss, gradients

        return call

    def fetch(self, result: Any, params: Tensors) -> Tensors:
        loss, gradients = result
        named = zip(["loss", *params], [loss, *gradients], strict=True)
        return {key: value.detach().cpu().numpy() for key, value in named}


def copy_bytes_per_second() -> float:
    """Of a copy within the GPU, counting the bytes read and those written."""
    source = torch.ones(1 << 30, dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(21)]
    for event in events:
        target.copy_(source)
        event.record()
    torch.cuda.synchronize()
    copy_ms: float = statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:]))
    return 2 * len(source) / (copy_ms * 1e-3)
