"""vjp, jvp, jacobian, hessian and hvp: against finite differences, and with each other."""

from collections import namedtuple

import numpy as np
import pytest

import minigrad as mg
from tests.engine.helpers import both_ways, close, differences

rng = np.random.default_rng(0)
W, X, V = rng.normal(size=(4, 3)), rng.normal(size=3), rng.normal(size=3)


def filled(x):
    y = np.zeros_like(x, shape=(2, 3))
    y[0], y[1, 1:] = np.sin(x), x[:2] * x[1:]
    y[0, [0, 0]] = x[1:] ** 2
    y[1, 0] = 4
    return y


# One for each family of primitives, with more rows than columns or fewer.
FUNCTIONS = {
    "elementwise": lambda x: np.exp(x)[:, None] / (2 + np.sin(x)) ** x,
    "linear": lambda x: np.concatenate([np.cumsum(x), [1, 2], x[[2, 2]]]) ** 2,
    "product": lambda x: (W * x) @ x,
    "general": lambda x: np.max(W * x, 1) * np.prod(x) + np.cumprod(x)[1],
    "transparent": lambda x: mg.softmax(W * x)[:2, 0] + mg.logsumexp(x) * mg.log_softmax(x)[1:],
    "assignment": filled,
    "number": lambda x: np.std(x) * x[0],
    "constant": lambda x: np.ones(5),
}
each_function = pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)


@both_ways
@each_function
def test_first_derivatives(f, run):
    expected = differences(f, X)
    u = np.ones(np.shape(f(X)))
    close(run(mg.jacobian(f))(X), expected, 1e-7)
    close(run(lambda x, v: mg.jvp(f, (x,), (v,))[1])(X, V), expected @ V, 1e-7)
    close(run(lambda x: mg.vjp(f, x)[1](u)[0])(X), np.tensordot(u, expected, u.ndim), 1e-7)


@both_ways
@each_function
def test_second_derivatives_in_every_order_of_modes(f, run):
    def cost(x):
        return np.sum(np.sin(f(x)))

    def along(f):
        return lambda x: mg.jvp(f, (x,), (V,))[1]

    expected = differences(mg.grad(cost), X)
    close(run(mg.hessian(cost))(X), expected, 1e-6)
    close(run(mg.jacobian(mg.grad(cost)))(X), expected, 1e-6)
    close(run(lambda x: mg.hvp(cost, x, V))(X), expected @ V, 1e-6)
    close(run(mg.grad(along(cost)))(X), expected @ V, 1e-6)
    close(run(along(along(cost)))(X), V @ expected @ V, 1e-6)


@each_function
def test_third_derivatives(f):
    close(mg.jacobian(mg.hessian(f))(X), differences(mg.hessian(f), X), 1e-5)


@both_ways
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: mg.grad(lambda x: np.sum(f(x))),
        lambda f: lambda x: mg.jvp(f, (x,), (V,))[1],
        lambda f: lambda x: mg.vmap(f)(np.stack([x, V])),
        mg.jacobian,
        mg.hessian,
        mg.checkpoint,
    ],
)
def test_backward_reaches_parameters_that_a_transformed_function_closes_over(transform, run):
    def cost(w):
        return np.sum(transform(lambda x: np.tanh(w @ x))(X) ** 2)

    def step(w):
        w = mg.Tensor(w, requires_grad=True)
        cost(w).backward()
        return w.grad

    close(run(step)(W), differences(cost, W), 1e-6)


def test_hessian_of_a_vector_in_a_matrix():
    def f(w):
        return np.sin(w.T @ w @ X)[:2]

    close(mg.hessian(f)(W), differences(mg.jacobian(f), W), 1e-6)


def test_nested_tangents_are_not_confused():
    def inner(x):
        return x * mg.jvp(lambda y: x + y, (1.0,), (1.0,))[1]

    assert mg.jvp(inner, (1.0,), (1.0,))[1] == 1


@both_ways
def test_containers_and_aux(run):
    Pair = namedtuple("Pair", "a b")

    def f(p, scale):
        return {"y": scale * p["x"].a * p["x"].b[0]}, {"twice": 2 * p["x"].a}

    p = {"x": Pair(X, [np.array(2.0)]), "unused": None}
    (by_p, by_scale), aux = (lambda out: (out[0]["y"], out[1]))(
        run(mg.jacobian(f, (0, 1), True))(p, 3.0)
    )
    close(by_p["x"].a, 6 * np.eye(3))
    close(by_p["x"].b[0], 3 * X)
    close(by_scale, 2 * X)
    assert by_p["unused"] is None
    assert type(aux["twice"]) is np.ndarray
    close(aux["twice"], 2 * X)


def test_hessian_of_several_arguments_with_aux():
    ((xx, xy), (yx, yy)), aux = mg.hessian(lambda x, y: (x @ x * y, x * y), (0, 1), True)(X, 2.0)
    for block, expected in (xx, 4 * np.eye(3)), (xy, 2 * X), (yx, 2 * X), (yy, 0), (aux, 2 * X):
        assert isinstance(block, np.ndarray | np.generic)
        close(block, expected)
    along_x, along_y = mg.hvp(lambda x, y: x @ x * y, (X, 2.0), (V, 0.0))
    close([*along_x, along_y], [*(4 * V), 2 * X @ V])


def test_dicts_are_matched_by_key_and_not_by_order():
    def f(p):
        return {"a": p["a"], "b": 10 * p["b"]}

    point, swapped = {"a": 1.0, "b": 1.0}, {"b": 1.0, "a": 0.0}
    assert mg.jvp(f, (point,), (swapped,))[1] == {"a": 0, "b": 10}
    assert mg.vjp(f, point)[1](swapped) == ({"a": 0, "b": 10},)
    with pytest.raises(ValueError, match="a dict of"):
        mg.jvp(f, (point,), ({"a": 1.0},))


@pytest.mark.parametrize("transform", [mg.grad, mg.jacobian, mg.hessian, mg.vmap])
def test_results_are_of_the_kind_that_went_in(transform):
    f, x = transform(lambda x: np.sum(x**3)), X.copy()
    assert type(f(x)) is np.ndarray
    assert f(x).flags.writeable
    assert type(f(mg.Tensor(x))) is mg.Tensor


def test_a_function_may_overwrite_its_argument():
    def f(x):
        x[0] = x[1] ** 2
        return x

    x = np.array([1.0, 3.0])
    close(mg.jacobian(f)(x), [[0, 6], [0, 1]])
    close(x, [1, 3])


def test_complex_jacobians():
    close(mg.jacobian(lambda x: np.exp(1j * x))(X), np.diag(1j * np.exp(1j * X)))
    close(mg.jvp(lambda z: z.conj() * z, (1 + 2j,), (1j,))[1], 4)
    with pytest.raises(TypeError, match="real and imaginary"):
        mg.jacobian(np.exp)(1j)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.grad(np.sin)(X), "one real number"),
        (lambda: mg.grad(np.sum, has_aux=True)(X), "a pair"),
        (lambda: mg.grad(np.sum, 1)(X), "argnums=1"),
        (lambda: mg.jvp(np.sin, X, V), r"jvp\(f, \(x,\), \(v,\)\)"),
        (lambda: mg.jvp(np.sin, (X,), (1.0,)), r"tangent has shape \(\)"),
        (lambda: mg.vjp(np.sin, X)[1](W), r"cotangent has shape \(4, 3\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
