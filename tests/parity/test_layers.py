"""Each layer beside PyTorch's: outputs, gradients, training, initial weights and state dicts."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import minigrad as mg
from minigrad import nn, optim
from tests.nn.cases import LAYERS, leaves, mapped, normal, probe

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
each_layer = pytest.mark.parametrize("case", LAYERS, ids=str)
LEARNERS = [case for case in LAYERS if list(case.build(nn).parameters())]


def same(ours, theirs, tolerance=1e-10):
    ours = ours.numpy() if isinstance(ours, mg.Tensor) else ours
    np.testing.assert_allclose(ours, theirs.detach().numpy(), tolerance, tolerance, strict=True)


def twins(case):
    """Ours and theirs in float64, with the same weights, none of them a plain 0 or 1."""
    mg.seed(0)
    ours, theirs = case.build(nn, np.array).double(), case.build(torch.nn, torch.tensor).double()
    for parameter in ours.parameters():
        nn.init.uniform_(parameter, -0.7, 0.7)
    theirs.load_state_dict({name: torch.tensor(x) for name, x in ours.state_dict().items()})
    return ours, theirs


def compare(case, ours, theirs):
    x = mapped(lambda a: mg.Tensor(a, requires_grad=a.dtype == float), case.inputs)
    t = mapped(lambda a: torch.tensor(a, requires_grad=a.dtype == float), case.inputs)
    our_outputs, their_outputs = case.run(ours, x), case.run(theirs, t, torch.tensor)
    for a, b in zip(our_outputs, their_outputs, strict=True):
        same(a, b)
    probe(our_outputs).backward()
    probe(their_outputs, torch.tensor).backward()
    sources = [*leaves(x), *ours.parameters()], [*leaves(t), *theirs.parameters()]
    for a, b in zip(*sources, strict=True):
        if b.requires_grad:
            same(a.grad, b.grad)


@each_layer
def test_outputs_and_gradients_in_training_and_then_in_evaluation(case):
    ours, theirs = twins(case)
    compare(case, ours, theirs)
    compare(case, ours.eval(), theirs.eval())


@each_layer
def test_float32_outputs(case):
    ours, theirs = (layer.float() for layer in twins(case))

    def single(a):
        return a.astype(np.float32) if a.dtype == float else a

    def to_torch(a):
        return torch.tensor(single(a))

    expected = case.run(theirs, mapped(to_torch, case.inputs), to_torch)
    for a, b in zip(case.run(ours, mapped(single, case.inputs)), expected, strict=True):
        same(a, b, 1e-5)


@pytest.mark.parametrize("case", LEARNERS, ids=str)
def test_twenty_steps_of_training(case):
    ours, theirs = twins(case)
    our_sgd = optim.SGD(ours.parameters(), lr=0.002, momentum=0.5)
    their_sgd = torch.optim.SGD(theirs.parameters(), lr=0.002, momentum=0.5)
    for _ in range(20):
        our_sgd.zero_grad(), their_sgd.zero_grad()
        probe(case.run(ours, case.inputs)).backward()
        outputs = case.run(theirs, mapped(torch.tensor, case.inputs), torch.tensor)
        probe(outputs, torch.tensor).backward()
        our_sgd.step(), their_sgd.step()
    state = ours.state_dict()
    assert list(state) == list(theirs.state_dict())
    for name, value in theirs.state_dict().items():
        same(state[name], value, 1e-8)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Linear", (50, 2000)),
        ("Conv1d", (8, 2000, 3, 1, 0, 1, 2)),
        ("Conv2d", (3, 2000, 3)),
        ("Embedding", (100, 50)),
        ("LayerNorm", (5,)),
        ("BatchNorm2d", (5,)),
        ("LSTM", (20, 300)),
        ("MultiheadAttention", (64, 4)),
    ],
)
def test_initial_values_have_the_same_distribution(name, args):
    mg.seed(0), torch.manual_seed(0)
    ours = getattr(nn, name)(*args).state_dict()
    for key, theirs in getattr(torch.nn, name)(*args).state_dict().items():
        assert ours[key].dtype == theirs.numpy().dtype
        a, b = (np.quantile(x, [0.02, 0.25, 0.5, 0.75, 0.98]) for x in (ours[key], theirs.numpy()))
        np.testing.assert_allclose(a, b, atol=0.1 * abs(b).max(), err_msg=key)


@pytest.mark.parametrize(
    "name", ["xavier_uniform_", "xavier_normal_", "kaiming_uniform_", "kaiming_normal_"]
)
def test_initialisers_have_the_same_spread(name):
    mg.seed(0), torch.manual_seed(0)
    ours = getattr(nn.init, name)(nn.Parameter(np.zeros((300, 20, 3, 3))))
    theirs = getattr(torch.nn.init, name)(torch.zeros(300, 20, 3, 3))
    assert ours.data.std() == pytest.approx(theirs.std().item(), rel=0.02)


def network(nn):
    return nn.Sequential(
        nn.Conv2d(2, 3, 3),
        nn.BatchNorm2d(3),
        nn.Sequential(nn.ReLU(), nn.MaxPool2d(2), nn.Dropout()),
        nn.Flatten(),
        nn.Linear(12, 4),
    )


def test_state_dicts_cross_both_ways_through_safetensors(tmp_path):
    files = pytest.importorskip("safetensors.torch")
    x, path = normal(5, 2, 6, 7).astype(np.float32), tmp_path / "weights.safetensors"
    ours, theirs = network(nn), network(torch.nn)
    theirs(torch.tensor(x))  # moves the running statistics
    files.save_file(theirs.state_dict(), path)
    ours.load_state_dict(load_file(path))
    same(ours.eval()(x), theirs.eval()(torch.tensor(x)), 1e-5)

    ours = network(nn)
    ours(x)
    save_file(ours.state_dict(), path)
    theirs.load_state_dict(files.load_file(path))
    same(ours.eval()(x), theirs(torch.tensor(x)), 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True},
        {"scale": 0.3, "attn_mask": normal(3, 5)},
        {"attn_mask": np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 1]], bool)},
    ],
)
def test_attention(options):
    arrays = normal(2, 2, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 3)
    x = [mg.Tensor(a, requires_grad=True) for a in arrays]
    t = [torch.tensor(a, requires_grad=True) for a in arrays]
    ours = nn.functional.scaled_dot_product_attention(*x, **options)
    options = {key: mapped(torch.tensor, value) for key, value in options.items()}
    theirs = torch.nn.functional.scaled_dot_product_attention(*t, **options)
    same(ours, theirs)
    probe([ours]).backward(), probe([theirs], torch.tensor).backward()
    for a, b in zip(x, t):
        same(a.grad, b.grad)
