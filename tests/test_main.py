"""`python -m minigrad`."""

import re

import numpy as np
import pytest

from minigrad import __main__ as command
from minigrad import data
from tests.data.idx_files import TRAIN_IMAGES, write


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder. Returns what it printed, and its table by epoch."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert command.main(list(map(str, arguments))) == status
        out, errors = capsys.readouterr()
        rows = [line.replace("%", "").split() for line in re.findall(r"(?m)^ +\d+ .*%$", out)]
        return errors if status else out, {int(k): list(map(float, row)) for k, *row in rows}

    return run


def test_the_default_job(run, tmp_path):
    out, table = run()
    assert "1,438 training and 359 test" in out and "64-30-10" in out
    assert list(table) == [1, *range(3, 31, 3)]
    gd_cost, gd_accuracy, sgd_cost, sgd_accuracy = table[30]
    assert sgd_accuracy > 96 > gd_accuracy
    assert sgd_cost < gd_cost < table[1][0]
    graph = (tmp_path / "minigrad-output/graph.svg").read_text()
    assert all(f">{name}" in graph for name in ("w1", "b1", "w2", "b2", "C = "))
    assert (tmp_path / "minigrad-output/curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def quick(run, monkeypatch):
    """The same on a few images, without plotting."""
    monkeypatch.setattr(command, "save_curves", lambda *_: "")
    return lambda *arguments, **checks: run("--samples", 60, "--epochs", 2, *arguments, **checks)


def test_both_start_from_the_same_weights(quick):
    """With the whole data set as its batch, SGD is GD."""
    for row in quick("--batch-size", 60, "--seed", 5)[1].values():
        assert row[:2] == pytest.approx(row[2:], abs=1e-4)


def test_the_cost_is_the_quadratic_cost(quick):
    w1, b1, w2, b2 = (p.numpy() for p in command.network([64, 30, 10], seed=0).parameters())
    images, labels, *_ = data.digits()
    a = images[:60]
    for w, b in (w1, b1), (w2, b2):
        a = 1 / (1 + np.exp(-(a @ w.T + b)))
    cost = np.sum((np.eye(10)[labels[:60]] - a) ** 2) / (2 * 60)
    assert quick()[1][1][0] == pytest.approx(cost, abs=1e-4)


def test_a_run_follows_its_options(quick):
    table = quick()[1]
    assert quick()[1] == table
    for option in ["--seed", 1], ["--lr", 0.5], ["--batch-size", 7], ["--layers", 5]:
        assert quick(*option)[1] != table, option


@pytest.mark.parametrize(
    ("layers", "widths"),
    [([8, 6], "64-8-6-10"), ([64, 8, 10], "64-8-10"), ([64, 10], "64-10"), ([64], "64-64-10")],
)
def test_layers(quick, layers, widths):
    assert f"network {widths}," in quick("--layers", *layers)[0]


def test_a_folder_of_idx_files(quick, tmp_path):
    out, _ = quick("--data", write(tmp_path / "my data", layers=1), "--out", "a/b")
    assert "12 training and 5 test" in out and "network 12-30-" in out
    assert (tmp_path / "a/b/graph.svg").exists()


def test_errors_are_one_line_that_names_the_file(quick, tmp_path):
    path = write(tmp_path / "idx") / TRAIN_IMAGES
    path.write_bytes(path.read_bytes()[:-1])
    for arguments, named in [
        (["--data", "idx"], f"{TRAIN_IMAGES} is cut off"),
        (["--data", "nowhere"], "nowhere is not a folder"),
        (["--out", path], TRAIN_IMAGES),
    ]:
        (line,) = quick(*arguments, status=1)[0].splitlines()
        assert named in line


def test_divergence_is_one_line_too(quick):
    (line,) = quick("--lr", 1e300, status=1)[0].splitlines()
    assert "learning rate" in line


@pytest.mark.parametrize(
    "option", ["--epochs=0", "--lr=nan", "--lr=-1", "--batch-size=2.5", "--layers=0", "--seed=-1"]
)
def test_bad_options(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        command.main([option])
    assert f"argument {option.split('=')[0]}" in capsys.readouterr().err
