"""The arguments of a traced call: stand-ins for its arrays, and tests that another is alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minigrad.autodiff import Leaf
from minigrad.compiler.floats import FloatTrace
from minigrad.compiler.guards import Guards, Origin
from minigrad.compiler.program import Var
from minigrad.compiler.trace import Trace, unboxed
from minigrad.core import innermost
from minigrad.tensor import TAPE, Tensor
from minigrad.transforms.trees import flatten, unflatten


def is_array(x: Any) -> bool:
    is_numpy = isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biufc"
    return is_numpy and not isinstance(x, np.ma.MaskedArray | np.matrix)


class Arguments:
    """Arrays and tensors may vary from call to call. All else is compiled in, and guarded."""

    def __init__(self, trace: Trace, guards: Guards, given: tuple[Any, Any]) -> None:
        self.trace, self.guards, self.script = trace, guards, guards.script
        self.lines: list[str] = []  # they unpack `args` and `kwargs`, and miss where they differ
        self.arrays: dict[Var, str] = {}
        self.tensors: dict[Tensor, tuple[str, Any]] = {}  # each with its name and its node
        self.has_floats = False
        self._lent: list[tuple[Any, Any, list[Any]]] = []
        self._count = 0
        self.args = self._items(given[0], "args")
        self.kwargs = self._items(given[1], "kwargs")

    def _require(self, test: str) -> None:
        self.lines.append(f"if not ({test}): return MISS")

    def _stand_in(self, x: Any, name: str) -> Any:
        ref = self.script.name
        if is_array(x) and isinstance(x, np.ndarray):
            return self._array(x, name)
        if is_array(x) or (type(x) is float and isinstance(self.trace, FloatTrace)):
            box = self.trace.input(x) if is_array(x) else self.trace.float_input(x)  # type: ignore[attr-defined]
            self.arrays[box.node] = name
            self._require(f"type({name}) is {ref(type(x))}")
            self.lines.append(f"{name} = {ref(np.array)}({name})")
            return box
        if isinstance(x, Tensor):
            self._tensor(x, name)
        elif type(x) in (list, tuple, dict) or (isinstance(x, tuple) and hasattr(x, "_fields")):
            self._require(f"type({name}) is {ref(type(x))}")
            return self._items(x, name)
        else:
            self.has_floats |= type(x) is float
            self._require(self.script.is_same(name, x))
            self.guards.root(x, Origin("an argument", None))
        return x

    def _array(self, x: Any, name: str) -> Any:
        for earlier, box, _ in self._lent:
            if earlier is x:
                self._require(f"{name} is {self.arrays[box.node]}")
                return box
        if not x.ndim:  # as an index, a scalar would give a view
            self._require(f"isinstance({name}, {self.script.name(np.ndarray)})")
        box = self.trace.input(np.array(x))
        self.arrays[box.node] = name
        self._lent.append((x, box, []))
        return box

    def _items(self, x: Any, name: str) -> Any:
        names = [f"a{self._count + i}" for i in range(len(x))]
        self._count += len(x)
        if not x:
            self._require(f"not {name}")
        elif type(x) is dict:
            self._require(self.script.is_same(f"tuple({name})", tuple(x)))
            self.lines.append(f"{', '.join(names)}, = {name}.values()")
        else:
            self.lines.append(f"{', '.join(names)}, = {name}")
        items = [self._stand_in(item, inner) for item, inner in zip(_values(x), names)]
        if all(new is old for new, old in zip(items, _values(x))):
            copy = x
        elif type(x) is dict:
            copy = dict(zip(x, items))
        else:
            copy = type(x)(*items) if hasattr(x, "_fields") else type(x)(items)
        if not isinstance(x, tuple) and name != "kwargs":
            self._lent.append((x, copy, items))
        return copy

    def _tensor(self, t: Tensor, name: str) -> None:
        ref = self.script.name
        if t in self.tensors:
            return self._require(f"{name} is {self.tensors[t][0]}")
        self.tensors[t] = name, t.node
        kind = f"type({name}.node) is {ref(Leaf)}" if t.node else f"not {name}.node"
        self._require(f"type({name}) is {ref(type(t))} and {name}.level is {ref(TAPE)} and {kind}")
        if not np.ndim(innermost(t)):
            self._require(f"{name}.is_scalar() is {t.is_scalar()}")

    def give_back(self) -> None:
        """Pass on to the caller's arrays, lists and dicts what the call wrote into stand-ins."""
        originals = {id(lent): x for x, lent, _ in self._lent}
        for x, lent, items in self._lent:
            if isinstance(x, np.ndarray):
                if not lent.version:
                    continue
                x[...] = lent.numpy() if lent.level.rank >= 0 else unboxed(lent)
            elif [*map(id, _values(lent))] == [*map(id, items)]:
                continue
            elif type(x) is dict:
                new = {key: _returned(item, originals) for key, item in lent.items()}
                x.clear()
                x.update(new)
            else:
                x[:] = [_returned(item, originals) for item in lent]
            self.trace.abandon("a change to one of its arguments")
        if any(t.node is not node for t, (_, node) in self.tensors.items()):
            self.trace.abandon("a change to the graph of one of its arguments")

    def aliasing_tests(self) -> Iterator[str]:
        """A write to one tensor must reach the same others as it did while tracing."""
        captured = set(self.guards.tensors)
        written = {owner for owner, _ in self.trace.writes}
        risky = {t for t in captured if t in written or t.node in written}
        free = [f"id({name})" for t, (name, _) in self.tensors.items() if t not in captured]
        if any(t in written or (t.node and t not in captured) for t in self.tensors):
            risky = captured
            yield f"len({{{', '.join(free)}}}) == {len(free)}" if free else "True"
        for t, (name, _) in self.tensors.items():
            if t in captured:
                yield f"{name} is {self.script.name(t)}"
            elif risky:
                ids = self.script.name({id(t): t for t in risky})
                yield f"id({name}{'.root' * hasattr(t, 'root')}) not in {ids}"


def _values(x: Any) -> Any:
    return x.values() if type(x) is dict else x


def _returned(x: Any, originals: dict[int, Any]) -> Any:
    return originals[id(x)] if id(x) in originals else mapped(unboxed, x)


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """A tree with its leaves changed; the same tree if none of them did."""
    leaves, structure = flatten(tree)
    new = [change(x) for x in leaves]
    return tree if all(a is b for a, b in zip(new, leaves)) else unflatten(structure, new)
