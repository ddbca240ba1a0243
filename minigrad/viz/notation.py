"""Numbers, names and operations as short pieces of text."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.core import Array, Params, Spec
from minigrad.ops.indexing import ARRAY

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
POWERS = {"2": "²", "3": "³", "4": "⁴"}
COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)
INFIX = {
    "add": (" + ", SUM),
    "subtract": (" − ", SUM),
    "multiply": (" · ", PRODUCT),
    "divide": (" / ", PRODUCT),
    "matmul": (" @ ", PRODUCT),
    "less": (" < ", COMPARISON),
    "less_equal": (" ≤ ", COMPARISON),
    "greater": (" > ", COMPARISON),
    "greater_equal": (" ≥ ", COMPARISON),
    "equal": (" = ", COMPARISON),
    "not_equal": (" ≠ ", COMPARISON),
    "bitwise_and": (" and ", COMPARISON),
    "bitwise_or": (" or ", COMPARISON),
}


def number(x: Any, digits: int = 4) -> str:
    """A number to a few significant digits, with a true minus sign."""
    if isinstance(x, bool | np.bool_ | int | np.integer):
        return str(x).replace("-", "−")
    if np.isrealobj(x) and 10**digits - 0.5 <= abs(float(x)) < 1e6:
        x, digits = round(float(x)), 7  # 126 reads better than 1.3e2
    text = f"{x + 0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return text.replace("-", "−").replace("inf", "∞").replace("nan", "NaN")


def norm(x: Array) -> float:
    """The Euclidean norm, scaled on the way so that tiny and huge gradients keep their size."""
    sizes = np.abs(x).astype(np.float64)
    peak = float(np.max(sizes, initial=0))
    return peak * float(np.linalg.norm(sizes / peak)) if 0 < peak < np.inf else peak


def extent(x: Array) -> str:
    """The range of an array's finite entries, and a count of the others."""
    x = np.asarray(x)
    if x.size <= 1:
        return number(x.ravel()[0]) if x.size else "empty"
    finite = x[np.isfinite(x)]
    prefix, finite = ("|·| ", np.abs(finite)) if x.dtype.kind == "c" else ("", finite)
    parts = (
        [f"{prefix}{number(finite.min(), 3)} … {number(finite.max(), 3)}"] if finite.size else []
    )
    counts = {"NaN": np.isnan(x).sum(), "infinite": np.isinf(x).sum()}
    return ", ".join(parts + [f"{n:,} {kind}" for kind, n in counts.items() if n])


def grid(x: Array, most: int = 5) -> list[list[str]] | None:
    """The entries of a number, a vector or a matrix as rows of text; None if there are too many."""
    if isinstance(x, Spec) or np.size(x) == 0 or max(np.shape(x), default=1) > most:
        return None
    if np.size(x) != np.prod(np.shape(x)[-2:]):
        return None
    rows = np.reshape(x, (1, 1, *np.shape(x))[-2:])
    return [[number(entry, 4 if rows.size == 1 else 3) for entry in row] for row in rows]


def shape(x: Array) -> str:
    """A shape such as "10×784", "[3]" for a vector, and nothing for a number."""
    lengths: Sequence[int] = getattr(x, "shape", ())
    return f"[{lengths[0]}]" if len(lengths) == 1 else "×".join(map(str, lengths))


def printable(name: str) -> str:
    """A name as typed, except that characters with no glyph are spelled as in Python."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" else c
        for c in name
    )


def count(n: int, noun: str) -> str:
    """Such as "1 module" or "3,000 operations"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"


class Term(NamedTuple):
    """A piece of a formula, and how tightly it holds together."""

    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        """The text, in brackets if a neighbour of this binding would tear it apart."""
        return self.text if self.binding >= binding else f"({self.text})"


def literal(x: Array) -> Term:
    """A constant in a formula: a number, or the shape of an array."""
    if isinstance(x, Spec) or np.size(x) != 1:
        return Term(f"array[{shape(x).strip('[]')}]")
    text = number(np.ravel(x)[0])
    return Term(text, SUM if "j" in text else SIGN if text[0] == "−" else ATOM)


def expression(name: str, terms: Sequence[Term], params: Params, ndim: int = 0) -> Term:
    """An operation applied to terms, as one would write it. The first has `ndim` axes."""
    first = terms[0]
    if name in INFIX:
        sign, binding = INFIX[name]
        # a − (b − c), a / (b · c) and a · (−b) need their brackets.
        right = terms[1].within(POWER if terms[1].binding == SIGN else binding + 1)
        return Term(first.within(max(binding, SUM)) + sign + right, binding)
    if name in ("power", "square"):
        exponent = terms[1].within(ATOM) if name == "power" else "2"
        return Term(first.within(ATOM) + POWERS.get(exponent, "^" + exponent), POWER)
    if name == "negative":
        return Term("−" + first.within(POWER), SIGN)
    if name == "transpose" and params["axes"] == (1, 0):
        return Term(first.within(ATOM) + "ᵀ", POWER)
    if name == "getitem":
        return Term(first.within(ATOM) + subscript(params["index"], terms[1:]))
    shown = [term.text for term in terms]
    shown = shown if len(shown) <= 4 else [*shown[:2], "…", shown[-1]]
    axes = np.ravel(params["axis"]) if isinstance(params.get("axis"), int | tuple) else ()
    if 0 < len(axes) < ndim:
        shown.append(f"axis={','.join(map(str, axes))}")
    return Term(f"{printable(name)}({', '.join(shown)})")


def subscript(index: Sequence[Any], arrays: Sequence[Term]) -> str:
    """An index such as "[0, 1:, i]"."""
    rest = iter(arrays)

    def item(k: Any) -> str:
        if isinstance(k, slice):
            ends = [k.start, k.stop] + [k.step] * (k.step is not None)
            return ":".join("" if end is None else str(end) for end in ends)
        return next(rest).text if k is ARRAY else "…" if k is ... else str(k)

    return f"[{', '.join(map(item, index))}]"
