"""Random array programs, to compare compiled results with eager ones.

The inputs are small whole numbers, with some NaNs and infinities, and results are clipped. Sums are
thus exact in any order, and a comparison cannot flip through rounding. Only the last step rounds.
"""

import math

import numpy as np

import minigrad as mg
from minigrad.ops.products import contract
from minigrad.ops.shapes import windows

LENGTHS = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 31, 33, 64, 70, 130, 600, 5000]
MOST = 60_000


class Builder:
    """Builds a program by running it: each step is a function of the list of all values so far."""

    def __init__(self, random):
        self.random, self.numbers = random, np.random.default_rng(random.getrandbits(32))
        self.dtype = random.choice([np.float32, np.float64])
        self.wild, self.empty = random.random() < 0.3, random.random() < 0.05
        self.inputs, self.steps, self.values = [], [], []

    def shape(self, ndim=None, most=MOST):
        shape = []
        for _ in range(self.random.randint(0, 4) if ndim is None else ndim):
            fitting = [n for n in LENGTHS if n * math.prod(shape) <= most] or [1]
            shape.append(self.random.choice(fitting + [0] * self.empty))
        self.random.shuffle(shape)
        return tuple(shape)

    def given(self, x):
        self.inputs.append(x)
        return self.add(len(self.inputs) - 1)

    def input(self, shape, dtype=None):
        x = self.numbers.integers(-3, 4, shape).astype(dtype or self.dtype)
        for special in (np.nan, np.inf, -np.inf) if self.wild and x.dtype.kind == "f" else ():
            x[self.numbers.random(shape) < 0.3 / (x.size + 1)] = special
        layout = self.random.random()
        if layout < 0.1 and x.ndim:
            x = np.asfortranarray(x)
        elif layout < 0.2 and x.ndim:
            x = np.repeat(x, 2, -1)[..., ::-2]
        return self.given(x)

    def add(self, step):
        self.steps.append(step)
        self.values.append(self.inputs[step] if isinstance(step, int) else step(self.values))
        return len(self.values) - 1

    def pick(self):
        i = self.random.choice(range(len(self.values))[-4:])
        while self.values[i].dtype.kind != "f":
            i -= 1
        return i, self.values[i].shape

    def partner(self, shape):
        fitting = [i for i, x in enumerate(self.values) if x.shape == shape]
        if fitting and self.random.random() < 0.5:
            return self.random.choice(fitting)
        own = [n if self.random.random() < 0.7 else 1 for n in shape]
        dtype = self.random.choice([None] * 8 + [np.float64, np.int8, np.uint8, np.int64, bool])
        return self.input(own[self.random.randint(0, len(own)) // 2 :], dtype)

    def axes(self, shape):
        return tuple(k for k in range(len(shape)) if self.random.random() < 0.5)

    def cut(self, n):
        ends = [self.random.choice([None, self.random.randint(-n, n)]) for _ in range(2)]
        cut = slice(*ends, self.random.choice([1, 1, 1, 2, -1, 3]))
        return cut if self.empty or range(n)[cut] else slice(None)

    def index(self, shape):
        """A function that gives an index, since its arrays are among the values."""
        items = [self.cut(n) for n in shape]
        if shape and all(shape) and self.random.random() < 0.5:
            k, count = self.random.randrange(len(shape)), self.random.choice([1, 1, 2])
            spread = self.shape(self.random.randint(0, 2), most=9)
            arrays = [
                self.given(self.numbers.integers(-n, n, spread)) for n in shape[k : k + count]
            ]
            return lambda v: (*items[:k], *(v[i] for i in arrays), *items[k + count :])
        items = [
            self.random.randrange(n) if n and self.random.random() < 0.2 else item
            for n, item in zip(shape, items)
        ]
        return lambda v: tuple(items)

    # The kinds of step. Each gets a value's number and shape.

    def unary(self, i, shape):
        f = self.random.choice([np.negative, np.abs, np.square, np.sign, np.floor, mg.relu])
        return lambda v: f(v[i])

    def binary(self, i, shape):
        f = self.random.choice([np.add, np.subtract, np.multiply, np.maximum, np.minimum])
        j = self.partner(shape)
        return lambda v: np.clip(f(v[i], v[j]), -9, 9) if f is np.multiply else f(v[j], v[i])

    def select(self, i, shape):
        f = self.random.choice([np.less, np.greater_equal, np.equal, np.not_equal])
        j, k = self.partner(shape), self.partner(shape)
        return lambda v: np.where(f(v[i], v[j]), v[i], v[k])

    def reduce(self, i, shape):
        f = self.random.choice([np.sum, np.sum, np.max, np.min]) if all(shape) else np.sum
        axes, keep = self.axes(shape), self.random.random() < 0.5
        return lambda v: np.clip(f(v[i], axes, keepdims=keep), -9, 9)

    def centre(self, i, shape):
        f, axes = self.random.choice([np.sum, np.max]) if all(shape) else np.sum, self.axes(shape)
        return lambda v: v[i] - np.clip(f(v[i], axes, keepdims=True), -9, 9)

    def transpose(self, i, shape):
        axes = self.random.sample(range(len(shape)), len(shape))
        return lambda v: v[i].transpose(axes)

    def reshape(self, i, shape):
        k = self.random.randint(0, len(shape))
        new = self.random.choice(
            [(math.prod(shape[:k]), *shape[k:]), (*shape[:k], math.prod(shape[k:]))]
        )
        return lambda v: v[i].reshape(new)

    def read(self, i, shape):
        index = self.index(shape)
        return lambda v: v[i][index(v)]

    def stencil(self, i, shape):
        if not shape or min(shape) < 2:
            return self.unary(i, shape)
        k = self.random.randrange(len(shape))
        ahead, behind = ((slice(None),) * k + (cut,) for cut in (slice(1, None), slice(-1)))
        return lambda v: np.clip(v[i][ahead] * v[i][behind] - v[i][behind], -9, 9)

    def write(self, i, shape):
        index = self.index(shape)
        j = self.partner(np.shape(self.values[i][index(self.values)]))

        def step(v):
            y = np.copy(v[i])
            y[index(v)] = v[j]
            return y

        return step

    def join(self, i, shape):
        j, axis = self.input(shape), self.random.randint(0, len(shape))
        if axis < len(shape):
            return lambda v: np.concatenate([v[i], v[j], -v[i]], axis)
        return lambda v: np.stack([v[j], v[i]], axis)

    def slide(self, i, shape):
        if not shape or not all(shape):
            return self.unary(i, shape)
        axis = self.random.randrange(len(shape))
        step, dilation = self.random.randint(1, 3), self.random.choice([1, 1, 2])
        size = self.random.randint(1, min(4, (shape[axis] - 1) // dilation + 1))
        return lambda v: windows(v[i], axis=axis, size=size, step=step, dilation=dilation)

    def matmul(self, i, shape):
        if not shape:
            return self.unary(i, shape)
        columns = self.shape(1, MOST // max(1, shape[-1], math.prod(shape[:-1])))
        j = self.input(
            (*columns, shape[-1]) if (flip := self.random.random() < 0.5) else (shape[-1], *columns)
        )
        return lambda v: np.clip(v[i] @ (v[j].T if flip else v[j]), -9, 9)

    def einsum(self, i, shape):
        own = list(range(len(shape)))
        shared = [k for k in own if self.random.random() < 0.6]
        summed = [k for k in shared if self.random.random() < 0.7]
        most = MOST // max(
            1, *(math.prod(shape[k] for k in ks) for ks in (shared, {*own} - {*summed}))
        )
        lengths = dict(enumerate((*shape, *self.shape(self.random.randint(0, 2), most))))
        other = [k for k in lengths if k in shared or k not in own]
        result = [k for k in lengths if k not in summed]
        self.random.shuffle(other)
        self.random.shuffle(result)
        j, labels = (
            self.input([lengths[k] for k in other]),
            (tuple(own), tuple(other), tuple(result)),
        )
        return lambda v: np.clip(contract(v[i], v[j], labels=labels), -9, 9)

    KINDS = (
        unary,
        binary,
        binary,
        select,
        reduce,
        centre,
        transpose,
        reshape,
        read,
        stencil,
        write,
        join,
        slide,
        matmul,
        einsum,
    )

    def grow(self):
        self.input(self.shape())
        for _ in range(self.random.randint(1, 8)):
            i, shape = self.pick()
            if math.prod(shape) <= 2 * MOST:
                self.add(self.random.choice(self.KINDS)(self, i, shape))
        return self

    def run(self, inputs):
        v = []
        for step in self.steps:
            v.append(inputs[step] if isinstance(step, int) else step(v))
        return v


@np.errstate(all="ignore")
def random_program(random):
    """A function and its arguments. It returns some values and, half of the time, gradients."""
    builder = Builder(random).grow()
    (last, shape), (other, _) = builder.pick(), builder.pick()
    early = random.choice([i for i, x in enumerate(builder.values) if x.dtype.kind == "f"])
    axes = builder.axes(builder.values[early].shape)
    smooth = random.choice([np.positive, np.tanh, np.sin, mg.sigmoid, mg.softplus])
    weights = builder.numbers.integers(-2, 3, shape).astype(builder.dtype)

    def values(*inputs):
        v = builder.run(inputs)
        return np.sum(v[last] * weights), (smooth(v[last]), v[other], np.sum(v[early] * 2, axes))

    floats = [k for k, x in enumerate(builder.inputs) if x.dtype.kind == "f"]
    f = mg.grad(values, floats, has_aux=True) if random.random() < 0.5 else lambda *x: values(*x)[1]
    return f, builder.inputs


@np.errstate(all="ignore")
def random_update(random):
    """A function that gives its tensors new values made from their old ones, and their first."""
    builder = Builder(random).grow()
    floats = [i for i, x in enumerate(builder.values) if x.dtype.kind == "f" and x.size]
    changes = {}
    for k, x in enumerate(builder.inputs):
        if x.dtype.kind == "f" and floats:
            alike = [i for i in floats if builder.values[i].size == x.size]
            changes[k] = (
                random.choice(alike[-3:] or floats),
                random.choice([0, 0, 1]),
                random.random() < 0.3,
            )

    def step(*tensors):
        v, new = builder.run(tensors), {}
        for k, (i, kept, flipped) in changes.items():
            x = tensors[k]
            y = (
                (v[i].T if flipped else v[i]).reshape(x.shape)
                if v[i].size == x.size
                else v[i].max()
            )
            new[k] = np.clip(x - y if kept or y.shape != x.shape else y, -3, 3).astype(x.dtype)
        for k, y in new.items():
            tensors[k].data = y

    return step, builder.inputs
