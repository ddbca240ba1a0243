"""Habits from micrograd, PyTorch and autograd: each works, or its error says what to write."""

import re

import numpy as np
import pytest
import scipy.stats

import minigrad as mg
from minigrad import nn, optim

# Each line, and what its error must mention.
STUMBLES = {
    "t.view(2, -1)": "t.reshape",
    "t.unsqueeze(0)": "np.expand_dims",
    "t.transpose(1, 2)": "swapaxes",
    "t.flatten(1)": "t.reshape(len(t), -1)",
    "t.sum(dim=1)": "axis=",
    "t.mean(1, keepdim=True)": "keepdims=",
    "t.float()": "astype",
    "t.cuda()": "CPU",
    "t.data.add_(1)": "t.data += x",
    "t.data.normal_()": "nn.init.normal_",
    "mg.tensor(2, requires_grad=True)": "1.0 for 1",
    "mg.zeros(2, 3)": "zeros((2, 3))",
    "mg.randn(2, 3)": "mg.random.normal",
    "mg.cat([t, t])": "mg.concatenate",
    "net.to('cpu')": "no devices",
    "net.weight = np.ones((2, 4))": "weight.data",
    "with mg.no_grad(): net.weight = net.weight - 1": "weight.data",
    "nn.utils.clip_grad_norm_": "optim.clip_grad_norm_",
    "nn.BCELoss()": "with_logits",
    "nn.functional.one_hot": "data.one_hot",
    "optim.Adam(net)": "model.parameters()",
    "mg.elementwise_grad(np.tanh)": "mg.vmap(mg.grad(f))",
    "mg.grad(lambda x: scipy.stats.norm.logpdf(x).sum())(np.ones(2))": "mg.custom_vjp",
}


@pytest.mark.parametrize("line", STUMBLES)
def test_the_error_names_the_fix(line):
    names = {"mg": mg, "nn": nn, "np": np, "optim": optim, "scipy": scipy}
    names |= {"t": mg.ones((2, 3, 4), requires_grad=True), "net": nn.Linear(4, 2)}
    with pytest.raises((AttributeError, TypeError, ValueError), match=re.escape(STUMBLES[line])):
        exec(line, names)


def test_size_as_a_method_gets_one_note():
    net = nn.Sequential(nn.Sequential(lambda x: x.reshape(x.size(0), -1)))
    with pytest.raises(TypeError) as caught:
        net(mg.ones((2, 3)))
    (note,) = caught.value.__notes__
    assert "t.shape[axis]" in note


def test_a_name_with_a_hint_is_still_absent():
    t = mg.ones(2)
    assert not hasattr(t, "cuda") and "cuda" not in dir(t) and "reshape" in dir(t)


def test_the_commonest_habits_just_work():
    t = mg.tensor([-1.0, 2.0], requires_grad=True)
    t.grad = 0
    (t.relu() + t.abs() + (t - t.data).sigmoid()).sum().backward()
    assert t.grad.tolist() == [-0.75, 2.25]
