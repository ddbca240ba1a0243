"""What users can rely on: shapes and types, graphs of any size, and modes of their own."""

import asyncio
import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad.autodiff import ancestors
from tests.engine.helpers import (
    both_ways,
    by_backward,
    close,
    differences,
    each_mode,
    leaf,
)

# Shapes and types


def test_integers_have_no_gradient():
    for ask in lambda: leaf([1, 2]), lambda: mg.grad(abs)(3), lambda: mg.jvp(abs, (3,), (1,)):
        with pytest.raises(TypeError, match=r"int64 has no gradient"):
            ask()


def test_backward_needs_a_number_or_a_gradient():
    w = leaf()
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        (w * 2).backward()
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        (w * 2).backward(np.ones(3))
    (w * 2).backward([1, 10])
    close(w.grad, [2, 20])


@both_ways
@each_mode
def test_complex_steps_on_the_way_to_a_real_cost(gradient_of, run):
    def f(x):
        z = x[0] + 1j * x[1:]
        return abs(z[0]) + np.sign(z[0]).imag + np.var(z) + (z.conj() * np.exp(z)).real

    x = np.array([0.3, -0.7, 1.1])
    close(run(gradient_of(f))(x), differences(lambda x: np.sum(f(x)), x), 1e-7)


def test_descent_descends_for_complex_numbers():
    z = leaf([3 + 4j])
    np.sum(abs(z) ** 2).backward()
    close(z.grad, [6 + 8j])


# Size is no trap


def test_a_long_chain_differentiates_and_is_freed_without_the_collector():
    gc.disable()
    try:
        y = x = leaf(1.0)
        for _ in range(1_000_000):
            y = y + 1.0
        y.backward()
        assert x.grad == 1
        first = weakref.ref(x)
        del x, y
        assert first() is None
        assert gc.collect() < 100_000
    finally:
        gc.enable()


def test_backward_releases_the_arrays_and_cannot_run_twice():
    w = leaf(np.ones(1000))
    hidden = np.tanh(w * 2)
    array, cost = weakref.ref(hidden.value), np.sum(hidden**2)
    del hidden
    assert array() is not None
    cost.backward()
    assert array() is None
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        cost.backward()


def test_large_intermediate_gradients_are_kept_on_request():
    w = leaf(np.ones(1000))
    kept, dropped = w * 2, w * 3
    kept.retain_grad()
    np.sum(kept * dropped).backward()
    close(kept.grad, np.full(1000, 3))
    with pytest.raises(RuntimeError, match="retain_grad"):
        dropped.grad  # noqa: B018


def fill_rows(x, n, mark):
    rows = mg.zeros((n, 500))
    rows[0] = x
    for i in range(1, 20):
        mark(i)
        rows[i] = rows[i - 1] * 1.0
        rows[i] += x
        rows[i][0] = rows[i, 1]
    return rows


def test_filling_an_array_never_copies_it():
    def mark(i):
        if i == 3:
            tracemalloc.start()

    x = leaf(np.ones(500))
    try:
        rows = fill_rows(x, 2000, mark)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows.nbytes / 4
    np.sum(rows[19]).backward()
    close(x.grad[:3], [0, 40, 20])


def test_the_backward_pass_of_a_loop_makes_one_large_gradient(monkeypatch):
    made, scratch = [], mg.ops.indexing.Scratch.__init__

    def counted(self, gradient, like):
        made.append(like.size)
        scratch(self, gradient, like)

    monkeypatch.setattr(mg.ops.indexing.Scratch, "__init__", counted)
    by_backward(lambda x: fill_rows(x, 100, id))(np.ones(500))
    by_backward(lambda x: sum(x[i] * x[i - 1] for i in range(100)))(np.ones(50_000))
    assert made.count(50_000) == 2


def test_a_shared_subexpression_is_visited_once():
    y = x = leaf(1.0)
    for _ in range(200):
        y = y + y
    assert len(list(ancestors(y.node))) == 201
    y.backward()
    assert x.grad == 2.0**200


# Threads and tasks


def test_threads_do_not_share_no_grad():
    w, seen = leaf(), []
    with mg.no_grad():
        thread = threading.Thread(target=lambda: seen.append((w * 2).requires_grad))
        thread.start()
        thread.join()
        assert not (w * 2).requires_grad
    assert seen == [True]


def test_tasks_do_not_share_no_grad():
    w = leaf()

    async def paused():
        with mg.no_grad():
            await asyncio.sleep(0)
            return (w * 2).requires_grad

    async def recording():
        return (w * 2).requires_grad

    async def both():
        return await asyncio.gather(paused(), recording())

    assert asyncio.run(both()) == [False, True]


@both_ways
def test_grad_works_under_no_grad_and_no_grad_under_grad(run):
    def f(x):
        with mg.no_grad():
            frozen = x * x
            slope = mg.grad(lambda y: y * y)(x)
        return frozen * x + slope

    assert run(mg.grad(f))(np.array(3.0)) == 9
