"""A single entry of a tensor does what NumPy's scalar does, as an index and as a key."""

from collections import Counter

import numpy as np
import pytest

import minigrad as mg
from tests.engine.helpers import close, compiled

A = np.array([[1.0, 2.0], [5.0, 4.0], [3.0, 7.0]])


def scale_a_row(b):
    row = b[np.argmax(b[:, 0])]
    row *= 2


def write_an_entry(b):
    b[np.argmin(b[:, 0])][1] = 0


def write_in_order(b):
    for k, i in enumerate(np.argsort(b[:, 0])):
        b[i][1] *= k + 2


def read_a_row_later(b):
    row = b[np.argmax(b[:, 0])]
    b *= 2
    b[0] += row


def copy_a_row(b):
    b[np.argmin(b[:, 0])] = b[np.argmax(b[:, 0])]


def add_to_a_column(b):
    b[:, np.argmax(b[0])] += b[:, 0]


def write_to_copies(b):
    i = np.argmax(b[:, 0])
    b[i[...]][0] = 0
    b[i[None]][0] = 0
    np.take(b, i, 0)[0] = 0


def write_to_the_array_under_other_names(b):
    np.nan_to_num(b, copy=False)[0] *= 2
    b.conj()[1] *= 3


WRITES = [
    *(scale_a_row, write_an_entry, write_in_order, read_a_row_later, copy_a_row),
    *(add_to_a_column, write_to_copies, write_to_the_array_under_other_names),
]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_reaches_what_it_does_in_numpy(write):
    def f(a):
        b = a * 1
        write(b)
        return np.sum(b * A)

    close(f(mg.Tensor(A)).item(), f(A))
    mg.gradcheck(f, A)
    close(mg.vmap(f)(np.stack([A, A[::-1]])), [f(A), f(A[::-1])])
    both = compiled(mg.value_and_grad(f))
    for a in A, A[::-1].copy():
        close(both(a)[0], f(a))
        close(both(a)[1], mg.grad(f)(a))


def test_a_compiled_write_follows_an_index_that_is_an_argument():
    table = mg.zeros((3, 2))

    @mg.jit(strict=True)
    def mark(i):
        table[i][0] = i + 1

    for i in np.arange(3):
        mark(i)
    assert table.tolist() == [[1, 0], [2, 0], [3, 0]] and mark.compiled.traces == 1


def test_a_label_is_its_number():
    labels = mg.Tensor([1, 1, 2])
    assert Counter(labels) == {1: 2, 2: 1}
    assert np.argmax(labels) in {2}


def test_a_tensor_with_a_gradient_is_itself():
    w = mg.Tensor([1.0, 1.0], requires_grad=True)
    assert len({*w, mg.Tensor(1.0), mg.Tensor(1.0)}) == 4


@pytest.mark.filterwarnings("ignore::minigrad.compiler.JitWarning")
def test_a_traced_label_is_its_number():
    def cost(w, y):
        return sum(w[y == c].mean() for c in set(y))

    assert mg.grad(mg.jit(cost))(np.ones(3), np.array([0, 0, 1])).tolist() == [0.5, 0.5, 1]
    pick = mg.jit(lambda k: {0: 1.0, 1: 10.0}.get(k, 0.0))
    assert [pick(k) for k in np.arange(3)] == [1, 10, 0]


def test_equal_numbers_stay_apart_as_arguments():
    f, t = mg.jit(lambda a, b: a - b, strict=True), mg.Tensor([1.0, 1.0, 5.0])
    assert [f(t[0], t[1]).item(), f(t[2], t[1]).item()] == [0, 4]


def test_an_embedding_of_one_number_is_no_view():
    table = mg.Tensor(A)
    vector = mg.nn.embedding(np.argmax(table[0]), table)
    vector *= 2
    close(table.data, A)


def test_a_label_among_differentiated_data_is_no_key():
    with pytest.raises(TypeError, match="item"):
        mg.grad(lambda data: data.sum() / len(set(data[:, 0])))(A)


def test_a_compiled_function_tells_a_scalar_from_an_array():
    def f(x, i):
        y = x * 1
        row = y[i]
        row += 1
        return y

    fast, x = mg.jit(f), mg.zeros((2, 1))
    for i in np.array(0), np.int64(0), mg.Tensor([0])[0], mg.Tensor(0):
        assert fast(x, i).tolist() == f(x, i).tolist()
