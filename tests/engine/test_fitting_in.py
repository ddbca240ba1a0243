"""A tensor behaves as an array does: NumPy's call forms, methods, copies, printing and exchange."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse

import minigrad as mg
from tests.engine.helpers import both_ways, by_backward, close, compiled, differences, each_mode

X = np.array([[0.5, -1.5, 2.0], [3.0, 0.25, -0.75]])
MASK = np.array([[True, False, True], [True, True, False]])
SPARSE = scipy.sparse.csr_array([[1.0, 0], [2, 3]])


def changed(change):
    def f(x):
        y = x * 1
        change(y)
        return y

    return f


CALLS = {
    "positional": lambda x: np.sum(x, 0, None, None, True) + x.var(1, None, None, 1, True),
    "defaults spelt out": lambda x: x.max(axis=0, out=None) + np.cumsum(x, 0, dtype=None, out=None),
    "sum": lambda x: x.sum(0, where=MASK, initial=2) * x.prod(0, where=MASK, initial=3),
    "max": lambda x: x.max(1, where=MASK, initial=2.5) + x.min(initial=0, keepdims=True),
    "empty max": lambda x: x[:0].max(0, initial=1) * x,
    "moments": lambda x: (
        x.mean(1, where=MASK) + x.var(where=MASK) + np.std(x, 1, where=MASK, correction=1)
    ),
    "truth": lambda x: x * (x > 0).all(0, where=MASK) + (x < 0).any(0, where=MASK),
    "out": changed(lambda y: np.multiply(y[0], y[1], out=y[1])),
    "positional out": changed(lambda y: mg.add(y, y[0], y)),
    "out of a function": changed(lambda y: np.sum(y * y, 0, out=y[0])),
    "where": lambda x: np.log(x, out=np.zeros_like(x), where=x > 0),
    "dtype": lambda x: np.multiply(x, 2, dtype=complex).real + np.stack([x], dtype=complex).imag,
    "like": lambda x: np.ones_like(x) * np.full_like(x, x[0, 0]),
    "real": changed(lambda y: setattr(y, "real", y**2)),
    "fill": changed(lambda y: y[0].fill(y[1, 1])),
    "sort": changed(lambda y: y.sort()),
    "put": changed(lambda y: y.put([0, 4, 5], y[1, :2] ** 2)),
    "flat": changed(lambda y: y.flat.__setitem__(slice(None, None, 4), y.flat[-1] * y.T.flat[1])),
    "methods": lambda x: (
        x.take([0], 1).repeat(2, 1).trace() * x.diagonal() + (x / 7).round(1).sum()
    ),
    "positions": lambda x: x[x.nonzero()][x.argsort(None)] * x.compress([False, True], 0).sum(),
    "builtins": lambda x: sum(abs(x)) * max(x[0]) + divmod(x, 0.7)[1],
    "sparse": lambda x: SPARSE @ x + (x.T @ SPARSE).T + SPARSE.dot(x[:, 0])[:, None],
}


@both_ways
@pytest.mark.parametrize("name", CALLS)
def test_call_forms(name, run):
    f = CALLS[name]
    if run is compiled and name in ("positions", "builtins"):  # these look at values
        run = partial(compiled, replays=False)
    close(run(f)(mg.Tensor(X)).data, f(X))
    close(run(by_backward(f))(X), differences(lambda x: np.sum(f(x)), X), 1e-7)


@pytest.mark.parametrize("shape", [(300, 5), (70, 3, 4), (30, 70, 4), (9000, 7)])
@pytest.mark.parametrize("reduce", [np.sum, np.max, np.min])
def test_reductions_of_many_short_rows(reduce, shape):
    x = np.random.default_rng(0).normal(size=shape)
    x.flat[[3, 50, 100]] = np.nan, np.inf, -np.inf
    for axis in 0, 1, -1, (0, 1), (-2, -1), (0, x.ndim - 1), ():
        with np.errstate(invalid="ignore"):
            close(reduce(mg.Tensor(x), axis, keepdims=True).data, reduce(x, axis, keepdims=True))
            close(reduce(mg.Tensor(x), axis).data, reduce(x, axis))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *[(name, [(2, 3)]) for name in ("zeros", "ones")],
        *[(name, [X]) for name in ("array", "asarray", "zeros_like", "ones_like")],
        ("full", [2, 1.5]),
        ("full_like", [X, 2]),
        ("eye", [2, 3]),
        ("identity", [2]),
        ("arange", [1, 7, 2]),
        ("linspace", [0, 1, 3]),
    ],
)
def test_creators(name, args):
    made, expected = getattr(mg, name)(*args), getattr(np, name)(*args)
    assert (type(made), made.dtype) == (mg.Tensor, expected.dtype)
    close(made.data, expected)


@both_ways
@each_mode
def test_creators_keep_gradients(gradient_of, run):
    def f(x):
        y = mg.empty(3)
        y[:] = mg.full(3, x[0]) + mg.linspace(0, x[1], 3) + mg.array([x[1], 0, 0])
        return y

    close(run(gradient_of(f))(np.ones(2)), [3, 2.5])


def test_numpys_names():
    assert (mg.abs, mg.pow, mg.concat) == (mg.absolute, mg.power, mg.concatenate)
    close(mg.linalg.norm(X), np.linalg.norm(X))
    close(mg.fft.rfft(X), np.fft.rfft(X))
    assert {"abs", "sigmoid", "jit", "zeros", "pi"} <= set(dir(mg))
    assert "solve" in dir(mg.linalg)
    assert not hasattr(mg, "savetxt")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_star_that_means_the_matrix_product_is_refused():
    with pytest.raises(TypeError, match="write `@`"):
        np.matrix(np.eye(2)) * mg.ones((2, 2))
    with pytest.raises(TypeError, match="write `@`"):
        mg.ones((2, 2)) * scipy.sparse.csr_matrix(np.eye(2))


def test_a_tensor_is_unequal_to_what_is_no_array():
    assert mg.ones(2) not in [None, "ones", object()]


def test_repr():
    assert repr(mg.Tensor([1, 2])) == "Tensor([1, 2])"
    assert repr(mg.ones((2, 2), np.float32, requires_grad=True, name="w")) == (
        "Tensor([[1., 1.],\n        [1., 1.]], dtype=float32, requires_grad=True, name='w')"
    )
    assert mg.vmap(lambda x: len(repr(x)) and x)(X).shape == X.shape


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_cloned_parameter_is_a_new_leaf(clone):
    w = mg.Tensor(X, requires_grad=True, name="w")
    np.sum(w).backward()
    twin, again = clone([w, w])
    assert twin is again
    assert twin.name == "w"
    np.sum(twin).backward()
    twin -= 1
    close([w.data, w.grad, twin.data, twin.grad], [X, 1 + 0 * X, X - 1, 2 + 0 * X])
    w.requires_grad = False
    assert not clone(w).requires_grad
    close(clone(w.data), X)


def test_copies_of_results_stay_in_the_graph():
    close(by_backward(lambda x: copy.deepcopy(x * 2) + copy.copy(x))(X), np.full(X.shape, 3))
    with pytest.raises(TypeError, match="detach"):
        by_backward(lambda x: pickle.dumps(x * 2))(X)


def test_tied_weights_stay_tied_in_a_deep_copy():
    w = mg.Tensor(X, requires_grad=True)
    twin, transposed = copy.deepcopy([w, w.T])
    np.sum(transposed).backward()
    assert w.grad is None
    close(twin.grad, np.ones_like(X))


def test_dlpack_copies_both_ways():
    source = X.copy()
    t = mg.from_dlpack(source)
    source[:] = 0
    exported = np.from_dlpack(t)
    assert not np.shares_memory(exported, t.data)
    close([t.data, exported], [X, X])
