"""Layers on vectors: the affine map, the table of embeddings, and flattening."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_index

from minigrad.core import Array, Arrays, Params, Primitive, Shape, Wanted, apply, asarray, innermost
from minigrad.nn import init
from minigrad.nn.arguments import like, positive
from minigrad.nn.module import Module, Parameter
from minigrad.ops import kernels
from minigrad.ops.checks import require
from minigrad.ops.elementwise import stop_gradient, where
from minigrad.ops.indexing import getitem
from minigrad.ops.products import Labels, Product, contract
from minigrad.ops.reductions import summed
from minigrad.transforms.forward import push


@lru_cache
def _labels(ndim: int) -> Labels:
    batch = range(ndim - 1)
    return (*batch, "in"), ("out", "in"), (*batch, "out")


def _weigh(x: Array, w: Array) -> Array:
    return contract(x, w, labels=_labels(x.ndim))


_weighted = Product("linear", _weigh, lambda x, w: _labels(len(x)))


def _affine(x: Array, w: Array, b: Array = None) -> Array:
    shape = w.shape
    if len(shape) != 2 or not x.ndim or x.shape[-1] != shape[1]:
        raise ValueError(
            f"a linear layer with weights of shape {shape} takes {shape[-1]} features on the "
            f"last axis, but the input has shape {x.shape}"
        )
    if b is not None and b.shape != (shape[0],):
        raise ValueError(f"the bias must have shape {shape[:1]}, but has {b.shape}")
    if type(x) is type(w) is ndarray and (b is None or type(b) is ndarray):
        return kernels.affine(x, w, b)
    return _weighted(x, w) if b is None else _weighted(x, w) + b


class _Affine(Primitive):
    """z = x wᵀ + b as one node. For a batch of rows, ∂C/∂x = g w and ∂C/∂w = gᵀ x."""

    differentiable = True

    def vjp(
        self, g: Array, out: Array, args: Arrays, params: Params, wanted: Wanted, careful: bool
    ) -> Arrays:
        x, w = args[0], args[1]
        if g.ndim == 2 and not careful:
            parts = [g.dot(w) if wanted[0] else None, g.T.dot(x) if wanted[1] else None]
        else:
            parts = [*_weighted.vjp(g, out, (x, w), params, wanted, careful)]
        if len(args) == 3 and wanted[2]:
            parts.append(kernels.add_up_rows(g) if type(g) is ndarray else _add_up_rows(g))
        return parts


def _add_up_rows(g: Array) -> Array:
    return summed(g, axis=tuple(range(g.ndim - 1)), keepdims=False)


@push.register
def _(op: _Affine, tangents: Arrays, out: Array, args: Arrays, params: Params) -> Array:
    """Forward mode is the product's, plus the bias's own tangent."""
    dz, db = push(_weighted, tangents[:2], out, args[:2], params), (*tangents, None)[2]
    return dz if db is None else db if dz is None else dz + db


affine = _Affine("linear", _affine, transparent=True)


def linear(x: Array, weight: Array, bias: Array = None) -> Array:
    """x · weightᵀ + bias, over the last axis of `x`. The weight has shape (out, in)."""
    x, weight = asarray(x), asarray(weight)
    return apply(affine, (x, weight) if bias is None else (x, weight, asarray(bias)), {})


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
        x, w, b = like(x, self.weight), self.weight, self.bias
        return apply(affine, (x, w) if b is None else (x, w, b), {})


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
    vectors = getitem(weight, indices if indices.ndim else indices[...])  # never a view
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
