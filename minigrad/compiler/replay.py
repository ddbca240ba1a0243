"""Assemble the function that replays a traced call: its guards, its steps, and its results."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff import Node, ancestors, gradients, is_live
from minigrad.compiler.arguments import Arguments, is_array
from minigrad.compiler.guards import Guards
from minigrad.compiler.program import Program, Var
from minigrad.compiler.script import ATOMS
from minigrad.compiler.simplify import simplify
from minigrad.compiler.steps import Steps, executable
from minigrad.compiler.trace import Cell, Trace
from minigrad.core import PLAIN, Array, Primitive, Spec, innermost, mode, read
from minigrad.tensor import TAPE, Tensor, wrap
from minigrad.transforms.trees import flatten

MISS = object()
"""What a replay returns when it does not apply to a call."""

compiled = Primitive("compiled", lambda *args: None, joint=lambda g, *_, pull_back: pull_back(g))
"""The one node through which a gradient reaches the leaves that a compiled function used."""


class Replay(NamedTuple):
    run: Callable[[tuple[Any, ...], dict[str, Any]], Any]
    program: Program
    kernels: list[str]
    is_native: bool  # throughout


class Assembler:
    def __init__(self, trace: Trace, guards: Guards, arguments: Arguments) -> None:
        self.trace, self.guards, self.arguments = trace, guards, arguments
        self.script, self.ref = guards.script, guards.script.name
        self.paused = mode.get().paused >= 0
        self.owners: dict[Any, str] = {}  # an expression for each tensor and leaf from outside
        self.outputs: list[Var] = []
        self.cells: dict[int, Cell] = {}  # by position, the outputs that are state
        self.cleared: list[Node] = []
        self.pull_backs: list[Program] = []

    def describe(self, result: Any) -> None:
        """While the trace is open: find the outputs, and an expression for the result."""
        trace = self.trace
        for t, (name, _) in self.arguments.tensors.items():
            self.owners |= {t: name, t.node: f"{name}.node"}
        for box in self.guards.tensors:
            self.owners |= {box: self.ref(box), box.node: self.ref(box.node)}
        if any(owner not in self.owners for owner, _ in (*trace.reads, *trace.writes)):
            return trace.abandon("a tensor that it finds by a way that cannot be guarded")
        for x in flatten(result)[0]:
            innermost(x)  # a view whose base has changed is cut again, which is part of the program
        self.forward = len(trace.ops)
        self.result = self._expression(result)
        for owner, slot in trace.writes:
            if (value := getattr(owner, slot)) is None:
                self.cleared.append(owner)
            else:
                self.cells[len(self.outputs)] = owner, slot
                self.outputs.append(trace.var(value))

    def _output(self, x: Array) -> str:
        self.outputs.append(self.trace.var(x))
        name, real = f"r{len(self.outputs) - 1}", self.trace.real(x)
        return f"{name}.item()" if type(real) is float else name + "[()]" * np.isscalar(real)

    def _expression(self, x: Any) -> str:
        ref = self.ref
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
            plain: dict[type, str] = {list: f"[{items}]", tuple: f"({items})"}
            return plain.get(type(x)) or f"{ref(type(x))}({items})"
        self.trace.abandon(f"returning a new {type(x).__name__} (use tuples, lists or dicts)")
        return "None"

    def _node(self, y: Tensor) -> str:
        """An expression for the node of a result, through which `backward()` can go on."""
        if not y.node:
            return "None"
        if not is_live(y.node):
            spent = Node(compiled, (), {}, (), Spec(y.shape, y.dtype))
            spent.release()
            spent.name = y.name
            return self.ref(spent)
        if any(n.released or (n.op is None and n not in self.owners) for n in ancestors(y.node)):
            self.trace.abandon("returning a tensor that depends on a new leaf or on a spent graph")
            return "None"
        g = self.trace.input(np.ones(y.shape, y.dtype))
        grads = {leaf: grad for leaf, grad in gradients({y.node: g}).items() if leaf.op is None}
        program = Program([g.node], self.trace.ops, [self.trace.var(x) for x in grads.values()])
        self.pull_backs.append(program)
        parents = "".join(f"{self.owners[leaf]}, " for leaf in grads)
        return f"{self.ref(_Link(program))}(r{len(self.outputs) - 1}, ({parents}), saved)"

    def _cell(self, cell: Cell) -> str:
        return f"{self.owners[cell[0]]}.{cell[1]}"

    def assemble(self, flags: Sequence[str]) -> Replay:
        """Compile what was traced. `flags` are expressions for the booleans that it flipped."""
        script, trace = self.script, self.trace
        olds = {cell: box.node for cell, box in trace.reads.items() if box is not None}
        inputs = self.arguments.arrays | {var: self._cell(cell) for cell, var in olds.items()}
        program = simplify(Program(list(inputs), trace.ops[: self.forward], self.outputs))
        self._check()
        self._save(inputs)

        homes = {i: (self._cell(cell), olds.get(cell)) for i, cell in self.cells.items()}
        steps = Steps(script, program, list(inputs.values()), homes)
        script.add(*(f"{homes[i][0]} = {r}" for i, r in steps.results.items() if i in homes))
        script.add(*(f"{self.owners[leaf]}.grad = None" for leaf in self.cleared))
        script.add(*(f"{self.owners[t]}.version += 1" for t, s in trace.writes if s == "value"))
        script.add(*(f"{flag} = {script.value(flag)}" for flag in flags))
        script.add(f"return {self.result}")

        run = script.function("args, kwargs")
        run = np.errstate(all="ignore")(run) if steps.uses_numpy else run
        kernels = [line for stretch in steps.stretches for line in stretch.summary]
        return Replay(run, program, kernels, not steps.uses_numpy)

    def _check(self) -> None:
        now = f"{self.ref(mode.get)}()"
        tests = [
            f"{self.ref(_is_only_paused)}({now})" if self.paused else f"{now} is {self.ref(PLAIN)}",
            *self.arguments.aliasing_tests(),
            *(f"{self._cell(cell)} is None" for cell, x in self.trace.reads.items() if x is None),
            *(guard.test for guard in self.guards.guards),
        ]
        self.script.scope["MISS"] = MISS
        self.script.add(*self.arguments.lines, f"if not ({' and '.join(tests)}): return MISS")

    def _save(self, inputs: dict[Var, str]) -> None:
        """Keep what a later `backward()` needs. The caller's arrays may change, so are copied."""
        copy, given = self.ref(np.array), self.arguments.arrays
        saved = [f"{copy}({x})" if var in given else x for var, x in inputs.items()]
        self.script.add(*[f"saved = [{', '.join(saved)}]"] * bool(self.pull_backs))
        for program in self.pull_backs:
            program.inputs += inputs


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
        params = {"pull_back": lambda g: self.pull_back(np.asarray(g), *saved)}
        return Node(compiled, specs, params, parents, value)
