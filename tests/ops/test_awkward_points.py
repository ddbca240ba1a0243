"""Ties, zeros, singular matrices, masks and other inputs that random draws never meet."""

import numpy as np
import pytest
from numpy import inf, linalg, nan
from numpy.testing import assert_allclose
from scipy import special

import minigrad as mg
from tests.ops.properties import assert_same

EYE, ZEROS = np.eye(2), np.zeros((2, 2))
SINGULAR = np.array([[1.0, 2], [2, 4]])

GRADIENTS = {
    "negative axis": (
        lambda x: np.repeat(x, 2, -1) * np.arange(1, 9).reshape(2, 4),
        EYE,
        [[3, 7], [11, 15]],
    ),
    "permutation": (lambda x: np.sort(x) * [1, 10, 100], [8, 2, 5], [100, 1, 10]),
    "diagonal": (np.trace, np.ones((5, 2)), np.eye(5, 2)),
    "sorted ties": (lambda x: np.sort(x) * [1, 10, 100], [5, 2, 5], [55, 1, 55]),
    "median of ties": (np.median, [3, 3, 9, 3, 0], [1 / 3, 1 / 3, 0, 1 / 3, 0]),
    "median beside infinity": (np.median, [1, 2, inf], [0, 1, 0]),
    "unique ties": (np.unique, [4, 1, 4], [0.5, 1, 0.5]),
    "running ties": (np.maximum.accumulate, [2, 1, 2, 2], [17 / 6, 0, 5 / 6, 1 / 3]),
    "fmax": (lambda x: np.fmax(x, [1, nan, 1]), [1, 5, nan], [0.5, 1, 0]),
    "quantile in q": (lambda q: np.quantile([0.0, 3, 6], q), [0, 0.5, 1], [6, 6, 6]),
    "nanmean": (np.nanmean, [1, nan, 3], [0.5, 0, 0.5]),
    "nanstd": (np.nanstd, [0.1, nan, 0.1, 0.1], [0, 0, 0, 0]),
    "row of NaNs": (
        lambda x: np.nansum(np.nanmean(x, 1)),
        [[nan, nan], [1, 2]],
        [[0, 0], [0.5, 0.5]],
    ),
    "nanmedian of NaNs": (
        lambda x: np.nansum(np.nanmedian(x, 1)),
        [[nan, nan], [1, nan]],
        [[0, 0], [1, 0]],
    ),
    **{
        f"norm {ord} at 0": (lambda x, ord=ord: linalg.norm(x, ord), np.zeros(4), np.zeros(4))
        for ord in (None, 1, 3, 0.5, inf)
    },
    **{
        f"matrix norm {ord} at 0": (lambda x, ord=ord: linalg.norm(x, ord), ZEROS, ZEROS)
        for ord in ("fro", "nuc", 2)
    },
    "polar origin": (lambda x: np.hypot(*x) + np.arctan2(*x), [0, 0], [0, 0]),
    "sinc": (np.sinc, [0, 1e-9], [0, -(np.pi**2) / 3 * 1e-9]),
    "huge arcsinh": (np.arcsinh, [1e200], [1e-200]),
    "singular det": (linalg.det, SINGULAR, [[4, -2], [-2, 1]]),
    "det of rank 1": (linalg.det, np.ones((3, 3)), np.zeros((3, 3))),
    "det that underflows": (lambda x: 1e200 * linalg.det(x), 1e-200 * EYE, EYE),
    "masked singular matrix": (lambda x: linalg.slogdet(x)[1][1], [SINGULAR, EYE], [ZEROS, EYE]),
    "masked NaN matrix": (lambda x: linalg.inv(x)[1].trace(), [nan * EYE, EYE], [ZEROS, -EYE]),
    "repeated eigenvalues": (lambda x: linalg.eigh(x)[0] ** 2, EYE, 2 * EYE),
    "repeated general eigenvalues": (lambda x: np.real(linalg.eigvals(x) ** 2), EYE, 2 * EYE),
    "repeated singular values": (lambda x: linalg.svd(x)[1], np.eye(3, 2), np.eye(3, 2)),
    "spectral norm of ties": (lambda x: linalg.norm(x, 2), EYE, EYE / 2),
    "pinv of ties": (lambda x: linalg.pinv(x, 0.1).trace(), EYE, -EYE),
    "masked convolution": (lambda v: np.convolve([1, 2, nan], v)[:2], [5, 7], [3, 1]),
    "interp": (lambda x: np.interp(x, [0, 1, 2], [0, 1, 5]), [-inf, 0, 1, 2, 3], [0, 1, 4, 4, 0]),
    "leading zero": (lambda p: np.polyval(np.polymul(p, [1, 1]), 2), [0, 1], [6, 3]),
    "xlogy": (lambda y: special.xlogy([0, 2], y), [0, 4], [0, 0.5]),
    "rgamma at poles": (special.rgamma, [0, -1, -3], [1, -1, -6]),
    "far tail": (special.log_ndtr, [-1e8, 50], [1e8, 0]),
    "boxcox at 0": (lambda k: special.boxcox(np.e, k), [0], [0.5]),
    "weight of 0": (lambda b: special.logsumexp([0.0, 1], b=b), [1, 0], [1, np.e]),
    "ends of gammainc": (lambda a: special.gammainc(a, [0, inf]), [2, 2], [0, 0]),
    "exponential density": (lambda x: special.gammainc(1, x), [0], [1]),
    "ends of betainc": (lambda a: special.betainc(a, 2, [0, 1]), [2, 2], [0, 0]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient(name):
    f, x, expected = GRADIENTS[name]
    x = np.array(x, float)

    def cost(x):
        return np.sum(f(x))

    compiled = mg.jit(mg.grad(cost), strict="unique" not in name)
    forward = [mg.jvp(cost, (x,), (v.reshape(x.shape),))[1] for v in np.eye(x.size)]
    found = [mg.grad(cost)(x), np.reshape(forward, x.shape)]
    found += [] if "unique" in name else [compiled(x), compiled(x)]
    for gradient in found:
        assert_allclose(
            gradient,
            expected,
            1e-9,
            1e-14 * np.max(np.abs(expected), initial=name == "det of rank 1"),
        )


def test_higher_derivatives_at_special_points():
    mg.gradcheck(linalg.det, np.ones((3, 3)), order=3)
    assert_allclose(mg.grad(mg.grad(np.sinc))(0.0), -(np.pi**2) / 3)
    assert_allclose(mg.grad(mg.grad(np.i0))(0.0), 0.5)
    assert_allclose(mg.grad(np.i0)(300.0), special.i1(300.0))


def test_constant_rank_and_triangular_inputs():
    tall, wide = np.array([[1.0], [2], [0.5]]), np.array([[3.0, -1]])
    mg.gradcheck(lambda u, v: linalg.pinv(u @ v, 1e-10), tall, wide, order=2)
    mg.gradcheck(lambda a: linalg.pinv(a, 0.2), tall @ wide + 0.3 * np.eye(3, 2), order=2)
    q, r = linalg.qr(mg.Tensor(np.eye(3, 2)), "complete")
    assert_allclose((q.T @ q).numpy(), np.eye(3))
    assert_allclose((q @ r).numpy(), np.eye(3, 2))


@pytest.mark.parametrize("decomposition", [linalg.eigh, linalg.eig, lambda a: linalg.svd(a)[1::-1]])
def test_a_matrix_function_at_a_repeated_value_is_not_quietly_wrong(decomposition):
    def logarithm(a):  # at the identity, the gradient of the vectors is exactly zero
        w, v = decomposition(a)
        return np.real(np.sum(v * np.log(w) @ v.T))

    for gradient in (mg.grad(logarithm), mg.jit(mg.grad(logarithm))):
        assert np.isnan(gradient(np.eye(2))).any()
    assert np.isnan(mg.vmap(mg.grad(logarithm))(np.eye(2)[None])).any()


def test_vectors_of_repeated_eigenvalues_give_no_plausible_noise():
    q = linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
    a = q * [1, 1, 4] @ q.T

    def square_root(a):
        w, v = linalg.eigh(a)
        return (v * np.sqrt(w) @ v.T)[0, 1]

    assert not np.isfinite(mg.grad(square_root)(a)).all()
    mg.gradcheck(lambda a: linalg.eigh(a).eigenvectors[:, -1] ** 2, a)


def test_a_kernel_longer_than_one_piece():
    a, v = np.random.default_rng(0).normal(size=(2, 600))
    assert_same([np.convolve(mg.Tensor(a), v)], [np.convolve(a, v)])
    assert_allclose(mg.grad(lambda v: np.convolve(a, v).sum())(v), a.sum())


def test_descent_on_complex_numbers_descends():
    z = mg.Tensor([3 + 4j], requires_grad=True)
    np.sum(np.abs(np.fft.fft(z)) ** 2).backward()
    assert_allclose(z.grad, [6 + 8j])


INTEGERS = np.array([[3, 1, 2], [7, 7, 0], [1, 5, 9]])


@pytest.mark.parametrize(
    "f",
    [
        *(np.median, np.average, np.cov, np.nanmean, np.nanmax, np.nanvar, np.nansum, np.sort),
        *(np.gradient, np.diff, np.tril, np.trace, np.unique, np.sinc, np.fft.fft2, np.histogram),
        *(linalg.inv, linalg.norm, linalg.slogdet, np.add.reduce, np.gcd.accumulate, np.trapezoid),
        lambda x: np.quantile(x, [0.2, 0.9], axis=(0, 1), method="nearest", keepdims=True),
        lambda x: np.quantile(x, 0.5, axis=1, method="inverted_cdf", weights=[1, 1, 5]),
        lambda x: np.median(x * [1, nan, 1], axis=0),
        lambda x: np.pad(x, 1, "mean"),
        lambda x: np.pad(x, (3, 1), "linear_ramp", end_values=-2),
        lambda x: np.pad(x, 4, "reflect", reflect_type="odd"),
        lambda x: np.poly(x[0]),
        lambda x: np.roots(x[1, ::-1]),
        lambda x: np.einsum(x, [0, 1], x > 2, [1, 2], [2, 0]),
        lambda x: np.linspace(x[0, 0], x[2, 2], 5, retstep=True),
        lambda x: np.histogram(x, "sturges"),
        lambda x: linalg.matrix_power(x, 3),
        lambda x: np.interp(x, x[2], x[0]),
        lambda x: np.trim_zeros(x[1, ::-1]),
        lambda x: np.polyfit(x[0], x[1], 1, full=True),
        lambda x: np.sort(x[:0], axis=0),
        lambda x: np.take(x, []),
    ],
)
def test_integers_and_rarer_arguments_give_what_numpy_gives(f):
    got, expected = (
        y if isinstance(y, tuple) else [y] for y in (f(mg.Tensor(INTEGERS)), f(INTEGERS))
    )
    assert_same(got, expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.einsum("ij,jk", x, x),
        lambda x: np.einsum("ij->k", x),
        lambda x: np.einsum("ii", x),
        lambda x: np.einsum("i", x),
        lambda x: np.quantile(x, 1.5),
        lambda x: np.quantile(x, 0.5, method="no such"),
        lambda x: np.split(x, 2, axis=1),
        lambda x: np.take(x, 6),
        lambda x: np.pad(x, -1),
        lambda x: np.average(x, 0, weights=[1, -1]),
        lambda x: np.choose([2], x),
        lambda x: np.tensordot(x, x, 1),
        lambda x: np.vecdot(x, x[:, :1]),
        lambda x: np.fft.fft(x, 0),
        lambda x: np.histogram(x, [3, 1]),
        lambda x: linalg.inv(x),
        lambda x: linalg.solve(x[:, :2], np.ones(2)),
        lambda x: linalg.cholesky(-x[:, :2]),
        lambda x: linalg.norm(x, 3),
    ],
)
def test_what_numpy_refuses_is_refused(f):
    x = np.ones((2, 3))
    with pytest.raises((ValueError, IndexError, ZeroDivisionError)) as refusal:
        f(x)
    with pytest.raises(refusal.type):
        f(mg.Tensor(x, requires_grad=True))


def test_a_write_through_a_view_arrives_or_raises():
    x = mg.Tensor(np.zeros((2, 2), complex))
    np.flip(x)[0, 0] = 5
    assert x[1, 1] == 5
    for view in (np.real(x), np.diagonal(x), np.einsum("ii->i", x)):
        with pytest.raises(ValueError, match="read-only"):
            view[...] = 1
