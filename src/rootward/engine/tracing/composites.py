"""PyTorch functions written in simpler ones, with PyTorch's gradients at kinks and ties.

The tracer runs one of these in place of the function of that name, and keeps it if the two agree on the examples.
"""

from collections.abc import Callable, Sequence
from math import inf, log, nan, pi, sqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rootward.engine.tracing.recording import NoRule


def axes_of(x: Tensor, dim: Any) -> list[int]:
    if dim is None or dim == () or dim == [] or x.ndim == 0:
        return list(range(x.ndim))
    return sorted(axis % x.ndim for axis in (dim if isinstance(dim, Sequence) else [dim]))


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    rows, columns = "i" * (a.ndim > 1), "k" * (b.ndim > 1)
    return torch.einsum(f"...{rows}j,...j{columns}->...{rows}{columns}", a, b)


def _plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _plus(torch.einsum("...i,oi->...o", x, weight), bias)


def _bilinear(first: Tensor, second: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _plus(torch.einsum("...j,oij,...i->...o", second, weight, first), bias)


def _gru_cell(x: Tensor, h: Tensor, *weights: Any) -> Tensor:
    xr, xz, xn = functional.linear(x, *weights[0::2]).chunk(3, -1)
    hr, hz, hn = functional.linear(h, *weights[1::2]).chunk(3, -1)
    new = torch.tanh(xn + torch.sigmoid(xr + hr) * hn)
    return new + torch.sigmoid(xz + hz) * (h - new)


def _both(x: Tensor, h: Tensor, *weights: Any) -> Tensor:
    return functional.linear(x, *weights[0::2]) + functional.linear(h, *weights[1::2])


def _lstm_cell(x: Tensor, state: Sequence[Tensor], *weights: Any) -> tuple[Tensor, Tensor]:
    i, f, u, o = _both(x, state[0], *weights).chunk(4, -1)
    c = torch.sigmoid(f) * state[1] + torch.sigmoid(i) * torch.tanh(u)
    return torch.sigmoid(o) * torch.tanh(c), c


def _size(x: Tensor, dim: Any, less: int = 0) -> Tensor:
    """The number of elements reduced. It is a tensor, since it may count the children."""
    return x.new_ones([size if axis in axes_of(x, dim) else 1 for axis, size in enumerate(x.shape)]).sum() - less


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    total = x.sum(dim, keepdim)
    axes = axes_of(x, dim)
    return total / (x.shape[axes[0]] if len(axes) == 1 else _size(x, dim))


def _variance(
    x: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: int | None = None
) -> Tensor:
    spread = (x - x.mean(dim, True)).square().sum(dim, keepdim)
    return spread / _size(x, dim, int(unbiased) if correction is None else correction)


def _rms_norm(x: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: Any = None) -> Tensor:
    mean_square = x.square().mean(list(range(-len(normalized_shape), 0)), True)
    scaled = x * (mean_square + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
    return scaled if weight is None else scaled * weight


def _layer_norm(
    x: Tensor, normalized_shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    centred = x - x.mean(list(range(-len(normalized_shape), 0)), True)
    return _plus(_rms_norm(centred, normalized_shape, weight, eps), bias)


def _norm(x: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, ord: Any = None, **unused: Any) -> Tensor:
    if (ord or p) == 1:
        return x.abs().sum(dim, keepdim)
    if (ord or p) not in (2, "fro", None):
        raise NoRule
    squares = x.square().sum(dim, keepdim)
    return torch.where(squares == 0, 0.0, torch.where(squares == 0, 1.0, squares).sqrt())  # no NaN gradient at 0


def _normalize(x: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    return x / _norm(x, p, dim, True).clamp(min=eps)


def _softmax(x: Tensor, dim: int, dtype: None = None, _stacklevel: int = 0) -> Tensor:
    powers = (x - x.amax(dim, True).detach()).exp()
    return powers / powers.sum(dim, True)


def _log_softmax(x: Tensor, dim: int, dtype: None = None, _stacklevel: int = 0) -> Tensor:
    shifted = x - x.amax(dim, True).detach()
    return shifted - shifted.exp().sum(dim, True).log()


def _logsumexp(x: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    top = x.amax(dim, True).detach()
    top = torch.where(top.abs() == inf, 0.0, top)
    return ((x - top).exp().sum(dim, True).log() + top).sum(dim, keepdim)


def _places(x: Tensor, dim: int) -> Tensor:
    return torch.arange(x.shape[dim], device=x.device).view(-1, *[1] * (x.ndim - 1 - dim % x.ndim))


def _argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    x, dim = (x.flatten().detach(), 0) if dim is None else (x.detach(), dim)
    best = (x == x.amax(dim, True)) | x.isnan()
    return torch.where(best, _places(x, dim).to(torch.float32), inf).amin(dim, keepdim).long()


def _chosen(x: Tensor, index: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """The element at `index` along `dim`; NaN if there is none."""
    match = _places(x, dim).to(torch.float32) == index
    return torch.where(match.any(dim, keepdim), torch.where(match, x, 0.0).sum(dim, keepdim), nan)


def _getitem(x: Tensor, index: Any) -> Tensor:
    if not isinstance(index, Tensor) or index.ndim or index.dtype == torch.bool or not x.is_floating_point():
        raise NoRule
    return _chosen(x, index, 0)


def _extreme(sign: int) -> Callable[..., Any]:
    def rule(x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Tensor):
            return sign * torch.maximum(sign * x, sign * dim)
        if dim is None:
            return sign * (sign * x).amax()
        index = _argmax(sign * x, dim, True)
        return _chosen(x, index, dim, keepdim), index if keepdim else index.squeeze(dim)

    return rule


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else torch.where(x < min, min, x)
    return x if max is None else torch.where(x > max, max, x)


def _hardtanh(x: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    return torch.where(x <= min_val, min_val, torch.where(x >= max_val, max_val, x))


def _elu(x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return torch.where(x > 0, x, alpha * (x.clamp(max=0).exp() - 1))


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    curve = torch.erf(x * sqrt(0.5)) if approximate == "none" else torch.tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))
    return 0.5 * x * (1 + curve)


def _softplus(x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return torch.where(x * beta > threshold, x, (x * beta).clamp(max=threshold).exp().log1p() / beta)


def _cross_entropy(
    x: Tensor, target: Tensor, ignore_index: int = -100, reduction: str = "mean", **options: Any
) -> Tensor:
    if x.ndim != 1 or target.ndim or any(option is not None and option != 0.0 for option in options.values()):
        raise NoRule
    return torch.where(
        target == ignore_index, nan if reduction == "mean" else 0.0, -_chosen(x.log_softmax(0), target, 0)
    )


def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return torch.cat([tensor.unsqueeze(dim) for tensor in tensors], dim)


def _pad(x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    if mode != "constant" or min(pad) < 0:
        raise NoRule
    for place in range(0, len(pad), 2):
        last = x.movedim(dim := -1 - place // 2, -1)
        before, after = (x.new_full((*last.shape[:-1], size), value or 0) for size in pad[place : place + 2])
        x = torch.cat([before, last, after], -1).movedim(-1, dim)
    return x


def _cumsum(x: Tensor, dim: int) -> Tensor:
    x, reach = x.movedim(dim, -1), 1
    while reach < x.shape[-1]:
        x, reach = x + _pad(x[..., :-reach], (reach, 0)), 2 * reach
    return x.movedim(-1, dim)


def _gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    if index.shape[dim] != 1 or not x.is_floating_point():
        raise NoRule
    return _chosen(x, index, dim, True)


def _one_hot(index: Tensor, num_classes: int = -1) -> Tensor:
    if not 0 < num_classes <= 1024:
        raise NoRule
    return torch.eye(num_classes, device=index.device)[index].long()  # a lookup, so that the index is checked


def _group_norm(x: Tensor, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    groups = x.reshape(len(x), num_groups, -1)
    return _by_channel(_layer_norm(groups, groups.shape[2:], eps=eps).view(x.shape), weight, bias)


def _batch_norm(x: Tensor, mean: Tensor, variance: Tensor, weight: Any, bias: Any, eps: float, **_: Any) -> Tensor:
    """In evaluation; the tracer refuses the form that changes the running statistics."""
    scale = (variance + eps).rsqrt()
    return _by_channel(_by_channel(x, scale, -mean * scale), weight, bias)


def _by_channel(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x.movedim(1, -1)
    return _plus(x if weight is None else x * weight, bias).movedim(-1, 1)


def _attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None = None) -> Tensor:
    return (query @ key.mT * (scale or query.shape[-1] ** -0.5)).softmax(-1) @ value


def _multi_head_attention(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, *weights: Any, **options: Any
) -> tuple[Tensor, Tensor | None]:
    joined, biases, key_bias, _, zero_attention, dropout, weight, bias = weights
    masks = options["attn_mask"], options["key_padding_mask"], key_bias
    if query.ndim != 2 or joined is None or zero_attention or any(mask is not None for mask in masks):
        raise NoRule
    if dropout and options["training"]:
        raise NoRule
    inputs = zip((query, key, value), joined.chunk(3), [None] * 3 if biases is None else biases.chunk(3), strict=True)
    query, key, value = (_linear(*each).unflatten(1, (heads, -1)) for each in inputs)
    shares = (torch.einsum("qhd,khd->hqk", query, key) * (width // heads) ** -0.5).softmax(2)
    result = _linear(torch.einsum("hqk,khd->qhd", shares, value).flatten(1), weight, bias)
    return result, None if not options["need_weights"] else shares.mean(0) if options[
        "average_attn_weights"
    ] else shares


def _loss(error: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def rule(x: Tensor, target: Tensor, reduction: str = "mean", **options: Any) -> Tensor:
        if any(option is not None for option in options.values()):
            raise NoRule
        errors = error(x - target)
        return errors if reduction == "none" else getattr(errors, reduction)()

    return rule


def _tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: None = None) -> Tensor:
    pairs = zip(*((range(a.ndim - dims, a.ndim), range(dims)) if isinstance(dims, int) else dims), strict=True)
    first, second = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for one, other in pairs:
        second[other] = first[one]
    return torch.einsum(a, first, b, second, [axis for axis in first + second if (first + second).count(axis) == 1])


def _round(x: Tensor) -> Tensor:
    below = x.floor()
    is_odd = (below / 2).floor() * 2 != below
    return below + ((x - below > 0.5) | ((x - below == 0.5) & is_odd))


def _nan_to_num(x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    largest = torch.finfo(x.dtype).max
    x = torch.where(x == inf, largest if posinf is None else posinf, x)
    return torch.where(x.isnan(), nan, torch.where(x == -inf, -largest if neginf is None else neginf, x))


def _any(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    return x.bool().sum(dim, keepdim) > 0


def _logic(combine: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def rule(*operands: Tensor) -> Tensor:
        if any(getattr(operand, "dtype", None) != torch.bool for operand in operands):
            raise NoRule
        return combine(*operands)

    return rule


_NAMED: dict[str, Callable[..., Any]] = {
    "matmul mm mv bmm dot": _matmul,
    "rmatmul": lambda b, a: _matmul(a, b),
    "addmm addmv": lambda bias, a, b: _matmul(a, b) + bias,
    "outer": lambda a, b: a[:, None] * b,
    "inner": lambda a, b: torch.einsum("...i,i->...", a, b),
    "linalg_vecdot": lambda a, b, dim=-1: (a * b).sum(dim),
    "linear": _linear,
    "bilinear": _bilinear,
    "gru_cell": _gru_cell,
    "lstm_cell": _lstm_cell,
    "rnn_tanh_cell": lambda *arguments: _both(*arguments).tanh(),
    "rnn_relu_cell": lambda *arguments: _both(*arguments).relu(),
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "norm linalg_norm linalg_vector_norm": _norm,
    "normalize": _normalize,
    "cosine_similarity": lambda a, b, dim=1, eps=1e-8: (_normalize(a, 2, dim, eps) * _normalize(b, 2, dim, eps)).sum(
        dim
    ),
    "mean": _mean,
    "var": _variance,
    "std": lambda *args, **kwargs: _variance(*args, **kwargs).sqrt(),
    "amin": lambda x, dim=(), keepdim=False: -(-x).amax(dim, keepdim),
    "max": _extreme(1),
    "min": _extreme(-1),
    "argmax": _argmax,
    "argmin": lambda x, dim=None, keepdim=False: _argmax(-x, dim, keepdim),
    "any": _any,
    "all": lambda x, dim=None, keepdim=False: ~_any(x == 0, dim, keepdim),
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "logsumexp": _logsumexp,
    "cross_entropy": _cross_entropy,
    "getitem": _getitem,
    "stack": _stack,
    "hstack": lambda tensors: torch.cat(tensors, int(tensors[0].ndim > 1)),
    "vstack": lambda tensors: torch.cat([x if x.ndim > 1 else x.view(1, -1) for x in tensors]),
    "pad": _pad,
    "cumsum": _cumsum,
    "gather": _gather,
    "one_hot": _one_hot,
    "tensordot": _tensordot,
    "trace": lambda x: x.diagonal().sum(),
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
    "scaled_dot_product_attention": _attention,
    "multi_head_attention_forward": _multi_head_attention,
    "mse_loss": _loss(torch.square),
    "l1_loss": _loss(torch.abs),
    "dist": lambda a, b, p=2: _norm(a - b, p),
    "round": _round,
    "nan_to_num": _nan_to_num,
    "log2": lambda x: x.log() / log(2),
    "log10": lambda x: x.log() / log(10),
    "atanh arctanh": lambda x: (x.log1p() - (-x).log1p()) / 2,
    "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "sinh": lambda x: x.tanh() * x.cosh(),  # exact near zero too
    "hardswish": lambda x, inplace=False: x * functional.hardsigmoid(x),
    "celu": lambda x, alpha=1.0, inplace=False: alpha * _elu(x / alpha),
    "tanhshrink": lambda x: x - x.tanh(),
    "broadcast_tensors": lambda *tensors: [x.expand(np.broadcast_shapes(*(y.shape for y in tensors))) for x in tensors],
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "addcmul": lambda x, a, b, value=1: x + value * a * b,
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "square": lambda x: x * x,
    "reciprocal": lambda x: x**-1,
    "rsqrt": lambda x: x**-0.5,
    "minimum": lambda a, b: -torch.maximum(-a, -b),
    "sign": lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "ceil": lambda x: -(-x).floor(),
    "clamp clip": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min),
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "masked_fill": lambda x, mask, value: torch.where(mask, value, x),
    "ne not_equal": lambda a, b: (a == b) == 0,
    "le less_equal": lambda a, b: (a < b) | (a == b),
    "ge greater_equal": lambda a, b: (a > b) | (a == b),
    "isnan": lambda x: x != x,
    "and bitwise_and logical_and": _logic(torch.mul),
    "or bitwise_or logical_or": _logic(torch.maximum),
    "xor bitwise_xor logical_xor": _logic(torch.ne),
    "invert bitwise_not logical_not": _logic(lambda x: x == 0),
    "relu": lambda x, inplace=False: x.relu(),
    "relu6": lambda x, inplace=False: _hardtanh(x, 0.0, 6.0),
    "leaky_relu": lambda x, negative_slope=0.01, inplace=False: torch.where(x > 0, x, x * negative_slope),
    "prelu": lambda x, weight: torch.where(x > 0, x, x * weight),
    "hardtanh": _hardtanh,
    "hardsigmoid": lambda x, inplace=False: _hardtanh(x / 6 + 0.5, 0.0, 1.0),
    "elu": _elu,
    "selu": lambda x, inplace=False: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "gelu": _gelu,
    "silu": lambda x, inplace=False: x * torch.sigmoid(x),
    "mish": lambda x, inplace=False: x * _softplus(x).tanh(),
    "softplus": _softplus,
    "softsign": lambda x: x / (1 + x.abs()),
    "log_sigmoid": lambda x: -_softplus(-x),
    "glu": lambda x, dim=-1: x.chunk(2, dim)[0] * x.chunk(2, dim)[1].sigmoid(),
}
COMPOSITES = {name: rule for names, rule in _NAMED.items() for name in names.split()}
