"""What the engine's tests share: finite differences, and running a function both ways."""

import warnings

import numpy as np
import pytest

import minigrad as mg


def leaf(data=(1.0, 2.0)):
    return mg.Tensor(data, requires_grad=True)


def eager(f):
    return f


def compiled(f, replays=True):
    """`f` through jit. The result is that of a later call, which replays a trace."""
    fast = mg.jit(f)

    def replayed(*args):
        with warnings.catch_warnings():
            warnings.simplefilter("error" if replays else "ignore", UserWarning)
            fast(*args)
            fast(*args)  # the first call may have changed what is guarded, such as a cache
            traces, result = fast.compiled.traces, fast(*args)
        assert not replays or fast.compiled.traces == traces
        return result

    return replayed


both_ways = pytest.mark.parametrize("run", [eager, compiled])


def differences(f, x, step=1e-6):
    """The Jacobian of `f` by central differences, of shape f(x).shape + x.shape."""
    x = np.asarray(x, float)
    moves = step * np.eye(x.size).reshape(x.size, *x.shape)
    columns = [(np.asarray(f(x + d)) - np.asarray(f(x - d))) / (2 * step) for d in moves]
    return np.stack(columns, -1).reshape(columns[0].shape + x.shape)


def by_backward(f):
    """The gradient of the sum of `f`, found with a tensor and `backward()`."""

    def gradient(x):
        t = mg.Tensor(x, requires_grad=True)
        np.sum(f(t)).backward()
        return t.grad

    return gradient


def by_grad(f):
    return mg.grad(lambda x: np.sum(f(x)))


def by_jvp(f):
    def gradient(x):
        units = np.eye(x.size, dtype=x.dtype).reshape(x.size, *x.shape)
        return mg.vmap(lambda t: mg.jvp(lambda x: np.sum(f(x)), (x,), (t,))[1])(units).reshape(
            x.shape
        )

    return gradient


each_mode = pytest.mark.parametrize("gradient_of", [by_backward, by_grad, by_jvp])


def close(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
