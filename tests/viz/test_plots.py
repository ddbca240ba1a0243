import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

from minigrad import optim, viz
from minigrad.training.history import History
from minigrad.viz import axes


def bowl(x, y):
    return x**2 + 2 * y**2


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def paths():
    rules = {"GD": optim.GD, "_Adam $x^$": optim.Adam}
    return {name: viz.descend(bowl, (2, 1), rule, 5, lr=0.1) for name, rule in rules.items()}


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_descend_follows_the_optimizer(paths):
    np.testing.assert_allclose(paths["GD"], [2, 1] * np.array([0.8, 0.6]) ** np.c_[:6])


def test_contours_carry_the_paths_and_their_names(paths):
    _, ax = plt.subplots()
    assert viz.plot_contours(bowl, paths, ax) is ax
    assert legend(ax) == list(paths) and ax.collections
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), paths["GD"])


def test_a_path_that_diverges_leaves_the_others_in_sight(paths):
    wild = viz.descend(bowl, (2, 1), optim.GD, 1000, lr=1.5)
    assert 100 < len(wild) < 1000 and np.isfinite(wild).all()
    ax = viz.plot_contours(bowl, paths | {"wild": wild})
    assert legend(ax)[-1] == "wild" and max(np.abs([ax.get_xlim(), ax.get_ylim()]).flat) < 200


def test_a_function_may_branch_and_sum_over_data():
    data = np.arange(3.0)

    def f(w, b):
        return np.sum((w * data + b - data) ** 2) + (w if w > 0 else -w)

    ax = viz.plot_contours(f, viz.descend(f, (2, 2), optim.GD, 3, lr=0.05), xlim=(-1, 3))
    assert ax.get_xlim() == (-1, 3)


def test_the_valley_has_the_paths_at_their_heights(paths):
    x, y, z = viz.plot_valley(bowl, paths).lines[0].get_data_3d()
    np.testing.assert_allclose(z, bowl(x, y))
    with pytest.raises(ValueError, match="3-D axes"):
        viz.plot_valley(bowl, paths, plt.subplots()[1])


def test_the_animation_has_a_frame_for_each_step(paths, tmp_path):
    viz.animate_descent(bowl, paths).save(tmp_path / "a.gif", writer="pillow", dpi=40)
    with Image.open(tmp_path / "a.gif") as film:
        assert film.n_frames == 6


def test_histories_side_by_side():
    slow = History("GD", [4.0, 3.0], seconds=[1.0, 2.0], metrics={"accuracy": [0.1, 0.2]})
    fast = History("_$", [4.0, 0.01], val_loss=[5.0, 1.0])
    ax = slow.plot(fast)
    assert legend(ax) == ["GD", "_$", "_$, validation"] and ax.get_yscale() == "log"
    assert ax.lines[1].get_xydata().tolist() == [[1, 4], [2, 0.01]]
    ax = viz.plot_history(slow, metric="accuracy", x="seconds")
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.1], [3, 0.2]]
    with pytest.raises(ValueError, match=r"no 'f1'.*accuracy"):
        viz.plot_history(slow, metric="f1")


def test_gradient_norms_are_pooled_by_layer():
    norms = {"0.weight": [3.0, 6.0], "0.bias": [4.0, 8.0], "head.weight": [1.0, 2.0]}
    ax = viz.plot_gradient_norms(History(gradient_norms=norms))
    assert legend(ax) == ["head", "layer 0"] and ax.lines[0].get_ydata().tolist() == [5, 10]
    with pytest.raises(ValueError, match="gradient_norms=True"):
        viz.plot_gradient_norms(History())


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(axes, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="viz extra"):
        viz.plot_history(History(loss=[1.0]))
