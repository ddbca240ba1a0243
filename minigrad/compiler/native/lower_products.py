"""Lowering a contraction: to plain loops if it is thin, and to pieces if its sum is long."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from minigrad.compiler.native import values as v
from minigrad.compiler.native.values import Contraction, Value

Labels = Sequence[Sequence[Any]]
LONG = 4096  # terms in a sum, beyond which a panel outgrows the cache and float32 loses digits
PIECE = "piece"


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

    a, b, k = tidy(a, n), tidy(b, m), math.prod(length[x] for x in summed)
    # Pieces let each core sum the rows that it has made itself, if the partial sums stay small.
    pieces = min((a.root.size + b.root.size) // (4 * math.prod(length[x] for x in lz)), k // 256, 8)
    pieces = max(
        1 << max(pieces.bit_length() - 1, 0),
        k // max(512, 16 * min(m, n)) if k > LONG else 1,
        -(-k // LONG),
    )
    if pieces > 1:
        step = -(-length[summed[0]] // pieces)
        return _in_pieces(a, b, (la, lb, lz), length, summed[0], step, absorbing)
    return Value(
        "contract", [length[x] for x in lz], a.dtype, (a, b), Contraction((la, lb, lz), absorbing)
    )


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


def _in_pieces(
    a: Value, b: Value, labels: Labels, length: dict[Any, int], cut: Any, step: int, absorbing: bool
) -> Value:
    """Cut the axis labelled `cut` into pieces of `step`, contract each by itself, and add up."""
    la, lb, lz = labels
    totals = []
    count, rest = divmod(length[cut], step)
    for start, pieces, size in ((0, count, step), (count * step, 1, rest)):
        if not pieces * size:
            continue
        args, new = [], []
        for x, own in ((a, la), (b, lb)):
            axis = own.index(cut)
            x = v.sliced(x, (slice(None),) * axis + (slice(start, None),))
            args.append(v.windows(x, axis, pieces, size, size, 1))
            new.append([*own[:axis], PIECE, *own[axis:]])
        detail = Contraction((*new, [PIECE, *lz]), absorbing)
        partial = Value("contract", [pieces, *(length[x] for x in lz)], a.dtype, args, detail)
        totals.append(v.reduce("sum", partial, [0]))
    return v.elementwise("add", a.dtype, totals[0].shape, *totals) if totals[1:] else totals[0]
