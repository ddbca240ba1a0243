"""Turn a program into lines of Python: NumPy calls, and native stretches between them.

Without llvmlite no operation is native, and each becomes a NumPy call.
"""

from __future__ import annotations

import importlib.util
import sysconfig
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.compiler.arrays import Misfit, conform, fresh, owned, plain
from minigrad.compiler.program import Op, Program, Var
from minigrad.compiler.script import Script
from minigrad.ops.checks import expect

# Native code relies on the GIL, and on the layout of objects that goes with it.
NATIVE = bool(importlib.util.find_spec("llvmlite")) and not sysconfig.get_config_var(
    "Py_GIL_DISABLED"
)
if NATIVE:
    from minigrad.compiler.native import Stretch, is_native


def partition(ops: Sequence[Op]) -> list[Op | list[Op]]:
    """Gather native operations into as few stretches as their order allows."""
    steps: list[Op | list[Op]] = []
    stretch: dict[Var, Op] = {}
    after: dict[Var, Op] = {}  # NumPy calls that wait for the stretch

    def flush() -> None:
        steps.extend([list(stretch.values())] if stretch else [])
        steps.extend(after.values())
        stretch.clear()
        after.clear()

    for op in ops:
        if is_native(op):
            if any(x in after for x in op.args):
                flush()
            stretch[op.out] = op
        elif op.primitive.effectful or any(x in stretch or x in after for x in op.args):
            after[op.out] = op
        else:
            steps.append(op)
    flush()
    return steps


class Steps:
    """Writes the lines that compute a program.

    Args:
        inputs: an expression for each input, which can be assigned to.
        homes: by position, the outputs that go into state, each with an expression for its cell and
            the input that was read from there, if any. Native code may write these in place.
    """

    def __init__(
        self,
        script: Script,
        program: Program,
        inputs: Sequence[str],
        homes: dict[int, tuple[str, Var | None]],
    ) -> None:
        self.script, self.program, self.homes = script, program, homes
        self.names = dict(zip(program.inputs, inputs))
        self.stretches: list[Stretch] = []
        self.results: dict[int, str] = {}  # an expression for each output that is not in place
        self.private: set[Var] = set()  # arrays that this call made, and that nothing else holds
        self.in_place: set[int] = set()
        self.locals = 0

        steps = partition(program.ops) if NATIVE else [*program.ops]
        last_use = {x: i for i, step in enumerate(steps) for op in _ops(step) for x in op.args}
        last_use |= dict.fromkeys(program.outputs, len(steps))
        # A lone stretch checks its own arguments, and sooner than Python could.
        checked = last_use if len(steps) == 1 and type(steps[0]) is list else {}
        for var in program.inputs:
            if var not in checked or var in program.outputs:
                script.add(f"{script.name(conform)}({self.names[var]}, {script.name(var)})")
        for i, step in enumerate(steps):
            if isinstance(step, Op):
                self._numpy(step)
            else:
                kept = [op.out for op in step if last_use.get(op.out, i) > i]
                self._native(step, kept, is_last=i == len(steps) - 1)
            done = {x for op in _ops(step) for x in op.args if last_use[x] == i}
            if spent := [self.names[x] for x in done if self.names.get(x, "").startswith("v")]:
                script.add(f"del {', '.join(spent)}")
        self.uses_numpy = any(isinstance(step, Op) for step in steps)
        self._results()

    def _local(self, var: Var) -> str:
        self.locals += 1
        self.names[var] = f"v{self.locals}"
        return self.names[var]

    def _show(self, var: Var) -> str:
        return self.script.name(var.constant) if var.constant is not None else self.names[var]

    def _numpy(self, op: Op) -> None:
        name, args = self.script.name, [self._show(x) for x in op.args]
        if op.primitive is expect:
            self.script.add(f"if not {args[0]}.all(): raise {name(Misfit)}")
            self.names[op.out] = f"({args[0]})"
        else:
            args += [f"{key}={name(value)}" for key, value in op.params.items()]
            self.script.add(f"{self._local(op.out)} = {name(op.primitive.impl)}({', '.join(args)})")
            if isinstance(op.primitive.impl, np.ufunc) and op.out.shape:
                self.private.add(op.out)

    def _native(self, ops: list[Op], kept: list[Var], is_last: bool) -> None:
        script, name, made = self.script, self.script.name, {op.out for op in ops}
        outputs = self.program.outputs
        homes = self._homes(made) if is_last else {}
        read = [x for op in ops for x in op.args if x not in made and x.constant is None]
        inputs = list(dict.fromkeys([*read, *(old for _, old in homes.values() if old)]))
        wanted = {x for i, x in enumerate(outputs) if i not in homes}
        kept = [x for x in kept if x in wanted or not is_last]
        targets = [outputs[i] for i in homes]
        donors = [inputs.index(old) if old else None for _, old in homes.values()]
        stretch = Stretch(Program(inputs, ops, targets + kept), donors)
        self.stretches.append(stretch)
        self.in_place.update(homes)
        self.private.update(kept)

        for i, x in enumerate(inputs):
            if not x.shape and i not in donors and self.names[x].endswith(".value"):
                cell = self.names[x]  # mended where it lies, a tensor's scalar would turn array
                script.add(f"{self._local(x)} = {cell}")
        # The stretch returns the number of the first array that it cannot take, to be mended here.
        mends = [
            f"{self.names[x]} = {name(owned if i in donors else plain)}({self.names[x]}, {name(x)})"
            for i, x in enumerate(inputs)
        ]
        arrays = [self.names[x] for x in inputs]
        blanks = [(cell, x) for x, (cell, old) in zip(targets, homes.values()) if not old]
        for k, (cell, x) in enumerate(blanks):
            arrays.append(cell)
            mends.append(f"old[{k}] = {cell}; {cell} = {script.call(fresh, x)}")
        for x in kept:
            arrays.append(self._local(x))
            dtype = np.dtype(x.dtype.name)
            script.add(f"{arrays[-1]} = {name(np.empty)}({x.shape}, {name(dtype)})")
        script.add(*["old = {}"] * bool(blanks))
        script.add(f"while code := {name(stretch.call)}({', '.join(arrays)}):")
        script.add(f"    if code == {Stretch.REVIEW}: {name(stretch.pacer)}.review(); continue")
        script.add(*(f"    if code == {i}: {mend}; continue" for i, mend in enumerate(mends, 1)))
        script.add(*(f"    {cell} = old.get({k}, {cell})" for k, (cell, _) in enumerate(blanks)))
        script.add(f"    raise {name(Misfit)}")

    def _homes(self, made: set[Var]) -> dict[int, tuple[str, Var | None]]:
        """The state that the last stretch can write in place."""
        outputs = self.program.outputs
        # A NumPy result may be a view of the old value; its reference then forces a copy.
        return {
            i: (cell, old)
            for i, (cell, old) in self.homes.items()
            if outputs[i] in made
            and (old is None or (old.shape, old.dtype) == (outputs[i].shape, outputs[i].dtype))
            and old not in outputs
        }

    def _results(self) -> None:
        """Results are the caller's to keep, so none may share memory with anything else."""
        for i, var in enumerate(self.program.outputs):
            if i in self.in_place:
                continue
            result = self._show(var)
            if var not in self.private:
                result = f"{self.script.name(np.array)}({result})"
            self.private.discard(var)
            self.results[i] = f"r{i}"
            self.script.add(f"r{i} = {result}")


def _ops(step: Op | list[Op]) -> list[Op]:
    return [step] if isinstance(step, Op) else step


def executable(program: Program) -> Callable[..., list[Any]]:
    """The program as a function from its inputs to the list of its outputs."""
    script, inputs = Script(), [f"a{i}" for i in range(len(program.inputs))]
    steps = Steps(script, program, inputs, {})
    script.add(f"return [{', '.join(steps.results.values())}]")
    return np.errstate(all="ignore")(script.function(", ".join(inputs)))
