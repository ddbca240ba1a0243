"""What users can rely on: values never change, no gradient is dropped, and size is no trap."""

import asyncio
import gc
import math
import threading
import tracemalloc
import weakref
from functools import partial

import numpy as np
import pytest

import minigrad as mg
from minigrad.autodiff import ancestors
from tests.engine.helpers import (
    both_ways,
    by_backward,
    by_grad,
    by_jvp,
    close,
    compiled,
    differences,
    each_mode,
    eager,
)


def leaf(data=(1.0, 2.0)):
    return mg.Tensor(data, requires_grad=True)


# Values never change


def subtract(w):
    w -= 1


def subtract_data(w):
    w.data -= 1


def assign_data(w):
    w.data = w.data - 1


def assign_items(w):
    w[:] = w.data - 1


def subtract_through_views(w):
    with mg.no_grad():
        w[0] -= 1
        w[1:] -= 1


def subtract_through_a_name(w):
    data = w.data
    data -= 1


@both_ways
@pytest.mark.parametrize(
    "change",
    [
        subtract,
        subtract_data,
        assign_data,
        assign_items,
        subtract_through_views,
        subtract_through_a_name,
    ],
)
@pytest.mark.parametrize("size", [2, 100])
def test_an_earlier_graph_keeps_the_old_value(size, change, run):
    def f(x):
        w = leaf(x)
        cost = np.sum(w * w)
        change(w)
        cost.backward()
        w.grad *= 10
        return w.data, w.grad

    x = np.arange(size, dtype=float)
    data, grad = run(f)(x)
    close(data, x - 1)
    close(grad, 20 * x)


@both_ways
@each_mode
@pytest.mark.parametrize("size", [2, 100])
def test_changing_an_array_after_use_changes_no_gradient(size, gradient_of, run):
    def f(x):
        c, index, mask, matrix = (
            np.full(size, 3.0),
            np.array([0]),
            np.arange(size) == 1,
            np.eye(size),
        )
        t = mg.Tensor(c)
        y = np.sum(x * c + c * x + x * t + matrix @ x + np.where(mask, x, 0)) + x[index]
        c[:], index[:], mask[:], matrix[:] = 50, 1, False, 0
        return y

    close(run(gradient_of(f))(np.ones(size)), 10.0 + (np.arange(size) < 2))


def test_data_and_grad_cannot_be_written_behind_the_graphs_back():
    w = leaf()
    np.sum(w).backward()
    for array in w.data, w.grad, w.numpy(), w.data[:1], np.asarray(w.detach()):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5
        with pytest.raises(ValueError, match="read-only"):
            array.fill(0)


def test_a_gradient_shared_by_two_leaves_is_changed_in_one():
    a, b = leaf(), leaf()
    np.sum(a + b).backward()
    a.grad *= 3
    close([a.grad, b.grad], [[3, 3], [1, 1]])


@both_ways
@each_mode
def test_scalars_are_rebound_and_arrays_are_changed(gradient_of, run):
    def f(x):
        first = total = x[0] * 2
        total += x[1]
        row = alias = x * 1
        alias += x
        return first + 10 * total + 100 * row[1]

    close(run(gradient_of(f))(np.ones(2)), [22, 210])


@both_ways
@pytest.mark.parametrize("gradient_of", [by_backward, by_grad])
@pytest.mark.parametrize(
    "number",
    [
        lambda x: x[0].T,
        lambda x: x[0].copy(),
        lambda x: np.copy(x[0]),
        lambda x: x[0, ...],
        lambda x: np.where(True, x[0], 0),
        lambda x: np.zeros_like(x[0]),
        lambda x: x[:1].squeeze(),
    ],
)
def test_a_number_is_a_scalar_or_an_array_as_in_numpy(number, gradient_of, run):
    def f(x):
        x = x * 1
        first = alias = number(x)
        alias += x[1]
        return first * np.sum(x)

    x = np.array([2.0, 3.0])
    close(run(gradient_of(f))(x), differences(f, x), 1e-7)


@both_ways
@each_mode
@pytest.mark.parametrize(
    "make",
    [
        np.copy,
        mg.Tensor,
        lambda x: np.clip(x, None, None),
        lambda x: x.flatten(),
        mg.vmap(lambda x: x),
    ],
)
def test_a_copy_of_a_leaf_is_no_leaf(make, gradient_of, run):
    def f(x):
        y = make(x)
        y[0] = 5
        return y * x

    close(run(gradient_of(f))(np.array([1.0, 2.0])), [5, 4])


def test_naming_or_freezing_a_copy_leaves_the_original_alone():
    w = mg.Tensor([1.0], requires_grad=True, name="w")
    mg.Tensor(w, name="copy")
    np.clip(w, None, None).name = "clipped"
    assert w.name == "w"


@pytest.mark.parametrize("transform", [lambda f: f, mg.vmap])
def test_a_reshape_is_a_view_where_numpys_is(transform):
    def f(x):
        rows, turned = mg.full((2, 2), x), np.zeros_like(mg.ones((2, 2)).T)
        turned += x
        rows.ravel()[0] = turned.ravel()[0] = 7
        return np.stack([rows[0, 0], turned[0, 0]])

    x = np.ones((3, 2) if transform is mg.vmap else 2)
    close(np.asarray(transform(f)(x)), x * [7, 1])


def test_a_leaf_refuses_a_write_that_has_a_gradient():
    w = leaf([[1.0, 2.0]])
    with pytest.raises(RuntimeError, match="no_grad"):
        w += w * 2
    w[0] += 1
    close(w.data, [[2, 3]])


def test_a_view_made_under_no_grad_cannot_cut_the_graph():
    h = leaf() * 1
    with mg.no_grad():
        v = h[:1]
    with pytest.raises(RuntimeError, match="no_grad"):
        v *= 5


# No gradient is dropped in silence

UNKNOWN = np.frompyfunc(math.erf, 1, 1)  # a ufunc that minigrad cannot know
ESCAPES = [float, complex, math.sqrt, np.asarray, np.float64, UNKNOWN, np.from_dlpack]


@pytest.mark.parametrize("escape", ESCAPES)
def test_escapes_raise_only_while_a_gradient_is_at_stake(escape):
    cost = np.sum(leaf())
    with pytest.raises((TypeError, ValueError)):
        escape(cost)
    with mg.no_grad():
        assert escape(cost) == escape(np.array(3.0))
    cost.backward()
    assert escape(cost / 1) == escape(np.array(3.0))


@both_ways
@each_mode
@pytest.mark.parametrize("escape", [lambda x: float(x[0]), np.asarray, np.array, UNKNOWN])
def test_escapes_raise_in_every_mode(escape, gradient_of, run):
    with pytest.raises(TypeError, match="gradient"):
        run(gradient_of(lambda x: x * escape(x)))(np.ones(2))


def test_an_outer_gradient_is_protected_inside_an_inner_one():
    with pytest.raises(TypeError, match="gradient"):
        mg.grad(lambda x: mg.grad(lambda y: y * float(x))(1.0))(2.0)


def test_looking_is_always_allowed():
    cost = np.sum(leaf())
    assert (cost.item(), cost.numpy(), f"{cost:.1f}", bool(cost > 2)) == (3, 3, "3.0", True)


def test_an_unsupported_argument_is_named():
    with pytest.raises(TypeError, match=r"casting.*custom_vjp"):
        np.concatenate([leaf()], casting="no")


@both_ways
@each_mode
def test_adding_into_a_fresh_array_keeps_the_gradient(gradient_of, run):
    def f(x):
        total = np.zeros(2)
        for k in range(3):
            total += k * x
        return total

    close(run(gradient_of(f))(np.ones(2)), [3, 3])


@pytest.mark.parametrize("run", [eager, partial(compiled, replays=False)])
def test_a_running_total_with_no_gradient_stays_an_array(run):
    totals, calls = {"x": np.zeros(2)}, []

    def add(x):
        totals["x"] += mg.asarray(x)
        calls.append(1)

    run(add)(np.ones(2))
    assert type(totals["x"]) is np.ndarray
    close(totals["x"], [len(calls)] * 2)


def test_adding_into_an_array_that_others_can_see_raises():
    w, a = leaf(), np.zeros(2)
    with pytest.raises(TypeError, match=r"a = a \+ t"):
        np.add(a, w, out=a)
    alias = a
    with pytest.raises(TypeError, match=r"a = a \+ t"):
        a += w
    with pytest.raises(TypeError, match=r"a = a \+ t"):
        a[:] += w
    a += w.detach()
    close(alias, [1, 2])


@both_ways
def test_arrays_of_scalars_keep_their_gradient_under_a_transform(run):
    def f(x):
        turn = np.array([[np.cos(x[0]), -np.sin(x[0])], [np.sin(x[0]), np.cos(x[0])]])
        return (turn @ np.array([x[1], 0]))[1] + np.exp(np.array([x[0], x[1]]))[0]

    close(run(by_grad(f))(np.array([0.0, 3.0])), [4, 0])


@pytest.mark.parametrize("gradient_of", [by_grad, by_jvp])
@pytest.mark.parametrize(
    "escape",
    [
        lambda x: np.array([x[0], x[1]], dtype=float),
        lambda x: np.array([x[0], x[1]]).astype(float),
        lambda x: np.array([x[0], x[1]]).astype(complex).real,
        lambda x: np.float64(np.asarray(x[0])),
        lambda x: np.fromiter([x[0], x[1]], float),
        lambda x: np.linalg.det(np.array([[x[0], 1], [1, x[1]]])),
        lambda x: np.interp(0.5, [0, 1], np.array([x[0], x[1]])),
        lambda x: np.array([x[0] * 1j, x[1]]).imag,
        lambda x: (np.array([x[0], x[1]]) * 1j).imag,
        lambda x: np.abs(np.real(np.array([x[0], x[1]]) + np.array([1j, 2j]))),
        lambda x: pytest.importorskip("scipy.special").gammaln(np.array([x[0], x[1]])),
        lambda x: pytest.importorskip("scipy.linalg").expm(np.array([[x[0], 1], [1, x[1]]])),
        lambda x: pytest.importorskip("scipy.stats").norm.logpdf(np.array([x[0], x[1]])),
        lambda x: pytest.importorskip("scipy.integrate").quad(lambda t: t * x[0], 0, 1)[0],
    ],
)
def test_arrays_of_scalars_lose_no_gradient_in_silence(escape, gradient_of):
    x = np.array([0.7, 1.3])
    assert differences(escape, x).any()  # in plain NumPy it runs, and has a gradient to lose
    with pytest.raises((TypeError, ValueError)):
        gradient_of(escape)(x)


@both_ways
@each_mode
@pytest.mark.parametrize("product", [lambda x, w: w @ x, mg.nn.linear])
def test_a_zero_weight_masks_out_an_infinite_partial(product, gradient_of, run):
    w = np.array([[0.0, 2.0], [0.0, 3.0]])
    close(run(gradient_of(lambda x: product(np.sqrt(x), w)))(np.array([0.0, 4.0])), [0, 1.25])


def test_compiled_forward_mode_notices_an_infinite_tangent_that_comes_later():
    w = np.array([[0.0, 2.0], [0.0, 3.0]])
    rate = mg.jit(lambda x: mg.jvp(lambda x: w @ np.sqrt(x), (x,), (np.ones(2),))[1])
    for first in 1.0, 1.0, 0.0:
        close(rate(np.array([first, 4.0])), [0.5, 0.75])


def test_a_transform_keeps_no_large_linear_results():
    def diffuse(u):
        for _ in range(50):
            u = u + 0.1 * (np.roll(u, 1) - u)
        return np.sum(u * u)

    u = np.ones(100_000)
    tracemalloc.start()
    gradient = mg.grad(diffuse)(u)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    close(gradient, 2 * u)
    assert peak < 12 * u.nbytes


def test_a_step_that_freezes_and_thaws_compiles():
    w, v = leaf(), leaf()

    def step():
        w.grad = v.grad = None
        w.requires_grad = False
        np.sum(w * v).backward()
        w.requires_grad = True
        return v.grad

    close(compiled(step)(), [1, 2])
    assert w.grad is None


def test_a_frozen_leaf_keeps_its_gradient_until_that_is_cleared():
    w = leaf()
    np.sum(w * w).backward()
    w.requires_grad = False
    assert w.grad is None
    w.requires_grad = True
    close(w.grad, [2, 4])
    w.requires_grad = False
    w.grad = None
    w.requires_grad = True
    assert w.grad is None


def test_asking_for_a_gradient_does_not_cut_the_graph():
    x = leaf()
    y = mg.Tensor([x[0], x[1]], requires_grad=True)
    np.sum(3 * y).backward()
    close([x.grad, y.grad], [[3, 3], [3, 3]])
    assert mg.Tensor(x.detach(), requires_grad=True).is_parameter


def test_a_tensor_that_outlives_its_transform_is_a_constant():
    kept = []
    mg.grad(lambda x: kept.append(x * 2) or x)(3.0)
    assert float(kept[0]) == 6
    assert mg.grad(lambda y: y * kept[0])(1.0) == 6


def test_floats_are_not_rounded_into_an_integer_tensor():
    with pytest.raises(TypeError, match="round"):
        mg.arange(3)[0] = leaf()[0]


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
