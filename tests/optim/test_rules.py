"""Each rule against its formula, and what the base class promises of every rule."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
from minigrad import optim

RULES = {
    "GD": (optim.GD, {}),
    "decay": (optim.SGD, {"weight_decay": 0.5}),
    "momentum": (optim.SGD, {"momentum": 0.5}),
    "dampening": (optim.SGD, {"momentum": 0.5, "dampening": 0.75}),
    "nesterov": (optim.SGD, {"momentum": 0.5, "nesterov": True}),
    "Adagrad": (optim.Adagrad, {"lr_decay": 1.0, "initial_accumulator_value": 5.0}),
    "RMSprop": (optim.RMSprop, {"alpha": 0.75}),
    "centered": (optim.RMSprop, {"alpha": 0.5, "centered": True, "momentum": 0.5}),
    "Adam": (optim.Adam, {"betas": (0.5, 0.75)}),
    "amsgrad": (optim.Adam, {"betas": (0.5, 0.25), "amsgrad": True}),
    "AdamW": (optim.AdamW, {"betas": (0.5, 0.75), "weight_decay": 0.5}),
}
each_rule = pytest.mark.parametrize("name", RULES)
both_ways = pytest.mark.parametrize(
    "wrap", [lambda f: f, mg.jit(strict=True)], ids=["eager", "jit"]
)

# From w = 1 with η = 0.1, after the gradients 2 and then −1.
BY_HAND = {
    "GD": 1 - 0.1 * 2 + 0.1,
    "decay": 0.75 - 0.1 * (-1 + 0.5 * 0.75),
    "momentum": 1 - 0.1 * 2 - 0.1 * (1 - 1),
    "dampening": 1 - 0.1 * 2 - 0.1 * (1 - 0.25),
    "nesterov": 1 - 0.1 * 3 - 0.1 * (-1 + 0),
    "Adagrad": 1 - 0.1 * 2 / 3 + 0.05 / np.sqrt(10),
    "RMSprop": 1 - 0.1 * 2 / 1 + 0.1 / np.sqrt(0.75 + 0.25),
    "centered": 1 - 0.1 * 2 - 0.1 * (1 - 1 / np.sqrt(1.5)),
}


def make(name, parameters, lr=0.1):
    kind, settings = RULES[name]
    return kind(parameters, lr, **settings)


def stepping(optimizer, w, wrap=lambda f: f):
    """A function that takes one step along a given gradient."""

    def step(g):
        optimizer.zero_grad()
        (w * g).sum().backward()
        optimizer.step()

    return wrap(step)


def after(name, gradients, wrap=lambda f: f, dtype=np.float64):
    w = mg.Tensor(np.ones(np.shape(gradients)[1:], dtype), requires_grad=True)
    step = stepping(make(name, [w]), w, wrap)
    for g in gradients:
        step(np.array(g, dtype))
    return w.data


@both_ways
@pytest.mark.parametrize("name", BY_HAND)
def test_two_steps_by_hand(name, wrap):
    assert after(name, [2, -1], wrap) == pytest.approx(BY_HAND[name], abs=1e-7)


@pytest.mark.parametrize(
    ("name", "second"),
    [
        ("Adam", 0.9 - 0.1 * (1.5 / 0.75) / np.sqrt((0.75 * 4 + 0.25 * 1) / (1 - 0.75**2))),
        ("amsgrad", 0.9 - 0.1 * (1.5 / 0.75) / np.sqrt(0.75 * 16 / (1 - 0.25**2))),
        ("AdamW", 0.95 * 0.85 - 0.1 * (1.5 / 0.75) / np.sqrt(3.25 / (1 - 0.75**2))),
    ],
)
def test_adam_by_hand(name, second):
    assert after(name, [4, 1]) == pytest.approx(second, abs=1e-7)


@each_rule
def test_compiled_float32_follows_eager_float64(name):
    gradients = np.random.default_rng(0).normal(size=(6, 3, 5))
    compiled = after(name, gradients, mg.jit(strict=True), np.float32)
    assert compiled.dtype == np.float32
    assert_allclose(compiled, after(name, gradients), atol=2e-6)


@each_rule
def test_a_rule_computes_in_the_dtype_of_its_parameter(name):
    w = mg.Tensor(np.ones(3, np.float32), requires_grad=True)
    kind, settings = RULES[name]
    optimizer = kind([w], np.float64(0.1), **{k: np.array(x)[()] for k, x in settings.items()})
    seen, rule = [], optimizer.update
    optimizer.update = lambda *args, **slots: seen.append(rule(*args, **slots)) or seen[-1]
    stepping(optimizer, w)(np.ones(3, np.float32))
    results = seen[0] if type(seen[0]) is tuple else seen
    assert {x.dtype for x in results if x.shape} == {np.dtype(np.float32)}


@each_rule
def test_complex_parameters_descend(name):
    z = mg.Tensor([1 + 2j], requires_grad=True)
    optimizer = make(name, [z], 0.01)
    (z * np.conj(z)).real.sum().backward()
    optimizer.step()
    assert 0.9 < z.data.real < 1 and 1.9 < z.data.imag < 2


@both_ways
@pytest.mark.parametrize("name", ["momentum", "AdamW"])
def test_an_unused_or_frozen_parameter_does_not_move(name, wrap):
    used, unused, frozen = (mg.Tensor([1.0], requires_grad=True) for _ in range(3))
    optimizer = make(name, [used, unused, frozen])
    (used + unused + frozen).sum().backward()
    optimizer.step()
    frozen.requires_grad = False
    before = used.item()
    step = stepping(optimizer, used, wrap)
    for _ in range(3):
        step(np.ones(1))
    assert used.item() < before == unused.item() == frozen.item()


@both_ways
@each_rule
def test_a_snapshot_stays_and_can_be_returned_to(name, wrap):
    w = mg.Tensor([1.0, 2.0], requires_grad=True)
    optimizer = make(name, [w])
    step = stepping(optimizer, w, wrap)
    for _ in range(3):
        step(np.array([1.0, -2.0]))
    state, start = optimizer.state_dict(), w.data.copy()
    kept = copy.deepcopy(state)
    step(np.array([3.0, 1.0]))
    end = w.data.copy()
    np.testing.assert_equal(state, kept)

    optimizer.lr, optimizer.param_groups[0]["weight_decay"], w.data = 7.0, 3.0, start
    optimizer.load_state_dict(state)
    step(np.array([3.0, 1.0]))
    assert_allclose(w.data, end, rtol=1e-14)


def test_a_state_that_does_not_fit_changes_nothing():
    optimizer = optim.Adam([mg.Tensor([1.0, 2.0], requires_grad=True)])
    before = optimizer.state_dict()
    state = before | {"groups.0.lr": 5.0, "state.0.m": np.ones(3), "state.1.m": np.ones(2)}
    del state["state.0.s"]
    with pytest.raises(ValueError, match=r"0.s is missing.*0.m has shape \(3,\).*1.m is extra"):
        optimizer.load_state_dict(state)
    with pytest.raises(ValueError, match="betas"):
        optimizer.load_state_dict(before | {"groups.0.lr": 5.0, "groups.0.betas": [2.0, 0.5]})
    np.testing.assert_equal(optimizer.state_dict(), before)


class Lion(optim.Optimizer):
    slots = ("m",)

    def update(self, w, g, h, m):
        w -= h.lr * np.sign(0.9 * m + 0.1 * g)  # in place, as people do write it
        g *= 1 - h.beta
        return w, h.beta * m + g


@both_ways
def test_a_rule_of_ones_own(wrap):
    w = mg.Tensor([1.0], requires_grad=True)
    earlier = (w * w).sum()
    step = stepping(Lion([w], 0.25, beta=0.5), w, wrap)
    for g in 8.0, -1.0, -1.0, -3.0:
        step(np.array([g]))
    assert w.item() == 1 - 3 * 0.25 + 0.25
    assert w.grad == -3
    w.grad = None
    earlier.backward()
    assert w.grad == 2


@pytest.mark.parametrize("result", [lambda w: None, lambda w: w, lambda w: (w.sum(), w)])
def test_a_rule_that_returns_the_wrong_things(result):
    class Wrong(Lion):
        def update(self, w, g, h, m):
            return result(w)

    w = mg.Tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(ValueError, match=r"Wrong\.update must return the new w, m"):
        stepping(Wrong([w], 0.1), w)(np.ones(2))


def test_a_new_rate_needs_no_new_trace_and_a_new_momentum_is_seen():
    w = mg.Tensor([0.0], requires_grad=True)
    sgd = optim.SGD([w], 1.0)
    step = stepping(sgd, w, mg.jit(strict=True))
    step(np.ones(1))
    step(np.ones(1))
    traces = step.compiled.traces
    sgd.lr = 10
    step(np.ones(1))
    sgd.param_groups[0]["lr"] *= 10
    step(np.ones(1))
    assert (w.item(), step.compiled.traces) == (-112, traces)
    sgd.param_groups[0]["momentum"] = 0.5
    step(np.ones(1))
    step(np.ones(1))
    assert w.item() == -112 - 100 - 150


def test_groups_have_their_own_settings_and_keep_their_proportions():
    a, b = (mg.Tensor([1.0], requires_grad=True) for _ in range(2))
    sgd = optim.SGD([{"params": [a, a], "weight_decay": 1.0}, {"params": b, "lr": 0.25}], 0.5)
    (a + b).sum().backward()
    sgd.step()
    assert (a.item(), b.item()) == (0, 0.75)
    for lr in 4, 0, 1:
        sgd.lr = lr
        assert [group["lr"] for group in sgd.param_groups] == [lr, lr / 2]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_trains_its_own_model(clone):
    net = mg.nn.Linear(2, 1)
    adam, data = optim.Adam(net.parameters(), batch_size=1), (np.ones((4, 2)), np.ones((4, 1)))
    mg.fit(net, mg.nn.mse_loss, adam, *data, progress=False)
    before = net.weight.data.copy()
    twin, twins = clone((net, adam))
    mg.fit(twin, mg.nn.mse_loss, twins, *data, progress=False)
    assert_array_equal(net.weight.data, before)
    assert np.all(twin.weight.data != before)


def spent(w):
    generator = (x for x in [w])
    list(generator)
    return generator


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda w: optim.SGD([], 0.1), "no parameters"),
        (lambda w: optim.SGD(spent(w), 0.1), "generator"),
        (lambda w: optim.SGD([{"params": spent(w)}], 0.1), "generator"),
        (lambda w: optim.SGD({w}, 0.1), "no order"),
        (lambda w: optim.SGD(mg.nn.Linear(1, 1), 0.1), r"model.parameters\(\)"),
        (lambda w: optim.SGD([np.ones(2)], 0.1), "must be a Tensor"),
        (lambda w: optim.SGD([w * 2], 0.1), "leaf"),
        (lambda w: optim.SGD([w.detach()], 0.1), "requires_grad"),
        (lambda w: optim.SGD([{"params": w}, {"params": w}], 0.1), "two groups"),
        (lambda w: optim.SGD([{"params": w, "moment": 1}], 0.1), "no setting moment"),
        (lambda w: optim.SGD([w], -1), "lr"),
        (lambda w: optim.SGD([w], np.nan), "lr"),
        (lambda w: optim.SGD([w], "1e-3"), "lr"),
        (lambda w: optim.SGD([w], batch_size=0), "batch_size"),
        (lambda w: optim.SGD([w], batch_size=2.5), "batch_size"),
        (lambda w: optim.SGD([w], nesterov=True), "momentum"),
        (lambda w: optim.SGD([w], max_grad_norm=-1), "max_grad_norm"),
        (lambda w: optim.GD([w], batch_size=10), "whole data set"),
        (lambda w: optim.Adam([w], betas=(0.9, 1)), "betas"),
        (lambda w: optim.RMSprop([w], weight_decay=-1), "weight_decay"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(mg.Tensor([1.0], requires_grad=True))


@both_ways
@pytest.mark.parametrize(
    ("clip", "settings", "moved"),
    [
        (lambda ws: optim.clip_grad_norm_(ws, 1.0), {}, [0.6, -0.8]),
        (lambda ws: optim.clip_grad_norm_(ws, 9.0), {}, [3, -4]),
        (lambda ws: optim.clip_grad_norm_(ws, 1.0, 1), {}, [3 / 7, -4 / 7]),
        (lambda ws: optim.clip_grad_norm_(ws, 1.0, np.inf), {}, [0.75, -1]),
        (lambda ws: optim.clip_grad_value_(ws, 3.5), {}, [3, -3.5]),
        (lambda ws: None, {"max_grad_norm": 1.0}, [0.6, -0.8]),
    ],
)
def test_clipping(clip, settings, moved, wrap):
    ws = [mg.Tensor(np.float32(0), requires_grad=True) for _ in range(3)]
    sgd = optim.SGD(ws, 1.0, **settings)

    @wrap
    def step():
        sgd.zero_grad()
        (4 * ws[1] - 3 * ws[0]).backward()
        clip(ws)
        sgd.step()

    for _ in range(3):
        step()
    assert_allclose([w.item() / 3 for w in ws], [*moved, 0], rtol=1e-5)


def test_a_gradient_whose_square_overflows_is_clipped_and_not_lost():
    w = mg.Tensor(np.zeros(2, np.float32), requires_grad=True)
    w.grad = [3e25, 4e25]
    assert optim.clip_grad_norm_([w], 1.0) == pytest.approx(5e25)
    assert_allclose(w.grad, [0.6, 0.8], rtol=1e-6)


@pytest.mark.parametrize("size", [1e-30, 1e-3, 1e30])
def test_the_norm_of_float32_gradients_neither_overflows_nor_vanishes(size):
    w = mg.Tensor(np.zeros(4, np.float32), requires_grad=True)
    w.grad = np.full(4, size)
    assert optim.clip_grad_norm_(w, 1.0) == pytest.approx(2 * size, rel=1e-6, abs=0)
    assert w.grad.tolist() == pytest.approx([min(size, 0.5)] * 4, rel=1e-6, abs=0)
