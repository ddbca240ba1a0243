"""`fit` trains in training mode and measures in eval mode, however the modules are reached."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import minigrad as mg
from minigrad import nn, optim

fit = functools.partial(mg.fit, progress=False)
rng = np.random.default_rng(0)
X, LABELS = rng.normal(size=(40, 5)), rng.integers(3, size=40)


def network():
    mg.seed(0)
    return nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Dropout(0.5), nn.Linear(6, 3))


def sgd(net):
    return optim.SGD(net.parameters(), 0.1, batch_size=10)


def behind_a_compiled_call(net):
    forward = mg.jit(net)
    return lambda x: forward(x)


@pytest.mark.parametrize(
    "disguise",
    [lambda net: lambda x: net(x), lambda net: net.forward, mg.jit, behind_a_compiled_call],
)
def test_a_function_of_a_module_is_trained_as_the_module_is(disguise, tmp_path):
    def run(model_of, epochs, path=None):
        net = network().double()
        parts = model_of(net), nn.cross_entropy, sgd(net), X, LABELS, epochs
        history = fit(*parts, validation=(X + 10, LABELS), checkpoint=path)
        return np.hstack([history.val_loss, *map(np.ravel, net.state_dict().values())])

    run(disguise, 1, tmp_path / "run")
    assert_allclose(run(disguise, 2, tmp_path / "run"), run(lambda net: net, 2), atol=1e-12)


def test_modules_in_the_loss_are_measured_in_eval_mode():
    net, noise = network(), nn.Dropout(0.5)
    parts = net, lambda a, y: nn.cross_entropy(noise(a), y), sgd(net), X, LABELS
    measured = fit(*parts, validation=(X, LABELS)).val_loss
    assert_allclose(measured, nn.cross_entropy(net.eval()(X), LABELS).item(), rtol=1e-5)
    assert noise.training


def test_a_model_may_give_more_in_training():
    class TwoHeads(nn.Linear):
        def forward(self, x):
            scores = super().forward(x)
            return {"main": scores, "aux": 2 * scores} if self.training else {"main": scores}

    net = TwoHeads(5, 3)
    history = fit(net, lambda a, y: nn.cross_entropy(a["aux"], y), sgd(net), X, LABELS, 3)
    assert len(history.loss) == 3 and net.training


def test_a_callback_that_evaluates_thaws_nothing():
    net = network()
    net[1].eval()
    before = net[1].running_mean.numpy(), net[0].weight.numpy()
    fit(net, nn.cross_entropy, sgd(net), X, LABELS, 3, callback=lambda _: net.eval())
    assert_equal(net[1].running_mean.numpy(), before[0])
    assert net[2].training and (net[0].weight.numpy() != before[1]).any()
