"""Modules that only hold others. Plain lists and dicts work too, and give the same names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from minigrad.core import Array
from minigrad.nn.module import Module


class ModuleList(Module):
    """A list of modules, named by their positions."""

    def __init__(self, modules: Iterable[Any] = ()) -> None:
        self.layers: list[Any] = []
        self.extend(modules)

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        others = [item for item in vars(self).items() if item[0] != "layers"]
        return [*((str(k), layer) for k, layer in enumerate(self.layers)), *others]

    def append(self, module: Any) -> Self:
        """Add a module at the end."""
        return self.insert(len(self), module)

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Any) -> Self:
        """Add a module before a position."""
        if isinstance(module, type):
            raise TypeError(f"{module.__name__} is a class; write {module.__name__}(...)")
        if not callable(module):
            raise TypeError(
                f"{type(self).__name__} holds modules and functions, but got a "
                f"{type(module).__name__}; unpack a list of layers with *"
            )
        self.layers.insert(index, module)
        return self

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __setitem__(self, index: int, module: Any) -> None:
        self.layers[index] = module


class Sequential(ModuleList):
    """Modules, or plain functions, applied one after another. One dict of them gives them names."""

    def __init__(self, *layers: Any) -> None:
        named = layers[0] if len(layers) == 1 and isinstance(layers[0], dict) else {}
        super().__init__(named.values() if named else layers)
        self.names = tuple(named)

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        names = {str(k): name for k, name in enumerate(self.names)}
        return [(names.get(key, key), value) for key, value in super()._attributes()]

    def forward(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, index: int | slice | str) -> Any:
        if isinstance(index, str):
            return dict(self._attributes())[index]
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]


class ModuleDict(Module, MutableMapping[str, Any]):
    """A dict of modules, named by their keys."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # a module is itself, whatever it holds

    def __init__(self, modules: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        self.update(modules)

    def __getitem__(self, key: str) -> Any:
        if not isinstance(module := getattr(self, key, None), Module):
            raise KeyError(key)
        return module

    def __setitem__(self, key: str, module: Any) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"ModuleDict holds modules, but {key!r} is a {type(module).__name__}")
        if hasattr(type(self), key):
            raise KeyError(f"{key!r} is taken by ModuleDict itself; use a plain dict")
        setattr(self, key, module)

    def __delitem__(self, key: str) -> None:
        del vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return (key for key, value in vars(self).items() if isinstance(value, Module))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Identity(Module):
    """Returns its input: a stand-in for a layer that is left out."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, x: Array) -> Array:
        return x
