"""What has to hold of every operation, on any call from its domain."""

import warnings

import numpy as np

import minigrad as mg
from minigrad.core import OPERATIONS


def plain(x):
    return x.numpy() if isinstance(x, mg.Tensor) else x


def is_floating(x):
    return isinstance(x, np.ndarray | np.generic | mg.Tensor) and x.dtype.kind in "fc"


def assert_same(got, expected, tolerance=1e-9):
    assert len(got) == len(expected)
    for a, b in zip(map(plain, got), map(plain, expected)):
        if not isinstance(b, np.ndarray | np.generic):
            assert a == b
            continue
        assert (np.shape(a), np.asarray(a).dtype) == (b.shape, b.dtype)
        if not np.array_equal(a, b):
            scale = np.max(abs(b * 1.0), where=np.isfinite(b), initial=1)
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * scale)


def noise(like, seed):
    real, imaginary = np.random.default_rng(seed).uniform(0.3, 1, (2, *like.shape))
    return np.asarray(real + 1j * imaginary if like.dtype.kind == "c" else real, like.dtype)


class Example:
    """One call of one operation."""

    def __init__(self, domain, call):
        self.domain, self.call, self.point = domain, call, call.point()
        self.f = domain.bound(domain.public, call)
        self.moving = [k for k, x in enumerate(self.point) if is_floating(x)]
        self.directions = [noise(self.point[k], k) for k in self.moving]

    def expected(self, *values):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.domain.bound(self.domain.reference or self.domain.public, self.call)(
                *values
            )

    def cost(self, moved, values):
        """One real number that depends on all results, as a function of the floating variables."""
        values = dict(enumerate(values)) | dict(zip(self.moving, moved))
        results = filter(is_floating, self.f(*map(mg.asarray, values.values())))
        terms = [np.real(np.sum(y * noise(y, 99 + k))) for k, y in enumerate(results)]
        return sum(terms, np.float64(0))

    def with_gradients(self, *values):
        moved = [values[k] for k in self.moving]
        return [*self.f(*map(mg.asarray, values)), *mg.grad(self.cost)(moved, values)]

    def on_a_line(self, t):
        """Any wrong entry of a Jacobian shows along a line in general position."""
        moved = [self.point[k] + (t - 1) * v for k, v in zip(self.moving, self.directions)]
        return self.cost(moved, self.point)

    def assert_like_reference(self, got, expected, tolerance=1e-9):
        if invariant := self.domain.invariant:
            got, expected = (list(invariant(*map(plain, results))) for results in (got, expected))
        assert_same(got, expected, tolerance)

    def check_values(self):
        """They are NumPy's, and follow a later change of the arguments only where NumPy's do."""
        arrays = self.call.point()
        tensors = [mg.Tensor(x) for x in arrays]
        got, expected = self.f(*tensors), self.expected(*arrays)
        self.assert_like_reference(got, expected)
        for array, tensor, other in zip(arrays, tensors, self.call.point(1)):
            array[...] = tensor[...] = other
        self.assert_like_reference(got, expected)

    def check_plain_arrays(self):
        if self.domain.name in OPERATIONS and not self.domain.function:
            got = self.domain.bound(OPERATIONS[self.domain.name], self.call)(*self.point)
            self.assert_like_reference(got, self.expected(*self.point))

    def check_single_precision(self):
        narrow = {"f": np.float32, "c": np.complex64}
        arrays = [x.astype(narrow.get(x.dtype.kind, x.dtype)) for x in self.point]
        expected = self.expected(*arrays)
        got = self.with_gradients(*arrays)
        self.assert_like_reference(got[: len(expected)], expected, 1e-3)
        assert [g.dtype for g in got[len(expected) :]] == [arrays[k].dtype for k in self.moving]

    def check_derivatives(self):
        """Reverse mode to the second order, by finite differences; and then forward mode."""
        mg.gradcheck(self.on_a_line, 1.0, order=2)
        slope = mg.grad(self.on_a_line)
        first, second = mg.value_and_grad(slope)(1.0)
        forward = [mg.jvp(f, (1.0,), (1.0,))[1] for f in (self.on_a_line, slope)]
        assert_same(forward, [first, second], 1e-7)

    def check_batched(self):
        members = [self.with_gradients(*self.call.point(k)) for k in (0, 1)]
        looped = [np.stack([plain(y) for y in pair]) for pair in zip(*members)]
        assert_same(mg.vmap(self.with_gradients)(*self.call.batch), looped)
        if len(self.point) > 1:  # and with all but the last variable shared
            *shared, _ = self.point
            last = self.with_gradients(*shared, self.call.point(1)[-1])
            got = mg.vmap(lambda x: self.with_gradients(*shared, x))(self.call.batch[-1])
            assert_same([y[1] for y in got], last)

    def check_mixed_arguments(self):
        """Each variable in turn is batched, while the others are plain arrays."""
        if self.domain.name not in OPERATIONS or self.domain.writes or len(self.point) < 2:
            return
        f = self.domain.bound(self.domain.function or OPERATIONS[self.domain.name], self.call)
        for k, values in enumerate(self.call.batch):

            def of_one(x, k=k):
                return f(*self.point[:k], x, *self.point[k + 1 :])

            assert_same([y[1] for y in mg.vmap(of_one)(values)], of_one(np.array(values[1])))

    def check_compiled(self):
        compiled = mg.jit(self.with_gradients, strict=True)
        for member in (0, 1):
            point = self.call.point(member)
            assert_same(compiled(*point), self.with_gradients(*point))
        assert compiled.compiled.traces == 1 or self.domain.name == "roots"  # its dtype can change

    def has_gradient(self):
        tensors = [mg.Tensor(x, requires_grad=is_floating(x)) for x in self.point]
        return any(getattr(y, "requires_grad", False) for y in self.f(*tensors))
