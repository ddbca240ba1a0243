"""Random programs of views, copies and writes give NumPy's values, and the right gradient.

Every step is linear, so the gradient can be checked exactly: the program is run on plain complex
arrays whose imaginary part is a direction, which then carries the derivative along.
"""

import copy
import math
import operator

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import minigrad as mg
from tests.engine.helpers import close, compiled

CUTS = [
    np.transpose,
    np.ravel,
    np.copy,
    np.squeeze,
    np.zeros_like,
    lambda x: np.full_like(x, np.sum(x) / 8),
    copy.copy,
    copy.deepcopy,
    lambda x: x.copy(),
    lambda x: x.flatten(),
    lambda x: x.reshape(-1),
    lambda x: x.reshape(x.shape[::-1]),
    lambda x: x.reshape(-1, order="F"),
    lambda x: np.moveaxis(x, 0, -1),
    lambda x: np.expand_dims(x, 0),
    lambda x: x * 2,
    lambda x: x.astype(x.dtype),
    lambda x: x.astype(x.dtype, copy=False),
]


def pattern(shape):
    return np.cos(np.arange(math.prod(shape))).reshape(shape)


def total(arrays):
    return sum((k + 1) * np.sum(a * pattern(a.shape)) for k, a in enumerate(arrays))


class Views(RuleBasedStateMachine):
    @initialize(shape=st.sampled_from([(4,), (2, 3), (3, 3), (4, 5, 4)]))
    def start(self, shape):
        self.point, self.direction = pattern(shape) + 2, np.sin(pattern(shape) * 5)
        self.leaf = mg.Tensor(self.point, requires_grad=True)
        self.tensors = self.first(self.leaf)
        self.arrays = self.first(self.point + 1j * self.direction)
        self.steps = []

    @staticmethod
    def first(x):
        return [x * 1, np.zeros_like(x)]

    def do(self, step):
        self.steps.append(step)
        step(self.arrays)
        step(self.tensors)

    def pick(self, data):
        k = data.draw(st.integers(0, len(self.arrays) - 1))
        return k, self.arrays[k].shape

    def draw_index(self, data, shape):
        rows = st.lists(st.integers(-shape[0], shape[0] - 1), min_size=1, max_size=3)
        basic = basic_indices(shape, allow_newaxis=True)
        index = data.draw(st.one_of(basic, basic, rows, st.just(pattern(shape) > 0)))
        return index, np.empty(shape)[index].shape

    def source(self, data, shape):
        """Values of a shape, made from one of the arrays."""
        j, own = self.pick(data)
        if own == shape:
            return lambda xs: xs[j] * 1
        return lambda xs: np.sum(xs[j]) / 8 * pattern(shape)

    @rule(data=st.data(), cut=st.sampled_from(CUTS))
    def rearrange(self, data, cut):
        k, _ = self.pick(data)
        if np.ndim(cut(self.arrays[k])):
            self.do(lambda xs: xs.append(cut(xs[k])))

    @rule(data=st.data())
    def read(self, data):
        k, shape = self.pick(data)
        index, found = self.draw_index(data, shape)
        if found and all(found):
            self.do(lambda xs: xs.append(xs[k][index]))

    @rule(data=st.data(), constant=st.booleans())
    def write(self, data, constant):
        k, shape = self.pick(data)
        index, found = self.draw_index(data, shape)
        values = (lambda xs: 7) if constant else self.source(data, found)
        self.do(lambda xs: operator.setitem(xs[k], index, values(xs)))

    @rule(data=st.data())
    def add_to_all(self, data):
        k, shape = self.pick(data)
        values = self.source(data, shape)
        self.do(lambda xs: operator.iadd(xs[k], values(xs)))

    @rule(data=st.data())
    def scale_a_piece(self, data):
        k, shape = self.pick(data)
        index, _ = self.draw_index(data, shape)

        def step(xs):
            xs[k][index] *= 3

        self.do(step)

    @invariant()
    def values_agree(self):
        # Reading refreshes a view, so most are left stale for later steps to find.
        close(self.tensors[-1].data, self.arrays[-1].real)

    def replay(self, x):
        xs = self.first(x)
        for step in self.steps:
            step(xs)
        return total(xs)

    def teardown(self):
        if not hasattr(self, "steps"):
            return
        expected, cost = total(self.arrays), total(self.tensors)
        close(cost.item(), expected.real)
        if cost.requires_grad:
            cost.backward()
            close(np.sum(self.leaf.grad * self.direction), expected.imag)
        close(mg.jvp(self.replay, (self.point,), (self.direction,)), (expected.real, expected.imag))
        close(mg.vmap(self.replay)(np.stack([self.point] * 2)), [expected.real] * 2)
        if len(self.steps) % 4 == 0:
            value, gradient = compiled(mg.value_and_grad(self.replay))(self.point)
            close([value, np.sum(gradient * self.direction)], [expected.real, expected.imag])


TestViews = Views.TestCase
TestViews.settings = settings(max_examples=80, stateful_step_count=15)
