"""A run of native operations, compiled, and laid out as a plan for the runtime."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.compiler.native import llvm, memory, runtime, transposer
from minigrad.compiler.native.body import SIGNATURE
from minigrad.compiler.native.ir import F32, F64, Code
from minigrad.compiler.native.layout import Buffer
from minigrad.compiler.native.pacer import Pacer, thresholds
from minigrad.compiler.native.schedule import Schedule
from minigrad.compiler.program import Program


def module(kernels: Sequence[Any], target: llvm.Target) -> str:
    """The IR of some kernels, which are named k0, k1 and so on."""
    functions = []
    for i, kernel in enumerate(kernels):
        kernel.emit(code := Code(target))
        code.emit("ret void")
        functions.append(code.function(SIGNATURE.format(f"k{i}")))
    text = "\n".join(functions)
    helpers = [transposer.definition(t, target) for t in (F32, F64) if f"@transpose_{t}" in text]
    return "\n".join([text, *helpers])


@dataclass(eq=False)
class MachineCode:
    library: llvm.Library
    address: int


_alive: weakref.WeakValueDictionary[Any, MachineCode] = weakref.WeakValueDictionary()


def _compiled(kernels: Sequence[Any], target: llvm.Target) -> dict[Any, MachineCode]:
    """The code of each kernel. What any living program has already is not compiled again."""
    known = {kernel: _alive.get((kernel, target)) for kernel in kernels}
    if new := [kernel for kernel, code in known.items() if not code]:
        library = llvm.Library(module(new, target), target)
        for i, kernel in enumerate(new):
            known[kernel] = _alive[kernel, target] = MachineCode(library, library.address(f"k{i}"))
    return {kernel: code for kernel, code in known.items() if code}


class Plan(np.ndarray[Any, Any]):
    """The words that the runtime reads. It keeps alive the code and memory that they point to."""

    keeps: list[Any]


class Stretch:
    """`call(*inputs, *outputs)` runs the program. An output that has a donor is left out."""

    REVIEW = runtime.REVIEW

    @np.errstate(all="ignore")  # a constant may overflow float32, as it did when it was traced
    def __init__(self, program: Program, donors: Sequence[int | None]) -> None:
        target, engine = llvm.host(), runtime.runtime()
        schedule = Schedule(program, donors, target)
        code = _compiled([call.kernel for call in schedule.calls], target)
        numbers = {kernel: i for i, kernel in enumerate(code)}
        self.summary = [f"k{numbers[call.kernel]}: {call.kernel}" for call in schedule.calls]
        if any(kernel.tasks > 1 for kernel in code):
            engine.pool.start()

        own = range(len(program.inputs), len(program.inputs) + list(donors).count(None))
        plan = _plan(schedule, {*donors, *own}, code, engine.pool.size)
        self.call = engine.bind(plan)
        self.pacer = Pacer(plan, thresholds(schedule.calls) if engine.pool.size > 1 else [2**62])


def _plan(
    schedule: Schedule, overwritten: set[Any], kernels: dict[Any, MachineCode], threads: int
) -> Plan:
    calls = schedule.calls
    offsets, size = memory.arrange(calls)
    spacing = memory.padded(max((kernel.scratch for kernel in kernels), default=0))
    block = memory.workspace(size + spacing * (threads if any(k.tasks > 1 for k in kernels) else 1))
    start = memory.aligned(block.ctypes.data)

    listed = [array for call in calls for array in call.arrays]
    constants = {b: b.data for b, _ in listed if b.data is not None}
    shapes = np.array([n for x in schedule.arrays for n in x.shape], np.int64)
    lists = np.zeros(len(listed), np.int64)
    words = runtime.HEADER + 4 * len(schedule.arrays) + 4 * len(calls)
    plan = np.zeros(words + 3 * sum(b.slot is not None for b, _ in listed), np.int64).view(Plan)
    plan.keeps = [block, shapes, lists, *constants.values(), *kernels.values()]

    bases: dict[Buffer, int] = {b: start + offset for b, offset in offsets.items()}
    bases |= {b: data.ctypes.data for b, data in constants.items()}
    bases[schedule.flag] = plan.ctypes.data + 8 * runtime.FAILED
    lists[:] = [bases.get(b, 0) + offset * b.dtype.itemsize for b, offset in listed]

    arrays, patches, table = [], [], []
    shape_at, list_at = shapes.ctypes.data, lists.ctypes.data
    for i, x in enumerate(schedule.arrays):
        arrays += [id(np.dtype(x.buffer.dtype.name)), i in overwritten, len(x.shape), shape_at]
        shape_at += 8 * len(x.shape)
    for call in calls:
        table += [kernels[call.kernel].address, list_at, call.kernel.tasks, int(call.cycles)]
        for b, offset in call.arrays:
            patches += [] if b.slot is None else [list_at, b.slot, offset * b.dtype.itemsize]
            list_at += 8
    starts = np.cumsum([runtime.HEADER, len(arrays), len(patches), len(table)])
    plan[runtime.SCRATCH :] = [start + size, spacing // 8, *starts, *arrays, *patches, *table]
    return plan
