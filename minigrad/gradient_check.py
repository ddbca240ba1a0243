"""`gradcheck`: the backward pass, judged by central differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from minigrad import random
from minigrad.core import Array, Box, asarray, innermost, no_grad
from minigrad.differences import Comparison, double, weights_like
from minigrad.tensor import Tensor
from minigrad.transforms import vjp
from minigrad.transforms.trees import flatten, unflatten


def gradcheck(f: Callable[..., Any], *inputs: Any, order: int = 1, rtol: float = 1e-5) -> None:
    """Raise AssertionError, naming the worst entry, unless the derivatives of `f` are right.

    Args:
        f: takes the inputs, and returns arrays of any shape, alone or in containers.
        inputs: numbers, arrays, tensors or containers of them. Those of a floating or complex
            type are checked, in double precision; the others reach `f` as they are. A module
            stands for its parameters.
        order: check the derivatives up to this order.
        rtol: the relative error allowed, on top of the differences' own uncertainty.
    """
    if order < 1:
        raise ValueError(f"order must be at least 1, but is {order}")
    subject = _Subject(f, inputs)
    if not subject.checked:
        raise TypeError("gradcheck needs a floating input; give floats, such as 1.0 for 1")
    point = [double(x) for x in subject.checked.values()]
    function: Callable[..., list[Array]] = subject
    with no_grad(), np.errstate(all="ignore"):
        for k in range(1, order + 1):
            comparison = Comparison(function, point, rtol)
            if fault := comparison.worst(list(subject.checked)):
                which = "gradient" if k == 1 else f"derivative of order {k}"
                raise AssertionError(f"wrong {which}: {fault}")
            if not subject.passes_on and not (comparison.path.length and subject.returns):
                raise ValueError("nothing was checked: f ignores its inputs, or returns nothing")
            function = _with_gradient(function)


class _Subject:
    """`f` as a function from the floating inputs to the floating results, the same at each call."""

    def __init__(self, f: Callable[..., Any], inputs: Sequence[Any]) -> None:
        self.f, (self.leaves, self.tree) = f, flatten(inputs)
        self.random = random.get_state()
        self.returns = self.passes_on = False  # anything at all; something of its inputs
        self.checked: dict[str, Any] = {}
        modules: list[Any] = [x for x in (f, *self.leaves) if hasattr(x, "named_buffers")]
        self.buffers = [t for module in modules for t in module.buffers()]
        for k, x in enumerate(self.leaves):
            if hasattr(x, "named_parameters"):
                learned = ((path, w) for path, w in x.named_parameters() if w.requires_grad)
                self.checked |= {f"{path} of input {k}": w for path, w in learned}
            elif np.asarray(innermost(x)).dtype.kind in "fc":
                self.checked[f"input {k}"] = x

    def __call__(self, *values: Tensor) -> list[Array]:
        given = dict(zip(self.checked, values))
        leaves = [given.get(f"input {k}", x) for k, x in enumerate(self.leaves)]
        random.set_state(self.random)
        pairs = zip(self.checked.values(), values)
        lent = {w: new for w, new in pairs if isinstance(w, Tensor) and w.is_parameter}
        with _lent(lent | {t: t.snapshot() for t in self.buffers}):
            out = flatten(self.f(*unflatten(self.tree, leaves)))[0]
            out = [y.snapshot() if isinstance(y, Box) else asarray(y) for y in out]
        self.returns |= bool(out)
        self.passes_on |= any(isinstance(y, Box) and y.level.rank > 0 for y in out)
        return [y for y in out if y.dtype.kind in "fc"]


@contextmanager
def _lent(lent: dict[Tensor, Tensor]) -> Iterator[None]:
    """A block in which a model's tensors are others, for an `f` that finds them by itself."""
    before = {w: w.snapshot() for w in lent}
    try:
        for w, new in lent.items():
            w._store(new.value, new.level, new.node)
        yield
    finally:
        for w, old in before.items():
            w._store(old.value, old.level, old.node)


def _with_gradient(f: Callable[..., list[Array]]) -> Callable[..., list[Array]]:
    """The results of `f`, followed by the gradient of a fixed weighted sum of them."""

    def extended(*values: Array) -> list[Array]:
        out, pull_back = vjp(f, *values)
        return [*out, *pull_back(weights_like(out))]

    return extended
