"""The instructions for each elementwise operation. Its arguments have been cast to one type."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.compiler.native import functions
from minigrad.compiler.native.ir import Reg


def _is_nan(x: Reg) -> Reg:
    return x.differs(x)


def _extreme(beats: Callable[[Any, Any], Reg]) -> Callable[[Reg, Reg], Reg]:
    def extreme(a: Reg, b: Reg) -> Reg:
        best = beats(a, b).select(a, b)  # this is b if either is NaN
        return _is_nan(a).select(a, best) if a.dtype.kind == "f" else best

    return extreme


def _shift_left(a: Reg, count: Reg) -> Reg:
    """NumPy shifts everything out when the count is too large; LLVM leaves that undefined."""
    return _fits(a, count).select(a << count, 0)


def _shift_right(a: Reg, count: Reg) -> Reg:
    return _fits(a, count).select(a >> count, a >> 8 * a.dtype.itemsize - 1 >> 1)


def _fits(a: Reg, count: Reg) -> Reg:
    return count.astype(np.dtype(f"u{count.dtype.itemsize}")) < 8 * a.dtype.itemsize


def _sign(x: Reg) -> Reg:
    one = x.code.constant(1, x.dtype)
    return (x > 0).select(one, (x < 0).select(-one, abs(x)))


def _intrinsic(name: str) -> Callable[..., Reg]:
    return lambda x, *others: x.call(name, *others)


def _elementary(name: str) -> Callable[[Reg], Reg]:
    vectorised = getattr(functions, name)
    return lambda x: vectorised(x) if x.code.has_loops else x.call(name)


_ELEMENTARY = ("exp", "log", "tanh", "sin", "cos")

# Each with the kinds of dtype that it takes: boolean, signed, unsigned, float.
MAPS: dict[str, tuple[str, Callable[..., Reg]]] = {
    "add": ("iuf", operator.add),
    "subtract": ("iuf", operator.sub),
    "multiply": ("biuf", operator.mul),
    "divide": ("f", operator.truediv),
    "negative": ("iuf", operator.neg),
    "absolute": ("iuf", abs),
    "sign": ("iuf", _sign),
    "square": ("iuf", lambda x: x * x),
    "reciprocal": ("f", lambda x: 1 / x),
    "maximum": ("biuf", _extreme(operator.gt)),
    "minimum": ("biuf", _extreme(operator.lt)),
    "equal": ("biuf", Reg.equals),
    "not_equal": ("biuf", Reg.differs),
    "less": ("biuf", operator.lt),
    "less_equal": ("biuf", operator.le),
    "greater": ("biuf", operator.gt),
    "greater_equal": ("biuf", operator.ge),
    "isnan": ("biuf", _is_nan),
    "isinf": ("f", lambda x: abs(x).equals(np.inf)),
    "isfinite": ("f", lambda x: abs(x) < np.inf),
    "bitwise_and": ("biu", operator.and_),
    "bitwise_or": ("biu", operator.or_),
    "bitwise_xor": ("biu", operator.xor),
    "invert": ("biu", operator.invert),
    "logical_and": ("b", operator.and_),
    "logical_or": ("b", operator.or_),
    "logical_xor": ("b", operator.xor),
    "logical_not": ("b", operator.invert),
    "left_shift": ("iu", _shift_left),
    "right_shift": ("iu", _shift_right),
    "where": ("biuf", Reg.select),
    "gate": ("biuf", lambda g, passes: passes.select(g, 0)),
    # Nothing differentiates native code, so here it is enough to look at g.
    "absorb": ("biuf", lambda g, product: g.differs(0).select(product, 0)),
    "expm1": ("f", functions.expm1),
    "log1p": ("f", functions.log1p),
    "logaddexp": ("f", functions.logaddexp),
    **{
        name: ("f", _intrinsic(name))
        for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")
    },
    **{name: ("f", _elementary(name)) for name in _ELEMENTARY},
}

# These call libm entry by entry. That spares a small array the trip back to Python, but on a large
# one NumPy's vector loops win.
SCALAR_MAPS = {
    **{name: name for name in ("tan", "sinh", "cosh", "exp2", "log2", "log10")},
    **{"arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2", "power": "pow"},
}
MAPS |= {name: ("f", _intrinsic(intrinsic)) for name, intrinsic in SCALAR_MAPS.items()}

REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum"}
"""Each reduction, with the map that combines two of its terms."""


def cost(name: str) -> int:
    """Roughly how many instructions a map takes."""
    if name in SCALAR_MAPS:
        return 200
    if name in (*_ELEMENTARY, "expm1", "log1p", "logaddexp"):
        return 20
    return 7 if name in ("divide", "sqrt") else 1
