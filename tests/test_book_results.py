"""The script that reproduces the book's results, on far too little data to reach them."""

import numpy as np
import pytest

import minigrad as mg
from examples import book_results as book
from minigrad import data
from tests.data.idx_files import write


def test_the_tables(tmp_path, capsys):
    folder = write(tmp_path, train=24, test=8, shape=(28, 28))
    book.main(["--data", str(folder), "--rows", "1", "6", "10", "--epochs", "1"])
    accuracies, gradients = (
        [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
        for table in capsys.readouterr().out.split("\n\n")
    )
    assert [row[8] for row in accuracies] == ["95.42", "98.04", "99.23"]
    runs = [row[10].split(", ") for row in accuracies]
    assert list(map(len, runs)) == [3, 1, 1]
    assert accuracies[0][9] == max(runs[0], key=float)
    assert len(gradients) == 4


def test_the_best_epoch_is_picked_without_looking_at_the_test():
    assert book.best([(90, 99), (95, 80), (93, 97)]) == (95, 80)


@pytest.mark.parametrize(("number", "factor"), [(5, 1 - 0.5 * 5 / 50), (10, 1 - 0.03 * 0.1 / 5)])
def test_regularization_shrinks_only_weights(number, factor):
    row = book.ROWS[number - 1]
    net = book.network(row)
    before = [p.numpy().copy() for p in net.parameters()]
    for p in net.parameters():
        p.grad = np.zeros(p.shape)
    book.optimizer(row, net, n=50).step()
    for p, old in zip(net.parameters(), before, strict=True):
        np.testing.assert_allclose(p.numpy(), old * (factor if p.ndim > 1 else 1), rtol=1e-6)


@pytest.mark.parametrize(
    ("number", "stds"), [(2, [1, 1]), (9, [125**-0.5, 250**-0.5, 100**-0.5, 0])]
)
def test_starting_weights(number, stds):
    mg.seed(0)
    weights = [p.numpy() for p in book.network(book.ROWS[number - 1]).parameters() if p.ndim > 1]
    assert [w.std() for w in weights] == pytest.approx(stds, rel=0.1)


def test_on_mnist_it_learns_and_gradients_vanish(mnist_folder):
    x, y, test_x, test_y = data.load(mnist_folder)
    parts = {"training": (x[:2000], y[:2000]), "test": (test_x[:500], test_y[:500])}
    assert book.best(book.train(book.ROWS[2]._replace(epochs=3), parts, seed=0))[1] > 60
    norms = np.median([book.gradient_norms(x[:1000], y[:1000], seed) for seed in range(9)], axis=0)
    assert norms[1:] / norms[:-1] == pytest.approx([5.7, 4.1, 4.1], rel=0.4)
