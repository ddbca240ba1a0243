"""Threads, processes and memory. What could hang or crash runs in a process of its own."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad.compiler.native import llvm
from tests.compiler.helpers import X, Y, training

PRELUDE = """
import hashlib, os, time
import numpy as np
import minigrad as mg
from minigrad.compiler.native.runtime import runtime

x = np.random.default_rng(0).normal(size=(600, 300)).astype(np.float32)
f = mg.jit(lambda x: np.tanh(x.T @ x).sum(0) + np.exp(x).sum(), strict=True)
due = f(x)
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's view of the threads")
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()


def command(code, before=""):
    return [sys.executable, "-c", before + PRELUDE + textwrap.dedent(code)]


def run(code, before="", threads=""):
    environment = os.environ | {"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        command(code, before), env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@linux
def test_the_thread_count_follows_the_environment_and_changes_no_bit():
    code = "print(len(os.listdir('/proc/self/task')), hashlib.sha1(f(x)).hexdigest())"
    pinned = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    counts, results = zip(run(code, threads="1"), run(code, pinned), run(code, threads="2"))
    assert counts == ("1", "1", str(min(2, CORES)))
    assert len(set(results)) == 1


@linux
def test_idle_workers_sleep():
    code = """
    def states():
        others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
        return {open(f"/proc/self/task/{k}/stat").read().split()[2] for k in others}

    while states() - {"S"}:
        time.sleep(0.01)
    print(all(np.array_equal(f(x), due) for _ in range(50)))
    """
    assert run(code) == ["True"]


@linux
def test_a_forked_child_has_workers_of_its_own():
    code = """
    if (child := os.fork()) == 0:
        is_right = all(np.array_equal(f(x), due) for _ in range(50))
        os._exit(0 if is_right and len(os.listdir("/proc/self/task")) == runtime().pool.size else 1)
    print(os.waitpid(child, 0)[1], np.array_equal(f(x), due))
    """
    assert run(code) == ["0", "True"]


@linux
def test_ctrl_c_gets_through():
    code = """
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(flush=True)
    while True:
        f(x)
    """
    with subprocess.Popen(command(code), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]


def test_code_is_freed_with_its_function(monkeypatch):
    mg.jit(np.sin)(X)  # the runtime's own code stays
    libraries, make = weakref.WeakSet(), llvm.Library
    monkeypatch.setattr(llvm, "Library", lambda *args: libraries.add(new := make(*args)) or new)
    step = mg.jit(training()[2])
    step(X[:5], Y[:5])
    step.cycle = step
    assert len(libraries) == 1
    del step
    gc.collect()
    assert not libraries


def test_unpickled_arrays_can_be_updated_in_place():
    w = pickle.loads(pickle.dumps(mg.Tensor(np.zeros(3))))
    step = mg.jit(lambda: w.assign(w.data + 1), strict=True)
    for _ in range(3):
        step()
    assert w.tolist() == [3, 3, 3]


@pytest.mark.parametrize("shape", [(), (40,)])
def test_a_longer_loop_needs_no_more_code(shape):
    def kernels(steps):
        def simulate(x):
            for k in range(steps):
                x = x + 0.01 * np.sin(x + k)
            return x.sum()

        f, x = mg.jit(mg.grad(simulate), strict=True), np.ones(shape)
        np.testing.assert_allclose(f(x), mg.grad(simulate)(x))
        return len({line.split(":")[0] for line in f.compiled.replays[0].kernels})

    assert kernels(600) <= kernels(200) + 3


def test_a_program_can_be_printed():
    step = mg.jit(training()[2])
    step(X, Y)
    text = str(step.compiled)
    assert "float32[6, 5] = tanh(" in text and "product" in text and "loops" in text


def test_a_chain_of_matrices_and_vectors_reads_each_matrix_in_its_order():
    rng = np.random.default_rng(0)
    a, b, x = rng.normal(size=(70, 90)), rng.normal(size=(90, 70)), rng.normal(size=70)
    f = mg.jit(lambda a, b, x: a @ np.tanh(b @ x))
    np.testing.assert_allclose(f(a, b, x), a @ np.tanh(b @ x))
    assert len(f.compiled.replays[0].kernels) == 2
