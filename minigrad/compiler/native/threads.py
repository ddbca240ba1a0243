"""Worker threads. They spin for a moment after each kernel, and then sleep on a lock.

The caller publishes a job and works on it too. Each thread starts on its own range of the tasks,
then takes what the others have left, so no kernel waits for a thread that sleeps or has no core.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from minigrad.compiler.native.ir import I64, Code, Int, Pointer, Reg, Variable, type_of
from minigrad.compiler.native.llvm import Target

MOST = 32
SPINS = 10_000  # a few hundred microseconds

# The pool is an array of words, with a cache line for each thing that threads contend for.
JOB, KERNEL, ARRAYS, TASKS, SCRATCH, SPACING, THREADS, NEVER = range(8)  # JOB is odd while open
BUSY = 8
NEXT, ASLEEP, LOCK = 0, 8, 9  # in each thread's own block
BLOCK = 16


def python(code: Code, name: str, result: Any, *args: object) -> Any:
    """Call a function of Python's C API."""
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    call = f"inttoptr (i64 {address} to ptr)({', '.join(map(str, args))})"
    if result is None:
        return code.emit(f"call void {call}")
    return code.new(result, 1, f"call {type_of(result)} {call}")


def _atomic(how: str, place: Pointer, x: Int = None) -> Reg:
    code = place.code
    if x is None:
        return code.new(I64, 1, f"load atomic i64, {place} seq_cst, align 8")
    return code.new(I64, 1, f"atomicrmw {how} {place}, {code.integer(x)} seq_cst")


@contextmanager
def _until_done(code: Code) -> Iterator[Any]:
    """Loop for ever. The function that it yields leaves the loop if its condition holds."""
    top, after = code.label(), code.label()

    def leave_if(condition: Reg) -> None:
        onward = code.label()
        code.lines += (f"br {condition}, label %{after}, label %{onward}", f"{onward}:")

    code.start(top)
    yield leave_if
    code.lines += (f"br label %{top}", f"{after}:")


def _relax(code: Code) -> None:
    code.emit(
        "call void @llvm.aarch64.hint(i32 1)"
        if code.target.is_arm
        else "call void @llvm.x86.sse2.pause()"
    )


def _block(pool: Pointer, thread: Int) -> Pointer:
    return pool.at([thread + 1], [BLOCK])


def _work(pool: Pointer, me: Int) -> None:
    code = pool.code
    tasks, threads = (pool + TASKS).load(), (pool + THREADS).load()
    kernel, arrays = (pool + KERNEL).follow(I64), (pool + ARRAYS).follow(I64)
    scratch = (pool + SCRATCH).follow(I64) + (pool + SPACING).load() * me
    with code.loop(0, threads) as turn:
        owner = (turn + me) % threads
        with _until_done(code) as leave_if:
            task = _atomic("add", _block(pool, owner) + NEXT, 1)
            leave_if(task >= ((owner + 1) * tasks + threads - 1) // threads)
            code.emit(f"call void {kernel.name}({arrays}, {task}, {scratch})")


def share_out(
    pool: Pointer, kernel: Reg, arrays: Reg, tasks: Reg, scratch: Reg, spacing: Reg
) -> None:
    """Emit the caller's side: run all tasks of a kernel, and return when they are done."""
    code, threads = pool.code, (pool + THREADS).load()
    with code.loop(0, threads) as thread:
        (_block(pool, thread) + NEXT).store((thread * tasks + threads - 1) // threads)
    for field, word in zip(
        (KERNEL, ARRAYS, TASKS, SCRATCH, SPACING), (kernel, arrays, tasks, scratch, spacing)
    ):
        (pool + field).store(word)
    _atomic("add", pool + JOB, 1)
    with code.loop(0, threads) as thread:
        block = _block(pool, thread)
        with code.when(_atomic("load", block + ASLEEP) > 0, rarely=True):
            (block + ASLEEP).store(code.integer(0))
            python(code, "PyThread_release_lock", None, (block + LOCK).load())
    _work(pool, 0)

    _atomic("add", pool + JOB, 1)
    waited = Variable(code.integer(0))
    with _until_done(code) as leave_if:
        leave_if(_atomic("load", pool + BUSY).equals(0))
        _relax(code)
        waited.set(waited.get() + 1)
        with code.when(waited.get() > SPINS // 4, rarely=True):  # it may need this very core
            python(
                code, "PyThread_acquire_lock_timed", None, (pool + NEVER).load(), "i64 20", "i32 0"
            )


def worker(target: Target, pool_address: int) -> str:
    code = Code(target)
    pool, me = at(code, pool_address), Reg(code, "%me", I64, 1)
    last, idle = Variable(code.integer(0)), Variable(code.integer(0))
    with _until_done(code):
        job = _atomic("load", pool + JOB)
        with code.when((job & 1).equals(1) & job.differs(last.get())):
            # Once it counts as busy, the caller will wait; but the job may have closed just before.
            _atomic("add", pool + BUSY, 1)
            with code.when(_atomic("load", pool + JOB).equals(job)):
                _work(pool, me)
            _atomic("sub", pool + BUSY, 1)
            last.set(job)
            idle.set(code.integer(0))
        _relax(code)
        idle.set(idle.get() + 1)
        with code.when(idle.get() > SPINS, rarely=True):
            _atomic("xchg", _block(pool, me) + ASLEEP, 1)
            python(code, "PyThread_acquire_lock", None, (_block(pool, me) + LOCK).load(), "i32 1")
            idle.set(code.integer(0))
    code.emit("ret void")
    return code.function("void @worker(i64 %me)")


def at(code: Code, address: Int) -> Pointer:
    return Pointer(code, code.define(f"inttoptr {code.integer(address)} to ptr"), I64)


def count() -> int:
    """The number of threads: one for each core that this process may use, or OMP_NUM_THREADS."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, MOST, int(asked) if asked.isdigit() and int(asked) else cores))


def _held_lock() -> int:
    lock: int = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
    return lock


class Pool:
    def __init__(self) -> None:
        memory = np.zeros((MOST + 2) * BLOCK, np.int64)
        self.words = memory[-memory.ctypes.data % 64 // 8 :]
        self.address = self.words.ctypes.data
        self.size, self.started, self.worker = count(), False, 0
        self.words[THREADS] = 1

    def start(self) -> None:
        if self.started:
            return
        self.started, self.words[NEVER] = True, _held_lock()
        for thread in range(1, self.size):
            self.words[(thread + 1) * BLOCK + LOCK] = _held_lock()
            ctypes.pythonapi.PyThread_start_new_thread(
                ctypes.c_void_p(self.worker), ctypes.c_void_p(thread)
            )
        self.words[THREADS] = self.size

    def after_fork(self) -> None:
        """A child has none of its parent's threads."""
        self.words[:], self.words[THREADS] = 0, 1
        if self.started:
            self.started = False
            self.start()
