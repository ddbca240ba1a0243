"""One traced call, and the function that replays it."""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff import Node, ancestors, gradients, is_live
from minigrad.compiler.arguments import Arguments, is_array, mapped
from minigrad.compiler.guards import Guards, Origin
from minigrad.compiler.observer import Observer, is_settled
from minigrad.compiler.program import Program, Var
from minigrad.compiler.script import ATOMS, Script
from minigrad.compiler.simplify import simplify
from minigrad.compiler.steps import Steps, executable
from minigrad.compiler.trace import Trace, unboxed
from minigrad.core import PLAIN, Array, Box, Primitive, Spec, mode, read, switch_mode
from minigrad.tensor import TAPE, Tensor, wrap

MISS = object()
"""What a replay returns when it does not apply to a call."""

compiled = Primitive("compiled", lambda *args: None, joint=lambda g, *_, pull_back: pull_back(g))
"""The one node through which a gradient reaches the leaves that a compiled function used."""


class Replay(NamedTuple):
    run: Callable[[tuple[Any, ...], dict[str, Any]], Any]
    program: Program
    kernels: list[str]
    is_native: bool  # throughout


class Recording:
    def __init__(self, f: Callable[..., Any], given: tuple[Any, Any], floats: bool) -> None:
        self.f, self.trace, self.script = f, Trace(), Script()
        self.guards = Guards(self.script)
        self.arguments = Arguments(self.trace, self.guards, given, floats)
        self.observer = Observer(self.trace, self.guards)
        self.guards.root(f, Origin("the function", None))
        self.paused = mode.get().paused >= 0
        self.settling = False  # it changed a flag or filled a cache, which it may not do again
        self.inputs: dict[Var, str] = {}
        self.outputs: list[Var] = []
        self.cells: dict[int, tuple[Any, str]] = {}  # by position, the outputs that are state

    def call(self) -> Any:
        """Run the function. Afterwards, either `trace.failure` is set or `replay` can be built."""
        trace, result = self.trace, None
        try:
            with switch_mode(trace=trace):
                with self.observer:
                    result = self.f(*self.arguments.args, **self.arguments.kwargs)
                self.arguments.give_back()
                self._audit()
                if trace.open:
                    self._describe(result)
        except BaseException:
            trace.abandon("an exception")
            self.arguments.give_back()
            raise
        finally:
            trace.open = False
            # A call that went on uncompiled may have left its tensors anywhere.
            _unbox(
                gc.get_objects() if trace.failure else [owner for owner, _ in trace.writes], trace
            )
            for holder in self.guards.holders() if trace.failure else ():
                for key in range(len(holder)) if type(holder) is list else list(holder):
                    if trace.owns(holder[key]) or type(holder[key]) is tuple:
                        holder[key] = mapped(self._real, holder[key])
        return mapped(self._real, result)

    def _real(self, x: Any) -> Any:
        if self.trace.owns(x):
            return x.value.copy()
        if isinstance(x, Tensor) and x.level is TAPE:
            _unbox([x, *_graph(x.node)], self.trace)
        return x

    def _audit(self) -> None:
        trace, guards = self.trace, self.guards
        self.observer.audit()
        for guard in guards.broken() if trace.open else ():
            self.settling = guard.settles
            trace.abandon(f"a change to `{guard.origin.name}`", guards.origin_of(guard.origin))

        self.owners: dict[Any, str] = {}
        named = {t: name for t, (name, _) in self.arguments.tensors.items()}
        for t in guards.tensors:
            self.owners |= {t: self.script.name(t), t.node: self.script.name(t.node)}
        for t, name in named.items():
            self.owners = {t: name, t.node: f"{name}.node"} | self.owners
        if any(owner not in self.owners for owner, _ in (*trace.reads, *trace.writes)):
            trace.abandon("a tensor that it finds by a way that cannot be guarded")

    def _describe(self, result: Any) -> None:
        """Work out the program's inputs and outputs, and an expression for the result."""
        trace = self.trace
        self.pull_backs: list[tuple[Program, list[Var]]] = []
        self.forward = len(trace.ops)
        self.result = self._expression(result)
        for owner, slot in trace.writes:
            if (value := getattr(owner, slot)) is not None:
                self.cells[len(self.outputs)] = owner, slot
                self.outputs.append(trace.var(value))
        self.inputs = dict(self.arguments.arrays)
        for (owner, slot), box in trace.reads.items():
            self.inputs |= {} if box is None else {box.node: f"{self.owners[owner]}.{slot}"}
        self.cleared = [owner for owner, slot in trace.writes if getattr(owner, slot) is None]

    def _output(self, x: Array) -> str:
        self.outputs.append(self.trace.var(x))
        return f"r{len(self.outputs) - 1}" + "[()]" * isinstance(unboxed(x), np.generic)

    def _expression(self, x: Any) -> str:
        ref = self.script.name
        if isinstance(x, Tensor) and x in self.owners:
            return self.owners[x]
        if isinstance(x, ATOMS) or id(x) in self.guards.reached:
            return ref(x)
        if self.trace.owns(x) or is_array(x):
            return self._output(x)
        if isinstance(x, Tensor) and x.level is TAPE:
            return f"{ref(wrap)}({self._output(read(x))}, {ref(TAPE)}, {self._node(x)})"
        if type(x) is dict:
            return f"{{{', '.join(f'{ref(k)}: {self._expression(v)}' for k, v in x.items())}}}"
        if type(x) in (list, tuple) or (isinstance(x, tuple) and hasattr(x, "_fields")):
            items = "".join(f"{self._expression(item)}, " for item in x)
            if type(x) in (list, tuple):
                return f"[{items}]" if type(x) is list else f"({items})"
            return f"{ref(type(x))}({items})"
        self.trace.abandon(f"returning a new {type(x).__name__}; use tuples, lists or dicts")
        return "None"

    def _node(self, y: Tensor) -> str:
        """An expression for the node of a result, through which `backward()` can go on."""
        if not y.node:
            return "None"
        if not is_live(y.node):
            spent = Node(compiled, (), {}, (), Spec(y.shape, y.dtype))
            spent.release()
            return self.script.name(spent)
        graph = list(ancestors(y.node))
        leaves = [node for node in graph if node.op is None]
        if any(node.released for node in graph) or not all(leaf in self.owners for leaf in leaves):
            self.trace.abandon("returning a tensor that depends on a new leaf or on a spent graph")
            return "None"
        g = self.trace.input(np.ones(y.shape, y.dtype))
        grads = {leaf: grad for leaf, grad in gradients({y.node: g}).items() if leaf.op is None}
        program = Program([], self.trace.ops, [self.trace.var(grad) for grad in grads.values()])
        self.pull_backs.append((program, [g.node]))
        parents = "".join(f"{self.owners[leaf]}, " for leaf in grads)
        link = self.script.name(_Link(program))
        return f"{link}(r{len(self.outputs) - 1}, ({parents}), saved)"

    def replay(self) -> Replay:
        """Compile what was traced."""
        script, trace, ref = self.script, self.trace, self.script.name
        program = simplify(Program(list(self.inputs), trace.ops[: self.forward], self.outputs))
        script.scope["MISS"] = MISS
        plain = f"{ref(mode.get)}() is {ref(PLAIN)}"
        pausing = f"{ref(_is_only_paused)}({ref(mode.get)}())"
        empty = [
            f"{self.owners[o]}.{slot} is None" for (o, slot), x in trace.reads.items() if x is None
        ]
        tests = [*self.arguments.aliasing_tests(), *empty, *(g.test for g in self.guards.guards)]
        script.add(*self.arguments.lines)
        script.add(
            f"if not ({' and '.join([pausing if self.paused else plain, *tests])}): return MISS"
        )
        if self.pull_backs:
            given = self.arguments.arrays
            saved = [
                f"{ref(np.array)}({x})" if var in given else x for var, x in self.inputs.items()
            ]
            script.add(f"saved = [{', '.join(saved)}]")
        for pull_back, cotangent in self.pull_backs:
            pull_back.inputs = [*self.inputs, *cotangent]

        homes = {}
        for i, (owner, slot) in self.cells.items():
            old = trace.reads.get((owner, slot))
            homes[i] = f"{self.owners[owner]}.{slot}", None if old is None else old.node
        steps = Steps(script, program, list(self.inputs.values()), homes)
        script.add(*(f"{homes[i][0]} = {r}" for i, r in steps.results.items() if i in homes))
        script.add(*(f"{self.owners[leaf]}.grad = None" for leaf in self.cleared))
        script.add(*(f"{self.owners[t]}.version += 1" for t, s in trace.writes if s == "value"))
        script.add(f"return {self.result}")
        run = script.function("args, kwargs")
        kernels = [line for stretch in steps.stretches for line in stretch.summary]
        return Replay(
            np.errstate(all="ignore")(run) if steps.uses_numpy else run,
            program,
            kernels,
            not steps.uses_numpy,
        )

    def redo(self, replay: Replay, given: tuple[Any, Any], result: Any) -> Any:
        """Undo the traced call, which rounded as NumPy does, and let the replay do it instead.

        A run then gives the same bits wherever it happens to trace, as after a checkpoint.
        """
        trace = self.trace
        if not (trace.writes or replay.is_native) or any(op.is_effectful for op in trace.ops):
            return result
        after = {cell: getattr(*cell) for cell in trace.writes}
        for cell in after.keys() & trace.reads.keys():
            setattr(*cell, unboxed(trace.reads[cell]))
        with contextlib.suppress(Exception):
            if (again := replay.run(*given)) is not MISS:
                return again
        for cell, value in after.items():  # rounding has tipped one of its checks
            setattr(*cell, value)
        return result


def _is_only_paused(now: Any) -> bool:
    return now.paused >= 0 and now.trace is None and now.watcher is None


class _Link:
    """Makes the node of one result. Its rule recomputes the forward pass from saved inputs."""

    def __init__(self, program: Program) -> None:
        self.program = program

    @functools.cached_property
    def pull_back(self) -> Callable[..., list[Any]]:
        return executable(simplify(self.program))

    def __call__(self, value: Array, parents: tuple[Node, ...], saved: list[Any]) -> Node:
        specs = [Spec(var.shape, var.dtype) for var in self.program.outputs]
        params = {"pull_back": lambda g: self.pull_back(*saved, np.asarray(g))}
        return Node(compiled, specs, params, parents, value)


def _graph(node: Node | None) -> set[Node]:
    found, stack = set(), [node]
    while stack:
        if (node := stack.pop()) is not None and node not in found:
            found.add(node)
            stack += node.parents
    return found


def _unbox(objects: Iterable[Any], trace: Trace) -> None:
    """Put real values in the place of traced ones, in the tensors and nodes among `objects`."""
    for x in objects:
        if issubclass(type(x), Node):
            x.value, x.grad = unboxed(x.value), unboxed(x.grad)
            x.args = [unboxed(arg) for arg in x.args]
        elif type(x) is Tensor and trace.owns(value := getattr(x, "value", None)):
            x.value = np.asarray(value.value) if x.version else value.value


def can_trace(leaves: Iterable[Any]) -> bool:
    """Under a transform, or in the middle of a graph, a compiled function is simply called."""
    return all(is_settled(x) and not isinstance(x.value, Box) for x in leaves if isinstance(x, Box))
