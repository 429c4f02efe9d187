"""Other libraries' tensors as NumPy's arrays, which share their memory where they can."""

from __future__ import annotations

import importlib
import sys
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class SupportsDlpack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


_DLPACK_CPU = 1


def as_numpy(value: object) -> NDArray[Any]:
    """Raises what the value's own library does."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    # Whoever holds one of its tensors has imported PyTorch.
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _from_torch(value, torch)
    if hasattr(value, "__dlpack__"):
        try:
            return _from_dlpack(value)
        except (BufferError, RuntimeError, TypeError):
            # NumPy's DLPack lacks bfloat16, which JAX can give through `__array__`.
            if not hasattr(value, "__array__"):
                raise
    return np.asarray(memoryview(value) if isinstance(value, bytes) else value)


def bfloat16_from_bits(bits: NDArray[Any]) -> NDArray[Any]:
    """Without ml_dtypes, bfloat16 widens to float32, which is exact."""
    if (bfloat16 := bfloat16_type()) is not None:
        return bits.astype(np.uint16, copy=False).view(bfloat16)
    widened = bits.astype(np.uint32)
    widened <<= 16
    return widened.view(np.float32)


def bfloat16_type() -> np.dtype[Any] | None:
    try:
        dtype: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        return None
    return dtype


def _from_dlpack(value: Any) -> NDArray[Any]:
    if value.__dlpack_device__()[0] == _DLPACK_CPU:
        return np.from_dlpack(value)
    return np.from_dlpack(value, device="cpu")


def _from_torch(tensor: Any, torch: Any) -> NDArray[Any]:
    """PyTorch's DLPack refuses a tensor that requires a gradient, or is sparse."""
    tensor = tensor.detach().to_dense()
    if tensor.dtype == torch.bfloat16:
        bits = tensor.resolve_neg().view(torch.int16).numpy(force=True)
        return bfloat16_from_bits(bits.view(np.uint16))
    return np.asarray(tensor.numpy(force=True))
