"""Derivative rules as formulas, found by running the rules themselves on symbols.

Rules are written in array operations, and a level decides what those mean. At this one they spell
themselves out. So there is no table of formulas that could disagree with what is computed.
"""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.autodiff import Node
from minigrad.core import Array, Box, Level, Params, Primitive, Shape, Spec, innermost, switch_mode
from minigrad.ops.indexing import Patch, dense
from minigrad.tensor import wrap
from minigrad.viz import notation
from minigrad.viz.notation import PRODUCT, SIGN, Term

ONE = Term("1", notation.ATOM + 1)  # unequal to a name or a number that happens to read "1"
LONGEST = 200
UNSEEN = {"absorb": 1, "astype": 0, "positive": 0, "stop_gradient": 0}
"""Operations that mathematics does not write, and the argument that each stands for."""


class Symbolic(Level):
    """Compute as usual, and keep in each box the formula that made it."""

    def symbol(self, x: Array, term: Term) -> Array:
        """`x` under a name. Python numbers stay numbers, as rules may branch on them."""
        return x if type(x) in (int, float, bool, Spec) else wrap(innermost(x), self, term)

    def process(self, op: Primitive, args: Sequence[Array], params: Params) -> Array:
        out = op.impl(*map(innermost, args), **params)
        term = _spell(op.name, [term_of(x) for x in args], params, args, out)
        if len(term.text) > LONGEST:
            raise OverflowError("this formula is too long to be of help")
        return wrap(out, self, term)

    def reveal(self, box: Box, purpose: str) -> Array:
        raise TypeError("what a rule does with plain numbers cannot be followed")


def term_of(x: Array) -> Term:
    """The formula of a symbolic box, or else a constant's."""
    return x.node if isinstance(x, Box) and isinstance(x.node, Term) else notation.literal(x)


def formula(node: Node, k: int, g: Array, names: Sequence[Term]) -> Term | None:
    """What `node` passes back to argument `k`, in terms of `names` for g, its result and its args.

    With `ONE` for g, an elementwise rule gives the local derivative. None if the rule cannot be
    written down: it leaves the array operations, or it is too long.
    """
    assert node.op is not None
    wanted = [j == k for j in range(len(node.args))]
    with Symbolic() as level, np.errstate(all="ignore"), switch_mode(watcher=None):
        g, out, *args = map(level.symbol, (g, node.value, *node.args), names)
        try:
            part = node.op.vjp(g, out, args, node.params, wanted, False)[k]
            if type(part) is Patch:
                place = notation.subscript(part.template, [term_of(x) for x in part.arrays])
                return Term(f"{term_of(part.values).text} at {place}, 0 elsewhere", 0)
            return term_of(dense(part, node.args[k]))
        except Exception:  # a user's rule may fail on symbols in any way, having worked on numbers
            return None


def _spell(name: str, terms: list[Term], params: Params, args: Sequence[Array], out: Any) -> Term:
    first = terms[0]
    if name in UNSEEN:
        return terms[UNSEEN[name]]
    if name == "multiply":
        return _product(first, terms[1], same=args[0] is args[1])
    if name == "gate":
        return _product(first, Term(f"[{terms[1].text}]"), same=False)
    if name == "contract":
        return _contraction(*terms, *params["labels"])
    if name in ("reshape", "broadcast_to"):
        if np.squeeze(x := innermost(args[0])).shape == np.squeeze(out).shape:
            return _with_new_axes(first, np.shape(x), out)
        return Term(f"{name}({first.text}, {notation.shape(out)})")
    if name == "setitem":
        place = notation.subscript(params["index"], terms[2:])
        return Term(f"{first.text} with {place} set to {terms[1].text}", 0)
    return notation.expression(name, terms, params, np.ndim(args[0]))


def _with_new_axes(x: Term, old: Shape, out: Array) -> Term:
    """Axes of length 1 need no mention, unless they decide which way a broadcast will run."""
    new = np.shape(out)
    if len(new) <= len(old) or new[len(new) - len(old) :] == old or math.prod(old) == 1:
        return x
    if 1 in old:
        return Term(f"reshape({x.text}, {notation.shape(out)})")
    return Term(f"{x.within(notation.ATOM)}[{', '.join('None' if n == 1 else ':' for n in new)}]")


def _product(a: Term, b: Term, same: bool) -> Term:
    if ONE in (a, b):
        return b if a == ONE else a
    if a.text == "−1":
        return Term("−" + b.within(PRODUCT + (b.text[0] == "−") * 2), SIGN)
    if same:
        return notation.expression("square", [a], {})
    if b.binding == PRODUCT and b.text[0] != "−" and "@" not in b.text:  # a · (b · c) = a · b · c
        return Term(f"{a.within(PRODUCT)} · {b.text}", PRODUCT)
    return notation.expression("multiply", [a, b], {})


def _contraction(a: Term, b: Term, la: Sequence[Any], lb: Sequence[Any], lz: Sequence[Any]) -> Term:
    """A product of vectors and matrices with @ and ᵀ, and any other as an einsum."""
    shared = [label for label in la if label in lb]
    if lz and lz[0] in lb and lz[0] not in la:
        a, b, la, lb = b, a, lb, la
    if len(la) == len(lb) == 1 and not shared and len(lz) == 2:
        return Term(f"outer({a.text}, {b.text})")
    if not la or not lb:
        return _product(a, b, same=False)
    if len(la) <= 2 and len(lb) <= 2 and len(shared) == 1 and shared[0] not in lz:
        flip = {"axes": (1, 0)}
        a = a if la[-1] == shared[0] else notation.expression("transpose", [a], flip)
        b = b if lb[0] == shared[0] else notation.expression("transpose", [b], flip)
        return notation.expression("matmul", [a, b], {})
    letters = dict(zip(dict.fromkeys([*la, *lb, *lz]), string.ascii_letters))
    x, y, z = ("".join(letters[label] for label in labels) for labels in (la, lb, lz))
    return Term(f"einsum({x},{y}→{z}; {a.text}, {b.text})")
