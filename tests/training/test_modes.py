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


class Centred(nn.Module):
    """It replaces its buffer, where batch norm changes its own."""

    def __init__(self):
        self.register_buffer("steps", 0.0)

    def forward(self, a, y):
        if self.training:
            self.steps = self.steps + 1
        return nn.cross_entropy(a, y)


@pytest.mark.filterwarnings("ignore::minigrad.compiler.JitWarning")
def test_a_buffer_that_is_replaced_counts_only_real_steps(tmp_path):
    for epochs in 1, 2:
        net, loss = network(), Centred()
        fit(net, loss, sgd(net), X, LABELS, epochs, checkpoint=tmp_path / "run")
        assert loss.steps == 4 * epochs


def test_a_models_own_train_is_called():
    class Tuned(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[1].eval()
            return self

    net = Tuned(*network())
    fit(net, nn.cross_entropy, sgd(net), X, LABELS)
    assert net[1].num_batches_tracked == 0


def test_modules_made_on_the_fly_cause_no_new_compilation():
    net = network()
    optimizer = sgd(net)
    parts = lambda x: net[2:](net[:2](x)), lambda a, y: nn.CrossEntropyLoss()(a, y), optimizer
    steppers = {fit(*parts, X, LABELS) and optimizer.stepper for _ in range(2)}
    assert len(steppers) == 1 and net[1].num_batches_tracked == 8


def test_a_functions_run_can_be_loaded_evaluated_and_extended(tmp_path):
    net, other, path = network(), network(), tmp_path / "run"
    parts = lambda x: net(x), nn.cross_entropy, sgd(net), X, LABELS
    fit(*parts, checkpoint=path)
    mg.load(path, other)
    assert_equal(other.state_dict(), net.eval().state_dict())
    fit(*parts, 2, checkpoint=path)
    assert net[1].num_batches_tracked == 8
