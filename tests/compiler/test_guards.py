"""A compiled function sees every change to what it reads."""

import collections
import dataclasses
import functools
import gc
import os
import tracemalloc
import types
import warnings

import numpy as np
import pytest

import minigrad as mg
from minigrad.compiler import JitWarning
from tests.compiler.helpers import ONES, X, Y, assert_same_state, faithful, replayed, training

pytestmark = faithful

rate = 0.5


def test_a_global_is_not_frozen(monkeypatch):
    f = mg.jit(lambda w: w - rate * 2 * w)
    assert replayed(f, np.array(8.0)) == 0
    monkeypatch.setitem(globals(), "rate", 0.125)
    assert f(np.array(8.0)) == 6


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float


class Base:
    k = 2.0

    @property
    def doubled(self):
        return 2 * self.k


class Derived(Base):
    pass


def closure():
    k = 2.0

    def change():
        nonlocal k
        k = 5.0

    return (lambda: k), change


def attribute(make, read=lambda box: box.k):
    box = make()
    return (lambda: read(box)), lambda: setattr(box, "k", 5.0)


def item(box, key, read):
    return (lambda: read(box)), lambda: box.__setitem__(key, 5.0)


def class_attribute():
    cls = type("Settings", (Base,), {"k": 2.0})
    box = cls()
    return (lambda: box.doubled), lambda: setattr(cls, "k", 5.0)


def method():
    cls = type("Model", (), {"__call__": lambda self: 2.0})
    box = cls()
    return (lambda: box()), lambda: setattr(cls, "__call__", lambda self: 5.0)


def default():
    def read(k=[2.0]):  # noqa: B006
        return k[0]

    return read, lambda: read.__defaults__[0].__setitem__(0, 5.0)


def growing(box, add):
    return (lambda: sum(box)), lambda: add(box, 5.0)


def replaced_tensor():
    box = types.SimpleNamespace(t=mg.Tensor(2.0))
    return (lambda: box.t), lambda: setattr(box, "t", mg.Tensor(5.0))


def reshaped_tensor():
    t = mg.Tensor(np.ones(2))
    return (lambda: len(t)), lambda: setattr(t, "data", np.ones(5))


def view_of_a_tensor():
    t = mg.Tensor([2.0, 3.0])
    view = t[:1]
    return (lambda: view), lambda: t.__setitem__(0, 5.0)


def frame():
    table = pytest.importorskip("pandas").DataFrame({"k": [2.0, 3.0]})
    return (lambda: table["k"].to_numpy().sum()), lambda: table.iloc.__setitem__((0, 0), 5.0)


def environment():
    os.environ["MINIGRAD_TEST_K"] = "2"
    return (lambda: float(os.environ["MINIGRAD_TEST_K"])), lambda: os.environ.update(
        MINIGRAD_TEST_K="5"
    )


def nested_jit():
    read, change = closure()
    inner = mg.jit(lambda x: x * read())
    return (lambda: inner(mg.Tensor(1.0))), change


def shadowed_by_a_subclass():
    cls = type("Settings", (Base,), {})
    return (lambda: cls().k), lambda: setattr(cls, "k", 5.0)


def reloaded():
    def read():
        return 2.0

    return read, lambda: setattr(read, "__code__", (lambda: 5.0).__code__)


def notebook():
    scope = {"__name__": "notebook"}
    return eval("lambda: abs(-2.0)", scope), lambda: scope.update(abs=np.square)


def matched(box):
    match box:
        case Slotted(value):
            return value


def cached():
    settings = functools.cache(lambda: {"k": 2.0})
    return (lambda: settings()["k"]), lambda: settings().update(k=5.0)


def read_only_array():
    x = np.full(3, 2.0)
    alias = x[:]
    x.flags.writeable = False
    return (lambda: x.sum()), lambda: alias.fill(5.0)


SOURCES = {
    "read-only array": read_only_array,
    "subclass": shadowed_by_a_subclass,
    "reloaded code": reloaded,
    "hidden built-in": notebook,
    "match": lambda: attribute(lambda: Slotted(2.0), matched),
    "cache": cached,
    "closure": closure,
    "attribute": lambda: attribute(lambda: types.SimpleNamespace(k=2.0)),
    "slot": lambda: attribute(lambda: Slotted(2.0)),
    "shadowed class attribute": lambda: attribute(Derived, lambda box: box.doubled),
    "computed name": lambda: attribute(lambda: Slotted(2.0), lambda b: getattr(b, "K".lower())),
    "class attribute": class_attribute,
    "method": method,
    "default": default,
    "list": lambda: item([2.0], 0, lambda box: box[0]),
    "long list": lambda: item([2.0] * 99, 50, sum),
    "dict": lambda: item({"k": 2.0}, "k", lambda box: box["k"]),
    "new key": lambda: item({}, "k", lambda box: box.get("k", 2.0)),
    "array": lambda: item(np.full(3, 2.0), 1, lambda box: np.exp(box).sum()),
    "large array": lambda: item(np.zeros(50_000), 7, lambda box: box[5:8]),
    "partial": lambda: item([2.0], 0, lambda box: functools.partial(max, box)()),
    "set": lambda: growing({2.0}, set.add),
    "deque": lambda: growing(collections.deque([2.0]), collections.deque.append),
    "replaced tensor": replaced_tensor,
    "reshaped tensor": reshaped_tensor,
    "view": view_of_a_tensor,
    "data frame": frame,
    "environment": environment,
    "nested jit": nested_jit,
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_change_is_seen_at_the_next_call(source):
    read, change = SOURCES[source]()
    f = mg.jit(lambda x: x * read())
    with warnings.catch_warnings():
        if source == "data frame":  # pandas fills caches as it is read
            warnings.simplefilter("ignore", JitWarning)
        before = [np.array(f(ONES)) for _ in range(3)][-1]
        change()
        after = np.array(f(ONES))
    assert not np.array_equal(before, after)
    np.testing.assert_array_equal(after, ONES * read())


def test_a_captured_array_is_copied_once_however_many_programs_use_it():
    data = np.random.default_rng(0).normal(size=(2000, 200))
    cost, w = lambda w: np.sum(np.tanh(data @ w)), np.ones(200)
    replayed(mg.jit(mg.grad(lambda w: np.sum(w * w))), w)  # so that all is imported
    tracemalloc.start()
    programs = [mg.jit(cost), mg.jit(mg.grad(cost))]
    found = [replayed(f, w) for f in programs]
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1.5 * data.nbytes
    np.testing.assert_allclose(found[1], (1 - np.tanh(data @ w) ** 2) @ data, atol=1e-9)


@pytest.mark.parametrize("dtype", [float, ">f4", complex, "M8[s]", "U2", object])
@pytest.mark.parametrize(
    "cut", [np.s_[:], np.s_[::-1, ::2], np.s_[:1], np.s_[0, 0, ...]], ids=range(4)
)
@pytest.mark.parametrize("order", "CF")
def test_a_change_is_seen_in_a_captured_array_of_any_kind(order, cut, dtype):
    table = np.arange(12).reshape(3, 4).astype(dtype, order)[cut]
    seven = np.array(7).astype(dtype)
    f = mg.jit(lambda x: x * np.sum(table == seven))
    before = replayed(f, ONES)
    table[(0,) * table.ndim] = seven[()]
    assert (replayed(f, ONES) - before).tolist() == [1, 1, 1]


def test_captured_arrays_that_are_nearly_alike_stay_apart():
    a, b = np.zeros((2, 1000))
    a[1], b[2] = 1, 1
    f = mg.jit(lambda x: (x * a, x * b))
    assert [y.argmax() for y in replayed(f, np.ones(1000))] == [1, 2]


def test_the_learning_rate_changes_with_no_new_trace():
    (net, opt, step), (twin, twin_opt, twin_step) = training(), training()
    step = mg.jit(step)
    for k in range(5):
        opt.lr = twin_opt.lr = 0.1 / (k + 1)
        np.testing.assert_allclose(step(X, Y).item(), twin_step(X, Y).item(), rtol=1e-5)
    assert step.compiled.traces == 1
    assert_same_state(net, twin)


def test_the_learning_rate_decays_inside_the_step():
    _, opt, step = training()

    @mg.jit
    def decaying():
        step(X, Y)
        opt.lr *= 0.5

    for _ in range(3):
        decaying()
    assert opt.lr == 0.1 / 8


def test_freezing_a_parameter_is_seen():
    net, _, step = training()
    replayed(step := mg.jit(step), X, Y)
    w = next(iter(net.parameters()))
    w.requires_grad, before = False, w.data
    step(X, Y)
    np.testing.assert_array_equal(w.data, before)


def test_no_grad_is_seen():
    w = mg.Tensor(ONES, requires_grad=True)
    f = mg.jit(lambda x: w * x)
    assert replayed(f, ONES).requires_grad
    with mg.no_grad():
        assert not replayed(f, ONES).requires_grad
