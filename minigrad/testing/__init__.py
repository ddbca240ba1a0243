"""Hypothesis strategies for checking an operation. minigrad's own suite draws from the same ones.

@given(broadcastable_arrays(REAL, POSITIVE))
def test_my_operation(inputs):
    gradcheck(my_operation, *inputs, order=2)
"""

from minigrad.gradient_check import gradcheck
from minigrad.testing.strategies import (
    POSITIVE,
    REAL,
    UNIT,
    Domain,
    arrays,
    axes,
    broadcastable_arrays,
    matrices,
    shapes,
)

__all__ = [
    "POSITIVE",
    "REAL",
    "UNIT",
    "Domain",
    "arrays",
    "axes",
    "broadcastable_arrays",
    "gradcheck",
    "matrices",
    "shapes",
]
