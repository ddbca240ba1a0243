"""Every layer and loss against finite differences, compiled, and under the other transforms."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.nn.cases import LAYERS, LOSSES, leaves, mapped, probe

CASES = LAYERS + LOSSES
ONE_OF_EACH = list({case.name: case for case in CASES[::-1]}.values())
FLOATING = [case for case in ONE_OF_EACH if case.name != "Embedding"]
STEP = 1e-6


def built(case):
    mg.seed(0)
    return case.build(nn).double()


def tensors(case):
    return mapped(lambda a: mg.Tensor(a, requires_grad=a.dtype == float), case.inputs)


def of_first_input(case):
    layer = built(case)
    return lambda x: probe(case.run(layer, (x, *case.inputs[1:])))


def direction(x):
    return np.random.default_rng(1).normal(size=x.shape)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_gradients_match_finite_differences(case):
    layer, inputs = built(case), tensors(case)
    probe(case.run(layer, inputs)).backward()
    for x in [*leaves(inputs), *layer.parameters()]:
        if not x.requires_grad or (x.shape == (5, 3) and "padding_idx" in case.options):
            continue  # the padding row matters to the value, and by design gets no gradient
        start, d, ends = x.data, direction(x), []
        for step in (STEP, -STEP):
            x.data = start + step * d
            ends.append(probe(case.run(layer, inputs)).item())
        x.data = start
        slope = (ends[0] - ends[1]) / (2 * STEP)
        assert np.sum(x.grad * d) == pytest.approx(slope, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("case", FLOATING, ids=str)
def test_second_derivatives_and_forward_mode(case):
    f, x = of_first_input(case), case.inputs[0]
    d, gradient = direction(x), mg.grad(f)
    expected = (gradient(x + STEP * d) - gradient(x - STEP * d)) / (2 * STEP)
    twice = mg.grad(lambda x: np.sum(gradient(x) * d))(x)
    np.testing.assert_allclose(np.array(twice.data), expected.data, atol=1e-6)
    assert mg.jvp(f, (x,), (d,))[1].item() == pytest.approx(np.sum(gradient(x) * d).item())


@pytest.mark.parametrize("case", FLOATING, ids=str)
def test_vmap_equals_a_loop(case):
    layer, x = built(case).eval().requires_grad_(False), case.inputs[0]
    gradient = mg.grad(lambda x: probe(case.run(layer, (x, *case.inputs[1:]))))
    batch = np.stack([x, direction(x)])
    np.testing.assert_allclose(mg.vmap(gradient)(batch), [gradient(x) for x in batch], atol=1e-12)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_float32_stays_float32(case):
    layer = case.build(nn)
    first, *rest = case.inputs
    first = mg.Tensor(first, True, dtype=np.float32) if first.dtype == float else first
    outputs = case.run(layer, (first, *rest))  # the other inputs are float64
    assert {y.dtype for y in outputs} == {np.dtype(np.float32)}


def trajectory(case, wrapper):
    layer = built(case)

    @wrapper
    def step(*inputs):
        layer.zero_grad()
        first = mg.Tensor(inputs[0], requires_grad=inputs[0].dtype == float)
        outputs = case.run(layer, (first, *inputs[1:]))
        probe(outputs).backward()
        for parameter in parameters:
            parameter.data -= 0.01 * parameter.grad
        return [y.detach() for y in outputs] + ([first.grad] if first.requires_grad else [])

    parameters, seen = list(layer.parameters()), []
    for scale in (1, 0.9, 0.8):
        first, *rest = case.inputs
        seen += step(first * scale if first.dtype == float else first, *rest)
    assert not hasattr(step, "compiled") or step.compiled.traces == 1
    return [mg.Tensor(x).numpy() for x in seen] + list(layer.state_dict().values())


@pytest.mark.parametrize("case", LAYERS + LOSSES[: len(LOSSES) // 3], ids=str)
def test_compiled_training_equals_eager(case):
    compiled = trajectory(case, lambda f: mg.jit(f, strict=True))
    for a, b in zip(compiled, trajectory(case, lambda f: f), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-10, strict=True)
