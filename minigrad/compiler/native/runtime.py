"""The one native function that Python calls: it checks the arrays, and runs a table of kernels.

It is a built-in function in Python's eyes, and reads the arrays' own headers. Through ctypes, a
call would cost more than a small program does.

A plan is an array of words: the header below, and the three lists that it points to.

    arrays   for each argument: its dtype, whether it is overwritten, its ndim, its shape's address
    patches  for each place that needs an argument's address: the place, the argument, an offset
    calls    for each kernel: its address, the address of its list of arrays, its tasks, its cycles
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from minigrad.compiler.native import threads
from minigrad.compiler.native.ir import BOOL, I32, I64, Code, Pointer, Reg
from minigrad.compiler.native.llvm import Library, Target, host
from minigrad.compiler.program import LINE

FAILED, THRESHOLD, CALLS_LEFT, SCRATCH, SPACING, ARRAYS, PATCHES, CALLS, END = range(9)
HEADER = 9
REVIEW = -2

# The words of an ndarray object, counted from its type, and the bits of its flags.
_TYPE = object.__basicsize__ // 8 - 1
_DATA, _NDIM, _SHAPE, _, _BASE, _DTYPE, _FLAGS = range(_TYPE + 1, _TYPE + 8)
_CONTIGUOUS, _OWNS, _ALIGNED, _WRITEABLE = 0x1, 0x4, 0x100, 0x400
_FASTCALL = 0x80


def _give_up_if(condition: Reg, number: Reg | int) -> None:
    code = condition.code
    with code.when(condition, rarely=True):
        _return(code, number)
        code.emit(f"{code.label()}:")


def _return(code: Code, number: Reg | int) -> None:
    code.emit(f"ret {threads.python(code, 'PyLong_FromSsize_t', I64, code.integer(number))}")


def _has(x: Pointer, flags: int) -> Reg:
    return ((x + _FLAGS).of(I32).load() & flags).equals(flags)


def _check(x: Pointer, wanted: Pointer, number: Reg) -> None:
    code = x.code
    _give_up_if((x + _TYPE).load().differs(id(np.ndarray)), number)
    ndim = (x + _NDIM).of(I32).load().astype(I64)
    alike = (x + _DTYPE).load().equals(wanted.load()) & ndim.equals((wanted + 2).load())
    _give_up_if(~(alike & _has(x, _CONTIGUOUS | _ALIGNED)), number)
    with code.when(ndim > 0), code.loop(0, ndim) as k:
        length, due = (
            ((y + word).follow(I64) + k).load() for y, word in ((x, _SHAPE), (wanted, 3))
        )
        _give_up_if(length.differs(due), number)

    with code.when((wanted + 1).load().astype(BOOL)):
        # Only its tensor and this call refer to it, and only it refers to its memory.
        _give_up_if(x.of(I32).load().differs(2) | ~_has(x, _WRITEABLE), number)
        # An array that is off the cache's lines is copied once, for speed ever after.
        _give_up_if(((x + _DATA).load() % LINE).differs(0), number)
        with code.when(~_has(x, _OWNS)):
            _give_up_if((x + _BASE).load().equals(0), number)
            base = (x + _BASE).follow(I64)
            _give_up_if((base + _TYPE).load().differs(id(np.ndarray)), number)
            _give_up_if(base.of(I32).load().differs(1) | ~_has(base, _OWNS), number)


def _entry(target: Target, pool_address: int) -> str:
    code = Code(target)
    plan, args = (Pointer(code, "%plan", I64) + _DATA).follow(I64), Pointer(code, "%args", I64)
    arrays, patches, calls, end = ((plan + word).load() for word in (ARRAYS, PATCHES, CALLS, END))
    scratch, count = (plan + SCRATCH).load(), Reg(code, "%count", I64, 1)

    with code.when(count > 0), code.loop(0, count) as i:
        _check((args + i).follow(I64), plan + (arrays + 4 * i), i + 1)
    with code.when(patches < calls), code.loop(patches, calls, 3) as p:
        data = ((args + (plan + p + 1).load()).follow(I64) + _DATA).load()
        (plan + p).follow(I64).store(data + (plan + p + 2).load())

    _give_up_if((left := (plan + CALLS_LEFT).load()).equals(0), REVIEW)
    (plan + CALLS_LEFT).store(left - 1)
    (plan + FAILED).store(code.integer(0))
    with code.when(calls < end), code.loop(calls, end, 4) as c:
        kernel, listed, tasks, cycles = ((plan + c + k).load() for k in range(4))
        is_shared = (tasks > 1) & (cycles >= (plan + THRESHOLD).load())
        with code.when(~is_shared), code.loop(0, tasks) as task:
            function, *places = (threads.at(code, word) for word in (kernel, listed, scratch))
            code.emit(f"call void {function.name}({places[0]}, {task}, {places[1]})")
        with code.when(is_shared):
            pool = threads.at(code, pool_address)
            threads.share_out(pool, kernel, listed, tasks, scratch, (plan + SPACING).load())
        _give_up_if((plan + FAILED).load().astype(BOOL), -1)
    _return(code, 0)
    return code.function("i64 @enter(ptr %plan, ptr %args, i64 %count)")


def source(target: Target, pool_address: int) -> str:
    return f"{_entry(target, pool_address)}\n{threads.worker(target, pool_address)}"


class Runtime:
    def __init__(self) -> None:
        self.pool = threads.Pool()
        self.library = Library(source(host(), self.pool.address), host())
        self.pool.worker = self.library.address("worker")
        self.name = ctypes.create_string_buffer(b"native")
        words = ctypes.addressof(self.name), self.library.address("enter"), _FASTCALL, 0
        self.method = (ctypes.c_size_t * 4)(*words)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.pool.after_fork)
        # Workers may still be spinning in this code while the interpreter shuts down.
        self.library.keep_for_ever()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def bind(self, plan: np.ndarray[Any, Any]) -> Callable[..., int]:
        """A function of the arrays. It returns 0 when done, -1 if a check fails, `REVIEW` if it
        has not run because the pacer is due, or the number (from 1) of an array that is unfit.
        """
        new = ctypes.PYFUNCTYPE(
            ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        return new(("PyCFunction_NewEx", ctypes.pythonapi))(self.method, plan, None)  # type: ignore[no-any-return]


runtime = cache(Runtime)
