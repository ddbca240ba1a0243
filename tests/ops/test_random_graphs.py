"""Random programs of many operations: NumPy, eager, compiled and finite differences all agree."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.testing import arrays
from tests.ops.properties import assert_same


def overwritten(a, b):
    c = a * 1
    c[1:, 0] = b[0, 1:]
    c[0] += b[2]
    return c


# Each takes two 3×3 matrices and gives another. Results are reused, so paths fork and meet.
STEPS = {
    "add": lambda a, b: a + b[0],
    "subtract": lambda a, b: a - 0.7 * b[:, :1],
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / (1 + b**2),
    "matmul": lambda a, b: a @ b.T,
    "einsum": lambda a, b: np.einsum("ij,kj,k->ik", a, b, a[0]),
    "tanh": lambda a, b: np.tanh(a) * np.cos(b),
    "exp": lambda a, b: np.exp(-a * a) + np.log1p(b * b),
    "maximum": lambda a, b: np.maximum(a, 0.31 * b + 0.013),
    "where": lambda a, b: np.where(a > 0.017, np.sqrt(abs(a) + 0.1), b),
    "mean": lambda a, b: a - b.mean(axis=1, keepdims=True) / 3,
    "max": lambda a, b: a * b.max(axis=0),
    "var": lambda a, b: a / np.sqrt(b.var(axis=-1) + 1),
    "softmax": lambda a, b: mg.softmax(a, 0) + mg.logsumexp(b, 1),
    "slices": lambda a, b: np.concatenate([a[:0:-1], b[None, :, 1]]),
    "gather": lambda a, b: a[[2, 0, 2]] * b.reshape(9)[2:5],
    "assign": overwritten,
    "cumsum": lambda a, b: np.cumsum(a, 1) * np.prod(np.sin(b), 0),
    "solve": lambda a, b: np.linalg.solve(a @ a.T + np.eye(3), b),
    "fft": lambda a, b: np.fft.irfft(np.fft.rfft(a) * np.fft.rfft(b), 3),
}
PLACE = st.integers(0, 5)
PROGRAMS = st.lists(st.tuples(st.sampled_from(list(STEPS)), PLACE, PLACE), min_size=6, max_size=16)


def run(program, x, y):
    values = [x, y]
    for name, i, j in program:
        z = STEPS[name](values[-1 - i % len(values)], values[-1 - j % len(values)])
        values.append(z / np.sqrt(1 + 0.1 * z * z))  # keeps long programs well scaled
    return sum(np.sum(z * np.arange(1, 4)) for z in values[2:])


@settings(max_examples=12)
@given(PROGRAMS, arrays((2, 2, 3, 3)))
def test_random_graph(program, points):
    def f(x, y):
        return run(program, x, y)

    eager = mg.value_and_grad(f, (0, 1))
    compiled = mg.jit(eager, strict=True)
    for x, y in points:
        (value, grads), (compiled_value, compiled_grads) = eager(x, y), compiled(x, y)
        assert_same([value], [f(x, y)])
        assert_same([compiled_value, *compiled_grads], [value, *grads])

    leaves = [mg.Tensor(a, requires_grad=True) for a in (x, y)]
    f(*leaves).backward()
    assert_same([np.zeros((3, 3)) if t.grad is None else t.grad for t in leaves], grads)
    assert_same([mg.jvp(f, (x, y), (y, x))[1]], [np.sum(grads[0] * y + grads[1] * x)])
    mg.gradcheck(f, x, y)
    mg.gradcheck(lambda t: f(x + (t - 1) * y, t * y), 1.0, order=2)
