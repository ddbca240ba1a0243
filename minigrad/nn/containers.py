"""Modules that only hold others. Plain lists and dicts work too, and give the same names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from minigrad.core import Array
from minigrad.nn.module import Module


class ModuleList(Module):
    """A list of modules, named by their positions."""

    def __init__(self, modules: Iterable[Any] = ()) -> None:
        self._layers: list[Any] = []
        self._names: list[str | None] = []
        self.extend(modules)

    def _named_layers(self) -> list[tuple[str, Any]]:
        return [(self._names[k] or str(k), layer) for k, layer in enumerate(self._layers)]

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        return self._named_layers() + [item for item in vars(self).items() if item[0] != "_layers"]

    def _positions(self) -> dict[str, int]:
        return {name or str(k): k for k, name in enumerate(vars(self).get("_names", ()))}

    def _position(self, key: Any) -> Any:
        return self._positions()[key] if isinstance(key, str) else key

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in self._positions() else object.__getattribute__(self, name)

    def __setattr__(self, name: str, new: Any) -> None:
        """A module that is assigned takes the place of the one of that name, or else comes last."""
        if name in self._positions():
            self[name] = Identity() if new is None else new
        elif not isinstance(new, Module):
            super().__setattr__(name, new)
        elif "_layers" not in vars(self):
            raise AttributeError(f"call super().__init__() before assigning the layer {name}")
        else:
            vars(self).pop(name, None)
            self.append(new)._names[-1] = name

    def __delattr__(self, name: str) -> None:
        if name in self._positions():
            del self[name]
        else:
            super().__delattr__(name)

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
        self._layers.insert(index, module)
        self._names.insert(index, None)
        return self

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._layers)

    def __getitem__(self, index: int | slice | str) -> Any:
        found = self._layers[self._position(index)]
        return ModuleList(found) if isinstance(index, slice) else found

    def __setitem__(self, index: int | str, module: Any) -> None:
        self._layers[self._position(index)] = module

    def __delitem__(self, index: int | slice | str) -> None:
        position = self._position(index)
        del self._layers[position], self._names[position]


class Sequential(ModuleList):
    """Modules, or plain functions, applied one after another. One dict of them gives them names."""

    def __init__(self, *layers: Any) -> None:
        if len(layers) == 1 and isinstance(layers[0], dict):
            super().__init__(layers[0].values())
            self._names = list(layers[0])
        else:
            super().__init__(layers)

    def forward(self, x: Array) -> Array:
        for layer in self._layers:
            x = layer(x)
        return x

    def __getitem__(self, index: int | slice | str) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(self._named_layers()[index]))
        return super().__getitem__(index)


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
