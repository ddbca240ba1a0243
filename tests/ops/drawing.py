"""The vocabulary in which domains.py says how each operation may be called."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.special
from hypothesis import strategies as st

from minigrad import testing
from minigrad.core import OPERATIONS
from minigrad.transforms.trees import flatten, unflatten


@dataclass
class Variable:
    """An argument that is given as a tensor. It has two values: a batch, or a call and a replay."""

    values: np.ndarray

    def then(self, change):
        return Variable(np.stack([change(value) for value in self.values]))


class Call:
    """Arguments, with variables anywhere among them."""

    def __init__(self, *args, **kwargs):
        self.leaves, self.tree = flatten((args, kwargs))
        self.batch = [x.values for x in self.leaves if isinstance(x, Variable)]

    def __repr__(self):
        return f"Call{self.given(self.point())}"

    def point(self, member=0):
        return [np.array(values[member]) for values in self.batch]

    def given(self, values):
        rest = iter(values)
        leaves = [next(rest) if isinstance(x, Variable) else x for x in self.leaves]
        return unflatten(self.tree, leaves)


class Draw:
    """Draws the arguments of one example. `shape` is that of the latest array."""

    def __init__(self, draw, dtype):
        self.draw, self.dtype, self.shape = draw, dtype, ()

    def pick(self, *options):
        """Evenly: in a few examples, `sampled_from` seldom gets past the first options."""
        return options[int(self.draw(testing.arrays((), (0, len(options)))))]

    def flag(self):
        return self.pick(False, True)

    def int(self, low, high):
        return self.draw(st.integers(low, high))

    def dims(self, least=0, most=3, side=1):
        return self.draw(testing.shapes(least, most, side, side + 2))

    def array(self, shape=None, domain=testing.REAL, real=False):
        self.shape = self.dims() if shape is None else tuple(shape)
        dtype = np.float64 if real else self.dtype
        return Variable(self.draw(testing.arrays((2, *self.shape), domain, dtype)))

    def ranked(self, least=1, most=3, side=1):
        return self.array(self.dims(least, most, side))

    def vector(self, least=1):
        return self.array([self.int(least, least + 3)])

    def like(self, domain=testing.REAL, real=False):
        return self.array(self.shape, domain, real)

    def broadcastable(self, *domains):
        arrays = self.draw(testing.broadcastable_arrays(*domains))
        return [self.array(x.shape, domain) for x, domain in zip(arrays, domains)]

    def integers(self, shape, low, high):
        return self.array(shape, (low, high + 1), real=True).then(lambda x: np.floor(x).astype(int))

    def mask(self):
        return self.like(real=True).then(lambda x: x > -0.5)

    def gappy(self):
        """An array with some NaNs, but in no row only those."""
        x = self.ranked(side=2)
        is_gap = np.indices(self.shape).sum(0) % 3 == 1
        return x.then(lambda x: np.where(is_gap, np.nan, x))

    def rising(self, n):
        return self.array([n], (0.3, 1), real=True).then(lambda x: np.cumsum(x) - 1.5)

    def matrices(self, square=True, definite=False, stack=True):
        m, n = self.int(1, 4), self.int(1, 4)
        self.shape = (*self.pick((), (2,) * stack), m, m if square else n)
        return Variable(self.draw(testing.matrices((2, *self.shape), definite, self.dtype)))

    def axis(self, extra=0):
        return self.draw(testing.axes(len(self.shape) + extra, several=False))

    def axis_or_none(self):
        return self.pick(self.axis(), None)

    def axes(self):
        return self.draw(testing.axes(len(self.shape)))

    def order(self):
        return tuple(self.draw(st.permutations(range(len(self.shape)))))


@dataclass
class Domain:
    """How to call an operation, and what to expect of it."""

    name: str
    arguments: Callable[[Draw], Call]
    complex: bool = False  # it takes complex numbers too
    flat: bool = False  # it is piecewise constant
    dynamic: bool = False  # values decide a shape, so it can be neither batched nor compiled
    writes: bool = False  # it changes its first argument
    function: Callable | None = None  # where the name finds none
    reference: Callable | None = None  # where NumPy and SciPy have no such function
    invariant: Callable | None = None  # what to compare of a result that is not unique

    def calls(self):
        kinds = st.sampled_from([np.float64, np.complex128] if self.complex else [np.float64])
        return st.composite(lambda draw: self.arguments(Draw(draw, draw(kinds))))()

    @property
    def original(self):
        """The function of this name in NumPy or SciPy."""
        try:
            return operator.attrgetter(self.name)(scipy if "special." in self.name else np)
        except AttributeError:
            return None

    @property
    def public(self):
        """What a user calls."""
        return self.function or self.original or OPERATIONS[self.name]

    def bound(self, function, call):
        """`function` as a map from the variables of a call to a list of results."""

        def f(*values):
            args, kwargs = call.given(values)
            if self.writes:
                function(target := args[0].copy(), *args[1:], **kwargs)
                return [target]
            return flatten(function(*args, **kwargs))[0]

        return f


DOMAINS: dict[str, Domain] = {}


def domain(names, arguments, **traits):
    for name in names.split():
        assert name not in DOMAINS, name
        DOMAINS[name] = Domain(name, arguments, **traits)


def elementwise(names, *intervals, **traits):
    domain(names, lambda d: Call(*d.broadcastable(*intervals)), **traits)
