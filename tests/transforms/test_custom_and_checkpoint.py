"""The transforms that change how a gradient is found: custom_vjp and checkpoint."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

import minigrad as mg
from minigrad import nn
from tests.engine.helpers import both_ways, by_backward, close, differences, each_mode

X = np.array([0.3, -1.2, 2.0])


def opaque_cube(x):
    assert type(x) in (np.ndarray, np.float64)
    return x**3


cube = mg.custom_vjp(opaque_cube, lambda g, out, x: 3 * g * x**2)


@both_ways
@each_mode
def test_a_custom_rule_serves_every_mode(gradient_of, run):
    close(run(gradient_of(cube))(X), 3 * X**2)
    close(run(gradient_of(mg.vmap(cube)))(X), 3 * X**2)
    close(run(gradient_of(mg.vmap(mg.grad(cube))))(X), 6 * X)


@both_ways
@each_mode
def test_a_custom_rule_replaces_the_true_one(gradient_of, run):
    clipped = mg.custom_vjp(np.floor, lambda g, out, x: (g * (abs(x) < 1),))
    close(run(gradient_of(clipped))(X), [1, 0, 0])


@both_ways
@each_mode
def test_containers_and_options(gradient_of, run):
    def forward(p, name, power=1):
        return {"y": p["a"] * p["b"] ** power, "count": np.array(len(name))}

    def backward(g, out, p, name, power=1):
        return {"b": g["y"] * out["y"] * power / p["b"], "a": g["y"] * p["b"] ** power}, None

    def f(x):
        out = mg.custom_vjp(forward, backward)({"a": x[0], "b": x}, "ab", power=2)
        assert out["count"].dtype.kind == "i"
        return out["y"] * out["count"]

    close(run(gradient_of(f))(X), differences(lambda x: 2 * x[0] * x @ x, X), 1e-7)


def test_a_jacobian_through_a_rule_that_takes_only_plain_arrays():
    band = np.array([[0, 1.0, 1], [4, 4, 4]])
    solve = mg.custom_vjp(
        lambda b: scipy.linalg.solveh_banded(band, b),
        lambda g, x, b: scipy.linalg.solveh_banded(band, g),
    )
    for f in solve, lambda b: solve(b)[:, None] * b:
        close(mg.jacobian(f)(X), differences(f, X), 1e-7)


def test_a_custom_function_may_overwrite_what_it_is_given():
    def forward(x):
        x *= 2
        return x

    def backward(g, out, x):
        g *= 2
        return g

    close(by_backward(lambda x: x * x + mg.custom_vjp(forward, backward)(x))(X), 2 * X + 2)


def test_a_complex_rule_follows_the_convention_of_grad():
    square = mg.custom_vjp(np.square, lambda g, out, z: g * np.conj(2 * z))
    close(*(mg.grad(lambda z, f=f: abs(f(z) + 1))(1 + 2j) for f in (square, np.square)))


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda g, out, a, b: g, "one item for each argument"),
        (lambda g, out, a, b: None, "returned nothing"),
        (lambda g, out, a, b: (g[:2], g), r"shape \(2,\) for an argument of shape \(3,\)"),
    ],
)
def test_a_malformed_gradient_is_named(backward, message):
    with pytest.raises((TypeError, ValueError), match=message):
        by_backward(lambda x: mg.custom_vjp(np.add, backward)(x, x))(X)


def test_a_custom_function_cannot_hide_a_parameter():
    w = mg.Tensor(2.0, requires_grad=True)
    with pytest.raises(TypeError, match="not among its positional arguments"):
        by_backward(mg.custom_vjp(lambda x: x * w, lambda g, out, x: g))(X)


def block(x):
    y = np.tanh(x * x[0])
    y[1] = y[0] * x[2]
    return {"y": y * np.sum(y), "x": x, "tag": "block"}


@both_ways
@each_mode
def test_a_checkpoint_changes_no_derivative(gradient_of, run):
    def twice(block):
        return lambda x: block(block(x)["y"])["y"] * block(x)["x"]

    f, expected = twice(mg.checkpoint(block)), by_backward(twice(block))(X)
    close(run(gradient_of(f))(X), expected)
    close(run(gradient_of(mg.checkpoint(f)))(X), expected)
    close(run(gradient_of(mg.vmap(f)))(X[None]), expected[None])
    close(run(gradient_of(mg.jacobian(f)))(X), mg.hessian(twice(block))(X).sum((0, 1)))


def test_a_checkpoint_keeps_draws_and_old_values():
    w, draws = mg.Tensor(np.full(100, 2.0), requires_grad=True), []

    def noisy():
        draws.append(np.random.default_rng().normal(size=100))
        return (w + draws[-1]) ** 2

    cost = np.sum(mg.checkpoint(noisy)())
    (draw,) = [d.copy() for d in draws]
    w -= 1
    draws[0][:] = 0
    cost.backward()
    close(w.grad, 2 * (2 + draw))
    assert len(draws) == 1


@both_ways
def test_a_checkpoint_around_layers_with_randomness_and_state(run):
    def train(wrapper):
        mg.seed(0)
        net = nn.Sequential(nn.Linear(3, 80), nn.BatchNorm1d(80), nn.Dropout(0.5), nn.Tanh())

        def step(x):
            net.zero_grad()
            np.sum(wrapper(net)(x) ** 2).backward()

        run(step)(np.outer(X, X).astype(np.float32))
        return [*(p.grad for p in net.parameters()), *(b.data for b in net.buffers())]

    for found, expected in zip(train(mg.checkpoint), train(lambda net: net), strict=True):
        close(found, expected, 1e-4)


def test_a_checkpoint_sees_an_assignment_to_data():
    def f(x):
        y = x * 2
        y.data = np.ones(3)
        return y * y

    close(by_backward(mg.checkpoint(f))(X), by_backward(f)(X))


def test_checkpoints_save_memory():
    def ten_layers(x):
        for _ in range(10):
            x = np.sin(x)
        return x

    def peak(layers):
        def f(x):
            for _ in range(10):
                x = layers(x)
            return x

        tracemalloc.start()
        try:
            by_backward(f)(np.ones(20_000))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(mg.checkpoint(ten_layers)) < peak(ten_layers) / 3


def sine_with_a_stash(x):
    stash = {}

    def forward(a):
        stash["cos"] = np.cos(a)
        return np.sin(a)

    return mg.custom_vjp(forward, lambda g, out, a: g * stash["cos"])(x)


def sine_with_a_context(x):
    def forward(ctx, a):
        ctx.cos = np.cos(a)
        return np.sin(a)

    return mg.custom_vjp(forward, lambda g, out, ctx, a: (None, g * ctx.cos))(SimpleNamespace(), x)


def test_a_record_that_backward_never_reads_is_no_stash():
    class Solver:
        def forward(self, a):
            self.residual = float(np.abs(a).max())
            return np.sin(a)

        def backward(self, g, out, a):
            return g * np.cos(a)

    solver = Solver()
    mg.gradcheck(mg.custom_vjp(solver.forward, solver.backward), 0.5, order=2)


@pytest.mark.filterwarnings("ignore::minigrad.compiler.JitWarning")
@pytest.mark.parametrize("sine", [sine_with_a_stash, sine_with_a_context])
def test_what_forward_leaves_for_backward_is_never_stale(sine):
    slope = mg.grad(sine)
    fast = mg.jit(slope)
    for x in np.array([0.3, 1.2, 2.0]):
        assert slope(x) == fast(x) == np.cos(x)
    for transform in mg.vmap, mg.jacobian:
        with pytest.raises(TypeError, match="further results"):
            transform(mg.grad(lambda x: sine(x).sum()))(np.arange(2.0))


@pytest.mark.filterwarnings("ignore::minigrad.compiler.JitWarning")
@pytest.mark.parametrize("wrap", [mg.jit, mg.checkpoint])
def test_forward_means_what_it_did_at_its_call(wrap):
    def f(x):
        for k in 2.0, 3.0:
            x = mg.custom_vjp(lambda a: a * k, lambda g, out, a, k=k: g * k)(x)  # noqa: B023
        return x**2

    both = mg.value_and_grad(wrap(f))
    assert [both(np.array(1.0)) for _ in range(3)] == [(36, 72)] * 3


def test_a_checkpoint_returns_a_view_as_a_view():
    def f(x):
        y = x * 1
        row = mg.checkpoint(lambda a: a[0])(y)
        row *= 0
        return y.sum()

    assert mg.grad(f)(np.ones((2, 1))).tolist() == [[0], [1]]
