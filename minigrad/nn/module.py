"""`Module`: a function with parameters, which it finds among its ordinary attributes."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from minigrad.autodiff import Constant, Leaf, Node, clock
from minigrad.core import asarray, hints
from minigrad.nn import state
from minigrad.tensor import TAPE, Tensor, detached

_tick = clock.__next__  # as a function, which `jit` does not take for the step's own iterator


def Parameter(data: Any, requires_grad: bool = True) -> Tensor:
    """A tensor to be learned, with a copy of `data`. With no gradient required, it is frozen."""
    parameter = Tensor(detached(asarray(data)), requires_grad=True)
    parameter.requires_grad = requires_grad
    return parameter


class Module:
    """A layer or a whole network. Set attributes in `__init__`, and define `forward`.

    Modules and tensors are found in attributes, and in lists, tuples and dicts of any depth. A
    tensor made with `requires_grad=True` is a parameter, and stays one when it is frozen. Any other
    tensor outside the graph is a buffer: it is saved, but not learned.
    """

    training = True
    _buffers: frozenset[str] = frozenset()  # registered, or plain tensors from the start
    _unsaved: frozenset[str] = frozenset()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What calling the module computes."""
        raise NotImplementedError(f"{type(self).__name__} must define forward()")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        start = _tick()
        one = len(args) == 1 and not kwargs  # unpacking would cost as much as a small layer
        try:
            out = self.forward(args[0]) if one else self.forward(*args, **kwargs)
        except TypeError as error:
            hints.annotate(error)
            raise
        # Tell drawings that the nodes from number `start` up to a result were made in here.
        for result in (out,) if type(out) is Tensor else _results(out):
            if type(node := result.node) is Node and node.number > start:
                node.scope = (self, start, node.scope)
        return out

    def __setattr__(self, name: str, new: Any) -> None:
        if isinstance(old := vars(self).get(name), Tensor) and isinstance(new, _NUMBERS):
            new = self._successor(name, old, new)
        elif isinstance(new, Tensor) and new.node is None and name not in vars(self):
            self._buffers |= {name}
        object.__setattr__(self, name, new)

    def _successor(self, name: str, old: Tensor, new: Any) -> Any:
        """What takes a tensor's place, so that none ceases to be learned or saved unnoticed."""
        is_array = not isinstance(new, Tensor) or new.level.rank < 0
        if old.is_parameter and sum(x is old for x in vars(self).values()) == 1:
            is_tied = not is_array and getattr(new, "root", new).is_parameter  # as `w.T` is
            if is_array or (new.level is TAPE and not is_tied and type(new.node) is not Constant):
                raise TypeError(
                    f"a constant or a result in place of the parameter {name} would not be "
                    f"learned; assign to {name}.data, wrap it in nn.Parameter, or `del` the "
                    "parameter first"
                )
        elif is_array and getattr(old.node, "frozen", None):
            return Parameter(Tensor(new, dtype=old.dtype), requires_grad=False)
        elif is_array and name in self._buffers:
            return Tensor(new, dtype=old.dtype if old.dtype.kind == "f" else None)
        return new

    # What it holds

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        return vars(self).items()

    def _members(self) -> Iterator[tuple[str, Any]]:
        """The modules and tensors that this module holds itself."""
        for name, value in self._attributes():
            if isinstance(value, _MEMBERS):
                yield name, value
            elif type(value) not in _PLAIN:  # most attributes are mere settings
                yield from _unpack(name, value, ())

    def _walk(
        self, path: str = "", above: tuple[int, ...] = (), children_first: bool = False
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, under every name that leads to each."""
        if not children_first:
            yield path, self
        above = (*above, id(self))
        for name, member in self._members():
            if isinstance(member, Module) and id(member) not in above:
                yield from member._walk(_join(path, name), above, children_first)
        if children_first:
            yield path, self

    def _tensors(self, unsaved: bool = True) -> Iterator[tuple[str, Tensor]]:
        """All parameters and buffers, under every name that leads to each."""
        for path, module in self._walk():
            for name, member in module._members():
                held = isinstance(member, Tensor) and type(member.node) is not Node
                if held and (unsaved or name not in module._unsaved):
                    yield _join(path, name), member

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module, named "", and each one below it, with its dotted path."""
        return _once(self._walk())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, with their names."""
        return _once(item for item in self._members() if isinstance(item[1], Module))

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Each parameter with its dotted path. A tied one comes once; frozen ones come too."""
        return _once(item for item in self._tensors() if isinstance(item[1].node, Leaf))

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """Each tensor that is state but no parameter, with its dotted path."""
        return _once(item for item in self._tensors() if not isinstance(item[1].node, Leaf))

    def modules(self) -> Iterator[Module]:
        """This module and each one below it."""
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        """The modules directly below this one."""
        return (module for _, module in self.named_children())

    def parameters(self) -> Iterator[Tensor]:
        """Each parameter once, as an optimizer takes them."""
        return (parameter for _, parameter in self.named_parameters())

    def buffers(self) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers())

    def register_buffer(self, name: str, value: Any, persistent: bool = True) -> None:
        """Keep a copy of `value` as a buffer. Unless `persistent`, state dicts leave it out."""
        setattr(self, name, None if value is None else Tensor(detached(asarray(value))))
        self._buffers |= {name}
        if not persistent or name in self._unsaved:
            self._unsaved = self._unsaved - {name} if persistent else self._unsaved | {name}

    # Saving and loading

    def state_dict(self) -> dict[str, np.ndarray[Any, Any]]:
        """A copy of each parameter and buffer, by the names that PyTorch would give them."""
        return state.snapshot(self._tensors(unsaved=False))

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> state.Unmatched:
        """Copy values into the tensors: all of them or, after an error that lists each fault, none.

        Unless `strict`, names may be missing or extra, and are returned.
        """
        return state.restore(self._tensors(unsaved=False), state_dict, strict)

    # Changing all below

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call a function once on each module, on children before their parents."""
        for _, module in _once(self._walk(children_first=True)):
            function(module)
        return self

    def train(self, mode: bool = True) -> Self:
        """Have dropout drop, and batch normalisation use and track the batch's statistics."""
        self._switch(mode, ())
        return self

    def _switch(self, mode: bool, above: tuple[int, ...]) -> None:
        self.training, above = mode, (*above, id(self))
        for child in self.children():
            # A `train` of the user's may hold a part in eval mode. It must not lead back here.
            is_users = getattr(child.train, "__func__", None) is not Module.train
            if is_users and self not in child.modules():
                child.train(mode)
            elif id(child) not in above:
                child._switch(mode, above)

    def eval(self) -> Self:
        """Turn dropout off, and have batch normalisation use its running statistics."""
        return self.train(False)

    def zero_grad(self) -> None:
        """Forget the gradients of all parameters."""
        for parameter in self.parameters():
            parameter.grad = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze all parameters, given False, or thaw them."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def to(self, dtype: Any) -> Self:
        """Convert all floating parameters and buffers to another floating dtype."""
        if isinstance(dtype, str) and dtype.startswith(("cpu", "cuda", "mps")):
            raise TypeError("to() takes a dtype; there are no devices, since all runs on the CPU")
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"a module's dtype must be floating, not {np.dtype(dtype)}")
        for _, tensor in self._tensors():
            if tensor.dtype.kind == "f":
                tensor.data = tensor.data.astype(dtype)
        return self

    def double(self) -> Self:
        """Convert to float64."""
        return self.to(np.float64)

    def float(self) -> Self:
        """Convert to float32."""
        return self.to(np.float32)

    # Printing

    def extra_repr(self) -> str:
        """The constructor's arguments that are kept as attributes, unless at their defaults."""
        shown = []
        for name, argument in inspect.signature(type(self)).parameters.items():
            value, default = getattr(self, name, ...), argument.default
            if isinstance(default, bool) and isinstance(value, Tensor | None):
                value = value is not None  # such as `bias`
            parts = value if isinstance(value, tuple) else (value,)
            plain = all(isinstance(part, int | float | str | None) for part in parts)
            if plain and value != default and any(part != default for part in parts):
                shown.append(f"{name}={value!r}")
        return ", ".join(shown)

    def _describe(self, above: tuple[int, ...]) -> str:
        sizes = [(p.size, p.requires_grad) for p in self.parameters()]
        total, frozen = sum(n for n, _ in sizes), sum(n for n, learns in sizes if not learns)
        count = f"  # {total:,} parameter{'s' * (total != 1)}" * bool(total)
        count += f", {frozen:,} frozen" * bool(frozen)
        above, settings = (*above, id(self)), self.extra_repr()
        lines = [
            f"({name}): {member._describe(above)}"
            for name, member in self._members()
            if isinstance(member, Module) and id(member) not in above
        ]
        if not lines:
            return f"{type(self).__name__}({settings}){count}"
        body = textwrap.indent("\n".join(filter(None, [settings, *lines])), "  ")
        return f"{type(self).__name__}(\n{body}\n){count}"

    def __repr__(self) -> str:
        return self._describe(())


_MEMBERS = (Module, Tensor)
_NUMBERS = (Tensor, np.ndarray, np.number, int, float)
_PLAIN = {bool, int, float, str, type(None)}


def _results(out: Any) -> Iterator[Tensor]:
    if isinstance(out, Tensor):
        yield out
    elif isinstance(out, tuple | list):
        for item in out:
            yield from _results(item)


def _join(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def _unpack(name: str, value: Any, inside: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    """The modules and tensors in an attribute's value. `inside` has the containers around it."""
    if isinstance(value, _MEMBERS):
        yield name, value
    elif isinstance(value, list | tuple | Mapping) and id(value) not in inside:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _unpack(_join(name, key), item, (*inside, id(value)))
    elif isinstance(value, set | frozenset) and any(isinstance(x, _MEMBERS) for x in value):
        raise TypeError(f"{name} is a set, whose members have no names or order; use a list")


def _once(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each object under the first of its names."""
    first: dict[int, tuple[str, Any]] = {}
    for name, value in named:
        first.setdefault(id(value), (name, value))
    return iter(first.values())
