"""How modules find, name, save, load and show what they hold."""

import copy
import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim

X = np.arange(6.0).reshape(3, 2)


class Tangle(nn.Module):
    def __init__(self):
        self.scale = nn.Parameter([2.0])
        self.blocks = [nn.Linear(2, 2, bias=False), {"deep": (nn.BatchNorm1d(2, affine=False),)}]
        self.head = nn.Linear(2, 2)
        self.head.weight = self.blocks[0].weight
        self.head.owner = self
        self.blocks.append(self.blocks)
        self.register_buffer("scratch", np.ones(2), persistent=False)

    def forward(self, x):
        self.hidden = self.blocks[1]["deep"][0](self.blocks[0](x))
        return self.scale * self.head(self.hidden)


def names(named):
    return [name for name, _ in named]


def assert_same_state(a, b):
    assert list(a) == list(b)
    for name in a:
        np.testing.assert_array_equal(a[name], b[name], strict=True)


def test_members_are_found_once_through_containers_ties_and_cycles():
    net = Tangle()
    net(X)
    assert names(net.named_parameters()) == ["scale", "blocks.0.weight", "head.bias"]
    assert names(net.named_modules()) == ["", "blocks.0", "blocks.1.deep.0", "head"]
    assert "scratch" in names(net.named_buffers())
    statistics = ["running_mean", "running_var", "num_batches_tracked"]
    assert set(net.state_dict()) == {
        *["scale", "blocks.0.weight", "head.weight", "head.bias"],
        *(f"blocks.1.deep.0.{name}" for name in statistics),
    }


def test_apply_visits_each_module_once_and_children_first():
    net, seen = Tangle(), []
    net.apply(seen.append)
    assert seen == [net.blocks[0], net.blocks[1]["deep"][0], net.head, net]


def test_train_and_eval_reach_all_the_way_down():
    net = Tangle()
    assert not any(module.training for module in net.eval().modules())
    assert all(module.training for module in net.train().modules())


def test_a_set_of_layers_is_refused():
    net = nn.Module()
    net.layers = {nn.Linear(1, 1)}
    with pytest.raises(TypeError, match="layers is a set"):
        net.parameters()


def test_a_tied_weight_sums_its_gradients_and_moves_once():
    first, second = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    second.weight = nn.init.constant_(first.weight, 3)
    net = nn.Sequential(first, second)
    net([[1]]).backward()
    optim.SGD(net.parameters(), lr=0.25).step()
    assert first.weight.item() == 3 - 0.25 * 6


def test_a_frozen_layer_is_listed_and_saved_but_stays_put_until_thawed():
    net = nn.Sequential(nn.Linear(2, 2).requires_grad_(False), nn.Linear(2, 1))
    sgd, before = optim.SGD(net.parameters(), lr=0.1), net.state_dict()

    def moved():
        sgd.zero_grad(), net(X).sum().backward(), sgd.step()
        return [name for name, x in net.state_dict().items() if (x != before[name]).any()]

    assert moved() == ["1.weight", "1.bias"]
    net.requires_grad_()
    assert moved() == list(before)


def test_state_dicts_are_snapshots_in_both_directions():
    layer = nn.Linear(2, 2)
    state, expected = layer.state_dict(), layer.state_dict()
    layer.weight.data += 1
    assert_same_state(state, expected)
    layer.load_state_dict(state)
    state["weight"][:] = 7
    assert_same_state(layer.state_dict(), expected)


def test_a_transposed_weight_is_saved_contiguous():
    layer = nn.Linear(3, 2)
    layer.weight.data = X.T
    assert layer.state_dict()["weight"].flags.c_contiguous


def test_loading_names_every_fault_and_changes_nothing():
    net = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))
    before = net.state_dict()
    state = {"0.weight": X, "0.bias": np.ones(4), "1.bias": np.array(["a"]), "stray": X}
    with pytest.raises(ValueError) as error:
        net.load_state_dict(state)
    for fault in ["0.bias has shape (4,)", "1.bias holds", "1.weight is missing", "stray is extra"]:
        assert fault in str(error.value)
    assert_same_state(net.state_dict(), before)


def test_loose_loading_reports_the_unmatched_and_keeps_the_dtype():
    layer = nn.Linear(2, 3)
    assert layer.load_state_dict({"weight": X, "stray": X}, strict=False) == (["bias"], ["stray"])
    np.testing.assert_array_equal(layer.weight.numpy(), X.astype(np.float32), strict=True)


def test_a_tied_weight_loads_from_one_name_but_not_from_two_that_differ():
    net = Tangle()
    state = net.state_dict() | {"head.weight": np.eye(2)}
    with pytest.raises(ValueError, match=r"head\.weight is tied to blocks\.0\.weight"):
        net.load_state_dict(state)
    del state["blocks.0.weight"]
    net.load_state_dict(state)
    assert net.blocks[0].weight.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_learns_on_its_own_and_keeps_its_ties(clone):
    net = Tangle()
    net.head.bias.requires_grad = False
    twin = clone(net)
    twin(X).sum().backward()
    assert names(twin.named_parameters()) == names(net.named_parameters())
    assert twin.head.weight is twin.blocks[0].weight
    assert twin.scale.grad is not None and net.scale.grad is None


def test_double_converts_floats_only():
    state = nn.BatchNorm1d(2).double().state_dict()
    assert [x.dtype for x in state.values()] == [np.float64] * 4 + [np.int64]


def test_repr_shows_settings_and_counts():
    net = nn.Sequential(nn.Linear(784, 30, bias=False).requires_grad_(False), nn.Conv2d(1, 1, 1, 2))
    assert repr(net).splitlines() == [
        "Sequential(",
        "  (0): Linear(in_features=784, out_features=30, bias=False)"
        "  # 23,520 parameters, 23,520 frozen",
        "  (1): Conv2d(in_channels=1, out_channels=1, kernel_size=(1, 1), stride=(2, 2))"
        "  # 2 parameters",
        ")  # 23,522 parameters, 23,520 frozen",
    ]
    assert "(blocks.1.deep.0): BatchNorm1d(num_features=2, affine=False)" in repr(Tangle())


def test_containers():
    a, b = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
    named = nn.Sequential({"first": a, "last": b}).insert(1, np.tanh)
    assert list(named.state_dict()) == ["first.weight", "last.weight"]
    assert list(named[1:].state_dict()) == ["last.weight"]
    assert named["last"] is named[-1] is b
    np.testing.assert_array_equal(named[:2](X).data, np.tanh(a(X)).data)
    assert list(nn.Sequential(a, nn.ReLU(), b)[1:].state_dict()) == ["2.weight"]
    assert list(nn.ModuleList([a]).append(b).state_dict()) == ["0.weight", "1.weight"]
    table = nn.ModuleDict({"a": a}).eval()
    table["b"] = b
    assert dict(table) == {"a": a, "b": b} and list(table.state_dict()) == ["a.weight", "b.weight"]
    with pytest.raises(TypeError, match=r"ReLU is a class"):
        nn.Sequential(nn.ReLU)
    with pytest.raises(TypeError, match="unpack"):
        nn.Sequential([a, b])


def test_results_know_the_modules_that_made_them():
    net = nn.Sequential(nn.Linear(2, 2), nn.Identity())
    node = net(X).node
    outer, start, (inner, later, rest) = node.scope
    assert (outer, inner, rest) == (net, net[0], None)
    assert start < later < node.number
    assert net[1](mg.Tensor(X, requires_grad=True)).node.scope is None


def test_a_childs_own_train_is_called():
    class Backbone(nn.Module):
        def __init__(self):
            self.norm = nn.BatchNorm1d(2)

        def train(self, mode=True):
            super().train(mode)
            self.norm.eval()
            return self

    net = nn.Sequential(Backbone(), Tangle()).eval().train()
    assert [m for m in net.modules() if not m.training] == [net[0].norm]


def test_the_layers_of_a_sequential_are_its_attributes():
    net = nn.Sequential({"body": nn.Linear(2, 8), "head": nn.Linear(8, 10)})
    net.head = nn.Linear(net.head.in_features, 3)
    assert net(X).shape == (3, 3)
    net["head"] = nn.Linear(8, 4)
    net.tail = nn.Linear(4, 5, bias=False)
    assert copy.deepcopy(net)(X).shape == (3, 5)
    assert [name for name, _ in net.named_children()] == ["body", "head", "tail"]


def test_an_assignment_drops_nothing_from_the_state():
    net = nn.BatchNorm1d(2)
    net.bias.requires_grad = False
    net.running_mean, net.bias = X.mean(0), np.ones(2)
    with pytest.raises(TypeError, match="would not be learned"):
        net.weight = net.weight * 0.5
    net.scale = mg.ones(2, np.float32)
    net.scale = X[1]
    assert net.state_dict()["running_mean"].tolist() == net.state_dict()["scale"].tolist() == [2, 3]
    assert [p.tolist() for p in net.parameters()] == [[1, 1], [1, 1]]


def test_a_numbered_layer_is_replaced_by_its_name():
    net = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1))
    setattr(net, "1", nn.Tanh())
    delattr(net, "2")
    assert [type(layer) for layer in net] == [nn.Linear, nn.Tanh]


def test_a_hidden_state_may_be_a_parameter_a_result_or_an_array_in_turn():
    cell = nn.Module()
    cell.h = cell.start = nn.Parameter(np.ones(2))
    cell.h = cell.h * 2
    cell.h = cell.h.detach()
    cell.h = np.zeros(2)
    assert list(cell.state_dict()) == ["start"]
