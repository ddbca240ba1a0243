"""Attention: each query takes a mean of the values, weighted by how well it matches their keys."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core import Array, asarray
from minigrad.nn import init
from minigrad.nn.arguments import fraction, like, positive, shaped
from minigrad.nn.dense import Linear, linear
from minigrad.nn.module import Module
from minigrad.nn.noise import dropout
from minigrad.ops.activations import floating, softmax
from minigrad.ops.elementwise import gate, where


def _as_mask(mask: Any) -> Array:
    mask = asarray(mask)
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"a mask is boolean, or holds floats to add to the scores, but got {mask.dtype}; "
            "write mask.astype(bool)"
        )
    return mask


def _weights(
    q: Array, k: Array, causal: bool, masks: Sequence[Array], scale: float | None
) -> Array:
    """softmax(q · kᵀ / √width) over the keys that all masks allow."""
    scores = (q * float(q.shape[-1] ** -0.5 if scale is None else scale)) @ np.swapaxes(k, -1, -2)
    allowed = [np.tri(*scores.shape[-2:], dtype=np.bool_)] if causal else []
    for mask in masks:
        if np.broadcast_shapes(mask.shape, scores.shape) != scores.shape:
            raise ValueError(f"a mask of shape {mask.shape} does not fit scores of {scores.shape}")
        if mask.dtype != bool:
            scores, mask = scores + like(mask, scores), like(mask, scores) != -np.inf
        allowed.append(mask)
    if not allowed:
        return softmax(scores)
    visible = functools.reduce(np.logical_and, allowed)
    if not masks:
        return softmax(where(visible, scores, -np.inf))
    # A query that may see no key would get 0 / 0. It attends to nothing instead.
    sees = np.any(np.broadcast_to(visible, (*visible.shape[:-1], k.shape[-2])), -1, keepdims=True)
    return gate(softmax(where(visible, scores, like(where(sees, -np.inf, 0), scores))), sees)


def attention(
    q: Array,
    k: Array,
    v: Array,
    causal: bool = False,
    *,
    mask: Array = None,
    dropout_p: float = 0.0,
    scale: float | None = None,
) -> Array:
    """softmax(q · kᵀ / √width) · v, on arrays of (batch, heads, time, width).

    Args:
        q, k, v: queries, keys and values. Their leading axes broadcast, and may be any in number.
        causal: query i sees only the keys up to i.
        mask: broadcasts to (..., queries, keys). Either booleans, true where a query may look, or
            floats to add to the scores. A query that may look nowhere gives zeros.
        dropout_p: the share of the weights to drop.
        scale: replaces 1 / √width.
    """
    q, k, v = floating(q), floating(k), floating(v)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            "attention takes (..., time, width), with one width for q and k and one time for k "
            f"and v, but got shapes {q.shape}, {k.shape} and {v.shape}"
        )
    masks = [] if mask is None else [_as_mask(mask)]
    return dropout(_weights(q, k, causal, masks, scale), dropout_p) @ v


def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Array:
    """`attention`, by PyTorch's name and arguments."""
    return attention(query, key, value, is_causal, mask=attn_mask, dropout_p=dropout_p, scale=scale)


class MultiheadAttention(Module):
    """Attention in `num_heads` learned subspaces, whose results are joined and mixed.

    Inputs are (time, batch, width), or with `batch_first` (batch, time, width), or unbatched.
    `kdim` and `vdim` are the widths of keys and values, if not `embed_dim`.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: Any = None,
    ) -> None:
        positive(embed_dim=embed_dim, num_heads=num_heads)
        fraction(dropout=dropout)
        if embed_dim % num_heads:
            raise ValueError(f"{num_heads=} must divide {embed_dim=}")
        self.embed_dim, self.num_heads, self.kdim, self.vdim = embed_dim, num_heads, kdim, vdim
        self.dropout, self.batch_first = dropout, batch_first

        def projection(rows: int, columns: int | None) -> Array:
            return init.xavier_uniform_(init.parameter((rows, columns or embed_dim), dtype))

        packed = {kdim, vdim} <= {None, embed_dim}
        self.in_proj_weight = projection(3 * embed_dim, embed_dim) if packed else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if packed else projection(embed_dim, width) for width in (embed_dim, kdim, vdim)
        )
        self.in_proj_bias = init.parameter((3 * embed_dim,), dtype) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def _heads(self, x: Array, part: int) -> Array:
        """Project to queries (part 0), keys (1) or values (2), as (batch, heads, time, width)."""
        rows = slice(part * self.embed_dim, (part + 1) * self.embed_dim)
        if self.in_proj_weight is None:
            weight = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)[part]
        else:
            weight = self.in_proj_weight[rows]
        bias = None if self.in_proj_bias is None else self.in_proj_bias[rows]
        y = linear(like(x, weight), weight, bias)
        y = y.reshape(*y.shape[:-1], self.num_heads, self.embed_dim // self.num_heads)
        return (y if y.ndim == 4 else y[None]).transpose(self._to_heads(x))

    def _to_heads(self, x: Array) -> tuple[int, ...]:
        return (0, 2, 1, 3) if self.batch_first or x.ndim == 2 else (1, 2, 0, 3)

    def _masks(self, padding: Any, pairs: Any, shape: tuple[int, ...], lone: bool) -> list[Array]:
        """The masks, fit for scores of `shape` and with true for what may be seen."""
        batch, heads, queries, keys = shape
        masks = []
        if padding is not None:
            shaped(
                (keys,) if lone else (batch, keys), key_padding_mask=(padding := asarray(padding))
            )
            masks.append(padding.reshape(batch, 1, 1, keys))
        if pairs is not None:
            each = (pairs := asarray(pairs)).ndim == 3
            shaped((batch * heads,) * each + (queries, keys), attn_mask=pairs)
            masks.append(pairs.reshape(shape) if each else pairs)
        return [~mask if mask.dtype == bool else mask for mask in map(_as_mask, masks)]

    def forward(
        self,
        query: Array,
        key: Array,
        value: Array,
        key_padding_mask: Array = None,
        need_weights: bool = True,
        attn_mask: Array = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Array, Array]:
        """The result, shaped like `query`, and the attention weights or None.

        `key_padding_mask` is (batch, keys), and `attn_mask` is (queries, keys) or (batch · heads,
        queries, keys). As in PyTorch, and unlike in `attention`, true here means *hidden*.
        """
        inputs = query, key, value = asarray(query), asarray(key), asarray(value)
        lone, batch_axis = query.ndim == 2, 0 if self.batch_first else 1
        if (
            {x.ndim for x in inputs} not in ({2}, {3})
            or key.shape[:-1] != value.shape[:-1]
            or not (lone or query.shape[batch_axis] == key.shape[batch_axis])
        ):
            axes = "batch, time" if self.batch_first else "time, batch"
            raise ValueError(
                f"query, key and value must be ({axes}, width), with one batch size and as many "
                f"keys as values, but have shapes {query.shape}, {key.shape} and {value.shape}"
            )
        q, k, v = (self._heads(x, part) for part, x in enumerate(inputs))
        masks = self._masks(key_padding_mask, attn_mask, (*q.shape[:3], k.shape[2]), lone)
        weights = dropout(_weights(q, k, is_causal, masks, None), self.dropout, self.training)
        mixed = (weights @ v).transpose([self._to_heads(query).index(k) for k in range(4)])
        out = self.out_proj(mixed.reshape(*query.shape[:-1], self.embed_dim))
        if not need_weights:
            return out, None
        weights = weights.mean(1) if average_attn_weights else weights
        return out, weights[0] if lone else weights
