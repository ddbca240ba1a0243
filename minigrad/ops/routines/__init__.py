"""The rest of NumPy, a topic to a file. Most of it is a few lines over the primitives.

The routines are written in plain `np.` calls, which come back here when they are given a box. They
keep NumPy's names, arguments and meanings, so only what is peculiar to a derivative is documented.
"""

from minigrad.ops.routines import (
    calculus,
    contractions,
    counting,
    decompositions,
    diagonals,
    fourier,
    layout,
    linalg,
    matrices,
    ordering,
    padding,
    polynomials,
    quantiles,
    selection,
    sets,
    statistics,
    steps,
    ufunc_methods,
    ufuncs,
)

__all__ = [
    "calculus",
    "contractions",
    "counting",
    "decompositions",
    "diagonals",
    "fourier",
    "layout",
    "linalg",
    "matrices",
    "ordering",
    "padding",
    "polynomials",
    "quantiles",
    "selection",
    "sets",
    "statistics",
    "steps",
    "ufunc_methods",
    "ufuncs",
]
