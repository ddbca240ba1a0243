"""Layers on vectors: the affine map, the table of embeddings, and flattening."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.core import Array, apply, asarray, innermost
from minigrad.nn import init
from minigrad.nn.arguments import like, positive
from minigrad.nn.fused import Fused
from minigrad.nn.module import Module, Parameter
from minigrad.ops.checks import require
from minigrad.ops.elementwise import stop_gradient, where
from minigrad.ops.indexing import getitem
from minigrad.ops.products import Labels, Product, contract
from minigrad.ops.reductions import summed
from minigrad.ops.shapes import Shape


@lru_cache
def _labels(ndim: int) -> Labels:
    batch = range(ndim - 1)
    return (*batch, "in"), ("out", "in"), (*batch, "out")


def _weigh(x: Array, w: Array) -> Array:
    return x.dot(w.T) if x.ndim <= 2 else contract(x, w, labels=_labels(x.ndim))


_weighted = Product("linear", _weigh, lambda x, w: _labels(len(x)))


def _affine(x: Array, w: Array, b: Array = None) -> Array:
    if w.ndim != 2 or x.shape[-1:] != w.shape[1:]:
        raise ValueError(
            f"a linear layer with weights of shape {w.shape} takes {w.shape[-1]} features on the "
            f"last axis, but the input has shape {x.shape}"
        )
    if b is not None and b.shape != w.shape[:1]:
        raise ValueError(f"the bias must have shape {w.shape[:1]}, but has {b.shape}")
    return _weighted(x, w) if b is None else _weighted(x, w) + b


def _input_rule(careful: bool, g: Array, z: Array, x: Array, w: Array, b: Array = None) -> Array:
    if g.ndim == 2 and not careful:
        return g.dot(w)
    lx, lw, lz = _labels(g.ndim)
    return contract(g, w, labels=(lz, lw, lx), absorbing=careful)


def _weight_rule(careful: bool, g: Array, z: Array, x: Array, w: Array, b: Array = None) -> Array:
    if g.ndim == 2 and not careful:
        return g.T.dot(x)
    lx, lw, lz = _labels(g.ndim)
    return contract(g, x, labels=(lz, lx, lw), absorbing=careful)


def _bias_rule(careful: bool, g: Array, *_: Array) -> Array:
    return summed(g, axis=tuple(range(g.ndim - 1)), keepdims=False)


affine = Fused("linear", _affine, _input_rule, _weight_rule, _bias_rule)


def linear(x: Array, weight: Array, bias: Array = None) -> Array:
    """x · weightᵀ + bias, over the last axis of `x`. The weight has shape (out, in)."""
    args = (asarray(x), asarray(weight))
    return apply(affine, args if bias is None else (*args, asarray(bias)), {})


class Linear(Module):
    """A fully connected layer: (..., in_features) to (..., out_features)."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: Any = None
    ) -> None:
        positive(in_features=in_features, out_features=out_features)
        self.in_features, self.out_features = in_features, out_features
        self.weight = init.scaled((out_features, in_features), dtype, in_features)
        self.bias = init.scaled((out_features,), dtype, in_features) if bias else None

    def forward(self, x: Array) -> Array:
        return linear(like(x, self.weight), self.weight, self.bias)


def embedding(indices: Array, weight: Array, padding_idx: int | None = None) -> Array:
    """The rows of `weight` at integer indices. The row `padding_idx` gets no gradient."""
    indices, weight = asarray(indices), asarray(weight)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"an embedding takes integer indices, but got {indices.dtype}")
    rows, indices = len(weight), indices.astype(np.int64, copy=False)
    require(
        (indices >= 0) & (indices < rows),
        lambda: IndexError(
            f"an embedding of {rows} rows takes indices from 0 to {rows - 1}, but they run from "
            f"{innermost(indices).min()} to {innermost(indices).max()}"
        ),
    )
    vectors = getitem(weight, np.asarray(indices) if isinstance(indices, np.generic) else indices)
    if padding_idx is None:
        return vectors
    is_padding = indices[..., None] == range(rows)[padding_idx]
    return where(is_padding, stop_gradient(vectors), vectors)


class Embedding(Module):
    """A learned vector for each integer: (...) to (..., embedding_dim)."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: Any = None,
    ) -> None:
        positive(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.weight = init.normal_(init.parameter((num_embeddings, embedding_dim), dtype))
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise ValueError(f"padding_idx={padding_idx} is none of {num_embeddings} rows")
            self.weight[padding_idx] = 0

    @classmethod
    def from_pretrained(
        cls, embeddings: Array, freeze: bool = True, padding_idx: int | None = None
    ) -> Embedding:
        """A layer around a copy of a table of vectors."""
        weight = Parameter(embeddings, requires_grad=not freeze)
        layer = cls(weight.shape[0], weight.shape[-1], padding_idx)
        layer.weight = weight
        return layer

    def forward(self, indices: Array) -> Array:
        return embedding(indices, self.weight, self.padding_idx)


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch's."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Array) -> Array:
        x = asarray(x)
        first, last = (normalize_axis_index(k, x.ndim) for k in (self.start_dim, self.end_dim))
        if first > last:
            raise ValueError(f"start_dim={self.start_dim} comes after end_dim={self.end_dim}")
        shape = x.shape
        return x.reshape(*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])


class Unflatten(Module):
    """Splits one axis into several, such as rows of 784 pixels into images of (1, 28, 28)."""

    def __init__(self, dim: int, unflattened_size: Shape) -> None:
        self.dim, self.unflattened_size = dim, tuple(unflattened_size)

    def forward(self, x: Array) -> Array:
        x = asarray(x)
        k = normalize_axis_index(self.dim, x.ndim)
        return x.reshape(*x.shape[:k], *self.unflattened_size, *x.shape[k + 1 :])
