"""SciPy stays optional, its functions take tensors however they were imported, and keep working."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from scipy.sparse.linalg import spsolve

import minigrad as mg

USE = "assert abs(mg.grad(logsumexp)(np.zeros(2)) - 0.5).max() < 1e-12"


@pytest.mark.parametrize(
    "lines",
    [
        ["from scipy.special import logsumexp", "import minigrad as mg", USE],
        [
            "import minigrad as mg",
            "mg.grad(lambda x: np.i0(np.linalg.norm(np.fft.fft(x))))(np.ones(2))",
            "assert 'scipy' not in sys.modules",
            "from scipy.special import logsumexp",
            USE,
        ],
    ],
)
def test_either_order_of_imports(lines):
    program = "\n".join(["import sys, numpy as np", *lines])
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True, timeout=120)


def test_plain_calls_are_left_to_scipy():
    assert special.logsumexp([0, 1j]) == pytest.approx(np.log(1 + np.exp(1j)))
    assert list(inspect.signature(special.softmax).parameters) == ["x", "axis"]
    with pytest.raises(ValueError, match="positive integer"):
        special.multigammaln(3.0, 1.5)


def test_lists_and_object_arrays_of_tensors():
    for pack in (list, np.array):
        slope = mg.grad(lambda x, pack=pack: special.logsumexp(pack([x, 3 * x])))(0.0)
        assert slope == pytest.approx(2)


def difference(f, a):
    """Five-point differences of SciPy's own values, good to about nine digits."""
    h = 1e-3 * min(a, np.sqrt(a))
    return (8 * (f(a + h) - f(a - h)) - (f(a + 2 * h) - f(a - 2 * h))) / (12 * h)


@pytest.mark.parametrize("a", [1e-3, 0.3, 1.0, 7.0, 300.0, 1e5])
@pytest.mark.parametrize("p", [1e-12, 0.01, 0.5, 0.99, 1 - 1e-12])
def test_shape_derivatives_from_tail_to_tail(a, p):
    # In each tail, differences are taken of whichever of the pair is small there.
    gamma, beta = (
        (special.gammainc, special.betainc) if p < 0.9 else (special.gammaincc, special.betaincc)
    )
    x = max(special.gammaincinv(a, p), 1e-200)
    y, z = np.clip([special.betaincinv(a, 2.5, p), special.betaincinv(0.4, a, p)], 1e-200, 1 - 1e-9)
    functions = [lambda a: gamma(a, x), lambda a: beta(a, 2.5, y), lambda b: beta(0.4, b, z)]
    if 0.1 < a < 1e3 and p < 0.5:
        t = special.stdtrit(a, p)
        functions.append(lambda df: special.stdtr(df, t))
    for f in functions:
        assert_allclose(mg.grad(f)(a), difference(f, a), 1e-6)


DENSE = np.array([[4.0, 1, 0], [0, 5, -2], [1, 0, 3]])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "lil", "dok", "bsr"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_sparse_products_and_solves(layout, kind):
    a = getattr(sparse, f"{layout}_{kind}")(DENSE)
    products = [lambda x: a @ x, a.dot, lambda x: x @ a.T] + [lambda x: a * x] * (kind == "matrix")
    for f in products:
        assert_allclose(mg.jacobian(f)(np.ones(3)), DENSE)
    assert_allclose(mg.jacobian(lambda b: spsolve(a, b))(np.ones(3)), np.linalg.inv(DENSE))


def test_changing_a_sparse_matrix_afterwards_changes_no_gradient():
    a, x = sparse.csr_array(DENSE), mg.Tensor(np.ones(3), requires_grad=True)
    cost = np.sum(a @ x + spsolve(a, x))
    a.data[:] = 50
    cost.backward()
    assert_allclose(x.grad, (DENSE + np.linalg.inv(DENSE)).sum(0))


@pytest.mark.filterwarnings("ignore:.*uncompiled")
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.coo_array])
def test_compiled_code_sees_a_changed_sparse_matrix(layout):
    a, x = layout(DENSE), np.ones(3)
    f = mg.jit(lambda x: (a @ x, spsolve(a, x)))
    f(x), f(x)
    a.data *= 2
    assert_allclose(f(x), [2 * DENSE @ x, np.linalg.solve(2 * DENSE, x)])
