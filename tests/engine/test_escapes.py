"""No gradient is dropped in silence."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest

import minigrad as mg
from tests.engine.helpers import (
    both_ways,
    by_grad,
    by_jvp,
    close,
    compiled,
    differences,
    each_mode,
    eager,
    leaf,
)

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
