"""One traced call: run it, make sure that it can be replayed, and leave no stand-in behind."""

from __future__ import annotations

import gc
import traceback
from collections.abc import Callable, Iterable
from types import CellType, SimpleNamespace
from typing import Any

import numpy as np

from minigrad.autodiff import Node, ancestors
from minigrad.compiler.arguments import Arguments, mapped
from minigrad.compiler.floats import FloatTrace
from minigrad.compiler.guards import Guard, Guards, Origin
from minigrad.compiler.observer import Observer, is_settled
from minigrad.compiler.replay import Assembler, Replay
from minigrad.compiler.script import Script
from minigrad.compiler.source import Author, Place, author, is_users
from minigrad.compiler.trace import Trace, unboxed
from minigrad.core import Box, switch_mode
from minigrad.tensor import TAPE, Tensor


class Recording:
    """After `call`, either `trace.failure` says what went wrong, or `replay` can be made."""

    def __init__(self, f: Callable[..., Any], given: tuple[Any, Any], floats: bool) -> None:
        self.f, self.trace, self.script = f, FloatTrace() if floats else Trace(), Script()
        self.guards = Guards(self.script)
        self.arguments = Arguments(self.trace, self.guards, given)
        self.observer = Observer(self.trace, self.guards)
        self.assembler = Assembler(self.trace, self.guards, self.arguments)
        self.guards.root(f, Origin("the function", None))
        self.flags: list[Guard] = []  # those that the call has flipped, as `net.eval()` does
        self.settling = False  # it filled a cache, which it may not do again
        self.can_undo = False  # it changed nothing but tensors and flags

    def call(self) -> Any:
        trace, result = self.trace, None
        try:
            with switch_mode(trace=trace):
                try:
                    with self.observer:
                        result = self.f(*self.arguments.args, **self.arguments.kwargs)
                finally:
                    self._audit()
                if trace.open and not trace.doubts:
                    self.assembler.describe(result)
        except BaseException as error:
            reason = f"an error ({type(error).__name__}) that only the traced call raises"
            trace.doubts.append((reason, _line(error)))  # an earlier doubt is the likelier cause
            raise
        finally:
            for reason, place in trace.doubts:
                trace.abandon(reason, place)
            trace.open = False
            self._clean_up(result)
        return mapped(self._real, result)

    def _audit(self) -> None:
        trace, guards = self.trace, self.guards
        self.arguments.give_back()
        self.observer.audit()
        for guard in guards.broken() if trace.open else ():
            if guard.flag and type(self.script.value(guard.flag)) is bool:
                self.flags.append(guard)
            elif trace.open:
                self.settling = guard.settles
                reason = f"a change to `{guard.origin.name}` (keep what changes in a tensor)"
                trace.abandon(reason, guards.origin_of(guard.origin))
        self.can_undo = trace.open and not any(op.primitive.effectful for op in trace.ops)

    def replay(self) -> Replay:
        return self.assembler.assemble([guard.flag for guard in self.flags])

    def undo(self) -> None:
        """Put back what the call has changed."""
        for (owner, slot), old in self.trace.writes.items():
            setattr(owner, slot, old)
            if slot == "value":
                owner.version += 1
        self.close()
        for guard in self.flags:
            exec(f"{guard.flag} = not {guard.flag}", self.script.scope)

    def close(self) -> None:
        """The trace and its boxes refer to each other, and would keep old values alive."""
        self.trace.reads.clear()
        self.trace.writes.clear()

    def _clean_up(self, result: Any) -> None:
        if not self.trace.failure:
            return self._unbox(owner for owner, _ in self.trace.writes)
        # A call that went on uncompiled may have left boxes anywhere.
        self._unbox(gc.get_objects())
        seen = set(self.guards.reached)
        stack = [result, *self.guards.reached.values(), *self.script.scope.values()]
        while stack:
            for item in self._replace_stand_ins(stack.pop()):
                if id(item) not in seen and not isinstance(item, Box) and not callable(item):
                    seen.add(id(item))
                    stack.append(item)

    def _replace_stand_ins(self, x: Any) -> Iterable[Any]:
        """Put arrays in their places in a container or an object, and return what it holds."""
        if type(x) is CellType:
            if x != CellType():
                x.cell_contents = mapped(self._real, x.cell_contents)
            return ()
        if not isinstance(x, list | dict | tuple):
            is_plain = author(type(x).__module__) is Author.USER or type(x) is SimpleNamespace
            x = getattr(x, "__dict__", {}) if is_plain and not isinstance(x, type) else {}
        for key in list(x) if isinstance(x, dict) else range(len(x) * isinstance(x, list)):
            if self.trace.owns(x[key]) or type(x[key]) is tuple:
                x[key] = mapped(self._real, x[key])
        return list(x.values() if isinstance(x, dict) else x)

    def _real(self, x: Any) -> Any:
        if self.trace.owns(x):
            return x.value.copy() if type(x.value) is np.ndarray else self.trace.real(x)
        if isinstance(x, Tensor) and x.level is TAPE:
            self._unbox([x] if x.node is None else [x, *ancestors(x.node, whole=True)])
        return x

    def _unbox(self, objects: Iterable[Any]) -> None:
        """Put real values in the place of traced ones, in the tensors and nodes among `objects`."""
        for x in objects:
            if issubclass(type(x), Node) and hasattr(x, "scope"):
                x.value, x.grad = unboxed(x.value), unboxed(x.grad)
                x.args = [unboxed(arg) for arg in x.args]
            elif type(x) is Tensor and self.trace.owns(value := getattr(x, "value", None)):
                x.value = np.asarray(unboxed(value)) if x.version else unboxed(value)


def _line(error: BaseException) -> Place | None:
    lines = [(frame, n) for frame, n in traceback.walk_tb(error.__traceback__) if is_users(frame)]
    return (lines[-1][0].f_code.co_filename, lines[-1][1]) if lines else None


def can_trace(leaves: Iterable[Any]) -> bool:
    """Under a transform, or in the middle of a graph, a compiled function is simply called."""
    return all(is_settled(x) and not isinstance(x.value, Box) for x in leaves if isinstance(x, Box))
