"""Watches the Python code of a traced call, for state that it reads and effects that it has."""

from __future__ import annotations

import functools
import gc
import pickle
import sys
from types import CodeType, FrameType
from typing import Any

import numpy as np

from minigrad.compiler.disguise import Disguise
from minigrad.compiler.guards import Guards, Origin
from minigrad.compiler.source import Author, author_of_frame, exchange_hook, is_users, names_in
from minigrad.compiler.trace import Trace
from minigrad.core import mode

# Modules whose functions and objects depend on the world, or act on it.
_WORLDLY = {
    *("time", "random", "_random", "secrets", "uuid", "posix", "nt", "io", "_io", "logging"),
    *("_socket", "subprocess", "_queue", "queue", "_contextvars", "_sqlite3", "tqdm"),
}
_WORLDLY_FUNCTIONS = {"print", "input", "open", "now", "today", "utcnow", "fromfile", "warn"}
# Their caches and registries change now and then, but never a result.
_PURE = {"abc", "typing", "functools", "contextlib", "inspect", "enum", "re", "warnings", "copy"}
_ISSCALAR = np.isscalar.__code__
_SINGLEDISPATCH = functools.singledispatch(print).__code__  # type: ignore[attr-defined]


class Observer:
    """A profiling hook, in force inside its `with` block."""

    def __init__(self, trace: Trace, guards: Guards) -> None:
        self.trace, self.guards = trace, guards
        self.ran: dict[CodeType, Author] = {}
        self.draws: list[tuple[Any, bytes, Origin]] = []
        self.disguise = Disguise()
        self.seen = 0  # of the guards' tensors
        self.importing: FrameType | None = None
        self.transient = False  # the failure lies with this call's tensors, not with the function

    def __enter__(self) -> Observer:
        if legacy := sys.modules.get("numpy.random.mtrand"):
            self.guards.root(legacy._rand, Origin("random", None))
        self._inspect()
        self.collecting = gc.isenabled()
        gc.disable()  # or strangers' finalizers would run, and be taken for part of the call
        self.previous = exchange_hook(self._notice)
        return self

    def __exit__(self, *error: object) -> None:
        exchange_hook(self.previous)
        self.disguise.take_off()
        if self.collecting:
            gc.enable()

    def _notice(self, frame: FrameType, event: str, function: Any) -> None:
        if self.importing:
            if event == "return" and frame is self.importing:
                self.importing = None
        elif event == "call":
            if frame.f_code is _ISSCALAR or frame.f_code is _SINGLEDISPATCH:
                self._show_real_type(frame)
            elif frame.f_code not in self.ran and self.trace.open and not self.trace.computing:
                self._first_run(frame)
        elif event == "c_call" and self.ran.get(frame.f_code, Author.ENGINE) is not Author.ENGINE:
            self._built_in(function)

    def _built_in(self, function: Any) -> None:
        if _is_worldly(function) and not self.trace.computing:
            self.trace.abandon(f"a call of {function.__name__}()")

    def _show_real_type(self, frame: FrameType) -> None:
        """Library code is about to look at a type, where no disguise reaches. Swap its argument."""
        if not is_users(frame.f_back or frame):
            return
        given = frame.f_locals
        if frame.f_code is _ISSCALAR:
            given["element"] = self.trace.real(given["element"])
        elif given["args"] and self.trace.owns(given["args"][0]):
            given["args"] = self.trace.real(given["args"][0]), *given["args"][1:]
            self.trace.abandon("dispatch on an array's type")

    def _first_run(self, frame: FrameType) -> None:
        module, by = str(frame.f_globals.get("__name__")), author_of_frame(frame)
        if module.startswith(("importlib", "_frozen_importlib")):  # an import needs no replay
            self.importing = frame
            return
        self.ran[frame.f_code] = by
        if module.partition(".")[0] in _WORLDLY:
            self.trace.abandon(f"a call into {module}")
        elif by is Author.USER or (by is Author.LIBRARY and module.partition(".")[0] not in _PURE):
            self.guards.enter(frame.f_code, frame.f_globals, by)
            self._inspect()
        if by is Author.USER:
            self.disguise.put_on(frame.f_globals, names_in(frame.f_code).variables)

    def _inspect(self) -> None:
        """Look at what the walk has just found, before any code can touch it."""
        guards = self.guards
        while guards.generators:
            generator, origin = guards.generators.pop()
            self.draws.append((generator, pickle.dumps(generator), origin))
        for origin in guards.iterators:
            self.trace.abandon(f"the iterator `{origin.name}`", guards.origin_of(origin))
        if self.trace.open and not all(map(is_settled, guards.tensors[self.seen :])):
            self.transient = True
            self.trace.abandon("a tensor from outside that is part of a larger computation")
        self.seen = len(guards.tensors)

    def audit(self) -> None:
        """After the call: abandon the trace if it drew numbers, or ran code that has no guards."""
        guards = self.guards
        guards.open_caches()
        for generator, state, origin in self.draws:
            if pickle.dumps(generator) != state:
                place = guards.origin_of(origin) or guards.attributes.get(origin.name)
                self.trace.abandon("a draw from NumPy's random numbers (mg.random compiles)", place)
        made_here = {
            inner for code in self.ran for inner in code.co_consts if type(inner) is CodeType
        }
        for code, by in self.ran.items():
            unseen = code not in made_here and code not in guards.functions
            if by is Author.USER and code.co_freevars and unseen:
                place = (code.co_filename, code.co_firstlineno)
                self.trace.abandon(f"the closure {code.co_name}, whose origin is hidden", place)


def _is_worldly(function: Any) -> bool:
    if function.__self__ is mode or function.__name__ == "fspath":
        return False
    module = function.__module__ or type(function.__self__).__module__
    return module in _WORLDLY or function.__name__ in _WORLDLY_FUNCTIONS


def is_settled(tensor: Any) -> bool:
    """Is this a constant or a parameter, with no graph behind it and no transform around it?"""
    if tensor.level.rank < 0:  # left over from an earlier trace, and by now a plain array
        return not tensor.level.open
    return tensor.level.rank == 0 and not (tensor.node and tensor.node.op)
