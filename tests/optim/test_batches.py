import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import minigrad as mg
from minigrad import optim
from minigrad.optim import batching
from minigrad.optim.team import Team


def sgd(**settings):
    return optim.SGD([mg.Tensor([0.0], requires_grad=True)], 0.1, **settings)


@given(st.integers(1, 700), st.integers(1, 40), st.sampled_from("CF"))
def test_an_epoch_has_each_row_once_and_keeps_the_short_batch(n, size, order):
    x, y = np.array(np.arange(n)[:, None] * [1, -1], order=order), np.arange(n)
    batches = list(sgd(batch_size=size).batches(x, y))
    assert [len(b) for _, b in batches] == [size] * (n // size) + [n % size] * bool(n % size)
    assert all(np.array_equal(a, x[b]) for a, b in batches)
    assert_array_equal(np.sort(np.concatenate([b for _, b in batches])), y)


def test_each_epoch_has_its_own_order_and_a_seed_repeats_both():
    def two_epochs():
        mg.seed(3)
        optimizer = sgd()
        return [np.concatenate(list(optimizer.batches(range(100)))).tolist() for _ in range(2)]

    first, second = two_epochs()
    assert first != second
    assert two_epochs() == [first, second]


def test_batches_are_32_rows_unless_said_and_gd_has_one():
    assert [len(x) for x in sgd().batches(range(70))] == [32, 32, 6]
    data = np.arange(70)
    [batch] = optim.GD(sgd().parameters).batches(data)
    assert_array_equal(batch, data)
    assert np.shares_memory(batch, data)


def test_bad_data_is_refused_at_the_call():
    with pytest.raises(ValueError, match="inputs have 3 and the targets have 4"):
        sgd().batches(range(3), range(4))
    with pytest.raises(ValueError, match="no data"):
        sgd().batches([])


@given(st.integers(1, 60), st.integers(1, 9), st.integers(2, 5))
def test_the_shares_of_a_team_make_up_each_batch(n, size, members):
    def epoch(rank, members):
        team = Team()
        team.rank, team.size = rank, members
        mg.seed(0)
        blocks = batching.shuffled([np.arange(n)], size, team)
        return [(rows, block.share) for block in blocks for rows in block.batches()]

    shares = zip(*(epoch(rank, members) for rank in range(members)), strict=True)
    for (batch, _), parts in zip(epoch(0, 1), shares, strict=True):
        assert_array_equal(np.concatenate([rows for rows, share in parts if share]), batch)
        assert all(share in (0, len(rows) / len(batch)) and len(rows) for rows, share in parts)
