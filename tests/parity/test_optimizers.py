"""Twenty steps of each optimizer, schedule and clip beside PyTorch's, and its files both ways."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn, optim

torch = pytest.importorskip("torch")
files = pytest.importorskip("safetensors.torch")

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(20, 8, 4)), rng.normal(size=(20, 8, 2))
both_ways = pytest.mark.parametrize(
    "wrap", [lambda f: f, mg.jit(strict=True)], ids=["eager", "jit"]
)

OPTIMIZERS = [
    *((name, {}) for name in ("SGD", "Adagrad", "RMSprop", "Adam", "AdamW")),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.2}),
    ("RMSprop", {"alpha": 0.8, "eps": 1e-2, "momentum": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True}),
    ("Adam", {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-2, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.05, "betas": (0.8, 0.5), "amsgrad": True}),
    ("AdamW", {"lr": 0.05, "weight_decay": 0.3}),
]
SCHEDULES = {
    "step": lambda s, o: s.StepLR(o, 3),
    "milestones": lambda s, o: s.MultiStepLR(o, [2, 9]),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.9),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 12, 0.01),
    "linear": lambda s, o: s.LinearLR(o),
    "lambda": lambda s, o: s.LambdaLR(o, lambda t: 0.9**t),
    "sequence": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 15)], [5]
    ),
}


def network(layers):
    return layers.Sequential(layers.Linear(4, 6), layers.Tanh(), layers.Linear(6, 2))


def compare(make, wrap, schedule=None, clip=None, dtype="float64"):
    mg.seed(0)
    ours, theirs = network(nn).to(dtype), network(torch.nn).to(getattr(torch, dtype))
    theirs.load_state_dict({k: torch.from_numpy(x) for k, x in ours.state_dict().items()})

    def stepper(net, package, utils, loss):
        optimizer = make(package, net)
        rates = schedule and schedule(package.lr_scheduler, optimizer)

        def step(x, y):
            optimizer.zero_grad()
            loss(net(x), y).backward()
            if clip:
                clip(utils, net.parameters())
            optimizer.step()
            if rates:
                rates.step()

        return step

    our_step = wrap(stepper(ours, optim, optim, nn.mse_loss))
    their_step = stepper(theirs, torch.optim, torch.nn.utils, torch.nn.functional.mse_loss)
    for x, y in zip(X.astype(dtype), Y.astype(dtype)):
        our_step(x, y)
        their_step(torch.from_numpy(x), torch.from_numpy(y))
        for a, b in zip(ours.parameters(), theirs.parameters()):
            assert_allclose(a.data, b.detach(), rtol=0, atol=1e-12 if dtype == "float64" else 2e-6)


@both_ways
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS, ids=str)
def test_optimizers(name, settings, dtype, wrap):
    compare(
        lambda package, net: getattr(package, name)(net.parameters(), **settings), wrap, dtype=dtype
    )


def grouped(package, net):
    first = {"params": net[0].parameters(), "lr": 0.02, "weight_decay": 0.0}
    return package.AdamW([first, {"params": net[2].parameters()}], lr=0.05)


@both_ways
@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules_on_groups(name, wrap):
    compare(grouped, wrap, SCHEDULES[name])


@both_ways
@pytest.mark.parametrize(
    "clip",
    [
        lambda utils, ws: utils.clip_grad_norm_(ws, 0.5),
        lambda utils, ws: utils.clip_grad_norm_(ws, 0.2, float("inf")),
        lambda utils, ws: utils.clip_grad_value_(ws, 0.05),
    ],
)
def test_clipping(clip, wrap):
    compare(lambda package, net: package.SGD(net.parameters(), 0.1), wrap, clip=clip)


@pytest.mark.parametrize("stored", ["float32", "float16", "bfloat16"])
def test_files_go_both_ways(stored, tmp_path):
    def normalised(layers):
        return layers.Sequential(network(layers), layers.BatchNorm1d(2))

    path, x = tmp_path / "net.safetensors", X[0].astype(np.float32)
    ours, theirs = normalised(nn), normalised(torch.nn)
    theirs(torch.from_numpy(x))
    files.save_file(theirs.to(getattr(torch, stored)).state_dict(), path)
    mg.load(path, ours)
    expected = theirs.float().eval()(torch.from_numpy(x)).detach()
    assert_allclose(ours.eval()(x).data, expected, atol=1e-6)

    mg.save(path, ours)
    again = normalised(torch.nn).eval()
    again.load_state_dict(files.load_file(path))
    assert_allclose(again(torch.from_numpy(x)).detach(), expected, atol=1e-6)
