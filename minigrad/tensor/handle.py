"""`Tensor`, a handle on an immutable value, and `Reverse`, the level that records its graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray

from minigrad.autodiff import SMALL, Constant, Leaf, Node, gradients, is_live
from minigrad.core import PLAIN, Array, Box, Level, Params, Primitive, apply, asarray, mode, read
from minigrad.ops.elementwise import astype, stop_gradient
from minigrad.tensor.escape import carries_gradient, numbers
from minigrad.tensor.exposed import expose
from minigrad.tensor.mutation import Mutation

_new = object.__new__


class Reverse(Level):
    """Reverse mode: compute on the payloads, and record a node for the backward pass."""

    differentiates = records = True
    wrap: ClassVar[Callable[..., Tensor]]

    def process(self, op: Primitive, args: Sequence[Array], params: Params) -> Array:
        paused, trace, watcher = mode.get()
        values, parents = [], []
        borrowed = nested = False
        for x in args:
            level = x.level if type(x) is Tensor or isinstance(x, Box) else None
            # An ordinary tensor that takes no gradient is a plain value to every level.
            if level is self or (level is TAPE and not x.node):
                parents.append(x.node)
                x = x.value if trace is None else trace.read(x, "value")
            else:
                parents.append(None)
                borrowed = True
            values.append(x)
            if type(x) is not ndarray:
                nested = True
        out = apply(op, values, params) if nested else op.impl(*values, **params)
        if not self.open:
            return as_tensor(out)

        node = None
        if op.differentiable and any(parents) and self.rank > paused and out.dtype.kind in "fc":
            node = Node(op, values, params, parents, out)
            if not op.saves and (out.size > SMALL or getattr(values[0], "size", 1) > SMALL):
                node.economize(drawn=self is TAPE)
            if borrowed:  # the caller may yet change what is theirs
                node.args = [private(x) if x is own else x for x, own in zip(node.args, args)]
        if watcher:
            watcher.forward(op, values, out, node)
        return wrap(out, self, node)

    def carries_gradient(self, box: Box) -> bool:
        return self.open and self.rank > mode.get().paused and is_live(box.node)


TAPE = Reverse(rank=0)
"""The level of ordinary tensors, whose graph `backward()` walks."""


def private(x: Array) -> Array:
    """`x` as it is now, whatever its owner does to it later."""
    return x.snapshot() if isinstance(x, Box) else x.copy("K") if isinstance(x, np.ndarray) else x


def wrap(value: Array, level: Level = TAPE, node: Any = None) -> Tensor:
    """A tensor around a payload that nobody will change."""
    t = _new(Tensor)
    t.value, t.level, t.node = value, level, node
    t.version = 0
    return t


Reverse.wrap = staticmethod(wrap)  # for the short cuts in operators.py, which cannot import it


def as_tensor(x: Any) -> Tensor:
    """`x` if it is a tensor already, or else a constant tensor of it."""
    return x if isinstance(x, Tensor) and x.level.rank >= 0 else Tensor(x)


def detached(x: Array) -> Array:
    """The payload of `x` without its derivatives: an array, unless it is batched or traced."""
    if type(x) is Tensor and x.level is TAPE and type(x.value) is ndarray and mode.get() is PLAIN:
        return x.value
    while type(x) is not ndarray and isinstance(x, Box):
        if not x.level.differentiates:
            return stop_gradient(x) if x.level.rank > 0 else x
        x = read(x)
    return x


class Tensor(Mutation):
    """An array that remembers how it was computed, so that `backward()` can find gradients.

    Args:
        data: anything that `np.array` takes, which is copied; or tensors, whose graph is kept.
        requires_grad: make this a leaf, whose `grad` is filled in by `backward()`.
        name: what drawings call it.
        dtype: the type of the entries, if not that of `data`.
    """

    __slots__ = ("__weakref__",)

    Alias: ClassVar[Any]

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: Any = None
    ) -> None:
        x = asarray(data)
        dtype = x.dtype if dtype is None else dtype
        x = astype(x, dtype) if isinstance(x, Box) else _constant(np.array(x, dtype))
        if x.dtype.kind not in "biufc":
            raise TypeError(f"a tensor holds numbers, but the data has dtype {x.dtype}")
        ordinary = not isinstance(x, Box) or x.level.rank < 0
        self.value, self.level, self.node = (
            (x, TAPE, None) if ordinary else (x.value, x.level, x.node)
        )
        self.version = 0
        if name is not None:
            self.name = name
        if requires_grad and carries_gradient(self):
            self.retain_grad()  # as a leaf it would cut the graph that leads to it
        elif requires_grad:
            self.node = None if self.level is TAPE else self.node
            self.requires_grad = True
            self.name = name

    def __repr__(self) -> str:
        value = np.asarray(self._shown())
        if self.level.rank < 0:  # under jit, this stands for a plain array
            return repr(value)
        text = "Tensor" + repr(value).removeprefix("array").replace("\n ", "\n  ")[:-1]
        text += ", requires_grad=True" * self.requires_grad
        return text + (f", name={self.name!r})" if self.name is not None else ")")

    def __str__(self) -> str:
        return str(self._shown()) if self.level.rank < 0 else repr(self)

    # The graph

    def backward(self, gradient: Any = None, retain_graph: bool = False) -> None:
        """Add the gradient of this tensor to the `grad` of each leaf that it depends on.

        Args:
            gradient: the gradient of the cost in this tensor. Needed unless it has one entry.
            retain_graph: keep the saved arrays, so that `backward()` can run again.
        """
        if self.level is not TAPE and self.level.rank > 0:
            raise RuntimeError("backward() cannot run inside grad, jvp or vmap; use mg.grad there")
        if self.level is not TAPE or not self.node:
            raise RuntimeError(
                "this tensor depends on none with requires_grad=True, or was made under no_grad"
            )
        trace = mode.get().trace
        for node, g in gradients({self.node: self._seed(gradient)}).items():
            if node.op is None or node.keeps_grad:
                total = node.grad if trace is None else trace.read(node, "grad")
                g = g if total is None else total + g
                g = g if trace is None else trace.write(node, "grad", g)
            node.grad = g
            if node.op is not None and not retain_graph:
                node.release()

    def _seed(self, gradient: Any) -> Array:
        if gradient is not None:
            return self._like_self(gradient, "gradient")
        shape, dtype = self.shape, self.dtype
        if (shape and self.size != 1) or dtype.kind == "c":
            raise ValueError(
                f"backward() needs one real number as the cost, but this is {dtype} of shape "
                f"{shape}; reduce it with .sum() or .mean(), or pass a gradient"
            )
        return np.ones(shape, dtype) if shape else dtype.type(1)

    def _like_self(self, x: Any, role: str) -> Array:
        x = detached(asarray(x))
        if x.shape != self.shape:
            raise ValueError(f"the {role} has shape {x.shape}, but its tensor has {self.shape}")
        return x.astype(self.dtype)

    def detach(self) -> Tensor:
        """The same value, as a constant."""
        x = detached(self)
        return x.snapshot() if isinstance(x, Box) and x.level.rank > 0 else wrap(x)

    def retain_grad(self) -> None:
        """Have `backward()` keep the gradient of this intermediate result, whatever its size."""
        if not self.requires_grad:
            raise RuntimeError("this tensor depends on none with requires_grad=True")
        if self.level is TAPE:
            self.node.keeps_grad = True

    @property
    def requires_grad(self) -> bool:
        """Does a gradient flow to or through this tensor?"""
        return self.level.differentiates and bool(self.node)

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted == self.requires_grad:
            return
        if self.level is not TAPE or (self.node and not self.is_parameter):
            raise RuntimeError("only a leaf can change requires_grad; use detach(), or mg.grad")
        if wanted and self.dtype.kind not in "fc":
            raise TypeError(f"{self.dtype} has no gradient; give floats, such as 1.0 for 1")
        name, old = self.name, self.node
        node = (getattr(old, "frozen", None) or Leaf()) if wanted else Constant(frozen=old)
        self._store(read(self), TAPE, node)
        node.name = name

    @property
    def is_parameter(self) -> bool:
        """Is this a leaf whose `grad` is filled in by `backward()`?"""
        return type(self.node) is Leaf and self.level is TAPE

    @property
    def name(self) -> str | None:
        """What drawings call this tensor."""
        return self.node.name if isinstance(self.node, Node) else None

    @name.setter
    def name(self, name: str | None) -> None:
        if self.node is None and isinstance(self.level, Reverse):
            self.node = Constant()
        if isinstance(self.node, Node):
            self.node.name = name

    @property
    def grad(self) -> Any:
        """∂C/∂(this tensor) as a NumPy array, or None before `backward()` has reached it."""
        node = self.node
        if self.level is not TAPE or not node:
            return None
        g = read(node, "grad")
        if g is None and node.released:
            raise RuntimeError(
                "backward() drops the gradients of large intermediate results; call "
                "retain_grad() on this tensor first"
            )
        return g if g is None else self._expose(g, "grad")

    @grad.setter
    def grad(self, g: Any) -> None:
        if self.level is TAPE and (node := self.node):
            if g is not None:
                is_number = type(g) in (int, float)  # as in micrograd's `w.grad = 0`
                g = self._like_self(np.full(self.shape, g) if is_number else g, "gradient")
            trace = mode.get().trace
            node.grad = g if trace is None else trace.write(node, "grad", g)
        elif g is not None:
            raise RuntimeError("only a tensor with requires_grad=True has a gradient")
        elif type(self.node) is Constant:
            self.node.frozen = None  # or thawing would bring the old gradient back

    # The value

    @property
    def data(self) -> Any:
        """The value as a NumPy array, with no gradient. Assigning to it leaves the graph alone."""
        return self._expose(detached(self) if self.level.rank >= 0 else self, "data")

    @data.setter
    def data(self, new: Any) -> None:
        new = detached(asarray(new))
        new = new.astype(self.dtype if self.node and new.dtype.kind not in "fc" else new.dtype)
        if (new.shape, new.dtype) != (self.shape, self.dtype):
            if self.requires_grad and not self.is_parameter:
                raise ValueError("an intermediate result cannot change its shape or dtype")
            self.grad = None
        self.assign(new)

    def _expose(self, value: Array, name: str) -> Array:
        return (
            self.Alias(value, self, name) if isinstance(value, Box) else expose(value, self, name)
        )

    def assign(self, value: Array) -> None:
        """Give this handle a payload that nobody will change, and keep its place in the graph."""
        if self.level is TAPE and type(value) is ndarray and mode.get() is PLAIN:
            self.value = value  # an optimizer's case, kept short
            self.version += 1
        elif self.level is TAPE:
            self._store(value, TAPE, self.node)
        else:
            self.update(lambda old: value if isinstance(value, Box) else wrap(value))

    def update(self, change: Callable[[Tensor], Array]) -> None:
        """Make this handle mean `change(self)`. Graphs built earlier keep the old value."""
        if self.is_parameter:
            new = change(self.detach())
            if carries_gradient(new):
                raise RuntimeError(
                    "a leaf cannot be changed in place by a value that has a gradient; do it "
                    "under mg.no_grad() to update it, or write `w = w + d` to extend the graph"
                )
            return self._store(detached(new), TAPE, self.node)
        new = change(self)
        new = new if isinstance(new, Box) else wrap(new)
        unrecorded = not self.node or self.level.rank <= mode.get().paused
        stays = new.level is self.level and new.node is None and unrecorded
        self._store(new.value, new.level, self.node if stays else new.node)

    def _store(self, value: Array, level: Level, node: Any) -> None:
        if type(value) is not np.ndarray:  # a NumPy scalar would turn `+=` into rebinding
            value = value.snapshot() if isinstance(value, Box) else np.asarray(value)
        if trace := mode.get().trace:
            if level is TAPE:
                value = trace.write(self, "value", value)
            elif read(self) is not self.value:
                trace.abandon("assigning a value from inside a transform to a tensor outside")
        self.value, self.level, self.node = value, level, node
        self.version += 1

    # Copies

    def snapshot(self) -> Tensor:
        return wrap(read(self) if self.level is TAPE else self.value, self.level, self.node)

    def unaliased(self) -> Tensor:
        # A second handle on a leaf would be updated as a parameter, behind the graph's back.
        return astype(self, self.dtype) if isinstance(self.node, Leaf) else self.snapshot()

    def __copy__(self) -> Tensor:
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        """A leaf gives a new leaf, as a copied model needs. A result stays in its graph."""
        if self.level is not TAPE or type(self.node) is Node:
            return self.copy("K")
        rebuild, state = self.__reduce__()
        return rebuild(*state)

    def __reduce__(self) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
        leaf = self.node if isinstance(self.node, Leaf) and self.level is TAPE else None
        advice = "Pickle t.detach() if no gradient is wanted"
        value = self.numpy() if leaf else numbers(self, "pickling a result", advice)
        if leaf is None:
            return Tensor, (value, False, self.name)
        return _leaf, (value, bool(leaf), leaf.name, read(leaf, "grad"))


def _leaf(value: Array, requires_grad: bool, name: str | None, grad: Array) -> Tensor:
    t = Tensor(value, requires_grad)
    t.name, t.grad = name, grad
    return t


def _constant(value: Array) -> Array:
    trace = mode.get().trace
    return value if trace is None else trace.constant(value)
