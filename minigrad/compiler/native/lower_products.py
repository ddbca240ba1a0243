"""Lowering a contraction: to plain loops if it is thin, and to pieces if its sum is long."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.native import values as v
from minigrad.compiler.native.values import Contraction, Value

Labels = Sequence[Sequence[Any]]
LONG = 4096  # terms in a sum, beyond which a panel outgrows the cache and float32 loses digits
SLAB = 32768  # entries that stay in the cache while all tiles pass over them


def contract(
    a: Value, b: Value, labels: Labels, absorbing: bool, once: Callable[..., Value]
) -> Value:
    """The result has the right dims, but may lack axes of length 1."""
    length = dict(zip(labels[0], a.shape)) | dict(zip(labels[1], b.shape))
    la, lb, lz = ([x for x in own if length.get(x, 1) > 1] for own in labels)
    m, n = (math.prod(length[x] for x in lz if x not in other) for other in (lb, la))
    summed = [x for x in la if x not in lz]
    if not summed or m == 1 or n == 1:
        return _as_loops(a, b, (la, lb, lz + summed), length, len(summed), absorbing)

    def tidy(x: Value, uses: int) -> Value:
        # A filter bank is small and much used: put it in the order that lets its axes merge.
        is_scrambled = len(x.dims) > 2 and x.route and list(x.route) != sorted(x.route)
        return v.reshape(
            once(x, lambda: v.in_order(x)) if is_scrambled and uses > 256 else x, x.dims
        )

    # Weights that a loop uses at every turn are transposed once, and not packed each time.
    lies_along_sum = len(lb) == 2 and _stored_order(b, lb)[1] in summed
    if lies_along_sum and m >= 4 and once((b, "first partner"), lambda: a) is not a:
        axes = (0, 1) if lb[0] in summed else (1, 0)
        b = once((b, axes), lambda: v.in_order(v.transpose(v.reshape(b, b.dims), axes)))
        lb = [lb[k] for k in axes]
    a, b = tidy(a, n), tidy(b, m)
    product = _Product(a, b, Contraction((la, lb, lz), absorbing), length)
    k, size = math.prod(length[x] for x in summed), math.prod(length[x] for x in lz)
    if k > LONG and len(summed) == 1 and size <= SLAB * 4:
        if len(lz) == 2 and length[lz[0]] > length[lz[1]]:  # the vectors will run along the last
            return v.transpose(contract(a, b, (la, lb, lz[::-1]), absorbing, once), (1, 0))
        terms = min(LONG // 16, max(32, SLAB // max(m, n)))
        return v.reshape(product.in_slabs(summed[0], terms), [length[x] for x in lz])
    # Pieces let each core sum the rows that it has made itself, if the partial sums stay small.
    is_tall = k >= 4 * max(m, n) and k * size >= 2e6
    pieces = is_tall * min((a.root.size + b.root.size) // (4 * size), k // 256, 8)
    pieces = max(1 << max(pieces.bit_length() - 1, 0), 2 * k // LONG if k > LONG else 1)
    return product.in_pieces(summed[0], pieces) if pieces > 1 else product.whole()


def _as_loops(
    a: Value, b: Value, labels: Labels, length: dict[Any, int], summed: int, absorbing: bool
) -> Value:
    """With no entry used twice there is nothing for tiles to gain: multiply, and sum."""
    la, lb, every = labels
    shape = [length[x] for x in every]

    def aligned(x: Value, own: Sequence[Any]) -> Value:
        x = v.transpose(v.reshape(x, x.dims), [own.index(k) for k in every if k in own])
        return v.reshape(x, [length[k] if k in own else 1 for k in every])

    # The loops follow the larger argument through memory.
    larger = la if a.size >= b.size else lb
    order = [
        *(x for x in every if x not in larger),
        *_stored_order(a if larger is la else b, larger),
    ]
    axes = [every.index(x) for x in order]
    a, b = v.transpose(aligned(a, la), axes), v.transpose(aligned(b, lb), axes)
    terms = v.elementwise("multiply", a.dtype, [shape[k] for k in axes], a, b)
    if absorbing:
        terms = v.elementwise("absorb", a.dtype, terms.shape, a, terms)
    total = v.reduce("sum", terms, [order.index(x) for x in every[len(every) - summed :]])
    return v.transpose(total, [order.index(x) for x in every])


def _stored_order(x: Value, labels: Sequence[Any]) -> Sequence[Any]:
    is_permutation = x.route is not None and len(x.route) == len(labels)
    return [labels[dim] for dim in x.route or ()] if is_permutation else labels


class _Product(NamedTuple):
    a: Value
    b: Value
    detail: Contraction
    length: dict[Any, int]

    def whole(self) -> Value:
        shape = [self.length[x] for x in self.detail.labels[2]]
        return Value("contract", shape, self.a.dtype, (self.a, self.b), self.detail)

    def cut(self, label: Any, start: int, count: int, size: int) -> _Product:
        """One product for each of `count` stretches of `size` terms, along a new first axis."""
        new, args, labels = object(), [], []
        for x, own in zip((self.a, self.b), self.detail.labels):
            axis = own.index(label)
            x = v.sliced(x, (slice(None),) * axis + (slice(start, None),))
            args.append(v.windows(x, axis, count, size, size, 1))
            labels.append([*own[:axis], new, *own[axis:]])
        kept = self.detail.labels[2]
        place = sum(type(x) is object for x in kept)  # after the axes of earlier cuts
        detail = self.detail._replace(labels=(*labels, [*kept[:place], new, *kept[place:]]))
        return _Product(args[0], args[1], detail, self.length | {new: count, label: size})

    def _with_rest(self, partial: Value, label: Any, done: int) -> Value:
        total = v.reduce("sum", partial, [0])
        if rest := self.length[label] - done:
            last = self.cut(label, done, 1, rest).whole()
            return v.elementwise("add", total.dtype, total.shape, total, last)
        return total

    def in_pieces(self, label: Any, pieces: int) -> Value:
        step = max(1, self.length[label] // pieces)
        count = self.length[label] // step
        return self._with_rest(self.cut(label, 0, count, step).whole(), label, count * step)

    def in_slabs(self, label: Any, terms: int) -> Value:
        """Each piece adds up thin slabs, so that the arguments stream by once, in their order."""
        pieces = min(32, 1 << (self.length[label] // terms).bit_length() - 2)
        slabs = self.length[label] // (pieces * terms)
        each = self.cut(label, 0, pieces, slabs * terms).cut(label, 0, slabs, terms).whole()
        shape = (pieces, 1, *each.shape[2:])
        zeros = v.broadcast(
            Value("literal", (), each.dtype, detail=np.zeros((), each.dtype)), shape
        )
        partial = v.update(
            "accumulate", zeros, zeros, each, lambda x: v.broadcast(x, each.shape), ()
        )
        return self._with_rest(
            v.reshape(partial, (pieces, *each.shape[2:])), label, pieces * slabs * terms
        )
