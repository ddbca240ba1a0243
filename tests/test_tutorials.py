"""Each numbered tutorial runs from top to bottom, and shows what it claims."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

TUTORIALS = sorted((Path(__file__).parents[1] / "examples").glob("[0-9][0-9]_*.py"))

CLAIMS = {
    "01": lambda t: t["x"].grad == t["right"] == 135 != t["wrong"],
    "02": lambda t: np.allclose(t["actual"], t["predicted"], rtol=0.15) and t["errors"][2] < 0.002,
    "03": lambda t: t["left"]["right"] < t["left"]["too small"] < 1 < t["left"]["too large"],
    "04": lambda t: np.allclose(t["by_hand"]["w"], t["W"].grad) and t["W"].grad.all(),
    "05": lambda t: t["sgd"].loss[-1] < t["gd"].loss[-1] / 5 and -0.55 < t["slope"] < -0.45,
    "06": lambda t: t["escaped"]["GD"] == 0 and t["escaped"]["SGD"] > 20,
    "07": lambda t: t["distance"]["Signum"] < 0.2 and t["complaint"] is not None,
}


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_tutorial(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: (plt.gcf().canvas.draw(), plt.close("all")))
    assert path.read_text("utf-8").startswith("# %% [markdown]\n")
    assert CLAIMS[path.name[:2]](runpy.run_path(str(path), run_name="__main__"))


def test_no_tutorial_is_missing():
    assert [path.name[:2] for path in TUTORIALS] == list(CLAIMS)
