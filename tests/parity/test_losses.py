"""Each loss beside PyTorch's: values, gradients, and where twenty steps of descent lead."""

import pytest

import minigrad as mg
from minigrad import nn
from tests.nn.cases import LOSSES

pytest.importorskip("torch")

from tests.parity.test_layers import compare, same, torch

each_loss = pytest.mark.parametrize("case", LOSSES, ids=str)


@each_loss
def test_values_and_gradients(case):
    ours, theirs = case.build(nn), case.build(torch.nn, torch.tensor)
    compare(case, ours, theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())


@each_loss
def test_twenty_steps_of_descent(case):
    ours, theirs = case.build(nn), case.build(torch.nn, torch.tensor)
    start, target = case.inputs
    x, t = mg.Tensor(start, requires_grad=True), torch.tensor(start, requires_grad=True)
    for _ in range(20):
        x.grad = t.grad = None
        ours(x, target).sum().backward()
        theirs(t, torch.tensor(target)).sum().backward()
        x.data -= 0.3 * x.grad
        t.data -= 0.3 * t.grad
    same(x, t)
