"""`jit` with `backward()`, the transforms, threads and the collector."""

import functools
import gc
import threading
import weakref

import numpy as np
import pytest

import minigrad as mg
from tests.compiler.helpers import X, Y, faithful, replayed, training

pytestmark = faithful


def test_backward_through_a_compiled_function():
    (net, _, _), (twin, _, _) = training(), training()
    forward = mg.jit(net)
    for x in (X, 2 * X, 3 * X):
        x = x.copy()
        cost = forward(x).sum() ** 2
        (twin(x).sum() ** 2).backward()
        x[:] = 0
        cost.backward()
    assert forward.compiled.traces == 1
    for p, q in zip(net.parameters(), twin.parameters()):
        np.testing.assert_allclose(p.grad, q.grad, rtol=1e-4)


def test_a_returned_cost_is_spent():
    cost = replayed(mg.jit(training()[2]), X, Y)
    assert float(cost) > 0
    with pytest.raises(RuntimeError, match="already"):
        cost.backward()


def test_nesting_with_transforms():
    cube = mg.jit(lambda x: x**3)
    assert replayed(cube, np.array(2.0)) == 8
    assert mg.grad(mg.grad(cube))(2.0) == 12
    assert replayed(mg.jit(mg.grad(cube)), np.array(2.0)) == 12
    assert mg.vmap(cube)(np.arange(3.0)).tolist() == [0, 1, 8]
    assert [mg.grad(lambda a: mg.jit(lambda x: a * x)(np.array(5.0)))(1.0) for _ in range(3)] == [
        5
    ] * 3


@pytest.mark.parametrize(
    "transform",
    [
        mg.grad,
        mg.value_and_grad,
        mg.jacobian,
        mg.hessian,
        lambda f: mg.grad(f, argnums=1),
        lambda f: mg.vmap(mg.grad(f), [0, None]),
    ],
)
def test_a_transform_of_a_compiled_function_is_compiled_once(transform):
    settings = {"power": 2}

    def f(x, y):
        return np.sum(np.sin(x * y) ** settings["power"])

    compiled, x = mg.jit(f), np.arange(3.0)
    for settings["power"], y in [(2, x + 1), (2, x + 2), (3, x + 1), (3, x + 2)]:
        got, due = transform(compiled)(x, y), transform(f)(x, y)
        np.testing.assert_allclose(np.hstack(got), np.hstack(due), rtol=1e-12)
    assert transform(compiled).compiled.traces == 2


def test_transforms_with_other_options_stay_apart():
    f, axes, x = mg.jit(lambda x, y: np.sum(x * y**2)), [0, None], np.arange(4.0).reshape(2, 2)
    assert [mg.grad(f, k)(2.0, 3.0) for k in (0, 1, 0)] == [9, 12, 9]
    mg.vmap(f, axes)
    axes[0] = 1
    assert mg.vmap(f, axes)(x, 1.0).tolist() == [2, 4]
    assert mg.vmap(f, [0, None])(x, 1.0).tolist() == [1, 5]


def test_a_wrapper_or_a_method_is_not_taken_for_the_compiled_function():
    class Model:
        scale = 5.0

        @mg.jit
        def cost(self, x):
            return self.scale * x**2

    square = mg.jit(lambda x: x**2)
    doubled = functools.wraps(square)(lambda x: 2 * square(x))
    assert mg.grad(doubled)(3.0) == 12
    assert mg.grad(Model().cost)(3.0) == 30


def test_a_compiled_function_is_transformed_inside_another():
    settings = {"power": 2}
    f = mg.jit(lambda x: x ** settings["power"])
    newton = mg.jit(lambda x: x - f(x) / mg.grad(f)(x))
    assert replayed(newton, np.array(6.0)) == 3
    settings["power"] = 3
    assert replayed(newton, np.array(6.0)) == 4


@pytest.mark.parametrize("wrap", [mg.jit, mg.vmap])
def test_an_attribute_of_a_wrapped_function_is_guarded(wrap):
    inner = wrap(lambda x: x * inner.scale)
    outer = mg.jit(lambda x: inner(x))
    for inner.scale in 1.0, 2.0:
        assert replayed(outer, np.ones(1)) == inner(np.ones(1)) == inner.scale


@pytest.mark.filterwarnings("ignore::minigrad.compiler.JitWarning")
@pytest.mark.parametrize("transform", [mg.grad, mg.jacobian, mg.hessian, mg.value_and_grad])
@pytest.mark.parametrize("f", [lambda x: x**3, lambda x: x**2 if x > 0 else -(x**3)])
def test_python_floats_enter_a_transform_as_they_do_uncompiled(f, transform):
    compiled = mg.jit(transform(f))
    for x in 1.0, 2.0, -3.0, 4.0:
        assert repr(compiled(x)) == repr(transform(f)(x))


def test_a_view_is_returned_as_its_base_has_become():
    @mg.jit
    def leapfrog(state):
        state = state.copy()
        q, p = state[:1], state[1:]
        p -= q / 2
        q += p
        return q, p

    assert np.hstack(replayed(leapfrog, np.ones(2))).tolist() == [1.5, 0.5]


def test_asarray_gives_the_array_itself():
    def f(x):
        y = x * 1
        alias = np.asarray(y)
        y *= 2
        alias += 1
        return alias

    with pytest.warns(UserWarning, match="converting to a NumPy array"):
        assert mg.jit(f)(np.ones(1)) == 3


def test_two_threads_at_once():
    f, wrong = mg.jit(lambda x: np.tanh(x @ x).sum(0)), []

    def work(seed):
        x = np.random.default_rng(seed).normal(size=(90, 90))
        due = np.tanh(x @ x).sum(0)
        wrong.extend(not np.allclose(f(x), due) for _ in range(100))

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [False] * 300 and gc.isenabled()


def test_a_function_is_freed_with_all_that_it_holds():
    net, opt, step = training()
    step = mg.jit(step)
    replayed(step, X, Y)
    alive = weakref.ref(net)
    del net, opt, step
    gc.collect()
    assert alive() is None
