"""What `jit` cannot replay runs uncompiled, does its work, and warns once."""

import logging
import random
import time
import types
import warnings

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.compiler import JitError, JitWarning
from tests.compiler.helpers import ONES, faithful

pytestmark = faithful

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
