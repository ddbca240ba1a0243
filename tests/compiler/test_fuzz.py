"""Compiled code against eager code: on narrower processors too, and between guard pages."""

import ctypes
import mmap
import platform
import random as randomness
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.compiler import steps
from minigrad.compiler.native import (
    body,
    llvm,
    lower_products,
    memory,
    patchwork,
    plan_tiles,
    runtime,
    stretch,
)
from minigrad.transforms.trees import flatten
from tests.compiler.random_programs import random_program, random_update

seeds = st.integers(0, 2**32).map(randomness.Random)
X86 = {
    "avx2": ("haswell", "+avx2,+fma"),
    "sse2": ("x86-64", "+sse2"),
}


@np.errstate(all="ignore")
def assert_faithful(random):
    f, inputs = random_program(random)
    compiled = mg.jit(f, strict=True)
    compiled(*inputs)  # this call is traced, and the next is replayed
    got, due = flatten(compiled(*inputs))[0], flatten(f(*inputs))[0]
    assert compiled.compiled.traces == 1
    for x, y in zip(got, due, strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        scale = np.abs(y[np.isfinite(y)]).max(initial=1)
        single = any(a.dtype == np.float32 for a in inputs)
        np.testing.assert_allclose(x, y, rtol=0, atol=scale * (1e-4 if single else 1e-12))


@settings(max_examples=80)
@given(seeds)
def test_on_this_processor(random):
    assert_faithful(random)


@np.errstate(all="ignore")
def assert_same_updates(random):
    step, inputs = random_update(random)
    compiled, states = mg.jit(step, strict=True), []
    for f in (compiled, step):
        states.append([mg.Tensor(x) for x in inputs])
        for _ in range(3):
            f(*states[-1])
    assert compiled.compiled.traces == 1
    for x, y in zip(*states, strict=True):
        np.testing.assert_array_equal(x.data, y.data, strict=True)


@settings(max_examples=60)
@given(seeds)
def test_updates_in_place(random):
    assert_same_updates(random)


@settings(max_examples=40)
@given(seeds)
def test_without_llvmlite(random):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps, "NATIVE", False)
        assert_faithful(random)


def shrink_thresholds(patch):
    """Have small arrays take the ways that are meant for large ones."""
    patch.setattr(plan_tiles, "CACHE", 256)
    patch.setattr(lower_products, "LONG", 64)
    patch.setattr(patchwork, "LARGE", 2)
    patch.setattr(body, "TASK", 20)


@settings(max_examples=60)
@given(seeds)
def test_as_if_the_arrays_were_large(random):
    with pytest.MonkeyPatch.context() as patch:
        shrink_thresholds(patch)
        assert_faithful(random)


def narrowed(patch, name):
    if platform.machine() not in ("x86_64", "AMD64") or not llvm.host().has(name):
        pytest.skip(f"this processor has no {name}")
    target = llvm.Target(llvm.host().triple, *X86[name])
    patch.setattr(llvm, "host", lambda: target)


@pytest.mark.parametrize("name", X86)
@settings(max_examples=25)
@given(random=seeds)
def test_on_narrower_processors(name, random):
    with pytest.MonkeyPatch.context() as patch:
        narrowed(patch, name)
        assert_faithful(random)


@settings(max_examples=15)
@given(seeds)
@np.errstate(all="ignore")
def test_the_code_compiles_for_aarch64(random):
    arm = llvm.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")
    f, inputs = random_program(random)

    def cross_compile(program, donors, target):
        kernels = {call.kernel for call in schedule(program, donors, arm).calls}
        assert "ret" in llvm.assembly(stretch.module(list(kernels), arm), arm) or not kernels
        return schedule(program, donors, target)

    with pytest.MonkeyPatch.context() as patch:
        schedule = stretch.Schedule
        patch.setattr(stretch, "Schedule", cross_compile)
        mg.jit(f, strict=True)(*inputs)


def test_the_runtime_compiles_for_aarch64():
    arm = llvm.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")
    assert "yield" in llvm.assembly(runtime.source(arm, 4096), arm)


def fenced(sizes, at_end):
    """Memory in which each of the sizes touches an unreadable page, at its start or at its end."""
    page = mmap.PAGESIZE
    edges = np.cumsum([page, *(-(-size // page) * page + page for size in sizes)])
    block = np.frombuffer(mmap.mmap(-1, int(edges[-1])), np.uint8)
    for edge in edges:
        place = ctypes.c_void_p(block.ctypes.data + int(edge) - page)
        assert ctypes.CDLL(None).mprotect(place, page, 0) == 0
    starts = edges[1:] - page - sizes if at_end else edges[:-1]
    return block, [int(start) for start in starts]


def fence_everything(patch, at_end):
    """Put each argument, result and temporary, and the scratch memory, next to a guard page."""
    blocks, bind = [], runtime.Runtime.bind

    def arrange(calls):
        buffers = list(
            {b: 0 for c in calls for b, _ in c.arrays if b.slot is None and b.data is None}
        )
        scratch = max((c.kernel.scratch for c in calls), default=0)
        if runtime.runtime().pool.size > 1 and any(c.kernel.tasks > 1 for c in calls):
            scratch = memory.padded(scratch) * runtime.runtime().pool.size
        block, starts = fenced([*(b.size * b.dtype.itemsize for b in buffers), scratch], at_end)
        blocks.append(block)
        return dict(zip(buffers, starts)), starts[-1]

    def bind_to_fenced_copies(self, plan):
        call = bind(self, plan)

        def guarded(*arrays):
            if not all(type(x) is np.ndarray and x.flags.c_contiguous for x in arrays):
                return call(*arrays)
            block, starts = fenced([x.nbytes for x in arrays], at_end)
            copies = [np.ndarray(x.shape, x.dtype, block, s) for x, s in zip(arrays, starts)]
            for copy, x in zip(copies, arrays):
                copy[...] = x
            code = call(*copies)
            for copy, x in zip(copies, arrays):
                np.copyto(x, copy) if x.flags.writeable else None
            return code

        return guarded

    patch.setattr(memory, "arrange", arrange)
    patch.setattr(memory, "workspace", lambda size: blocks[-1])
    patch.setattr(runtime.Runtime, "bind", bind_to_fenced_copies)


@pytest.mark.skipif(sys.platform == "win32", reason="guard pages need mprotect")
@pytest.mark.parametrize("at_end", [False, True])
@settings(max_examples=30)
@given(random=seeds)
def test_no_kernel_leaves_its_arrays(at_end, random):
    with pytest.MonkeyPatch.context() as patch:
        fence_everything(patch, at_end)
        assert_faithful(random)
