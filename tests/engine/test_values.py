"""Values never change, and no write is lost."""

import numpy as np
import pytest

import minigrad as mg
from tests.engine.helpers import (
    both_ways,
    by_backward,
    by_grad,
    close,
    differences,
    each_mode,
    leaf,
)


def subtract(w):
    w -= 1


def subtract_data(w):
    w.data -= 1


def assign_data(w):
    w.data = w.data - 1


def assign_items(w):
    w[:] = w.data - 1


def subtract_through_views(w):
    with mg.no_grad():
        w[0] -= 1
        w[1:] -= 1


def subtract_through_a_name(w):
    data = w.data
    data -= 1


@both_ways
@pytest.mark.parametrize(
    "change",
    [
        subtract,
        subtract_data,
        assign_data,
        assign_items,
        subtract_through_views,
        subtract_through_a_name,
    ],
)
@pytest.mark.parametrize("size", [2, 100])
def test_an_earlier_graph_keeps_the_old_value(size, change, run):
    def f(x):
        w = leaf(x)
        cost = np.sum(w * w)
        change(w)
        cost.backward()
        w.grad *= 10
        return w.data, w.grad

    x = np.arange(size, dtype=float)
    data, grad = run(f)(x)
    close(data, x - 1)
    close(grad, 20 * x)


@both_ways
@each_mode
@pytest.mark.parametrize("size", [2, 100])
def test_changing_an_array_after_use_changes_no_gradient(size, gradient_of, run):
    def f(x):
        c, index, mask, matrix = (
            np.full(size, 3.0),
            np.array([0]),
            np.arange(size) == 1,
            np.eye(size),
        )
        t = mg.Tensor(c)
        y = np.sum(x * c + c * x + x * t + matrix @ x + np.where(mask, x, 0)) + x[index]
        c[:], index[:], mask[:], matrix[:] = 50, 1, False, 0
        return y

    close(run(gradient_of(f))(np.ones(size)), 10.0 + (np.arange(size) < 2))


def test_data_and_grad_cannot_be_written_behind_the_graphs_back():
    w = leaf()
    np.sum(w).backward()
    for array in w.data, w.grad, w.numpy(), w.data[:1], np.asarray(w.detach()):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5
        with pytest.raises(ValueError, match="read-only"):
            array.fill(0)


def test_a_gradient_shared_by_two_leaves_is_changed_in_one():
    a, b = leaf(), leaf()
    np.sum(a + b).backward()
    a.grad *= 3
    close([a.grad, b.grad], [[3, 3], [1, 1]])


@both_ways
@each_mode
def test_scalars_are_rebound_and_arrays_are_changed(gradient_of, run):
    def f(x):
        first = total = x[0] * 2
        total += x[1]
        row = alias = x * 1
        alias += x
        return first + 10 * total + 100 * row[1]

    close(run(gradient_of(f))(np.ones(2)), [22, 210])


@both_ways
@pytest.mark.parametrize("gradient_of", [by_backward, by_grad])
@pytest.mark.parametrize(
    "number",
    [
        lambda x: x[0].T,
        lambda x: x[0].copy(),
        lambda x: np.copy(x[0]),
        lambda x: x[0, ...],
        lambda x: np.where(True, x[0], 0),
        lambda x: np.zeros_like(x[0]),
        lambda x: x[:1].squeeze(),
    ],
)
def test_a_number_is_a_scalar_or_an_array_as_in_numpy(number, gradient_of, run):
    def f(x):
        x = x * 1
        first = alias = number(x)
        alias += x[1]
        return first * np.sum(x)

    x = np.array([2.0, 3.0])
    close(run(gradient_of(f))(x), differences(f, x), 1e-7)


@both_ways
@each_mode
@pytest.mark.parametrize(
    "make",
    [
        np.copy,
        mg.Tensor,
        lambda x: np.clip(x, None, None),
        lambda x: x.flatten(),
        mg.vmap(lambda x: x),
    ],
)
def test_a_copy_of_a_leaf_is_no_leaf(make, gradient_of, run):
    def f(x):
        y = make(x)
        y[0] = 5
        return y * x

    close(run(gradient_of(f))(np.array([1.0, 2.0])), [5, 4])


def test_naming_or_freezing_a_copy_leaves_the_original_alone():
    w = mg.Tensor([1.0], requires_grad=True, name="w")
    mg.Tensor(w, name="copy")
    np.clip(w, None, None).name = "clipped"
    assert w.name == "w"


@pytest.mark.parametrize("transform", [lambda f: f, mg.vmap])
def test_a_reshape_is_a_view_where_numpys_is(transform):
    def f(x):
        rows, turned = mg.full((2, 2), x), np.zeros_like(mg.ones((2, 2)).T)
        turned += x
        rows.ravel()[0] = turned.ravel()[0] = 7
        return np.stack([rows[0, 0], turned[0, 0]])

    x = np.ones((3, 2) if transform is mg.vmap else 2)
    close(np.asarray(transform(f)(x)), x * [7, 1])


def test_a_leaf_refuses_a_write_that_has_a_gradient():
    w = leaf([[1.0, 2.0]])
    with pytest.raises(RuntimeError, match="no_grad"):
        w += w * 2
    w[0] += 1
    close(w.data, [[2, 3]])


def test_a_view_made_under_no_grad_cannot_cut_the_graph():
    h = leaf() * 1
    with mg.no_grad():
        v = h[:1]
    with pytest.raises(RuntimeError, match="no_grad"):
        v *= 5
