"""The language's function names, as PyTorch computes them. Only the arguments are adapted."""

import builtins
import math

import numpy as np
import torch
import torch.nn.functional as functional

PYTHON = {"len", "range", "int", "float", "list", "tuple", "reversed", "zip", "enumerate"}


def tensor(value, dtype=None):
    return torch.as_tensor(value, dtype=dtype)


def on_tensors(function):
    return lambda *operands: function(*map(tensor, operands))


def rearranges(function):
    """NumPy says where each element goes, and PyTorch takes it there."""

    def call(x, *arguments, **keywords):
        arguments = [each.numpy() if torch.is_tensor(each) else each for each in arguments]
        sources = function(np.arange(x.numel()).reshape(x.shape), *arguments, **keywords)
        take = lambda positions: x.flatten()[tensor(np.array(positions))]  # noqa: E731
        return [*map(take, sources)] if isinstance(sources, list) else take(sources)

    return call


def reduces(function, **defaults):
    def call(x, axis=None, keepdims=False, ddof=None):
        options = defaults if ddof is None else {"correction": ddof}
        return function(x, dim=axis, keepdim=keepdims, **options)

    return call


def along(function, default):
    def call(x, axis=default, **keywords):
        return function(x.flatten() if axis is None else x, dim=axis or 0, **keywords)

    return call


def softmax(x, axis=-1):
    return along(torch.softmax, -1)(x, axis).reshape(x.shape)


def pad(x, widths, mode="constant", **keywords):
    if mode != "constant":
        return rearranges(np.pad)(x, widths, mode)
    border = tensor(np.pad(np.zeros(x.shape), widths, **keywords), x.dtype)
    inside = tensor(np.pad(np.ones(x.shape, bool), widths))
    return border.masked_scatter(inside, x)


def concat(arrays, axis=0):
    return torch.cat([x.flatten() for x in arrays] if axis is None else arrays, axis or 0)


def einsum(subscripts, *operands):
    dtype = torch.float64 if any(x.is_floating_point() for x in operands) else torch.int64
    return torch.einsum(subscripts, *[x.to(dtype) for x in operands])


def matmul(x, y):
    return torch.matmul(x, y) if torch.is_tensor(x) else x * y


def require(condition):
    """PyTorch skips its checks of arguments where a tensor is empty."""
    if not condition:
        raise ValueError("the arguments don't fit together")


def convolves(name):
    def call(x, kernel, *arguments, **keywords):
        require(all(kernel.shape[2:]))
        # With no channels in, PyTorch gives none out. One channel of zeros means the same.
        if name == "conv" and x.shape[1] == kernel.shape[1] == 0:
            x, kernel = x.sum(1, keepdim=True), kernel.sum(1, keepdim=True)
        return getattr(functional, f"{name}{kernel.ndim - 2}d")(x, kernel, *arguments, **keywords)

    return call


def top_k(x, k, axis=-1, largest=True):
    require(k <= x.shape[axis])
    return torch.topk(x, k, axis, largest)


def pools(name):
    def call(x, size, *arguments, **keywords):
        rank = len(size) if isinstance(size, tuple) else x.ndim - 2
        return getattr(functional, f"{name}{rank}d")(x, size, *arguments, **keywords)

    return call


def layer_norm(x, scale=None, shift=None, eps=1e-5):
    shape = x.shape[-1:] if scale is None else scale.shape
    return functional.layer_norm(x, shape, scale, shift, eps)


def rms_norm(x, scale=None, eps=None):
    return functional.rms_norm(x, x.shape[-1:] if scale is None else scale.shape, scale, eps)


def batch_norm(
    x,
    mean=None,
    var=None,
    scale=None,
    shift=None,
    training=False,
    momentum=0.1,
    eps=1e-5,
    return_stats=False,
):
    """PyTorch's has no derivative by the running statistics, so their part is written out."""
    if training:
        batch = [torch.zeros(x.shape[1]), torch.zeros(x.shape[1])]
        y = functional.batch_norm(x, *batch, scale, shift, True, momentum, eps)
        if return_stats and x.numel():
            mean, var = (1 - momentum) * mean + batch[0], (1 - momentum) * var + batch[1]
    else:
        y = (x.movedim(1, -1) - mean) / torch.sqrt(var + eps)
        y = (y if scale is None else y * scale + shift).movedim(-1, 1)
        own = functional.batch_norm(x, mean.detach(), var.detach(), scale, shift, eps=eps)
        torch.testing.assert_close(y, own)
    return (y, mean, var) if return_stats else y


def attention(q, k, v, mask=None, causal=False, scale=None):
    if mask is not None:
        mask = mask.expand((q @ k.mT).shape)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, mask, 0, causal, scale=scale)


REARRANGING = "expand_dims flip repeat roll split squeeze take take_along_axis tile transpose"
NAMES = {
    **{name: rearranges(getattr(np, name)) for name in REARRANGING.split()},
    **{name: reduces(getattr(torch, name)) for name in ("sum", "mean", "amax", "amin")},
    **{name: reduces(getattr(torch, name), correction=0) for name in ("var", "std")},
    **{name: on_tensors(getattr(torch, name)) for name in ("add", "subtract", "arctan2")},
    **{name: getattr(builtins, name) for name in PYTHON},
    "max": reduces(torch.amax),
    "min": reduces(torch.amin),
    "norm": reduces(torch.linalg.vector_norm),
    "logsumexp": lambda x, axis=None, keepdims=False: torch.logsumexp(
        x, tuple(range(x.ndim)) if axis is None else axis, keepdims
    ),
    "round": lambda x, decimals=0: torch.round(x, decimals=decimals),
    "around": lambda x, decimals=0: torch.round(x, decimals=decimals),
    "logical_or": on_tensors(torch.logical_or),
    # torch.floor_divide has no derivative.
    "floor_divide": lambda x, y: torch.div(x, y, rounding_mode="floor"),
    "mod": torch.remainder,
    "power": torch.pow,
    "clip": lambda x, min=-math.inf, max=math.inf: torch.clip(x, tensor(min), tensor(max)),
    "astype": torch.Tensor.to,
    "stop_gradient": torch.detach,
    "log_sigmoid": functional.logsigmoid,
    "softmax": softmax,
    "log_softmax": along(torch.log_softmax, -1),
    "concat": concat,
    "concatenate": concat,
    "pad": pad,
    "one_hot": lambda x, count: functional.one_hot(x.long() % count, count).double(),
    "array": tensor,
    "asarray": tensor,
    "full": lambda shape, value: torch.ones(shape) * value,
    "linspace": lambda *arguments, **keywords: tensor(np.linspace(*arguments, **keywords)),
    "eye": lambda *arguments, **keywords: tensor(np.eye(*arguments, **keywords)),
    "uniform": torch.rand,
    "normal": torch.randn,
    "dropout": functional.dropout,
    "dot": matmul,
    "einsum": einsum,
    "cumsum": along(torch.cumsum, None),
    "cumprod": along(torch.cumprod, None),
    "sort": along(lambda x, **keywords: torch.sort(x, stable=True, **keywords).values, -1),
    "argsort": along(lambda x, **keywords: torch.argsort(x, stable=True, **keywords), -1),
    "top_k": top_k,
    "conv": convolves("conv"),
    "conv_transpose": convolves("conv_transpose"),
    "max_pool": pools("max_pool"),
    "avg_pool": pools("avg_pool"),
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "group_norm": functional.group_norm,
    "batch_norm": batch_norm,
    "attention": attention,
}


def evaluate(expression, operands):
    """A name means an operand, or else what is above, or else PyTorch's function of that name."""
    names = vars(functional) | vars(torch) | NAMES | operands
    return tensor(eval(expression, names))
