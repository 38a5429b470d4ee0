"""The losses that check their targets, which their decompositions don't."""

from __future__ import annotations

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import coefficient, floating
from tilery.frontends.torch.table import Expected, Unsupported, lowers

aten = torch.ops.aten

_NONE, _MEAN = 0, 1  # PyTorch's numbers for reductions; the other sums


def _reduced(losses: t.Tensor, reduction: int) -> t.Tensor:
    if reduction == _NONE:
        return losses
    return t.mean(losses) if reduction == _MEAN else t.reduce_sum(losses)


def _classes(targets: t.Tensor) -> t.Tensor:
    if targets.dtype not in (t.I64, t.U8):
        raise Unsupported(f"has targets of {targets.dtype}")
    return targets.cast(t.I64)


def _of_class(x: t.Tensor, classes: t.Tensor) -> t.Tensor:
    """`x` is (classes,) or (batch, classes, *places)."""
    axis = min(x.rank - 1, 1)
    positions = t.expand_dims(classes, axis) if classes.rank < x.rank else classes
    return t.squeeze(t.gather(x, t.positions_along(positions, axis)), axis)


@lowers(aten.nll_loss_forward, aten.nll_loss2d_forward)
def negative_log_likelihood(
    x: t.Tensor, targets: t.Tensor, weights: t.Tensor | None, reduction: int, ignored: t.Size
) -> list[t.Tensor]:
    counts = t.not_equal(_classes(targets), ignored)
    classes = t.where(counts, _classes(targets), 0)
    losses = -floating(_of_class(x, classes))
    shares = counts.cast(losses.dtype)
    if weights is not None:
        shares = t.where(counts, floating(t.gather(t.alike(weights, x)[0], [classes])), 0)
        losses = losses * shares
    losses, total = t.where(counts, losses, 0), t.reduce_sum(shares)
    if reduction == _NONE and x.rank > 1:
        return [losses, t.as_tensor(0, total.dtype)]
    return [t.reduce_sum(losses) / total if reduction == _MEAN else t.reduce_sum(losses), total]


@lowers(aten.binary_cross_entropy)
def binary_cross_entropy(
    x: t.Tensor, targets: t.Tensor, weights: t.Tensor | None, reduction: int
) -> t.Tensor:
    p, y = map(floating, t.alike(x, targets))
    t.require((p >= 0) & (p <= 1) & (y >= 0) & (y <= 1), "inputs and targets must lie between 0 and 1")
    losses = (y - 1) * t.maximum(t.log1p(-p), -100) - y * t.maximum(t.log(p), -100)
    return _reduced(losses if weights is None else losses * weights.cast(losses.dtype), reduction)


@lowers(aten.multi_margin_loss)
def multi_margin_loss(
    out: Expected, x: t.Tensor, targets: t.Tensor, power: t.Operand, margin: t.Operand,
    weights: t.Tensor | None, reduction: int,
) -> t.Tensor:  # fmt: skip
    if power not in (1, 2):
        raise Unsupported(f"has the power {power}")
    rows = floating(t.expand_dims(x, *range(2 - x.rank)))
    classes = t.reshape(_classes(targets), [rows.shape[0], 1])
    excess = coefficient(margin, x.dtype) - t.expand_dims(_of_class(rows, classes), 1) + rows
    terms = excess if power == 1 else excess * excess
    if weights is not None:
        terms = terms * floating(t.gather(t.reshape(weights, [-1]), [classes]))
    terms = t.where((excess > 0) & t.not_equal(t.iota(rows.shape, 1), classes), terms, 0)
    return t.reshape(_reduced(t.mean(terms, 1), reduction), out.sizes)
