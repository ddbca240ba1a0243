"""A compiled function's arguments, results and errors are those of the plain one."""

import collections
import copy
import functools

import numpy as np
import pytest

import minigrad as mg
from minigrad.compiler import JitWarning
from tests.compiler.helpers import ONES, X, Y, assert_same_state, faithful, replayed, training

pytestmark = faithful


def test_equal_arguments_of_different_types():
    f, t = mg.jit(lambda t, k: t * k), mg.Tensor(np.arange(3, dtype=np.int32))
    assert replayed(f, t, 2).dtype == np.int32
    assert f(t, 2.0).dtype == np.float64
    assert np.signbit(f(t, -0.0).data).all() and not np.signbit(f(t, 0.0).data).any()


def test_python_floats_may_vary_in_double_precision():
    f = mg.jit(mg.grad(lambda x: x**3))
    assert [f(float(k)) for k in range(40)] == [3 * k * k for k in range(40)]
    assert f.compiled.traces == 2


def test_python_floats_may_vary_beside_float32():
    def f(x, k):
        return x - k / 2 * x, np.sqrt(k) * x, 1 / k

    compiled = mg.jit(f)
    for k in range(1, 40):
        for got, due in zip(compiled(X, k / 8), f(X, k / 8), strict=True):
            assert type(got) is type(due)
            np.testing.assert_allclose(got, due, rtol=1e-6, strict=True)
    assert compiled.compiled.traces == 2
    with pytest.raises(ZeroDivisionError):
        compiled(X, 0.0)


def test_a_float_that_numpy_widens_is_compiled_in():
    f = mg.jit(lambda x, k: x * np.add(k, 1))
    assert [f(X, k).dtype for k in (1.0, 2.0, 3.0)] == [np.float64] * 3


def test_stand_ins_answer_as_arrays():
    def f(x):
        kinds = isinstance(x, np.ndarray), type(x) is np.ndarray, not hasattr(x, "grad")
        kinds += (np.isscalar(x[0]) - 1,)
        return (x if isinstance(x, mg.Tensor) else mg.Tensor(x)) * sum(kinds)

    compiled = mg.jit(f)
    for out in (compiled(ONES), replayed(compiled, ONES)):
        assert type(out) is mg.Tensor and out.tolist() == [3, 3, 3]
    assert "isinstance" not in globals()


@pytest.mark.parametrize(
    "f",
    [lambda x: x * x.flags.c_contiguous, lambda x: {1: x}[x[0]]],
    ids=["flags", "hash"],
)
def test_where_a_stand_in_would_differ_the_call_is_done_again(f):
    w = mg.Tensor(0.0)

    def step(x):
        w.data += 1
        return f(x)

    with pytest.warns(JitWarning):
        assert mg.jit(step)(ONES).tolist() == [1, 1, 1]
    assert w.item() == 1


def duck_typed(x):
    try:
        return x.detach()
    except AttributeError:
        match x:
            case np.ndarray():
                return 2 * x + getattr(x, "requires_grad", 1)


def test_duck_typing_an_argument():
    assert replayed(mg.jit(duck_typed), ONES).tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    "f", [lambda k: {2.0: 7}.get(k, 5), lambda k: (k > 1) + (k > 0), lambda k: len(repr(k))]
)
def test_python_floats_stay_python_floats(f):
    compiled, ks = mg.jit(lambda x, k: x * f(k)), [1.0, 2.0, 0.25, 2.0]
    assert [compiled(ONES, k)[0] for k in ks] == [f(k) for k in ks]


def test_dispatch_on_the_type_of_an_argument():
    scale = functools.singledispatch(lambda x: 0 * x)
    scale.register(np.ndarray, lambda x: 2 * x)
    with pytest.warns(JitWarning, match="type"):
        assert mg.jit(lambda x: scale(x))(ONES).tolist() == [2, 2, 2]


def test_a_caught_error_is_not_compiled_in():
    def f(a):
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return 0 * a

    compiled = mg.jit(f)
    with pytest.warns(JitWarning, match="LinAlgError"):
        assert [compiled(k * np.eye(2))[0, 0] for k in (-1.0, 4.0)] == [0, 2]


def test_one_array_passed_twice():
    f = mg.jit(lambda a, b: a + b if a is b else a - b)
    assert replayed(f, ONES, ONES)[0] == 2 and f(ONES, ONES.copy())[0] == 0


def test_writing_to_an_empty_slice():
    def f(x):
        y = x + 1
        y[2:1] = x[:1]
        return y

    assert replayed(mg.jit(f), np.arange(3.0)).tolist() == [1, 2, 3]


def test_a_branch_on_a_python_float_stays_compiled():
    f = mg.jit(lambda x, k: x * k if k > 1 else x)
    assert [f(ONES, k)[0] for k in (0.5, 2.0, 3.0, 0.5, 2.0, 3.0)] == [1, 2, 3, 1, 2, 3]


def test_results_are_the_callers_to_keep():
    f = mg.jit(lambda w: 10 * w)
    assert [x[0] for x in [f(np.full(2, w)) for w in (1.0, 2.0, 3.0, 4.0)]] == [10, 20, 30, 40]
    twice = mg.jit(lambda x: (y := x + 1, y[:2], np.zeros(2)))
    for part in replayed(twice, ONES):
        part[...] = 7
    assert [part[0] for part in twice(ONES)] == [2, 2, 0]


def test_old_values_survive_updates_in_place():
    net, _, step = training()
    w, step, kept = next(iter(net.parameters())), mg.jit(step), []
    for _ in range(4):
        step(X, Y)
        kept += [(x, np.array(x)) for x in (w.data, w.grad, w.data[0], w.detach())]
    for x, then in kept:
        np.testing.assert_array_equal(np.array(x), then)


def test_swapping_state():
    a, b = mg.Tensor([1.0, 2.0, 3.0]), mg.Tensor([4.0, 5.0, 6.0])

    @mg.jit
    def step():
        a.data, b.data = b.data[::-1] + 1, a.data + b.data

    x, y = np.array(a), np.array(b)
    for _ in range(4):
        step()
        x, y = y[::-1] + 1, x + y
    assert (a.tolist(), b.tolist()) == (x.tolist(), y.tolist())


def test_a_tensor_argument_can_be_updated_or_passed_twice():
    @mg.jit
    def f(a, b):
        a += 1
        return a * b

    s, t = mg.Tensor(ONES), mg.Tensor(ONES)
    assert [f(s, t)[0].item() for _ in range(3)] == [2, 3, 4]
    assert [f(t, t)[0].item() for _ in range(3)] == [4, 9, 16]


def test_gradients_accumulate():
    w = mg.Tensor(ONES, requires_grad=True)
    f = mg.jit(lambda x: (w * x).sum().backward())
    for _ in range(5):
        f(2 * ONES)
    assert w.grad.tolist() == [10, 10, 10]


def test_containers_keywords_and_kinds_are_kept():
    Pair = collections.namedtuple("Pair", "a b")
    f = mg.jit(lambda p, *, k: {"sum": Pair(p["x"][0].sum(), [p["t"] * k]), "word": "w"})
    for _ in range(3):
        out = f({"x": (ONES,), "t": mg.Tensor(ONES)}, k=3)
        assert type(out["sum"].a) is np.float64 and type(out["sum"].b[0]) is mg.Tensor
        assert (out["sum"].a, out["sum"].b[0].tolist(), out["word"]) == (3, [3, 3, 3], "w")


@pytest.mark.parametrize(
    "odd",
    [
        lambda x: np.asfortranarray(x),
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(x.dtype.newbyteorder()),
        lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: copy.deepcopy(x).astype(copy.deepcopy(x.dtype)),
    ],
    ids=["fortran", "reversed", "swapped bytes", "unaligned", "another dtype object"],
)
def test_any_layout(odd):
    f = mg.jit(lambda x: np.tanh(x @ x.T).sum(0))
    np.testing.assert_allclose(replayed(f, odd(X)), replayed(f, X), rtol=1e-5)
    np.testing.assert_allclose(f(odd(X)), np.tanh(X @ X.T).sum(0), rtol=1e-5)


def test_no_rewrite_hides_an_infinity():
    with np.errstate(over="ignore"):
        assert replayed(mg.jit(lambda x: np.log(np.exp(x))), np.array(750.0)) == np.inf


def test_a_zero_gradient_hides_nan_in_a_product():
    x = np.array([[1, 2, 3], [np.nan, np.inf, 1], [4, 5, 6]])
    f = mg.grad(lambda w, x: np.where(np.isfinite(x[:, :1]), x @ w, 0).sum())
    with np.errstate(invalid="ignore"):
        assert replayed(mg.jit(f), np.ones((3, 2)), x).tolist() == [[5, 5], [7, 7], [9, 9]]


@pytest.mark.parametrize("rows", [1024, 1025, 1026, 8192, 8193, 8200])
def test_a_tall_product_with_any_remainder(rows):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 50, rows)).astype(np.float32)
    for f in (lambda a, b: a @ b.T, lambda a, b: a.T.copy().T @ b.T.copy()):
        np.testing.assert_array_equal(replayed(mg.jit(f), a, b), a @ b.T)


def test_an_old_array_is_read_after_its_update():
    def f(x):
        old, entries = 2 * x, x + 1
        new = old.copy()
        new[::-1] = entries
        return new, old * entries, entries.max(1)

    for got, due in zip(replayed(mg.jit(f), X), f(X), strict=True):
        np.testing.assert_array_equal(got, due)


def test_a_long_sum_keeps_its_digits():
    x = np.full(3_000_000, 0.1, np.float32)
    np.testing.assert_allclose(replayed(mg.jit(np.sum), x), x.sum(dtype=float), rtol=1e-5)


# Errors


@pytest.mark.parametrize("label", [-1, 3])
def test_an_error_leaves_the_state_as_eager_code_would(label):
    (net, _, step), (twin, _, twin_step) = training(), training()
    for f in (mg.jit(step), twin_step):
        f(X, Y), f(X, Y)
        with pytest.raises((ValueError, IndexError), match=str(label)):
            f(X, np.array([0, 1, 2, label, 1, 0]))
    assert_same_state(net, twin)


def test_an_index_out_of_range_raises_even_if_unused():
    for f in (mg.jit(lambda x, i: x[i]), mg.jit(lambda x, i: (x[i], x + 1)[1])):
        replayed(f, ONES, np.array([0, -3]))
        for wrong in (3, -4, 2**40):
            with pytest.raises(IndexError):
                f(ONES, np.array([0, wrong]))
