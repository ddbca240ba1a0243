import re
import shutil
import subprocess
import sys
from functools import reduce

import graphviz
import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, viz
from minigrad.viz import rendering


def shared():
    x = mg.Tensor(3.0, requires_grad=True, name="x")
    u = x * x
    cost = u * (u + x)
    u.name, cost.name = "u", "C"
    return x, cost


def network(depth=2):
    mg.seed(0)
    layers = [layer for _ in range(depth) for layer in (nn.Linear(12, 12), nn.Sigmoid())]
    net, x = nn.Sequential(*layers), np.linspace(0, 1, 120, dtype=np.float32).reshape(10, 12)
    return net, nn.quadratic_cost(net(x), x)


def kinds(graph):
    return re.findall(r"class=(\w+)", graph.source)


def flows(graph):
    """The number and the width of each edge that carries a gradient."""
    found = re.findall(r"-> \w+ \[.*?>([^<>]+)</FONT>.*penwidth=([\d.]+)", graph.source)
    return [(float(number.replace("−", "-")), float(width)) for number, width in found]


@pytest.fixture(params=["dot", "pygraphviz"])
def renderer(request, monkeypatch):
    if request.param == "pygraphviz":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("dot"):
        pytest.skip("Graphviz's dot is not installed")


def test_values_and_gradients_show_before_and_after_backward(shown):
    x, cost = shared()
    before = mg.draw(cost)
    assert isinstance(before, graphviz.Digraph)
    assert x.grad is None and cost.grad is None
    assert {"u = x · x", "v₁ = u + x", "C = u · v₁", "108", "21", "135"} <= set(shown(before))
    cost.backward()
    assert mg.draw(cost).source == before.source
    assert x.grad == 135


def test_each_edge_has_its_own_part_of_the_gradient():
    assert sorted(flow for flow, _ in flows(mg.draw(shared()[1]))) == [9, 9, 9, 12, 126]


def test_gradients_can_be_left_out(shown):
    graph = mg.draw(shared()[1], gradients=False)
    assert "grad" not in shown(graph) and not flows(graph)


def test_a_drawing_keeps_the_values_that_the_graph_saw(shown):
    x, cost = shared()
    x.data = 7.0
    assert "3" in shown(mg.draw(cost)) and "7" not in shown(mg.draw(cost))


def test_parameters_inputs_and_constants_differ():
    w, x = mg.Tensor([1.0, 2.0], requires_grad=True), mg.Tensor([3.0, 4.0], name="x")
    graph = mg.draw(np.sum(w * x - np.ones(2)) / 2)
    assert sorted(kinds(graph)) == ["constant", "input", "input", *["operation"] * 4, "parameter"]


def test_small_tensors_show_numbers_and_large_ones_a_summary(shown):
    small = mg.Tensor([[1.5, 2.5], [3.5, 4.5]], requires_grad=True)
    large = mg.Tensor(np.arange(100.0).reshape(4, 25), requires_grad=True)
    texts = shown(mg.draw(small.sum() + (large * 2).sum()))
    assert {"2×2", "1.5", "4.5", "4×25", "0 … 99", "norm 20"} <= set(texts)


def test_names_show_as_typed(renderer, shown, awkward_names):
    leaves = [mg.Tensor(1.0, requires_grad=True, name=name) for name in awkward_names]
    assert set(awkward_names) <= set(shown(mg.draw(sum(leaves))))


@pytest.mark.parametrize(("name", "text"), [("a\nb\0", r"a\nb\x00"), ("", ""), (7, "7")])
def test_names_that_are_not_print(renderer, shown, name, text):
    assert text in shown(mg.draw(mg.Tensor(1.0, requires_grad=True, name=name) * 2))


@pytest.mark.parametrize(
    "tensor",
    [
        lambda w: w,
        lambda w: w.detach(),
        lambda w: w > 0,
        lambda w: w * 2,
        lambda w: w[:0].sum(),
        lambda w: abs(w * 1j + 1).sum(),
        lambda w: np.log(w).sum() * np.inf,
        lambda w: np.where(w > 0, np.sqrt(w), 0).sum(),
        lambda w: (w * 1e-200).sum() * 1e-200,
        lambda w: w[[2, 0, 2]].reshape(1, 1, 3).T.max(),
    ],
)
def test_odd_tensors_draw(tensor, shown):
    with np.errstate(all="ignore"):
        result = tensor(mg.Tensor([-1.0, 0.0, 4.0], requires_grad=True))
    assert "value" in shown(mg.draw(result))


def test_a_tiny_norm_is_not_rounded_to_zero(shown):
    w = mg.Tensor(np.ones(100), requires_grad=True)
    assert "norm 1e−199" in shown(mg.draw(w.sum() * 1e-200))


def test_modules_are_boxes_and_parameters_have_paths(shown):
    net, cost = network()
    texts = shown(mg.draw(cost))
    assert {"Sequential", "0: Linear", "3: Sigmoid", "0.weight", "2.bias"} <= set(texts)
    assert "body.2.bias" in shown(mg.draw(cost, nn.ModuleDict({"body": net})))


def test_a_frozen_parameter_is_marked():
    layer = nn.Linear(2, 2)
    layer.weight.requires_grad = False
    assert kinds(mg.draw(layer(np.ones(2, np.float32)).sum())).count("frozen") == 1


def test_folding_by_path_class_module_or_all():
    net, cost = network()
    for fold, modules in [("2", 1), (nn.Linear, 2), (net, 1), (["0", net[1]], 2), (True, 4)]:
        assert kinds(mg.draw(cost, fold=fold)).count("module") == modules
    with pytest.raises(ValueError, match=r"fold='9'.*\['0', '1', '2', '3'\]"):
        mg.draw(cost, fold="9")


def test_a_deep_network_folds_and_its_gradient_is_seen_to_vanish(shown):
    net, cost = network(depth=20)
    graph = mg.draw(cost)
    assert kinds(graph).count("module") == 20
    assert any("40 modules folded" in text for text in shown(graph))
    sizes, widths = zip(*flows(graph))
    assert sizes[0] < 1e-12 * sizes[-1] and widths == tuple(sorted(widths))

    cost.backward()
    norm = np.hypot(np.linalg.norm(net[38].weight.grad), np.linalg.norm(net[38].bias.grad))
    assert f"grad {norm:.2g}" in shown(graph)
    assert any("released" in text for text in shown(mg.draw(cost)))


def test_a_module_that_is_called_again_folds_without_cycles():
    cell, h = nn.Linear(2, 2), np.ones(2, np.float32)
    for _ in range(3):
        h = cell(h)
    graph = mg.draw(h.sum(), fold=True)
    assert kinds(graph) == ["input", "module", "module", "module", "operation"]
    assert graph.source.count("->") == 4


@pytest.mark.parametrize("length", [3_000, 100_000])
def test_a_long_chain_is_shortened_and_says_so(length, shown):
    x = mg.Tensor(1.0, requires_grad=True, name="x")
    graph = mg.draw(reduce(lambda total, _: total + x, range(length), x))
    assert len(kinds(graph)) <= 40
    assert any(f"shortened from {length:,} operations" in text for text in shown(graph))
    assert str(length + 1) in shown(graph)


def test_a_wide_graph_is_shortened_too():
    leaves = [mg.Tensor([1.0], requires_grad=True) for _ in range(2_000)]
    graph = mg.draw(np.concatenate([*leaves, *np.ones((2_000, 1))]).sum())
    assert len(kinds(graph)) <= 40 and "1,994 constant operands not shown" in graph.source


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.svg", b"<?xml"), ("图 1.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.dot", b"digraph")],
)
def test_saving(renderer, tmp_path, name, start):
    assert viz.save(mg.draw(shared()[1]), tmp_path / name).read_bytes().startswith(start)


def test_notebooks_get_svg(renderer):
    assert "135" in mg.draw(shared()[1])._repr_mimebundle_()["image/svg+xml"]


def test_with_no_graphviz_dot_files_still_work(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(rendering, "find_spec", lambda name: None)
    graph = mg.draw(shared()[1])
    assert viz.save(graph, tmp_path / "a.dot").read_text("utf-8") == graph.source
    with pytest.raises(ImportError, match="viz extra"):
        viz.save(graph, tmp_path / "a.svg")
    assert not (tmp_path / "a.svg").exists()


def test_bad_calls_say_what_is_wrong(tmp_path):
    _, cost = shared()
    with pytest.raises(TypeError, match="only a Tensor"):
        mg.draw(np.ones(2))
    with pytest.raises(TypeError, match=r"mg\.draw"):
        viz.save(cost, tmp_path / "a.svg")
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        viz.save(mg.draw(cost), tmp_path / "a.docx")
    with pytest.raises(RuntimeError, match="inside grad"):
        mg.grad(mg.draw)(1.0)


def test_drawing_is_not_loaded_until_used():
    script = "import sys, minigrad.nn; print({'graphviz', 'minigrad.viz'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_what_another_backward_pass_left_is_not_shown():
    x = mg.Tensor(2.0, requires_grad=True, name="x")
    square = x * x
    fresh = mg.draw(square * 5 + x).source
    square.backward()
    assert mg.draw(square * 5 + x).source == fresh
