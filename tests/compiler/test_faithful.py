"""`jit(f)` does what `f` does: it sees every change, and says so when it cannot replay."""

import collections
import copy
import dataclasses
import functools
import gc
import logging
import os
import random
import threading
import time
import types
import warnings
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler import JitError, JitWarning, steps

pytestmark = pytest.mark.filterwarnings("error::minigrad.compiler.JitWarning")
ONES = np.ones(3)
rate = 0.5


@pytest.fixture(autouse=True, params=["native", "numpy"])
def back_end(request, monkeypatch):
    monkeypatch.setattr(steps, "NATIVE", request.param == "native")


def replayed(f, *args):
    """The result of a call that is sure to be a replay."""
    f(*args)
    traces = f.compiled.traces
    result = f(*args)
    assert f.compiled.traces == traces and f.compiled.replays and not f.compiled.failure
    return result


def training(optimizer=optim.Adam, loss=nn.cross_entropy):
    mg.seed(0)
    net = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
    opt = optimizer(net.parameters(), lr=0.1)

    def step(x, y):
        opt.zero_grad()
        cost = loss(net(x), y)
        cost.backward()
        opt.step()
        return cost

    return net, opt, step


X, Y = np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4), np.array([0, 1, 2, 2, 1, 0])


def assert_same_state(a, b):
    for p, q in zip(a.parameters(), b.parameters(), strict=True):
        np.testing.assert_allclose(p.data, q.data, atol=1e-5)
        assert (p.grad is None) == (q.grad is None)
        if p.grad is not None:
            np.testing.assert_allclose(p.grad, q.grad, atol=1e-5)


# What a function reads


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


SOURCES = {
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


# Arguments and results


def test_equal_arguments_of_different_types():
    f, t = mg.jit(lambda t, k: t * k), mg.Tensor(np.arange(3, dtype=np.int32))
    assert replayed(f, t, 2).dtype == np.int32
    assert f(t, 2.0).dtype == np.float64
    assert np.signbit(f(t, -0.0).data).all() and not np.signbit(f(t, 0.0).data).any()


def test_python_floats_may_vary_in_double_precision():
    f = mg.jit(mg.grad(lambda x: x**3))
    assert [f(float(k)) for k in range(40)] == [3 * k * k for k in range(40)]
    assert f.compiled.traces == 2


def test_python_floats_may_vary_beside_float32():
    def f(x, k):
        return x - k / 2 * x, np.sqrt(k) * x, 1 / k

    compiled = mg.jit(f)
    for k in range(1, 40):
        for got, due in zip(compiled(X, k / 8), f(X, k / 8), strict=True):
            assert type(got) is type(due)
            np.testing.assert_allclose(got, due, rtol=1e-6, strict=True)
    assert compiled.compiled.traces == 2
    with pytest.raises(ZeroDivisionError):
        compiled(X, 0.0)


def test_a_float_that_numpy_widens_is_compiled_in():
    f = mg.jit(lambda x, k: x * np.add(k, 1))
    assert [f(X, k).dtype for k in (1.0, 2.0, 3.0)] == [np.float64] * 3


def test_stand_ins_answer_as_arrays():
    def f(x):
        kinds = isinstance(x, np.ndarray), type(x) is np.ndarray, not hasattr(x, "grad")
        kinds += (np.isscalar(x[0]) - 1,)
        return (x if isinstance(x, mg.Tensor) else mg.Tensor(x)) * sum(kinds)

    compiled = mg.jit(f)
    for out in (compiled(ONES), replayed(compiled, ONES)):
        assert type(out) is mg.Tensor and out.tolist() == [3, 3, 3]
    assert "isinstance" not in globals()


@pytest.mark.parametrize(
    "f",
    [lambda x: x * x.flags.c_contiguous, lambda x: {1: x}[x[0]]],
    ids=["flags", "hash"],
)
def test_where_a_stand_in_would_differ_the_call_is_done_again(f):
    w = mg.Tensor(0.0)

    def step(x):
        w.data += 1
        return f(x)

    with pytest.warns(JitWarning):
        assert mg.jit(step)(ONES).tolist() == [1, 1, 1]
    assert w.item() == 1


def duck_typed(x):
    try:
        return x.detach()
    except AttributeError:
        match x:
            case np.ndarray():
                return 2 * x + getattr(x, "requires_grad", 1)


def test_duck_typing_an_argument():
    assert replayed(mg.jit(duck_typed), ONES).tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    "f", [lambda k: {2.0: 7}.get(k, 5), lambda k: (k > 1) + (k > 0), lambda k: len(repr(k))]
)
def test_python_floats_stay_python_floats(f):
    compiled, ks = mg.jit(lambda x, k: x * f(k)), [1.0, 2.0, 0.25, 2.0]
    assert [compiled(ONES, k)[0] for k in ks] == [f(k) for k in ks]


def test_dispatch_on_the_type_of_an_argument():
    scale = functools.singledispatch(lambda x: 0 * x)
    scale.register(np.ndarray, lambda x: 2 * x)
    with pytest.warns(JitWarning, match="type"):
        assert mg.jit(lambda x: scale(x))(ONES).tolist() == [2, 2, 2]


def test_a_caught_error_is_not_compiled_in():
    def f(a):
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return 0 * a

    compiled = mg.jit(f)
    with pytest.warns(JitWarning, match="LinAlgError"):
        assert [compiled(k * np.eye(2))[0, 0] for k in (-1.0, 4.0)] == [0, 2]


def test_one_array_passed_twice():
    f = mg.jit(lambda a, b: a + b if a is b else a - b)
    assert replayed(f, ONES, ONES)[0] == 2 and f(ONES, ONES.copy())[0] == 0


def test_writing_to_an_empty_slice():
    def f(x):
        y = x + 1
        y[2:1] = x[:1]
        return y

    assert replayed(mg.jit(f), np.arange(3.0)).tolist() == [1, 2, 3]


def test_a_branch_on_a_python_float_stays_compiled():
    f = mg.jit(lambda x, k: x * k if k > 1 else x)
    assert [f(ONES, k)[0] for k in (0.5, 2.0, 3.0, 0.5, 2.0, 3.0)] == [1, 2, 3, 1, 2, 3]


def test_results_are_the_callers_to_keep():
    f = mg.jit(lambda w: 10 * w)
    assert [x[0] for x in [f(np.full(2, w)) for w in (1.0, 2.0, 3.0, 4.0)]] == [10, 20, 30, 40]
    twice = mg.jit(lambda x: (y := x + 1, y[:2], np.zeros(2)))
    for part in replayed(twice, ONES):
        part[...] = 7
    assert [part[0] for part in twice(ONES)] == [2, 2, 0]


def test_old_values_survive_updates_in_place():
    net, _, step = training()
    w, step, kept = next(iter(net.parameters())), mg.jit(step), []
    for _ in range(4):
        step(X, Y)
        kept += [(x, np.array(x)) for x in (w.data, w.grad, w.data[0], w.detach())]
    for x, then in kept:
        np.testing.assert_array_equal(np.array(x), then)


def test_swapping_state():
    a, b = mg.Tensor([1.0, 2.0, 3.0]), mg.Tensor([4.0, 5.0, 6.0])

    @mg.jit
    def step():
        a.data, b.data = b.data[::-1] + 1, a.data + b.data

    x, y = np.array(a), np.array(b)
    for _ in range(4):
        step()
        x, y = y[::-1] + 1, x + y
    assert (a.tolist(), b.tolist()) == (x.tolist(), y.tolist())


def test_a_tensor_argument_can_be_updated_or_passed_twice():
    @mg.jit
    def f(a, b):
        a += 1
        return a * b

    s, t = mg.Tensor(ONES), mg.Tensor(ONES)
    assert [f(s, t)[0].item() for _ in range(3)] == [2, 3, 4]
    assert [f(t, t)[0].item() for _ in range(3)] == [4, 9, 16]


def test_gradients_accumulate():
    w = mg.Tensor(ONES, requires_grad=True)
    f = mg.jit(lambda x: (w * x).sum().backward())
    for _ in range(5):
        f(2 * ONES)
    assert w.grad.tolist() == [10, 10, 10]


def test_containers_keywords_and_kinds_are_kept():
    Pair = collections.namedtuple("Pair", "a b")
    f = mg.jit(lambda p, *, k: {"sum": Pair(p["x"][0].sum(), [p["t"] * k]), "word": "w"})
    for _ in range(3):
        out = f({"x": (ONES,), "t": mg.Tensor(ONES)}, k=3)
        assert type(out["sum"].a) is np.float64 and type(out["sum"].b[0]) is mg.Tensor
        assert (out["sum"].a, out["sum"].b[0].tolist(), out["word"]) == (3, [3, 3, 3], "w")


@pytest.mark.parametrize(
    "odd",
    [
        lambda x: np.asfortranarray(x),
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(x.dtype.newbyteorder()),
        lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: copy.deepcopy(x).astype(copy.deepcopy(x.dtype)),
    ],
    ids=["fortran", "reversed", "swapped bytes", "unaligned", "another dtype object"],
)
def test_any_layout(odd):
    f = mg.jit(lambda x: np.tanh(x @ x.T).sum(0))
    np.testing.assert_allclose(replayed(f, odd(X)), replayed(f, X), rtol=1e-5)
    np.testing.assert_allclose(f(odd(X)), np.tanh(X @ X.T).sum(0), rtol=1e-5)


def test_no_rewrite_hides_an_infinity():
    with np.errstate(over="ignore"):
        assert replayed(mg.jit(lambda x: np.log(np.exp(x))), np.array(750.0)) == np.inf


def test_a_zero_gradient_hides_nan_in_a_product():
    x = np.array([[1, 2, 3], [np.nan, np.inf, 1], [4, 5, 6]])
    f = mg.grad(lambda w, x: np.where(np.isfinite(x[:, :1]), x @ w, 0).sum())
    with np.errstate(invalid="ignore"):
        assert replayed(mg.jit(f), np.ones((3, 2)), x).tolist() == [[5, 5], [7, 7], [9, 9]]


@pytest.mark.parametrize("rows", [1024, 1025, 1026, 8192, 8193, 8200])
def test_a_tall_product_with_any_remainder(rows):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 50, rows)).astype(np.float32)
    for f in (lambda a, b: a @ b.T, lambda a, b: a.T.copy().T @ b.T.copy()):
        np.testing.assert_array_equal(replayed(mg.jit(f), a, b), a @ b.T)


def test_an_old_array_is_read_after_its_update():
    def f(x):
        old, entries = 2 * x, x + 1
        new = old.copy()
        new[::-1] = entries
        return new, old * entries, entries.max(1)

    for got, due in zip(replayed(mg.jit(f), X), f(X), strict=True):
        np.testing.assert_array_equal(got, due)


def test_a_long_sum_keeps_its_digits():
    x = np.full(3_000_000, 0.1, np.float32)
    np.testing.assert_allclose(replayed(mg.jit(np.sum), x), x.sum(dtype=float), rtol=1e-5)


# Errors


@pytest.mark.parametrize("label", [-1, 3])
def test_an_error_leaves_the_state_as_eager_code_would(label):
    (net, _, step), (twin, _, twin_step) = training(), training()
    for f in (mg.jit(step), twin_step):
        f(X, Y), f(X, Y)
        with pytest.raises((ValueError, IndexError), match=str(label)):
            f(X, np.array([0, 1, 2, label, 1, 0]))
    assert_same_state(net, twin)


def test_an_index_out_of_range_raises_even_if_unused():
    for f in (mg.jit(lambda x, i: x[i]), mg.jit(lambda x, i: (x[i], x + 1)[1])):
        replayed(f, ONES, np.array([0, -3]))
        for wrong in (3, -4, 2**40):
            with pytest.raises(IndexError):
                f(ONES, np.array([0, wrong]))


# What cannot be replayed

rng, log, counter, batches = (
    np.random.default_rng(0),
    [],
    types.SimpleNamespace(n=0),
    iter(range(10**6)),
)


def counts(x):
    counter.n += 1
    return x


def writes_its_argument(x):
    x[0] += 1


UNREPLAYABLE = {
    "branch": lambda x: x if x.sum() > 0 else -x,
    "mask": lambda x: x[x > 0],
    "item": lambda x: x * x.sum().item(),
    "generator": lambda x: x + rng.normal(),
    "legacy random": lambda x: x + np.random.rand(),
    "unseeded generator": lambda x: x + np.random.default_rng().normal(),
    "python random": lambda x: x + random.random(),
    "clock": lambda x: x + time.time(),
    "print": lambda x: print("step"),
    "logging": lambda x: logging.getLogger("test").info("step"),
    "append": lambda x: log.append(x + 1),
    "iterator": lambda x: x + next(batches),
    "counter": counts,
}


@pytest.mark.parametrize("name", UNREPLAYABLE)
def test_one_warning_names_the_line(name):
    f = UNREPLAYABLE[name]
    compiled = mg.jit(f)
    with pytest.warns(JitWarning) as caught:
        for _ in range(4):
            compiled(ONES)
    line = f.__code__.co_firstlineno + (f is counts)
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, line)]
    with pytest.raises(JitError, match=f"line {line}"):
        mg.jit(f, strict=True)(ONES)


def test_uncompiled_calls_do_their_work():
    warnings.simplefilter("ignore", JitWarning)
    append = mg.jit(UNREPLAYABLE["append"])
    append(ONES), append(ONES)
    assert {type(x) for x in log} == {np.ndarray}

    draws = mg.jit(UNREPLAYABLE["generator"])
    assert len({draws(ONES)[0] for _ in range(3)}) == 3
    branch = mg.jit(UNREPLAYABLE["branch"])
    assert [branch(k * ONES)[0] for k in (1, -2, 3)] == [1, 2, 3]

    x, write = np.zeros(2), mg.jit(writes_its_argument)
    write(x), write(x)
    assert x.tolist() == [2, 0]

    costs, w = [], mg.Tensor(ONES, requires_grad=True)
    keep = mg.jit(lambda x: costs.append((w * x).sum()))
    keep(ONES), keep(ONES)
    costs[0].backward()
    assert isinstance(costs[0].data, np.ndarray) and w.grad.tolist() == [1, 1, 1]

    boxed = mg.jit(lambda x: types.SimpleNamespace(parts=[{"x": x + 1}]))(ONES)
    assert type(boxed.parts[0]["x"]) is np.ndarray

    state = {"x": np.zeros(2)}
    update = mg.jit(lambda s: s.update(x=s["x"] + 1))
    update(state), update(state)
    assert type(state["x"]) is np.ndarray and state["x"].tolist() == [2, 2]


def test_endless_retracing_ends():
    f = mg.jit(lambda x: x * 2)
    with pytest.warns(JitWarning, match="every call") as caught:
        assert [f(np.ones(n)).sum() for n in range(40)] == [2 * n for n in range(40)]
    assert len(caught) == 1


def test_steps_that_switch_between_training_and_evaluation():
    net = nn.Dropout(0.999)
    train, predict = mg.jit(lambda x: net.train()(x)), mg.jit(lambda x: net.eval()(x))
    for _ in range(20):
        assert np.array(train(ONES)).min() == 0 and net.training
        assert np.array(predict(ONES)).tolist() == [1, 1, 1] and not net.training
    assert max(train.compiled.traces, predict.compiled.traces) <= 2


def test_our_own_random_numbers_compile():
    f = lambda: mg.random.uniform(size=5)  # noqa: E731
    runs = []
    for g in (f, mg.jit(f, strict=True)):
        mg.seed(1)
        runs.append([g().tolist() for _ in range(3)])
    assert runs[0] == runs[1] and runs[0][1] != runs[0][2]


# Composition


def test_backward_through_a_compiled_function():
    (net, _, _), (twin, _, _) = training(), training()
    forward = mg.jit(net)
    for x in (X, 2 * X, 3 * X):
        x = x.copy()
        cost = forward(x).sum() ** 2
        (twin(x).sum() ** 2).backward()
        x[:] = 0
        cost.backward()
    assert forward.compiled.traces == 1
    for p, q in zip(net.parameters(), twin.parameters()):
        np.testing.assert_allclose(p.grad, q.grad, rtol=1e-4)


def test_a_returned_cost_is_spent():
    cost = replayed(mg.jit(training()[2]), X, Y)
    assert float(cost) > 0
    with pytest.raises(RuntimeError, match="already"):
        cost.backward()


def test_nesting_with_transforms():
    cube = mg.jit(lambda x: x**3)
    assert replayed(cube, np.array(2.0)) == 8
    assert mg.grad(mg.grad(cube))(2.0) == 12
    assert replayed(mg.jit(mg.grad(cube)), np.array(2.0)) == 12
    assert mg.vmap(cube)(np.arange(3.0)).tolist() == [0, 1, 8]
    assert [mg.grad(lambda a: mg.jit(lambda x: a * x)(np.array(5.0)))(1.0) for _ in range(3)] == [
        5
    ] * 3


def test_two_threads_at_once():
    f, wrong = mg.jit(lambda x: np.tanh(x @ x).sum(0)), []

    def work(seed):
        x = np.random.default_rng(seed).normal(size=(90, 90))
        due = np.tanh(x @ x).sum(0)
        wrong.extend(not np.allclose(f(x), due) for _ in range(100))

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [False] * 300 and gc.isenabled()


def test_a_function_is_freed_with_all_that_it_holds():
    net, opt, step = training()
    step = mg.jit(step)
    replayed(step, X, Y)
    alive = weakref.ref(net)
    del net, opt, step
    gc.collect()
    assert alive() is None
