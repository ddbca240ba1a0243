"""`custom_vjp`: a user's own function and gradient, as a primitive."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff import fit
from minigrad.core import Array, Box, OpaqueError, Primitive, Spec, asarray, concrete, mode
from minigrad.ops.elementwise import conjugated
from minigrad.ops.shapes import end_to_end
from minigrad.tensor import carries_gradient, private
from minigrad.transforms.boundary import lowered
from minigrad.transforms.closures import alike, numbers_held, variables
from minigrad.transforms.trees import Structure, flatten, leaves_like, unflatten


class Custom(Primitive):
    """One call of a user's function. Its arguments are the arrays among the call's leaves.

    A primitive has one result, so several are joined into one vector. The user's code gets copies,
    and is free to overwrite or keep them.
    """

    def __init__(
        self, forward: Callable[..., Any], backward: Callable[..., Any], args: Any, kwargs: Any
    ) -> None:
        super().__init__(getattr(forward, "__name__", "custom"), self._value, joint=self._gradients)
        self.forward = functools.partial(forward, **kwargs)
        self.backward = functools.partial(backward, **kwargs)
        leaves, self.in_tree = flatten(args)
        self.is_array = [isinstance(x, Box | np.ndarray) for x in leaves]
        self.others = [None if is_array else x for x, is_array in zip(leaves, self.is_array)]
        boxes = [x for x in leaves if isinstance(x, Box)]
        # Then `forward` and `backward` run once each, on plain arrays, and need no watching.
        self.is_plain = not mode.get().trace and all(
            x.level.records and not isinstance(x.value, Box) for x in boxes
        )
        self.out_tree: Structure = None
        self.outputs: list[Spec] = []
        self.bound: list[Any] | None = None  # the outer variables of `forward`, when it first ran
        self.stashes = False  # it leaves numbers for `backward` to find, as with PyTorch's `ctx`

    def _arguments(self, arrays: Sequence[Array]) -> Any:
        rest = map(private, arrays)
        leaves = [next(rest) if is_array else x for x, is_array in zip(self.others, self.is_array)]
        return unflatten(self.in_tree, leaves)

    def _run(self, arrays: Sequence[Array]) -> Any:
        """`jit` and `vmap` run this again, which must mean what the first time did."""
        if self.is_plain:
            return self.forward(*self._arguments(arrays))
        if self.stashes:
            raise OpaqueError(self._about_the_stash())
        if self.bound is not None and not alike(self.bound, variables(self.forward.func)):
            raise RuntimeError(
                f"a variable that {self.name} uses has changed since the call; make it an argument"
            )
        held = self._held() if self.bound is None else None
        result = self.forward(*self._arguments(arrays))
        self.stashes = held is not None and not alike(held, self._held())
        if self.stashes and (trace := mode.get().trace):
            trace.abandon(f"numbers that {self.name} leaves for its gradient function")
        self.bound = variables(self.forward.func)
        return result

    def _held(self) -> list[Any]:
        return numbers_held(self.backward.func, *self.others, *self.backward.keywords.values())

    def _about_the_stash(self) -> str:
        return (
            f"{self.name} leaves numbers for its gradient function to find, which cannot be "
            "batched or differentiated; return them as further results, or compute them again"
        )

    def _value(self, *arrays: Array) -> Array:
        outputs, self.out_tree = flatten(self._run(arrays))
        if any(map(carries_gradient, outputs)):
            raise TypeError(
                f"{self.name} uses a tensor that is not among its positional arguments, so its "
                "custom gradient cannot reach it; pass it as one"
            )
        outputs = [np.array(concrete(y, f"the result of {self.name}"))[()] for y in outputs]
        self.outputs = [Spec(y.shape, y.dtype) for y in outputs]
        return outputs[0] if len(outputs) == 1 else np.concatenate(outputs, axis=None)

    def unpack(self, packed: Array) -> Any:
        """The results, or their gradients, as the user's function arranges them."""
        if len(self.outputs) == 1:
            return unflatten(self.out_tree, [packed])
        spans = end_to_end(y.size for y in self.outputs)
        pieces = (fit(packed[at].reshape(y.shape), y).copy() for y, at in zip(self.outputs, spans))
        return unflatten(self.out_tree, pieces)

    def _gradients(self, g: Array, out: Array, *arrays: Array) -> list[Array]:
        if self.stashes and any(isinstance(x, Box) and x.level.rank >= 0 for x in arrays):
            raise OpaqueError(self._about_the_stash())
        args = self._arguments(arrays)
        # Users see complex gradients as `grad` gives them: the conjugates of the plain transposes.
        found = self.backward(self.unpack(private(conjugated(g))), self.unpack(private(out)), *args)
        if found is None:
            raise TypeError(f"the gradient function of {self.name} returned nothing")
        if len(args) == 1 and not (isinstance(found, tuple | list) and len(found) == 1):
            found = (found,)
        role = f"the gradient of {self.name} needs one item for each argument"
        _, _, branches = self.in_tree
        if isinstance(found, tuple | list) and len(found) == len(args):  # None for a whole branch
            found = [
                unflatten(tree, itertools.repeat(None)) if part is None else part
                for tree, part in zip(branches, found)
            ]
        parts = itertools.compress(leaves_like(self.in_tree, found, role), self.is_array)
        return [None if part is None else self._checked(part, x) for part, x in zip(parts, arrays)]

    def _checked(self, part: Any, x: Array) -> Array:
        part = private(lowered(asarray(part)))
        trailing = zip(x.shape[::-1], part.shape[::-1])
        if part.ndim < x.ndim or any(n not in (1, m) for n, m in trailing):
            raise ValueError(
                f"the gradient function of {self.name} gave shape {part.shape} for an argument "
                f"of shape {x.shape}"
            )
        return conjugated(part)


def custom_vjp(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """`forward`, with a gradient of your own.

    Args:
        forward: computes the result from plain NumPy arrays, by any means.
        backward: `(g, out, *args)` gives one gradient for each argument, or None for zero. If it
            is written in NumPy operations, higher derivatives, `jvp` and `vmap` work too.
    """

    @functools.wraps(forward, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        leaves = flatten(args)[0]
        arrays = [asarray(x) for x in leaves if isinstance(x, Box | np.ndarray)]
        if not any(isinstance(x, Box) for x in arrays):
            return forward(*args, **kwargs)
        op = Custom(forward, backward, args, kwargs)
        return op.unpack(op(*arrays))

    return function
