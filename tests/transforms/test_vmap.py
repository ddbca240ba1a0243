"""vmap gives what a loop would."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.core import Primitive
from minigrad.ops.shapes import windows
from tests.engine.helpers import both_ways, close

rng = np.random.default_rng(0)
A, B = rng.normal(size=(2, 3, 3, 3))


def looped(f, in_axes):
    def loop(*args):
        (size,) = {x.shape[k] for x, k in zip(args, in_axes) if k is not None}
        rows = [
            [x if k is None else np.take(x, i, k) for x, k in zip(args, in_axes)]
            for i in range(size)
        ]
        return np.stack([f(*row) for row in rows])

    return loop


unbatchable = Primitive(
    "scaled",
    lambda a, b: a * b.sum(),
    lambda g, z, a, b: g * b.sum(),
    lambda g, z, a, b: (g * a).sum() + 0 * b,
)
scaled = Primitive("scaled", unbatchable.impl, *unbatchable.rules, transparent=True)
FUNCTIONS = {
    "broadcasting": lambda a, b: np.where(a[0] > 0, a[0, 0] * b, b[:, :1]),
    "products": lambda a, b: a @ b + a[0] @ b + (a[None] @ b[0]) + a[1] @ b[1],
    "reductions": lambda a, b: np.max(a, 0) * b.sum() + np.cumprod(a * b, 1) + np.argmax(a, 1),
    "shapes": lambda a, b: np.concatenate([a.T, np.broadcast_to(b[0], (2, 3))]).reshape(3, -1),
    "windows": lambda a, b: windows(a * b, axis=1, size=2, step=1, dilation=1),
    "softmax": lambda a, b: mg.softmax(a, 0) * mg.logsumexp(a * b),
    "transparent": scaled,
    "no rule": unbatchable,
    "nested": lambda a, b: mg.vmap(mg.vmap(np.dot, (None, 0)), (0, None))(a, b),
    "data": lambda a, b: a * mg.asarray(a * b).detach(),
}


@both_ways
@pytest.mark.parametrize("in_axes", [(0, 0), (1, None), (None, -1)], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_match_a_loop(name, in_axes, run):
    f = FUNCTIONS[name]
    args = [x[0] if k is None else x for x, k in zip((A, B), in_axes)]

    def cost(f):
        return lambda *args: np.sum(np.sin(f(*args)))

    close(run(mg.vmap(f, in_axes))(*args), looped(f, in_axes)(*args))
    each = mg.grad(cost(f), (0, 1))
    per_sample = run(mg.vmap(each, in_axes))(*args)
    together = run(mg.grad(cost(mg.vmap(f, in_axes)), (0, 1)))(*args)
    for k, axis in enumerate(in_axes):
        expected = looped(lambda *args, k=k: each(*args)[k], in_axes)(*args)
        close(per_sample[k], expected)
        close(together[k], expected.sum(0) if axis is None else np.moveaxis(expected, 0, axis))


ITEMS = st.sampled_from(["i", "j", "i", "j", 1, slice(None), slice(1, None), None, ..., True])


@settings(max_examples=150)
@given(
    items=st.lists(ITEMS, min_size=1, max_size=4).filter(lambda items: items.count(...) < 2),
    mapped=st.tuples(*[st.sampled_from([0, None])] * 4).filter(lambda axes: 0 in axes),
    shape=st.sampled_from([(), (2,), (3, 1)]),
    full=st.booleans(),
)
def test_any_index_with_any_part_batched(items, mapped, shape, full):
    def index(i, j):
        return tuple({"i": i, "j": j}[item] if type(item) is str else item for item in items)

    def f(x, values, i, j):
        x, y = mg.asarray(x), mg.Tensor(x)
        y[index(i, j)] = values
        return np.sum(np.sin(y) * x) + np.cumsum(x[index(i, j)] * values)

    rng = np.random.default_rng(1)
    x, i, j = (
        rng.normal(size=(2, 3, 4, 3, 3)),
        rng.integers(-3, 3, (2, *shape)),
        rng.integers(3, size=(2, 2)),
    )
    values = rng.normal(size=(2, *x[0][index(i[0], j[0])].shape[not full :]))
    args = [a[0] if k is None else a for a, k in zip((x, values, i, j), mapped)]
    for g in f, *(mg.grad(lambda *args: np.sum(f(*args)), k) for k in (0, 1)):
        close(mg.vmap(g, mapped)(*args), np.asarray(looped(g, mapped)(*args)))


def test_a_transparent_primitive_keeps_its_own_rule():
    straight_through = Primitive("round", np.floor, lambda g, z, x: g, transparent=True)
    close(mg.grad(lambda x: np.sum(mg.vmap(straight_through)(x)))(A), np.ones_like(A))


def test_the_function_runs_once():
    calls = []
    mg.vmap(mg.grad(lambda x: calls.append(x.shape) or np.sum(x)))(A)
    assert calls == [(3, 3)]


@both_ways
def test_axes_follow_containers(run):
    def f(p, c):
        return {"sum": p["a"] + p["b"], "same": c}

    out = run(mg.vmap(f, ({"b": None, "a": 1}, None), {"sum": -1, "same": None}))(
        {"a": A, "b": B[0]}, B
    )
    close(out["sum"], np.moveaxis(A, 1, -1) + B[0][..., None])
    close(out["same"], B)
    close(mg.vmap(lambda a, b: a * b)(A, b=B), A * B)


def escape(x):
    outside = mg.zeros(())
    mg.vmap(outside.fill)(x)
    return outside + 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.vmap(np.add)(A, B[:2]), r"one length, but got \[2, 3\]"),
        (lambda: mg.vmap(np.add)(A, 1.0), "give None"),
        (lambda: mg.vmap(np.add, (0,))(A, B), "in_axes"),
        (lambda: mg.vmap(np.sin, out_axes=None)(A), "out_axes is None"),
        (lambda: mg.vmap(lambda x: 1 if x > 0 else 0)(A[0, 0]), "np.where"),
        (lambda: mg.vmap(lambda x: x[x > 0])(A), "mask"),
        (lambda: mg.vmap(lambda x: x[0, 0, 0])(A), "too many indices"),
        (lambda: escape(A[0, 0]), "escaped from vmap"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(Exception, match=message):
        call()
