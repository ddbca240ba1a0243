"""Guards: proof that the Python state which a traced call read is still the same.

Each piece of code that runs reports its names before it starts. The names bound a walk over what
that code can reach, and each step of the walk becomes one cheap test, such as `c3.training is c4`.
"""

from __future__ import annotations

import array
import builtins
import collections
import copy
import functools
import gc
import operator
import sys
import types
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff import clock
from minigrad.compiler.copies import same_bits, shared_copy
from minigrad.compiler.disguise import SHADOWS
from minigrad.compiler.script import ATOMS, Script, same
from minigrad.compiler.source import Author, Place, author, names_in
from minigrad.core import Box

_COMPARABLE = (set, bytearray, array.array)
_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_CACHE = type(functools.cache(print))
_LONG = 16  # containers longer than this are compared in one call, not item by item
_MISSING = object()


class Origin(NamedTuple):
    """The name through which the user's code reaches something, and where it does."""

    name: str
    place: Place | None


class Guard(NamedTuple):
    test: str
    origin: Origin
    settles: bool = False  # a call may change it once, as a cache, and still be compiled later
    flag: str = ""  # if it tests a boolean, an expression for that, which a replay can assign


def _same_items(items: Any, saved: tuple[Any, ...]) -> bool:
    return len(items) == len(saved) and all(map(operator.is_, items, saved))


class Guards:
    """The walk, the tests that it has produced, and what it met on the way."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.guards: list[Guard] = []
        self.reached: dict[int, Any] = {id(clock): clock}  # it ticks, but changes no result
        self.tensors: list[Box] = []
        self.generators: list[tuple[Any, Origin]] = []  # of random numbers, with their origin
        self.caches: list[tuple[Any, Origin]] = []
        self.iterators: list[Origin] = []
        self.attributes: dict[str, Place | None] = {}
        self.variables: dict[str, Place | None] = {}
        self.functions: set[types.CodeType] = set()
        self._owners: list[tuple[Any, Origin]] = []  # whatever has attributes
        self._followed: set[tuple[int, str]] = set()
        self._pending: list[tuple[Any, Origin]] = []
        self._reflective: set[str | None] = set()  # modules that compute names; None, the user's

    def enter(self, code: types.CodeType, scope: dict[str, Any], by: Author) -> None:
        """`code` is about to run for the first time, with the globals `scope`."""
        names, users = names_in(code), by is Author.USER

        def place(line: int) -> Place | None:
            return (code.co_filename, line) if users else None

        for name, line in names.variables.items():
            if users:
                self.variables.setdefault(name, place(line))
            if name in code.co_freevars or name in code.co_cellvars:
                continue
            value = scope.get(name, _MISSING)
            if name not in SHADOWS and (users or value is not _MISSING):  # even a built-in
                self._item(scope, name, Origin(name, place(line)), by)
            if users and name == "globals":
                self._reach(scope, Origin(name, place(line)))
        for module in names.modules:
            self._reach(sys.modules.get(module), Origin(module, place(code.co_firstlineno)))

        known = len(self.attributes), len(self._reflective)
        for name, line in names.attributes.items():
            self.attributes[name] = self.attributes.get(name) or place(line)
        if names.reflective:
            self._reflective.add(None if users else scope["__name__"])
        if known != (len(self.attributes), len(self._reflective)):
            for owner, origin in self._owners:
                self._attributes(owner, origin)
        self._drain()

    def root(self, value: Any, origin: Origin) -> None:
        """Guard all that can be reached from `value`, whose identity the caller checks."""
        self._reach(value, origin)
        self._drain()

    def open_caches(self) -> None:
        """Guard what `functools.cache` has handed out, by now, but not the caches themselves."""
        while self.caches:
            cache, origin = self.caches.pop()
            for held in gc.get_referents(cache):
                for value in held.values() if type(held) is dict else [held]:
                    self.root(value, origin)

    def broken(self) -> Iterator[Guard]:
        """The guards that fail now. Right after the traced call, these are its side effects."""
        if not self.script.value(" and ".join(guard.test for guard in self.guards) or "True"):
            yield from (guard for guard in self.guards if not self.script.value(guard.test))

    def origin_of(self, origin: Origin) -> Place | None:
        return origin.place or self.variables.get(origin.name)

    # The walk keeps its own stack, since a user's structure may be of any depth.

    def _reach(self, value: Any, origin: Origin) -> None:
        if not isinstance(value, ATOMS) and id(value) not in self.reached:
            self.reached[id(value)] = value
            self._pending.append((value, origin))

    def _drain(self) -> None:
        while self._pending:
            self._visit(*self._pending.pop())

    def _test(self, test: str, origin: Origin, settles: bool = False) -> None:
        self.guards.append(Guard(test, origin, settles))

    def _pin(self, expression: str, value: Any, origin: Origin, assignable: bool = True) -> None:
        """Require `expression` to give `value` again, and walk on from there."""
        flag = expression if type(value) is bool and assignable else ""
        self.guards.append(
            Guard(self.script.is_same(expression, value), origin, value is None, flag)
        )
        self._reach(value, origin)

    def _item(self, scope: Mapping[str, Any], name: str, origin: Origin, by: Author) -> None:
        """A global, or an attribute of a module or a class."""
        value = scope.get(name, _MISSING)
        if by is not Author.USER and (_is_code(value) or isinstance(value, (*ATOMS, tuple))):
            return
        if type(scope) is not dict or self._is_new(scope, name):
            if value is _MISSING:
                self._test(f"{name!r} not in {self.script.name(scope)}", origin, settles=True)
            else:
                self._pin(
                    f"{self.script.name(scope)}[{name!r}]", value, origin, type(scope) is dict
                )

    def _is_new(self, owner: Any, name: str) -> bool:
        known = len(self._followed)
        self._followed.add((id(owner), name))
        return len(self._followed) > known

    def _visit(self, x: Any, origin: Origin) -> None:
        ref = self.script.name(x)
        if isinstance(x, Box):
            self.tensors.append(x)
            self._test(f"{ref}.node is {self.script.name(x.node)}", origin)
            if x.node is None:
                self._test(f"{ref}.level is {self.script.name(x.level)}", origin)
        elif isinstance(x, np.ndarray):
            self._array(x, origin)
        elif isinstance(x, types.FunctionType):
            self._function(x, origin)
        elif isinstance(x, types.MethodType | types.BuiltinMethodType | weakref.ref):
            self._reach(getattr(x, "__func__", None), origin)
            self._reach(x() if isinstance(x, weakref.ref) else x.__self__, origin)
        elif isinstance(x, staticmethod | classmethod | property | functools.partial):
            for part in ("__func__", "fget", "func", "args", "keywords"):
                self._reach(getattr(x, part, None), origin)
        elif isinstance(x, _CACHE):
            self.caches.append((x, origin))
        elif type(x).__module__.startswith("numpy.random"):
            self.generators.append((x, origin))
        elif isinstance(x, Iterator):
            self.iterators.append(origin)
        else:
            self._contents(x, origin)
            if type(x).__module__ != "builtins" or isinstance(x, type | types.ModuleType):
                self._owner(x, origin)

    def _array(self, x: np.ndarray[Any, Any], origin: Origin) -> None:
        """Plain NumPy may have computed anything from it, unseen, so its contents must hold."""
        kept = shared_copy(x, "F" if x.flags.fnc else "C")
        self._test(self.script.call(same_bits, x, kept), origin)
        for item in x.flat if x.dtype == object else ():
            self._reach(item, origin)
        self._reach(getattr(x, "_mask", None), origin)

    def _function(self, f: types.FunctionType, origin: Origin) -> None:
        by = author(f.__globals__.get("__name__"))
        self.functions.add(f.__code__)
        if by is Author.ENGINE and hasattr(f, "compiled"):  # nested, so only its function will run
            self.reached[id(f.compiled)] = f.compiled
            self._owner(f, origin)
            return self._reach(f.compiled.f, origin)
        for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
            if cell == types.CellType():  # not yet assigned
                self._test(
                    f"{self.script.name(cell)} == {self.script.name(types.CellType())}", origin
                )
            elif by is Author.ENGINE:
                self._reach(cell.cell_contents, origin)
            else:
                expression = f"{self.script.name(cell)}.cell_contents"
                self._pin(expression, cell.cell_contents, Origin(name, None))
        if by is Author.USER:
            # IPython's autoreload replaces these in place.
            for part in ("__code__", "__defaults__", "__kwdefaults__"):
                if value := getattr(f, part):
                    self._pin(f"{self.script.name(f)}.{part}", value, origin)
        if Author.USER in (by, author(f.__module__)):  # a wrapper takes the module of its function
            self._owner(f, origin)

    def _contents(self, x: Any, origin: Origin) -> None:
        ref, items = self.script.name(x), []
        if isinstance(x, _COMPARABLE):
            self._test(f"{ref} == {self.script.name(copy.copy(x))}", origin)
        if isinstance(x, tuple | frozenset | set):
            items = list(x)
        elif isinstance(x, dict | types.MappingProxyType):
            items = list(x)
            keys = (
                f"[*{ref}] == {self.script.name(items[:])}"
                if len(x) > 1
                else f"len({ref}) == {len(x)}"
            )
            self._test(keys if x else f"not {ref}", origin, settles=True)
            if len(x) > _LONG:
                items += x.values()
                self._test(self.script.call(_same_items, x.values(), tuple(x.values())), origin)
            for key in x if len(x) <= _LONG else ():
                self._pin(f"{ref}[{self.script.name(key)}]", x[key], origin)
        elif isinstance(x, list | collections.deque) and len(x) > _LONG:
            items = list(x)
            self._test(self.script.call(_same_items, x, tuple(x)), origin)
        elif isinstance(x, list | collections.deque):
            self._test(f"len({ref}) == {len(x)}", origin)
            for i, item in enumerate(x):
                self._pin(f"{ref}[{i}]", item, origin)
        for item in items:
            self._reach(item, origin)

    def _owner(self, x: Any, origin: Origin) -> None:
        if isinstance(x, types.ModuleType | type):
            if _author(x) is Author.ENGINE or x in (builtins, sys):
                return
            for base in getattr(x, "__bases__", ()):
                self._reach(base, origin)
            if isinstance(x, type) and _author(x) is Author.USER:  # a new name may hide a base's
                self._test(f"len({self.script.name(vars(x))}) == {len(vars(x))}", origin, True)
        elif _author(type(x)) is Author.ENGINE:  # such as a primitive around a user's function
            for value in getattr(x, "__dict__", {}).values():
                self._reach(value, origin)
            return
        else:
            self._reach(type(x), origin)
            if isinstance(own := getattr(x, "__dict__", None), dict):
                size = f"len({self.script.name(x)}.__dict__) == {len(own)}"
                self._test(size, origin, settles=True)
        self._owners.append((x, origin))
        self._attributes(x, origin)

    def _attributes(self, x: Any, via: Origin) -> None:
        """Follow those attributes of `x` that some code has named."""
        own, shared = getattr(x, "__dict__", {}), isinstance(x, types.ModuleType | type)
        slots = {} if shared else _descriptors(type(x))
        modules = {None, *(cls.__module__ for cls in type(x).__mro__)}
        any_name = not self._reflective.isdisjoint(modules)
        for name in (*own, *slots):
            special = name.startswith("__")
            wanted = name in self.attributes or (any_name and not special)
            if isinstance(x, type) and special:  # Python calls these without naming them
                wanted = isinstance(own[name], types.FunctionType)
            if not wanted or not name.isidentifier() or not self._is_new(x, "." + name):
                continue
            origin = Origin(name, self.attributes.get(name) or self.origin_of(via))
            if shared:
                self._item(own, name, origin, _author(x))
            elif name in own:
                self._pin(f"{self.script.name(x)}.{name}", own[name], origin)
            else:
                self._slot(x, name, origin)

    def _slot(self, x: Any, name: str, origin: Origin) -> None:
        try:
            value, again = getattr(x, name), getattr(x, name)
        except Exception:  # an empty slot, or a foreign getter that has no answer
            self._test(f"not hasattr({self.script.name(x)}, {name!r})", origin, settles=True)
        else:
            if same(value, again):
                self._pin(f"{self.script.name(x)}.{name}", value, origin)


def _author(x: Any) -> Author:
    return author(x.__name__ if isinstance(x, types.ModuleType) else x.__module__)


def _is_code(x: Any) -> bool:
    return callable(x) or hasattr(type(x), "__get__") or isinstance(x, types.ModuleType)


def _descriptors(cls: type) -> list[str]:
    """Attributes that live outside `__dict__`: slots, and the fields of extension types."""
    return [
        name
        for base in cls.__mro__[:-1]
        for name, field in vars(base).items()
        if isinstance(field, _DESCRIPTORS) and not name.startswith("__")
    ]
